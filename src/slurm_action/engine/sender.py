"""The line in which a run's tasks wait to be submitted. One piece is sent at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple, Union

from ..model.scheduler import Job, NotSubmitted
from ..model.verdict import Judgement, Verdict, judgement
from .exclusions import Exclusions
from .loop import Future
from .parts import Parts
from .pieces import Piece, Room
from .submit import Line, Submitter, look_for_earlier_job

Outcome = Union[Job, Judgement]
_TRY_A_FULL_QUEUE_EVERY = 60


class Waiter(NamedTuple):
    parts: Parts
    exclusions: Exclusions
    begin: Callable[[], Awaitable[Judgement | None]]
    """Admits the task and prepares its attempt, unless it has one. It returns why there can be no job."""
    outcome: Future[Outcome]


class Sender(Line):
    def __init__(self, first: Parts) -> None:
        """`first` is any of the run's tasks, for the parts that they share."""
        self._loop, self._fleet, self._console = first.loop, first.fleet, first.run.world.console
        self._room = Room(first.placement.has_arrays)
        self._waiting: dict[int, Waiter] = {}
        self._inherited: list[Waiter] = []
        """Those whose attempt an earlier runner has left without a job."""
        self.piece = Piece([])
        self._is_working = False
        self._loop.on_stop.append(self._forget)

    async def job(self, waiter: Waiter) -> Outcome:
        self._waiting[_key(waiter.parts)] = waiter
        if waiter.parts.task.unjudged:
            self._inherited.append(waiter)
        if not self._is_working:
            self._is_working = True
            self._loop.start(self._work())
        return await waiter.outcome

    def _forget(self) -> None:
        self._waiting, self._inherited, self.piece, self._is_working = {}, [], Piece([]), False

    async def _work(self) -> None:
        try:
            while self._waiting:
                if self._inherited:
                    await self._settle_inherited()
                elif await self._is_time_to_send():
                    await self._send_next()
        except Exception as error:
            for waiter in self._waiting.values():
                waiter.outcome.fail(error)
        self._forget()

    async def _settle_inherited(self) -> None:
        by_name = defaultdict(list)
        for waiter in self._inherited:
            by_name[waiter.parts.attempt.named.name].append(waiter.parts)
        self._inherited = []
        await self._loop.gather(map(self._settle, by_name.values()))

    async def _settle(self, tasks: Sequence[Parts]) -> None:
        """Those that get no outcome here stay in the line."""
        for parts, outcome in zip(tasks, await look_for_earlier_job(tasks)):
            if outcome:
                self._finish(parts, outcome)
            elif parts.attempt.array:
                await self._leave_out([parts])

    async def _is_time_to_send(self) -> bool:
        """False after a wait, in which the line may have changed."""
        fleet = self._fleet
        if self._room.is_untried and not fleet.has_had_a_job and len(self._waiting) < fleet.unfinished:
            await self._loop.sleep(0.1)  # so that the first array has every shard, even on a second try
            return False
        if fleet.free_places <= 0:
            await fleet.pause(_TRY_A_FULL_QUEUE_EVERY)
            return False
        return not (self._room.is_full(fleet.jobs) and await fleet.pause(_TRY_A_FULL_QUEUE_EVERY))

    async def _send_next(self) -> None:
        first = next(iter(self._waiting.values()))
        if not await self._has_begun(first):
            return
        outcomes = await Submitter(first.parts, first.exclusions, self).outcomes()
        if isinstance(refusal := outcomes[0], Judgement) and refusal.verdict is Verdict.REJECTED:
            self._fleet.refusal = refusal._replace(
                reason="Slurm refused the request, as for an earlier shard."
            )
            await self._leave_out(self.piece.tasks[1:])
        for parts, outcome in zip(self.piece.tasks, outcomes):
            if parts.task.unjudged:
                self._finish(parts, outcome)
        self.piece = Piece([])

    async def _has_begun(self, waiter: Waiter) -> bool:
        obstacle = await waiter.begin()
        if not obstacle and waiter.parts.attempt_folder.is_start_blocked():
            obstacle = judgement(Verdict.INFRASTRUCTURE, "An earlier runner gave the job up.")
        if obstacle:
            self._finish(waiter.parts, obstacle)
        return not obstacle

    def _finish(self, parts: Parts, outcome: Outcome) -> None:
        if isinstance(outcome, Job):
            self._fleet.job_queued(parts.folder.shard)
        self._waiting.pop(_key(parts)).outcome.finish(outcome)

    async def choose_piece(self) -> None:
        fleet, first = self._fleet, next(iter(self._waiting.values()))
        asked = _request(first)
        alike = (key for key, each in self._waiting.items() if each is first or _request(each) == asked)
        shards, offset = self._room.choose(alike, fleet.jobs, fleet.largest_piece)
        chosen = set(shards)
        await self._leave_out([parts for parts in self.piece.tasks if _key(parts) not in chosen])
        others = [self._waiting[shard] for shard in shards[1:]]
        self.piece = Piece(
            [first.parts, *[each.parts for each in others if await self._has_begun(each)]], offset
        )

    def note_taken(self) -> None:
        self._room.note_taken(self.piece, self._fleet.jobs)

    def may_take_fewer(self, reply: NotSubmitted) -> bool:
        may = self._room.note_refused(self.piece, self._fleet.jobs, reply.limit)
        if may and self._fleet.is_news("pieces"):
            self._console.say(
                f"Slurm does not take the whole array, so it is tried in pieces. {reply.message}"
            )
        return may

    async def _leave_out(self, tasks: Sequence[Parts]) -> None:
        """They are admitted again in their turn. If their array exists after all, it finds no work."""
        for parts in tasks:
            await parts.persist(partial(parts.placement.leave, parts.attempt))
            if not parts.attempt_folder.claimant():
                parts.attempt_folder.withdraw_variables()
                await parts.state.take_back()


def _key(parts: Parts) -> int:
    return parts.folder.shard or 0


def _request(waiter: Waiter) -> object:
    """What may differ between the shards' jobs, and has to be the same in one array."""
    return waiter.exclusions.wanted(), waiter.parts.task.needs_whole_time
