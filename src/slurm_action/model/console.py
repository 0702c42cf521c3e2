"""Where a run's words go: to a terminal or GitHub (github/console.py), or over SSH (ssh/wire.py)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, Protocol


class Position(NamedTuple):
    """A place in a task's output, which is its attempts' logs, one after another."""

    attempt: int = 1
    offset: int = 0
    shard: int | None = None


class Console(Protocol):
    def log(self, data: bytes, position: Position | None) -> None:
        """A job's own bytes, which end at this position. That of a step's allocation is not kept."""

    def say(self, text: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def quote(self, title: str, text: str) -> None: ...

    def result(self, text: str) -> None:
        """What a subcommand was asked for."""

    def mask(self, value: str) -> None:
        """The job has declared a secret."""

    def job_id(self, job_id: str) -> None:
        """A job has been submitted."""


class ShardConsole:
    """Puts a shard's number before all that is said about it."""

    def __init__(self, console: Console, shard: int) -> None:
        self._console, self._label = console, f"Shard {shard}:"

    def say(self, text: str) -> None:
        self._console.say(f"{self._label} {text}")

    def notice(self, text: str) -> None:
        self._console.notice(f"{self._label} {text}")

    def warn(self, text: str) -> None:
        self._console.warn(f"{self._label} {text}")

    def quote(self, title: str, text: str) -> None:
        self._console.quote(f"{self._label} {title}", text)

    def log(self, data: bytes, position: Position | None) -> None:
        self._console.log(data, position)

    def result(self, text: str) -> None:
        self._console.result(text)

    def mask(self, value: str) -> None:
        self._console.mask(value)

    def job_id(self, job_id: str) -> None:
        self._console.job_id(job_id)


@contextlib.contextmanager
def guard(console: Console, what: str) -> Iterator[None]:
    """For work that follows a verdict, where whatever goes wrong costs only a warning."""
    try:
        yield
    except Exception as error:
        why = "this process ran out of memory" if isinstance(error, MemoryError) else str(error).rstrip(".")
        console.warn(f"Could not {what}: {why or type(error).__name__}. The verdict stands.")
