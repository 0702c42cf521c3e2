"""Every subcommand that follows no job."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from .. import plan
from ..clock import format_moment, parse_duration
from ..context import World
from ..errors import Rejected, Unavailable
from ..github import markdown
from ..github.console import one_line
from ..github.step import Step
from ..inputs.arguments import Arguments
from ..inputs.settings import Settings
from ..job import batch
from ..job.folder import JobFolder
from ..job.progress import Attempt
from ..options import Options
from ..plan import Plan
from ..rules import Rule, Scanner
from ..scheduler import hostlist
from ..scheduler.slurm import sbatch_text
from ..state import history, outages, quarantine, report
from ..state.store import Store
from ..verdict import EXIT_CODES
from . import doctor


def main(world: World, step: Step, parsed: Arguments, loaded: Settings) -> int:
    if parsed.command == "classify":
        code = _classify(world, parsed.operands, loaded.rules)
    elif parsed.command == "run":
        code = _dry_run(world, plan.make(loaded, parsed.argv, world.env, world.console.notice))
    else:
        asked = plan.without_work(loaded, world.env, read_script=parsed.command == "doctor")
        if loaded.options.ssh_host:
            from ..remote.client import run_subcommand

            code = run_subcommand(world, parsed, asked)
        else:
            code = on_cluster(world, parsed, asked)
    said = "\n".join(world.console.results)
    is_markdown = parsed.flags.get("format", "").lower() == "markdown"
    step.end_subcommand(
        code, said if is_markdown else f"### {parsed.command}\n\n{markdown.block(said[:100_000])}"
    )
    return code


def on_cluster(world: World, parsed: Arguments, asked: Plan) -> int:
    """Those that need the cluster, and so run on the login node over SSH."""
    if parsed.command == "doctor":
        return doctor.main(world, asked, submit="submit" in parsed.flags, as_json="json" in parsed.flags)
    handler = {"outage": _outage, "nodes": _nodes, "report": _report}[parsed.command.split()[0]]
    return handler(world, parsed, asked.options, world.store(asked.options))


def _outage(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    me = outages.identity(world.env)
    if parsed.command == "outage clear":
        return _changed(world, store, outages.clear(store), f"The breaker of {store.cluster} is closed.")
    if parsed.command == "outage trip":
        done = outages.report(
            store, me, world.redactor.text(parsed.flags["reason"]), options.outage_ttl, "trip"
        )
        until = format_moment(world.clock.time() + options.outage_ttl)
        return _changed(world, store, done, f"Every job on {store.cluster} is stopped until {until}.")
    reports = outages.current(store, options.outage_ttl)
    stopping = outages.stopping(reports, me.commit, options.outage_witnesses)
    until_epoch = outages.open_until(stopping, me.commit, options.outage_witnesses) if stopping else None
    if "json" in parsed.flags:
        status = {"version": 1, "cluster": store.cluster, "open": bool(stopping), "until": until_epoch}
        world.console.result(
            json.dumps({**status, "reports": [each._asdict() for each in reports]}, indent=2)
        )
    else:
        state = f"open until {format_moment(until_epoch)}" if until_epoch else "closed"
        others = ", except to jobs like those below" if reports and not stopping else ""
        lines = [
            f"{r.kind} by {r.witness}{'' if r.commit == r.witness else f' at {r.commit[:12]}'}, "
            f"until {format_moment(r.expires)}: {r.reason}"
            for r in reports
        ]
        world.console.result(
            "\n".join([f"The breaker of {store.cluster} is {state}{others}.", *_listed(lines)])
        )
    return EXIT_CODES["outage"] if stopping else 0


def _nodes(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    entries = quarantine.entries(store)
    if parsed.command == "nodes list":
        lines = [f"{entry.node}, until {format_moment(entry.expires)}: {entry.reason}" for entry in entries]
        text = "\n".join([f"Nodes of {store.cluster} in quarantine: {len(entries)}.", *_listed(lines)])
        as_json = json.dumps([entry._asdict() for entry in entries], indent=2)
        world.console.result(as_json if "json" in parsed.flags else text)
        return 0
    nodes = hostlist.expand(parsed.operands[0])
    if not 0 < len(nodes) <= quarantine.MOST_NODES:
        raise Rejected(
            f"'{parsed.operands[0]}' is not a node's name, or a range of {quarantine.MOST_NODES} at most."
        )
    if parsed.command == "nodes add":
        done = quarantine.add(
            store, nodes, world.redactor.text(parsed.flags["reason"]), options.quarantine_ttl
        )
        until = format_moment(world.clock.time() + options.quarantine_ttl)
        return _changed(world, store, done, f"Quarantined {hostlist.in_brief(nodes)} until {until}.")
    held = [entry.node for entry in entries if entry.node in nodes]
    said = f"Released {hostlist.in_brief(held)}." if held else f"{parsed.operands[0]} is not in quarantine."
    return _changed(world, store, quarantine.remove(store, nodes), said)


def _report(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    formats = {"text": report.as_text, "markdown": report.as_markdown, "json": _as_json}
    wanted = parsed.flags.get("format", "text").lower()
    if wanted not in formats:
        raise Rejected(f"Bad value '{wanted}' for --format: choose from {', '.join(formats)}.")
    try:
        seconds = min(parse_duration(parsed.flags.get("since", "14d")), history.KEPT_DAYS * 86400)
    except ValueError:
        raise Rejected("Bad value for --since: write a duration such as 14d or 12h.") from None
    entries = history.since(store, world.clock.time() - seconds)
    world.console.result(formats[wanted](report.add_up(entries, store.cluster, seconds)))
    return 0


def _as_json(totals: report.Report) -> str:
    return json.dumps(totals, indent=2)


def _listed(lines: Sequence[str]) -> list[str]:
    return [f"  {one_line(line)}" for line in lines]


def _changed(world: World, store: Store, done: bool, said: str) -> int:
    if not done:
        raise Unavailable(f"Could not change the state folder {store.root}. Check its permissions and quota.")
    world.console.result(said)
    return 0


def _classify(world: World, logs: Sequence[str], rules: Sequence[Rule]) -> int:
    for log in logs:
        scanner = Scanner(rules)
        try:
            with open(log, "rb") as file:
                while piece := file.read(1 << 18):
                    scanner.feed(piece)
        except OSError as error:
            raise Rejected(f"Cannot read the log {log}: {error.strerror}.") from None
        for mask in scanner.masks:
            world.redactor.add(mask)
        lines = [f"{log}:{m.number}: {m.rule.name} ({m.rule.kind}): {m.line}" for m in scanner.finish()]
        for line in lines or [f"{log}: no rule matches"]:
            world.console.result(one_line(world.redactor.text(line))[:1000])
    return 0


def _dry_run(world: World, asked: Plan) -> int:
    if asked.options.scheduler == "local":
        world.console.result(
            f"With scheduler: local there is no sbatch. It would run: {shlex.join(asked.work.argv)}"
        )
        return 0
    world.redactor.learn(asked.exported)
    folder = JobFolder(Path(asked.options.job_dir or "JOB_DIR"))
    submission = batch.submission(folder, asked, Attempt(1, f"{asked.name}-{asked.id}", {}), world.env)
    world.console.result(world.redactor.text(sbatch_text(submission, asked.request)))
    return 0
