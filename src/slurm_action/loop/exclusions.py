"""The nodes that a job stays away from. What was learned must never make the job impossible."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from .. import files
from ..context import Context
from ..job import batch
from ..job.progress import Attempt
from ..scheduler import Job, Submission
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
    faults = [judgement.avoid for judgement in run.progress.judgements if judgement.avoid]
    own = [node for nodes in faults for node in nodes]
    shared = [entry.node for entry in quarantine.entries(run.store)]
    yield own + shared
    if shared:  # one name that Slurm has dropped must not cost the others
        yield own + sorted(run.scheduler.node_states().keys() & shared)
    yield own
    yield faults[-1] if faults else []
    yield []


def submission(run: Context, attempt: Attempt, learned: Sequence[str]) -> Submission:
    return batch.submission(run.folder, run.plan, attempt, run.env, _merged(run, learned) if learned else "")


def _merged(run: Context, learned: Sequence[str]) -> str:
    own = run.plan.request.value("exclude", run.env)
    if "/" in own:  # sbatch takes that for a file of names
        own = ",".join(os.fsdecode(files.peek(run.folder.path / run.plan.submit_dir / own)).split())
    return ",".join(filter(None, [own, *learned]))


def lift_if_in_the_way(run: Context, attempt: Attempt, job: Job) -> bool:
    """Gives up as few of a queued job's learned exclusions as Slurm needs to place it."""
    if not attempt.excluded:
        return False
    if run.scheduler.could_place(submission(run, attempt, attempt.excluded)) is not False:
        return False  # they are not in the way, or Slurm cannot say
    for fewer in choices(run):
        if len(fewer) < len(attempt.excluded) and run.scheduler.could_place(submission(run, attempt, fewer)):
            if not run.scheduler.set_exclusions(job, _merged(run, fewer)):
                return False
            announce_lifted(run, attempt.excluded, fewer)
            attempt.excluded = fewer
            run.progress.try_to_save()
            return True
    return False


def announce_lifted(run: Context, before: Sequence[str], after: Sequence[str]) -> None:
    lifted = [node for node in before if node not in after]
    run.console.warn(f"No longer avoiding {in_brief(lifted)}, since Slurm could not place the job that way.")
