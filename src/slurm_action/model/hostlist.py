"""Slurm's host ranges, such as gpu[01-04,07],login1."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

MOST_HOSTS = 100_000
_LONGEST_NAME = 255


def is_node_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and bool(re.fullmatch(r"\w[\w.-]*", text, re.ASCII))


def expand(text: str) -> tuple[str, ...]:
    """The plain names, or none at all if the text is not a host list of a sane size."""
    names: list[str] = []
    for host in re.findall(r"(?:[^,\[]|\[[^\[\]]*\]?)+", text):
        pieces = re.split(r"\[([^\[\]]*)\]", host)
        if len(pieces) > 11:
            return ()
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        size = math.prod(map(len, choices))
        if not size or len(names) + size > MOST_HOSTS or not is_node_name("".join(c[0] for c in choices)):
            return ()
        names += map("".join, itertools.product(*choices))
    return tuple(names)


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if not match:
            return []
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        if not span or len(numbers) + len(span) > MOST_HOSTS:
            return []
        numbers += (str(number).zfill(len(match[1])) for number in span)
    return numbers


def in_brief(nodes: Sequence[str]) -> str:
    """For a message, which must stay short however large the job."""
    return ", ".join(nodes[:6]) + (f" and {len(nodes) - 6} more" if len(nodes) > 6 else "")
