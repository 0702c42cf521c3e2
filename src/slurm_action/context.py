"""What a run works with. cli.py builds the world; the rest follows from the job folder."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .clock import Clock
from .evidence.redact import Redactor
from .github.console import Console
from .job.driver import Driver
from .job.folder import JobFolder
from .job.log import Log
from .job.progress import Progress
from .options import Options
from .plan import Plan
from .scheduler import Scheduler
from .state.store import Store
from .verdict import Budgets


class World(NamedTuple):
    env: dict[str, str]
    clock: Clock
    console: Console
    redactor: Redactor
    scheduler: Callable[[Plan], Scheduler]
    store: Callable[[Options], Store]


class Context:
    def __init__(self, world: World, folder: JobFolder, driver: Driver, plan: Plan, log: Log) -> None:
        self.env, self.clock, self.console = world.env, world.clock, world.console
        self.redactor = world.redactor
        self.folder, self.driver, self.log = folder, driver, log
        self.plan, self.options = plan, plan.options
        self.progress = Progress(folder)
        self.scheduler = world.scheduler(plan)
        self.store = world.store(plan.options)

    @property
    def budgets(self) -> Budgets:
        return Budgets(self.options.retries, self.options.preempt_retries, self.options.on_outage == "wait")

    @property
    def clusters(self) -> str:
        return self.plan.request.value("clusters", self.env)
