"""Does to a folder of the runner what steps have done to its copy: new, changed and removed files.

What has changed on the runner meanwhile stays, and goes to the cluster before the next step.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ...util.text import shorten
from . import copy
from .copy import Remote, place_inside
from .listing import TOUCHED, Listing
from .tree import Stamps, Tree, is_job_folder

_SECOND = 10**9
_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
"""What is copied. A socket or a named pipe is not."""
_ON_BOTH_SIDES = 0


@dataclass
class Mirror:
    _tree: Tree
    _remote: Remote
    _theirs: Listing
    _moved_back: Callable[[str], str]
    """Turns a path of the cluster into the runner's."""

    def bring(self, timeout: float) -> None:
        tree, agreed = self._tree, self._tree.agreed()
        for name in self._remove_what_is_gone(agreed):
            del agreed[name]
        changed = [name for name in self._wanted() if not self._is_same(name, agreed.get(name))]
        now, by_kind = tree.stamps(changed), defaultdict[int, list[str]](list)
        for name in sorted(changed):
            kind = stat.S_IFMT(self._theirs[name][0])
            by_kind[kind if now.get(name) == agreed.get(name) else _ON_BOTH_SIDES].append(name)
        if both := [name for name in by_kind[_ON_BOTH_SIDES] if name in now and len(now[name]) > 1]:
            tree.run.world.console.warn(
                f"Both the cluster and the runner have changed {shorten(', '.join(both), 300)} "
                f"in {tree.here}. The runner's is kept."
            )
        regular, folder = by_kind[stat.S_IFREG], tree.run.folder
        placed, _ = copy.bring_files(
            tree.link, self._remote, tree.there, regular, folder, tree.here, tree.here, timeout
        )
        made = [name for name in (*by_kind[stat.S_IFDIR], *by_kind[stat.S_IFLNK]) if self._make(name)]
        tree.note_arrived([*placed, *(tree.here / name for name in made)])

    def _wanted(self) -> list[str]:
        """Not job folders. They are never sent, so the next step would take them for removed."""
        by_folder = defaultdict[str, list[str]](list)
        for folder, _, name in (each.rpartition("/") for each in self._theirs):
            by_folder[folder].append(name)
        job_folders = tuple(f"{folder}/" for folder, names in by_folder.items() if is_job_folder(names))
        return [
            name
            for name, entry in self._theirs.items()
            if entry and not (copy.never_comes_back(name) or f"{name}/".startswith(job_folders))
        ]

    def _remove_what_is_gone(self, agreed: Stamps) -> list[str]:
        removed = []
        now = self._tree.stamps(name for name, stamp in agreed.items() if self._is_gone(name, stamp))
        for name in sorted(now, reverse=True):
            path = self._tree.here / name
            if now[name] != agreed[name] or os.path.realpath(path.parent) != str(path.parent):
                continue
            if not stat.S_ISDIR(now[name][0]):
                path.unlink()
            elif os.listdir(path):  # it holds a .git, or something new
                continue
            else:
                path.rmdir()
            removed.append(name)
        if removed:
            self._tree.agree_on({}, without=removed)
        return removed

    def _is_gone(self, name: str, stamp: list[int]) -> bool:
        """Whether the cluster has removed this name, or put another kind of thing in its place."""
        nearest, kind = name, stat.S_IFMT(stamp[0])
        while nearest and nearest not in self._theirs:
            nearest = os.path.dirname(nearest)
        entry = self._theirs.get(nearest, [stat.S_IFDIR])
        if not entry or (nearest == name and stat.S_IFMT(entry[0]) == kind):  # unreadable, or still there
            return False
        return kind in _KINDS and not copy.never_comes_back(name)

    def _is_same(self, name: str, stamp: list[int] | None) -> bool:
        entry = self._theirs[name]
        if not stamp or entry[-1] is TOUCHED or stat.S_IFMT(stamp[0]) != stat.S_IFMT(entry[0]):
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
        """A folder or a link. False if it would be made through another link, or a folder is in its way."""
        entry, path = self._theirs[name], self._tree.here / name
        if place_inside(path, self._tree.here) != path:
            return False
        if stat.S_ISDIR(entry[0]):
            path.mkdir(parents=True, exist_ok=True)
        elif path.is_dir() and not path.is_symlink():
            return False
        else:
            path.unlink(missing_ok=True)
            path.symlink_to(self._moved_back(entry[1]))
        return True
