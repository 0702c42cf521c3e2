"""fit-time's rule: from what a job's earlier runs needed, the time limit to ask for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..util.clock import format_duration

REMEMBERED_RUNS = 10
_MARGIN, _WIDE_MARGIN = 1.5, 2
_ENOUGH_PASSES = 3
"""With fewer, the margin is the wide one."""
_LEAST_MARGIN = 30
_WORTH_THE_RISK = 0.8
"""A limit above this share of `time` would gain little, and could still make the work run twice."""


class Need(NamedTuple):
    """What one run has shown."""

    seconds: float
    """How long it took to pass, or else the fitted limit that it met."""
    outgrew: bool = False
    left_running: bool = False
    """A step of its allocation left a process running, which nodes that replace those would lack."""


class Fit(NamedTuple):
    key: str = ""
    """Under which the job's needs are kept. Empty without fit-time."""
    seconds: int = 0
    """Zero for the whole of `time`."""
    reason: str = ""


def whole_time(key: str, ceiling: int, why: str) -> Fit:
    return Fit(key, 0, f"fit-time asked for the whole {format_duration(ceiling)}, since {why}.")


def fitted(key: str, needs: Sequence[Need], ceiling: int, reserve: int = 0, least: int = 0) -> Fit:
    """`reserve` is the time before the limit in which the command cannot work. `least` is --time-min."""
    passes = [need.seconds for need in needs if not need.outgrew]
    if any(need.left_running for need in needs):
        return whole_time(key, ceiling, "an earlier run left a process running between its steps")
    if not passes:
        return whole_time(key, ceiling, "it knows no earlier pass of this job on such nodes")
    longest, met = max(passes), max((need.seconds for need in needs if need.outgrew), default=0)
    margin = _MARGIN if len(passes) >= _ENOUGH_PASSES else _WIDE_MARGIN
    wanted = max(longest * margin, longest + _LEAST_MARGIN) + reserve
    which = f"the longest of its last {len(passes)} passes" if len(passes) > 1 else "its last pass"
    why = f"{which} took {format_duration(longest)}"
    if met * _WIDE_MARGIN > wanted:  # the pass after it may have found half of the work done
        wanted, why = met * _WIDE_MARGIN, f"an earlier run needed more than {format_duration(met)}"
    seconds = math.ceil(max(wanted, least) / 60) * 60  # Slurm counts in minutes
    if seconds > ceiling * _WORTH_THE_RISK:
        return whole_time(key, ceiling, why)
    asked = f"{format_duration(seconds)} of {format_duration(ceiling)}"
    return Fit(key, seconds, f"fit-time asked for {asked}, since {why}.")
