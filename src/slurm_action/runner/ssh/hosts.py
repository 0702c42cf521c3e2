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
        self._kept, self._may_resume, self._is_left_open = kept, True, False

    def connect(self, key: str, timeout: float = 120) -> tuple[Link, Remote]:
        """A second call gives the login at hand up, and goes on to the next host."""
        self._is_left_open = False
        self.close()
        kept, options = self._kept, self._options
        may_resume, self._may_resume = self._may_resume, False
        if kept and may_resume and (resumed := kept.resume(options)):
            link, remote = resumed
            self.link, self._is_left_open = link, True
            after = self._hosts.index(link.host) + 1
            self._hosts = self._hosts[after:] + self._hosts[:after]
            return resumed if remote.version == copy.program_version() else self._prepare(link, key, timeout)
        host = self._hosts.pop(0)
        self._hosts.append(host)
        if kept:
            self.link = kept.new_link(host, options)
            kept.open(self.link, min(timeout, 45))
        else:
            self.link = Link(host, options, self._env)
            self.link.open(min(timeout, 45))
        return self._prepare(self.link, key, timeout)

    def _prepare(self, link: Link, key: str, timeout: float) -> tuple[Link, Remote]:
        remote = copy.prepare(link, self._options.remote_dir, key, timeout)
        if self._kept:
            self._kept.keep(link, remote)
            self._is_left_open = True
        return link, remote

    def persist(
        self, key: str, work: Callable[[Link, Remote], Answer], has_job: Callable[[], bool]
    ) -> Answer:
        """With a job at stake, it tries for as long as the lease lasts. Before that, `retries` rounds."""
        options = self._options
        failures, lost_at, was_let_in = 0, self._clock.monotonic(), False
        while True:
            link = None
            try:
                link, remote = self.connect(key)
                was_let_in = True
                return work(link, remote)
            except Broken as broken:
                problem = f"{self._hosts[-1]}: {broken}"
                if broken.after_progress:
                    failures, lost_at = 0, self._clock.monotonic()
            except Rejected as error:
                if link or not has_job():
                    raise
                if len(self._hosts) == 1:  # the same settings have worked, unless this is the first try
                    raise (Unavailable(str(error)) if was_let_in else error) from None
                problem = str(error)
                self._hosts.pop()  # a host that refuses a key again and again bans the address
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

    def close(self) -> None:
        if self.link and self._is_left_open:
            self.link.leave()
        elif self.link:
            self.link.close()
        self.link = None
