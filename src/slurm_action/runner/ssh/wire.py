"""What the login node says to the CI runner: one JSON list on a line, and after a `log` its bytes.

The other way go one line of JSON, the order, then empty lines as a heartbeat, and perhaps `cancel`.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...jobdir.formats import Json
from ...model.world import PassingOn, Position
from ...util import signals

BEGIN = b"--- slurm-action begins ---\n"
"""Whatever comes before this is the login's banner."""
_STDOUT = 1
RELAYED = ("say", "notice", "warn", "quote", "result", "mask", "job_id")


class Order(NamedTuple):
    """The request. The same one is sent again after a break, so it does not matter which got through."""

    plan: Json
    variables: Json
    """From variables.pack."""
    home: str
    subcommand: Sequence[Any] = ()
    """Its parsed arguments, if it is to run in place of the plan."""
    removed: Sequence[str] = ()
    """Files to remove from the workspace, in place of running the plan."""
    shown: Sequence[Position] = ()
    cancel: bool = False
    can_submit: bool = True
    wants_files: bool = True
    wants_folders: bool = False


class Answer(NamedTuple):
    exit_code: int = 0
    """Of a subcommand."""
    result: Json = {}
    is_over: bool = True
    """False if the job is ready, and was left running."""
    has_outputs: bool = False
    folders: Sequence[str] = ()
    fetch: Sequence[str] = ()
    fetch_for_allocation: Sequence[str] = ()
    """These start from the allocation's working directory."""
    notes: Sequence[str] = ()


class Relay(PassingOn):
    """The login node's console: the CI runner's own does the printing."""

    def __init__(self) -> None:
        self._unsent = bytearray(b"\n" + BEGIN)
        os.set_blocking(_STDOUT, False)

    def send(self, *frame: object, data: bytes = b"") -> None:
        """A cancellation may cut the wait short. The rest of the frame then goes ahead of the next one."""
        self._unsent += json.dumps([len(data), *frame]).encode() + b"\n" + data
        try:
            while self._unsent:
                select.select([], [_STDOUT], [])
                with signals.interrupt_held(), contextlib.suppress(BlockingIOError):
                    del self._unsent[: os.write(_STDOUT, self._unsent)]
        except OSError:
            self._unsent.clear()
            signals.detach()

    def log(self, data: bytes, position: Position | None) -> None:
        self.send("log", *position or (), data=data)

    def pass_on(self, method: str, *values: Any) -> None:
        self.send(method, *values)


class Frames:
    """Gives only whole frames, so a break in the middle of one loses nothing that was shown."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._begun = False

    def feed(self, data: bytes) -> None:
        self._buffer += data
        if not self._begun and BEGIN in self._buffer:
            del self._buffer[: self._buffer.index(BEGIN) + len(BEGIN)]
            self._begun = True

    def take(self) -> tuple[list[Any], bytes] | None:
        while self._begun and (start := self._buffer.find(b"\n") + 1):
            try:
                size, *frame = json.loads(self._buffer[:start])
                end = start + int(size)
            except (ValueError, TypeError):  # a late banner, from something that the login left running
                del self._buffer[:start]
                continue
            if len(self._buffer) < end:
                break
            data = bytes(self._buffer[start:end])
            del self._buffer[:end]
            return frame, data
        return None
