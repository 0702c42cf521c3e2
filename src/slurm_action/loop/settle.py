"""Gives an attempt its one verdict, with a reason that is fit to show, and saves it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import verdict
from ..context import Context
from ..job.progress import Attempt
from ..scheduler.hostlist import in_brief
from ..text import one_line, shorten
from ..verdict import Facts, Judgement
from .gate import Gate

_LONGEST_REASON = 1000


def settle(run: Context, gate: Gate, attempt: Attempt, outcome: Facts | Judgement) -> None:
    """An attempt that got no job comes with its judgement. One that did comes with the monitor's facts."""
    found = _judge(run, gate, attempt, outcome) if isinstance(outcome, Facts) else outcome
    reason = one_line(run.redactor.text(found.reason))  # cut only now, or half a secret would stay
    attempt.judgement = found._replace(reason=shorten(reason, _LONGEST_REASON).strip())
    attempt.unshared = True
    run.progress.try_to_save()


def _judge(run: Context, gate: Gate, attempt: Attempt, facts: Facts) -> Judgement:
    facts = _with_what_the_run_knows(run, facts)
    _note(run, attempt, facts)
    found = verdict.judge(facts)
    if found.rule and found.verdict == "outage" and gate.servers_answer():
        run.console.say(f"Rule {found.rule} matched, but all of requires answers, so it is no outage.")
        found = verdict.judge(verdict.without_outage_rules(facts))
    advice = gate.last_outage if found.turned_away else _advice(run, attempt, facts, found)
    return found._replace(reason=f"{found.reason} {advice}")


def _advice(run: Context, attempt: Attempt, facts: Facts, found: Judgement) -> str:
    if found.verdict == "node-fault" and not facts.can_retry and (tried := _failed_alike(run, attempt)):
        return f"It failed at the same point on {in_brief(tried)} too, so suspect the job or its check."
    if facts.record.phase == "preflight" and found.unstartable:
        probe = _name_of(run.options.preflight)
        return f"The log says why {probe} could not; correct preflight, or provide it in setup."
    return ""


def _failed_alike(run: Context, attempt: Attempt) -> list[str]:
    """The other nodes on which this run had a node fault in the same phase."""
    alike = [each for each in run.progress.attempts[:-1] if each.phase and each.phase == attempt.phase]
    avoided = {node for each in alike if each.judgement for node in each.judgement.avoid}
    return sorted(avoided.difference(attempt.nodes))


def _name_of(code: str) -> str:
    """The first program that shell text names, and none of the rest, which may hold a secret."""
    assignment = r"""\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*\s+"""
    found = re.search(rf"(?m)^\s*(?:{assignment})*([\w./:-]+)(?![^\s;])", code)
    return f"'{found[1]}'" if found else "it"


def _with_what_the_run_knows(run: Context, facts: Facts) -> Facts:
    one_more = [*run.progress.judgements, verdict.judgement("infrastructure", "")]
    return replace(
        facts,
        matches=run.log.finish(),
        named_nodes=frozenset(run.log.scanner.named_nodes),
        infra_codes=run.options.infra_codes,
        unstartable_before=frozenset(_unstartable(run.progress.attempts[:-1])),
        can_retry=run.plan.scheduler == "slurm" and verdict.is_retried(one_more, run.budgets),
        folder=str(run.folder.path),
        workdir=run.plan.workdir,
        may_requeue=run.plan.request.emulated.get("requeue") != "no",
    )


def _unstartable(earlier: Sequence[Attempt]) -> Iterator[str]:
    """Nodes on which the job could not begin, unless another has since shown that the request is sound."""
    for attempt in earlier:
        if attempt.judgement and not any(later.got_past(attempt) for later in earlier[attempt.number :]):
            yield from attempt.judgement.unstartable


def _note(run: Context, attempt: Attempt, facts: Facts) -> None:
    attempt.state, attempt.nodes = facts.status.state, list(facts.nodes)
    attempt.phase = facts.record.phase or ("launch" if facts.claimed else "")  # a claim proves no more
    attempt.exit_code = facts.record.code
    attempt.rules = [match.rule.name for match in facts.matches]
    now = run.clock.time()
    ran = now - (attempt.started_at or now) if facts.record.seconds is None else facts.record.seconds
    started = min(attempt.started_at or now, now - ran)
    attempt.run_seconds = round(max(0.0, ran), 2)
    attempt.queue_seconds = round(max(0.0, started - (attempt.submitted_at or now)), 2)
