"""The nodes that a job stays away from. What was learned must never make the job impossible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from ..context import Context
from ..job import batch
from ..job.progress import Attempt
from ..scheduler import Job, Status, reasons
from ..scheduler.hostlist import in_brief
from ..state import quarantine


def choices(run: Context) -> Iterator[list[str]]:
    """Sets of learned exclusions, each smaller than the one before, and the empty set last."""
    previous = None
    for nodes in _wishes(run) if run.plan.scheduler == "slurm" else [[]]:
        if previous is None or len(set(nodes)) < len(previous):
            previous = sorted(set(nodes))
            yield previous


def _wishes(run: Context) -> Iterator[Sequence[str]]:
    faults: list[Sequence[str]] = []
    heeds_quarantine = True
    for attempt in run.progress.attempts:
        if attempt.judgement and attempt.judgement.avoid:
            faults.append(attempt.judgement.avoid)
        elif attempt.judgement and attempt.judgement.sheds_exclusions:  # the quarantine goes first
            had_only_its_own = set(attempt.excluded) <= set(chain(*faults))
            faults, heeds_quarantine = [] if had_only_its_own else faults, False
    own = list(chain(*faults))
    shared = [entry.node for entry in quarantine.entries(run.store)] if heeds_quarantine else []
    yield own + shared
    if shared:  # one name that Slurm has dropped must not cost the others
        yield own + sorted(run.scheduler.node_states().keys() & shared)
    yield own
    yield faults[-1] if faults else []
    yield []


def that_fit(run: Context, attempt: Attempt, status: Status) -> list[str] | None:
    """The learned exclusions that a queued job can keep, and still start. None if it can keep all."""
    if not attempt.excluded or not reasons.may_be_exclusions(status.reason):
        return None
    if _could_place(run, attempt, attempt.excluded) is False:
        for fewer in choices(run):
            if len(fewer) < len(attempt.excluded) and _could_place(run, attempt, fewer):
                return fewer
    return [] if reasons.is_hopeless(status) else None  # no job is rejected while it carries any


def lift(run: Context, attempt: Attempt, job: Job, fewer: list[str]) -> bool:
    """The job keeps its place in the queue. False if Slurm does not take the change."""
    if not run.scheduler.set_exclusions(job, batch.all_exclusions(run.plan, run.env, fewer)):
        return False
    announce_lifted(run, attempt.excluded, fewer)
    attempt.excluded = fewer
    run.progress.try_to_save()
    return True


def _could_place(run: Context, attempt: Attempt, excluded: list[str]) -> bool | None:
    trial = replace(attempt, excluded=excluded)
    return run.scheduler.could_place(batch.submission(run.folder, run.plan, trial, run.env))


def announce_lifted(run: Context, before: Sequence[str], after: Sequence[str]) -> None:
    lifted = [node for node in before if node not in after]
    run.console.warn(f"No longer avoiding {in_brief(lifted)}, since Slurm could not place the job that way.")
