"""The few exceptions. Every other outcome is a value."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class Rejected(Exception):
    """Bad input. The message names the cause and the fix."""

    verdict = "rejected"


class Unavailable(Exception):
    """The cluster cannot be reached or used, through no fault of the input."""

    verdict = "infrastructure"


class NoIndex(Exception):
    """The runner's own dependencies could not be fetched."""

    verdict = "outage"


class Interrupted(BaseException):
    """The run is cancelled: end the job, then report."""

    verdict = "cancelled"

    def __str__(self) -> str:
        return "The run was cancelled."


class Detached(BaseException):
    """Another process carries this run on: leave the job alone, and go."""


WITH_A_VERDICT = (Rejected, Unavailable, NoIndex, Interrupted)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_spelling = {name.lower().replace("_", "-"): name for name in known}
    close = difflib.get_close_matches(word.lower().replace("_", "-"), by_spelling, 1, cutoff)
    return by_spelling[close[0]] if close else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    names = list(known)
    close = nearest(word, names, 0.6 if len(names) < 12 else 0)
    return f"Did you mean '{close}'?" if close else f"Choose from: {', '.join(names) or '(none)'}."
