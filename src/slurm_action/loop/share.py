"""Tells the cluster's other jobs what an attempt has shown: an outage, a bad node, a line of history."""

from __future__ import annotations

from ..context import Context
from ..job.progress import Attempt
from ..scheduler.hostlist import in_brief
from ..state import history, quarantine
from .gate import Gate


def share(run: Context, gate: Gate, attempt: Attempt, original_env: bool) -> None:
    """A line of the log is shared only from the environment that can redact it."""
    found = attempt.judgement
    assert found
    if found.verdict == "outage" and not found.turned_away:
        quotable = original_env or not found.rule
        gate.report(found.reason if quotable else f"Rule {found.rule} matched a job's log.")
    if run.plan.scheduler == "slurm":
        _quarantine_by_contrast(run, attempt)
        repository = run.env.get("GITHUB_REPOSITORY", "")
        history.add(run.store, attempt, found, repository, run.redactor.text(run.plan.name))
    attempt.unshared = False
    run.progress.try_to_save()


def _quarantine_by_contrast(run: Context, attempt: Attempt) -> None:
    known = {entry.node for entry in quarantine.entries(run.store)} if attempt.number > 1 else set()
    for earlier in run.progress.attempts[:-1]:
        if not earlier.judgement or not attempt.got_past(earlier):
            continue
        if earlier.judgement.rule in attempt.rules:  # the line is printed on good nodes too
            continue
        guilty = [
            node for node in earlier.judgement.blamed if node not in attempt.nodes and node not in known
        ]
        reason = f"{earlier.judgement.reason} The same job got further on {in_brief(attempt.nodes)}."
        if guilty and quarantine.add(run.store, guilty, reason, run.options.quarantine_ttl):
            run.console.warn(f"Quarantined {in_brief(guilty)}, where this job had failed.")
            known.update(guilty)
