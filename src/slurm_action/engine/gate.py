"""Keeps a run out of the queue while there is an outage, and reports the outages that the run meets."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..cluster_state import outages
from ..cluster_state.store import Store
from ..model.console import Console
from ..model.options import Options
from ..model.record import Record
from ..model.task import Attempt
from ..model.verdict import Judgement, Verdict, judgement
from ..util import dependencies
from ..util.clock import format_duration
from ..util.errors import NoIndex, Rejected
from ..util.redact import Redactor
from .loop import Loop

_LOOK_EVERY = 1
_ASK_SERVERS_EVERY = 30


class Gate:
    def __init__(
        self,
        loop: Loop,
        options: Options,
        store: Store,
        env: Mapping[str, str],
        console: Console,
        redactor: Redactor,
        is_shared: bool,
    ) -> None:
        self._loop, self._options, self._store = loop, options, store
        self._console, self._redactor = console, redactor
        self._me = outages.identity(env)
        self._looked_at, self._was_open = -math.inf, False
        self._reported = False
        self._waiting_since: float | None = None  # shards wait queue-timeout together, not one after another
        self._down: list[str] = []
        self._servers_asked_at = -math.inf
        self._servers_answer_lasts = 10 if is_shared else 0  # or each shard would ask again
        self._is_shared = is_shared
        self.last_outage = ""

    async def admit(self) -> Judgement | None:
        """None if the job may be submitted."""
        options, told = self._options, ""
        while True:
            is_clear = self._is_shared and not self.turns_jobs_away()  # shards share a recent look
            breaker = "" if is_clear else self._breaker()
            outage = breaker or self._servers_down()
            if not outage:
                self._waiting_since = None
                return None
            if options.on_outage == "ignore":
                self._console.warn(f"Going on, since on-outage is ignore. {outage}")
                return None
            if self._waiting_since is None:
                self._waiting_since = self._loop.now()
            waited = self._loop.now() - self._waiting_since
            left = options.queue_timeout - waited if options.queue_timeout else math.inf
            if options.on_outage == "fail" or left <= 0:
                after = (
                    f"Gave up after {format_duration(waited)} (queue-timeout). "
                    if options.on_outage == "wait"
                    else ""
                )
                return judgement(Verdict.OUTAGE, after + outage)
            if outage != told:
                self._console.say(f"Waiting for the outage to end. {outage}")
                told = outage
            await self._loop.sleep(min(_LOOK_EVERY if breaker else _ASK_SERVERS_EVERY, left))

    async def after(self, attempt: Attempt) -> None:
        """A retry gets a new job, so nothing is left to do about the last one's nodes."""

    def turns_jobs_away(self) -> bool:
        """Whether a queued job that starts now should do no work. The answer is up to a second old."""
        if self._loop.now() - self._looked_at >= _LOOK_EVERY:
            self._breaker()
        return self._was_open

    def hear_of_end(self, record: Record) -> None:
        """Reports an exit 78 ahead of the verdict, while the job still holds its nodes."""
        if record.clean and record.code == 78 and not record.stopped and self._options.infra_codes:
            self.report("A job exited with code 78.")

    def report(self, reason: str) -> None:
        ttl = self._options.outage_ttl
        if not self._reported and outages.report(self._store, self._me, self._redactor.text(reason), ttl):
            until = f"for {format_duration(ttl)}, or until outage clear"
            self._console.say(f"Reported an outage. It stops jobs like this one {until}.")
        self._reported, self._looked_at = True, -math.inf

    def servers_answer(self) -> bool:
        self._servers_asked_at = -math.inf  # a job has just failed to reach one
        try:
            return bool(self._options.requires) and not self._servers_down()
        except Rejected:  # requests cannot be installed here, which must not cost the job its verdict
            return False

    def _breaker(self) -> str:
        """The outage that stops this run, in words, or nothing."""
        options = self._options
        if options.on_outage == "ignore":
            return ""
        reports = outages.current(self._store, options.outage_ttl)
        stopping = outages.stopping(reports, self._me.commit, options.outage_witnesses)
        self._looked_at, self._was_open = self._loop.now(), bool(stopping)
        if stopping:
            self.last_outage = outages.explain(stopping, self._me.commit, options.outage_witnesses)
        return self.last_outage if stopping else ""

    def _servers_down(self) -> str:
        if not self._options.requires:
            return ""
        try:
            dependencies.need("requests")
        except NoIndex as error:
            return self._redactor.text(f"The servers in requires cannot be asked. {error}")
        from .requires import unanswered

        if self._loop.now() - self._servers_asked_at >= self._servers_answer_lasts:
            self._down, self._servers_asked_at = unanswered(self._options.requires), self._loop.now()
        down = self._down
        return self._redactor.text(f"A server in requires is down: {'; '.join(down)}.") if down else ""
