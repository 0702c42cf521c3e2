"""Keeps the two copies of the workspace in step between a workflow job's steps.

Only what has changed on the runner is sent again, or removed. A whole copy would undo a step's `rm`.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...engine.calls import persist_now
from ...jobdir.folder import JobFolder
from ...jobdir.owner import is_owner_file
from ...util import files
from ...util.clock import Clock
from ...util.errors import Unavailable
from .copy import place_inside

_DEEPEST, _MOST_FOLDERS = 4, 2000

Stamps = dict[str, list[int]]


class Changes:
    """The runner's workspace, against what the cluster has been given."""

    def __init__(self, note: Path, workspace: Path, folder: JobFolder, clock: Clock) -> None:
        """`note` is the file that says what was given. `folder` is this run's."""
        self._note, self._workspace, self._folder, self._clock = note, workspace, folder, clock

    def look(self) -> Stamps:
        """All but .ssh and job folders, which hold secrets."""

        def raise_if_away(error: OSError) -> None:
            """Or else the cluster would lose a folder's files, as if they had been removed here."""
            if error.errno != errno.ENOENT or error.filename == str(self._workspace):
                raise error

        stamps: Stamps = {}
        for parent, folders, names in os.walk(self._workspace, onerror=raise_if_away):
            if "plan.json" in names and any(map(is_owner_file, names)):
                folders.clear()
                stamps.pop(os.path.relpath(parent, self._workspace), None)
                continue
            folders[:] = [name for name in folders if name != ".ssh"]
            stamps.update(self._stamps(f"{parent}/{name}" for name in (*folders, *names)))
        return stamps

    def sent(self) -> Stamps:
        try:
            return dict(json.loads(self._note.read_bytes())["stamps"])
        except FileNotFoundError:
            return {}

    def note_sent(self, stamps: Stamps) -> None:
        """It waits for a full disk. Without the note, the next step would overwrite what this one makes."""
        content = json.dumps({"version": 1, "stamps": stamps}).encode()
        persist_now(self._clock, self._folder, lambda: files.replace(self._note, content))

    def note_arrived(self, paths: Iterable[str | Path]) -> None:
        """What came from the cluster is not sent back."""
        places, top = set[str](), os.path.join(self._workspace, "")
        for path in map(str, paths):
            while path.startswith(top) and path != top and path not in places:
                places.add(path)
                path = os.path.dirname(path)
        if places:
            self.note_sent({**self.sent(), **self._stamps(places)})

    def make_folders(self, names: Iterable[str]) -> None:
        """GitHub enters a step's working-directory on the runner, so it has to exist there too."""
        made = []
        for name in names:
            if place := place_inside(self._workspace / name, self._workspace):
                with contextlib.suppress(OSError):
                    place.mkdir()
                    made.append(place)
        self.note_arrived(made)

    def _stamps(self, paths: Iterable[str]) -> Stamps:
        stamps, start = {}, len(os.path.join(self._workspace, ""))
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(path)
                is_folder = stat.S_ISDIR(found.st_mode)
                stamps[path[start:]] = [
                    found.st_mode,
                    *(() if is_folder else (found.st_mtime_ns, found.st_size)),
                ]
        return stamps


def remove(workspace: Path, names: Sequence[str]) -> None:
    """On the cluster: removes what the runner has. A folder stays while it holds a job's own files."""
    top = os.path.realpath(workspace)
    for name in sorted(names, reverse=True):
        path = os.path.join(top, name)
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):  # a job has put a link there
            continue
        try:
            os.rmdir(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY):
                raise Unavailable(f"Cannot remove {path}, as the runner has: {error.strerror}.") from None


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
