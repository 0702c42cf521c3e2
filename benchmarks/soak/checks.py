"""What makes a run wrong. Each function yields the problems that it finds.

What the product claims is its exit code, its verdicts and its evidence. These are held against the notes that
the jobs wrote, the controller's account and the ledger of faults. No check reads a message or a reason.
"""

import os
import re
import subprocess
from typing import NamedTuple

from .ledger import CONTROLLER, DISK, KILLS, SSH
from .work import ENDED_BY_SLURM, EXITS, OUTAGE, REJECTED, WORKFLOW_CANCELLED, Work

SECRETS_BEGIN = "hush"
_NUMBERED = re.compile(r"(?m)^(?:\[(\d+)\] )?(\d+) (\d+)$")
_RETRIED = {"node-fault": 77, "infrastructure": 75, "preempted": 75}
_DEFAULTS = {"retries": 2, "preempt_retries": 10}


class Ended(NamedTuple):
    """A command whose last runner has exited."""

    run: object
    work: Work
    calls: list
    attempts: list | None
    """None if there is no result.json."""
    logs: dict
    since: float
    until: float
    is_plain_step: bool = False
    """A plain step sets no outputs, so its exit code is its whole verdict."""
    is_cut_off: bool = False
    """It was cancelled just as its SSH connection was broken."""

    @property
    def met_a_bad_disk(self):
        return bool(DISK & self.run.met(self.since, self.until))

    @property
    def was_given_up(self):
        return self.calls[-1].code in _RETRIED.values() and self.calls[-1].code != self.work.expected.code

    def attempts_of(self, shard):
        return [each for each in self.attempts or () if each.get("shard") == shard]


def new_secret(rng):
    return f"{SECRETS_BEGIN}{rng.getrandbits(48):012x}"


def logs_in(folder, is_over_ssh):
    """The logs' text, by shard and attempt. Over SSH, only the evidence has them."""
    root, name = (folder / "evidence", "slurm.log") if is_over_ssh else (folder, "log")
    logs = {}
    for path in [*root.glob(f"attempt-*/{name}"), *root.glob(f"shard-*/attempt-*/{name}")]:
        *shard, attempt = map(int, re.findall(r"\d+", str(path.relative_to(root))))
        logs[shard[0] if shard else None, attempt] = path.read_text(errors="replace")
    return logs


def of_secrets(paths):
    for path in paths:
        if path.is_file() and re.search(rf"{SECRETS_BEGIN}[0-9a-f]{{6}}".encode(), path.read_bytes()):
            yield f"a secret is in {path}"


def of_the_evidence(folders, calls):
    yield from of_secrets(path for each in folders for path in (each / "evidence").rglob("*"))
    yield from of_secrets(each / "result.json" for each in folders)
    yield from of_secrets(call.files["GITHUB_STEP_SUMMARY"] for call in calls)
    if any("Traceback (most recent call last)" in call.err for call in calls):  # Python's words, not ours
        yield "a runner crashed"


def of_command(ended):
    work, witness = ended.work, ended.run.witness
    if problem := _of_the_verdict(ended):
        yield problem
        return
    was_cancelled = work.expected is WORKFLOW_CANCELLED and not ended.was_given_up
    if ended.attempts is None and not (was_cancelled and ended.met_a_bad_disk):
        yield "there is no result.json"
        return
    for shard in () if work.expected is REJECTED else work.outcomes:
        attempts = ended.attempts_of(shard)
        no_retry = _own_report_stopped_its_retry(work, shard, attempts)
        attempts = _without_those_turned_away(work, shard, attempts) if no_retry else attempts
        is_cut_short = no_retry or _is_out_of_retries(ended, shard)
        problems = [
            *(f"this did not hold in the job: {each}" for each in work.lines_of("unmet", shard)),
            *_of_processes(work, shard, witness.patience if was_cancelled or is_cut_short else 0),
            *_of_lines(ended, shard),
            *_of_repeats(ended, shard),
            *of_blame(ended, shard, attempts if is_cut_short else attempts[:-1]),
            *(() if was_cancelled or is_cut_short else _of_last_attempt(work, shard, attempts[-1])),
            *(() if was_cancelled or is_cut_short else _of_teardown(work, shard, attempts[-1])),
        ]
        yield from (f"shard {shard}: {each}" if shard else each for each in problems)


def _of_the_verdict(ended):
    """The work's own end decides, unless the cluster has used up its retries before it."""
    work, got = ended.work, ended.calls[-1].verdict
    lost = {
        shard: ended.attempts_of(shard)[-1]["verdict"]
        for shard in work.outcomes
        if _is_out_of_retries(ended, shard)
    }
    own = [each[:2] for shard, each in work.outcomes.items() if shard not in lost and each.code]
    verdict, code = [*own, *((each, _RETRIED[each]) for each in lost.values()), work.expected[:2]][0]
    due = (None if ended.is_plain_step else verdict, code)
    return f"{got} instead of {due}" if got != due else ""


def _is_out_of_retries(ended, shard):
    verdicts = [
        each["verdict"]
        for each in ended.attempts_of(shard)
        if not (
            each["verdict"] == "infrastructure" and _met_its_fit(ended, shard, each["number"], each["job_id"])
        )
    ]
    allowed = {**_DEFAULTS, **ended.run.settings}
    if verdicts[-1:] == ["preempted"]:
        return verdicts.count("preempted") > allowed["preempt_retries"]
    charged = [each for each in verdicts if each in ("node-fault", "infrastructure")]
    return charged[-1:] == verdicts[-1:] and len(charged) > allowed["retries"]


def _of_processes(work, shard, patience):
    if subprocess.run(["flock", "-w", str(patience), work.mark("lock", shard), "true"]).returncode:
        yield "a process outlived its step"
    if os.path.exists(work.mark("overlap", shard)):
        yield "two attempts were at work at once"


def _of_lines(ended, shard):
    def numbered(text, label):
        return [(int(attempt), int(line)) for of, attempt, line in _NUMBERED.findall(text) if of == label]

    work = ended.work
    shown = numbered("".join(call.out for call in ended.calls), str(shard or ""))
    logs = sorted((attempt, text) for (of, attempt), text in ended.logs.items() if of == shard)
    written = [line for _, text in logs for line in numbered(text, "")]
    if work.expected is WORKFLOW_CANCELLED and not ended.was_given_up:
        # A retry may go on printing, and no evidence come back. A cancel does not wait for a connection, or
        # for output that the node holds for a bad disk.
        due = 0 if ended.is_cut_off or ended.met_a_bad_disk else work.lines
        has_gap = any(line > 1 and (attempt, line - 1) not in shown for attempt, line in shown)
        is_whole = len(shown) >= due and not has_gap and shown[: len(written)] == written[: len(shown)]
        is_whole = is_whole and shown == sorted(set(shown))
    else:
        finished = work.noted("finished", shard)[-1:]
        last = [(number, line + 1) for number, _ in finished for line in range(work.lines)]
        # Slurm may kill a job whose node still holds output for a bad disk.
        is_whole = shown == written and (
            set(last) <= set(shown) or (ended.met_a_bad_disk and _slurm_killed(ended, shard, finished[0][1]))
        )
    if not is_whole:
        yield f"a line was lost or doubled: {shown} were shown, and {written} written"


def _slurm_killed(ended, shard, job_id):
    return ended.work.outcomes[shard] in ENDED_BY_SLURM or ended.run.witness.cluster_ended(job_id)


def _of_repeats(ended, shard):
    began = ended.work.noted("began", shard)
    if len(dict(began)) < len(began):
        yield "one attempt ran twice"
    for number, job_id in began[:-1]:
        if not (
            ended.run.witness.cluster_ended(job_id)
            or _met_its_fit(ended, shard, number, job_id)
            or _failed_beside_a_fault(ended, shard, number)
        ):
            yield f"it ran again, though the cluster had not ended job {job_id}"


def _failed_beside_a_fault(ended, shard, number):
    """The work fails by itself, but its node was taken out, or its workspace was full or away.

    Nothing tells that from a failure that the fault caused. `of_blame` asks that it met that very attempt.
    """
    nodes = {node for each in ended.attempts_of(shard) if each["number"] == number for node in each["nodes"]}
    lost_its_workspace = ended.run.lab.nfs and ended.met_a_bad_disk  # elsewhere no fault reaches it
    return ended.work.outcomes[shard].verdict == "failure" and (
        lost_its_workspace or nodes & ended.run.witness.taken_out(ended.since, ended.until)
    )


def _met_its_fit(ended, shard, number, job_id):
    return (number, job_id) in ended.work.noted("outgrew", shard) and ended.run.witness.timed_out(job_id)


def of_blame(ended, shard, attempts):
    """Each of these attempts was the cluster's fault, by the product's account."""
    witness = ended.run.witness
    submitted = [witness.first_heard_of(each["job_id"]) for each in ended.attempts_of(shard)]
    for index, attempt in enumerate(attempts):
        since = max([ended.since, *filter(None, submitted[: index + 1])])
        later = [at for at in submitted[index + 1 :] if at and at > since]
        if not _is_fair(ended, shard, attempt, since, min([ended.until, *later])):
            yield f"nothing explains the {attempt['verdict']} of attempt {attempt['number']}"


def _is_fair(ended, shard, attempt, since, until):
    run, verdict, job_id, nodes = ended.run, attempt["verdict"], attempt["job_id"], attempt["nodes"]
    if verdict not in _RETRIED:
        return False
    if job_id and run.witness.cluster_ended(job_id):
        return True
    faults, has_begun = run.met(since, until), attempt["number"] in dict(ended.work.noted("began", shard))
    failed_its_probe = "probe_fails" in faults and "n4" in nodes and not (run.has_defaults or has_begun)
    if verdict == "node-fault":
        return failed_its_probe or bool(run.witness.taken_out(since, until) & set(nodes))
    if verdict == "preempted":
        return False
    # Before the work begins, it needs the controller and its runner. After that it needs only the disk.
    needed = DISK if has_begun else DISK | CONTROLLER | KILLS | (SSH if run.is_over_ssh else set())
    return bool(faults & needed) or _met_its_fit(ended, shard, attempt["number"], job_id)


def of_an_allocation_that_never_began(ended):
    last = (ended.attempts or [{}])[-1].get("verdict")
    if not (_is_out_of_retries(ended, None) and ended.calls[-1].verdict == (last, _RETRIED[last])):
        yield f"the allocation gave {ended.calls[-1].verdict}"
    yield from of_blame(ended, None, ended.attempts or ())


def _without_those_turned_away(work, shard, attempts):
    began = dict(work.noted("began", shard))
    return [each for each in attempts if each["verdict"] != "outage" or each["number"] in began]


def _own_report_stopped_its_retry(work, shard, attempts):
    """A job reports an outage, and Slurm then takes it off its node. The open breaker ends the run."""
    attempts = _without_those_turned_away(work, shard, attempts)
    was_taken_off = attempts and attempts[-1]["verdict"] in ("preempted", "node-fault")
    return work.outcomes[shard] is OUTAGE and was_taken_off and work.noted("finished", shard)


def _of_last_attempt(work, shard, attempt):
    outcome, judged = work.outcomes[shard], (attempt["number"], attempt["job_id"])
    if attempt["verdict"] != outcome.verdict:
        yield f"{attempt['verdict']} instead of {outcome.verdict}"
    if work.noted("finished", shard)[-1:] != [judged] or judged in work.noted("outgrew", shard):
        yield "the attempt that was judged did not finish the work"


def _of_teardown(work, shard, attempt):
    outcome = work.outcomes[shard]
    teardowns = work.noted("teardown").count((attempt["number"], attempt["job_id"]))
    if work.has_teardown and (teardowns > 1 or (outcome in EXITS and not teardowns)):
        yield f"teardown ran {teardowns} times"
