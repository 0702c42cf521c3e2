"""The CI runner's side of a run over SSH: connects, and after a break connects again, on the next host."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..engine.calls import persist_now
from ..jobdir import steps
from ..jobdir.baseline import Baseline
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..jobdir.owner import Owner
from ..model.console import Console, guard
from ..model.plan import Plan, Role
from ..model.result import Result, read_result, result_of
from ..model.verdict import CANCELLED, Verdict
from ..util import signals
from ..util.clock import Clock
from ..util.errors import Interrupted, NoIndex, Rejected, Unavailable
from ..util.redact import Redactor
from . import copy, request
from .copy import Site
from .exchange import Exchange
from .hosts import Answer, Hosts
from .kept_login import KeptLogin
from .link import Broken, DiskFull, Link
from .workspace import Workspace

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_CANCEL_WITHIN = 6
_RELEASE_WITHIN = 45  # No SIGKILL is on its way, so there is time to notice a silent login node.


class _Held(NamedTuple):
    """The runner's side of the allocation that a run is, or is a step of."""

    folder: JobFolder
    plan: Plan
    login: KeptLogin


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
        can_submit: bool,
    ) -> None:
        """A step that `can_submit` must have its turn in the allocation's folder on this side."""
        self._plan, self._folder, self._owner, self._env = plan, folder, owner, env
        self._clock, self._console, self._redactor = clock, console, redactor
        self._saved = folder.load("remote.json") if folder.has("remote.json") else {}
        self._is_allocation, self._can_submit = plan.role is Role.ALLOCATION, can_submit
        held_in, held_plan = steps.allocation_at(plan.options.allocation) if plan.is_step else (folder, plan)
        where = held_in.load("remote.json") if plan.is_step else self._saved
        self._key = where.get("key") or request.folder_key(plan, env)
        self._workspace = Path(where.get("workspace") or request.workspace_of(env))
        allocation = None if plan.role is Role.JOB else (held_in, held_plan)
        self._held = held = _Held(*allocation, KeptLogin(*allocation, env)) if allocation else None

        def note_of_sent(site: Site) -> Path:
            if held_in.has("sent.json"):  # an allocation that release 0aa9388 stored
                return held_in.path / "sent.json"
            return Path(env.get("RUNNER_TEMP") or held_in.path, f"slurm-action-sent-{site.id}.json")

        self._files = Workspace(
            self._workspace, plan, folder, held.plan if held else None, note_of_sent, clock, console
        )
        self._hosts = Hosts(plan, self._workspace, env, clock, console, held.login if held else None)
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
            return self._conclude(was_cancelled=True)
        except (Unavailable, OSError) as error:
            problem = str(error)
            if isinstance(error, OSError):  # A failed write names no file.
                problem = f"{error.filename or self._folder.path}: {error.strerror}."
            if not self._answer:
                raise Unavailable(problem) from None
            if _later_steps_need_files(self._answer):
                what = "The job passed, but its outputs or files did not come back from the cluster."
                raise Unavailable(f"{what} {problem}") from None
            self._console.warn(f"Not everything came back from the cluster. {problem}")
        finally:
            signals.disarm()
            self._hosts.close()
        return self._conclude()

    def end_open_jobs(self) -> None:
        """Cancels on the cluster alone: the folder on this side cannot be written, or has its result."""
        with contextlib.closing(self._hosts), guard(self._console, "reach a login node"):
            self._cancel()
            self._note_end()

    def _note_end(self) -> None:
        if self._has_ended():
            self._saved["has_ended"] = True
            with contextlib.suppress(OSError):  # a later cancel then only asks again
                self._folder.save("remote.json", self._saved)

    def _conclude(self, was_cancelled: bool = False) -> Result:
        answer = self._answer
        if answer:
            result = read_result(answer["result"])
            # The job has passed, but its outputs and files may not have come back.
            if was_cancelled and result["verdict"] is Verdict.SUCCESS and not self._is_allocation:
                result |= {**result_of(CANCELLED), "attempts": result["attempts"]}
        else:  # An allocation that was ready has at least the attempts that it had then.
            ready = self._saved.get("ready")
            result = result_of(CANCELLED, *(read_result(ready)["attempts"] if ready else ()))
        for part in (result, *result["attempts"], *result.get("shards", ())):
            part["reason"] = self._redactor.text(part["reason"])
        if answer and answer["is_held"]:  # Its folder gets its result at the release.
            self._saved["ready"] = result
            with guard(self._console, "note that the nodes are ready"):
                self._save()
            return result
        self._note_end()
        if self._held and self._is_allocation and answer:  # With no answer, the kept login tries once more.
            self._held.login.end()
        patience = 0 if result["verdict"] == CANCELLED.verdict else FILESYSTEM_PATIENCE
        with guard(self._console, "write result.json"):
            persist_now(self._clock, self._folder, lambda: self._folder.finish(result), patience)
        return result

    def _follow(self, link: Link, site: Site) -> Answer:
        first = not self._saved
        if first:
            self._copy(
                lambda: self._files.send(link, site, partial(self._remove, link, site)), waits_for_room=False
            )
            self._saved = {"key": self._key, "workspace": str(self._workspace)}
            self._save()
        exchange = None
        try:
            if not self._answer:
                exchange = self._ask(link, site, cancel=False)
                self._answer = exchange.answer()
            answer = self._answer
            self._copy(lambda: self._bring_back(link, site, answer), waits_for_room=True)
            return answer
        except (Broken, Unavailable, NoIndex) as error:
            no_job_at_stake = self._answer or (first and not (exchange and exchange.drove))
            if no_job_at_stake and not isinstance(error, Broken):
                raise
            broken = Broken(str(error))  # another try, or another host, may do better
            broken.after_progress = bool(exchange and exchange.got_on(self._plan.options.orphan_timeout))
            raise broken from None

    def _remove(self, link: Link, site: Site, names: list[str]) -> None:
        asked = {**request.make(self._plan, self._workspace, site, self._env), "removed": names}
        Exchange(link, site, asked, self._console, self._redactor).answer()

    def _bring_back(self, link: Link, site: Site, answer: Answer) -> None:
        self._bring_evidence(link, site, timeout=3600)
        self._files.fetch(link, site, answer)

    def _copy(self, make_copy: Callable[[], None], waits_for_room: bool) -> None:
        """Tries again while this side's filesystem is away. Any other failure is final the second time.

        An outage can be over by the time that rsync has reported it, so the first failure proves nothing.
        """
        deadline, has_failed = 0.0, False
        while True:
            try:
                return make_copy()
            except (Unavailable, OSError) as error:
                deadline = deadline or self._clock.monotonic() + FILESYSTEM_PATIENCE  # a copy can take hours
                self._folder.raise_if_removed()
                is_full = isinstance(error, DiskFull) or getattr(error, "errno", 0) in _NO_ROOM
                is_away = not (self._folder.is_readable() and os.access(self._workspace, os.R_OK))
                may_pass = is_away or (is_full and waits_for_room)
                if (has_failed and not may_pass) or self._clock.monotonic() >= deadline:
                    raise
                has_failed = not may_pass
            self._clock.sleep(1)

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
        plan, held = self._plan, self._held
        if held and plan.is_step:
            asked = request.make_for_step(
                plan, held.plan, Baseline(held.folder), self._workspace, site, self._env
            )
        else:
            asked = request.make(plan, self._workspace, site, self._env)
        asked.update(shown=list(self._shown.values()), cancel=cancel, can_submit=self._can_submit or not held)
        self._exchange, self._site = Exchange(link, site, asked, self._console, self._redactor), site
        return self._exchange

    def _has_ended(self) -> bool:
        """An answer that the nodes are ready may cross a cancellation. It does not count then."""
        if self._answer and self._answer["is_held"]:
            self._answer = self._exchange = None
        return bool(self._answer)

    def _cancel(self) -> None:
        """On the connection at hand, or else on a new one, for as long as GitHub allows."""
        if not self._saved or self._has_ended():
            return
        is_release = "ready" in self._saved
        deadline = self._clock.monotonic() + (_RELEASE_WITHIN if is_release else _CANCEL_WITHIN)

        def left() -> float:
            return max(0.1, deadline - self._clock.monotonic())

        if self._exchange and self._hosts.link:
            self._exchange.cancel()
            with contextlib.suppress(Broken, Unavailable, Interrupted, ValueError, OSError):
                self._answer = self._exchange.answer(left())
        refusals = 0
        while not self._has_ended() and left() > 1 and refusals < len(self._plan.options.ssh_host):
            try:
                link, site = self._hosts.connect(self._key, left() / 2)
                self._answer = self._ask(link, site, cancel=True).answer(left())
            except Rejected:
                refusals += 1
            except (Broken, Unavailable, Interrupted):
                self._clock.sleep(2 if is_release else 0.2)
        if self._answer and self._hosts.link and self._site:
            with guard(self._console, "bring the evidence back"):
                self._bring_evidence(self._hosts.link, self._site, timeout=left() + 1)
        elif self._is_allocation:
            self._console.warn(
                "No login node confirmed the release. The job ends after idle-timeout at the latest."
            )
        else:
            self._console.warn("No login node confirmed the cancellation. The job ends with its lease.")


def may_still_run(folder: JobFolder) -> bool:
    """True of a run that this side gave its result with no word from the cluster."""
    if not (folder.finished and folder.has("remote.json")):
        return False
    was_given_up = folder.result()["verdict"] in (Verdict.CANCELLED, Verdict.INFRASTRUCTURE)
    return was_given_up and not folder.load("remote.json").get("has_ended")


def _later_steps_need_files(answer: Answer) -> bool:
    """Then a pass must not stand without them, or those steps would go on with old values and files."""
    has_passed = read_result(answer["result"])["verdict"] is Verdict.SUCCESS and not answer["is_held"]
    return has_passed and any(answer.get(key) for key in ("has_outputs", "fetch", "fetch_for_allocation"))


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
        asked = request.make(plan, workspace, site, env)
        asked["plan"].update(submit_dir=site.workspace, workdir=site.workspace)
        return Exchange(link, site, {**asked, "arguments": arguments}, console, redactor).answer()

    workspace = request.workspace_of(env)
    hosts = Hosts(plan, workspace, env, clock, console)
    try:
        return int(hosts.persist(request.folder_key(plan, env), ask, has_job=lambda: False)["code"])
    finally:
        hosts.close()
