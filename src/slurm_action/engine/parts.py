"""The parts that the engine works with for one task. Those that shards share are made once."""

from __future__ import annotations

import math
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..cluster_state.places import Places
from ..evidence.shard_files import ShardFiles
from ..jobdir.folder import AttemptFolder, TaskFolder
from ..jobdir.log import Log
from ..model.options import Options
from ..model.task import Attempt, Task
from ..model.verdict import Judgement
from ..model.world import Console, ShardConsole
from .calls import Calls, persist
from .context import RunContext
from .gate import Gate
from .loop import Future, Loop
from .placement import Placement
from .state import TaskState

T = TypeVar("T")
_LOOKS_A_SECOND = 200
"""At the files of all jobs together, so that a thousand shards do not flood the filesystem."""
_CHATTER_EVERY = 30
_ANSWERS_LAST = 10


@dataclass(frozen=True)
class Parts:
    racers: Sequence[Placement]
    """One for each profile. Most runs have only one."""
    loop: Loop
    calls: Calls
    fleet: Fleet
    gate: Gate
    files: ShardFiles
    places: Places
    log: Log
    state: TaskState
    console: Console
    """For a shard, it puts the shard's number before each message."""

    @property
    def placement(self) -> Placement:
        """Of several, that of the last attempt's profile. So `run` and `options` are that profile's too."""
        first = self.racers[0]
        if len(self.racers) == 1 or not self.task.attempts:
            return first
        return next((each for each in self.racers if each.run.plan.profile == self.attempt.profile), first)

    @property
    def run(self) -> RunContext:
        return self.placement.run

    @property
    def options(self) -> Options:
        return self.run.plan.options

    @property
    def folder(self) -> TaskFolder:
        return self.log.folder

    @property
    def task(self) -> Task:
        return self.state.task

    @property
    def attempt(self) -> Attempt:
        """The last one, as it stands now."""
        return self.state.task.attempts[-1]

    @property
    def attempt_folder(self) -> AttemptFolder:
        return self.folder.attempt(self.attempt.number)

    def voice_of(self, tasks: Sequence[Parts]) -> Console:
        """For what concerns all of these, which this task is one of."""
        return self.console if len(tasks) == 1 else self.run.world.console

    async def persist(self, write: Callable[[], T]) -> T:
        return await persist(self.loop, self.run.folder, write)


def parts_of(placement: Placement, loop: Loop, logs: Sequence[Log]) -> list[Parts]:
    run, console = placement.run, placement.run.world.console
    fleet = Fleet(loop, len(logs), run.plan.options.max_parallel)
    plan = run.plan
    files = ShardFiles(
        Path(plan.globs_from or plan.workdir), placement.private_folder(), plan.evidence_roots, plan.shards
    )
    calls, racers = Calls(loop, placement.scheduler, lambda: fleet.unfinished), [placement, *placement.rivals]
    shared = (racers, loop, calls, fleet, Gate(loop, run), files, Places(run.store))
    voices = [
        console if log.folder.shard is None else ShardConsole(console, log.folder.shard) for log in logs
    ]
    return [Parts(*shared, log, TaskState(log.folder, loop), voice) for log, voice in zip(logs, voices)]


class Fleet:
    """What the tasks of one run share: their places in Slurm, and what they learn of it and of nodes."""

    def __init__(self, loop: Loop, size: int, max_parallel: int) -> None:
        self._loop, self._is_sharded, self._at_once = loop, size > 1, max_parallel or math.inf
        self.unfinished = size
        self.has_had_a_job = self.has_failed_in_an_outage = False
        self.has_met_a_requeue = False
        """An order to requeue the array's id also brings back the tasks that have ended."""
        self.is_ending = False
        """No task goes on, so an array can be cancelled as a whole."""
        self.bad_nodes: set[str] = set()
        self.refusal: Judgement | None = None
        """Slurm's final refusal of one shard's job. The others ask for the same, so they are not sent."""
        self._in_slurm: set[int | None] = set()
        self._started: set[int | None] = set()
        self._last_end = -math.inf
        self._refused_since: float | None = None
        self._next_end: Future[None] = Future()
        self._spoke = self._quarantine_read_at = -math.inf
        self._quarantined: list[str] = []
        self._said: set[str] = set()
        self._answers: dict[Hashable, tuple[float, Future[Any]]] = {}
        loop.on_stop.append(self._answers.clear)

    def job_queued(self, shard: int | None) -> None:
        self._in_slurm.add(shard)
        self.has_had_a_job, self._refused_since = True, None

    def job_started(self, shard: int | None) -> None:
        self._started.add(shard)

    def job_ended(self, shard: int | None) -> None:
        if shard in self._started:
            self._started.remove(shard)
            self._last_end = self._loop.now()
        if shard not in self._in_slurm:
            return
        self._in_slurm.remove(shard)
        self._refused_since = None
        ended, self._next_end = self._next_end, Future()
        ended.finish(None)

    @property
    def jobs(self) -> int:
        """How many of the tasks are queued or running."""
        return len(self._in_slurm)

    @property
    def free_places(self) -> float:
        """Under max-parallel. Slurm throttles each array by itself, so one that is larger takes all."""
        return self._at_once - self.jobs

    @property
    def throttled_until(self) -> float:
        """Until then, a queued shard may have waited for max-parallel, and not for the cluster."""
        if len(self._started) >= self._at_once:
            return self._loop.now()
        return self._last_end if self._at_once < math.inf else -math.inf

    @property
    def largest_piece(self) -> float:
        """One that has no other beside it can be left to Slurm's own throttle."""
        return self.free_places if self.jobs else math.inf

    def time_left(self, deadline: float, scheduler_timeout: float) -> float:
        """After a refusal. For shards the clock is shared, and stands still while one of them has a job."""
        now = self._loop.now()
        if not self._is_sharded:
            return deadline - now
        if self._in_slurm or self._refused_since is None:
            self._refused_since = now
        return self._refused_since + scheduler_timeout - now

    async def pause(self, seconds: float) -> bool:
        """A job of this run that ends makes room under a limit, and so ends the pause. True if one did."""
        return await self._loop.wait(self._next_end, seconds)

    async def ask_once(self, question: Hashable, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For what every shard would ask alike: the answer that one has just got does for the others."""
        if not self._is_sharded:
            return await ask()
        asked_at, answer = self._answers.get(question) or (-math.inf, Future[T]())
        if self._loop.now() - asked_at >= _ANSWERS_LAST:
            answer = self._loop.start(ask())
            self._answers[question] = self._loop.now(), answer
        return await answer

    @property
    def shortest_poll_gap(self) -> float:
        return max(0.01, self.jobs / _LOOKS_A_SECOND)

    def quarantined(self, read: Callable[[], list[str]]) -> list[str]:
        """Shards that are submitted within one second share a reading of the quarantine."""
        if not self._is_sharded or self._loop.now() - self._quarantine_read_at >= 1:
            self._quarantined, self._quarantine_read_at = read(), self._loop.now()
        return self._quarantined

    def is_news(self, subject: str) -> bool:
        """True once, for what every shard would say alike."""
        is_new = subject not in self._said
        self._said.add(subject)
        return is_new

    def may_chatter(self) -> bool:
        """For news that every shard would repeat, such as why it is still queued."""
        if self._is_sharded and self._loop.now() - self._spoke < _CHATTER_EVERY:
            return False
        self._spoke = self._loop.now()
        return True
