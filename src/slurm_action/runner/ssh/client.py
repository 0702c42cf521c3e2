"""The CI runner's side of a run over SSH: connects, and after a break connects again, on the next host."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...config.settings import given
from ...engine.calls import persist_now
from ...engine.placement import Placement
from ...jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ...jobdir.formats import Json
from ...jobdir.log import Log
from ...model.plan import Plan
from ...model.result import Result, read_result, result_of
from ...model.verdict import CANCELLED, Judgement, Verdict, judgement
from ...model.world import Position, World, guard
from ...util import signals
from ...util.errors import Interrupted, NoIndex, Rejected, Unavailable
from ..base import Runner, write_patiently
from . import copy, orders
from .copy import Remote
from .hosts import Hosts
from .kept_login import KeptLogin
from .keys import Key, date
from .link import Broken, DiskFull, Link
from .paths import Paths, workspace_of
from .wire import Answer, Exchange, Order
from .workspace import Workspace

REMOTE = "remote.json"
_WITH_NO_TIME = 6 * 3600
"""How long a job with no `time` is taken to last: GitHub's default limit."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_FOR_A_SLOW_LOGIN = 40
T = TypeVar("T")


class First(NamedTuple):
    """The run that makes the first copy of the workspace: an allocation, or else the run itself."""

    folder: JobFolder
    plan: Plan
    saved: Json
    """Its remote.json."""


class OverSsh(Runner):
    """For a job of its own. held.py has those that keep their login from step to step."""

    _unconfirmed = "No login node confirmed the cancellation. The job ends with its lease."

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement)
        self._clock, self._console = self._world.clock, self._world.console
        self._shown: dict[int | None, Position] = {}
        self._exchange: Exchange | None = None
        self._remote: Remote | None = None
        self._answer: Answer | None = None
        self._least_wait = 0.1
        """What a try to cancel gets, however late it begins."""

    @cached_property
    def _saved(self) -> Json:
        """Empty until the workspace has been sent."""
        return self._folder.load_if_saved(REMOTE)

    @cached_property
    def _first(self) -> First:
        return First(self._folder, self._plan, self._saved)

    @cached_property
    def _key(self) -> str:
        return self._first.saved.get("key") or orders.folder_key(self._plan, self._world.env)

    @cached_property
    def _workspace(self) -> Path:
        return Path(self._first.saved.get("workspace") or workspace_of(self._world.env))

    @cached_property
    def _hosts(self) -> Hosts:
        return Hosts(self._plan, self._copied_folders(), self._world, self._kept_login)

    @cached_property
    def _kept_login(self) -> KeptLogin | None:
        return None

    def _files(self, link: Link, remote: Remote) -> Workspace:
        return Workspace(self._paths(remote), self.run, self._first.folder, self._first.plan, link)

    def _copied_folders(self) -> Sequence[Path]:
        return [self._workspace]

    def _paths(self, remote: Remote) -> Paths:
        return Paths(self._workspace, self._world.env, remote)

    def _order(self, remote: Remote) -> Order:
        return orders.make(self._plan, self._paths(remote), self._world.env)

    def _notices(self) -> Iterable[str]:
        unset = [name for name in self._plan.options.ssh_env if name not in self._world.env]
        notices = [f"{name} is in ssh-env, but is not set. Set it under the step's env." for name in unset]
        return [*notices, *self._certificates_end()]

    def _certificates_end(self) -> Iterable[str]:
        """An open login outlasts its certificate. A new one, after a break, would be refused."""
        env, now = self._world.env, self._clock.time()
        certificate = Key(given(env).get("ssh-key", ""), env).read_certificate()
        longest = self._plan.options.queue_timeout + (self.placement.time_limit or _WITH_NO_TIME)
        if certificate and now < certificate.ends < now + longest:
            yield (
                f"The certificate in ssh-key ends on {date(certificate.ends)}, which may be before this job "
                "does. If the connection breaks after that, the job is lost. Get a new certificate."
            )

    def cancel(self) -> None:
        self._least_wait = _FOR_A_SLOW_LOGIN  # no SIGKILL follows this command
        super().cancel()

    def may_still_run(self) -> bool:
        if not (self._folder.finished and self._folder.has(REMOTE)):
            return False
        was_given_up = self._folder.result()["verdict"] in (Verdict.CANCELLED, Verdict.INFRASTRUCTURE)
        return was_given_up and not self._folder.load(REMOTE).get("has_ended")

    def _reaching_the_job(self, env: dict[str, str]) -> dict[str, str]:
        travelling = {*self._plan.options.ssh_env, *self._plan.workflow.since_allocate}
        return {name: value for name, value in env.items() if name in travelling}

    def _order_the_end(self) -> None:
        try:
            self._folder.ask_to_cancel()
            self.run.owner.take()  # On a full disk the empty cancel file can be created, and this one cannot.
        except OSError:
            self._cancel_on_the_cluster()
            raise

    def _end_lingering_jobs(self) -> None:
        if self.may_still_run():
            self._cancel_on_the_cluster()

    def _drive(self, logs: Sequence[Log]) -> Result:
        """The login node reads the logs, and sends what is new."""
        if self._folder.finished:
            return self._folder.result()
        write_patiently(self.run, lambda: self._despite_outages(lambda: (self._saved, self._hosts)))
        hosts = self._hosts
        try:
            self.run.owner.check()
            write_patiently(self.run, self._read_bookmarks)
            self._despite_outages(lambda: hosts.persist(self._key, self._follow, lambda: bool(self._saved)))
        except Interrupted:
            signals.disarm()
            self._cancel()
            return self._conclude(instead_of_a_pass=CANCELLED)  # its files may not have come back
        except (Unavailable, OSError) as error:
            problem = str(error)
            if isinstance(error, OSError):  # A failed write names no file.
                problem = f"{error.filename or self._folder.path}: {error.strerror}."
            if not self._answer:
                raise Unavailable(problem) from None
            has_passed = read_result(self._answer.result)["verdict"] is Verdict.SUCCESS
            if has_passed and self._answer.is_over and self._later_steps_need(self._answer):
                what = "The job passed, but its outputs or files did not come back from the cluster."
                return self._conclude(
                    instead_of_a_pass=judgement(Verdict.INFRASTRUCTURE, f"{what} {problem}")
                )
            self._console.warn(f"Not everything came back from the cluster. {problem}")
        finally:
            signals.disarm()
            hosts.close()
        return self._conclude()

    def _despite_outages(self, call: Callable[[], T]) -> T:
        """While this side's filesystem is away, the run's folder looks like one that is no run's."""
        while True:
            try:
                return call()
            except Rejected:
                if self._folder.is_readable():
                    raise
            write_patiently(self.run, self._folder.raise_if_away)

    def _read_bookmarks(self) -> None:
        """While this side's filesystem is away, it would seem that no output had been shown yet."""
        shown = {shard: self._folder.shown(shard) for shard in self._plan.tasks}
        self._folder.raise_if_away()
        self._shown = shown

    def _cancel_on_the_cluster(self) -> None:
        """For a folder on this side that cannot be written, or has its result."""
        with contextlib.closing(self._hosts), guard(self._console, "reach a login node"):
            self._cancel()
            self._note_end()

    def _note_end(self) -> None:
        if self._has_ended():
            self._saved["has_ended"] = True
            with contextlib.suppress(OSError):  # a later cancel then only asks again
                self._folder.save(REMOTE, self._saved)

    def _conclude(self, instead_of_a_pass: Judgement | None = None) -> Result:
        result = self._result(instead_of_a_pass)
        for part in (result, *result["attempts"], *result.get("shards", ())):
            part["reason"] = self._world.redactor.text(part["reason"])
        self._keep(result)
        return result

    def _result(self, instead_of_a_pass: Judgement | None) -> Result:
        result = read_result(self._answer.result) if self._answer else result_of(CANCELLED)
        if instead_of_a_pass and result["verdict"] is Verdict.SUCCESS:
            result |= result_of(instead_of_a_pass, *result["attempts"])
        return result

    def _keep(self, result: Result) -> None:
        self._note_end()
        patience = 0 if result["verdict"] == CANCELLED.verdict else FILESYSTEM_PATIENCE
        with guard(self._console, "write result.json"):
            persist_now(self._clock, self._folder, lambda: self._folder.finish(result), patience)

    def _follow(self, link: Link, remote: Remote) -> Answer:
        first = not self._saved
        if first:
            self._copy(lambda: self._send(link, remote), waits_for_room=False)
            self._saved = {"key": self._key, "workspace": str(self._workspace)}
            self._save()
        exchange = None
        try:
            if not self._answer:
                exchange = self._ask(link, remote, cancel=False)
                self._answer = exchange.answer()
            answer = self._answer
            self._copy(lambda: self._bring_back(link, remote, answer), waits_for_room=True)
            return answer
        except (Broken, Unavailable, NoIndex) as error:
            no_job_at_stake = self._answer or (first and not (exchange and exchange.drove))
            if no_job_at_stake and not isinstance(error, Broken):
                raise
            broken = Broken(str(error))  # another try, or another host, may do better
            broken.after_progress = bool(
                exchange and exchange.made_progress(self._plan.options.orphan_timeout)
            )
            raise broken from None

    def _send(self, link: Link, remote: Remote) -> None:
        self._files(link, remote).send(partial(self._remove, link, remote))

    def _remove(self, link: Link, remote: Remote, folder: str, names: list[str]) -> None:
        Exchange(link, remote, self._order(remote)._replace(removed=(folder, names)), self._world).answer()

    def _later_steps_need(self, answer: Answer) -> bool:
        """Then a pass must not stand without its files, or those steps would go on with old ones."""
        return bool(answer.has_outputs or answer.fetch or answer.fetch_for_allocation)

    def _bring_back(self, link: Link, remote: Remote, answer: Answer) -> None:
        self._bring_evidence(link, remote, timeout=3600)
        self._files(link, remote).fetch(answer)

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
        write_patiently(self.run, lambda: self._folder.save(REMOTE, self._saved))

    def _bring_evidence(self, link: Link, remote: Remote, timeout: float) -> None:
        job_dir = orders.job_dir(self._plan, remote)
        self._shared_secrets().teach(self._world.redactor)  # a step beside this one may have had more
        copy.bring_evidence(link, job_dir, self._folder, self._world.redactor, timeout)

    def _ask(self, link: Link, remote: Remote, cancel: bool) -> Exchange:
        self._shown = self._shown or {shard: self._folder.shown(shard) for shard in self._plan.tasks}
        self._shown.update(self._exchange.shown if self._exchange else {})
        order = self._order(remote)._replace(shown=list(self._shown.values()), cancel=cancel)
        self._exchange, self._remote = Exchange(link, remote, order, self._world), remote
        return self._exchange

    def _has_ended(self) -> bool:
        """An answer that the nodes are ready may cross a cancellation. It does not count then."""
        if self._answer and not self._answer.is_over:
            self._answer = self._exchange = None
        return bool(self._answer)

    def _patience_to_cancel(self) -> tuple[float, float]:
        """Seconds in all, before GitHub's SIGKILL, and seconds between two tries."""
        return 6, 0.2

    def _cancel(self) -> None:
        """On the connection at hand, or else on a new one."""
        if not self._saved or self._has_ended():
            return
        seconds, pause = self._patience_to_cancel()
        deadline = self._clock.monotonic() + seconds

        def left() -> float:
            return max(self._least_wait, deadline - self._clock.monotonic())

        if self._exchange and self._hosts.link:
            self._exchange.cancel()
            with contextlib.suppress(Broken, Unavailable, Interrupted, ValueError, OSError):
                self._answer = self._exchange.answer(left())
        refusals, hosts = 0, self._plan.options.ssh_host
        while not self._has_ended() and self._clock.monotonic() < deadline - 1 and refusals < len(hosts):
            try:
                link, remote = self._hosts.connect(self._key, left() / 2)
                self._answer = self._ask(link, remote, cancel=True).answer(left())
            except Rejected:
                refusals += 1
            except (Broken, Unavailable, Interrupted):
                self._clock.sleep(pause)
        if self._answer and self._hosts.link and self._remote:
            with guard(self._console, "bring the evidence back"):
                self._bring_evidence(self._hosts.link, self._remote, timeout=left() + 1)
        else:
            self._console.warn(self._unconfirmed)


def run_subcommand(world: World, plan: Plan, arguments: Sequence[object]) -> int:
    """Runs a subcommand on the login node. `arguments` reach cli/serve.py as they are."""

    def ask(link: Link, remote: Remote) -> Answer:
        order = orders.make(plan, Paths(workspace, world.env, remote), world.env)._replace(
            subcommand=arguments
        )
        order.plan.update(submit_dir=remote.workspace, workdir=remote.workspace)
        if (
            certificate := link.certificate()
        ) and certificate.ends > world.clock.time():  # or it was not used
            order = order._replace(certificate_ends=certificate.ends)
        return Exchange(link, remote, order, world).answer()

    workspace = workspace_of(world.env)
    with contextlib.closing(Hosts(plan, [workspace], world)) as hosts:
        return hosts.persist(orders.folder_key(plan, world.env), ask, has_job=lambda: False).exit_code
