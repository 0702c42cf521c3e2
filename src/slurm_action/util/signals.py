"""Turns a signal into one exception in the main thread, so that even a blocked call gives way.

A run keeps its progress on disk, so it can be stopped at any line.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

from .errors import Detached, Interrupted

_armed = False


def arm(only_int_cancels: bool = False) -> None:
    """From now on the first INT, TERM, QUIT or HUP raises Interrupted.

    On a login node that is reached over SSH, all but INT mean that the node is going, not the run.
    """
    global _armed
    _armed = True

    def on_signal(number: int, _frame: object) -> None:
        if _armed:
            disarm()
            leaves = number == signal.SIGUSR1 or (only_int_cancels and number != signal.SIGINT)
            raise Detached if leaves else Interrupted

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1):
        signal.signal(number, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup is respected
        signal.signal(signal.SIGHUP, on_signal)


def disarm() -> None:
    """The verdict is in, and reporting it is quick: let it finish."""
    global _armed
    _armed = False


@contextlib.contextmanager
def interrupt_held() -> Iterator[None]:
    """An `interrupt` that comes meanwhile is raised at the end."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(number: int) -> None:
    main = threading.main_thread().ident
    if _armed and main:
        signal.pthread_kill(main, number)


def interrupt() -> None:
    """From any thread: raise Interrupted in the main one."""
    _send(signal.SIGINT)


def detach() -> None:
    """From any thread: raise Detached in the main one."""
    _send(signal.SIGUSR1)
