"""Where `forks` is applied. config/forks.py decides."""

from __future__ import annotations

from ..config import forks, settings
from ..config.steps import plan_allocation
from ..github.reporter import Reporter
from ..jobdir import steps
from ..model.options import Options, read_value
from . import session
from .arguments import Arguments
from .wiring import Wiring


def check(world: Wiring, parsed: Arguments, allocation: str) -> None:
    """It comes before the config file is read, since that file is the fork's too.

    `allocation` is the folder that a step is to run in.
    """
    # A job may call `outage trip`. It has been let in, and does not know its step's `forks`.
    is_a_jobs = "SLURM_ACTION_ATTEMPT" in world.env and parsed.command.startswith(("outage", "nodes"))
    if is_a_jobs or not forks.is_checked(world.env):
        return
    chosen = {**settings.given(world.env), **parsed.options}
    if allocation:
        folder, plan = steps.allocation_at(allocation)
        if steps.is_released(folder):
            return  # the step is rejected anyway, with the allocation's own reason
        chosen = {**plan.written, **chosen}
    policy, workdir = (read_value(name, chosen.get(name, "")) for name in ("forks", "working-directory"))
    forks.check(policy, "" if parsed.command == "shell" else workdir, world.env)


def after_a_rejected_enter(world: Wiring, reporter: Reporter, job_dir: str) -> None:
    """Sends the later shell steps to an allocation that never gets nodes.

    Otherwise one with `if: always()` could run a fork's code on the runner.
    """
    env = world.env
    if forks.is_checked(env) and settings.is_in_action(env) and not (reporter.folder or steps.held_in(env)):
        written = {"scheduler": "local", "job-dir": job_dir}
        loaded = settings.Settings(Options(written), written, [written, {}, {}, {}], None)
        plan = world.finish_plan(plan_allocation("enter", loaded, env, lambda text: None))
        reporter.begin(session.new_job(world, plan).run.folder, plan, resumed=False)
