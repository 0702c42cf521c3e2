"""Once a week, one job removes the shared state that has outlived its use.

A matrix's jobs end together, and each would list and remove the same files. The lock leaves that to one.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..util import dependencies, files
from ..util.errors import NoIndex, Rejected
from ..util.files import file_mode
from . import history
from .store import CLOCK_SKEW, DAY, KEPT_DAYS, Store, is_number

_EVERY = 7 * DAY


def sweep(store: Store) -> None:
    """Without filelock, or where locks do not work, it goes on unlocked: a second sweep does no harm."""
    note, now = store.folder("swept.json"), store.clock.time()

    def is_due() -> bool:
        at = (store.read(note) or {}).get("at", 0)
        return not (is_number(at, now + CLOCK_SKEW) and now - at < _EVERY)

    if not (is_due() and store.in_time(lambda: os.access(note.parent, os.W_OK), False)):
        return
    if old_history := history.expired(store):
        with contextlib.suppress(NoIndex, Rejected):
            dependencies.need("filelock")

    def work() -> None:
        """The next job goes on with history that is left when time is up. The rest waits for a week."""
        with lock(store) as problem:
            if not isinstance(problem, TimeoutError) and is_due():
                _remove(old_history)
                if store.write(note, {"at": now}):
                    _remove(_other_old_files(store))

    store.in_time(work, None)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # it may be another user's
            path.unlink()


def _other_old_files(store: Store) -> Iterator[Path]:
    """What no run has used for long, what a killed writer left, and what is damaged."""
    for pattern in ("passes/*.json", "times/*/*", "needs/*/*", "places/*/*", "*/*.damaged", "*/.*.tmp"):
        for path in store.folder("").glob(pattern):
            with contextlib.suppress(OSError):
                if store.clock.time() - path.lstat().st_mtime > KEPT_DAYS * DAY:
                    yield path


@contextlib.contextmanager
def lock(store: Store) -> Iterator[Exception | None]:
    """Yields why the lock was not taken: a TimeoutError if another process holds it."""
    path = store.folder("sweep.lock")
    with contextlib.ExitStack() as held:
        try:
            import filelock  # noqa: PLC0415 (it is installed only when there is something to remove)

            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
            files.open_regular(path).close()  # filelock truncates whatever it is given
            held.enter_context(filelock.FileLock(str(path), timeout=0))
            with contextlib.suppress(PermissionError):  # only its owner can open it to the group
                path.chmod(file_mode(path.parent))
        except (ImportError, NotImplementedError, OSError) as error:
            problem: Exception | None = error
        else:
            problem = None
        yield problem
