"""The one place that chooses a run's site, placement and runner."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from ..cluster_state.store import Store
from ..config import planning
from ..engine.context import RunContext
from ..engine.placement import Placement
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..model.options import Options
from ..model.plan import Plan, Role
from ..model.scheduler import SchedulerKind
from ..model.world import World
from ..placement.cluster import Cluster
from ..placement.local import ThisMachine
from ..placement.own_job import Allocation, OwnJob
from ..placement.site import OnSite, Site
from ..placement.step import Step
from ..runner.base import Runner
from ..runner.here import Here
from ..runner.ssh.client import OverSsh
from ..runner.ssh.held import AllocationOverSsh, StepOverSsh
from ..slurm import cluster_name, like_sbatch, request
from ..slurm.scheduler import Slurm
from ..util import process
from ..util.errors import Rejected
from ..util.files import state_dir

_KINDS: dict[Role, tuple[type[OnSite], type[OverSsh]]] = {
    Role.JOB: (OwnJob, OverSsh),
    Role.ALLOCATION: (Allocation, AllocationOverSsh),
    Role.STEP: (Step, StepOverSsh),
    Role.PLAIN_STEP: (Step, StepOverSsh),
}
"""Each role's placement, and its runner for `ssh-host`."""


class Wiring(World):
    def finish_plan(self, plan: Plan, notice: Callable[[str], None]) -> Plan:
        """With `ssh-host`, the login node does this."""
        return plan if plan.options.ssh_host else self.plan_for_this_host(plan, notice)

    def plan_for_this_host(self, plan: Plan, notice: Callable[[str], None]) -> Plan:
        finished = planning.on_this_host(plan, self.env)
        if _KINDS[plan.role][0] is Step:  # it has its allocation's site, and no request
            return finished
        finished = finished._replace(scheduler=_scheduler(plan.options, self.env))
        return self.site(finished).accept(finished, self.env, notice)

    def runner(self, plan: Plan, folder: JobFolder, owner: Owner, can_submit: bool = True) -> Runner:
        placement = self.placement(plan, folder, owner, can_submit)
        return _KINDS[plan.role][1](placement) if plan.options.ssh_host else Here(placement)

    def placement(self, plan: Plan, folder: JobFolder, owner: Owner, can_submit: bool = True) -> Placement:
        self.redactor.learn(request.assigned_by(plan.request, {}))
        run = RunContext(self, plan, folder, owner, self.store(plan), can_submit)
        return _KINDS[plan.role][0](run, self.site(_submitted(plan)))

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


def _submitted(plan: Plan) -> Plan:
    """The plan of the job that does the work. That of a step is its allocation's, while its folder lasts."""
    held = JobFolder.at(plan.options.allocation)
    return held.plan() if _KINDS[plan.role][0] is Step and held.has("plan.json") else plan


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
