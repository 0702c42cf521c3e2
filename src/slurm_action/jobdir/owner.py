"""Which process owns a job folder, and the lease by which it keeps the job alive.

The file driver.N with the highest N names the owner. Each N can be created once, so this needs no locks.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Collection
from pathlib import Path

from ..util import files, process, signals
from ..util.errors import Detached, Interrupted

_LOOK_EVERY = 2
_RENEW_EVERY = 10
GIVEN_UP_AFTER = 35
_MANY_NAMES = 100
_RELEASED = b"released"


class Owner:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._generation, self._next_check = 0, 0.0
        self._lease_seen: tuple[bytes, float] | None = None
        self._done = threading.Event()
        self._leases: list[Path] = []

    def take(self, force: bool = False, replaced: Collection[bytes] = ()) -> bool:
        """Becomes the owner unless one lives. One on another host counts until its lease stands still.

        `replaced` are processes that count no longer, as `predecessors` gives them for another folder.
        """
        latest, holder = self._last_owner()
        if not force and holder not in replaced and self._lives(holder):
            return False
        processes = process.self_and_launcher(os.environ)
        me = " ".join([this_host(), *(f"{pid} {started}" for pid, started in processes)])
        if not force and holder == me.encode():
            self._generation = latest  # a full disk may have no room for a second file
            return True
        if not files.create(self._folder / f"driver.{latest + 1}", me.encode()):
            return False
        self._generation = latest + 1
        return True

    def predecessors(self) -> set[bytes]:
        """The processes from which this one, or one before it, has taken the folder over."""
        earlier = {files.peek(self._folder / f"driver.{number}") for number in range(1, self._generation)}
        return earlier - {b"", _RELEASED}

    def is_free(self) -> bool:
        return not self._lives(self._last_owner()[1])

    def has_a_launcher(self) -> bool:
        """Whether the last owner's launcher lives on this host. It replaces an owner that was killed."""
        launchers = _processes_here(self._last_owner()[1])[1:]
        return any(process.started_at(pid) == started for pid, started in launchers)

    def _last_owner(self) -> tuple[int, bytes]:
        """The highest N, and what driver.N holds."""
        latest = _latest(files.names_in(self._folder))
        return latest, files.peek(self._folder / f"driver.{latest}") if latest else _RELEASED

    def _lives(self, holder: bytes) -> bool:
        if holder == _RELEASED:
            return False
        if processes := _processes_here(holder):
            pid, started = processes[0]
            return pid != os.getpid() and process.started_at(pid) == started
        lease, now = files.peek(self._folder / "lease"), time.monotonic()
        if self._lease_seen is None or self._lease_seen[0] != lease:
            self._lease_seen = lease, now
        return now - self._lease_seen[1] < GIVEN_UP_AFTER

    def check(self) -> None:
        """Raises if this run was taken over, or cancelled from outside."""
        if time.monotonic() < self._next_check:
            return
        names = files.names_in(self._folder)
        if _latest(names) > self._generation:
            raise Detached
        if "cancel" in names:
            raise Interrupted
        if len(names) > _MANY_NAMES:  # each of a thousand shards would list them all, three times
            self._next_check = time.monotonic() + 0.5

    def hold_lease(self, orphan_timeout: float, *also_of: Path) -> None:
        """Renews it from a thread, so that it outlasts a hung sbatch or a blocked console."""
        self._leases = [folder / "lease" for folder in (self._folder, *also_of)]
        self.renew_lease()
        every = min(_RENEW_EVERY, orphan_timeout / 5)
        threading.Thread(target=self._hold, args=(every,), daemon=True).start()

    def _hold(self, every: float) -> None:
        renewed = time.monotonic()
        while not self._done.wait(min(every, _LOOK_EVERY)):
            try:
                self.check()
            except Detached:  # unless this process has just passed the folder on
                return None if self._done.is_set() else signals.detach()
            except Interrupted:
                return signals.interrupt()
            if time.monotonic() - renewed >= every:
                self.renew_lease()
                renewed = time.monotonic()
        return None

    def renew_lease(self) -> None:
        for lease in self._leases:
            with contextlib.suppress(OSError):
                files.overwrite(lease, files.token().encode() + b"\n")

    def release(self) -> None:
        self._done.set()
        with contextlib.suppress(OSError):
            files.replace(self._folder / f"driver.{self._generation}", _RELEASED)


def is_owner_file(name: str) -> bool:
    return bool(re.fullmatch(r"driver\.[0-9]+", name))


def _latest(names: list[str]) -> int:
    return max((int(name.partition(".")[2]) for name in names if is_owner_file(name)), default=0)


def _processes_here(holder: bytes) -> list[tuple[int, str]]:
    """The owner and then its launcher, from `HOST PID STARTED [PID STARTED]`. Empty for another host."""
    host, *words = holder.decode(errors="replace").split(" ")
    pairs = zip(words[::2], words[1::2]) if host == this_host() else ()
    return [(int(pid), started) for pid, started in pairs if pid.isdecimal()]


def this_host() -> str:
    """Containers can share a host name, and not their pids."""
    try:
        return f"{os.uname().nodename}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return os.uname().nodename
