"""keep-place: a run leaves its queued job behind, and the next run of the same change takes it over.

Slurm keeps a job's turn when its working directory and its log are changed, and node/place.sh finds its
work in that directory. So the state folder only settles who may do that, and no node reads it.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ..cluster_state.places import Holder, Place
from ..model.plan import Plan
from ..model.scheduler import Job, NoAnswer, Submission
from ..model.task import Attempt
from ..util import files
from ..util.clock import format_duration
from . import holders
from .parts import Parts
from .state import LeftInQueue

_CANCEL_TIMEOUT = 30
_TAKEN = "taken"
"""A file in an earlier holder's folder, which tells a run that was wrongly taken for dead."""


async def take_over(parts: Parts, plan: Plan, submission: Submission) -> tuple[Job, float] | None:
    """The job, and how long it has waited. Without one, the job that is about to be sent gets a new place.

    `plan` is that of the profile that `submission` is for.
    """
    me, known = holders.this_run(parts, plan, submission), parts.places.read(plan.place)
    if any(place.folders == [me.folder] for place in known):  # sbatch is only being tried again
        return None
    wanted = {racer.submission(parts.folder, parts.attempt).request for racer in parts.racers}
    candidates = sorted(_candidates(known, me, wanted), key=lambda place: _rank(place, me))
    taken = None
    for place, holder, job in await _with_their_jobs(parts, candidates):
        is_mine, fits = holder.folder == me.folder, holder.request == me.request
        if (taken and fits) or not (is_mine or await _is_abandoned(parts, place, holder, job)):
            continue
        if job and fits and (is_mine or not holders.has_expired(parts, holder)):
            taken = await _take(parts, place, job, me, submission)
        else:
            await _end(parts, place, holder, job, "its time is up" if fits else "the request has changed")
    if not taken:
        parts.places.add(plan.place, me)
    return taken


async def remove_expired(parts: Parts) -> None:
    """Any run does this, for all of the user's places."""
    expired = [
        place
        for place in parts.places.read()
        if (holder := place.holder) and holders.has_expired(parts, holder) and holders.has_gone(parts, holder)
    ]
    for place, holder, job in await _with_their_jobs(parts, expired):
        await _end(parts, place, holder, job, "its time is up")


def _candidates(places: Sequence[Place], me: Holder, wanted: set[str]) -> Iterator[Place]:
    """Those with this request, and those whose request this step has since changed.

    `wanted` has the requests of all profiles. If each has its place, nothing has changed: the others are
    then of a matrix that the action cannot see, as when it calls a reusable workflow.
    """
    has_changed = not wanted.issubset(place.holder.request for place in places if place.holder)
    for place in places:
        holder = place.holder
        if not holder or (holder.lease == me.lease and holder.folder != me.folder and not holder.is_given_up):
            continue  # it is being taken just now, or is that of another profile of this run
        is_outdated = has_changed and holder.step == me.step and holder.request not in wanted
        if is_outdated or holder.request == me.request:
            yield place


def _rank(place: Place, me: Holder) -> tuple[bool, bool, float]:
    """A runner that died while it took a place gets the same again. Next is the oldest that is given up."""
    holder = place.holder or me
    return holder.folder != me.folder, not holder.is_given_up, holder.queued_at


async def _with_their_jobs(parts: Parts, places: Sequence[Place]) -> list[tuple[Place, Holder, Job | None]]:
    """None for a job that is no longer queued. Nothing if Slurm does not answer."""
    folders = [folder for place in places for folder in place.folders]
    jobs = await parts.calls.ask(lambda it: it.queued_in(folders)) if folders else {}
    if isinstance(jobs, NoAnswer):
        return []
    return [
        (place, place.holder, next(filter(None, map(jobs.get, place.folders)), None))
        for place in places
        if place.holder
    ]


async def _is_abandoned(parts: Parts, place: Place, holder: Holder, job: Job | None) -> bool:
    if (has_gone := holders.has_gone(parts, holder)) is not None or not job:
        return bool(has_gone)
    parts.console.say(f"Job {job.id} holds a place for this change. Waiting to see if its run still lives.")
    return await holders.stays_silent(parts, place)


async def _take(
    parts: Parts, place: Place, job: Job, me: Holder, submission: Submission
) -> tuple[Job, float] | None:
    earlier = [each for each in place.holders if each]
    if not (mine := _take_turn(parts, place, me._replace(queued_at=earlier[0].queued_at))):
        return None
    if all(each.time_limit == me.time_limit for each in earlier):  # a site may have lowered it
        submission = submission._replace(time_limit="")
    if refusal := await parts.calls.ask(lambda it: it.take_over(job, submission)):
        parts.console.say(f"Job {job.id} could not be taken over, so it is cancelled. {refusal}")
        await parts.calls.cancel(job, _CANCEL_TIMEOUT)
        parts.places.remove(mine)
        return None
    return job._replace(name=submission.name), max(1, round(parts.loop.time() - earlier[0].queued_at))


async def _end(parts: Parts, place: Place, holder: Holder, job: Job | None, why: str) -> None:
    """It takes a turn first, so that no other run takes the job meanwhile."""
    mine = _take_turn(parts, place, holder._replace(folder="", is_given_up=True, keep=0))
    if mine and (not job or await parts.calls.cancel(job, _CANCEL_TIMEOUT)):
        parts.places.remove(mine)
        if job:
            parts.console.say(f"Cancelled job {job.id}, whose place an earlier run had kept, as {why}.")


def _take_turn(parts: Parts, place: Place, holder: Holder) -> Place | None:
    def tell_the_others() -> None:
        for folder in set(place.folders) - {holder.folder}:
            with contextlib.suppress(OSError):  # most are gone
                Path(folder, _TAKEN).touch()

    if mine := parts.places.take(place, holder):
        parts.run.store.in_time(tell_the_others, None)
    return mine


def was_taken(parts: Parts) -> bool:
    """For an attempt that never began: another run took this one for dead."""
    return any(_TAKEN in files.names_in(Path(folder)) for folder in _folders(parts, parts.attempt).values())


class SignOfLife:
    """While an attempt is queued. The last one also dates a run that is killed, for its place's expiry."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._due = parts, -math.inf

    @cached_property
    def _places(self) -> list[tuple[Place, Holder]]:
        return list(_still_held(self._parts, self._parts.attempt).values())

    def give(self) -> None:
        parts = self._parts
        for place, holder in self._places if parts.loop.now() >= self._due else ():
            self._due = parts.loop.now() + holder.patience / 3.5
            parts.places.rewrite(place, holders.seen_now(parts, holder))


def leave(parts: Parts) -> bool:
    """For an attempt that will do no work. True if its jobs stay in the queue, or are another run's."""
    attempt, held = parts.attempt, _still_held(parts, parts.attempt)
    queued = [entry for entry in attempt.entries if entry.job_id]
    if not (queued and (all(entry.profile in held for entry in queued) or was_taken(parts))):
        return False
    for entry in (entry for entry in queued if entry.profile in held):
        place, holder = held[entry.profile]
        if not (holder.is_given_up or _give_up(parts, place, holder)):
            return False
        parts.console.say(
            f"Job {entry.job_id} keeps its place in the queue for {format_duration(holder.keep)}, for the "
            f"next run of this change. It does no work until then. To end it: scancel {entry.job_id}"
        )
    parts.state.apply(LeftInQueue())
    return True


def close(parts: Parts, attempt: Attempt) -> None:
    """One of the attempt's jobs has started, or the attempt has its verdict."""
    jobs = {entry.profile: entry.job_id for entry in attempt.entries} if attempt.job_id else {}
    for profile, (place, holder) in _still_held(parts, attempt).items():
        if profile not in jobs and len(place.holders) > 1:  # the run ended in the middle of a takeover
            _give_up(parts, place, holder)
        elif not (attempt.left_in_queue and jobs.get(profile)):
            parts.places.remove(place)


def _give_up(parts: Parts, place: Place, holder: Holder) -> bool:
    return parts.places.rewrite(place, holder._replace(is_given_up=True, seen_at=parts.loop.time()))


def _folders(parts: Parts, attempt: Attempt) -> dict[str, str]:
    """The working directories of those of the attempt's jobs that keep their places, by their profiles."""
    plans = [racer.run.plan for racer in parts.racers if racer.run.plan.place]
    return {
        plan.profile: str(parts.folder.attempt(attempt.number).place(attempt.name, plan.lane))
        for plan in plans
    }


def _still_held(parts: Parts, attempt: Attempt) -> dict[str, tuple[Place, Holder]]:
    """The places whose last turn is the attempt's, by their profiles."""
    profiles = {folder: profile for profile, folder in _folders(parts, attempt).items()}
    key = next((racer.run.plan.place for racer in parts.racers if racer.run.plan.place), "")
    return {
        profiles[holder.folder]: (place, holder)
        for place in (parts.places.read(key) if key else ())
        if (holder := place.holder) and holder.folder in profiles
    }
