"""Reads the value of --array as Slurm does, such as 1,3,10-20:5%2."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..model.options import MOST_SHARDS
from ..util.errors import Rejected

_NUMBER = "([0-9]{1,9})"


class Array(NamedTuple):
    indices: list[int]
    step: int
    """For SLURM_ARRAY_TASK_STEP. Slurm takes the first step that is written, whatever the rest are."""
    at_once: int
    """The number after %, or 0 for no limit."""


def read(text: str) -> Array:
    listed, has_limit, limit = re.sub(r"[\[\]\s]", "", text).partition("%")
    ranges = [re.fullmatch(f"{_NUMBER}(?:-{_NUMBER}(?::{_NUMBER})?)?", part) for part in listed.split(",")]
    indices: set[int] = set()
    for found in ranges:
        first, last, step = (
            (int(found[1]), int(found[2] or found[1]), int(found[3] or 1)) if found else (1, 0, 0)
        )
        if last < first or not step or (has_limit and not re.fullmatch(_NUMBER, limit)):
            raise Rejected(
                f"Bad value '{text[:80]}' for --array: write it as in 1-8, 0,5,7, 0-15:4 or 1-100%10."
            )
        indices.update(range(first, last + 1, step)[: MOST_SHARDS + 1])
        if len(indices) > MOST_SHARDS:
            raise Rejected(f"--array has over {MOST_SHARDS:,} indices. Give each index more of the work.")
    steps = [int(found[3]) for found in ranges if found and found[3]]
    return Array(sorted(indices), steps[0] if steps else 1, min(int(limit or 0), MOST_SHARDS))
