"""Carries a shard on in the array task that Slurm has requeued, which so keeps its ids and its dependents."""

from __future__ import annotations

from dataclasses import replace

from ..model.record import Record
from ..model.scheduler import Job, JobState, Listing, Question
from .exclusions import Exclusions
from .parts import Parts
from .state import Sending, Submitted

_PAUSES = (1, 2, 4, 8, 15, 30, 60)
"""Seconds between questions about a task that is still ending. After them, a new piece is the quicker way."""


async def restart(parts: Parts, exclusions: Exclusions) -> Job | None:
    """Gives the open attempt the task of the one before. None if that task is no longer queued."""
    before = parts.task.attempts[-2]
    job = before.job
    assert job
    if not parts.attempt.restarts:  # or an earlier runner has got this far
        if not await _is_queued_again(parts, job):
            return None
        excluded = exclusions.wanted()
        submission = parts.placement.submission(parts.folder, replace(parts.attempt, excluded=excluded))
        if not await parts.calls.ask(lambda it: it.restart(job, submission)):
            return None
        slot = (before.array, before.indices, before.array_index)
        await parts.state.apply_durably(Sending(parts.loop.time(), excluded, *slot, before.requeued))
    await parts.persist(lambda: parts.placement.rejoin(parts.folder, parts.attempt))
    parts.state.apply(Submitted(job.id, job.cluster))
    parts.console.say(f"Job {job.id} is back in the queue, and runs again under the same id.")
    return parts.attempt.job


async def _is_queued_again(parts: Parts, job: Job) -> bool:
    """Until its epilog has ended, Slurm shows the last run's preemption, and would undo a new start time."""
    for pause in (0, *_PAUSES):
        await parts.loop.sleep(max(pause, parts.options.min_query_interval) if pause else 0)
        seen = await parts.calls.observe(Question(job, Record, is_hasty=True))
        if seen.listing is not Listing.NO_ANSWER and seen.status.state is not JobState.COMPLETING:
            return seen.listing is Listing.LISTED and seen.status.queued
    return False
