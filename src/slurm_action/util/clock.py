"""Time: the clock that is passed around, pauses that grow, and durations as people write them."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Sequence

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([dhms])\s*"
_LONGEST = 3650 * 86400


class Clock:
    def time(self) -> float:
        """Seconds since the epoch, for what other processes will read."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def pause_before(retry: int, longest: float = 60) -> float:
    """2 s before the first retry, then doubling. Jitter only shortens, so it survives at the cap."""
    return min(2.0 ** min(retry, 10), longest) * random.uniform(0.75, 1)


def parse_duration(text: str) -> float:
    if text == "0":
        return 0
    if not re.fullmatch(f"(?:{_PART})+", text.lower()):
        raise ValueError("write a duration with its unit, such as 30s, 20m or 1h30m")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text.lower()))
    if seconds > _LONGEST:
        raise ValueError("write a duration of ten years at most")
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units, such as 1h30m."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def format_moment(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(epoch))


def median(seconds: Sequence[float]) -> float:
    """The module statistics has this too, but every run would pay for importing it."""
    ordered = sorted(seconds)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
