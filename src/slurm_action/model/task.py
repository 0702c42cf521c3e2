"""A task is one command. An attempt is one try of it, and gets one verdict.

Both are frozen: only engine/state.py makes changed ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum
from typing import NamedTuple

from .options import Options
from .record import PHASES, Usage
from .result import AttemptResult, Result, result_of
from .scheduler import Job, JobId, Named
from .verdict import Budget, Judgement, Verdict


class Stage(IntEnum):
    """Where an attempt stands. It may skip stages. It goes back only from SUBMITTING, after a refusal."""

    PREPARED = 1  # its scripts are written, and no job exists
    SUBMITTING = 2  # sbatch has been called, and a job may exist under the name
    SUBMITTED = 3  # the job's id is known, and the job is followed
    ENDING = 4  # the runner has decided to end the job
    JUDGED = 5
    PUBLISHED = 6  # the cluster's other jobs can learn from the verdict
    COLLECTED = 7  # its evidence is kept


class Cause(Enum):
    """Why the monitor stopped following a job. The values are saved in progress.json."""

    ENDED = "ended"  # the scheduler gave a final state
    RECORD_ALONE = "record-alone"  # there is a clean record, and no final state
    UNKNOWN = "unknown"  # nothing can say how it ended
    HOPELESS = "hopeless"  # it can never start
    EXCLUDED = "excluded"  # learned exclusions block it, and Slurm will not change them
    QUEUE_TIMEOUT = "queue-timeout"
    OUTAGE = "outage"  # it is still queued, and an outage has failed another shard of its run
    FAILED_LAUNCH = "failed-launch"  # Slurm put it back in the queue before it began
    REQUEUED = "requeued"  # Slurm put it back in the queue after it began
    CANCELLED = "cancelled"  # the workflow was cancelled, or someone ran `cancel`
    RELEASED = "released"  # an allocation is no longer needed


class GivenUp(NamedTuple):
    """Why the runner ended a job. A later runner could not tell that scancel from a person's."""

    cause: Cause
    message: str = ""


class Entry(NamedTuple):
    """One profile's job for an attempt."""

    profile: str
    job_id: str = ""
    """Empty once the profile is out of the race."""
    cluster: str = ""
    waited_before: float = 0
    was_unlucky: bool = False
    """It is out for a reason that may pass, such as a failed node."""


@dataclass(frozen=True)
class Attempt:
    """The fields' names are the keys of progress.json."""

    number: int
    name: str
    """Unique, and chosen before sbatch is called, so that a job whose id is lost can be found."""
    stage: Stage = Stage.PREPARED
    job_id: str = ""
    cluster: str = ""
    array: str = ""
    """The unique name of the array that it was sent in, if any. Its job is then found by this name."""
    indices: str = ""
    """All that were sent with it, as --array takes them."""
    array_index: int = 0
    """Its own index. That is the shard's number, unless the site allows none so high."""
    restarts: int = 0
    """Slurm's count of restarts, if the attempt goes on in the array task of the one before."""
    requeued: int = 0
    """The same count for the next attempt, if Slurm has requeued the array task and it is kept for that."""
    excluded: Sequence[str] = ()
    """The bad nodes that it avoids, beside those that the user has excluded."""
    submitted_at: float | None = None
    absent_for: float = 0
    """Seconds for which Slurm has answered that it has no job of this name, since the last sbatch."""
    started_at: float | None = None
    queue_seconds: float = 0
    state: str = ""
    """The scheduler's last word for the job. It is shown to people, and never compared."""
    nodes: Sequence[str] = ()
    partition: str = ""
    may_linger: bool = False
    """There may be a twin, a late job, or one whose scancel was not heard. It is cancelled by name later."""
    may_work_until: float = 0
    """When a job that is cut off from Slurm must have seen its order to end. No retry begins before."""
    reports_before: Mapping[str, list[int]] = field(default_factory=dict)
    """The logs and JUnit reports that were there already, with their stamps."""
    given_up: GivenUp | None = None
    judgement: Judgement | None = None
    phase: str = ""
    """How far the job got on its node: one of record.PHASES."""
    exit_code: int | None = None
    run_seconds: float = 0
    rules: Sequence[str] = ()
    usage: Usage = field(default_factory=dict)
    held: bool = False
    """The job became ready for steps. Its end is then no fault of its request, and its evidence is kept."""
    setup_seconds: float = 0
    """The part of `run_seconds` before the job was ready for steps."""
    idle_seconds: float = 0
    """How long the nodes stood idle: before a step, or after an allocation's last step."""
    account: str = ""
    profile: str = ""
    """Of several: the winner, or until there is one, the profile whose job is followed."""
    rivals: Sequence[Entry] = ()
    """The other profiles' jobs, which bear the same name."""
    waited_before: float = 0
    """For how long the job had been queued when this attempt took it over."""
    left_in_queue: bool = False
    """The attempt is over, and its job keeps its place for another run."""
    is_patient: bool = False
    """An earlier attempt has lost its place, so this one's job waits longer for a sign of its runner."""
    has_whole_time: bool = False
    """fit-time does not apply, since its limit was outgrown or refused, or lost nodes are replaced."""
    fitted_seconds: int = 0
    fit_reason: str = ""

    @property
    def entries(self) -> list[Entry]:
        return [Entry(self.profile, self.job_id, self.cluster, self.waited_before), *self.rivals]

    def following(self, entry: Entry) -> Attempt:
        return replace(self, profile=entry.profile, job_id=entry.job_id, waited_before=entry.waited_before)

    @property
    def job(self) -> Job | None:
        return Job(JobId(self.job_id), self.named.name, self.cluster, self.restarts) if self.job_id else None

    @property
    def named(self) -> Named:
        return Named(self.array, self.array_index) if self.array else Named(self.name)

    def job_in(self, whole: Job) -> Job:
        """Its own part of what sbatch has made."""
        return whole._replace(id=JobId(f"{whole.id.whole}_{self.array_index}")) if self.array else whole

    @property
    def ends_allocation(self) -> bool:
        """The job was released, or a person ran scancel. No later step allocates again."""
        verdict = self.judgement and self.judgement.verdict
        with_its_step = self.given_up and self.given_up.cause is Cause.CANCELLED
        return verdict is Verdict.SUCCESS or (verdict is Verdict.CANCELLED and not with_its_step)

    @property
    def depth(self) -> int:
        return PHASES.index(self.phase)

    def got_past(self, earlier: Attempt) -> bool:
        if self.held:
            return self.depth > earlier.depth
        return bool(self.judgement and got_past(earlier.phase, self.phase, self.judgement.verdict))


def got_past(phase: str, later_phase: str, later_verdict: Verdict) -> bool:
    """Did a later attempt get past the point at which an earlier one failed?"""
    return later_verdict == Verdict.SUCCESS or PHASES.index(later_phase) > PHASES.index(phase or "launch")


@dataclass(frozen=True)
class Task:
    attempts: Sequence[Attempt] = ()
    budgets_start: int = 0
    """Attempts before this one were an earlier step's tries to allocate again, and no longer count."""
    budgets_of: str = ""
    """The id of the step whose tries began there."""

    @property
    def unjudged(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].judgement else None

    @property
    def judgements(self) -> list[Judgement]:
        """Those that decide on a retry."""
        found: list[Judgement] = []
        for attempt in self.attempts[self.budgets_start :]:
            if attempt.judgement and attempt.held and not attempt.ends_allocation:
                found = []  # nodes that were ready show that the request is sound
            elif attempt.judgement:
                found.append(attempt.judgement)
        return found

    @property
    def needs_whole_time(self) -> bool:
        return any(
            each.has_whole_time or each.held or (each.judgement and each.judgement.outgrew_its_fit)
            for each in self.attempts
        )

    def is_superseded(self, attempt: Attempt) -> bool:
        """Only a retry that really ran, and got as far, can stand in for an attempt."""
        return any(later.depth >= max(attempt.depth, 1) for later in self.attempts[attempt.number :])

    def result(self, final: Judgement) -> Result:
        return result_of(final, *(self._result_of(each, each.judgement or final) for each in self.attempts))

    def _result_of(self, attempt: Attempt, found: Judgement) -> AttemptResult:
        result = AttemptResult(
            number=attempt.number,
            job_id=attempt.job_id,
            state=attempt.state,
            nodes=list(attempt.nodes),
            exit_code=attempt.exit_code,
            verdict=found.verdict,
            reason=found.reason,
            superseded=self.is_superseded(attempt),
            queue_seconds=attempt.queue_seconds,
            run_seconds=attempt.run_seconds,
        )
        if attempt.partition:
            result["partition"] = attempt.partition
        if attempt.usage:
            result["usage"] = attempt.usage
        if attempt.profile and (attempt.nodes or not attempt.rivals):
            result["profile"] = attempt.profile
        if attempt.waited_before:
            result["waited_before_seconds"] = attempt.waited_before
        if attempt.fit_reason:
            result["fit"] = attempt.fit_reason
        return result


def retries_spent(judgements: Sequence[Judgement], options: Options) -> tuple[int, int]:
    """How many attempts have drawn on the same budget as the last one, and the size of that budget."""
    budget = judgements[-1].verdict.meaning.budget
    size = {Budget.RETRIES: options.retries, Budget.PREEMPT_RETRIES: options.preempt_retries}.get(budget, 0)
    used = sum(each.verdict.meaning.budget is budget and not each.costs_no_retry for each in judgements)
    return used, size


def is_retried(judgements: Sequence[Judgement], options: Options) -> bool:
    if judgements[-1].turned_away:
        return options.on_outage == "wait"
    used, size = retries_spent(judgements, options)
    return used <= size
