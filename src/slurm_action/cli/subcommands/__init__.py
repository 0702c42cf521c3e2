"""The subcommands that run no job of the user's."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...config import planning
from ...config.settings import Settings
from ...github.reporter import Reporter
from ...jobdir.folder import JobFolder
from ...jobdir.log import Marks
from ...jobdir.owner import Owner
from ...model.indices import as_array
from ...model.plan import Plan
from ...model.rules import Rule, in_force
from ...model.scanner import Scanner
from ...model.task import Attempt
from ...slurm import cluster_name, request
from ...util.errors import Rejected
from ...util.text import one_line
from ..arguments import Arguments
from ..wiring import Wiring
from . import doctor, report, shared_state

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
        return _classify(world, parsed.operands, in_force(loaded.rules))
    if parsed.command == "run":
        for plan in world.plan(loaded, parsed.argv, world.console.notice).racers:
            _dry_run(world, plan)
        return 0
    loaded = planning.without_work(loaded, read_script=parsed.command == "doctor")
    return world.subcommand(world.plan(loaded, [], notice=lambda text: None), parsed, on_the_cluster)


def on_the_cluster(
    world: Wiring, parsed: Arguments, plan: Plan, certificate_ends: float | None = None
) -> int:
    """Those that need the cluster, and so run on the login node over SSH."""
    if parsed.command == "doctor":
        return doctor.main(world, plan, "submit" in parsed.flags, "json" in parsed.flags, certificate_ends)
    store = world.store(plan)
    if store.cluster == cluster_name.UNKNOWN and not plan.options.cluster:
        world.console.warn("Slurm did not give the cluster's name, so this is not its state. Set cluster.")
    return _ON_SHARED_STATE[parsed.command](world, parsed, plan.options, store)


def _dry_run(world: Wiring, plan: Plan) -> None:
    """Shows the sbatch command that a run would begin with, but for keep-place and fit-time."""
    plan = plan._replace(
        place_key="", request=request.at_site(plan.request, world.sbatchs_variables(plan.options))
    )
    world.check_split(plan)
    folder = JobFolder(Path(plan.options.job_dir or "JOB_DIR"))
    runner, attempt = world.runner(plan, folder, Owner(folder.path)), Attempt(1, f"{plan.name}-{plan.id}")
    runner.give_notices()
    if runner.placement.has_arrays:
        indices = as_array(plan.shards, plan.options.max_parallel)
        attempt = replace(attempt, array=attempt.name, indices=indices, array_index=plan.shards[0])
    line = runner.placement.scheduler.command_line(
        runner.placement.submission(folder.task(plan.tasks[0]), attempt)
    )
    no_sbatch = f"With scheduler: local there is no sbatch. It would run: {shlex.join(plan.work.argv)}"
    world.console.result(world.redactor.text(line or no_sbatch))


def _classify(world: Wiring, logs: Sequence[str], rules: Sequence[Rule]) -> int:
    """Says which rules match a log, and on which line."""
    for log in logs:
        scanner, marks, is_text = Scanner(rules), Marks(), True
        try:
            with open(log, "rb") as file:
                while piece := file.read(1 << 18):
                    scanner.feed(piece)
                    marks.feed(piece)
                    is_text = is_text and b"\0" not in piece
        except OSError as error:
            raise Rejected(f"Cannot read the log {log}: {error.strerror}.") from None
        matches = scanner.finish()
        marks.finish()
        for mask in marks.masks:
            world.redactor.add(mask)
        lines = [f"{log}:{m.number}: {m.rule.name} ({_effect(m.rule)}): {m.line}" for m in matches]
        for line in lines or [f"{log}: no rule matches"]:
            world.console.result(one_line(world.redactor.text(line))[:1000])
        if not (matches or is_text):
            world.console.warn(f"{log} is not plain text. Unpack it, or save it as UTF-8.")
    return 0


def _effect(rule: Rule) -> str:
    return f"{rule.kind}, if the job was granted a GPU" if rule.needs_gpu else rule.kind
