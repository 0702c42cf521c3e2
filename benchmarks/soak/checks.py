"""What makes a run wrong. Each function yields the problems that it finds."""

import os
import re
import subprocess
from typing import NamedTuple

from .chaos import HEALTHY
from .work import EXITS, OUTAGE, REJECTED, WORKFLOW_CANCELLED, Work

_NUMBERED = re.compile(r"(?m)^(?:\[(\d+)\] )?(\d+) (\d+)$")
# What a controller that is away, or the quarantine, can do to a job that Slurm itself did not end.
_BEFORE_THE_WORK = ("The preflight", "The job could not start while it avoided bad nodes")
_BAD_DISK = ("The job could not write to", "The job folder")
_LEASE = 15 * 60 + 30  # the default orphan-timeout, which ends a job whose cancel reached no login node


class Ended(NamedTuple):
    """A command whose last runner has exited."""

    work: Work
    calls: list
    attempts: list | None
    """None if there is no result.json."""
    logs: dict
    met_a_bad_disk: bool

    @property
    def is_cut_off(self):
        return "No login node confirmed the cancellation" in self.calls[-1].err


def logs_in(folder, is_over_ssh):
    """The logs' text, by shard and attempt. Over SSH, only the evidence has them."""
    root, name = (folder / "evidence", "slurm.log") if is_over_ssh else (folder, "log")
    logs = {}
    for path in [*root.glob(f"attempt-*/{name}"), *root.glob(f"shard-*/attempt-*/{name}")]:
        *shard, attempt = map(int, re.findall(r"\d+", str(path.relative_to(root))))
        logs[shard[0] if shard else None, attempt] = path.read_text(errors="replace")
    return logs


def of_what_was_said(said):
    if "Traceback" in said:
        yield "a runner crashed"
    if HEALTHY.intersection(re.findall(r"\w+", " ".join(re.findall(r"Quarantined (.*), where", said)))):
        yield "a healthy node was quarantined"


def of_command(ended, witness):
    work, last = ended.work, ended.calls[-1]
    if last.verdict != (None if work.is_plain_step else work.expected.verdict, work.expected.code):
        yield f"{last.verdict} instead of {work.expected[:2]}"
        return
    was_cancelled = work.expected is WORKFLOW_CANCELLED
    could_not_write = re.search("Could not (write result.json|record the cancellation)", last.err)
    if ended.attempts is None and not (was_cancelled and could_not_write):
        yield "there is no result.json"
        return
    patience = (witness.patience + _LEASE * ended.is_cut_off) if was_cancelled else 0
    for shard in () if work.expected is REJECTED else work.outcomes:
        attempts = [each for each in ended.attempts or () if each.get("shard") == shard]
        no_retry = _own_report_stopped_its_retry(work, shard, attempts)
        attempts = _without_those_turned_away(attempts) if no_retry else attempts
        problems = [
            *_of_processes(work, shard, patience),
            *_of_lines(ended, shard),
            *_of_repeats(work, shard, witness),
            *_of_blame(attempts if no_retry else attempts[:-1], witness, ended.met_a_bad_disk),
            *(() if was_cancelled or no_retry else _of_last_attempt(work, shard, attempts[-1])),
            *(() if was_cancelled else _of_teardown(work, shard, attempts[-1])),
        ]
        yield from (f"shard {shard}: {each}" if shard else each for each in problems)


def _of_processes(work, shard, patience):
    if subprocess.run(["flock", "-w", str(patience), work.mark("lock", shard), "true"]).returncode:
        yield "its work was left running"
    if os.path.exists(work.mark("overlap", shard)):
        yield "two attempts were at work at once"


def _of_lines(ended, shard):
    def numbered(text, label):
        return [(int(attempt), int(line)) for of, attempt, line in _NUMBERED.findall(text) if of == label]

    shown = numbered("".join(call.out for call in ended.calls), str(shard or ""))
    logs = sorted((attempt, text) for (of, attempt), text in ended.logs.items() if of == shard)
    written = [line for _, text in logs for line in numbered(text, "")]
    if ended.work.expected is WORKFLOW_CANCELLED:  # a retry may go on printing, and no evidence come back
        # A cancel does not wait for a connection, or for output that the node holds for a bad disk.
        due = 0 if ended.is_cut_off or ended.met_a_bad_disk else ended.work.lines
        has_gap = any(line > 1 and (attempt, line - 1) not in shown for attempt, line in shown)
        is_whole = len(shown) >= due and not has_gap and shown[: len(written)] == written[: len(shown)]
        is_whole = is_whole and shown == sorted(set(shown))
    else:
        finished = ended.work.noted("finished", shard)
        last = [(number, line + 1) for number, _ in finished[-1:] for line in range(ended.work.lines)]
        # Slurm may kill a job whose node still holds output for a bad disk. The runner has to say so.
        admissions = [f"Job {job_id} did not record its end" for _, job_id in finished[-1:]]
        is_admitted = any(words in call.err for words in admissions for call in ended.calls)
        is_whole = shown == written and (set(last) <= set(shown) or (is_admitted and ended.met_a_bad_disk))
    if not is_whole:
        yield f"a line was lost or doubled: {shown} were shown, and {written} written"


def _of_repeats(work, shard, witness):
    began = work.noted("began", shard)
    if len(dict(began)) < len(began):
        yield "one attempt ran twice"
    for _, job_id in began[:-1]:
        if not witness.cluster_ended(job_id):
            yield f"it ran again, though the cluster had not ended job {job_id}"


def _of_blame(retried, witness, met_a_bad_disk):
    causes = (*_BEFORE_THE_WORK, *_BAD_DISK * met_a_bad_disk)
    for attempt in retried:
        verdict, job_id, reason = attempt["verdict"], attempt["job_id"], attempt["reason"]
        if verdict == "node-fault":
            is_fair = set(attempt["nodes"]) - HEALTHY or witness.cluster_ended(job_id)
        elif verdict == "infrastructure":
            was_away = met_a_bad_disk and reason.endswith("may have been away just then.")
            is_fair = not job_id or was_away or reason.startswith(causes) or witness.cluster_ended(job_id)
        else:
            is_fair = verdict == "preempted" and witness.cluster_ended(job_id)
        if not is_fair:
            yield f"the wrong party was blamed for job {job_id}: {verdict}: {reason}"


def _without_those_turned_away(attempts):
    return [each for each in attempts if not each["reason"].startswith("The job was turned away")]


def _own_report_stopped_its_retry(work, shard, attempts):
    """A job reports an outage, and Slurm then takes it off its node. The open breaker ends the run."""
    attempts = _without_those_turned_away(attempts)
    was_taken_off = attempts and attempts[-1]["verdict"] in ("preempted", "node-fault")
    return work.outcomes[shard] is OUTAGE and was_taken_off and work.noted("finished", shard)


def _of_last_attempt(work, shard, attempt):
    outcome, judged = work.outcomes[shard], (attempt["number"], attempt["job_id"])
    if attempt["verdict"] != outcome.verdict:
        yield f"{attempt['verdict']} instead of {outcome.verdict}"
    if work.noted("finished", shard)[-1:] != [judged]:
        yield "the attempt that was judged did not finish the work"


def _of_teardown(work, shard, attempt):
    outcome = work.outcomes[shard]
    teardowns = work.noted("teardown").count((attempt["number"], attempt["job_id"]))
    if work.has_teardown and (teardowns > 1 or (outcome in EXITS and not teardowns)):
        yield f"teardown ran {teardowns} times"
