"""The CI runner's side of a run over SSH: connects, and after a break connects again, on the next host."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..engine.calls import persist_now
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..jobdir.owner import Owner
from ..model.console import Console, guard
from ..model.plan import Plan
from ..model.result import Result, read_result, result_of
from ..model.verdict import CANCELLED
from ..util import signals
from ..util.clock import Clock
from ..util.errors import Interrupted, NoIndex, Rejected, Unavailable
from ..util.redact import Redactor
from . import copy, request
from .copy import Site
from .exchange import Exchange
from .hosts import Answer, Hosts
from .link import Broken, Link

_CANCEL_WITHIN = 6


class RemoteRun:
    def __init__(
        self,
        plan: Plan,
        folder: JobFolder,
        owner: Owner,
        env: Mapping[str, str],
        clock: Clock,
        console: Console,
        redactor: Redactor,
    ) -> None:
        self._plan, self._folder, self._owner, self._env = plan, folder, owner, env
        self._clock, self._console, self._redactor = clock, console, redactor
        self._saved = folder.load("remote.json") if folder.has("remote.json") else {}
        self._key = self._saved.get("key") or request.folder_key(plan, env)
        self._workspace = Path(self._saved.get("workspace") or request.workspace_of(env))
        self._hosts = Hosts(plan, self._workspace, env, clock, console)
        shards: Sequence[int | None] = plan.shards or [None]
        self._shown = {shard: folder.shown(shard) for shard in shards}
        self._exchange: Exchange | None = None
        self._site: Site | None = None
        self._answer: Answer | None = None

    def drive(self) -> Result:
        if self._folder.finished:
            return self._folder.result()
        try:
            self._owner.check()
            self._hosts.persist(self._key, self._follow, has_job=lambda: bool(self._saved))
        except Interrupted:
            signals.disarm()
            self._cancel()
        except Unavailable as error:
            if not self._answer:
                raise
            self._console.warn(f"Not everything came back from the cluster. {error}")
        finally:
            signals.disarm()
            self._hosts.close()
        result = read_result(self._answer["result"]) if self._answer else result_of(CANCELLED)
        for part in (result, *result["attempts"], *result.get("shards", ())):
            part["reason"] = self._redactor.text(part["reason"])
        patience = 0 if result["verdict"] == CANCELLED.verdict else FILESYSTEM_PATIENCE
        with guard(self._console, "write result.json"):
            persist_now(self._clock, self._folder, lambda: self._folder.finish(result), patience)
        return result

    def _follow(self, link: Link, site: Site) -> Answer:
        first = not self._saved
        if first:
            self._console.say(f"Copying the workspace to {link.host}:{site.workspace}")
            copy.send(link, site, self._workspace, self._folder.path)
            self._saved = {"key": self._key, "workspace": str(self._workspace)}
            self._save()
        exchange = None
        try:
            if not self._answer:
                exchange = self._ask(link, site, cancel=False)
                self._answer = exchange.answer()
            self._save()  # so that the evidence, too, waits for room on this side
            self._bring_evidence(link, site, timeout=3600)
            self._fetch(link, site, self._answer)
            return self._answer
        except (Broken, Unavailable, NoIndex) as error:
            no_job_at_stake = self._answer or (first and not (exchange and exchange.drove))
            if no_job_at_stake and not isinstance(error, Broken):
                raise
            broken = Broken(str(error))  # another try, or another host, may do better
            broken.after_progress = bool(exchange and exchange.got_on(self._plan.options.orphan_timeout))
            raise broken from None

    def _save(self) -> None:
        try:
            persist_now(self._clock, self._folder, lambda: self._folder.save("remote.json", self._saved))
        except OSError as error:
            raise Unavailable(f"Cannot write to {self._folder.path}: {error.strerror}.") from None

    def _bring_evidence(self, link: Link, site: Site, timeout: float) -> None:
        job_dir = request.job_dir(self._plan, site)
        copy.bring_evidence(link, job_dir, self._folder, self._redactor, timeout)

    def _ask(self, link: Link, site: Site, cancel: bool) -> Exchange:
        self._shown.update(self._exchange.shown if self._exchange else {})
        asked = {
            **request.make(self._plan, self._workspace, site, self._env),
            "shown": list(self._shown.values()),
            "cancel": cancel,
        }
        self._exchange, self._site = Exchange(link, site, asked, self._console, self._redactor), site
        return self._exchange

    def _fetch(self, link: Link, site: Site, answer: Answer) -> None:
        console = self._console
        for note in answer["notes"]:
            console.warn(f"fetch: {note}")
        if not answer["fetch"]:
            return
        source = request.path_there(self._plan.workdir, self._workspace, site)
        inside = Path(os.path.realpath(self._plan.workdir)).is_relative_to(self._workspace)
        target = Path(self._plan.workdir if inside else self._plan.submit_dir)
        try:
            refused = copy.bring_files(link, source, answer["fetch"], self._folder, target, self._workspace)
        except OSError as error:
            raise Unavailable(f"{error.filename}: {error.strerror}.") from None
        if refused:
            names = ", ".join(refused)
            console.warn(f"fetch: left out, since it would land outside the workspace's files: {names}")

    def _cancel(self) -> None:
        """On the connection at hand, or else on a new one, for as long as GitHub allows."""
        if not self._saved or self._answer:
            return
        deadline = self._clock.monotonic() + _CANCEL_WITHIN

        def left() -> float:
            return max(0.1, deadline - self._clock.monotonic())

        if self._exchange and self._hosts.link:
            self._exchange.cancel()
            with contextlib.suppress(Broken, Unavailable, Interrupted, ValueError, OSError):
                self._answer = self._exchange.answer(left())
        while not self._answer and left() > 1:
            with contextlib.suppress(Broken, Rejected, Unavailable, Interrupted):
                link, site = self._hosts.connect(self._key, left() / 2)
                self._answer = self._ask(link, site, cancel=True).answer(left())
            self._clock.sleep(0.2)
        if self._answer and self._hosts.link and self._site:
            with guard(self._console, "bring the evidence back"):
                self._bring_evidence(self._hosts.link, self._site, timeout=left() + 1)
        else:
            self._console.warn("No login node confirmed the cancellation. The job ends with its lease.")


def run_subcommand(
    plan: Plan,
    arguments: Sequence[object],
    env: Mapping[str, str],
    clock: Clock,
    console: Console,
    redactor: Redactor,
) -> int:
    """Runs a subcommand on the login node. `arguments` reach cli/serve.py as they are."""

    def ask(link: Link, site: Site) -> Answer:
        copy.send(link, site, None, None)
        asked = request.make(plan, workspace, site, env)
        asked["plan"].update(submit_dir=site.workspace, workdir=site.workspace)
        return Exchange(link, site, {**asked, "arguments": arguments}, console, redactor).answer()

    workspace = request.workspace_of(env)
    hosts = Hosts(plan, workspace, env, clock, console)
    try:
        return int(hosts.persist(request.folder_key(plan, env), ask, has_job=lambda: False)["code"])
    finally:
        hosts.close()
