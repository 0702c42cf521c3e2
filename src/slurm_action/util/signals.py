"""Turns a signal into one exception in the main thread, so that even a blocked call gives way.

A run keeps its progress on disk, so it can be stopped at any line.
"""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

from .errors import Detached, Interrupted

_armed = False
_is_insisting = False


def arm(only_int_cancels: bool = False) -> None:
    """From now on the first INT, TERM, QUIT or HUP raises Interrupted.

    On a login node that is reached over SSH, all but INT mean that the node is going, not the run.
    """
    global _armed, _is_insisting
    _armed, _is_insisting = True, False

    def on_signal(number: int, frame: FrameType | None) -> None:
        leaves = number == signal.SIGUSR1 or (only_int_cancels and number != signal.SIGINT)
        if _armed and not _is_in_hook(frame):
            disarm()
            raise Detached if leaves else Interrupted
        if _armed and not _is_insisting:
            _insist(detach if leaves else interrupt)

    sys.unraisablehook = _raise_again
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1):
        signal.signal(number, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup is respected
        signal.signal(signal.SIGHUP, on_signal)


def _raise_again(dropped: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised in a finalizer, and the cancel would go with it."""
    if isinstance(dropped.exc_value, (Interrupted, Detached)):
        _insist(detach if isinstance(dropped.exc_value, Detached) else interrupt)
    else:
        sys.__unraisablehook__(dropped)


def _insist(send: Callable[[], None]) -> None:
    """Sends the signal again and again, until its exception has been raised."""
    global _armed, _is_insisting

    def keep_sending() -> None:
        while _armed:
            send()
            time.sleep(0.01)

    _is_insisting = _armed = True
    threading.Thread(target=keep_sending, daemon=True).start()


def _is_in_hook(frame: FrameType | None) -> bool:
    """An exception from `_raise_again` itself would be dropped for good."""
    while frame and frame.f_code is not _raise_again.__code__:
        frame = frame.f_back
    return frame is not None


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
