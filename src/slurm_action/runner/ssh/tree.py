"""A folder of the runner that has a copy on the cluster, and a note of what both sides last agreed on.

Only what has changed on the runner is sent again, or removed. A whole copy would undo a step's `rm`.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...engine.calls import persist_now
from ...engine.context import RunContext
from ...jobdir.owner import Owner, is_owner_file
from ...util import files
from ...util.errors import Unavailable
from . import copy
from .link import Link

Stamps = dict[str, list[int]]
"""By name: a folder's mode, or else the mode, the time and the size."""
Remover = Callable[[str, list[str]], object]
"""Has the login node remove these names from that folder."""


@dataclass
class Tree:
    here: Path
    there: str
    note: Path
    run: RunContext
    link: Link

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Steps that run at the same time copy one after another."""
        turns = self.note.with_suffix(".turns")
        turns.mkdir(exist_ok=True)
        owner = Owner(turns)
        while not owner.take():
            self.run.world.clock.sleep(0.05)
        try:
            yield
        finally:
            owner.release()

    def send(self, remove: Remover, tops: Sequence[str] | None = None) -> None:
        """All of the folder, or only `tops` and what is below them."""
        now, sent = self._look(tops), self.agreed()
        below = tuple(f"{top}/" for top in tops) if tops is not None else ("",)
        removed = [name for name in sent if name not in now and f"{name}/".startswith(below)]
        if removed:
            remove(self.there, removed)
        if changed := [name for name, stamp in now.items() if sent.get(name) != stamp]:
            copy.send_named(self.link, self.there, self.here, changed)
        if removed or changed:
            self.agree_on(now, without=removed)

    def _look(self, tops: Sequence[str] | None) -> Stamps:
        """All but .ssh and job folders, which hold secrets."""

        def raise_if_away(error: OSError) -> None:
            """A folder that cannot be read must not pass for one whose files have been removed."""
            if error.errno != errno.ENOENT or error.filename == str(self.here):
                raise error

        stamps = self.stamps(tops or ())
        starts = [self.here / top for top, stamp in stamps.items() if stat.S_ISDIR(stamp[0])]
        for start in [self.here] if tops is None else starts:
            for parent, folders, names in os.walk(start, onerror=raise_if_away):
                below = os.path.join(parent, "")[len(os.path.join(self.here, "")) :]
                if is_job_folder(names):
                    folders.clear()
                    stamps.pop(below[:-1], None)
                    continue
                folders[:] = [name for name in folders if name != ".ssh"]
                stamps.update(self.stamps(below + name for name in (*folders, *names)))
        return stamps

    def stamps(self, names: Iterable[str]) -> Stamps:
        """Those that the runner has now."""
        stamps, top = {}, os.path.join(self.here, "")
        for name in names:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                found = os.lstat(top + name)
                is_folder = stat.S_ISDIR(found.st_mode)
                stamps[name] = [found.st_mode, *(() if is_folder else (found.st_mtime_ns, found.st_size))]
        return stamps

    def agreed(self) -> Stamps:
        try:
            return dict(json.loads(self.note.read_bytes())["stamps"])
        except FileNotFoundError:
            return {}

    def agree_on(self, stamps: Stamps, without: Iterable[str] = ()) -> None:
        """It waits for a full disk. Without the note, the next step would overwrite what this one makes."""
        agreed = self.agreed()
        for name in without:
            agreed.pop(name, None)
        content = json.dumps({"version": 1, "stamps": {**agreed, **stamps}}).encode()
        persist_now(self.run.world.clock, self.run.folder, lambda: files.replace(self.note, content))

    def note_arrived(self, paths: Iterable[str | Path]) -> None:
        """What came from the cluster is not sent back."""
        places, top = set[str](), os.path.join(self.here, "")
        for path in map(str, paths):
            while path.startswith(top) and path != top and path not in places:
                places.add(path)
                path = os.path.dirname(path)
        if places:
            self.agree_on(self.stamps(place[len(top) :] for place in places))


def is_job_folder(names: Sequence[str]) -> bool:
    return "plan.json" in names and any(map(is_owner_file, names))


def remove(folder: str, names: Sequence[str], whole: bool) -> None:
    """On the cluster: removes what the runner has. Unless `whole`, a folder with a job's own files stays."""
    top = os.path.realpath(folder)
    for name in sorted(names, reverse=True):
        path = os.path.join(top, name)
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):  # a job has put a link there
            continue
        try:
            if stat.S_ISDIR(os.lstat(path).st_mode):
                shutil.rmtree(path) if whole else os.rmdir(path)
            else:
                os.unlink(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY):
                raise Unavailable(f"Cannot remove {path}, as the runner has: {error.strerror}.") from None
