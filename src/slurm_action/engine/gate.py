"""Keeps a run out of the queue while there is an outage, and reports the outages that the run meets."""

from __future__ import annotations

import math

from ..cluster_state import outages
from ..model.record import Record
from ..model.task import Attempt
from ..model.verdict import Judgement, Verdict, judgement
from ..util import dependencies
from ..util.clock import format_duration
from ..util.errors import NoIndex, Rejected
from .context import RunContext
from .loop import Loop
from .requires import unanswered

_LOOK_EVERY = 1
_ASK_SERVERS_EVERY = 30


class Gate:
    def __init__(self, loop: Loop, run: RunContext) -> None:
        plan, env, is_shared = run.plan, run.world.env, len(run.plan.shards) > 1
        self._loop, self._options, self._store = loop, plan.options, run.store
        self._console, self._redactor = run.world.console, run.world.redactor
        self._me = outages.identity(env)
        self._looked_at, self._was_open = -math.inf, False
        where = (env.get("GITHUB_WORKFLOW", ""), env.get("GITHUB_JOB", ""), plan.title, plan.scheduler)
        self._job = "\n".join([self._me.repository, *where])
        self._has_noted_a_pass = False
        self._reported: set[str] = set()
        self._waiting_since: float | None = None  # shards wait queue-timeout together, not one after another
        self._down: list[str] = []
        self._untrusted = ""
        self._servers_asked_at = -math.inf
        self._servers_answer_lasts = 10 if is_shared else 0  # or each shard would ask again
        self.last_outage = ""

    async def admit(self) -> Judgement | None:
        """None if the job may be submitted."""
        options, told = self._options, ""
        while True:
            breaker = self.last_outage if self.turns_jobs_away() else ""
            outage = breaker or self._servers_down()
            if self._untrusted and not breaker and options.on_outage != "ignore":
                return judgement(Verdict.REJECTED, self._redactor.text(self._untrusted))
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

    def turns_jobs_away(self) -> bool:
        """Whether an outage stops this run. The answer is up to a second old, so shards share it."""
        options, commit = self._options, self._me.commit
        if options.on_outage != "ignore" and self._loop.now() - self._looked_at >= _LOOK_EVERY:
            reports = outages.counting_for(self._me, outages.current(self._store, options.outage_ttl))
            stopping = outages.stopping(reports, commit, options.outage_witnesses)
            self._looked_at, self._was_open = self._loop.now(), bool(stopping)
            if stopping:
                self.last_outage = outages.explain(stopping, commit, options.outage_witnesses)
        return self._was_open

    def hear_of_end(self, attempt: Attempt, record: Record) -> None:
        """Reports an exit 78 ahead of the verdict, while the job still holds its nodes."""
        if record.clean and record.code == 78 and not record.stopped and self._options.infra_codes:
            self.report(attempt, "A job exited with code 78.")

    def report(self, attempt: Attempt, reason: str, by_a_rule: bool = False) -> None:
        """A line of one project's log is too little to stop another."""
        if attempt.name in self._reported:
            return
        ttl, only_for = self._options.outage_ttl, self._me.repository if by_a_rule else ""
        if outages.report(self._store, self._me, self._redactor.text(reason), ttl, only_for=only_for):
            until = f"for {format_duration(ttl)}, or until outage clear"
            self._console.say(f"Reported an outage. It stops jobs like this one {until}.")
        self._reported.add(attempt.name)
        self._looked_at = -math.inf

    def note_pass(self) -> None:
        if not self._has_noted_a_pass:
            outages.note_pass(self._store, self._job)
        self._has_noted_a_pass = True

    def has_passed_before(self) -> bool:
        return outages.has_passed(self._store, self._job)

    def servers_answer(self) -> bool | None:
        """None if `requires` names none, or they cannot be asked."""
        self._servers_asked_at = -math.inf  # a job has just failed to reach one
        try:
            return not self._servers_down() if self._options.requires else None
        except Rejected:  # requests cannot be installed here, which must not cost the job its verdict
            return None

    def _servers_down(self) -> str:
        if not self._options.requires:
            return ""
        try:
            dependencies.need("requests")
        except NoIndex as error:
            return self._redactor.text(f"The servers in requires cannot be asked. {error}")
        if self._loop.now() - self._servers_asked_at >= self._servers_answer_lasts:
            self._down, untrusted = unanswered(self._options.requires)
            self._untrusted, self._servers_asked_at = _about(untrusted), self._loop.now()
        down = self._down
        return self._redactor.text(f"A server in requires is down: {'; '.join(down)}.") if down else ""


def _about(untrusted: list[str]) -> str:
    if not untrusted:
        return ""
    return (
        f"A server in requires has a certificate that this host does not trust: {'; '.join(untrusted)}. "
        "Correct the URL, or name the file of its authority in SSL_CERT_FILE."
    )
