"""The login nodes, tried in turn, for as long as that is worth it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ...config.settings import given
from ...model.options import Options
from ...model.plan import Plan
from ...model.world import World
from ...util.clock import format_duration, pause_before
from ...util.errors import Rejected, Unavailable
from . import copy, orders
from .copy import Remote
from .kept_login import KeptLogin
from .link import Broken, Link
from .wire import Answer


class Hosts:
    """Holds at most one connection."""

    def __init__(
        self, plan: Plan, copied: Sequence[Path], world: World, kept: KeptLogin | None = None
    ) -> None:
        """With `kept`, the login outlives this process, and may be an earlier step's."""
        self._env, self._clock, self._console = world.env, world.clock, world.console
        # The key is in no file of ours, so it comes from the environment each time.
        key = given(world.env).get("ssh-key", "")
        self._options = Options({**plan.written, "ssh-key": key})
        orders.check(plan, copied, world.env, self._options.ssh_key)
        self._hosts = list(plan.options.ssh_host)
        self.link: Link | None = None
        self._kept, self._has_begun, self._is_left_open = kept, False, False
        self._was_refused = False
        """A login beside a full one was refused. Further tries could have the address banned."""

    def connect(self, key: str, timeout: float = 120) -> tuple[Link, Remote]:
        """A second call gives the login at hand up, and goes on to the next host."""
        if self.link and self.link.was_full:
            return self._with_a_free_session(self.link.host, key, timeout)
        is_first, self._has_begun = not self._has_begun, True
        self._is_left_open = False
        self.close()
        # Where logging in takes a second factor, only a host with an open connection is of any use.
        if is_first and (found := self._resume(key, timeout) or self._borrow(self._hosts, key, timeout)):
            return found
        self._begin_after(host := self._hosts[0])
        found = None if is_first else self._borrow([host], key, timeout)
        return found or self._prepare(self._log_in(host, timeout), key, timeout)

    def _with_a_free_session(self, host: str, key: str, timeout: float) -> tuple[Link, Remote]:
        """Logs in beside a login that is full, and that another step may be using. If it cannot, it tries
        that login again."""
        was_kept = self._is_left_open
        self.close()
        self._is_left_open = False
        if not self._was_refused:
            try:
                link = self._log_in(host, timeout)
            except Rejected:
                self._was_refused = True
                self.close()
            else:
                return self._prepare(link, key, timeout, is_kept=not was_kept)
        found = self._resume(key, timeout) or self._borrow([host], key, timeout)
        return found or self._prepare(self._log_in(host, timeout), key, timeout)

    def _resume(self, key: str, timeout: float) -> tuple[Link, Remote] | None:
        """The login that an earlier step has left open."""
        if not (resumed := self._kept and self._kept.resume(self._options)):
            return None
        link, remote = resumed
        self.link, self._is_left_open = link, True
        self._begin_after(link.host)
        return resumed if remote.version == copy.program_version() else self._prepare(link, key, timeout)

    def _borrow(self, hosts: Sequence[str], key: str, timeout: float) -> tuple[Link, Remote] | None:
        """With no key of ours: the first connection that the user has opened to one of these."""
        has_key = self._options.ssh_key or (self._kept and self._kept.has_key)
        for host in () if has_key else hosts:
            if (link := self._new_link(host)).borrow():
                self._begin_after(host)
                return self._prepare(link, key, timeout)
            self.close()
        return None

    def _begin_after(self, host: str) -> None:
        after = self._hosts.index(host) + 1
        self._hosts = self._hosts[after:] + self._hosts[:after]

    def _new_link(self, host: str) -> Link:
        options = self._options
        self.link = self._kept.new_link(host, options) if self._kept else Link(host, options, self._env)
        return self.link

    def _log_in(self, host: str, timeout: float) -> Link:
        link = self._new_link(host)
        if self._kept:
            self._kept.open(link, min(timeout, 45))
        else:
            link.open(min(timeout, 45))
        return link

    def _prepare(self, link: Link, key: str, timeout: float, is_kept: bool = True) -> tuple[Link, Remote]:
        try:
            remote = copy.prepare(link, self._options.remote_dir, key, timeout)
        except Broken:
            if not link.was_full or link.is_borrowed or self._is_left_open:
                raise
            raise Rejected(
                f"{link.host} accepted the login, but runs no command (MaxSessions 0). "
                "Name a login node in ssh-host, and a bastion in ssh-jump."
            ) from None
        if self._kept and is_kept:
            self._kept.keep(link, remote)
            self._is_left_open = True
        return link, remote

    def persist(
        self, key: str, work: Callable[[Link, Remote], Answer], has_job: Callable[[], bool]
    ) -> Answer:
        """With a job at stake, it tries for as long as the lease lasts. Before that, `retries` rounds."""
        options = self._options
        failures, lost_at, was_let_in = 0, self._clock.monotonic(), False
        full_at: list[float] = []
        while True:
            link, is_full = None, False
            try:
                link, remote = self.connect(key)
                was_let_in = True
                return work(link, remote)
            except Broken as broken:
                problem, is_full = f"{self._hosts[-1]}: {broken}", bool(self.link and self.link.was_full)
                if broken.after_progress:
                    failures, lost_at, full_at = 0, self._clock.monotonic(), []
            except Rejected as error:
                if link or not has_job():
                    raise
                if len(self._hosts) == 1:  # the same settings have worked, unless this is the first try
                    raise (Unavailable(str(error)) if was_let_in else error) from None
                problem = str(error)
                self._hosts.pop()  # a host that refuses a key again and again bans the address
            if is_full:
                full_at.append(self._clock.monotonic())
                self._await_a_session(problem, len(full_at), since=full_at[0])
                continue
            failures += 1
            rounds, mid_round = divmod(failures, len(self._hosts))
            if has_job() and self._clock.monotonic() - lost_at >= options.orphan_timeout:
                raise Unavailable(
                    f"No login node kept the run going for orphan-timeout, so the job ends itself. {problem}"
                )
            if not has_job() and rounds > options.retries:
                raise Unavailable(f"No login node answered. Check ssh-host and the network. {problem}")
            pause = 0 if mid_round else pause_before(rounds, longest=min(30, options.orphan_timeout / 5))
            self._console.say(f"{problem.rstrip('.')}. Trying {self._hosts[0]} in {format_duration(pause)}.")
            self._clock.sleep(pause)

    def _await_a_session(self, problem: str, tries: int, since: float) -> None:
        """The first time, `connect` at once tries a login of its own."""
        if self._clock.monotonic() - since >= self._options.orphan_timeout:
            raise Unavailable(f"No session became free for orphan-timeout. Run fewer jobs at once. {problem}")
        if tries > 1:
            pause = pause_before(tries - 1, longest=10)
            self._console.say(f"{problem}. Trying again in {format_duration(pause)}.")
            self._clock.sleep(pause)

    def close(self) -> None:
        if self.link and self._is_left_open:
            self.link.leave()
        elif self.link:
            self.link.close()
        self.link = None
