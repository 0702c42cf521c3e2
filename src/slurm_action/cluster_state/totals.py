"""Adds history up. `report --format json` prints the totals as they are."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..model.verdict import Party, Verdict
from ..util.clock import median
from .history import Entry, Source

GROUPS: dict[str, Callable[[Source], str]] = {
    "repository": lambda job: job.repository,
    "workflow": lambda job: f"{job.repository} {job.workflow}".strip(),
    "account": lambda job: job.account,
}
"""What `report --by` takes."""
_GIVEN_UP = (Verdict.CANCELLED, Verdict.QUEUE_TIMEOUT)
_OUTGROWN = "outgrew-fit"
"""Its verdict is `infrastructure`, but the cluster is not to blame."""
_WORST_NODES = 10
_FEWEST_RUNS = 3
_FACTOR = 4
_WORTH_SAYING = {"time": 1800, "memory": 4 << 30, "cpus": 3}
"""The least that has to go unused: seconds, bytes and CPUs."""
_MOST_ROWS = 10

Totals = dict[str, Any]


def add_up(entries: Iterable[Entry], cluster: str, seconds: float, by: str = "") -> Totals:
    """`by` is one of GROUPS, or empty."""
    counts: Counter[str] = Counter()
    hours: dict[str, float] = defaultdict(float)
    visits: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    rules: dict[str, Counter[bool]] = defaultdict(Counter)
    held = idle = 0.0
    whole, groups, oversized, savings = Sums(), defaultdict[str, Sums](Sums), Oversized(), Savings()
    for entry in entries:
        whole.add(entry)
        oversized.add(entry)
        savings.add(entry)
        if by:
            groups[GROUPS[by](entry.job)].add(entry)
        ending = _OUTGROWN if entry.outgrew_its_fit else entry.verdict
        counts[ending] += 1
        hours[ending] += entry.node_count * entry.run_seconds / 3600
        idle += entry.node_count * entry.idle_seconds / 3600
        held += _node_hours(entry) if entry.part else 0
        visits.update(entry.nodes)
        faults.update(entry.blamed)
        for rule in entry.rules:
            rules[rule][entry.verdict is Verdict.SUCCESS] += 1
    largest_first = sorted(groups.items(), key=lambda item: -item[1].node_hours)
    return {
        "version": 1,
        "cluster": cluster,
        "since_seconds": seconds,
        **whole.totals(),
        **(
            {"by": by, "groups": [{"name": name, **sums.totals()} for name, sums in largest_first]}
            if by
            else {}
        ),
        "saved": savings.totals(),
        "oversized": oversized.rows(),
        "allocation_node_hours": round(held, 3),
        "idle_node_hours": round(idle, 3),
        "verdicts": {
            verdict: {"attempts": counts[verdict], "node_hours": round(hours[verdict], 3)}
            for verdict in sorted(counts, key=lambda verdict: -hours[verdict])
        },
        "worst_nodes": [
            {"node": node, "faults": count, "attempts": max(count, visits[node])}
            for node, count in faults.most_common(_WORST_NODES)
        ],
        "rules": {
            name: {"passing": seen[True], "failing": seen[False]} for name, seen in sorted(rules.items())
        },
    }


def _node_hours(entry: Entry) -> float:
    return entry.node_count * (entry.run_seconds + entry.idle_seconds) / 3600


def _has_started(entry: Entry) -> bool:
    """After a wait in the queue, which a step has not."""
    return bool(entry.node_count) and entry.part != "step"


class Sums:
    """The hours and the waits, of all attempts or of one group."""

    def __init__(self) -> None:
        self.attempts, self.node_hours, self._gpu_hours, self._lost = 0, 0.0, 0.0, 0.0
        self._waits: list[float] = []
        self._given_up: list[float] = []

    def add(self, entry: Entry) -> None:
        self.attempts += 1
        self.node_hours += _node_hours(entry)
        self._gpu_hours += entry.usage.get("gpus", 0) * (entry.run_seconds + entry.idle_seconds) / 3600
        if entry.verdict.meaning.party is Party.CLUSTER and not entry.outgrew_its_fit:
            self._lost += entry.node_count * entry.run_seconds / 3600
        if _has_started(entry):
            self._waits.append(entry.queue_seconds)
        elif entry.verdict in _GIVEN_UP and entry.part != "step":
            self._given_up.append(entry.queue_seconds)

    def totals(self) -> Totals:
        """Without the waits that were given up, the percentiles would leave the longest out."""
        waits = sorted([*self._waits, *self._given_up])
        return {
            "attempts": self.attempts,
            "node_hours": round(self.node_hours, 3),
            "gpu_hours": round(self._gpu_hours, 3),
            "lost_node_hours": round(self._lost, 3),
            "queue_seconds": {"median": _percentile(waits, 0.5), "p95": _percentile(waits, 0.95)},
            "given_up": {"waits": len(self._given_up), "seconds": round(sum(self._given_up))},
        }


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


class Savings:
    """The waiting that each option has saved. That of keep-place is measured.

    Nobody knows what a fitted or racing job would have waited otherwise. So those two are estimates, from
    the median wait of the same job without the option.
    """

    def __init__(self) -> None:
        self._taken_over: list[float] = []
        self._waits: dict[tuple[Source, bool, bool], list[float]] = defaultdict(list)
        """By the job, whether it was fitted, and whether it raced."""
        self._outgrown, self._outgrown_hours = 0, 0.0
        self._wasted = 0.0

    def add(self, entry: Entry) -> None:
        job = entry.job._replace(account="")
        if entry.outgrew_its_fit:
            self._outgrown += entry.part != "step"
            self._outgrown_hours += _node_hours(entry)
        if not _has_started(entry):  # a place that is taken over twice counts once, when its job starts
            return
        if entry.waited_before:
            self._taken_over.append(entry.waited_before)
        if entry.outgrew_its_fit:
            self._wasted += entry.queue_seconds + entry.run_seconds
        else:
            waited = entry.waited_before + entry.queue_seconds
            self._waits[job, bool(entry.is_fitted), bool(entry.has_raced)].append(waited)

    def totals(self) -> Totals:
        """A job that had both options counts for fit-time against one that only raced, and so on."""
        fitted = {key: (key[0], False, key[2]) for key in self._waits if key[1]}
        raced = {key: (key[0], key[1], False) for key in self._waits if key[2]}
        fit_time = self._against(fitted)
        if fit_time["seconds"] is not None:  # work that ran twice has waited twice
            fit_time["seconds"] -= round(self._wasted)
        outgrown = {"outgrown": self._outgrown, "outgrown_node_hours": round(self._outgrown_hours, 3)}
        return {
            "keep-place": {"attempts": len(self._taken_over), "seconds": round(sum(self._taken_over))},
            "fit-time": {**fit_time, "attempts": fit_time["attempts"] + self._outgrown, **outgrown},
            "profiles": self._against(raced),
        }

    def _against(self, without: dict[tuple[Source, bool, bool], tuple[Source, bool, bool]]) -> Totals:
        """`seconds` is None if none of these jobs has run without the option."""
        saved = [
            median(self._waits[other]) * len(self._waits[key]) - sum(self._waits[key])
            for key, other in without.items()
            if other in self._waits
        ]
        attempts = sum(len(self._waits[key]) for key in without)
        return {"attempts": attempts, "seconds": round(sum(saved)) if saved else None}


class Oversized:
    """Finds the jobs that ask for far more than they use. Large requests wait longest in the queue.

    For each job's name and request, it keeps the most that a passing run has used.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, entry: Entry) -> None:
        usage, seconds = entry.usage, entry.held_seconds if entry.part else entry.run_seconds
        if not usage or entry.verdict is not Verdict.SUCCESS or (entry.part and not seconds):
            return
        job = f"{entry.job.repository} {entry.job.name}".strip()
        cpus = usage["cpu_seconds"] / max(seconds, 1) if "cpu_seconds" in usage else None
        for resource, asked, used in (
            ("time", 0 if entry.has_fit_time else usage.get("time_limit_seconds"), seconds),
            ("memory", usage.get("memory_bytes"), usage.get("peak_memory_bytes")),
            ("cpus", usage.get("cpus"), cpus),
        ):
            if asked and used is not None:
                seen = self._seen[job, resource, asked]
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
