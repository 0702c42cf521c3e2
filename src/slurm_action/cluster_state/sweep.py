"""Once a week, one job removes the shared state that has outlived its use.

A matrix's jobs end together, and each would list and remove the same files. The lock leaves that to one.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..util import dependencies, files
from ..util.errors import NoIndex, Rejected
from ..util.files import file_mode
from .store import CLOCK_SKEW, DAY, KEPT_DAYS, Store, is_number

_EVERY = 7 * DAY
_KINDS = ("history", "passes", "outages", "quarantine")


def sweep(store: Store) -> None:
    """Without filelock, or where locks do not work, it goes on unlocked: a second sweep does no harm."""
    note, now = store.folder("swept.json"), store.clock.time()

    def is_due() -> bool:
        at = (store.read(note) or {}).get("at", 0)
        return not (is_number(at, now + CLOCK_SKEW) and now - at < _EVERY)

    if not (is_due() and store.in_time(lambda: os.access(note.parent, os.W_OK), False)):
        return
    if store.in_time(lambda: next(_old_files(store), None), None):
        with contextlib.suppress(NoIndex, Rejected):
            dependencies.need("filelock")

    def work() -> None:
        with lock(store) as problem:
            if not isinstance(problem, TimeoutError) and is_due() and store.write(note, {"at": now}):
                for path in _old_files(store):
                    with contextlib.suppress(OSError):  # it may be another user's
                        path.unlink()

    store.in_time(work, None)


def _old_files(store: Store) -> Iterator[Path]:
    """Also what a killed writer left, and what was set aside as damaged. A record goes when it expires."""
    for folder in map(store.folder, _KINDS):
        for path in (folder / name for name in files.names_in(folder)):
            with contextlib.suppress(OSError):
                expires_itself = path.suffix == ".json" and folder.name != "passes"
                if not expires_itself and store.clock.time() - path.lstat().st_mtime > KEPT_DAYS * DAY:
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
