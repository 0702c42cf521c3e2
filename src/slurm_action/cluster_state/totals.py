"""Where the hours went: history, added up. The result is what `report --format json` prints."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ..model.verdict import Party, Verdict
from .history import Entry

_CLUSTERS_FAULT = [verdict for verdict in Verdict if verdict.meaning.party is Party.CLUSTER]
_WORST_NODES = 10
_FEWEST_RUNS = 3
_FACTOR = 4
_WORTH_SAYING = {"time": 1800, "memory": 4 << 30, "cpus": 3}
"""The least that has to go unused: seconds, bytes and CPUs."""
_MOST_ROWS = 10

Totals = dict[str, Any]


def add_up(entries: Iterable[Entry], cluster: str, seconds: float) -> Totals:
    counts: Counter[str] = Counter()
    hours: dict[str, float] = defaultdict(float)
    visits: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    rules: dict[str, Counter[bool]] = defaultdict(Counter)
    waits = []
    total = held = idle = gpu_hours = 0.0
    oversized = Oversized()
    for entry in entries:
        counts[entry.verdict] += 1
        hours[entry.verdict] += entry.node_count * entry.run_seconds / 3600
        idle += entry.node_count * entry.idle_seconds / 3600
        node_hours = entry.node_count * (entry.run_seconds + entry.idle_seconds) / 3600
        total += node_hours
        held += node_hours if entry.part else 0
        gpu_hours += entry.usage.get("gpus", 0) * (entry.run_seconds + entry.idle_seconds) / 3600
        oversized.add(entry)
        for node in entry.nodes:
            visits[node] += 1
        for node in entry.blamed:
            faults[node] += 1
        for rule in entry.rules:
            rules[rule][entry.verdict is Verdict.SUCCESS] += 1
        if entry.node_count and entry.part != "step":
            waits.append(entry.queue_seconds)
    waits.sort()
    return {
        "version": 1,
        "cluster": cluster,
        "since_seconds": seconds,
        "attempts": sum(counts.values()),
        "node_hours": round(total, 3),
        "gpu_hours": round(gpu_hours, 3),
        "oversized": oversized.rows(),
        "allocation_node_hours": round(held, 3),
        "idle_node_hours": round(idle, 3),
        "lost_node_hours": round(sum(hours.get(verdict, 0) for verdict in _CLUSTERS_FAULT), 3),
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


class Oversized:
    """Finds the jobs that ask for far more than they use. Large requests wait longest in the queue.

    For each job's name and request, it keeps the most that a passing run has used.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, entry: Entry) -> None:
        usage, seconds = entry.usage, entry.run_seconds
        if not usage or entry.verdict is not Verdict.SUCCESS or entry.part:
            return
        cpus = usage["cpu_seconds"] / max(seconds, 1) if "cpu_seconds" in usage else None
        for resource, asked, used in (
            ("time", usage.get("time_limit_seconds"), seconds),
            ("memory", usage.get("memory_bytes"), usage.get("peak_memory_bytes")),
            ("cpus", usage.get("cpus"), cpus),
        ):
            if asked and used is not None:
                seen = self._seen[entry.job, resource, asked]
                seen[:] = seen[0] + 1, max(seen[1], used), seen[2] + entry.queue_seconds

    def rows(self) -> list[dict[str, Any]]:
        """Those that have waited longest come first."""
        rows = [
            {
                "job": job,
                "resource": resource,
                "asked": asked,
                "most_used": round(used, 1),
                "runs": runs,
                "queue_seconds": round(waited),
            }
            for (job, resource, asked), (runs, used, waited) in sorted(
                self._seen.items(), key=lambda item: -item[1][2]
            )
            if runs >= _FEWEST_RUNS and asked >= _FACTOR * used and asked - used >= _WORTH_SAYING[resource]
        ]
        return rows[:_MOST_ROWS]
