"""keep-place: a run leaves its queued job behind, and the next run of the same change takes it over.

Slurm keeps a job's turn when its working directory and its log are changed, and node/place.sh finds its
work in that directory. So the state folder only settles who may do that, and no node reads it.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from ..cluster_state.places import Holder, Place
from ..model.plan import Plan
from ..model.scheduler import Job, NoAnswer, Submission
from ..model.task import Attempt
from ..util import files
from ..util.clock import format_duration
from . import holders
from .calls import PATIENT
from .parts import Parts
from .state import LeftInQueue

_PAUSE = 5
_TAKEN = "taken"
"""A file in an earlier holder's folder, which tells a run that was wrongly taken for dead."""


async def take_over(parts: Parts, plan: Plan, submission: Submission) -> tuple[Job, float] | None:
    """The job, and how long it has waited. Without one, the job that is about to be sent gets a new place.

    `plan` is that of the profile that `submission` is for.
    """
    me, known = holders.this_run(parts, plan, submission), parts.places.read(plan.place_key)
    added = [place for place in known if place.folders == [me.folder]]  # for an sbatch that has failed
    wanted = {racer.submission(parts.folder, parts.attempt).request for racer in parts.racers}
    candidates = _candidates([place for place in known if place not in added], me, wanted)
    taken = None
    for place, holder, job in await _with_their_jobs(parts, sorted(candidates, key=partial(_rank, me=me)), 3):
        is_mine, fits = holder.folder == me.folder, holder.request == me.request
        if (taken and fits) or not (is_mine or await _is_abandoned(parts, place, holder, job)):
            continue
        if job and fits and (is_mine or not holders.has_expired(parts, holder)):
            taken = await _take(parts, place, me, submission)
        else:
            await _end(parts, place, holder, "its time is up" if fits else "the request has changed")
    if not (taken or added):
        parts.places.add(plan.place_key, me)
    for place in added if taken else ():
        parts.places.remove(place)
    return taken


async def remove_expired(parts: Parts) -> None:
    """Any run does this, for all of the user's places."""
    expired = [
        place
        for place in parts.places.read()
        if (holder := place.holder) and holders.has_expired(parts, holder) and holders.has_gone(parts, holder)
    ]
    for place, holder, _ in await _with_their_jobs(parts, expired):
        await _end(parts, place, holder, "its time is up")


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


async def _with_their_jobs(
    parts: Parts, places: Sequence[Place], tries: int = 1
) -> list[tuple[Place, Holder, Job | None]]:
    """None for a job that is no longer queued. Nothing if Slurm does not answer."""
    folders = [folder for place in places for folder in place.folders]
    jobs = await parts.calls.ask(lambda it: it.queued_in(folders)) if folders else {}
    if isinstance(jobs, NoAnswer) and tries > 1:
        await parts.loop.sleep(max(_PAUSE, parts.options.min_query_interval))
        return await _with_their_jobs(parts, places, tries - 1)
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


async def _take(parts: Parts, place: Place, me: Holder, submission: Submission) -> tuple[Job, float] | None:
    earlier = [each for each in place.holders if each]
    me = me._replace(queued_at=earlier[0].queued_at)
    if not (turn := await _take_turn(parts, place, me)):
        return None
    mine, job = turn
    if all(each.time_limit == me.time_limit for each in earlier):  # a site may have lowered it
        submission = submission._replace(time_limit="")
    if refusal := await parts.calls.ask(lambda it: it.take_over(job, submission)):
        parts.console.say(f"Job {job.id} could not be taken over, so a new one is queued. {refusal}")
        parts.places.rewrite(mine, _for_nobody(me))
        await _cancel(parts, mine, job)
        return None
    return job._replace(name=submission.name), max(1, round(parts.loop.time() - me.queued_at))


async def _end(parts: Parts, place: Place, holder: Holder, why: str) -> None:
    """It takes a turn first, so that no other run takes the job meanwhile."""
    turn = await _take_turn(parts, place, _for_nobody(holder))
    if turn and await _cancel(parts, *turn):
        parts.console.say(f"Cancelled job {turn[1].id}, whose place an earlier run had kept, as {why}.")


async def _cancel(parts: Parts, place: Place, job: Job) -> bool:
    """If Slurm does not hear, the place is left for a later run to remove."""
    if heard := await parts.calls.cancel(job, PATIENT):
        parts.places.remove(place)
    return heard


def _for_nobody(holder: Holder) -> Holder:
    return holder._replace(folder="", is_given_up=True, keep=0)


async def _take_turn(parts: Parts, place: Place, holder: Holder) -> tuple[Place, Job] | None:
    """The place with this turn added, and its job. None if either was not to be had.

    Slurm is asked only now. Since `place` was read, another run may have taken it, begun, and removed it.
    """
    if not (mine := parts.places.take(place, holder)):
        return None
    answer = await _with_their_jobs(parts, [place], tries=3)
    if not answer:
        parts.places.rewrite(mine, holder._replace(folder="", is_given_up=True))
        return None
    if not (job := answer[0][2]):
        parts.places.remove(mine)
        return None

    def tell_the_others() -> None:
        for folder in set(place.folders) - {holder.folder}:
            with contextlib.suppress(OSError):  # most are gone
                Path(folder, _TAKEN).touch()

    parts.run.store.in_time(tell_the_others, None)
    return mine, job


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
    plans = [racer.run.plan for racer in parts.racers if racer.run.plan.place_key]
    return {
        plan.profile: str(parts.folder.attempt(attempt.number).place_folder(attempt.name, plan.lane))
        for plan in plans
    }


def _still_held(parts: Parts, attempt: Attempt) -> dict[str, tuple[Place, Holder]]:
    """The places whose last turn is the attempt's, by their profiles."""
    profiles = {folder: profile for profile, folder in _folders(parts, attempt).items()}
    key = next((racer.run.plan.place_key for racer in parts.racers if racer.run.plan.place_key), "")
    return {
        profiles[holder.folder]: (place, holder)
        for place in (parts.places.read(key) if key else ())
        if (holder := place.holder) and holder.folder in profiles
    }
