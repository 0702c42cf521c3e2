"""What Slurm itself writes into a job's log. It is still there when the controller has forgotten the job."""

from __future__ import annotations

import re
import signal

from ..model.scheduler import JobState, LoggedEnd

_STATES = {
    "TIME LIMIT": JobState.TIMEOUT,
    "PREEMPTION": JobState.PREEMPTED,
    "NODE FAILURE": JobState.NODE_FAIL,
}
# The first group of each is the job's id.
_JOB_ENDED = r"\*\*\* JOB ([0-9]+) ON \S+ CANCELLED AT \S+(?: DUE (?:TO|to) ([\w ]+)(?:,.*?)?)? \*\*\*"
_STEP_CANCELLED = r"\*\*\* STEP ([0-9]+)\.[0-9]+ ON \S+ CANCELLED AT "
_STEP_OUT_OF_MEMORY = r"Detected [0-9]+ oom.kill event\S* in (?:StepId=|step )([0-9]+)\.([0-9]*)"
_NO_CONNECTION = (
    r"(?:Communication connection failure|Socket timed out|Connection (?:refused|timed out|reset)"
    r"|Zero Bytes|Unable to contact slurm controller|No route to host|Transport endpoint)"
)
_NODE_UNREACHABLE = rf"Task launch for (?:StepId=)?([0-9]+)\.[0-9]+ failed on node (\S+): {_NO_CONNECTION}"
_CONTROLLER_UNREACHABLE = rf"Unable to (?:confirm allocation|create step) for job ([0-9]+): {_NO_CONNECTION}"
_REQUEUE_REFUSED = r"operation is presently disabled for job ([0-9]+)\b"
_TASK_ENDED = r"srun: error: \S+: tasks? [0-9,-]+: (?:Exited with exit code ([0-9]{1,3})|([^(\n]+))"


def read(log_end: bytes, job_id: str) -> LoggedEnd:
    """Only lines that bear this job's id count, since a test suite may print other jobs' logs."""
    text = log_end.decode(errors="replace")

    def find_all(pattern: str) -> list[re.Match[str]]:
        return [match for match in re.finditer(pattern, text) if match[1] == job_id]

    def find(pattern: str) -> re.Match[str] | None:
        return next(iter(find_all(pattern)), None)

    ended, step_cancelled = find(_JOB_ENDED), find(_STEP_CANCELLED)
    out_of_memory = find_all(_STEP_OUT_OF_MEMORY)
    why = (ended[2] or "") if ended else ""
    return LoggedEnd(
        state=_STATES.get(why),
        requeued=why == "JOB REQUEUE",
        cancelled=bool(ended) and why not in (*_STATES, "JOB REQUEUE"),
        step_cancelled=bool(step_cancelled),
        step_out_of_memory=bool(out_of_memory),
        steps_out_of_memory=tuple(dict.fromkeys(match[2] for match in out_of_memory if match[2])),
        requeue_refused=bool(find(_REQUEUE_REFUSED)),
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
