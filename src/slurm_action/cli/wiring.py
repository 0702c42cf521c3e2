"""The one place that chooses a run's site, placement and runner."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..cluster_state.store import Store
from ..cluster_state.timings import Timings
from ..config import planning, split
from ..config.settings import Settings
from ..engine.context import RunContext
from ..engine.placement import Placement
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..model.options import Options
from ..model.plan import Plan, Role
from ..model.scheduler import SchedulerKind
from ..model.world import World
from ..placement.array import Array
from ..placement.base import ScriptedPlacement, Site
from ..placement.cluster import Cluster
from ..placement.local import ThisMachine
from ..placement.own_job import Allocation, OwnJob
from ..placement.step import PlainStep, Step
from ..runner.base import Here, Runner
from ..runner.ssh.client import OverSsh, run_subcommand
from ..runner.ssh.entered import EnteredStepOverSsh
from ..runner.ssh.held import AllocationOverSsh, StepOverSsh
from ..slurm import cluster_name, like_sbatch, request
from ..slurm.client import Slurm
from ..util import process
from ..util.errors import Rejected
from ..util.files import state_dir
from .arguments import Arguments


class _Kind(NamedTuple):
    placement: type[ScriptedPlacement]
    over_ssh: type[OverSsh]
    is_in_an_allocation: bool = False
    """One that `allocate` made. It has that one's site, and no request of its own."""


_KINDS = {
    Role.JOB: _Kind(OwnJob, OverSsh),
    Role.ALLOCATION: _Kind(Allocation, AllocationOverSsh),
    Role.ENTERED: _Kind(Allocation, AllocationOverSsh),
    Role.STEP: _Kind(Step, StepOverSsh, is_in_an_allocation=True),
    Role.PLAIN_STEP: _Kind(PlainStep, StepOverSsh, is_in_an_allocation=True),
}


class Wiring(World):
    def sbatchs_variables(self, options: Options) -> Mapping[str, str]:
        """With `ssh-host` they are the login node's, which are not known here."""
        return {} if options.ssh_host else self.env

    def ignores_pbs(self, options: Options) -> bool:
        return request.site_switches_on("ignore-pbs", self.sbatchs_variables(options))

    def plan(self, loaded: Settings, argv: Sequence[str], notice: Callable[[str], None]) -> Plan:
        return planning.make(loaded, argv, self.env, notice, self.ignores_pbs(loaded.options))

    def subcommand(self, plan: Plan, parsed: Arguments, here: Callable[..., int]) -> int:
        """Calls `here` on the host that submits."""
        if plan.options.ssh_host:
            return run_subcommand(self, plan, parsed._replace(options={}))
        return here(self, parsed, plan)

    def finish_plan(self, plan: Plan) -> Plan:
        """With `ssh-host`, the login node does this."""
        if plan.options.ssh_host:
            return plan
        return self.with_history(self.plan_for_this_host(plan, self.console.notice))

    def with_history(self, plan: Plan) -> Plan:
        """Adds what follows from earlier runs. It is decided once, so that a retry or a new runner agrees."""
        return self.with_shares(plan.for_each_profile(self._with_fit))

    def _with_fit(self, plan: Plan) -> Plan:
        if not plan.options.fit_time:
            return plan
        may_run_again = not plan.role.is_held or bool(plan.options.retries or plan.options.preempt_retries)
        return plan._replace(fit=self.site(plan).fit(plan, self.env, self.store(plan), may_run_again))

    def with_shares(self, plan: Plan) -> Plan:
        if not (plan.options.split and plan.shards):
            return plan
        return split.with_shares(plan, Timings(self.store(plan), plan, self.env).newest_first(), self)

    def check_split(self, plan: Plan) -> None:
        """For a dry run. With `ssh-host` the file is on the cluster."""
        if not plan.options.ssh_host:
            self.with_shares(plan)

    def plan_for_this_host(self, plan: Plan, notice: Callable[[str], None]) -> Plan:
        finished = plan.for_each_profile(lambda each: planning.on_this_host(each, self.env))
        if _KINDS[plan.role].is_in_an_allocation:
            return finished
        scheduler = _scheduler(plan.options, self.env)
        finished = finished.for_each_profile(lambda each: each._replace(scheduler=scheduler))
        return self.site(finished).accept(finished, self.env, functools.cache(notice))

    def runner(self, plan: Plan, folder: JobFolder, owner: Owner, can_submit: bool = True) -> Runner:
        placement = self.placement(plan, folder, owner, can_submit)
        if not plan.options.ssh_host:
            return Here(placement)
        if _KINDS[plan.role].is_in_an_allocation and is_entered(plan):
            return EnteredStepOverSsh(placement)
        return _KINDS[plan.role].over_ssh(placement)

    def placement(self, plan: Plan, folder: JobFolder, owner: Owner, can_submit: bool = True) -> Placement:
        for each in plan.racers:
            self.redactor.learn(request.assigned_by(each.request, {}))
        run = RunContext(self, plan, folder, owner, self.store(plan), can_submit)
        is_array = plan.shards and plan.scheduler is SchedulerKind.SLURM
        return (Array if is_array else _KINDS[plan.role].placement)(run, self.site(_submitted(plan)))

    def site(self, plan: Plan) -> Site:
        return ThisMachine(self.env) if plan.scheduler is SchedulerKind.LOCAL else Cluster(self.slurm(plan))

    def slurm(self, plan: Plan) -> Slurm:
        return Slurm(
            self.env, like_sbatch.name_in_slurm(plan), request.value(plan.request, "clusters", self.env)
        )

    def store(self, plan: Plan) -> Store:
        def name(store: Store) -> str:
            named = (
                plan.options.cluster or request.value(_submitted(plan).request, "clusters", self.env).lower()
            )
            return named or cluster_name.name_of(store, self.env, Slurm(self.env).configuration)

        return Store(state_dir(plan.options.state_dir, self.env), name, self.clock, self.console.warn)

    def own_state_dir(self, plan: Plan) -> Path:
        """Over SSH, state-dir is the cluster's, so this side uses the default."""
        return state_dir("" if plan.options.ssh_host else plan.options.state_dir, self.env)


def is_entered(plan: Plan) -> bool:
    """For an allocation, or one of its steps."""
    return _submitted(plan).role is Role.ENTERED


def _submitted(plan: Plan) -> Plan:
    """The plan of the job that does the work. That of a step is its allocation's, while its folder lasts."""
    held = JobFolder.at(plan.options.allocation) if _KINDS[plan.role].is_in_an_allocation else None
    return held.plan() if held and held.has("plan.json") else plan


def _scheduler(options: Options, env: Mapping[str, str]) -> SchedulerKind:
    if options.scheduler == "local":
        return SchedulerKind.LOCAL
    if process.which("sbatch", env):
        return SchedulerKind.SLURM
    if options.scheduler == "auto" and env.get("ACT") and not options.ssh_host:
        return SchedulerKind.LOCAL
    if options.ssh_host:
        raise Rejected("sbatch is not on the login node's PATH. Load Slurm in that user's login profile.")
    raise Rejected(
        "sbatch is not on the PATH. Use a runner on a login node, reach one with ssh-host, "
        "or set scheduler to local to run on this machine."
    )
