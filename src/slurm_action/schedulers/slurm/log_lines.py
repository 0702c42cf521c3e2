"""What Slurm itself writes into a job's log. It is still there when the controller has forgotten the job."""

from __future__ import annotations

import re

from ...model.scheduler import JobState, LoggedEnd

_STATES = {
    "TIME LIMIT": JobState.TIMEOUT,
    "PREEMPTION": JobState.PREEMPTED,
    "NODE FAILURE": JobState.NODE_FAIL,
}
# The first group of each is the job's id.
_JOB_ENDED = r"\*\*\* JOB ([0-9]+) ON \S+ CANCELLED AT \S+(?: DUE (?:TO|to) ([\w ]+)(?:,.*?)?)? \*\*\*"
_STEP_CANCELLED = r"\*\*\* STEP ([0-9]+)\.[0-9]+ ON \S+ CANCELLED AT "
_STEP_OUT_OF_MEMORY = r"Detected [0-9]+ oom.kill event\S* in (?:StepId=|step )([0-9]+)\."
_REQUEUE_REFUSED = r"operation is presently disabled for job ([0-9]+)\b"


def read(log_end: bytes, job_id: str) -> LoggedEnd:
    """Only lines that bear this job's id count, since a test suite may print other jobs' logs."""
    text = log_end.decode(errors="replace")

    def find(pattern: str) -> re.Match[str] | None:
        return next((match for match in re.finditer(pattern, text) if match[1] == job_id), None)

    ended = find(_JOB_ENDED)
    why = (ended[2] or "") if ended else ""
    return LoggedEnd(
        state=_STATES.get(why),
        requeued=why == "JOB REQUEUE",
        cancelled=bool(ended) and why not in (*_STATES, "JOB REQUEUE"),
        step_cancelled=bool(find(_STEP_CANCELLED)),
        step_out_of_memory=bool(find(_STEP_OUT_OF_MEMORY)),
        requeue_refused=bool(find(_REQUEUE_REFUSED)),
    )
