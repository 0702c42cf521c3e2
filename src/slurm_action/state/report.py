"""Where the hours went: history added up, and drawn for a terminal or for Markdown."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ..clock import format_duration
from ..github import markdown
from ..github.console import one_line
from .history import Entry

CLUSTERS_FAULT = ("node-fault", "preempted", "infrastructure", "outage")
_WORST_NODES = 10
_BAR = 30

Report = dict[str, Any]
Table = list[list[str]]


def add_up(entries: Iterable[Entry], cluster: str, seconds: float) -> Report:
    counts: Counter[str] = Counter()
    hours: dict[str, float] = defaultdict(float)
    visits: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    rules: dict[str, Counter[bool]] = defaultdict(Counter)
    waits = []
    for entry in entries:
        counts[entry.verdict] += 1
        hours[entry.verdict] += entry.node_count * entry.run_seconds / 3600
        for node in entry.nodes:
            visits[node] += 1
        for node in entry.blamed:
            faults[node] += 1
        for rule in entry.rules:
            rules[rule][entry.verdict == "success"] += 1
        if entry.node_count:
            waits.append(entry.queue_seconds)
    waits.sort()
    return {
        "version": 1,
        "cluster": cluster,
        "since_seconds": seconds,
        "attempts": sum(counts.values()),
        "node_hours": round(sum(hours.values()), 3),
        "lost_node_hours": round(sum(hours.get(verdict, 0) for verdict in CLUSTERS_FAULT), 3),
        "verdicts": {
            verdict: {"attempts": counts[verdict], "node_hours": round(hours[verdict], 3)}
            for verdict in sorted(counts, key=lambda verdict: -hours[verdict])
        },
        "worst_nodes": [
            {"node": node, "faults": count, "attempts": max(count, visits[node])}
            for node, count in faults.most_common(_WORST_NODES)
        ],
        "queue_seconds": {"median": _percentile(waits, 0.5), "p95": _percentile(waits, 0.95)},
        "rules": {
            name: {"passing": seen[True], "failing": seen[False]} for name, seen in sorted(rules.items())
        },
    }


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


def as_text(report: Report) -> str:
    most = max((row["node_hours"] for row in report["verdicts"].values()), default=0) or 1
    tables = _tables(report)
    for row, numbers in zip(tables[0][1:] if tables else [], report["verdicts"].values()):
        row.append("█" * math.ceil(_BAR * numbers["node_hours"] / most))
    return "\n\n".join([_headline(report), *map(_aligned, tables)])


def as_markdown(report: Report) -> str:
    slices = [
        f'  "{name}" : {row["node_hours"]}' for name, row in report["verdicts"].items() if row["node_hours"]
    ]
    chart = ["\n".join(["```mermaid", "pie title Node-hours by verdict", *slices, "```"])] if slices else []
    tables = [markdown.table(table) for table in _tables(report)]
    return "\n\n".join(["### Where the hours went", markdown.text(_headline(report)), *chart, *tables])


def _headline(report: Report) -> str:
    period = f"on {one_line(report['cluster'])} in the last {format_duration(report['since_seconds'])}"
    if not report["attempts"]:
        return f"No job ran {period}."
    lost, total, waits = report["lost_node_hours"], report["node_hours"], report["queue_seconds"]
    headline = f"{report['attempts']:,} attempt(s) used {total:,.2f} node-hours {period}."
    headline += f" The cluster's faults cost {lost:,.2f} of them ({lost / (total or 1):.0%})."
    if waits["median"] is not None:
        median, high = format_duration(waits["median"]), format_duration(waits["p95"])
        headline += f" Queue waits: median {median}, 95th percentile {high}."
    return headline


def _tables(report: Report) -> list[Table]:
    passed = report["verdicts"].get("success", {}).get("attempts", 0)
    totals = {"passing": passed, "failing": report["attempts"] - passed}
    verdicts = [
        [name, f"{r['attempts']:,}", f"{r['node_hours']:,.2f}"] for name, r in report["verdicts"].items()
    ]
    nodes = [[one_line(r["node"]), f"{r['faults']:,}", f"{r['attempts']:,}"] for r in report["worst_nodes"]]
    rules = [
        [
            one_line(name),
            *(f"{seen[kind]:,} ({seen[kind] / (total or 1):.0%})" for kind, total in totals.items()),
        ]
        for name, seen in report["rules"].items()
    ]
    tables = [
        [["verdict", "attempts", "node-hours"], *verdicts],
        [["worst nodes", "faults", "attempts"], *nodes],
        [["rule", "in passing jobs", "in failing jobs"], *rules],
    ]
    return [table for table in tables if len(table) > 1]


def _aligned(table: Table) -> str:
    first, second, third = (max(len(row[column]) for row in table) for column in range(3))
    lines = [f"{row[0]:{first}}  {row[1]:>{second}}  {row[2]:>{third}}  {''.join(row[3:])}" for row in table]
    return "\n".join(line.rstrip() for line in lines)
