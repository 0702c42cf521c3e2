"""Submission, exactly once: when sbatch leaves a doubt, the job is looked for before another is sent."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ..model.scheduler import Gone, Job, JobId, NoAnswer, NotSubmitted, Refusal
from ..model.task import Stage
from ..model.verdict import Judgement, Verdict, judgement
from ..util.clock import format_duration, pause_before
from . import race
from .exclusions import Exclusions
from .parts import Parts
from .pieces import Piece
from .state import MayLinger, NotFound, Refused, Sending, Submitted, WholeTime

LOOK_FOR = 15
"""Seconds of answered queries after which a job that may exist is taken not to."""
_LOOK_EVERY = 3
_UNCLEAR_TRIES = 3
"""How often a job is sent while the refusal is not understood. It may well be final, so not for long."""


class Line(ABC):
    """The tasks that wait to be submitted."""

    piece: Piece
    """The one that is being sent."""

    @abstractmethod
    async def choose_piece(self) -> None:
        """Makes `piece` of the first task in the line, and those that can go with it now."""

    @abstractmethod
    def note_taken(self) -> None:
        """The scheduler has taken that piece."""

    @abstractmethod
    def may_take_fewer(self, reply: NotSubmitted) -> bool:
        """The scheduler has refused that piece. True if the next one is smaller, and worth a try at once."""


class Submitter:
    """It gets a job for the first task in the line, and for those that go with it."""

    def __init__(self, first: Parts, exclusions: Exclusions, line: Line) -> None:
        self._parts, self._exclusions, self._line = first, exclusions, line

    @property
    def _tasks(self) -> Sequence[Parts]:
        return self._line.piece.tasks

    async def outcomes(self) -> list[Job | Judgement]:
        """One for each task of the last piece."""
        parts = self._parts
        reply = await self._send_and_make_sure(parts.loop.now() + parts.options.scheduler_timeout)
        if isinstance(reply, Job):
            self._line.note_taken()
            return [each.attempt.job_in(reply) for each in self._tasks]
        begun = [
            each
            for each in self._tasks
            if each.attempt.may_linger and not await parts.persist(each.attempt_folder.block_start)
        ]
        if begun:  # just now
            _apply(begun, NotFound(absent_for=0))
            await _look_up(begun, parts.loop.now() + parts.placement.scheduler.lag)
        return [each.attempt.job or self._without_a_job(reply) for each in self._tasks]

    async def _send_and_make_sure(self, deadline: float) -> Job | NotSubmitted:
        for rounds in itertools.count(1):
            reply = await self._send(deadline)
            if isinstance(reply, Job):
                return _adopt(self._tasks, reply, "Submitted")
            if reply.kind is not Refusal.UNSURE:
                break
            self._parts.voice_of(self._tasks).warn(
                f"sbatch gave no job id, but the job may exist. Looking for it by name. "
                f"It said: {reply.message}"
            )
            if found := await _look_up(self._tasks, max(deadline, self._parts.loop.now() + 2 * LOOK_FOR)):
                return found
            # A site's wrapper may print its notice of maintenance and exit 0.
            if not (reply.in_maintenance and await self._pause(reply, rounds, deadline)):
                break
        return reply

    def _without_a_job(self, reply: NotSubmitted) -> Judgement:
        said, waited = reply.message, format_duration(self._parts.options.scheduler_timeout)
        verdict, reason = {
            Refusal.UNSURE: (
                Verdict.INFRASTRUCTURE,
                f"sbatch gave no job id, and no such job was found: {said}",
            ),
            Refusal.TRANSIENT: (
                Verdict.INFRASTRUCTURE,
                f"Slurm took no job for {waited} (scheduler-timeout): {said}",
            ),
            Refusal.UNCLEAR: (
                Verdict.REJECTED,
                f"sbatch kept refusing the job: {said} Correct what it names, or ask the administrators.",
            ),
            Refusal.PERMANENT: (
                Verdict.REJECTED,
                f"Slurm refused the job: {said} Correct the options, and check them with doctor.",
            ),
        }[reply.kind]
        return judgement(verdict, reason)

    async def _send(self, deadline: float) -> Job | NotSubmitted:
        parts = self._parts
        wanted = excluded = list[str]()
        waits = unclear = 0
        while True:
            await self._line.choose_piece()
            had_company = parts.fleet.jobs > 0
            if excluded == wanted:  # during a pause, another shard may have found a bad node
                wanted = excluded = self._exclusions.wanted()
            reply = await self._send_once(excluded)
            if isinstance(reply, Job) or reply.kind is Refusal.UNSURE:
                if excluded != wanted:
                    self._exclusions.announce_lifted(wanted, excluded)
                return reply
            _apply(self._tasks, Refused())
            if reply.may_exist:  # if that job is missed, the claim lets only one of the two work
                _apply(self._tasks, MayLinger())
            tries_again = self._line.may_take_fewer(reply)
            if not tries_again:
                unclear += reply.kind is Refusal.UNCLEAR
                is_final = reply.kind is Refusal.PERMANENT or (
                    reply.kind is Refusal.UNCLEAR and unclear >= _UNCLEAR_TRIES
                )
                if excluded and (is_final or reply.lacks_nodes):
                    excluded = await self._exclusions.fewer_than(excluded)
                    continue
                if is_final and self._gives_up_the_fit(reply):
                    continue
                waits += 1
                # Slurm has taken the same request for other shards, so this may be a site's limit on jobs.
                is_final = is_final and not (had_company or parts.fleet.jobs)
                tries_again = not is_final and await self._pause(reply, waits, deadline)
            if reply.may_exist and isinstance(found := await _find(self._tasks), Job):
                return found
            if not tries_again:
                return reply

    def _gives_up_the_fit(self, reply: NotSubmitted) -> bool:
        """A site may refuse short jobs in a partition. fit-time must never make a job impossible."""
        parts = self._parts
        if not any(racer.fit(parts.attempt).seconds for racer in parts.racers):
            return False
        parts.voice_of(self._tasks).warn(
            f"Slurm refused the job with a fitted limit, so it gets its whole time limit. {reply.message}"
        )
        _apply(self._tasks, WholeTime())
        return True

    async def _send_once(self, excluded: Sequence[str]) -> Job | NotSubmitted:
        parts, piece = self._parts, self._line.piece
        parts.run.owner.check()
        for each, slot in zip(piece.tasks, piece.slots()):
            await each.state.apply_durably(Sending(parts.loop.time(), excluded, *slot))
        await parts.persist(
            lambda: parts.placement.join([(each.folder, each.attempt) for each in piece.tasks])
        )
        return await race.send_first(parts)

    async def _pause(self, reply: NotSubmitted, waits: int, deadline: float) -> bool:
        """Shows a refusal and waits before the next try. False if there is no time for one."""
        fleet, options = self._parts.fleet, self._parts.options
        left = fleet.time_left(deadline, options.scheduler_timeout)
        if left <= 0:
            return False
        pause = min(max(pause_before(waits), options.min_query_interval), left)
        if fleet.may_chatter():
            self._parts.voice_of(self._tasks).say(
                f"Slurm takes no job now; again in {format_duration(pause)}. {reply.message}"
            )
        await fleet.pause(pause)
        return True


async def look_for_earlier_job(tasks: Sequence[Parts]) -> list[Job | Judgement | None]:
    """For the attempts of one piece that an earlier runner has left with no job. None if one can be sent."""
    first = tasks[0]
    blocked = {each.folder.shard for each in tasks if each.attempt_folder.is_start_blocked()}
    sent = [
        each for each in tasks if each.attempt.stage > Stage.PREPARED and each.folder.shard not in blocked
    ]
    if sent:  # that runner died around its sbatch
        first.voice_of(sent).say("An earlier runner may have submitted the job. Looking for it by name.")
        await _look_up(sent, first.loop.now() + first.options.scheduler_timeout)

    def outcome(parts: Parts) -> Job | Judgement | None:
        if parts.folder.shard in blocked:
            parts.state.apply(MayLinger())  # no job can work for it now, and that would look like a bad node
            reason = "sbatch gave no job id, and an earlier runner gave the job up."
            return judgement(Verdict.INFRASTRUCTURE, reason)
        if parts.attempt.job or (parts.run.can_submit and not parts.attempt.given_up):
            return parts.attempt.job
        return judgement(Verdict.INFRASTRUCTURE, "The runner went away before it had submitted the job.")

    return list(map(outcome, tasks))


async def _look_up(tasks: Sequence[Parts], deadline: float) -> Job | None:
    """The count is saved, or runners that each lasted for less than LOOK_FOR would never finish it."""
    parts = tasks[0]
    _apply(tasks, MayLinger())
    every, was_absent = max(_LOOK_EVERY, parts.options.min_query_interval), False
    while True:
        answer = await _find(tasks)
        if isinstance(answer, Job):
            return _adopt(tasks, answer, "Found")
        if isinstance(answer, Gone):
            _apply(tasks, NotFound(parts.attempt.absent_for + every * was_absent))
            was_absent = True
        if parts.attempt.absent_for >= LOOK_FOR or parts.loop.now() >= deadline:
            return None
        await parts.loop.sleep(every)


async def _find(tasks: Sequence[Parts]) -> Job | Gone | NoAnswer:
    name = tasks[0].attempt.named.name
    answer = await tasks[0].calls.ask(lambda it: it.find(name))
    if isinstance(answer, Job):
        return answer
    claimants = (each.attempt_folder.claimant() for each in tasks)  # Slurm may have forgotten the job
    return next((Job(JobId(each).whole, name) for each in claimants if JobId.is_valid(each)), answer)


def _apply(tasks: Sequence[Parts], event: NamedTuple) -> None:
    for each in tasks:
        each.state.apply(event)


def _adopt(tasks: Sequence[Parts], job: Job, how: str) -> Job:
    """For an array, `job` is the whole of it."""
    for each in tasks:
        each.state.apply(Submitted(each.attempt.job_in(job).id, job.cluster))
    first = tasks[0]
    first.console.job_id(job.id)
    if news := first.placement.news_of_submission(how, first.attempt):
        if first.attempt.array and first.attempt.array_index != first.folder.shard:
            news += f" Its index {first.attempt.array_index} is shard {first.folder.shard}."
        first.voice_of(tasks).say(news)
    first.placement.note_submitted(first.attempt)
    return job
