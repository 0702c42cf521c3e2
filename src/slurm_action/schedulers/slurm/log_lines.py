"""What Slurm itself writes into a job's log. It is still there when the controller has forgotten the job."""

from __future__ import annotations

import re

from ...model.scheduler import JobState, LoggedEnd

_STATES = {
    "TIME LIMIT": JobState.TIMEOUT,
    "PREEMPTION": JobState.PREEMPTED,
    "NODE FAILURE": JobState.NODE_FAIL,
}


def read(log_end: bytes, job_id: str) -> LoggedEnd:
    """Only lines that bear this job's id count, since a test suite may print other jobs' logs."""
    text = log_end.decode(errors="replace")
    ended = re.search(
        rf"\*\*\* JOB {job_id} ON \S+ CANCELLED AT \S+(?: DUE (?:TO|to) ([\w ]+)(?:,.*)?)? \*\*\*", text
    )
    why = (ended[1] or "") if ended else ""
    return LoggedEnd(
        state=_STATES.get(why),
        requeued=why == "JOB REQUEUE",
        cancelled=bool(ended) and why not in (*_STATES, "JOB REQUEUE"),
        step_cancelled=bool(re.search(rf"\*\*\* STEP {job_id}\.[0-9]+ ON \S+ CANCELLED AT ", text)),
        step_out_of_memory=bool(
            re.search(rf"Detected [0-9]+ oom.kill event\S* in (StepId=|step ){job_id}\.", text)
        ),
        requeue_refused=bool(re.search(rf"operation is presently disabled for job {job_id}\b", text)),
    )
