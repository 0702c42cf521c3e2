"""The parts that the engine works with for one task. Those that shards share are made once."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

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


@dataclass(frozen=True)
class Parts:
    run: RunContext
    placement: Placement
    loop: Loop
    calls: Calls
    fleet: Fleet
    gate: Gate
    log: Log
    state: TaskState
    console: Console
    """For a shard, it puts the shard's number before each message."""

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

    async def persist(self, write: Callable[[], T]) -> T:
        return await persist(self.loop, self.run.folder, write)


def parts_of(placement: Placement, loop: Loop, logs: Sequence[Log]) -> list[Parts]:
    run, console = placement.run, placement.run.world.console
    calls = Calls(loop, placement.scheduler, len(logs))
    shared = (calls, Fleet(loop, len(logs), run.plan.options.max_parallel), Gate(loop, run))
    voices = [
        console if log.folder.shard is None else ShardConsole(console, log.folder.shard) for log in logs
    ]
    return [
        Parts(run, placement, loop, *shared, log, TaskState(log.folder, loop), voice)
        for log, voice in zip(logs, voices)
    ]


class Turns:
    """Lets a number of tasks in at a time, in the order in which they came."""

    def __init__(self, free: float) -> None:
        self.free = free
        self._waiting: deque[Future[None]] = deque()

    async def take(self) -> None:
        if self.free > 0 and not self._waiting:
            self.free -= 1
            return
        self._waiting.append(Future())
        await self._waiting[-1]

    def give_back(self) -> None:
        self.free += 1
        while self.free > 0 and self._waiting:
            self.free -= 1
            self._waiting.popleft().finish(None)


class Fleet:
    """What the tasks of one run share: places in Slurm, the turn to submit, and what they learn of nodes."""

    def __init__(self, loop: Loop, size: int, max_parallel: int) -> None:
        self._loop, self._is_sharded = loop, size > 1
        self.places = Turns(max_parallel or math.inf)
        self.submitting = Turns(1)
        """At a site's limit on submitted jobs, one shard tries sbatch again and the rest wait behind it."""
        self.bad_nodes: set[str] = set()
        self.refusal: Judgement | None = None
        """Slurm's final refusal of one shard's job. The others ask for the same, so they are not sent."""
        self._in_slurm = 0
        self._refused_since: float | None = None
        self._next_end: Future[None] = Future()
        self._spoke = self._quarantine_read_at = -math.inf
        self._quarantined: list[str] = []
        self._said: set[str] = set()

    def job_began(self) -> None:
        self._in_slurm += 1
        self._refused_since = None

    def job_ended(self) -> None:
        self._in_slurm -= 1
        self._refused_since = None
        ended, self._next_end = self._next_end, Future()
        ended.finish(None)

    @property
    def has_a_job(self) -> bool:
        return self._in_slurm > 0

    def time_left(self, deadline: float, scheduler_timeout: float) -> float:
        """After a refusal. For shards the clock is shared, and stands still while one of them has a job."""
        now = self._loop.now()
        if not self._is_sharded:
            return deadline - now
        if self._in_slurm or self._refused_since is None:
            self._refused_since = now
        return self._refused_since + scheduler_timeout - now

    async def pause(self, seconds: float) -> None:
        """A job of this run that ends makes room under the site's limit, and so ends the pause."""
        await self._loop.wait(self._next_end, seconds)

    @property
    def shortest_poll_gap(self) -> float:
        return max(0.01, self._in_slurm / _LOOKS_A_SECOND)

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
