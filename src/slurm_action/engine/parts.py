"""The parts that the engine works with for one task. Those that shards share are made once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..jobdir.folder import AttemptFolder, TaskFolder
from ..jobdir.log import Log
from ..model.options import Options
from ..model.task import Attempt, Task
from ..model.world import Console, ShardConsole
from .calls import Calls, persist
from .context import RunContext
from .fleet import Fleet
from .gate import Gate
from .loop import Loop
from .placement import Placement
from .state import TaskState

T = TypeVar("T")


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
