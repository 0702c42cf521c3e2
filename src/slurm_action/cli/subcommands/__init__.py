"""Every subcommand but run, attach and cancel, which are session.py's."""

from __future__ import annotations

import shlex
from pathlib import Path

from ...config import planning
from ...config.settings import Settings
from ...github.reporter import Reporter
from ...jobdir.folder import JobFolder
from ...jobdir.owner import Owner
from ...model.plan import Plan
from ...model.rules import in_force
from ...model.task import Attempt
from ...runner.ssh.client import run_subcommand
from ...slurm import cluster_name, request
from ..arguments import Arguments
from ..wiring import Wiring
from . import classify, doctor, report, shared_state

_ON_SHARED_STATE = {
    "outage status": shared_state.outage_status,
    "outage trip": shared_state.outage_trip,
    "outage clear": shared_state.outage_clear,
    "nodes list": shared_state.nodes_list,
    "nodes add": shared_state.nodes_add,
    "nodes remove": shared_state.nodes_remove,
    "report": report.main,
}


def main(world: Wiring, reporter: Reporter, parsed: Arguments, loaded: Settings) -> int:
    code = _dispatch(world, parsed, loaded)
    reporter.end_subcommand(parsed.command, code, parsed.flags.get("format", "").lower() == "markdown")
    return code


def _dispatch(world: Wiring, parsed: Arguments, loaded: Settings) -> int:
    if parsed.command == "classify":
        return classify.main(world, parsed.operands, in_force(loaded.rules))
    if parsed.command == "run":
        return _dry_run(world, planning.make(loaded, parsed.argv, world.env, world.console.notice))
    plan = planning.without_work(loaded, world.env, read_script=parsed.command == "doctor")
    if plan.options.ssh_host:
        return run_subcommand(world, plan, parsed._replace(options={}))
    return on_the_cluster(world, parsed, plan)


def on_the_cluster(world: Wiring, parsed: Arguments, plan: Plan) -> int:
    """Those that need the cluster, and so run on the login node over SSH."""
    if parsed.command == "doctor":
        return doctor.main(world, plan, submit="submit" in parsed.flags, as_json="json" in parsed.flags)
    store = world.store(plan)
    if store.cluster == cluster_name.UNKNOWN and not plan.options.cluster:
        world.console.warn("Slurm did not give the cluster's name, so this is not its state. Set cluster.")
    return _ON_SHARED_STATE[parsed.command](world, parsed, plan.options, store)


def _dry_run(world: Wiring, plan: Plan) -> int:
    """Shows the sbatch command that a run would begin with."""
    if not plan.options.ssh_host:  # or else the site's variables are those of the login node
        plan = plan._replace(request=request.at_site(plan.request, world.env))
    folder = JobFolder(Path(plan.options.job_dir or "JOB_DIR"))
    placement = world.placement(plan, folder, Owner(folder.path))
    line = placement.scheduler.command_line(
        placement.submission(folder.task(), Attempt(1, f"{plan.name}-{plan.id}"))
    )
    if line and plan.shards:
        world.console.say(f"There are {len(plan.shards):,} shards, each with a job like this one.")
    no_sbatch = f"With scheduler: local there is no sbatch. It would run: {shlex.join(plan.work.argv)}"
    world.console.result(world.redactor.text(line or no_sbatch))
    return 0
