"""What a process has in hand: its surroundings, and the one run that it works on."""

from __future__ import annotations

from dataclasses import dataclass

from ..cluster_state.store import Store
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, Shown
from ..jobdir.owner import Owner
from ..model.console import Console
from ..model.plan import Plan
from ..util.clock import Clock
from ..util.redact import Redactor


@dataclass
class World:
    env: dict[str, str]
    console: Console
    redactor: Redactor
    clock: Clock


@dataclass(frozen=True)
class RunContext:
    world: World
    plan: Plan
    folder: JobFolder
    owner: Owner
    store: Store
    can_submit: bool = True
    """This process has the environment that the run began in, and so knows its secrets.

    One that has not, such as `cancel`, begins no attempt and keeps no evidence.
    """

    def logs(self, shown: Shown, keeps_position: bool = True) -> list[Log]:
        """One for each of the run's tasks."""
        console, redactor = self.world.console, self.world.redactor

        def on_mask(value: str) -> None:
            redactor.mask(value)
            console.mask(value)

        return [
            Log(self.folder.task(shard), console, self.plan.rules, shown(shard), on_mask, keeps_position)
            for shard in self.plan.tasks
        ]
