"""One run's part in copying the workspace: what goes before the work, and what is fetched after it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..evidence.paths import OUTSIDE
from ..jobdir.folder import JobFolder
from ..model.console import Console
from ..model.plan import Plan
from ..util.clock import Clock
from . import copy, request
from .changes import Changes
from .copy import Site
from .hosts import Answer
from .link import Link


class Workspace:
    def __init__(
        self,
        path: Path,
        plan: Plan,
        folder: JobFolder,
        allocation: Plan | None,
        note_of_sent: Callable[[Site], Path],
        clock: Clock,
        console: Console,
    ) -> None:
        """`allocation` is the one that this run is, or is a step of."""
        self._path, self._plan, self._folder, self._console = path, plan, folder, console
        self._allocations_plan, self._note_of_sent, self._clock = allocation or plan, note_of_sent, clock

    def _changes(self, site: Site) -> Changes:
        return Changes(self._note_of_sent(site), self._path, self._folder, self._clock)

    def send(self, link: Link, site: Site, remove: Callable[[list[str]], object]) -> None:
        """`remove` has the login node remove files."""
        changes = self._changes(site)
        now, sent = changes.look(), changes.sent()
        if not sent:
            self._console.say(f"Copying the workspace to {link.host}:{site.workspace}")
        if removed := [name for name in sent if name not in now]:
            remove(removed)
        if changed := [name for name, stamp in now.items() if sent.get(name) != stamp]:
            copy.send_named(link, site, self._path, changed)
        if removed or changed:
            changes.note_sent(now)

    def fetch(self, link: Link, site: Site, answer: Answer) -> None:
        for note in answer["notes"]:
            self._console.warn(f"fetch: {note}")
        self._fetch_from(link, site, self._plan, answer["fetch"])
        self._fetch_from(link, site, self._allocations_plan, answer["fetch_for_allocation"])
        self._changes(site).make_folders(answer["folders"])

    def _fetch_from(self, link: Link, site: Site, plan: Plan, names: Sequence[str]) -> None:
        """`names` start from that plan's working directory, but for those from evidence-roots."""
        source = request.path_there(plan.workdir, self._path, site)
        inside = Path(os.path.realpath(plan.workdir)).is_relative_to(self._path)
        target = Path(plan.workdir if inside else plan.submit_dir)
        prefix = f"{OUTSIDE}/" if plan.options.evidence_roots else "/"  # no name starts with a slash
        self._bring(link, site, source, [name for name in names if not name.startswith(prefix)], target)
        outside = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        self._bring(link, site, "", outside, target / OUTSIDE)

    def _bring(self, link: Link, site: Site, source: str, names: Sequence[str], target: Path) -> None:
        if not names:
            return
        placed, refused = copy.bring_files(link, site, source, names, self._folder, target, self._path)
        self._changes(site).note_arrived(placed)
        if left_out := ", ".join(refused):
            self._console.warn(
                f"fetch: left out, since it would land outside the workspace's files: {left_out}"
            )
