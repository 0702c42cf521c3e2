"""One run's part in copying the workspace: what goes before the work, and what is fetched after it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...engine.context import RunContext
from ...evidence.paths import OUTSIDE
from ...model.plan import Plan
from . import copy, orders
from .changes import Changes
from .copy import Remote
from .link import Link
from .wire import Answer


@dataclass
class Workspace:
    _path: Path
    _run: RunContext
    _allocations_plan: Plan
    """Of the allocation that this run is a step of. Otherwise it is the run's own."""
    _note_of_sent: Callable[[Remote], Path]

    def _changes(self, remote: Remote) -> Changes:
        return Changes(self._note_of_sent(remote), self._path, self._run.folder, self._run.world.clock)

    def send(self, link: Link, remote: Remote, remove: Callable[[list[str]], object]) -> None:
        """`remove` has the login node remove files."""
        changes = self._changes(remote)
        now, sent = changes.look(), changes.sent()
        if not sent:
            self._run.world.console.say(f"Copying the workspace to {link.host}:{remote.workspace}")
        if removed := [name for name in sent if name not in now]:
            remove(removed)
        if changed := [name for name, stamp in now.items() if sent.get(name) != stamp]:
            copy.send_named(link, remote, self._path, changed)
        if removed or changed:
            changes.note_sent(now)

    def fetch(self, link: Link, remote: Remote, answer: Answer) -> None:
        for note in answer.notes:
            self._run.world.console.warn(f"fetch: {note}")
        self._fetch_from(link, remote, self._run.plan, answer.fetch)
        self._fetch_from(link, remote, self._allocations_plan, answer.fetch_for_allocation)
        self._changes(remote).make_folders(answer.folders)

    def _fetch_from(self, link: Link, remote: Remote, plan: Plan, names: Sequence[str]) -> None:
        """`names` start from that plan's working directory, but for those from evidence-roots."""
        source = orders.path_there(plan.workdir, self._path, remote)
        inside = Path(os.path.realpath(plan.workdir)).is_relative_to(self._path)
        target = Path(plan.workdir if inside else plan.submit_dir)
        prefix = f"{OUTSIDE}/" if plan.options.evidence_roots else "/"  # no name starts with a slash
        self._bring(link, remote, source, [name for name in names if not name.startswith(prefix)], target)
        outside = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        self._bring(link, remote, "", outside, target / OUTSIDE)

    def _bring(self, link: Link, remote: Remote, source: str, names: Sequence[str], target: Path) -> None:
        if not names:
            return
        placed, refused = copy.bring_files(link, remote, source, names, self._run.folder, target, self._path)
        self._changes(remote).note_arrived(placed)
        if left_out := ", ".join(refused):
            self._run.world.console.warn(
                f"fetch: left out, since it would land outside the workspace's files: {left_out}"
            )
