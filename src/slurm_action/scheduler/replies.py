"""Reads what Slurm's commands print. Pure, and safe for any text: sites add banners to both streams."""

from __future__ import annotations

import re

from ..process import NOT_STARTED, Finished
from . import Gone, Job, JobId, NoAnswer, NotSubmitted, Status, hostlist, refusals

# Without :0 a field is cut at 20 characters. Free text comes last, where it can shift nothing.
SQUEUE_FORMAT = ",".join(
    f"{field}:0|"
    for field in (
        *("JobID", "State", "exit_code", "NodeList", "RestartCnt"),
        *("StartTime", "PreemptTime", "DerivedEC", "Partition", "Reason", "Name", "Command"),
    )
)
SACCT_FORMAT = "JobID,State,ExitCode,DerivedExitCode,NodeList,JobName"

_STATE = "[A-Z][A-Z_]+"
_OUT_OF_MEMORY = 125
"""The signal number that Slurm has made up for it."""


def submitted_job(reply: Finished, name: str) -> Job | NotSubmitted:
    ids = set(re.findall(r"(?m)^(?:Submitted batch job )?([1-9][0-9]{0,9})(?:;([\w.-]+))?[ \r]*$", reply.out))
    if reply.code == 0 and len(ids) == 1:
        number, cluster = ids.pop()
        return Job(JobId(number), name, cluster)
    return NotSubmitted("unsure" if reply.code == 0 or ids else refusals.kind_of(reply), reply.words)


def refusal(reply: Finished) -> str:
    return refusals.kind_of(reply)


def queue_status(reply: Finished, job: Job) -> Status | Gone | NoAnswer:
    rows = [row for _, row in _queue_rows(reply.out) if row[0] == job.id]
    # A site may rename the job, but its command, the wrapper's path, still holds the name.
    for _, state, code, nodes, restarts, start, preempted_at, steps_code, partition, reason, identity in rows:
        if job.name in identity:
            exit_code, signal = _exit_status(code)
            return Status(
                state=state,
                reason="" if reason == "None" else reason,
                nodes=hostlist.expand(nodes),
                exit_code=exit_code,
                signal=signal,
                restarts=int(restarts),
                expected_start=start if start[:1].isdigit() else "",
                partition=partition,
                preempting=preempted_at[:1].isdigit(),
                step_out_of_memory=_exit_status(steps_code)[1] == _OUT_OF_MEMORY,
            )
    if rows or "Invalid job id specified" in reply.err + reply.out or _is_empty_table(reply):
        return Gone()
    return NoAnswer(reply.words)


def named_jobs(reply: Finished, name: str) -> list[Job] | NoAnswer:
    rows = _queue_rows(reply.out)
    jobs = [
        Job(JobId(row[0]), name, cluster)
        for cluster, row in rows
        if name in row[-1]
        and (row[1] != "FAILED" or hostlist.expand(row[3]))  # a refusal can leave such a row
    ]
    return jobs if jobs or (rows and reply.code == 0) or _is_empty_table(reply) else NoAnswer(reply.words)


def accounted_status(reply: Finished, job: Job) -> Status | Gone | NoAnswer:
    if has_no_accounting(reply):
        return Gone()
    codes = r"[0-9]+:([0-9]{1,3})\|([0-9:]*)"
    pattern = rf"(?m)^{job.id}\|({_STATE})(?: by ([0-9]{{1,10}}))?\|{codes}\|([^|\n]*)\|(.*)$"
    rows = re.findall(pattern, reply.out)
    ours = [row for row in rows if job.name in row[-1]]
    if ours:  # one row for each time that it ran; the exit code is left out, as 205 reads 77 here
        state, by, signal, steps_code, nodes, _ = ours[-1]
        return Status(
            state,
            nodes=hostlist.expand(nodes),
            signal=int(signal),
            restarts=len(ours) - 1,
            cancelled_by=int(by) if by else None,
            from_accounting=True,
            step_out_of_memory=_exit_status(steps_code)[1] == _OUT_OF_MEMORY,
        )
    just_ended = any(row[-1].strip() == "allocation" for row in rows)  # its name arrives later
    return Gone() if not just_ended and (rows or _is_empty_table(reply)) else NoAnswer(reply.words)


def node_states(reply: Finished) -> dict[str, str]:
    return dict(re.findall(r"(?m)^([\w.-]+)\|(\w+)", reply.out))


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


def _is_empty_table(reply: Finished) -> bool:
    """It printed its heading and no row. A banner is allowed too; an error or a mangled row is not."""
    suspect = re.search(
        r"(?mi)^\s*[0-9]+\s*\||^(s[a-z]+: |slurm_\w+ )?(error|fatal)\b", f"{reply.out}\n{reply.err}"
    )
    return reply.code == 0 and not suspect and bool(re.search(r"(?mi)^JOBID\|STATE\|", reply.out))


def _exit_status(text: str) -> tuple[int | None, int]:
    """`77:0` from Slurm 23.02, and the raw wait status, 19712, before."""
    match = re.fullmatch("([0-9]{1,10})(?::([0-9]{1,3}))?", text)
    if not match:
        return None, 0
    if match[2]:
        return int(match[1]) & 255, int(match[2])
    status = int(match[1])
    return (0, status & 127) if status & 127 else (status >> 8 & 255, 0)
