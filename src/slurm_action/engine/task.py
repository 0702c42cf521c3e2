"""Takes one task through its attempts: admit, submit, follow, judge, publish, and perhaps again."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..model.judge import Facts
from ..model.scheduler import Job, JobState, status_from_label
from ..model.task import Attempt, Cause, Stage, is_retried, retries_spent
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..util import files
from ..util.clock import format_duration, pause_before
from . import race, verdicts
from .calls import HURRIED
from .ending import await_end, end_job, keep_place
from .evidence import EvidenceCollector
from .exclusions import Exclusions
from .follow import Monitor
from .loop import Future
from .parts import Parts
from .placement import Until
from .requeue import restart
from .sender import Sender, Waiter
from .state import Ready


class TaskRunner:
    def __init__(self, parts: Parts, sender: Sender) -> None:
        self.parts, self._state, self._fleet, self._sender = parts, parts.state, parts.fleet, sender
        self._exclusions, self._evidence = Exclusions(parts), EvidenceCollector(parts)
        self._final: Judgement | None = None
        self._taken_over = parts.task.unjudged.number if parts.task.unjudged else 0
        """The number of the attempt that an earlier runner left open."""
        self._fleet.has_had_a_job |= any(each.job_id for each in parts.task.attempts)
        self._fleet.has_met_a_requeue |= any(each.requeued for each in parts.task.attempts)
        if self._kept_task():
            self._fleet.job_queued(parts.folder.shard)
        self._scancel_unheard = False
        self._following = False  # has this process itself seen an attempt through submission?

    async def run(self) -> Judgement | None:
        """Carries the task on from where it stands. None if its job is ready, and is to be left running."""
        until = self.parts.placement.readiness()
        while not self._final:
            self._publish()
            if not self.parts.task.unjudged:
                self._final = self._verdict()
                if self._final:
                    break
                await self._pause()
            if await self._attempt(until):
                await self._note_ready()
                return None
        was_released = until and self._final.verdict is Verdict.SUCCESS
        return CANCELLED if was_released else self._final

    async def is_still_ready(self) -> bool:
        """Follows the open attempt until it is ready again, or has its verdict. It begins no other."""
        is_ready = await self._attempt(self.parts.placement.readiness())
        self._publish()
        return is_ready

    async def _attempt(self, until: Until | None) -> bool:
        """Takes the open attempt, or a new one, to its verdict. True if `until` came first."""
        parts, job = self.parts, await self._job()
        if not parts.task.unjudged:  # none was admitted, which ends the task
            return False
        self._following = True
        outcome: Facts | Judgement | None
        if isinstance(job, Judgement):
            outcome = job
        else:
            self._fleet.job_queued(parts.folder.shard)
            await race.send_rivals(parts)
            outcome = await Monitor(parts, self._exclusions, job).follow(until)
            if not parts.attempt.requeued:
                self._fleet.job_ended(parts.folder.shard)
        parts.run.owner.check()
        if outcome is None:
            return True
        if isinstance(outcome, Facts) and parts.attempt.number == self._taken_over:
            outcome = outcome._replace(trouble=outcome.trouble or parts.run.folder.trouble_at_resuming)
        parts.files.note_change()
        verdicts.give(parts, outcome)
        parts.attempt_folder.withdraw_variables()
        self._fleet.bad_nodes.update(parts.attempt.judgement.blamed if parts.attempt.judgement else ())
        return False

    async def _job(self) -> Job | Judgement:
        """The attempt's job, or why it has none."""
        parts = self.parts
        if attempt := parts.task.unjudged:
            parts.log.move_to(attempt.number)
            if attempt.job:
                return attempt.job
        if kept := self._kept_task():
            if job := await self._begin() or await restart(parts, self._exclusions):
                return job
            await end_job(parts, kept, by_id=self._following)
            self._fleet.job_ended(parts.folder.shard)
        await parts.placement.take_turn()
        job = await self._sender.job(Waiter(parts, self._exclusions, self._begin, Future()))
        parts.placement.end_turn()
        return job

    def _kept_task(self) -> Attempt | None:
        """The last attempt with a verdict, if its array task waits in Slurm for the next one."""
        task = self.parts.task
        if task.unjudged and task.unjudged.stage > Stage.PREPARED and not task.unjudged.restarts:
            return None
        judged = [each for each in task.attempts if each.judgement]
        return judged[-1] if judged and judged[-1].requeued and self.parts.run.can_submit else None

    async def _begin(self) -> Judgement | None:
        """Admits an attempt, unless one is open. Returns why it can have no job."""
        parts = self.parts
        if parts.task.unjudged:
            return None
        obstacle = self._fleet.refusal or await parts.placement.admit(parts.gate, parts.task)
        if isinstance(obstacle, Judgement):
            self._final = obstacle
            return obstacle
        attempt = await self._prepare()
        if obstacle:
            lost = obstacle.had_them
            attempt = replace(
                attempt, job_id=lost.job_id, cluster=lost.cluster, nodes=lost.nodes, state=lost.state
            )
        self._state.begin(attempt)
        parts.log.move_to(attempt.number)
        return obstacle.judgement if obstacle else None

    async def _prepare(self) -> Attempt:
        parts, shard = self.parts, self.parts.folder.shard
        parts.run.owner.check()
        name = f"{parts.run.plan.name}{'' if shard is None else f'-{shard}'}-{files.token()}"
        attempt = Attempt(
            len(parts.task.attempts) + 1,
            name,
            reports_before=self._evidence.make_way(),
            profile=parts.racers[0].run.plan.profile,
            may_linger=len(parts.racers) > 1,
            is_patient=any(each.lost_its_place for each in parts.task.judgements),
            has_whole_time=parts.task.needs_whole_time,
        )
        restarts = sum(each.verdict is Verdict.PREEMPTED for each in parts.task.judgements)
        for racer in parts.racers:
            await parts.persist(partial(racer.write_scripts, parts.folder, attempt, restarts))
        return attempt

    async def _note_ready(self) -> None:
        """The evidence is kept now, while the secrets of setup are known."""
        parts = self.parts
        if parts.attempt.held:
            return
        self._measure(JobState.RUNNING.value)
        parts.log.drain()
        await self._evidence.collect(parts.attempt)
        await self._state.apply_durably(Ready())
        verdicts.quarantine_bad_nodes(parts, parts.attempt)

    def _measure(self, state: str) -> None:
        """For an attempt that is not judged by its own record."""
        status = status_from_label(state)._replace(nodes=tuple(self.parts.attempt.nodes))
        facts = Facts(Cause.UNKNOWN, status, self.parts.attempt_folder.record(), claimed=True)
        self._state.apply(verdicts.measure(self.parts, facts))

    def _publish(self) -> None:
        for attempt in self.parts.task.attempts:
            if attempt.stage is Stage.JUDGED:
                verdicts.publish(self.parts, attempt)

    def _verdict(self) -> Judgement | None:
        """The task's, unless an attempt is due."""
        task, shares = self.parts.task, self.parts.run.plan.shares
        if shares and self.parts.folder.shard not in shares:
            return judgement(Verdict.SUCCESS, "Its share of split is empty, so it ran nothing.")
        if self.parts.run.can_submit and (
            not task.judgements or is_retried(task.judgements, self.parts.options)
        ):
            return None
        last = task.attempts[-1].judgement if task.attempts else None
        return last or judgement(Verdict.INFRASTRUCTURE, "The run never submitted a job.")

    @property
    def settled(self) -> Judgement | None:
        """The task's verdict, if it has one that no retry would follow."""
        task = self.parts.task
        return self._final or (self._verdict() if task.attempts and not task.unjudged else None)

    async def _pause(self) -> None:
        """Between two attempts: the first is seen to its end, and its evidence is kept."""
        parts, judgements = self.parts, self.parts.task.judgements
        if not parts.task.attempts:
            return
        if parts.attempt.may_linger and not parts.attempt.requeued:
            await end_job(parts, parts.attempt, by_id=False)
        await await_end(parts)
        parts.log.catch_up(parts.attempt.number)
        await self._evidence.collect(parts.attempt)
        await parts.placement.before_retry(parts.task)
        for last in judgements[-1:]:
            if last.sheds_exclusions:
                parts.console.warn(f"{last.reason} It is submitted again, avoiding fewer.")
            elif last.costs_no_retry:
                how = " with its whole time limit" * last.outgrew_its_fit
                parts.console.warn(f"{last.reason} It is queued again{how}, which costs no retry.")
            elif self._following and not last.turned_away:  # after a restart, the pause has been had
                used, budget = retries_spent(judgements, parts.options)
                pause = pause_before(used)
                parts.console.warn(
                    f"{last.verdict}: {last.reason} Retry {used} of {budget} in {format_duration(pause)}."
                )
                await parts.loop.sleep(pause)

    async def end_as(self, found: Judgement, state: str) -> None:
        """Ends the open attempt with a verdict that was reached elsewhere. `state` is the job's then."""
        parts = self.parts
        self._state.give_up(Cause.UNKNOWN)
        await end_job(parts, parts.attempt, by_id=False)
        self._measure(state)
        verdicts.give(parts, found)

    async def cancel(self, why: str = "") -> Judgement:
        """After `run` was interrupted: ends the job, and gives its attempt a verdict."""
        parts, cancelled = self.parts, CANCELLED._replace(reason=why or CANCELLED.reason)
        self._publish()
        if self._final or not parts.task.unjudged:
            return self.settled or cancelled
        await self.leave_or_end_open_job()
        with contextlib.suppress(OSError):
            parts.log.move_to(parts.attempt.number)
            job = parts.attempt.job
            verdicts.give(
                parts, await Monitor(parts, self._exclusions, job).last_look(why) if job else cancelled
            )
            self._publish()
        return parts.attempt.judgement or cancelled

    async def abandon(self) -> None:
        """After a crash of our own code. The next runner must not take our scancel for a person's."""
        if self.parts.task.unjudged:
            self._state.give_up(Cause.UNKNOWN)
        await self.end_open_job()

    async def leave_or_end_open_job(self) -> None:
        if not (self.parts.task.unjudged and keep_place(self.parts, Cause.CANCELLED)):
            await self.end_open_job()

    async def end_open_job(self) -> None:
        attempt = self.parts.task.unjudged
        if attempt and not await end_job(self.parts, attempt, by_id=self._following, timeout=HURRIED):
            self._scancel_unheard = True
            if self._fleet.is_news("scancel unheard"):
                self.parts.run.world.console.warn(
                    "Slurm did not answer scancel, so the job was told to end itself."
                )

    async def end_lingering_jobs(self) -> None:
        for attempt in self.parts.task.attempts:
            may_linger = attempt.may_linger or (attempt.array and self._fleet.has_met_a_requeue)
            if may_linger and attempt.judgement and not self._scancel_unheard:
                self._scancel_unheard = not await end_job(self.parts, attempt, by_id=False, timeout=HURRIED)

    async def finish(self, deadline: float) -> None:
        """The task has its verdict: ends any job that may linger, and completes the evidence."""
        await self.end_lingering_jobs()
        if attempts := self.parts.task.attempts:
            self.parts.attempt_folder.withdraw_variables()
        if any(attempt.stage is not Stage.COLLECTED for attempt in attempts):
            with contextlib.suppress(OSError):  # this waits until the evidence can be written
                await self._state.flush(deadline - self.parts.loop.now())
        await self.complete_evidence()

    async def keep_last_attempt(self) -> None:
        """For a shard that has ended while others go on."""
        if kept := self._kept_task():
            await end_job(self.parts, kept, by_id=self._following)
        self._fleet.job_ended(self.parts.folder.shard)
        self.parts.log.catch_up(len(self.parts.task.attempts))
        if self.parts.run.can_submit and self.parts.task.attempts:
            await self._evidence.note_end(self.parts.attempt)

    async def complete_evidence(self) -> None:
        self.parts.log.catch_up(len(self.parts.task.attempts))
        if self.parts.run.can_submit:
            await self._evidence.complete()


def runners_of(tasks: Sequence[Parts]) -> list[TaskRunner]:
    sender = Sender(tasks[0])
    return [TaskRunner(parts, sender) for parts in tasks]
