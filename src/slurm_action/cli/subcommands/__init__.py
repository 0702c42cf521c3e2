"""Every subcommand but run, attach and cancel, which are session.py's."""

from __future__ import annotations

from ...cluster_state import cluster_name
from ...config import planning
from ...config.settings import Settings
from ...github.reporter import Reporter
from ...model.plan import Plan
from ...model.rules import in_force
from ..arguments import Arguments
from ..wiring import World
from . import classify, doctor, dry_run, report, shared_state

_ON_SHARED_STATE = {
    "outage status": shared_state.outage_status,
    "outage trip": shared_state.outage_trip,
    "outage clear": shared_state.outage_clear,
    "nodes list": shared_state.nodes_list,
    "nodes add": shared_state.nodes_add,
    "nodes remove": shared_state.nodes_remove,
    "report": report.main,
}


def main(world: World, reporter: Reporter, parsed: Arguments, loaded: Settings) -> int:
    code = _dispatch(world, parsed, loaded)
    reporter.end_subcommand(parsed.command, code, parsed.flags.get("format", "").lower() == "markdown")
    return code


def _dispatch(world: World, parsed: Arguments, loaded: Settings) -> int:
    if parsed.command == "classify":
        return classify.main(world, parsed.operands, in_force(loaded.rules))
    if parsed.command == "run":
        return dry_run.main(world, planning.make(loaded, parsed.argv, world.env, world.console.notice))
    plan = planning.without_work(loaded, world.env, read_script=parsed.command == "doctor")
    if plan.options.ssh_host:
        from ...ssh.client import run_subcommand

        arguments = parsed._replace(options={})
        return run_subcommand(plan, arguments, world.env, world.clock, world.console, world.redactor)
    return on_cluster(world, parsed, plan)


def on_cluster(world: World, parsed: Arguments, plan: Plan) -> int:
    """Those that need the cluster, and so run on the login node over SSH."""
    if parsed.command == "doctor":
        return doctor.main(world, plan, submit="submit" in parsed.flags, as_json="json" in parsed.flags)
    store = world.store(plan)
    if store.cluster == cluster_name.UNKNOWN and not plan.options.cluster:
        world.console.warn("Slurm did not give the cluster's name, so this is not its state. Set cluster.")
    return _ON_SHARED_STATE[parsed.command](world, parsed, plan.options, store)
