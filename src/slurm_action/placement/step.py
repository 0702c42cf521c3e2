"""A command in a held allocation. node/serve.sh is the other half."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..engine.context import RunContext
from ..engine.gate import Gate
from ..engine.loop import Loop
from ..engine.parts import parts_of
from ..engine.placement import LostNodes
from ..engine.task import TaskRunner
from ..jobdir import steps
from ..jobdir.folder import AttemptFolder, JobFolder, TaskFolder
from ..jobdir.owner import Owner
from ..model.hostlist import in_brief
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
from ..model.task import Attempt, Cause, Task
from ..model.verdict import Judgement, Verdict, judgement
from ..model.world import Position
from ..util.errors import Rejected, Unavailable
from . import scripts
from .base import ScriptedPlacement, Site
from .own_job import Allocation
from .variables import Rank


class Step(ScriptedPlacement):
    """If the nodes are gone, it has them replaced, where it may."""

    role_scripts = ("step.sh",)
    odd_names = Rank.ODD_NAME
    waits_in_a_queue = False
    part_of_history = "step"

    def __init__(self, run: RunContext, site: Site) -> None:
        """`site` is the allocation's."""
        super().__init__(run, site)
        self._held = JobFolder.at(run.plan.options.allocation)
        self.scheduler = Handover(site.scheduler, self._held.task(), run.folder.task())
        self.may_outlive_its_job = not site.ends_processes
        self.tick = 1  # its lease is how a step is cancelled
        self._allocation: Allocation | None = None
        """None until this step has its turn."""
        self._allocations_task: TaskRunner
        """It drives the allocation's own task, which only the owner of that folder may."""

    def allocation(self) -> JobFolder:
        return self._held

    @contextlib.contextmanager
    def turn(self, take: Callable[[RunContext], None]) -> Iterator[None]:
        """Steps take turns by owning the allocation's folder."""
        folder, plan = steps.allocation_at(str(self._held.path))
        world = replace(self.run.world, env=folder.kept_environment() or self.run.world.env)
        held = replace(self.run, world=world, plan=plan, folder=folder, owner=Owner(folder.path))
        take(held)
        try:
            held.owner.hold_lease(plan.options.orphan_timeout)
            self._allocation = Allocation(held, self.site)
            yield
        finally:
            held.owner.release()

    def open(self, loop: Loop) -> None:
        if self._allocation:
            steps.adopt(self._held, self.run.folder)
            steps.revoke_unfinished(self._held, but=self.run.folder)
            only_new_attempts = Position(len(self._held.task().progress().attempts) + 1)
            logs = self._allocation.run.logs(lambda _: only_new_attempts, keeps_position=False)
            self._allocations_task = TaskRunner(*parts_of(self._allocation, loop, logs))

    async def cancel(self) -> None:
        """Nodes that are held stay, for `if: always()` steps, but a queued job goes."""
        if self._allocation and (attempt := self._allocations_task.parts.task.unjudged) and not attempt.held:
            self._allocations_task.parts.state.give_up(Cause.CANCELLED)
            await self._allocations_task.cancel()

    def close(self) -> None:
        if self._allocation:
            self._allocation.close()

    async def admit(self, gate: Gate, task: Task) -> Judgement | LostNodes | None:
        """Returns None when the nodes are ready and free. An outage stops only the queueing for new ones."""
        its = self._allocations_task.parts
        its.run.owner.check()
        assert self._allocation
        self._allocation.withdraw_steps()
        if its.task.unjudged and its.attempt.held and await self._allocations_task.is_still_ready():
            return None
        lost = next((each for each in reversed(its.task.attempts) if each.held), None)
        if lost and not (its.task.unjudged or its.attempt.ends_allocation):
            if obstacle := self._why_not_replace(lost, task):
                return obstacle
            its.state.renew_budgets(self.run.plan.id)
        return await self._allocations_task.run()

    def _why_not_replace(self, lost: Attempt, task: Task) -> Judgement | LostNodes | None:
        found, record = lost.judgement, self._held.task().attempt(lost.number).record()
        assert found
        if found.verdict is Verdict.TIMEOUT or record.self_stop_reason == "spent":
            reason = "The allocation's time is used up, so this step did not run. Raise time on allocate."
            return judgement(Verdict.TIMEOUT, reason)
        ended = f"The allocation, job {lost.job_id}, has ended. {found.reason}"
        if set(record.left_running) - {each.name for each in task.attempts}:
            return judgement(
                Verdict.INFRASTRUCTURE,
                f"{ended} An earlier step had left a process running, which new nodes would lack. "
                "Run the workflow job again.",
            )
        options = self.run.plan.options
        is_free = record.self_stop_reason == "idle" and (options.retries or options.preempt_retries)
        if is_free or any(each.job_id == lost.job_id for each in task.attempts):
            return None  # such an attempt has cost the step its retry
        verdict = found.verdict if found.verdict.meaning.costs_the_nodes else Verdict.INFRASTRUCTURE
        return LostNodes(lost, judgement(verdict, ended))

    async def before_retry(self, task: Task) -> None:
        """Gives the nodes up if they have failed the step, unless an earlier runner has replaced them."""
        failed, held = task.attempts[-1], self._allocations_task.parts.task.unjudged
        found = failed.judgement
        if held and held.job_id == failed.job_id and found and found.verdict.meaning.costs_the_nodes:
            found = found._replace(blamed=(), rule="")  # the step has blamed them
            await self._allocations_task.end_as(found, failed.state)

    def news_of_start(self, nodes: Sequence[str], waited: float) -> str:
        return f"runs this step on {in_brief(nodes[:1])}."

    def private_folder(self) -> Path:
        return self._held.path

    def _settings(self, restarts: int) -> dict[str, object]:
        return {"gpus_were_told": True}  # allocate has said once that Slurm's choice beats the workflow's

    def _work(self, file: Path) -> list[str]:
        return scripts.command(self.run, file, self._held.images)


class Handover(Scheduler):
    """To the engine, the allocation is a scheduler. A step's job has its id, and a name of its own."""

    def __init__(self, scheduler: Scheduler, holder: TaskFolder, step: TaskFolder) -> None:
        """`scheduler` is the one that runs the allocation's own job, which `holder` is the folder of."""
        self._scheduler, self._holder, self._step = scheduler, holder, step
        self.lag = scheduler.lag
        self._last_read: dict[TaskFolder, Sequence[Attempt]] = {}
        self._attempts(holder)  # while the folder is known to be there

    def submit(self, submission: Submission) -> Job | NotSubmitted:
        job, folder = self._holding()
        try:
            folder.hand_over(submission.name, submission.script, submission.env)
        except OSError as error:
            return NotSubmitted(Refusal.TRANSIENT, f"Cannot write to {folder.path}: {error.strerror}.")
        return job._replace(name=submission.name)

    def find(self, name: str) -> Job | Gone | NoAnswer:
        job, folder = self._holding()
        return job._replace(name=name) if folder.was_handed(name) else Gone()

    def observe(self, questions: Sequence[Question]) -> list[Observation]:
        return list(map(self._observe, questions))

    def _observe(self, question: Question) -> Observation:
        """The records are read first. So an answer that the allocation runs is from after the step's end."""
        job = question.job
        holder, folder = self._holding(job.id)
        named = [each.number for each in self._attempts(self._step) if each.name == job.name]
        held, record = folder.record(), self._step.attempt(named[0]).record() if named else Record()
        end = _end_of(job, record, held)
        if end and held.self_stop_reason in ("idle", "spent") and record.clean:
            return Observation(Listing.LISTED, end)  # the allocation outlived the step
        [seen] = self._scheduler.observe(
            [question._replace(job=holder, max_age=0 if end else question.max_age)]
        )
        answer = seen.status
        if end and answer.state in (JobState.RUNNING, JobState.OTHERWISE_ALIVE):
            # Accounting lags, so its RUNNING does not show that the step's signal spared the allocation.
            if answer.from_accounting and record.signal and not record.cut_short:
                return seen
            status = end._replace(
                preempting=answer.preempting,
                restarts=answer.restarts,
                from_accounting=answer.from_accounting,
                step_out_of_memory=answer.step_out_of_memory and _met_the_memory_kill(job, record, folder),
            )
            return seen._replace(status=status)
        # Slurm's word on memory covers earlier steps too. A cancelled job with nodes and no record would
        # look like a failed prolog.
        state = JobState.FAILED if answer.state is JobState.OUT_OF_MEMORY and record.ended else answer.state
        nodes = () if state is JobState.CANCELLED and not record.started else answer.nodes
        return seen._replace(status=answer._replace(state=state, nodes=nodes, step_out_of_memory=False))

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


def _met_the_memory_kill(job: Job, record: Record, allocation: AttemptFolder) -> bool:
    """Slurm says only that some srun step of the allocation has had one. mpiexec hides Slurm's line about it.

    So it is that of the first step after which Slurm says so. After that, a rank's SIGKILL is the only sign.
    """
    is_first = allocation.is_first_out_of_memory(job.name)
    return bool(record.code) and (is_first or (record.code == 137 and len(record.nodes) > 1))


def _end_of(job: Job, record: Record, held: Record) -> Status | None:
    """How the step's wrapper ended, if it has. If it was killed, only the allocation's record says so."""
    done = held.step_done if held.step_done and held.step_done.name == job.name else None
    if record.ended:
        return Status(JobState.FAILED if record.exit else JobState.COMPLETED, nodes=held.nodes)
    if not done:
        return None
    state = JobState.OUT_OF_MEMORY if done.out_of_memory else JobState.FAILED
    return Status(state, nodes=held.nodes, exit_code=done.exit_code, signal=max(0, done.exit_code - 128))
