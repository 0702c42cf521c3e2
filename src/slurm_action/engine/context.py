"""One run, as the process that works on it has it in hand."""

from __future__ import annotations

from dataclasses import dataclass

from ..cluster_state.store import Store
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, Shown
from ..jobdir.owner import Owner
from ..model.plan import Plan
from ..model.world import World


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
        rules, tasks = self.plan.rules, map(self.folder.task, self.plan.tasks)
        return [Log(task, self.world, rules, shown(task.shard), keeps_position) for task in tasks]
