"""A task is one command. An attempt is one try of it, in an allocation, which is one Slurm job."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, IntEnum
from typing import NamedTuple

from .options import Options
from .record import PHASES
from .result import AttemptResult, Result, result_of
from .scheduler import Job, JobId
from .usage import Usage
from .verdict import Budget, Judgement, Verdict


class Allocation:
    def __init__(self, name: str) -> None:
        self.name = name
        """Unique, and chosen before sbatch is called, so that a job whose id is lost can be found."""
        self.job_id = ""
        self.cluster = ""
        self.excluded: list[str] = []
        """The bad nodes that it avoids, beside those that the user has excluded."""
        self.submitted_at: float | None = None
        self.absent_for: float = 0
        """Seconds for which Slurm has answered that it has no job of this name, since the last sbatch."""
        self.started_at: float | None = None
        self.queue_seconds: float = 0
        self.state = ""
        """The scheduler's last word for it. It is shown to people, and never compared."""
        self.nodes: list[str] = []
        self.partition = ""
        """Where it ran. Empty until the job has said so."""
        self.may_linger = False
        """A twin, a late job, or one whose scancel was not heard. It is cancelled by name later."""
        self.may_work_until: float = 0
        """When a job that is cut off from Slurm must have seen its order to end. No retry begins before."""

    @property
    def job(self) -> Job | None:
        return Job(JobId(self.job_id), self.name, self.cluster) if self.job_id else None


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
    FAILED_LAUNCH = "failed-launch"  # Slurm put it back in the queue before it began
    REQUEUED = "requeued"  # Slurm put it back in the queue after it began
    CANCELLED = "cancelled"  # the workflow was cancelled, or someone ran `cancel`
    RELEASED = "released"  # an allocation is no longer needed


class GivenUp(NamedTuple):
    """Why the runner ended a job. A later runner could not tell that scancel from a person's."""

    cause: Cause
    message: str = ""


class Attempt:
    def __init__(self, number: int, allocation: Allocation, stage: Stage = Stage.PREPARED) -> None:
        self.number = number
        self.allocation = allocation
        self.reports_before: dict[str, list[int]] = {}
        """The JUnit files that were there already, with their stamps."""
        self.stage = stage
        self.given_up: GivenUp | None = None
        self.judgement: Judgement | None = None
        self.phase = ""
        """How far the job got on its node: one of record.PHASES."""
        self.exit_code: int | None = None
        self.run_seconds: float = 0
        self.rules: list[str] = []
        self.usage: Usage = {}
        self.held = False
        """Of a held allocation: its nodes were ready for steps."""
        self.setup_seconds: float = 0
        """Of a held allocation: the part of `run_seconds` before it was ready."""
        self.idle_seconds: float = 0
        """How long the nodes stood idle: before a step, or after an allocation's last step."""

    def move_to(self, stage: Stage) -> None:
        """The one place where the stage changes."""
        if stage < self.stage and (self.stage, stage) != (Stage.SUBMITTING, Stage.PREPARED):
            raise ValueError(f"an attempt cannot go back from {self.stage.name} to {stage.name}")
        if self.stage is Stage.SUBMITTING and stage > Stage.SUBMITTED:
            self.allocation.may_linger = True  # it is still unknown whether sbatch made a job
        self.stage = stage

    def give_up(self, cause: Cause, message: str = "") -> None:
        self.given_up = self.given_up or GivenUp(cause, message)
        self.move_to(Stage.ENDING)

    def conclude(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self.move_to(Stage.JUDGED)

    @property
    def ends_allocation(self) -> bool:
        """Of a held allocation: it was released, or a person ran scancel. No later step allocates again."""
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


class Task:
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.budgets_start = 0
        """Attempts before this one were an earlier step's tries to allocate again, and no longer count."""
        self.budgets_of = ""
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

    def is_superseded(self, attempt: Attempt) -> bool:
        """Only a retry that really ran, and got as far, can stand in for an attempt."""
        return any(later.depth >= max(attempt.depth, 1) for later in self.attempts[attempt.number :])

    def result(self, final: Judgement) -> Result:
        return result_of(final, *(self._result_of(each, each.judgement or final) for each in self.attempts))

    def _result_of(self, attempt: Attempt, found: Judgement) -> AttemptResult:
        allocation = attempt.allocation
        result = AttemptResult(
            number=attempt.number,
            job_id=allocation.job_id,
            state=allocation.state,
            nodes=allocation.nodes,
            exit_code=attempt.exit_code,
            verdict=found.verdict,
            reason=found.reason,
            superseded=self.is_superseded(attempt),
            queue_seconds=allocation.queue_seconds,
            run_seconds=attempt.run_seconds,
        )
        if allocation.partition:
            result["partition"] = allocation.partition
        if attempt.usage:
            result["usage"] = attempt.usage
        return result


def retries_spent(judgements: Sequence[Judgement], options: Options) -> tuple[int, int]:
    """How many attempts have drawn on the same budget as the last one, and the size of that budget."""
    budget = judgements[-1].verdict.meaning.budget
    size = {Budget.RETRIES: options.retries, Budget.PREEMPT_RETRIES: options.preempt_retries}.get(budget, 0)
    used = sum(each.verdict.meaning.budget is budget and not each.sheds_exclusions for each in judgements)
    return used, size


def is_retried(judgements: Sequence[Judgement], options: Options) -> bool:
    if judgements[-1].turned_away:
        return options.on_outage == "wait"
    used, size = retries_spent(judgements, options)
    return used <= size
