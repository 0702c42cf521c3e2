"""Reads what Slurm's commands print, and what it writes into a job's log. Sites add banners to any stream."""

from __future__ import annotations

import contextlib
import functools
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Union

from ..model import hostlist
from ..model.checkup import NO_CONNECTION
from ..model.scheduler import (
    Gone,
    Job,
    JobId,
    JobState,
    LoggedEnd,
    NoAnswer,
    NodeState,
    NotSubmitted,
    Refusal,
    Status,
)
from ..model.values import slurm_seconds
from ..util.errors import Rejected
from ..util.process import NOT_STARTED, Finished
from . import reasons, refusals
from .sbatch_options import read_array

Answer = Union[Status, Gone, NoAnswer]

# Without :0 a field is cut at 20 characters. Free text follows the fields that are read by their position.
SQUEUE_FORMAT = ",".join(
    f"{field}:0|"
    for field in (
        *("JobArrayID", "State", "exit_code", "NodeList", "RestartCnt"),
        *("StartTime", "PreemptTime", "DerivedEC", "Partition", "Reason", "Name", "Command", "WorkDir"),
        "TimeLimit",
    )
)
SACCT_FORMAT = "JobID,State,ExitCode,DerivedExitCode,NodeList,JobName"

_PRINTED_ID = r"[0-9]+(?:_[0-9]+|_\[[0-9,:%-]+\])?"
_SUBMITTED = r"(?m)^(?:Submitted batch job )?([1-9][0-9]{0,9})(?:(?:;| on cluster )([\w.-]+))?[ \r]*$"
"""A site's wrapper may drop --parsable."""
_STATE = "[A-Z][A-Z_]+"
_STATES = {
    "RUNNING": JobState.RUNNING,
    "COMPLETING": JobState.COMPLETING,
    "COMPLETED": JobState.COMPLETED,
    "FAILED": JobState.FAILED,
    "CANCELLED": JobState.CANCELLED,
    "TIMEOUT": JobState.TIMEOUT,
    "DEADLINE": JobState.DEADLINE,
    "OUT_OF_MEMORY": JobState.OUT_OF_MEMORY,
    "NODE_FAIL": JobState.NODE_FAIL,
    "BOOT_FAIL": JobState.BOOT_FAIL,
    "PREEMPTED": JobState.PREEMPTED,
}
"""Every other word, known or not, means that the job is alive."""
_OUT_OF_MEMORY = 125
"""The signal number that Slurm has made up for it."""
_NO_LIMIT = 365 * 86400
"""What backfill makes of the time limit of a job that has none."""
_LOGGED_STATES = {
    "TIME LIMIT": JobState.TIMEOUT,
    "PREEMPTION": JobState.PREEMPTED,
    "NODE FAILURE": JobState.NODE_FAIL,
}
# Lines of a job's log. The first group of each is the job's id.
_JOB_ENDED = r"\*\*\* JOB ([0-9]+) ON \S+ CANCELLED AT \S+(?: DUE (?:TO|to) ([\w ]+)(?:,.*?)?)? \*\*\*"
_STEP_CANCELLED = r"\*\*\* STEP ([0-9]+)\.[0-9]+ ON \S+ CANCELLED AT "
_STEP_OUT_OF_MEMORY = r"Detected [0-9]+ oom.kill event\S* in (?:StepId=|step )([0-9_]+)\.([0-9]*)"
_NODE_UNREACHABLE = rf"Task launch for (?:StepId=)?([0-9_]+)\.[0-9]+ failed on node (\S+): {NO_CONNECTION}"
_CONTROLLER_UNREACHABLE = rf"Unable to (?:confirm allocation|create step) for job ([0-9]+): {NO_CONNECTION}"
_REQUEUE_REFUSED = r"operation is presently disabled for job ([0-9_]+)\b"
_TASKS_REQUEUE_REFUSED = r"\b([0-9]+)_\[?([0-9]+)\]?: Requested operation is presently disabled"
_TASK_ENDED = r"srun: error: \S+: tasks? [0-9,-]+: (?:Exited with exit code ([0-9]{1,3})|([^(\n]+))"


def submitted_job(reply: Finished, name: str) -> Job | NotSubmitted:
    ids = set(re.findall(_SUBMITTED, reply.out))
    if reply.code == 0 and len(ids) == 1:
        number, cluster = ids.pop()
        return Job(JobId(number), name, cluster)
    if reply.code != 0 and not ids:
        return refusals.not_submitted(refusals.kind_of(reply), reply.message)
    kind = refusals.kind_of(reply) if refusals.is_refusal_in_words(reply) else Refusal.UNSURE
    return refusals.not_submitted(kind, reply.message)._replace(may_exist=True)


def status_of(word: str, reason: str = "", partition: str = "") -> Status:
    """Turns Slurm's words for a job's state and for its reason into ours."""
    status = Status(_STATES.get(word, JobState.OTHERWISE_ALIVE), reason, own_word=word)
    if not reasons.is_queued(word):
        return status._replace(obstacle=reasons.hold(reason))
    obstacle = reasons.obstacle(word, reason, partition)
    return status._replace(state=JobState.QUEUED, obstacle=obstacle, explanation=reasons.explain(reason))


def queue_statuses(reply: Finished, jobs: Sequence[Job]) -> list[Answer]:
    rows = _queue_rows_by_id(reply.out)
    ours = sum(len(rows[whole]) for whole in {job.id.whole for job in jobs})
    is_complete = any(not rows[job.id] for job in jobs) and (
        "Invalid job id specified" in reply.err + reply.out or _is_whole_table(reply, ours)
    )
    answers: list[Answer] = []
    for job in jobs:
        # A site may rename the job, but the wrapper's path, or a place's directory, still holds the name.
        own = [_queue_status(row) for row in rows[job.id] if job.name in row[-1] and row[0] == job.id]
        if own:
            answers.append(own[0])
        elif rows[job.id] or is_complete:
            answers.append(Gone(any(job.name in row[-1] for row in rows[job.id.whole][:1])))
        else:
            answers.append(NoAnswer(reply.message))
    return answers


@functools.lru_cache(maxsize=1)  # each of a thousand shards looks itself up in one shared answer
def _queue_rows_by_id(text: str) -> dict[str, list[list[str]]]:
    """An array's own id has the rows of all its tasks."""
    rows = defaultdict(list)
    for _, row in _queue_rows(text):
        for job_id in {row[0], row[0].partition("_")[0]}:
            rows[job_id].append(row)
    return rows


def _queue_status(row: Sequence[str]) -> Status:
    _, word, code, nodes, restarts, start, preempted_at, steps_code, partition, reason, texts = row
    limit = 0 if reasons.is_queued(word) else slurm_seconds(texts.rstrip("|").rpartition("|")[2])
    exit_code, signal = _exit_status(code)
    return status_of(word, "" if reason == "None" else reason, partition)._replace(
        nodes=hostlist.expand(nodes),
        exit_code=exit_code,
        signal=signal,
        restarts=int(restarts),
        expected_start=start if start[:1].isdigit() else "",
        preempting=preempted_at[:1].isdigit(),
        step_out_of_memory=_exit_status(steps_code)[1] == _OUT_OF_MEMORY,
        time_limit=limit if limit and limit < _NO_LIMIT else 0,
    )


def named_jobs(reply: Finished, *names: str, wanted: Callable[[str], bool] = bool) -> list[Job] | NoAnswer:
    """`wanted` chooses among Slurm's words for a job's state."""
    rows = _queue_rows(reply.out)
    jobs = [
        Job(JobId(row[0]), name, cluster)
        for cluster, row in rows
        if row[1] != "FAILED" or hostlist.expand(row[3])  # a refusal can leave such a row
        for name in names
        if name in row[-1] and wanted(row[1])
    ]
    is_understood = jobs or (rows and reply.code == 0) or _is_whole_table(reply, 0)
    return jobs if is_understood else NoAnswer(reply.message)


def accounted_statuses(reply: Finished, jobs: Sequence[Job]) -> list[Answer]:
    if has_no_accounting(reply):
        return [Gone() for _ in jobs]
    codes = r"[0-9]+:([0-9]{1,3})\|([0-9:]*)"
    pattern = rf"(?m)^({_PRINTED_ID})\|({_STATE})(?: by ([0-9]{{1,10}}))?\|{codes}\|([^|\n]*)\|(.*)$"
    rows, asked, ours = defaultdict(list), {job.id.whole for job in jobs}, 0
    for printed, *row in re.findall(pattern, reply.out):
        ours += printed.partition("_")[0] in asked
        for job_id in _ids_in(printed):
            rows[job_id].append(row)
    is_complete = _is_whole_table(reply, ours)
    return [_accounted(rows[job.id], job, is_complete) or NoAnswer(reply.message) for job in jobs]


def _ids_in(printed: str) -> list[str]:
    """sacct has one row for all tasks of an array that have not started, such as 4711_[3-9%2]."""
    whole, _, indices = printed.partition("_[")
    with contextlib.suppress(Rejected):
        return [f"{whole}_{index}" for index in read_array(indices).indices] if indices else [printed]
    return []


def _accounted(rows: list[list[str]], job: Job, is_complete: bool) -> Status | Gone | None:
    """There is a row for each time that the job ran.

    sacct subtracts 128 from high exit codes (205 shows as 77), so its exit code is ignored.
    """
    ours = [row for row in rows if job.name in row[-1]]
    if len(ours) > job.restarts:  # the rows before are of earlier attempts
        word, by, signal, steps_code, nodes, _ = ours[-1]
        if reasons.is_queued(word) and len(ours) > job.restarts + 1:
            nodes = ours[-2][4]  # those on which the launch failed
        return status_of(word)._replace(
            nodes=hostlist.expand(nodes),
            signal=int(signal),
            restarts=len(ours) - 1,
            cancelled_by=int(by) if by else None,
            from_accounting=True,
            step_out_of_memory=_exit_status(steps_code)[1] == _OUT_OF_MEMORY,
        )
    just_ended = any(row[-1].strip() == "allocation" for row in rows)  # its name arrives later
    return Gone() if not just_ended and (rows or is_complete) else None


def has_updated_all_queued(reply: Finished) -> bool:
    """For an update of a whole array, which fails for each task that has started, and works for the rest."""
    answers = re.findall(r"(?m)^[0-9]+_\S+: (.*)", reply.err + reply.out)
    harmless = ("no longer pending", "already finished", "already completing", "No error")
    return reply.code == 0 or (
        bool(answers) and all(any(each in why for each in harmless) for why in answers)
    )


def node_states(reply: Finished) -> dict[str, NodeState]:
    out_of_service = {"down": NodeState.DOWN, "drai": NodeState.DRAINED}  # drained, or draining
    listed = re.findall(r"(?m)^([\w.-]+)\|(\w+)", reply.out)
    return {node: out_of_service.get(word[:4], NodeState.IN_SERVICE) for node, word in listed}


def has_no_accounting(reply: Finished) -> bool:
    return reply.code == NOT_STARTED or "accounting storage is disabled" in reply.err + reply.out


def _queue_rows(text: str) -> list[tuple[str, list[str]]]:
    rows, cluster = [], ""
    for line in text.split("\n"):
        if heading := re.fullmatch(r"CLUSTER: ([\w.-]+)\s*", line):
            cluster = heading[1]
        row = [field.strip() for field in line.split("|", 10)]
        is_row = len(row) == 11 and JobId.is_valid(row[0]) and re.fullmatch(_STATE, row[1])
        if is_row and re.fullmatch("[0-9]{1,9}", row[4]):
            rows.append((cluster, row))
    return rows


def has_heading(reply: Finished) -> bool:
    return bool(re.search(r"(?mi)^JOBID\|STATE\|", reply.out))


def _is_whole_table(reply: Finished, rows: int) -> bool:
    """It printed its heading and this many rows. A banner is allowed too; an error or another row is not."""
    said = f"{reply.out}\n{reply.err}"
    has_error = re.search(r"(?mi)^(s[a-z]+: |slurm_\w+ )?(error|fatal)\b", said)
    printed = len(re.findall(rf"(?m)^[ \t]*{_PRINTED_ID}[ \t]*\|", said))
    return reply.code == 0 and printed == rows and has_heading(reply) and not has_error


def _exit_status(text: str) -> tuple[int | None, int]:
    """`77:0` from Slurm 23.02, and the raw wait status, 19712, before."""
    match = re.fullmatch("([0-9]{1,10})(?::([0-9]{1,3}))?", text)
    if not match:
        return None, 0
    if match[2]:
        return int(match[1]) & 255, int(match[2])
    status = int(match[1])
    return (0, status & 127) if status & 127 else (status >> 8 & 255, 0)


def release(reply: Finished) -> tuple[str, tuple[int, ...]]:
    """What `sbatch --version` says, such as 24.11.5 and (24, 11). Both are empty if it does not."""
    found = re.search(r"slurm\S* (([0-9]{1,9})\.([0-9]{1,9})\S*)", reply.out)
    return (found[1], (int(found[2]), int(found[3]))) if found else ("", ())


def logged_end(log_end: bytes, *job_ids: str) -> LoggedEnd:
    """What Slurm wrote into a job's log.

    Only lines that bear this job's id count, since a test suite may print other jobs' logs.
    """
    text = log_end.decode(errors="replace")

    def find_all(pattern: str) -> list[re.Match[str]]:
        return [match for match in re.finditer(pattern, text) if match[1] in job_ids]

    def find(pattern: str) -> re.Match[str] | None:
        return next(iter(find_all(pattern)), None)

    ended, step_cancelled = find(_JOB_ENDED), find(_STEP_CANCELLED)
    out_of_memory = find_all(_STEP_OUT_OF_MEMORY)
    refused_tasks = set(map("_".join, re.findall(_TASKS_REQUEUE_REFUSED, text)))
    why = (ended[2] or "") if ended else ""
    return LoggedEnd(
        state=_LOGGED_STATES.get(why),
        requeued=why == "JOB REQUEUE",
        cancelled=bool(ended) and why not in (*_LOGGED_STATES, "JOB REQUEUE"),
        step_cancelled=bool(step_cancelled),
        step_out_of_memory=bool(out_of_memory),
        steps_out_of_memory=tuple(dict.fromkeys(match[2] for match in out_of_memory if match[2])),
        requeue_refused=bool(find(_REQUEUE_REFUSED) or refused_tasks.intersection(job_ids)),
        unreachable_nodes=tuple(dict.fromkeys(match[2] for match in find_all(_NODE_UNREACHABLE))),
        controller_unreachable=bool(find(_CONTROLLER_UNREACHABLE)),
        first_failed_task=_first_failed_task(text[: step_cancelled.start()] if step_cancelled else text),
    )


def _first_failed_task(text: str) -> int | None:
    """srun names the signal that ended a task in words, such as "Segmentation fault"."""
    if not (found := re.search(_TASK_ENDED, text)):
        return None
    by_words = {signal.strsignal(number): 128 + number for number in signal.Signals}
    return int(found[1]) if found[1] else by_words.get(found[2].strip())
