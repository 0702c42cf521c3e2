"""What a person does with shared state: `outage` and `nodes` show or change it, and `report` sums it up."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence

from ...cluster_state import history, outages, quarantine
from ...cluster_state.history import Totals, add_up
from ...cluster_state.store import DAY, KEPT_DAYS, Store
from ...github import markdown
from ...github.summary import format_bytes
from ...model import hostlist
from ...model.options import Options
from ...model.verdict import Verdict
from ...model.world import World
from ...util.clock import format_duration, format_moment, parse_duration
from ...util.errors import Rejected, Unavailable
from ...util.text import one_line
from ..arguments import Arguments

_BAR = 30
_UNITS: dict[str, Callable[[float], str]] = {
    "time": format_duration,
    "memory": format_bytes,
    "cpus": "{:g} CPUs".format,
}

Table = list[list[str]]


def outage_status(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    me, reports = outages.identity(world.env), outages.current(store, options.outage_ttl)
    commit = me.commit
    stopping = outages.stopping(outages.counting_for(me, reports), commit, options.outage_witnesses)
    until = outages.open_until(stopping, commit, options.outage_witnesses) if stopping else None
    if "json" in parsed.flags:
        status = {"version": 1, "cluster": store.cluster, "open": bool(stopping), "until": until}
        _show_json(world, {**status, "reports": list(map(_as_json, reports))})
    else:
        heading = f"No outage is reported on {store.cluster}."
        if until:
            heading = f"An outage stops jobs on {store.cluster} until {format_moment(until)}."
        elif reports:
            heading = f"An outage on {store.cluster} stops only jobs like those below."
        _show_list(world, heading, [_describe(report) for report in reports])
    return Verdict.OUTAGE.meaning.exit_code if stopping else 0


def _as_json(report: outages.Report) -> dict[str, object]:
    return {key: value for key, value in report._asdict().items() if value or key != "only_for"}


def _describe(report: outages.Report) -> str:
    commit = "" if report.commit == report.witness else f" at {report.commit[:12]}"
    until = format_moment(report.expires)
    only_for = f", only for {report.only_for}" if report.only_for else ""
    return f"{report.kind} by {report.witness}{commit}{only_for}, until {until}: {report.reason}"


def outage_trip(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    reason = world.redactor.text(parsed.flags["reason"])
    done = outages.report(store, outages.identity(world.env), reason, options.outage_ttl, "trip")
    until = format_moment(world.clock.time() + options.outage_ttl)
    return _changed(world, store, done, f"Every job on {store.cluster} is stopped until {until}.")


def outage_clear(world: World, _parsed: Arguments, _options: Options, store: Store) -> int:
    return _changed(world, store, outages.clear(store), f"No outage is reported on {store.cluster} now.")


def nodes_list(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    entries = quarantine.entries(store)
    if "json" in parsed.flags:
        _show_json(world, [entry._asdict() for entry in entries])
    else:
        lines = [f"{entry.node}, until {format_moment(entry.expires)}: {entry.reason}" for entry in entries]
        _show_list(world, f"Nodes of {store.cluster} in quarantine: {len(entries)}.", lines)
    return 0


def nodes_add(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    nodes = _nodes_in(parsed.operands[0])
    done = quarantine.add(store, nodes, world.redactor.text(parsed.flags["reason"]), options.quarantine_ttl)
    until = format_moment(world.clock.time() + options.quarantine_ttl)
    return _changed(world, store, done, f"Quarantined {hostlist.in_brief(nodes)} until {until}.")


def nodes_remove(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    nodes = _nodes_in(parsed.operands[0])
    held = [entry.node for entry in quarantine.entries(store) if entry.node in nodes]
    said = f"Released {hostlist.in_brief(held)}." if held else f"{parsed.operands[0]} is not in quarantine."
    return _changed(world, store, quarantine.remove(store, nodes), said)


def _nodes_in(text: str) -> tuple[str, ...]:
    nodes = hostlist.expand(text)
    if not 0 < len(nodes) <= quarantine.MOST_NODES:
        raise Rejected(f"'{text}' is not a node's name, or a range of {quarantine.MOST_NODES} at most.")
    return nodes


def _show_json(world: World, content: object) -> None:
    world.console.result(json.dumps(content, indent=2))


def _show_list(world: World, heading: str, lines: Sequence[str]) -> None:
    world.console.result("\n".join([heading, *(f"  {one_line(line)}" for line in lines)]))


def _changed(world: World, store: Store, done: bool, said: str) -> int:
    if not done:
        raise Unavailable(f"Could not change the state folder {store.root}. Check its permissions and quota.")
    world.console.result(said)
    return 0


def report(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    formats = {"text": as_text, "markdown": as_markdown, "json": as_json}
    wanted = parsed.flags.get("format", "text").lower()
    if wanted not in formats:
        raise Rejected(f"Bad value '{wanted}' for --format: choose from {', '.join(formats)}.")
    try:
        seconds = min(parse_duration(parsed.flags.get("since", "14d")), KEPT_DAYS * DAY)
    except ValueError:
        raise Rejected("Bad value for --since: write a duration such as 14d or 12h.") from None
    entries = history.since(store, world.clock.time() - seconds)
    world.console.result(formats[wanted](add_up(entries, store.cluster, seconds)))
    return 0


def as_json(report: Totals) -> str:
    return json.dumps(report, indent=2)


def as_text(report: Totals) -> str:
    most = max((row["node_hours"] for row in report["verdicts"].values()), default=0) or 1
    tables = _tables(report)
    for row, numbers in zip(tables[0][1:] if tables else [], report["verdicts"].values()):
        row.append("█" * math.ceil(_BAR * numbers["node_hours"] / most))
    return "\n\n".join([_headline(report), *map(_aligned, tables)])


def as_markdown(report: Totals) -> str:
    slices = [
        f'  "{name}" : {row["node_hours"]}' for name, row in report["verdicts"].items() if row["node_hours"]
    ]
    chart = ["\n".join(["```mermaid", "pie title Node-hours by verdict", *slices, "```"])] if slices else []
    tables = [markdown.table(table) for table in _tables(report)]
    return "\n\n".join(["### Where the hours went", markdown.text(_headline(report)), *chart, *tables])


def _headline(report: Totals) -> str:
    period = f"on {one_line(report['cluster'])} in the last {format_duration(report['since_seconds'])}"
    if not report["attempts"]:
        return f"No job ran {period}."
    lost, total, waits = report["lost_node_hours"], report["node_hours"], report["queue_seconds"]
    headline = f"{report['attempts']:,} attempt(s) used {total:,.2f} node-hours {period}."
    headline += f" The cluster's faults cost {lost:,.2f} of them ({lost / (total or 1):.0%})."
    if report["gpu_hours"]:
        headline += f" They held {report['gpu_hours']:,.2f} GPU-hours."
    if held := report["allocation_node_hours"]:
        idle = report["idle_node_hours"]
        headline += f" Allocations held {held:,.2f}, of which {idle:,.2f} stood idle ({idle / held:.0%})."
    if waits["median"] is not None:
        median, high = format_duration(waits["median"]), format_duration(waits["p95"])
        headline += f" Queue waits: median {median}, 95th percentile {high}."
    return headline


def _tables(report: Totals) -> list[Table]:
    passed = report["verdicts"].get("success", {}).get("attempts", 0)
    failed = report["attempts"] - passed
    verdicts = [
        [name, f"{row['attempts']:,}", f"{row['node_hours']:,.2f}"]
        for name, row in report["verdicts"].items()
    ]
    nodes = [
        [one_line(row["node"]), f"{row['faults']:,}", f"{row['attempts']:,}"] for row in report["worst_nodes"]
    ]
    rules = [
        [one_line(name), _share(seen["passing"], passed), _share(seen["failing"], failed)]
        for name, seen in report["rules"].items()
    ]
    oversized = [
        [one_line(row["job"]), *(_UNITS[row["resource"]](row[key]) for key in ("asked", "most_used"))]
        for row in report["oversized"]
    ]
    tables = [
        [["verdict", "attempts", "node-hours"], *verdicts],
        [["worst nodes", "faults", "attempts"], *nodes],
        [["asks for far more than it uses", "asked", "most used"], *oversized],
        [["rule", "in passing jobs", "in failing jobs"], *rules],
    ]
    return [table for table in tables if len(table) > 1]


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / (total or 1):.0%})"


def _aligned(table: Table) -> str:
    first, second, third = (max(len(row[column]) for row in table) for column in range(3))
    lines = [f"{row[0]:{first}}  {row[1]:>{second}}  {row[2]:>{third}}  {''.join(row[3:])}" for row in table]
    return "\n".join(line.rstrip() for line in lines)
