"""Makes sure that no job of an attempt is left."""

from __future__ import annotations

from ..model.task import Attempt, Stage
from ..util.clock import format_duration
from .parts import Parts
from .state import MayLinger

PATIENT = 30
HURRIED = 2.5  # twice over, it still fits the 7.5 s that GitHub gives a cancelled step


async def end_job(parts: Parts, attempt: Attempt, *, by_id: bool, timeout: float = PATIENT) -> bool:
    """Cancels, and has the job end itself in case Slurm does not hear. True if Slurm heard.

    Slurm reuses ids, so `by_id` is only for a job that this process has just seen. A name is always safe.
    """
    folder, job = parts.folder.attempt(attempt.number), attempt.job if by_id else None
    if attempt.given_up:
        folder.note_given_up(attempt.given_up, attempt.state)
    heard = not job or await parts.calls.cancel(job, timeout)
    folder.revoke()
    if heard and (attempt.stage is Stage.SUBMITTING or attempt.may_linger or not by_id):
        heard = await parts.calls.cancel_named(attempt.name, timeout)
    if not heard:
        parts.state.apply(MayLinger(), to=attempt)
    return heard


async def await_end(parts: Parts) -> None:
    """Waits for a job that may be cut off from Slurm and still at work, since a retry must not overlap it."""
    loop, attempt, folder = parts.loop, parts.attempt, parts.attempt_folder
    left = attempt.may_work_until - loop.time()
    if left > 0 and not folder.record().ended:
        parts.console.say(
            f"Job {attempt.job_id} may be cut off and still at work. It has been told to end, and the "
            f"retry waits for that for up to {format_duration(left)}."
        )
    while loop.time() < attempt.may_work_until and not folder.record().ended:
        folder.revoke()
        await loop.sleep(1)
