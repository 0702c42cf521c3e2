"""Does to a folder of the runner what steps have done to its copy: new, changed and removed files.

What has changed on the runner meanwhile stays, and goes to the cluster before the next step.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...jobdir.owner import is_owner_file
from . import copy
from .copy import Remote, place_inside
from .listing import Listing
from .tree import Stamps, Tree

_SECOND = 10**9
_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


@dataclass
class Mirror:
    _tree: Tree
    _remote: Remote
    _theirs: Listing
    _moved_back: Callable[[str], str]
    """Turns a path of the cluster into the runner's."""

    def bring(self, timeout: float) -> None:
        tree, agreed = self._tree, self._tree.agreed()
        if gone := [name for name, stamp in agreed.items() if self._is_gone(name, stamp)]:
            self._remove(gone, agreed)
            tree.agree_on({}, without=gone)
            agreed = tree.agreed()
        owned = (os.path.split(name) for name in self._theirs if "driver." in name)
        job_folders = tuple(f"{folder}/" for folder, name in owned if self._is_job_folder(folder, name))
        changed = [
            name
            for name, entry in self._theirs.items()
            if entry and not self._is_same(name, entry, agreed.get(name)) and not copy.never_comes_back(name)
        ]
        now = tree.stamps(changed)
        by_kind: dict[int, list[str]] = {kind: [] for kind in _KINDS}
        for name in sorted(changed):
            if now.get(name) == agreed.get(name) and not f"{name}/".startswith(job_folders):
                by_kind.setdefault(stat.S_IFMT(self._theirs[name][0]), []).append(name)
        placed, _ = copy.bring_files(
            tree.link,
            self._remote,
            tree.there,
            by_kind[stat.S_IFREG],
            tree.run.folder,
            tree.here,
            tree.here,
            timeout,
        )
        made = [name for name in (*by_kind[stat.S_IFDIR], *by_kind[stat.S_IFLNK]) if self._make(name)]
        tree.note_arrived([*placed, *(tree.here / name for name in made)])

    def _is_job_folder(self, folder: str, name: str) -> bool:
        return is_owner_file(name) and f"{folder}/plan.json" in self._theirs

    def _is_gone(self, name: str, stamp: list[int]) -> bool:
        """Or it has become another kind of thing. What never comes back goes only with its folder."""
        entry, kind = self._theirs.get(name), stat.S_IFMT(stamp[0])
        if entry is not None:
            return bool(entry) and stat.S_IFMT(entry[0]) != kind and not copy.never_comes_back(name)
        above = name
        while above and above not in self._theirs:
            above = os.path.dirname(above)
        if kind not in _KINDS or self._theirs.get(above) == []:
            return False
        parent, last = os.path.split(name)
        has_its_folder = copy.never_comes_back(above) or (above == parent and last != ".git")
        return not (has_its_folder and copy.never_comes_back(name))

    def _remove(self, names: list[str], agreed: Stamps) -> None:
        now = self._tree.stamps(names)
        for name in sorted(names, reverse=True):
            path = self._tree.here / name
            if now.get(name) != agreed[name] or os.path.realpath(path.parent) != str(path.parent):
                continue
            if stat.S_ISDIR(agreed[name][0]):
                with contextlib.suppress(OSError):  # the runner has put something new there
                    path.rmdir()
            else:
                path.unlink()

    def _is_same(self, name: str, entry: list[Any], stamp: list[int] | None) -> bool:
        if not stamp or stat.S_IFMT(stamp[0]) != stat.S_IFMT(entry[0]):
            return False
        if stat.S_ISLNK(entry[0]):
            with contextlib.suppress(OSError):
                return os.readlink(self._tree.here / name) in (entry[1], self._moved_back(entry[1]))
            return False
        if entry == stamp or not stat.S_ISREG(entry[0]):
            return True
        # A copy keeps a file's time, but one side may keep only whole seconds.
        earlier, later = sorted((entry[1], stamp[1]))
        return entry[::2] == stamp[::2] and earlier == later - later % _SECOND

    def _make(self, name: str) -> bool:
        """A folder or a link. False if it would be made through another link."""
        entry, path = self._theirs[name], self._tree.here / name
        if place_inside(path, self._tree.here) != path:
            return False
        if stat.S_ISDIR(entry[0]):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.unlink(missing_ok=True)
            path.symlink_to(self._moved_back(entry[1]))
        return True
