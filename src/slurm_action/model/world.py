"""A process's surroundings. Its words go to a terminal or GitHub (github/console.py), or over SSH."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

from ..util.clock import Clock
from ..util.redact import Redactor


class Position(NamedTuple):
    """A place in a task's output, which is its attempts' logs, one after another."""

    attempt: int = 1
    offset: int = 0
    shard: int | None = None


class Console(Protocol):
    def log(self, data: bytes, position: Position | None) -> None:
        """A job's own bytes, which end at this position. That of a step's allocation is not kept."""

    def result(self, text: str) -> None:
        """What a subcommand was asked for."""

    def mask(self, value: str) -> None:
        """The job has declared a secret."""

    def job_id(self, job_id: str) -> None: ...
    def say(self, text: str) -> None: ...
    def notice(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def quote(self, title: str, text: str) -> None: ...


@dataclass
class World:
    """What a process has of its surroundings. The simulator has its own."""

    env: dict[str, str]
    console: Console
    redactor: Redactor
    clock: Clock
    machine: Mapping[str, str] = field(default_factory=dict)
    """The variables that this machine had before the workflow set any, where they are known."""

    def mask(self, value: str) -> None:
        """A job has declared a secret."""
        self.redactor.mask(value)
        self.console.mask(value)


class PassingOn(ABC):
    """A console that hands each call, by its name, to another."""

    @abstractmethod
    def pass_on(self, method: str, *values: Any) -> None: ...

    def __getattr__(self, method: str) -> Callable[..., None]:
        return partial(self.pass_on, method)


@dataclass
class ShardConsole(PassingOn):
    """Puts a shard's number before all that is said about it."""

    _console: Console
    _shard: int

    def pass_on(self, method: str, *values: Any) -> None:
        label = [f"Shard {self._shard}: {values[0]}"] if method in ("say", "notice", "warn", "quote") else []
        getattr(self._console, method)(*label, *values[len(label) :])


@contextlib.contextmanager
def guard(console: Console, what: str) -> Iterator[None]:
    """For work that follows a verdict, where whatever goes wrong costs only a warning."""
    try:
        yield
    except Exception as error:
        why = "this process ran out of memory" if isinstance(error, MemoryError) else str(error).rstrip(".")
        console.warn(f"Could not {what}: {why or type(error).__name__}. The verdict stands.")
