"""Several profiles: each has a job for the same attempt, and the claim lets only the first to start work.

The monitor follows one of them at a time. The others need no watching, since the record names the winner.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..model.scheduler import Job, NotSubmitted, Refusal
from ..model.task import Entry
from . import places
from .calls import PATIENT
from .parts import Parts
from .placement import Placement
from .state import Following, Rivals, TookOver

_MOST_HOPEFUL_FIRST = (Refusal.TRANSIENT, Refusal.UNCLEAR, Refusal.PERMANENT)


async def send_first(parts: Parts) -> Job | NotSubmitted:
    """Gets the attempt a job, of the first profile that Slurm takes. Most runs have only one."""
    refusals: list[NotSubmitted] = []
    for racer in parts.racers:
        profile = racer.run.plan.profile
        if parts.attempt.profile != profile:
            await parts.state.apply_durably(Following(profile, "", "", 0, ()))
        reply, waited = await _send(parts, racer)
        if waited:
            parts.state.apply(TookOver(waited))
        if isinstance(reply, Job) or reply.kind is Refusal.UNSURE or len(parts.racers) == 1:
            return reply
        refusals.append(reply._replace(message=f"For profile {profile}: {reply.message}"))
    return min(refusals, key=lambda each: _MOST_HOPEFUL_FIRST.index(each.kind))._replace(
        message=" ".join(each.message for each in refusals),
        may_exist=any(each.may_exist for each in refusals),
        lacks_nodes=any(each.lacks_nodes for each in refusals),
    )


async def _send(parts: Parts, racer: Placement) -> tuple[Job | NotSubmitted, float]:
    """Also returns how long the job has waited already, if it is taken over."""
    submission = racer.submission(parts.folder, parts.attempt)
    if racer.run.plan.place_key and (taken := await places.take_over(parts, racer.run.plan, submission)):
        return taken
    parts.run.owner.check()
    return await parts.calls.ask(lambda it: it.submit(submission)), 0


async def send_rivals(parts: Parts) -> None:
    """One that is sent twice, as after a runner's death, is one more loser."""
    for racer in parts.racers if parts.run.can_submit else ():
        attempt, profile = parts.attempt, racer.run.plan.profile
        is_sent = any(each.profile == profile for each in attempt.entries)
        if is_sent or attempt.given_up or attempt.started_at or parts.attempt_folder.is_start_blocked():
            continue
        reply, waited = await _send(parts, racer)
        if isinstance(reply, Job):
            entry = Entry(profile, reply.id, reply.cluster, waited)
            parts.console.say(racer.news_of_submission("Submitted", attempt.following(entry)))
        else:
            entry = Entry(profile, was_unlucky=reply.kind in (Refusal.TRANSIENT, Refusal.UNSURE))
            parts.console.warn(f"Profile {profile} drops out, since Slurm gave it no job: {reply.message}")
        parts.state.apply(Rivals([*attempt.rivals, entry]))


def has_a_rival(parts: Parts) -> bool:
    return any(each.job_id for each in parts.attempt.rivals)


def drop_out(parts: Parts, why: str, was_unlucky: bool) -> Job:
    """The job that is followed will never work. Returns the next."""
    attempt = parts.attempt
    parts.console.warn(f"Profile {attempt.profile} drops out. {why}")
    following = next(each for each in attempt.rivals if each.job_id)
    return _follow(parts, following, [Entry(attempt.profile, was_unlucky=was_unlucky), *attempt.rivals])


def follow_winner(parts: Parts, job_id: str, profile: str) -> Job:
    """`profile` is the record's, and empty while that cannot be seen."""
    attempt = parts.attempt
    unknown = Entry(attempt.profile, job_id, attempt.cluster)
    winner = next((each for each in attempt.entries if each.job_id == job_id), unknown)
    return _follow(parts, winner._replace(profile=profile or winner.profile), attempt.entries)


def _follow(parts: Parts, entry: Entry, among: Sequence[Entry]) -> Job:
    rivals = [each for each in among if each.profile != entry.profile]
    parts.state.apply(Following(entry.profile, entry.job_id, entry.cluster, entry.waited_before, rivals))
    parts.console.job_id(entry.job_id)
    assert parts.attempt.job
    return parts.attempt.job


async def cancel_losers(parts: Parts, winner: Job) -> None:
    """By their name, which also finds one whose id was never learnt."""
    if losers := ", ".join(each.job_id for each in parts.attempt.rivals if each.job_id):
        parts.console.say(f"Profile {parts.attempt.profile} has started first. The other jobs end: {losers}.")
    if await parts.calls.ask(lambda it: it.cancel_twins(winner, PATIENT)):
        parts.state.apply(Rivals([Entry(each.profile) for each in parts.attempt.rivals]))
