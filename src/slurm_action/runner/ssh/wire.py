"""What the login node says to the CI runner: one JSON list on a line, and after a `log` its bytes.

The other way go one line of JSON, the order, then empty lines as a heartbeat, and perhaps `cancel`.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...jobdir.formats import Json
from ...model.world import Console, PassingOn, Position, World
from ...util import signals
from ...util.errors import WITH_A_VERDICT, Unavailable
from .copy import Remote
from .link import BEGIN, Broken, Link

_STDOUT = 1
_ERRORS = {kind.verdict: kind for kind in WITH_A_VERDICT}


class Order(NamedTuple):
    """The request. The same one is sent again after a break, so it does not matter which got through."""

    plan: Json
    variables: Json
    home: str
    subcommand: Sequence[Any] = ()
    """Its parsed arguments, if it is to run in place of the plan."""
    removed: tuple[str, Sequence[str]] | None = None
    """A folder, and the names to remove from it, in place of running the plan."""
    removes_whole: bool = False
    """A folder among those goes with all that it holds."""
    shown: Sequence[Position] = ()
    cancel: bool = False
    can_submit: bool = True
    wants_files: bool = True
    wants_folders: bool = False
    tools: Mapping[str, str] = {}
    """Programs that the step calls, each with the runner's file, which the cluster must have too."""
    abandoned: Sequence[str] = ()
    """The folders of steps that have lost their runners, and are to end."""
    certificate_ends: float | None = None
    """For `doctor`: when the certificate of this login ends, in seconds since 1970."""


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


class Exchange:
    """The CI runner's end: sends one order, keeps up a heartbeat, and prints what comes back."""

    def __init__(self, link: Link, remote: Remote, order: Order, world: World) -> None:
        self._link, self._world = link, world
        self._server = link.start([*remote.program, "serve"])
        self._frames = Frames()
        self._cancel = threading.Event()
        self.drove = False
        """The login node took the run in hand, and so renewed its lease."""
        self.shown: dict[int | None, Position] = {}
        """How far each task's output has been printed."""
        self._began = time.monotonic()
        line = json.dumps(order).encode() + b"\n"
        threading.Thread(target=self._speak, args=(line,), daemon=True).start()

    def _speak(self, request: bytes) -> None:
        """From a thread, so that a slow console does not pass for a vanished runner."""
        pipe = self._server.stdin
        assert pipe
        with contextlib.suppress(OSError, ValueError):
            while request:
                request = request[pipe.write(request) :]
            while True:
                pipe.write(b"cancel\n" if self._cancel.wait(1) else b"\n")
                time.sleep(0.2)

    def made_progress(self, orphan_timeout: float) -> bool:
        """Not if the login node took the run in hand only to fail at once, as it may do every time."""
        lasted = time.monotonic() - self._began >= min(30, orphan_timeout / 2)
        return self.drove and (lasted or bool(self.shown))

    def cancel(self) -> None:
        self._cancel.set()

    def answer(self, timeout: float | None = None) -> Answer:
        """The exit code is part of the answer, so a job's 255 is never taken for ssh's."""
        assert self._server.stdout
        stream = self._server.stdout.fileno()
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            while frame := self._frames.take():
                (kind, *values), data = frame
                if kind == "end":
                    return Answer(*values[0])
                self._show(kind, values, data)
            left = None if deadline is None else deadline - time.monotonic()
            if (left is not None and left <= 0) or not select.select([stream], [], [], left)[0]:
                raise Broken("no answer in time")
            if not (piece := os.read(stream, 1 << 20)):
                raise self._failure()
            self._frames.feed(piece)

    def _show(self, kind: str, values: list[Any], data: bytes) -> None:
        if kind == "raise":
            raise _ERRORS[values[0]](values[1])
        if kind == "log":
            position = Position(*values) if values else None
            if position:
                self.shown[position.shard] = position
            self._world.console.log(data, position)
        elif kind == "driving":
            self.drove = True
        elif not kind.startswith("_") and hasattr(Console, kind):
            getattr(self._world if kind == "mask" else self._world.console, kind)(*values)

    def _failure(self) -> Exception:
        if self._server.wait() in (1, 2, 126, 127):
            return Unavailable(f"slurm-action failed on {self._link.host}: {self._link.said()}")
        return Broken("the connection was lost")
