"""When the node watches a command, and how much of the time limit it keeps for teardown."""

from __future__ import annotations

import math
from collections.abc import Mapping

from . import values
from .plan import Plan, Role

MARGIN = 5
"""Seconds after teardown's own, in which one that hangs is killed and the job's record is finished."""


def is_watched(plan: Plan) -> bool:
    """An allocation has no command. It only hands these options to its steps."""
    return plan.role is not Role.ALLOCATION and bool(plan.options.teardown or plan.options.silence_timeout)


def reserve(plan: Plan, env: Mapping[str, str]) -> int:
    """Seconds, and at most half of the limit. The node halves a limit that is not known here."""
    if not (is_watched(plan) and plan.options.teardown and plan.on_cluster):
        return 0
    wanted = math.ceil(plan.options.teardown_timeout) + MARGIN
    limit = values.slurm_seconds(plan.request.value("time", env))
    return min(wanted, math.ceil(limit / 60) * 30) if limit else wanted  # Slurm rounds up to minutes
