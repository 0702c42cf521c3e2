"""Turns a signal into one exception in the main thread, so that even a blocked call gives way.

A run keeps its progress on disk, so it can be stopped at any line.
"""

from __future__ import annotations

import signal
import threading

from .errors import Detached, Interrupted

_armed = False


def _on_signal(number: int, _frame: object) -> None:
    if _armed:
        disarm()
        raise Detached if number == signal.SIGUSR1 else Interrupted


def arm(hangup_cancels: bool = True) -> None:
    """From now on the first INT, TERM, QUIT or HUP raises Interrupted."""
    global _armed
    _armed = True
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1):
        signal.signal(number, _on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup is respected
        signal.signal(signal.SIGHUP, _on_signal if hangup_cancels else lambda *_: detach())


def disarm() -> None:
    """The verdict is in, and reporting it is quick: let it finish."""
    global _armed
    _armed = False


def _send(number: int) -> None:
    main = threading.main_thread().ident
    if _armed and main:
        signal.pthread_kill(main, number)


def interrupt() -> None:
    """From any thread: raise Interrupted in the main one."""
    _send(signal.SIGTERM)


def detach() -> None:
    """From any thread: raise Detached in the main one."""
    _send(signal.SIGUSR1)
