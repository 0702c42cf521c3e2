"""Keeps the two copies of the workspace in step between a workflow job's steps.

Only what has changed on the runner is sent again, or removed. A whole copy would undo a step's `rm`.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...engine.calls import persist_now
from ...engine.context import RunContext
from ...evidence.paths import OUTSIDE
from ...jobdir.folder import JobFolder
from ...jobdir.owner import is_owner_file
from ...model.plan import Plan
from ...util import files
from ...util.errors import Unavailable
from . import copy, orders
from .copy import Remote, place_inside
from .link import Link
from .wire import Answer

_DEEPEST, _MOST_FOLDERS = 4, 2000

Stamps = dict[str, list[int]]


@dataclass
class Workspace:
    """One run's part in it, on one login: what goes before the work, and what is fetched after it."""

    _workspace: Path
    _run: RunContext
    _first_folder: JobFolder
    _first_plan: Plan
    """Those of the run that made the first copy."""
    _link: Link
    _remote: Remote

    def send(self, remove: Callable[[list[str]], object]) -> None:
        """`remove` has the login node remove files."""
        now, sent = self._look(), self._sent()
        if not sent:
            self._run.world.console.say(
                f"Copying the workspace to {self._link.host}:{self._remote.workspace}"
            )
        if removed := [name for name in sent if name not in now]:
            remove(removed)
        if changed := [name for name, stamp in now.items() if sent.get(name) != stamp]:
            copy.send_named(self._link, self._remote, self._workspace, changed)
        if removed or changed:
            self._note_sent(now)

    def fetch(self, answer: Answer) -> None:
        for note in answer.notes:
            self._run.world.console.warn(f"fetch: {note}")
        self._fetch_from(self._run.plan, answer.fetch)
        self._fetch_from(self._first_plan, answer.fetch_for_allocation)
        self._make_folders(answer.folders)

    def _fetch_from(self, plan: Plan, names: Sequence[str]) -> None:
        """`names` start from that plan's working directory, but for those from evidence-roots."""
        source = orders.path_there(plan.workdir, self._workspace, self._remote)
        inside = Path(os.path.realpath(plan.workdir)).is_relative_to(self._workspace)
        target = Path(plan.workdir if inside else plan.submit_dir)
        prefix = f"{OUTSIDE}/" if plan.options.evidence_roots else "/"  # no name starts with a slash
        self._bring(source, [name for name in names if not name.startswith(prefix)], target)
        self._bring(
            "", [name.removeprefix(prefix) for name in names if name.startswith(prefix)], target / OUTSIDE
        )

    def _bring(self, source: str, names: Sequence[str], target: Path) -> None:
        if not names:
            return
        folder, warn = self._run.folder, self._run.world.console.warn
        placed, refused = copy.bring_files(
            self._link, self._remote, source, names, folder, target, self._workspace
        )
        self._note_arrived(placed)
        if refused:
            warn(f"fetch: left out, since it would land outside the workspace's files: {', '.join(refused)}")

    @property
    def _note(self) -> Path:
        """The file that says what the cluster has been given."""
        if self._first_folder.has("sent.json"):  # as release 0aa9388 stored it for an allocation
            return self._first_folder.path / "sent.json"
        place = self._run.world.env.get("RUNNER_TEMP") or self._first_folder.path
        return Path(place, f"slurm-action-sent-{self._remote.id}.json")

    def _look(self) -> Stamps:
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

    def _sent(self) -> Stamps:
        try:
            return dict(json.loads(self._note.read_bytes())["stamps"])
        except FileNotFoundError:
            return {}

    def _note_sent(self, stamps: Stamps) -> None:
        """It waits for a full disk. Without the note, the next step would overwrite what this one makes."""
        content = json.dumps({"version": 1, "stamps": stamps}).encode()
        persist_now(self._run.world.clock, self._run.folder, lambda: files.replace(self._note, content))

    def _note_arrived(self, paths: Iterable[str | Path]) -> None:
        """What came from the cluster is not sent back."""
        places, top = set[str](), os.path.join(self._workspace, "")
        for path in map(str, paths):
            while path.startswith(top) and path != top and path not in places:
                places.add(path)
                path = os.path.dirname(path)
        if places:
            self._note_sent({**self._sent(), **self._stamps(places)})

    def _make_folders(self, names: Iterable[str]) -> None:
        """GitHub enters a step's working-directory on the runner, so it has to exist there too."""
        made = []
        for name in names:
            if place := place_inside(self._workspace / name, self._workspace):
                with contextlib.suppress(OSError):
                    place.mkdir()
                    made.append(place)
        self._note_arrived(made)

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
