"""Measures how long the runner and a node take to see each other's writes.

Each side beats: several times a second it makes a numbered file, and appends a byte to its log. The
other side looks for the first file that is not there yet, reads the log, and times how long it takes
to see each of them change. So no clocks are compared, and the wait begins just as a cache has been
filled, which is the worst case. node/lag.sh is the node's half.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import shutil
import threading
import time
from pathlib import Path
from typing import Literal, NamedTuple

from ...node import SOURCES, assignments
from ...util import files

_TICK = 0.25


class Lag(NamedTuple):
    """Seconds until one side saw the other's writes. It stops waiting just above the limit."""

    new_file: int
    appended: int


class Finding(NamedTuple):
    outcome: Literal["fine", "too long", "not measured"]
    detail: str


class Measurement:
    """The runner's half. It works in a thread, while the caller runs `node_script` in a job."""

    def __init__(self, folder: Path, limit: float) -> None:
        self._folder, self._limit = folder, math.ceil(limit)
        self._job_has_ended = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._on_runner: Lag | None = None
        self._problem = ""
        self._beats = 0

    @property
    def node_script(self) -> str:
        settings = assignments(folder=self._folder, limit=self._limit, tick=_TICK)
        return "\n".join([*settings, SOURCES["lag.sh"]])

    def start(self) -> None:
        self._folder.mkdir()
        self._thread.start()

    def finish(self, job_log: str) -> Finding:
        """Call it when the job has ended."""
        self._job_has_ended.set()
        self._thread.join(self._limit + 5)
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._problem:
            return Finding("not measured", f"Not measured: {self._problem}.")
        if "lag: no answer" in job_log:
            detail = f"The node wrote a file, and saw no answer from the runner within {2 * self._limit} s."
            return Finding("too long", detail)
        printed = re.findall(r"lag: ([0-9]+) ([0-9]+)", job_log)
        on_node = Lag(*map(int, printed[-1])) if printed else None
        finding = describe(self._on_runner, on_node, self._limit)
        return finding or Finding("not measured", "Not measured: the job ended too early.")

    def _work(self) -> None:
        try:
            while not self._exists("node.1"):
                if self._job_has_ended.wait(_TICK):
                    return
            self._on_runner = self._measure()
            while not self._job_has_ended.is_set():  # the node may still be measuring
                self._beat()
        except OSError as error:
            self._problem = f"cannot write in {self._folder} ({error.strerror})"

    def _measure(self) -> Lag:
        missing = next(name for name in map("node.{}".format, itertools.count(1)) if not self._exists(name))
        log = files.peek(self._folder / "node.log")
        began, waited = time.monotonic(), 0
        new_file = appended = None
        while (new_file is None or appended is None) and waited <= self._limit:
            self._beat()
            waited = math.ceil(time.monotonic() - began)
            if new_file is None and self._exists(missing):
                new_file = waited
            if appended is None and len(files.peek(self._folder / "node.log")) > len(log):
                appended = waited
        return Lag(new_file or waited, appended or waited)

    def _beat(self) -> None:
        self._beats += 1
        with open(self._folder / "runner.log", "ab") as log:
            log.write(b".")
        files.create(self._folder / f"runner.{self._beats}", b"")
        time.sleep(_TICK)

    def _exists(self, name: str) -> bool:
        """As in a run, a miss is followed by a listing, which makes NFS look again."""
        for _ in range(2):
            with contextlib.suppress(OSError):
                return bool((self._folder / name).stat())
            files.names_in(self._folder)
        return False


def describe(on_runner: Lag | None, on_node: Lag | None, limit: int) -> Finding | None:
    """None unless both sides measured, or one of them found too long a lag."""
    sides = {"The runner sees the node's": on_runner, "The node sees the runner's": on_node}
    measured = {who: lag for who, lag in sides.items() if lag}
    is_fine = all(max(lag) <= limit for lag in measured.values())
    if is_fine and len(measured) < len(sides):
        return None

    def within(seconds: int) -> str:
        return f"within {max(1, seconds)} s" if seconds <= limit else f"after more than {limit} s"

    sentences = [
        f"{who} new files {within(lag.new_file)}, and appended bytes {within(lag.appended)}."
        for who, lag in measured.items()
    ]
    return Finding("fine" if is_fine else "too long", " ".join([*sentences, f"A run allows for {limit} s."]))
