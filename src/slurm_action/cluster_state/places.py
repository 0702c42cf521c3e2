"""Who holds each of this user's places in the queue, for keep-place.

A place has a file for each run that has held it, KEY-PLACE.TURN.json, and the highest turn counts. Each
turn can be created once, so of two runs that race for a place exactly one gets it.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..util import files
from .store import CLOCK_SKEW, Store, is_number

_FILE = r"(\w+-\w+)\.([0-9]{1,4})\.json"


class Holder(NamedTuple):
    """One run's turn at a place."""

    step: str
    request: str
    """Digests of the workflow's step, and of the request."""
    time_limit: str
    folder: str
    """The job's working directory while this run holds it. Slurm shows it, and so the job is found."""
    lease: str
    """The file that the run renews in its job folder."""
    keep: float
    patience: float
    """Seconds with no sign of life after which the run counts as killed."""
    queued_at: float
    seen_at: float = 0
    """When the run last showed that it lives, or gave the place up."""
    host: str = ""
    processes: Sequence[tuple[int, str]] = ()
    """Those of `host` that drive the run, each with its id and its start."""
    is_launched: bool = False
    """The launcher is among them, so the run is over once they are gone."""
    is_given_up: bool = False


class Place(NamedTuple):
    name: str
    holders: Sequence[Holder | None]
    """By their turns. None for a file that is being written, or is damaged."""

    @property
    def holder(self) -> Holder | None:
        return self.holders[-1]

    @property
    def folders(self) -> list[str]:
        """The job has one of these, as a run may have died before it had told Slurm."""
        return [each.folder for each in self.holders if each and each.folder]


class Places:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, prefix: str = "") -> list[Place]:
        """Those whose names begin so, which a key does."""
        turns: dict[str, int] = defaultdict(int)
        for file in self._store.names(self._folder):
            if (found := re.fullmatch(_FILE, file)) and file.startswith(prefix):
                turns[found[1]] = max(turns[found[1]], int(found[2]) + 1)
        if not (turns and self._is_private()):
            return []
        return [self._place(name, count) for name, count in turns.items()]

    def _place(self, name: str, turns: int) -> Place:
        """A run that was killed while it wrote its turn has left the place as it found it."""
        holders = [self._holder(name, turn) for turn in range(turns)]
        before = next(filter(None, reversed(holders)), None)
        if before and not holders[-1] and self._age(self._path(name, turns - 1)) > CLOCK_SKEW:
            holders[-1] = before._replace(folder="", is_given_up=True)
        return Place(name, holders)

    def _age(self, path: Path) -> float:
        try:
            return self._store.in_time(lambda: self._store.clock.time() - path.stat().st_mtime, 0.0)
        except OSError:
            return 0

    def add(self, key: str, holder: Holder) -> None:
        self.take(Place(f"{key}-{files.token()}", ()), holder)

    def take(self, place: Place, holder: Holder) -> Place | None:
        """None if another run was quicker."""
        path = self._path(place.name, len(place.holders))
        if self._is_private() and self._store.create(path, holder._asdict()):
            return place._replace(holders=[*place.holders, holder])
        return None

    def rewrite(self, place: Place, holder: Holder) -> bool:
        """Only for the run whose turn is the last of `place`."""
        return self._store.write(self._path(place.name, len(place.holders) - 1), holder._asdict())

    def remove(self, place: Place) -> None:
        """The last turn goes last, or an earlier holder would seem to have the place again."""
        self._store.remove(*(self._path(place.name, turn) for turn in range(len(place.holders))))

    @property
    def _folder(self) -> Path:
        return files.own_folder_name(self._store.folder("places"))

    def _path(self, name: str, turn: int) -> Path:
        return self._folder / f"{name}.{turn}.json"

    def _is_private(self) -> bool:
        """Whoever could write there could have this user's jobs cancelled, or given to another branch."""
        parent = self._folder.parent

        def make() -> bool:
            files.make_shared_folder(parent)
            return bool(files.own_folder_in(parent))

        try:
            return self._store.in_time(make, False)
        except OSError as error:
            self._store.cannot_write(error if error.strerror else OSError(0, f"{error} is not private"))
            return False

    def _holder(self, name: str, turn: int) -> Holder | None:
        path = self._path(name, turn)
        if self._store.in_time(lambda: not files.peek(path, limit=1), True):
            return None
        record = self._store.read(path) or {}
        try:
            holder = Holder(**{key: record[key] for key in Holder._fields})
            pids = [pid for pid, _ in holder.processes if isinstance(pid, int) and 0 < pid < 1 << 31]
            texts = os.fsencode(
                "".join([holder.step, holder.request, holder.time_limit, holder.folder, holder.lease])
            )
        except (KeyError, TypeError, ValueError):
            return None
        numbers = holder.queued_at, holder.seen_at, holder.patience, holder.keep
        is_whole = 0 < len(pids) == len(holder.processes) and b"\0" not in texts
        return holder if is_whole and all(is_number(each, 1e11) for each in numbers) else None
