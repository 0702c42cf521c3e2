"""What a job asked for, and what it used. The node reads the use from the cgroup of the job."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..util.clock import format_duration

Usage = dict[str, int]
"""Any of KEYS that is known. Memory and CPUs are those of the first node, and GPUs those of all."""
KEYS = ("time_limit_seconds", "gpus", "cpus", "cpu_seconds", "memory_bytes", "peak_memory_bytes")


def from_record(text: str) -> Usage:
    """The record's line `usage=cpus:4 cpu_seconds:12`."""
    return {key: int(value) for key, value in re.findall(r"(\w+):([0-9]{1,18})\b", text) if key in KEYS}


def describe(usage: Mapping[str, int], run_seconds: float, node_count: int) -> str:
    """Such as "It used 3m of 1h, 1.2 GB of 16 GB, and 3.1 of 8 CPUs." Empty if nothing is known."""
    parts = []
    if limit := usage.get("time_limit_seconds"):
        parts.append(f"{format_duration(run_seconds)} of {format_duration(limit)}")
    if peak := usage.get("peak_memory_bytes"):
        asked = usage.get("memory_bytes")
        parts.append(f"{format_bytes(peak)} of {format_bytes(asked) if asked else 'memory'}")
    if "cpu_seconds" in usage and usage.get("cpus") and run_seconds >= 1:
        parts.append(f"{usage['cpu_seconds'] / run_seconds:.1f} of {usage['cpus']} CPUs")
    where = " on its first node" if node_count > 1 and len(parts) > bool(limit) else ""
    return f"It used {', '.join(parts)}{where}." if parts else ""


def format_bytes(count: float) -> str:
    """In Slurm's units, where 1 GB is 1,024 MB."""
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.0f} MB"
