"""The runner's ways to be done with a job: cancel it, leave it in the queue, or wait for it to die."""

from __future__ import annotations

import contextlib

from ..model.task import Attempt, Cause, GivenUp, Stage
from ..util.clock import format_duration
from . import places
from .calls import PATIENT
from .parts import Parts
from .state import MayLinger


def keep_place(parts: Parts, cause: Cause) -> bool:
    """The run gives up. True if its job has not begun, and stays in the queue for the next run."""
    attempt, folder = parts.attempt, parts.attempt_folder
    given_up = attempt.given_up or GivenUp(cause)
    if not (parts.run.plan.place_key and given_up.cause in (Cause.QUEUE_TIMEOUT, Cause.CANCELLED)):
        return False
    with contextlib.suppress(OSError):
        if not folder.claimant():
            folder.note_given_up(given_up, attempt.state)  # so that the next runner comes to the same end
            return folder.block_start() and places.leave(parts)
    return False


async def end_job(parts: Parts, attempt: Attempt, *, by_id: bool, timeout: float = PATIENT) -> bool:
    """Cancels, and has the job end itself in case Slurm does not hear. True if Slurm heard.

    Slurm reuses ids, so `by_id` is only for a job that this process has just seen. A name is always safe,
    even after another run has taken the job over.
    """
    if attempt.left_in_queue:
        return True
    by_id = by_id and not parts.run.plan.place_key
    folder, job = parts.folder.attempt(attempt.number), attempt.job if by_id else None
    if attempt.given_up:
        folder.note_given_up(attempt.given_up, attempt.state)
    heard = not job or await parts.calls.cancel(job, timeout)
    folder.revoke()
    if heard and (attempt.stage is Stage.SUBMITTING or attempt.may_linger or not by_id):
        named = attempt.named._replace(task=None) if parts.fleet.is_ending else attempt.named
        heard = await parts.calls.cancel_named(named, timeout)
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
