"""`report`: where the hours and the waiting went."""

from __future__ import annotations

import json
import math
from collections.abc import Callable

from ...cluster_state import history
from ...cluster_state.store import DAY, KEPT_DAYS, Store
from ...cluster_state.totals import GROUPS, Totals, add_up
from ...github import markdown
from ...github.summary import format_bytes
from ...model.options import Options
from ...model.world import World
from ...util.clock import format_duration, parse_duration
from ...util.errors import Rejected
from ...util.text import one_line
from ..arguments import Arguments

_BAR = 30
_UNITS: dict[str, Callable[[float], str]] = {
    "time": format_duration,
    "memory": format_bytes,
    "cpus": "{:g} CPUs".format,
}

Table = list[list[str]]


def main(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    formats = {"text": as_text, "markdown": as_markdown, "json": as_json}
    wanted = parsed.flags.get("format", "text").lower()
    if wanted not in formats:
        raise Rejected(f"Bad value '{wanted}' for --format: choose from {', '.join(formats)}.")
    by = parsed.flags.get("by", "").lower()
    if "by" in parsed.flags and by not in GROUPS:
        raise Rejected(f"Bad value '{by}' for --by: choose from {', '.join(GROUPS)}.")
    try:
        seconds = min(parse_duration(parsed.flags.get("since", "14d")), KEPT_DAYS * DAY)
    except ValueError:
        raise Rejected("Bad value for --since: write a duration such as 14d or 12h.") from None
    entries = history.since(store, world.clock.time() - seconds)
    world.console.result(formats[wanted](add_up(entries, store.cluster, seconds, by)))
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
        headline += f" The attempts held {report['gpu_hours']:,.2f} GPU-hours."
    if held := report["allocation_node_hours"]:
        idle = report["idle_node_hours"]
        headline += f" Allocations held {held:,.2f}, of which {idle:,.2f} stood idle ({idle / held:.0%})."
    if waits["median"] is not None:
        median, high = format_duration(waits["median"]), format_duration(waits["p95"])
        headline += f" Queue waits: median {median}, 95th percentile {high}."
    if (given_up := report["given_up"])["waits"]:
        after = format_duration(given_up["seconds"])
        headline += f" {given_up['waits']:,} of the waits were given up, after {after} in all."
    if (fit := report["saved"]["fit-time"])["outgrown"]:
        cost = f"{fit['outgrown_node_hours']:,.2f} node-hours"
        headline += f" {fit['outgrown']:,} job(s) outgrew a fitted limit, which cost {cost}."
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
    saved = [
        [option, f"{row['attempts']:,}", _saving(row["seconds"], is_measured=option == "keep-place")]
        for option, row in report["saved"].items()
        if row["attempts"]
    ]
    columns = ["attempts", "node-hours", "GPU-hours", "median wait", "95th percentile", "given up"]
    tables = [
        [["verdict", "attempts", "node-hours"], *verdicts],
        [[report.get("by", ""), *columns], *map(_group, report.get("groups", ()))],
        [["option", "attempts", "waiting saved"], *saved],
        [["worst nodes", "faults", "attempts"], *nodes],
        [["asks for far more than it uses", "asked", "most used"], *oversized],
        [["rule", "in passing jobs", "in failing jobs"], *rules],
    ]
    return [table for table in tables if len(table) > 1]


def _group(group: Totals) -> list[str]:
    hours = (f"{group[key]:,.2f}" for key in ("node_hours", "gpu_hours"))
    waits = ("" if each is None else format_duration(each) for each in group["queue_seconds"].values())
    name = one_line(group["name"]) or "(not known)"
    return [name, f"{group['attempts']:,}", *hours, *waits, f"{group['given_up']['waits']:,}"]


def _saving(seconds: float | None, is_measured: bool) -> str:
    if seconds is None:
        return "no run to compare with"
    if seconds < 0:
        return f"none: about {format_duration(-seconds)} more"
    return f"{'about ' * (not is_measured)}{format_duration(seconds)}"


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / (total or 1):.0%})"


def _aligned(table: Table) -> str:
    """Numbers stand to the right. What a row has beyond the headings, such as a bar, follows as it is."""
    first, *widths = (max(len(row[column]) for row in table) for column in range(len(table[0])))
    lines = [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths), *row[len(widths) + 1 :]])
        for row in table
    ]
    return "\n".join(line.rstrip() for line in lines)
