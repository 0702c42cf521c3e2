"""Makes sure that no job of an attempt is left."""

from __future__ import annotations

from ..clock import format_duration
from ..context import Context
from ..job.progress import Attempt
from ..scheduler import Job

_PATIENT = 30
_HURRIED = 2.5  # twice over, it still fits the 7.5 s that GitHub gives a cancelled step


def end_job(run: Context, attempt: Attempt, *, by_id: bool, hurried: bool = False) -> bool:
    """Cancels, and has the job end itself in case Slurm does not hear. True if Slurm heard.

    Slurm reuses ids, so `by_id` is only for a job that this process has just seen. A name is always safe.
    """
    timeout = _HURRIED if hurried else _PATIENT
    job = attempt.job if by_id else None
    heard = not job or run.scheduler.cancel(job, timeout)
    run.folder.attempt(attempt.number).revoke()
    if heard and (attempt.in_doubt or attempt.may_linger or not by_id):
        heard = run.scheduler.cancel_named(attempt.name, run.clusters, timeout)
    attempt.may_linger |= not heard
    return heard


def await_end(run: Context, attempt: Attempt) -> None:
    """Waits for a job that may be cut off from Slurm and still at work, since a retry must not overlap it."""
    folder, left = run.folder.attempt(attempt.number), attempt.may_work_until - run.clock.time()
    if left > 0 and not folder.record().ended:
        run.console.say(
            f"Job {attempt.job_id} may be cut off and still at work. It has been told to end, and the retry "
            f"waits for that for up to {format_duration(left)}."
        )
    while run.clock.time() < attempt.may_work_until and not folder.record().ended:
        folder.revoke()
        run.clock.sleep(1)


def end_twin(run: Context, twin: Job) -> None:
    """The one that lost the claim. It shares its name with the one that works."""
    run.scheduler.cancel(twin, _PATIENT)
