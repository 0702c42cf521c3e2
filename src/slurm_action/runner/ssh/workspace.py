"""The workspace over SSH: it is sent before the work, and what `fetch` names comes back after it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...engine.context import RunContext
from ...evidence.paths import OUTSIDE
from ...jobdir.folder import JobFolder
from ...model.plan import Plan
from . import copy
from .copy import place_inside
from .link import Link
from .paths import Paths
from .tree import Remover, Tree
from .wire import Answer

_DEEPEST, _MOST_FOLDERS = 4, 2000


class Workspace:
    """One run's part in it, on one login."""

    def __init__(
        self, paths: Paths, run: RunContext, first_folder: JobFolder, first_plan: Plan, link: Link
    ) -> None:
        """`first_folder` and `first_plan` are those of the run that made the first copy."""
        self._paths, self._run, self._first_plan, self._link = paths, run, first_plan, link
        self._workspace, self._remote = paths.workspace, paths.remote
        note = Path(
            run.world.env.get("RUNNER_TEMP") or first_folder.path, f"slurm-action-sent-{self._remote.id}.json"
        )
        if first_folder.has("sent.json"):  # as release 0aa9388 stored it for an allocation
            note = first_folder.path / "sent.json"
        self.tree = Tree(self._workspace, self._remote.workspace, note, run, link)

    def send(self, remove: Remover) -> None:
        with self.tree.turn():
            if not self.tree.note.exists():
                self._run.world.console.say(f"Copying the workspace to {self._link.host}:{self.tree.there}")
            self.tree.send(remove)

    def fetch(self, answer: Answer) -> None:
        for note in answer.notes:
            self._run.world.console.warn(f"fetch: {note}")
        if answer.fetch or answer.fetch_for_allocation or answer.folders:
            with self.tree.turn():
                self._fetch_from(self._run.plan, answer.fetch)
                self._fetch_from(self._first_plan, answer.fetch_for_allocation)
                self._make_folders(answer.folders)

    def _fetch_from(self, plan: Plan, names: Sequence[str]) -> None:
        """`names` start from that plan's working directory, but for those from evidence-roots."""
        source = self._paths.place_of(plan.workdir)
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
        self.tree.note_arrived(placed)
        if refused:
            warn(f"fetch: left out, since it would land outside the workspace's files: {', '.join(refused)}")

    def _make_folders(self, names: Iterable[str]) -> None:
        """GitHub enters a step's working-directory on the runner, so it has to exist there too."""
        made = []
        for name in names:
            if place := place_inside(self._workspace / name, self._workspace):
                with contextlib.suppress(OSError):
                    place.mkdir()
                    made.append(place)
        self.tree.note_arrived(made)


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
