"""Every subcommand but run, attach and cancel, which are session.py's."""

from __future__ import annotations

from .. import plan as plans
from ..context import World
from ..github import markdown
from ..github.step import Step
from ..inputs.arguments import Arguments
from ..inputs.settings import Settings
from ..plan import Plan
from ..state import cluster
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
_LONGEST_SUMMARY = 100_000


def main(world: World, step: Step, parsed: Arguments, loaded: Settings) -> int:
    code = _dispatch(world, parsed, loaded)
    said = "\n".join(world.console.results)
    if parsed.flags.get("format", "").lower() != "markdown":
        said = f"### {parsed.command}\n\n{markdown.block(said[:_LONGEST_SUMMARY])}"
    step.end_subcommand(code, said)
    return code


def _dispatch(world: World, parsed: Arguments, loaded: Settings) -> int:
    if parsed.command == "classify":
        return classify.main(world, parsed.operands, loaded.rules)
    if parsed.command == "run":
        return dry_run.main(world, plans.make(loaded, parsed.argv, world.env, world.console.notice))
    plan = plans.without_work(loaded, world.env, read_script=parsed.command == "doctor")
    if plan.options.ssh_host:
        from ..remote.client import run_subcommand

        return run_subcommand(world, parsed, plan)
    return on_cluster(world, parsed, plan)


def on_cluster(world: World, parsed: Arguments, plan: Plan) -> int:
    """Those that need the cluster, and so run on the login node over SSH."""
    if parsed.command == "doctor":
        return doctor.main(world, plan, submit="submit" in parsed.flags, as_json="json" in parsed.flags)
    store = world.store(plan.options)
    if store.cluster == cluster.UNKNOWN and not plan.options.cluster:
        world.console.warn("Slurm did not give the cluster's name, so this is not its state. Set cluster.")
    return _ON_SHARED_STATE[parsed.command](world, parsed, plan.options, store)
