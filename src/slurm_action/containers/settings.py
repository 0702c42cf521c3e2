"""The sa_* settings of node/container.sh."""

from __future__ import annotations

import math
import re
from pathlib import Path

from ..model.plan import GITHUBS_BASH, Plan, Role
from . import images, mounts

_DEFAULT_SHELLS = (["bash", "-e", "{0}"], ["bash", "{0}"])
_LONGEST_STALL = 120
"""Seconds for which a pull may receive nothing."""


def is_used(plan: Plan) -> bool:
    """An allocation has no command. It only hands the option to its steps."""
    return bool(plan.options.container) and plan.role is not Role.ALLOCATION


def runtimes(plan: Plan) -> list[str]:
    """The node takes the first that it has."""
    if plan.options.container_runtime != "auto":
        return [plan.options.container_runtime]
    return images.read(plan.options.container, plan.submit_dir).runtimes


def _has_default_shell(plan: Plan) -> bool:
    if plan.role is Role.PLAIN_STEP:
        return plan.work.argv == GITHUBS_BASH.split()
    return plan.work.argv in _DEFAULT_SHELLS and not plan.options.shell


def for_node(plan: Plan, cache: Path) -> dict[str, object]:
    image = images.read(plan.options.container, plan.submit_dir)
    return {
        "runtimes": runtimes(plan),
        "image": image.path,
        "apptainer_source": image.for_apptainer,
        "pyxis_source": image.for_pyxis,
        "cached": "" if image.path else cache / image.cache_name,
        "longest_stall": math.ceil(plan.options.silence_timeout) or _LONGEST_STALL,
        "mounts": mounts.of_the_user(plan),
        "may_use_sh": _has_default_shell(plan),
        "has_pipe": bool(re.search(r"(?<![|>])\|(?!\|)", plan.work.text)),
    }
