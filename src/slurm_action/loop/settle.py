"""Gives an attempt its one verdict, and tells the cluster's other jobs what was learned."""

from __future__ import annotations

import re
from dataclasses import replace

from .. import verdict
from ..context import Context
from ..github.console import one_line
from ..job.progress import Attempt
from ..scheduler.hostlist import in_brief
from ..state import history, quarantine
from ..verdict import Facts, Judgement
from .gate import Gate

_LONGEST_REASON = 1000


def settle(run: Context, gate: Gate, attempt: Attempt, outcome: Facts | Judgement) -> None:
    if isinstance(outcome, Facts):
        facts = _completed(run, outcome)
        _note(run, attempt, facts)
        outcome = verdict.judge(facts)
        if outcome.rule and outcome.verdict == "outage" and gate.servers_answer():
            run.console.say(f"Rule {outcome.rule} matched, but all of requires answers, so it is no outage.")
            outcome = verdict.judge(verdict.without_outage_rules(facts))
        if outcome.turned_away:
            outcome = outcome._replace(reason=f"{outcome.reason} {gate.last_outage}")
        elif (
            outcome.verdict == "node-fault" and not facts.can_retry and (tried := _failed_alike(run, attempt))
        ):
            hint = f"It failed at the same point on {in_brief(tried)} too, so suspect the job or its check."
            outcome = outcome._replace(reason=f"{outcome.reason} {hint}")
        elif facts.record.phase == "preflight" and outcome.unstartable:
            probe = _program_of(run.options.preflight)
            fix = f"The log says why '{probe}' could not; correct preflight, or provide it in setup."
            outcome = outcome._replace(reason=f"{outcome.reason} {fix}")
    reason = one_line(run.redactor.text(outcome.reason))  # cut only now, or half a secret would stay
    attempt.judgement = outcome._replace(reason=reason[:_LONGEST_REASON].strip())
    run.progress.try_to_save()


def _failed_alike(run: Context, attempt: Attempt) -> list[str]:
    """The other nodes on which this run had a node fault in the same phase."""
    alike = [each for each in run.progress.attempts[:-1] if each.phase and each.phase == attempt.phase]
    return sorted(
        {node for each in alike if each.judgement for node in each.judgement.avoid} - {*attempt.nodes}
    )


def _program_of(code: str) -> str:
    """The first program that shell text names, and none of the rest, which may hold a secret."""
    found = re.search(r"""(?m)^\s*(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*\s+)*([\w./:-]+)(?![^\s;])""", code)
    return found[1] if found else "the preflight"


def _completed(run: Context, facts: Facts) -> Facts:
    earlier = run.progress.judgements
    one_more = [*earlier, verdict.judgement("infrastructure", "")]
    return replace(
        facts,
        matches=run.log.scanner.finish(),
        named_nodes=frozenset(run.log.scanner.named_nodes),
        infra_codes=run.options.infra_codes,
        unstartable_before=frozenset(node for judgement in earlier for node in judgement.unstartable),
        can_retry=run.plan.scheduler == "slurm"
        and verdict.is_retried(one_more, verdict.Budgets(run.options.retries, 0)),
        folder=str(run.folder.path),
        workdir=run.plan.workdir,
    )


def _note(run: Context, attempt: Attempt, facts: Facts) -> None:
    attempt.state, attempt.nodes = facts.status.state, list(facts.nodes)
    attempt.phase = facts.record.phase or ("run" if facts.claimed else "")
    attempt.exit_code = None if facts.record.stopped else facts.own_code
    attempt.rules = [match.rule.name for match in facts.matches]
    now = run.clock.time()
    ran = now - (attempt.started_at or now) if facts.record.seconds is None else facts.record.seconds
    started = min(attempt.started_at or now, now - ran)
    attempt.run_seconds = round(max(0.0, ran), 2)
    attempt.queue_seconds = round(max(0.0, started - (attempt.submitted_at or now)), 2)


def share(run: Context, gate: Gate, attempt: Attempt, quote_log: bool) -> None:
    """A line of the log is shared only from the environment that can redact it."""
    found = attempt.judgement
    assert found
    if found.verdict == "outage" and not found.turned_away:
        gate.report(
            found.reason if quote_log or not found.rule else f"Rule {found.rule} matched a job's log."
        )
    if run.plan.scheduler == "slurm":
        _quarantine_by_contrast(run, attempt, found)
        history.add(
            run.store, attempt, found, run.env.get("GITHUB_REPOSITORY", ""), run.redactor.text(run.plan.name)
        )


def _quarantine_by_contrast(run: Context, attempt: Attempt, found: Judgement) -> None:
    known = {entry.node for entry in quarantine.entries(run.store)} if attempt.number > 1 else set()
    for earlier in run.progress.attempts[:-1]:
        if not earlier.judgement or not verdict.got_past(earlier.phase, attempt.phase, found.verdict):
            continue
        guilty = [
            node for node in earlier.judgement.blamed if node not in attempt.nodes and node not in known
        ]
        reason = f"{earlier.judgement.reason} The same job got further on {in_brief(attempt.nodes)}."
        if guilty and quarantine.add(run.store, guilty, reason, run.options.quarantine_ttl):
            run.console.warn(f"Quarantined {in_brief(guilty)}, where this job had failed.")
            known.update(guilty)
