"""Takes one task through its attempts: gate, submit, follow, judge, publish, and perhaps again."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..jobdir.log import Log
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.plan import Plan
from ..model.scheduler import Job, JobState
from ..model.task import Allocation, Attempt, Cause, Stage, Task, is_retried, retries_spent
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..util import files
from ..util.clock import format_duration, pause_before
from .calls import Calls, persist
from .ending import HURRIED, PATIENT, await_end, end_job
from .fleet import Fleet
from .keeper import Keeper
from .loop import Loop
from .submit import Submitter

if TYPE_CHECKING:
    from ..model.judge import Facts
    from .monitor import Monitor, Until
    from .publish import Publisher
    from .verdicts import Referee


class Followers(NamedTuple):
    """The parts that a task needs only once it has a job. Loading them later brings sbatch sooner."""

    monitor: Callable[[Attempt, Job], Monitor]
    referee: Referee
    publisher: Publisher


class LostNodes(NamedTuple):
    """A step's nodes were lost before it began. That counts as one of its attempts, and so costs a retry."""

    allocation: Allocation
    judgement: Judgement


class Admission(Protocol):
    """What stands before each attempt: the outage gate for a job, or the held allocation for a step."""

    async def admit(self, task: Task, /) -> Judgement | LostNodes | None:
        """None if an attempt may begin. A judgement ends the task."""

    async def after(self, attempt: Attempt) -> None:
        """This attempt has failed, and another will follow."""


class TaskRunner:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        progress: Progress,
        log: Log,
        owner: Owner,
        scheduler: Calls,
        fleet: Fleet,
        admission: Admission,
        submitter: Submitter,
        followers: Callable[[], Followers],
        keeper: Keeper,
        console: Console,
        can_submit: bool,
    ) -> None:
        """`can_submit`: this process has the environment that the run began in, and so knows its secrets."""
        self.loop, self.plan, self.progress, self.log, self.owner = loop, plan, progress, log, owner
        self.scheduler, self.fleet, self.admission, self.submitter = scheduler, fleet, admission, submitter
        self.followers, self.keeper = cache(followers), keeper
        self.console, self.can_submit = console, can_submit
        self.task = self.progress.task
        self.final: Judgement | None = None
        self.fleet.places.free -= bool(self.task.unjudged)
        self._taken_over = self.task.unjudged
        self._scancel_unheard = False
        self._following = False  # has this process itself seen an attempt through submission?

    async def run(self, until: Until | None = None) -> Judgement | None:
        """Carries the task on from where its folder says that it stands. None if `until` stops it early."""
        while not self.final:
            self._publish()
            if not self.task.unjudged:
                self.final = self._final()
                if self.final:
                    break
                await self._pause()
                await self.fleet.places.take()
            is_over = await self._attempt(until)
            self.fleet.places.give_back()
            if not is_over:
                break
        return self.final

    async def follow(self, until: Until) -> bool:
        """Follows the open attempt, and begins no other. True if `until` came before its verdict."""
        is_over = await self._attempt(until)
        self._publish()
        return not is_over

    async def _attempt(self, until: Until | None) -> bool:
        """Takes the open attempt, or a new one, to its verdict. False if it stopped before."""
        job = await self._submit()
        if job is None:
            return False
        attempt, self._following = self.task.attempts[-1], True
        outcome: Facts | Judgement | None
        if isinstance(job, Judgement):
            outcome = job
        else:
            self.fleet.job_began()
            outcome = await self.followers().monitor(attempt, job).follow(until)
            self.fleet.job_ended()
        self.owner.check()
        if outcome is None:
            return False
        if attempt is self._taken_over and not (isinstance(outcome, Judgement) or outcome.trouble):
            outcome = outcome._replace(trouble=self.progress.folder.job.trouble_at_resuming)
        self.followers().referee.record_verdict(attempt, outcome)
        self.progress.folder.attempt(attempt.number).withdraw_variables()
        self.fleet.bad_nodes.update(attempt.judgement.blamed if attempt.judgement else ())
        return True

    async def _submit(self) -> Job | Judgement | None:
        attempt = self.task.unjudged
        if attempt:
            self.log.move_to(attempt.number)
            if attempt.allocation.job:
                return attempt.allocation.job
        await self.fleet.submitting.take()
        if not attempt:
            obstacle = self.fleet.refusal or await self.admission.admit(self.task)
            if isinstance(obstacle, Judgement):
                self.final = obstacle
                self.fleet.submitting.give_back()
                return None
            attempt = await self._begin()
            self.log.move_to(attempt.number)
            if obstacle:
                own, lost = attempt.allocation, obstacle.allocation
                own.job_id, own.cluster, own.nodes, own.state = (
                    lost.job_id,
                    lost.cluster,
                    lost.nodes,
                    lost.state,
                )
                self.fleet.submitting.give_back()
                return obstacle.judgement
        job = await self.submitter.job_for(attempt, self.can_submit)
        if isinstance(job, Judgement) and job.verdict is Verdict.REJECTED:
            self.fleet.refusal = job._replace(
                reason="Slurm refused another shard's job, so this one was not sent."
            )
        self.fleet.submitting.give_back()
        return job

    async def note_held(self, attempt: Attempt) -> None:
        """An allocation's nodes are ready. Its evidence is kept now, while the secrets of setup are known."""
        record = self.progress.folder.attempt(attempt.number).record()
        attempt.phase, attempt.allocation.nodes = record.phase, list(record.nodes)
        attempt.allocation.state, attempt.allocation.partition = JobState.RUNNING.value, record.partition
        self.followers().referee.note_times(attempt, record)
        self.log.drain()
        await self.keeper.collect(attempt)
        attempt.held = True
        await persist(self.loop, self.progress.folder.job, self.progress.save)
        self.followers().publisher.quarantine_bad_nodes(self.task, attempt)

    def _publish(self) -> None:
        for attempt in self.task.attempts:
            if attempt.stage is Stage.JUDGED:
                self.followers().publisher.publish(self.task, attempt, knows_secrets=self.can_submit)
                self.progress.try_to_save()

    def _final(self) -> Judgement | None:
        """The task's verdict, unless an attempt is due."""
        judgements = self.task.judgements
        if self.can_submit and (not judgements or is_retried(judgements, self.plan.options)):
            return None
        last = self.task.attempts[-1].judgement if self.task.attempts else None
        return last or judgement(Verdict.INFRASTRUCTURE, "The run never submitted a job.")

    @property
    def settled(self) -> Judgement | None:
        """The task's verdict, if it has one that no retry would follow."""
        return self.final or (self._final() if self.task.attempts and not self.task.unjudged else None)

    async def _pause(self) -> None:
        """Between two attempts: the first is seen to its end, and its evidence is kept."""
        judgements, previous = self.task.judgements, self.task.attempts[-1] if self.task.attempts else None
        if not (previous and previous.judgement):
            return
        last = previous.judgement
        folder = self.progress.folder.attempt(previous.number)
        if previous.allocation.may_linger:
            await self._end_job(previous, by_id=False, timeout=PATIENT)
        await await_end(self.loop, self.console, folder, previous.allocation)
        self.log.catch_up(previous.number)
        await self.keeper.collect(previous)
        await self.admission.after(previous)
        if not judgements:  # an allocation's attempt that no longer counts
            gone = "A new one is queued, so files on the nodes' own disks and running processes are gone."
            self.console.warn(
                f"The allocation, job {previous.allocation.job_id}, has ended. {last.reason} {gone}"
            )
        elif last.sheds_exclusions:
            self.console.warn(f"{last.reason} It is submitted again, avoiding fewer.")
        elif self._following and not last.turned_away:  # after a restart, the pause has been had
            used, budget = retries_spent(judgements, self.plan.options)
            pause = pause_before(used)
            retry = f"Retry {used} of {budget} in {format_duration(pause)}."
            self.console.warn(f"{last.verdict}: {last.reason} {retry}")
            await self.loop.sleep(pause)

    async def _begin(self) -> Attempt:
        self.owner.check()
        shard = self.progress.folder.shard
        allocation = Allocation(f"{self.plan.name}{'' if shard is None else f'-{shard}'}-{files.token()}")
        attempt = Attempt(len(self.task.attempts) + 1, allocation)
        attempt.reports_before = self.keeper.make_way()
        await self.submitter.write_scripts(attempt)
        self.task.attempts.append(attempt)
        return attempt

    async def cancel(self, why: str = "") -> Judgement:
        """After `run` was interrupted: ends the job, and gives its attempt a verdict."""
        if self.final:
            return self.final
        cancelled = CANCELLED._replace(reason=why or CANCELLED.reason)
        self._publish()
        attempt = self.task.unjudged
        if attempt is None:
            return (self._final() if self.task.attempts else None) or cancelled
        await self.end_open_job()
        with contextlib.suppress(OSError):
            self.log.move_to(attempt.number)
            job = attempt.allocation.job
            outcome = await self.followers().monitor(attempt, job).last_look(why) if job else cancelled
            self.followers().referee.record_verdict(attempt, outcome)
            self._publish()
        return attempt.judgement or cancelled

    async def abandon(self) -> None:
        """After a crash of our own code. The next runner must not take our scancel for a person's."""
        if attempt := self.task.unjudged:
            attempt.give_up(Cause.UNKNOWN)
            self.progress.try_to_save()
        await self.end_open_job()

    async def end_open_job(self) -> None:
        attempt = self.task.unjudged
        if attempt and not await self._end_job(attempt, by_id=self._following):
            self._scancel_unheard = True
            self.console.warn("Slurm did not answer scancel, so the job was told to end itself.")

    async def _end_job(self, attempt: Attempt, by_id: bool, timeout: float = HURRIED) -> bool:
        folder = self.progress.folder.attempt(attempt.number)
        return await end_job(self.scheduler, folder, attempt, by_id=by_id, timeout=timeout)

    async def end_lingering_jobs(self) -> None:
        for attempt in self.task.attempts:
            if attempt.allocation.may_linger and attempt.judgement and not self._scancel_unheard:
                self._scancel_unheard = not await self._end_job(attempt, by_id=False)

    async def finish(self, deadline: float) -> None:
        """The task has its verdict: ends any job that may linger, and completes the evidence."""
        await self.end_lingering_jobs()
        for attempt in self.task.attempts[-1:]:
            self.progress.folder.attempt(attempt.number).withdraw_variables()
        with contextlib.suppress(OSError):  # this waits until the evidence can be written
            if any(attempt.stage is not Stage.COLLECTED for attempt in self.task.attempts):
                await persist(
                    self.loop, self.progress.folder.job, self.progress.save, deadline - self.loop.now()
                )
        await self.complete_evidence()

    async def keep_last_attempt(self) -> None:
        """For a shard that has ended while others go on."""
        self.log.catch_up(len(self.task.attempts))
        if self.can_submit and self.task.attempts:
            await self.keeper.collect(self.task.attempts[-1])

    async def complete_evidence(self) -> None:
        self.log.catch_up(len(self.task.attempts))
        if self.can_submit:
            await self.keeper.complete()
