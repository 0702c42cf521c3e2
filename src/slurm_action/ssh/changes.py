"""Keeps the two copies of the workspace in step between an allocation's steps.

Only what has changed on the runner is sent again. A whole copy would undo a step's `rm` or `chmod`.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..engine.calls import persist_now
from ..jobdir.folder import JobFolder
from ..util.clock import Clock
from .copy import place_inside

_FILE = "sent.json"
_DEEPEST, _MOST_FOLDERS = 4, 2000

Stamps = dict[str, list[int]]


class Changes:
    """The runner's workspace, against what the cluster has been given."""

    def __init__(self, allocation: JobFolder, workspace: Path, private: Sequence[Path], clock: Clock) -> None:
        self._allocation, self._workspace, self._clock = allocation, workspace, clock
        self._private = {os.path.realpath(path) for path in private}

    def look(self) -> Stamps:
        def raise_if_away(error: OSError) -> None:
            """Or else a step would run without the changes, as if there were none."""
            if error.errno == errno.ESTALE or error.filename == str(self._workspace):
                raise error

        stamps = {}
        for parent, folders, names in os.walk(self._workspace, onerror=raise_if_away):
            folders[:] = [n for n in folders if n != ".ssh" and f"{parent}/{n}" not in self._private]
            stamps.update(self._stamps(f"{parent}/{name}" for name in (*folders, *names)))
        return stamps

    def unsent(self, now: Stamps) -> list[str]:
        sent = self._sent()
        return [name for name, stamp in now.items() if sent.get(name) != stamp]

    def note_sent(self, stamps: Stamps) -> None:
        """It waits for a full disk. Without the note, the next step would overwrite what this one makes."""
        persist_now(self._clock, self._allocation, lambda: self._allocation.save(_FILE, {"stamps": stamps}))

    def note_arrived(self, paths: Iterable[Path]) -> None:
        """What came from the cluster is not sent back."""
        places = {each for path in paths for each in (path, *path.parents) if self._workspace in each.parents}
        if places:
            self.note_sent({**self._sent(), **self._stamps(map(str, places))})

    def make_folders(self, names: Iterable[str]) -> None:
        """GitHub enters a step's working-directory on the runner, so it has to exist there too."""
        made = []
        for name in names:
            if place := place_inside(self._workspace / name, self._workspace):
                with contextlib.suppress(OSError):
                    place.mkdir()
                    made.append(place)
        self.note_arrived(made)

    def _sent(self) -> Stamps:
        return dict(self._allocation.load(_FILE)["stamps"]) if self._allocation.has(_FILE) else {}

    def _stamps(self, paths: Iterable[str]) -> Stamps:
        stamps, start = {}, len(os.path.join(self._workspace, ""))
        for path in paths:
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                is_folder = stat.S_ISDIR(found.st_mode)
                stamps[path[start:]] = [
                    found.st_mode,
                    *(() if is_folder else (found.st_mtime_ns, found.st_size)),
                ]
        return stamps


def folders_in(workspace: Path) -> list[str]:
    """On the cluster: the workspace's upper folders, the shallowest first."""
    found: list[str] = []
    level = [""]
    for _ in range(_DEEPEST):
        parents, level = level, []
        for parent in parents:
            with contextlib.suppress(OSError), os.scandir(workspace / parent) as entries:
                names = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
                level += [os.path.join(parent, name) for name in names if name != ".git"]
            if len(found) + len(level) >= _MOST_FOLDERS:
                return [*found, *level][:_MOST_FOLDERS]
        found += level
    return found
