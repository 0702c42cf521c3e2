"""Gives an attempt its one verdict, and tells the cluster's other jobs what it has shown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..cluster_state import quarantine
from ..model.hostlist import in_brief
from ..model.judge import Facts, judge, without_outage_rules
from ..model.rules.network import reached_no_server
from ..model.task import Attempt, Cause, Task, is_retried
from ..model.verdict import Judgement, Verdict, judgement
from ..util.clock import format_duration
from ..util.text import one_line, shorten
from . import places
from .parts import Parts
from .state import Judged, Measured, Published

_LONGEST_REASON = 1000
_LAST_LINES = 4000
"""The bytes of a failed job's log in which a download that found no network is looked for."""


def give(parts: Parts, outcome: Facts | Judgement) -> None:
    """An attempt that got no job comes with its judgement. One that did comes with what was seen."""
    found = _judge(parts, outcome) if isinstance(outcome, Facts) else outcome
    if parts.attempt.left_in_queue:
        kept = format_duration(parts.options.keep_place)
        found = _with_advice(found, f"A run that begins within {kept} takes over its place in the queue.")
    reason = one_line(parts.run.world.redactor.text(found.reason))  # before a cut can halve a secret
    parts.state.apply(Judged(found._replace(reason=shorten(reason, _LONGEST_REASON).strip())))


def measure(parts: Parts, facts: Facts) -> Measured:
    attempt, record, now = parts.attempt, facts.record, parts.loop.time()
    ran = now - (attempt.started_at or now) if record.seconds is None else record.seconds
    started, fit = min(attempt.started_at or now, now - ran), parts.placement.fit(attempt)
    granted = facts.status.time_limit or parts.attempt_folder.time_limit()
    asked = None if parts.placement.may_get_less_time else parts.placement.time_limit
    limit = granted or (asked and (fit.seconds or asked))
    idle: float = record.idle_before
    if record.free_at is not None:  # a node that died says nothing of when, but it cannot have idled longer
        idle = round(min(max(0, ran - record.free_at), parts.options.idle_timeout), 2)
    return Measured(
        state=facts.status.label,
        nodes=facts.nodes,
        partition=record.partition,
        phase=record.phase or ("launch" if facts.claimed else ""),  # a claim proves no more
        exit_code=record.code,
        rules=[match.rule.name for match in facts.matches],
        usage={**record.usage, **({"time_limit_seconds": limit} if limit and record.started else {})},
        queue_seconds=round(max(0.0, started - (attempt.submitted_at or now)), 2),
        run_seconds=round(max(0.0, ran), 2),
        setup_seconds=record.ready_after or 0,
        idle_seconds=idle,
        account=record.account,
        fitted_seconds=fit.seconds,
        fit_reason=fit.reason,
    )


def publish(parts: Parts, attempt: Attempt) -> None:
    """An outage, a bad node, a line of history. Only a process that can redact the log quotes it."""
    found = attempt.judgement
    assert found
    if found.verdict is Verdict.OUTAGE and not found.turned_away:
        quotable = parts.run.can_submit or not found.rule
        reason = found.reason if quotable else f"Rule {found.rule} matched a job's log."
        parts.gate.report(attempt, reason, by_a_rule=bool(found.rule))
    elif found.verdict is Verdict.SUCCESS:
        parts.gate.note_pass()
    elif found.outgrew_its_fit and parts.fleet.is_news("outgrown"):
        parts.placement.note_outgrown()
    quarantine_bad_nodes(parts, attempt)
    places.close(parts, attempt)
    parts.placement.add_to_history(attempt)
    parts.state.apply(Published(), to=attempt)


def quarantine_bad_nodes(parts: Parts, attempt: Attempt) -> None:
    """A node is quarantined only if the same job then gets further on other nodes."""
    if attempt.number == 1 or not parts.placement.has_other_nodes:
        return
    store = parts.run.store
    known = {*attempt.nodes, *(entry.node for entry in quarantine.entries(store))}
    for earlier in parts.task.attempts[:-1]:
        found = earlier.judgement
        if not (found and attempt.got_past(earlier)) or found.rule in attempt.rules:
            continue  # a line that good nodes print too proves nothing
        guilty = [node for node in found.blamed if node not in known]
        reason = f"{found.reason} The same job got further on {in_brief(attempt.nodes)}."
        if guilty and quarantine.add(store, guilty, reason, parts.options.quarantine_ttl):
            parts.console.warn(f"Quarantined {in_brief(guilty)}, where this job had failed.")
            known.update(guilty)


def _judge(parts: Parts, facts: Facts) -> Judgement:
    facts = _with_what_the_task_knows(parts, facts)
    parts.state.apply(measure(parts, facts))
    facts = facts._replace(fitted_seconds=parts.attempt.fitted_seconds)
    found = judge(facts)
    if found.rule and found.verdict is Verdict.OUTAGE:
        found = _outage_or_not(parts, facts, found)
    elif found.verdict in (Verdict.FAILURE, Verdict.INFRASTRUCTURE) and facts.record.code:
        log_end = parts.attempt_folder.log_end(parts.log.offset, since=parts.log.offset - _LAST_LINES)
        if reached_no_server(log_end.decode(errors="replace")):
            found = _with_advice(found, _no_network(parts))
    return _with_advice(found, parts.gate.last_outage if found.turned_away else _advice(parts, facts, found))


def _outage_or_not(parts: Parts, facts: Facts, outage: Judgement) -> Judgement:
    """A line about a failed download looks the same on nodes that never had a network."""
    servers_answer, otherwise = parts.gate.servers_answer(), judge(without_outage_rules(facts))
    no_network = _no_network(parts)
    if servers_answer:
        parts.console.say(f"Rule {outage.rule} matched, but all of requires answers, so it is no outage.")
        return _with_advice(otherwise, no_network)
    if servers_answer is False:
        return outage
    if parts.gate.has_passed_before():
        return _with_advice(outage, no_network)
    why = f"It does not count as an outage (rule {outage.rule}), since this job has not passed here before."
    return _with_advice(otherwise, f"{no_network} {why}")


def _no_network(parts: Parts) -> str:
    return f"The nodes may have no network: {parts.placement.advice_for_downloads()}"


def _advice(parts: Parts, facts: Facts, found: Judgement) -> str:
    is_last_fault = found.verdict is Verdict.NODE_FAULT and not facts.can_retry
    if is_last_fault and (tried := _failed_alike(parts.task, parts.attempt)):
        return f"It failed at the same point on {in_brief(tried)} too, so suspect the job or its check."
    if facts.record.phase == "preflight" and found.unstartable:
        probe = _name_of(parts.options.preflight)
        return f"The log says why {probe} could not; correct preflight, or provide it in setup."
    return ""


def _with_what_the_task_knows(parts: Parts, facts: Facts) -> Facts:
    plan, task = parts.run.plan, parts.task
    # A retry that passes is compared with the attempt before it, to quarantine a node.
    could_decide = facts.cause is not Cause.CANCELLED and (facts.record.code != 0 or len(task.attempts) > 1)
    one_more = [*task.judgements, judgement(Verdict.INFRASTRUCTURE, "")]
    return facts._replace(
        matches=parts.log.matches(decide=could_decide),
        named_nodes=parts.log.named_nodes,
        infra_codes=plan.options.infra_codes,
        unstartable_before=frozenset(_unstartable(task.attempts[:-1])),
        can_retry=parts.placement.has_other_nodes and is_retried(one_more, plan.options),
        folder=str(parts.run.folder.path),
        workdir=plan.workdir,
        may_requeue=plan.may_requeue,
        was_taken=places.was_taken(parts),
        knocked_in_vain=plan.needs_its_runner and parts.attempt_folder.was_knocked_in_vain(),
        is_patient=parts.attempt.is_patient,
        unlucky_rivals=[each.profile for each in parts.attempt.rivals if each.was_unlucky],
    )


def _with_advice(found: Judgement, advice: str) -> Judgement:
    """A reason may end with a line of the log, which has no full stop."""
    stop = "." if advice and not found.reason.endswith((".", "!", "?")) else ""
    return found._replace(reason=f"{found.reason}{stop} {advice}".strip())


def _failed_alike(task: Task, attempt: Attempt) -> list[str]:
    """The other nodes on which this task had a node fault in the same phase."""
    alike = [each for each in task.attempts[:-1] if each.phase and each.phase == attempt.phase]
    avoided = {node for each in alike if each.judgement for node in each.judgement.avoid}
    return sorted(avoided.difference(attempt.nodes))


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
