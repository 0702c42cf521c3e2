"""Stands between a run and the queue while there is an outage, and reports the ones that it meets."""

from __future__ import annotations

import contextlib

from .. import dependencies
from ..clock import format_duration
from ..context import Context
from ..errors import NoIndex, Rejected
from ..job.folder import AttemptFolder
from ..job.record import Record
from ..state import outages
from ..verdict import Judgement, judgement

_LOOK_EVERY = 1
_ASK_SERVERS_EVERY = 30


class Gate:
    def __init__(self, run: Context) -> None:
        self._run = run
        self._me = outages.identity(run.env)
        self._next_look = 0.0
        self._stopping: bool | None = None
        self._reported = False
        self.last_outage = ""

    def admit(self) -> Judgement | None:
        """None if the job may be submitted."""
        run = self._run
        self._stopping = None
        started, told = run.clock.monotonic(), ""
        while True:
            breaker = self._breaker()
            outage = breaker or self._servers_down()
            if not outage:
                return None
            if run.options.on_outage == "ignore":
                run.console.warn(f"Going on, since on-outage is ignore. {outage}")
                return None
            waited = run.clock.monotonic() - started
            left = run.options.queue_timeout - waited if run.options.queue_timeout else float("inf")
            if run.options.on_outage == "fail" or left <= 0:
                after = f"Gave up after {format_duration(waited)} (queue-timeout). " if told else ""
                return judgement("outage", after + outage)
            if outage != told:
                run.console.say(f"Waiting for the outage to end. {outage}")
                told = outage
            run.clock.sleep(min(_LOOK_EVERY if breaker else _ASK_SERVERS_EVERY, left))

    def keep_stop_file(self, folder: AttemptFolder) -> None:
        """While the job is queued, the file is there for as long as the breaker is open."""
        if self._run.clock.monotonic() >= self._next_look:
            self._next_look = self._run.clock.monotonic() + _LOOK_EVERY
            stopping = bool(self._breaker())
            if stopping != self._stopping:
                with contextlib.suppress(OSError):  # the next look tries again
                    folder.set_stop(stopping)
                    self._stopping = stopping

    def hear_of_end(self, record: Record) -> None:
        """Reports an exit 78 ahead of the verdict, while the job still holds its nodes."""
        if record.clean and record.code == 78 and not record.stopped and self._run.options.infra_codes:
            self.report("A job exited with code 78.")

    def report(self, reason: str) -> None:
        run, ttl = self._run, self._run.options.outage_ttl
        if not self._reported and outages.report(run.store, self._me, run.redactor.text(reason), ttl):
            run.log.read()  # so that the job's last words come first
            until = f"for {format_duration(ttl)}, or until outage clear"
            run.console.say(f"Reported an outage. It stops jobs like this one {until}.")
        self._reported = True

    def servers_answer(self) -> bool:
        try:
            return bool(self._run.options.requires) and not self._servers_down()
        except Rejected:  # requests cannot be installed here, which must not cost the job its verdict
            return False

    def _breaker(self) -> str:
        options = self._run.options
        if options.on_outage == "ignore":
            return ""
        reports = outages.current(self._run.store, options.outage_ttl)
        stopping = outages.stopping(reports, self._me.commit, options.outage_witnesses)
        if stopping:
            self.last_outage = outages.explain(stopping, self._me.commit, options.outage_witnesses)
        return self.last_outage if stopping else ""

    def _servers_down(self) -> str:
        if not self._run.options.requires:
            return ""
        try:
            dependencies.need("requests")
        except NoIndex as error:
            return self._run.redactor.text(f"The servers in requires cannot be asked. {error}")
        from .requires import unanswered

        down = unanswered(self._run.options.requires)
        return self._run.redactor.text(f"A server in requires is down: {'; '.join(down)}.") if down else ""
