"""Gives up on a state folder that hangs, as one does when its file server is away.

A system call on such a folder cannot time out. So it is made in a thread, which is left behind if it is late.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

SECONDS = 3
_WORKER = "deadline"
T = TypeVar("T")


class Deadline:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._worker: threading.Thread | None = None
        self._finished = threading.Event()
        self._finished.set()
        self._due = 0.0
        self._warned = False

    @property
    def in_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def run(self, work: Callable[[], T], otherwise: T, warn: Callable[[str], None]) -> T:
        """What `work` returns or raises, or `otherwise` if it is late.

        Until late work has finished, no more is started or waited for. So one hang costs one wait.
        """
        if self.in_worker:
            return work()
        if not self._wait(warn):
            return otherwise
        results: list[T] = []
        errors: list[BaseException] = []
        finished = threading.Event()

        def call() -> None:
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)
            finished.set()

        self._worker = threading.Thread(target=call, name=_WORKER, daemon=True)
        try:
            self._worker.start()
        except RuntimeError:  # the user is at their limit of processes
            return work()
        self._finished, self._due = finished, time.monotonic() + SECONDS
        if not self._wait(warn):
            return otherwise
        if errors:
            raise errors[0]
        return results[0]

    def _wait(self, warn: Callable[[str], None]) -> bool:
        if self._finished.wait(max(0, self._due - time.monotonic())):
            return True
        if not self._warned:
            self._warned = True
            warn(
                f"The state folder {self._root} has not answered for {SECONDS}s. Until it does, outages and "
                "quarantined nodes are neither read nor shared. Check its filesystem, or change state-dir."
            )
        return False


@functools.cache
def deadline_of(root: Path) -> Deadline:
    """One for each folder, so that the store and the job folders in it do not both wait for one hang."""
    return Deadline(root)


def has_left_a_thread_behind() -> bool:
    """The kernel may be unable to end such a thread, and then this process cannot exit either."""
    return any(thread.name == _WORKER for thread in threading.enumerate())
