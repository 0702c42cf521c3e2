"""The CI runner's side of one request: sends it, keeps up a heartbeat, and prints what comes back."""

from __future__ import annotations

import contextlib
import json
import os
import select
import threading
import time
from typing import Any

from ...model.world import Position, World
from ...util.errors import WITH_A_VERDICT, Unavailable
from . import wire
from .copy import Remote
from .link import Broken, Link
from .wire import Answer, Order

_ERRORS = {kind.verdict: kind for kind in WITH_A_VERDICT}


class Exchange:
    def __init__(self, link: Link, remote: Remote, order: Order, world: World) -> None:
        self._link, self._world = link, world
        self._server = link.start([*remote.program, "serve"])
        self._frames = wire.Frames()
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
        elif kind in wire.RELAYED:
            getattr(self._world if kind == "mask" else self._world.console, kind)(*values)

    def _failure(self) -> Exception:
        if self._server.wait() in (1, 2, 126, 127):
            return Unavailable(f"slurm-action failed on {self._link.host}: {self._link.said()}")
        return Broken("the connection was lost")
