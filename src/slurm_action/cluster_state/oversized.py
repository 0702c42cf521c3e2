"""Finds the jobs that ask for far more than they use. Large requests wait longest in the queue."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..model.verdict import Verdict
from .history import Entry

_FEWEST_RUNS = 3
_FACTOR = 4
_WORTH_SAYING = {"time": 1800, "memory": 4 << 30, "cpus": 3}
"""The least that has to go unused: seconds, bytes and CPUs."""
_MOST_ROWS = 10


class Oversized:
    """For each job's name and request, it keeps the most that a passing run has used."""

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
