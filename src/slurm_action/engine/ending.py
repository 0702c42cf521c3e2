"""Makes sure that no job of an attempt is left."""

from __future__ import annotations

from ..jobdir.folder import AttemptFolder
from ..model.console import Console
from ..model.task import Allocation, Attempt, Stage
from ..util.clock import format_duration
from .calls import Calls
from .loop import Loop

PATIENT = 30
HURRIED = 2.5  # twice over, it still fits the 7.5 s that GitHub gives a cancelled step


async def end_job(
    scheduler: Calls, folder: AttemptFolder, attempt: Attempt, *, by_id: bool, timeout: float = PATIENT
) -> bool:
    """Cancels, and has the job end itself in case Slurm does not hear. True if Slurm heard.

    Slurm reuses ids, so `by_id` is only for a job that this process has just seen. A name is always safe.
    """
    allocation = attempt.allocation
    if attempt.given_up:
        folder.note_given_up(attempt.given_up, allocation.state)
    job = allocation.job if by_id else None
    heard = not job or await scheduler.cancel(job, timeout)
    folder.revoke()
    if heard and (attempt.stage is Stage.SUBMITTING or allocation.may_linger or not by_id):
        heard = await scheduler.cancel_named(allocation.name, timeout)
    allocation.may_linger |= not heard
    return heard


async def await_end(loop: Loop, console: Console, folder: AttemptFolder, allocation: Allocation) -> None:
    """Waits for a job that may be cut off from Slurm and still at work, since a retry must not overlap it."""
    left = allocation.may_work_until - loop.time()
    if left > 0 and not folder.record().ended:
        console.say(
            f"Job {allocation.job_id} may be cut off and still at work. It has been told to end, and the "
            f"retry waits for that for up to {format_duration(left)}."
        )
    while loop.time() < allocation.may_work_until and not folder.record().ended:
        folder.revoke()
        await loop.sleep(1)
