"""How a step reaches its allocation's node, and what became of it. node/serve.sh is the other half."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..jobdir import steps
from ..jobdir.folder import AttemptFolder, JobFolder, TaskFolder
from ..model.record import Record
from ..model.scheduler import (
    Gone,
    Job,
    JobState,
    Listing,
    LoggedEnd,
    NoAnswer,
    NodeState,
    NotSubmitted,
    Observation,
    Question,
    Refusal,
    Scheduler,
    Status,
    Submission,
)
from ..model.task import Attempt, Cause
from ..model.verdict import Verdict
from ..util.errors import Rejected, Unavailable


class Handover(Scheduler):
    """To the engine, the allocation is a scheduler. A step's job has its id, and a name of its own."""

    def __init__(self, scheduler: Scheduler, allocation: JobFolder, step: TaskFolder) -> None:
        """`scheduler` is the one that runs the allocation's own job."""
        self._scheduler, self._allocation, self._step = scheduler, allocation, step
        self._holder = allocation.task()
        self.lag = scheduler.lag
        self._last_read: dict[TaskFolder, Sequence[Attempt]] = {}
        self._attempts(self._holder)  # while the folder is known to be there

    def submit(self, submission: Submission) -> Job | NotSubmitted:
        job, folder = self._holding()
        if folder.has_unread_step():
            return NotSubmitted(Refusal.TRANSIENT, "The node has yet to read another step.")
        try:
            folder.hand_over(submission.name, submission.script, submission.env)
        except OSError as error:
            return NotSubmitted(Refusal.TRANSIENT, f"Cannot write to {folder.path}: {error.strerror}.")
        return job._replace(name=submission.name)

    def find(self, name: str) -> Job | Gone | NoAnswer:
        job, folder = self._holding()
        return job._replace(name=name) if folder.was_handed(name) else Gone()

    def observe(self, questions: Sequence[Question]) -> list[Observation]:
        return [self._unless_given_up(question, self._observe(question)) for question in questions]

    def _unless_given_up(self, question: Question, seen: Observation) -> Observation:
        """A step beside this one may have ended the allocation. Its scancel is no person's."""
        status, attempts = seen.status, self._attempts(self._holder)
        causes = [
            each.given_up.cause for each in attempts if each.given_up and each.job_id == question.job.id
        ]
        if not (status.ended and causes) or causes[-1] in (Cause.CANCELLED, Cause.RELEASED):
            return seen
        # That step may have seen a preemption's grace time begin. Accounting shows only its TIMEOUT.
        if status.state is JobState.TIMEOUT and seen.listing is Listing.NO_ANSWER and not question.is_overdue:
            return seen._replace(status=Status())
        record = self._record_of(question.job)
        own_end = JobState.COMPLETED if record.exit == 0 else JobState.FAILED
        state = own_end if status.state is JobState.CANCELLED else status.state
        return seen._replace(status=status._replace(state=state, given_up_by_another=not record.clean))

    def _record_of(self, job: Job) -> Record:
        named = [each.number for each in self._attempts(self._step) if each.name == job.name]
        return self._step.attempt(named[0]).record() if named else Record()

    def _observe(self, question: Question) -> Observation:
        """The records are read first. So an answer that the allocation runs is from after the step's end."""
        job = question.job
        holder, folder = self._holding(job.id)
        held, record = folder.record(), self._record_of(job)
        end = _end_of(job, record, held)
        if end and held.self_stop_reason in ("idle", "spent") and record.clean:
            return Observation(Listing.LISTED, end)  # the allocation outlived the step
        [seen] = self._scheduler.observe(
            [question._replace(job=holder, max_age=0 if end else question.max_age)]
        )
        answer = seen.status._replace(time_limit=0)
        if seen.status.time_limit:
            folder.note_time_limit(seen.status.time_limit)
        if end and answer.state in (JobState.RUNNING, JobState.OTHERWISE_ALIVE):
            # Accounting lags, so its RUNNING does not show that the step's signal spared the allocation.
            if answer.from_accounting and record.signal and not record.cut_short:
                return seen
            status = end._replace(
                preempting=answer.preempting,
                restarts=answer.restarts,
                from_accounting=answer.from_accounting,
                step_out_of_memory=answer.step_out_of_memory and self._met_memory_kill(job, record, folder),
            )
            return seen._replace(status=status)
        # Slurm's word on memory covers earlier steps too. A cancelled job with nodes and no record would
        # look like a failed prolog.
        state = JobState.FAILED if answer.state is JobState.OUT_OF_MEMORY and record.ended else answer.state
        nodes = () if state is JobState.CANCELLED and not record.started else answer.nodes
        return seen._replace(status=answer._replace(state=state, nodes=nodes, step_out_of_memory=False))

    def _met_memory_kill(self, job: Job, record: Record, folder: AttemptFolder) -> bool:
        """Slurm says only that some srun step of the allocation has had one. mpiexec hides Slurm's line.

        So it is that of the first step after which Slurm says so. Later, a rank's SIGKILL is the only sign.
        """
        if record.overlapped and not record.code:
            return False
        is_first = folder.is_first_out_of_memory(job.name)
        if not record.code or (record.code == 137 and len(record.nodes) > 1):
            return bool(record.code)
        # On a full disk an earlier step could not note that it was first, but it waited to save its verdict.
        return is_first and not any(
            not step.task().attempt(each.number).record().out_of_memory  # so it was in an srun step
            for step, each in steps.attempts_in(self._allocation, job.id)
            if each.judgement and each.judgement.verdict is Verdict.OUT_OF_MEMORY
        )

    def _holding(self, job_id: str = "") -> tuple[Job, AttemptFolder]:
        """The allocation's job with this id, or else its latest."""
        for attempt in reversed(self._attempts(self._holder)):
            if (job := attempt.job) and job_id in ("", job.id):
                return job, self._holder.attempt(attempt.number)
        raise FileNotFoundError(f"{self._holder.path} has lost the allocation's progress.json")

    def _attempts(self, folder: TaskFolder) -> Sequence[Attempt]:
        """While the filesystem is away, those that were read last."""
        with contextlib.suppress(Rejected, Unavailable):
            if attempts := folder.progress().attempts:
                self._last_read[folder] = attempts
        return self._last_read.get(folder, [])

    def end_steps(self, job: Job, steps: Sequence[str]) -> bool:
        return self._scheduler.end_steps(self._holding(job.id)[0], steps)

    def node_states(self, cluster: str = "") -> dict[str, NodeState]:
        return self._scheduler.node_states(cluster)

    def read_log(self, log_end: bytes, job: Job) -> LoggedEnd:
        """Slurm says why it ended a job in the allocation's log, and not in the step's."""
        holder, folder = self._holding(job.id)
        logged = self._scheduler.read_log(folder.log_end(folder.record().log_bytes), holder)
        own = self._scheduler.read_log(log_end, holder)
        if own.step_out_of_memory:
            folder.is_first_out_of_memory(job.name)
        return own._replace(state=logged.state, requeued=logged.requeued, cancelled=logged.cancelled)

    def describe(self, job: Job) -> str:
        return self._scheduler.describe(self._holding(job.id)[0])


def _end_of(job: Job, record: Record, held: Record) -> Status | None:
    """How the step's wrapper ended, if it has. If it was killed, only the allocation's record says so."""
    done = held.steps_done.get(job.name)
    if record.ended:
        return Status(JobState.FAILED if record.exit else JobState.COMPLETED, nodes=held.nodes)
    if not done:
        return None
    state = JobState.OUT_OF_MEMORY if done.out_of_memory else JobState.FAILED
    return Status(state, nodes=held.nodes, exit_code=done.exit_code, signal=max(0, done.exit_code - 128))
