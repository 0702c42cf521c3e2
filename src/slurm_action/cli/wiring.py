"""The one place that builds things and joins them. The layers below cli/ get parts, never the World."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence

from ..cluster_state import cluster_name
from ..cluster_state.store import Store
from ..config import planning
from ..engine.run import Run, Tasks
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, Shown, logs_of
from ..jobdir.owner import Owner
from ..model import like_sbatch
from ..model.console import Console
from ..model.plan import Plan
from ..model.scheduler import Scheduler, SchedulerKind
from ..schedulers.slurm import login_shell
from ..schedulers.slurm.client import Slurm
from ..util import dependencies
from ..util.clock import Clock
from ..util.redact import Redactor
from ..util.shared_folders import state_dir

_NEEDED_LATER = (
    *("evidence.junit", "evidence.keep", "evidence.read", "jobdir.rule_reader", "model.rules.built_in"),
    *("github.allocation", "github.closing", "github.job_files", "github.shards", "github.summary"),
)
"""Modules that are imported only where they are used, so that sbatch comes sooner."""


class World:
    def __init__(self, env: dict[str, str], console: Console) -> None:
        self.env, self.console = env, console
        self.clock, self.redactor = Clock(), Redactor(env)
        dependencies.announce_with(console.say)

    def plan_for_this_host(self, plan: Plan, notice: Callable[[str], None]) -> Plan:
        plan = planning.for_this_host(plan, self.env, notice)
        if plan.scheduler is SchedulerKind.SLURM and not plan.is_step:
            login_shell.check(plan.request, self.env, notice)
        return plan

    def scheduler(self, plan: Plan) -> Scheduler:
        if plan.scheduler is SchedulerKind.SLURM:
            return Slurm(self.env, like_sbatch.name_in_slurm(plan), plan.request.value("clusters", self.env))
        from ..schedulers.local import Local

        return Local(self.env)

    def store(self, plan: Plan) -> Store:
        options, named = plan.options, plan.options.cluster or self._clusters_of(plan).lower()

        def name(store: Store) -> str:
            return named or cluster_name.name_of(store, self.env, Slurm(self.env).configuration)

        return Store(state_dir(options.state_dir, self.env), name, self.clock, self.console.warn)

    def _clusters_of(self, plan: Plan) -> str:
        """The value of sbatch's --clusters. A step has its allocation's."""
        submitted = JobFolder.at(plan.options.allocation).plan() if plan.is_step else plan
        return submitted.request.value("clusters", self.env)

    def logs(self, folder: JobFolder, plan: Plan, shown: Shown) -> list[Log]:
        return logs_of(folder, plan, shown, self.console, self.redactor)

    def run(
        self,
        folder: JobFolder,
        owner: Owner,
        plan: Plan,
        logs: Sequence[Log],
        can_submit: bool,
        allocation: Tasks | None = None,
    ) -> Run:
        """A step that is to submit needs its `allocation`, which this process must own."""
        if plan.is_step:
            from ..schedulers.in_allocation import InAllocation

            held = allocation.folder if allocation else JobFolder.at(plan.options.allocation)
            outer = allocation.scheduler if allocation else self.scheduler(held.plan())
            scheduler: Scheduler = InAllocation(outer, held.task(), folder.task())
        else:
            scheduler = self.scheduler(plan)
        tasks, store = Tasks(plan, folder, owner, logs, scheduler, self.env), self.store(plan)
        parts = (self.clock, self.console, self.redactor)
        return Run(tasks, store, *parts, can_submit, allocation, once_submitted=_load_the_rest)


@functools.cache
def _load_the_rest() -> None:
    """The action's own files may be on the filesystem that fails, and a run must still reach its verdict."""
    for name in _NEEDED_LATER:
        importlib.import_module(f"..{name}", __package__)
