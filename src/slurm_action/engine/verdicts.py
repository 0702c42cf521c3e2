"""Gives an attempt its one verdict, with a reason that is fit to show, and saves it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..jobdir.log import Log
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.hostlist import in_brief
from ..model.judge import Facts, judge, without_outage_rules
from ..model.plan import Plan
from ..model.record import Record
from ..model.task import Attempt, Cause, Task, is_retried
from ..model.values import slurm_seconds
from ..model.verdict import Judgement, Verdict, judgement
from ..util.redact import Redactor
from ..util.text import one_line, shorten
from .gate import Gate
from .loop import Loop

_LONGEST_REASON = 1000
_NO_NETWORK = "The nodes may have no network: if so, download in a step that runs on the runner."


class Referee:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        progress: Progress,
        log: Log,
        gate: Gate,
        console: Console,
        redactor: Redactor,
    ) -> None:
        self._loop, self._plan, self._progress, self._log = loop, plan, progress, log
        self._gate, self._console, self._redactor = gate, console, redactor

    def record_verdict(self, attempt: Attempt, outcome: Facts | Judgement) -> None:
        """An attempt that got no job comes with its judgement. One that did comes with what was seen."""
        found = self._judge(attempt, outcome) if isinstance(outcome, Facts) else outcome
        reason = one_line(self._redactor.text(found.reason))  # cut only now, or half a secret would stay
        attempt.conclude(found._replace(reason=shorten(reason, _LONGEST_REASON).strip()))
        self._progress.try_to_save()

    def _judge(self, attempt: Attempt, facts: Facts) -> Judgement:
        facts = self._with_what_the_task_knows(facts)
        _note(attempt, facts)
        self.note_times(attempt, facts.record)
        found = judge(facts)
        if found.rule and found.verdict is Verdict.OUTAGE:
            found = self._outage_or_not(facts, found)
        advice = self._gate.last_outage if found.turned_away else self._advice(attempt, facts, found)
        return _with_advice(found, advice)

    def _outage_or_not(self, facts: Facts, outage: Judgement) -> Judgement:
        """A line about a failed download looks the same on nodes that never had a network."""
        servers_answer, otherwise = self._gate.servers_answer(), judge(without_outage_rules(facts))
        if servers_answer:
            self._console.say(f"Rule {outage.rule} matched, but all of requires answers, so it is no outage.")
            return _with_advice(otherwise, _NO_NETWORK)
        if servers_answer is False:
            return outage
        if self._gate.has_passed_before():
            return _with_advice(outage, _NO_NETWORK)
        why = f"Rule {outage.rule} matched, but this job has not passed here before, so it is no outage."
        return _with_advice(otherwise, f"{why} {_NO_NETWORK}")

    def note_times(self, attempt: Attempt, record: Record) -> None:
        allocation, now = attempt.allocation, self._loop.time()
        ran = now - (allocation.started_at or now) if record.seconds is None else record.seconds
        started = min(allocation.started_at or now, now - ran)
        attempt.run_seconds = round(max(0.0, ran), 2)
        allocation.queue_seconds = round(max(0.0, started - (allocation.submitted_at or now)), 2)
        limit = slurm_seconds(self._plan.request.value("time", {})) if self._plan.on_cluster else None
        attempt.usage = {
            **record.usage,
            **({"time_limit_seconds": limit} if limit and record.started else {}),
        }
        attempt.setup_seconds, attempt.idle_seconds = record.ready_after or 0, record.idle_before
        if (
            record.free_at is not None
        ):  # a node that died says nothing of when, but it cannot have idled longer
            attempt.idle_seconds = round(
                min(max(0, ran - record.free_at), self._plan.options.idle_timeout), 2
            )

    def _advice(self, attempt: Attempt, facts: Facts, found: Judgement) -> str:
        is_last_fault = found.verdict is Verdict.NODE_FAULT and not facts.can_retry
        if is_last_fault and (tried := _failed_alike(self._progress.task, attempt)):
            return f"It failed at the same point on {in_brief(tried)} too, so suspect the job or its check."
        if facts.record.phase == "preflight" and found.unstartable:
            probe = _name_of(self._plan.options.preflight)
            return f"The log says why {probe} could not; correct preflight, or provide it in setup."
        return ""

    def _with_what_the_task_knows(self, facts: Facts) -> Facts:
        plan, task = self._plan, self._progress.task
        # A retry that passes is compared with the attempt before it, to quarantine a node.
        could_decide = facts.cause is not Cause.CANCELLED and (
            facts.record.code != 0 or len(task.attempts) > 1
        )
        one_more = [*task.judgements, judgement(Verdict.INFRASTRUCTURE, "")]
        return facts._replace(
            matches=self._log.matches(decide=could_decide),
            named_nodes=self._log.named_nodes,
            infra_codes=plan.options.infra_codes,
            unstartable_before=frozenset(_unstartable(task.attempts[:-1])),
            can_retry=plan.on_cluster and is_retried(one_more, plan.options),
            folder=str(self._progress.folder.job.path),
            workdir=plan.workdir,
            may_requeue=plan.may_requeue,
        )


def _with_advice(found: Judgement, advice: str) -> Judgement:
    return found._replace(reason=f"{found.reason} {advice}")


def _failed_alike(task: Task, attempt: Attempt) -> list[str]:
    """The other nodes on which this task had a node fault in the same phase."""
    alike = [each for each in task.attempts[:-1] if each.phase and each.phase == attempt.phase]
    avoided = {node for each in alike if each.judgement for node in each.judgement.avoid}
    return sorted(avoided.difference(attempt.allocation.nodes))


def _name_of(code: str) -> str:
    """The first program that shell text names, and none of the rest, which may hold a secret."""
    assignment = r"""\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*\s+"""
    found = re.search(rf"(?m)^\s*(?:{assignment})*([\w./:-]+)(?![^\s;])", code)
    return f"'{found[1]}'" if found else "it"


def _unstartable(earlier: Sequence[Attempt]) -> Iterator[str]:
    """Nodes on which the job could not begin, unless another has since shown that the request is sound."""
    for attempt in earlier:
        if attempt.judgement and not any(later.got_past(attempt) for later in earlier[attempt.number :]):
            yield from attempt.judgement.unstartable


def _note(attempt: Attempt, facts: Facts) -> None:
    allocation, record = attempt.allocation, facts.record
    allocation.state, allocation.nodes = facts.status.label, list(facts.nodes)
    allocation.partition = record.partition
    attempt.phase = record.phase or ("launch" if facts.claimed else "")  # a claim proves no more
    attempt.exit_code = record.code
    attempt.rules = [match.rule.name for match in facts.matches]
