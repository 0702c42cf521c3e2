"""Submission, exactly once: when sbatch leaves a doubt, the job is looked for before another is sent."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping

from ..jobdir import batch
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.hostlist import in_brief
from ..model.plan import Plan
from ..model.scheduler import Gone, Job, JobId, NoAnswer, NotSubmitted, Refusal
from ..model.task import Attempt, Stage
from ..model.verdict import Judgement, Verdict, judgement
from ..util.clock import format_duration, pause_before
from .calls import Calls, persist
from .exclusions import Exclusions
from .fleet import Fleet
from .loop import Loop

LOOK_FOR = 15
"""Seconds of answered queries after which a job that may exist is taken not to."""
_LOOK_EVERY = 3
_UNCLEAR_TRIES = 3
"""How often a job is sent while the refusal is not understood. It may well be final, so not for long."""


class Submitter:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        progress: Progress,
        owner: Owner,
        scheduler: Calls,
        exclusions: Exclusions,
        fleet: Fleet,
        env: Mapping[str, str],
        console: Console,
    ) -> None:
        self._loop, self._plan, self._options, self._progress = loop, plan, plan.options, progress
        self._owner, self._scheduler, self._exclusions = owner, scheduler, exclusions
        self._fleet, self._env, self._console = fleet, env, console

    async def write_scripts(self, attempt: Attempt) -> None:
        folder = self._progress.folder
        restarts = sum(each.verdict is Verdict.PREEMPTED for each in self._progress.task.judgements)
        await persist(
            self._loop, folder.job, lambda: batch.write(folder, self._plan, attempt, self._env, restarts)
        )

    async def job_for(self, attempt: Attempt, can_submit: bool) -> Job | Judgement:
        """The attempt's job: the one that it has, one that an earlier runner sent, or a new one."""
        allocation, folder = attempt.allocation, self._progress.folder.attempt(attempt.number)
        if not allocation.job and folder.is_start_blocked():
            allocation.may_linger = True  # no job can work for it now, and that would look like a bad node
            reason = "sbatch gave no job id, and an earlier runner gave the job up."
            return judgement(Verdict.INFRASTRUCTURE, reason)
        deadline = self._loop.now() + self._options.scheduler_timeout
        found = allocation.job
        if not found and attempt.stage is not Stage.PREPARED:  # an earlier runner died around its sbatch
            self._console.say("An earlier runner may have submitted the job. Looking for it by name.")
            found = await self._look_up(attempt, deadline)
        if found:
            return found
        if not can_submit or attempt.given_up:
            return judgement(Verdict.INFRASTRUCTURE, "The runner went away before it had submitted the job.")
        reply = await self._send_and_make_sure(attempt, deadline)
        if isinstance(reply, Job):
            return reply
        if allocation.may_linger and not await persist(
            self._loop, self._progress.folder.job, folder.block_start
        ):
            allocation.absent_for = 0  # it has just begun
            found = await self._look_up(attempt, self._loop.now() + self._scheduler.lag)
        return found or self._without_a_job(reply)

    async def _send_and_make_sure(self, attempt: Attempt, deadline: float) -> Job | NotSubmitted:
        for rounds in itertools.count(1):
            reply = await self._send(attempt, deadline)
            if isinstance(reply, Job):
                return self.adopt(attempt, reply, "Submitted")
            if reply.kind is not Refusal.UNSURE:
                break
            self._console.warn(
                "sbatch gave no job id, but the job may exist. Looking for it by name. "
                f"It said: {_in_one_line(reply.message)}"
            )
            if found := await self._look_up(attempt, max(deadline, self._loop.now() + 2 * LOOK_FOR)):
                return found
            # A site's wrapper may print its notice of maintenance and exit 0.
            if not (reply.in_maintenance and await self._pause(reply, rounds, deadline)):
                break
        return reply

    def _without_a_job(self, reply: NotSubmitted) -> Judgement:
        said, waited = _in_one_line(reply.message), format_duration(self._options.scheduler_timeout)
        verdict, reason = {
            Refusal.UNSURE: (
                Verdict.INFRASTRUCTURE,
                f"sbatch gave no job id, and no such job was found: {said}",
            ),
            Refusal.TRANSIENT: (
                Verdict.INFRASTRUCTURE,
                f"Slurm took no job for {waited} (scheduler-timeout): {said}",
            ),
            Refusal.UNCLEAR: (
                Verdict.REJECTED,
                f"sbatch kept refusing the job: {said} Correct what it names, or ask the administrators.",
            ),
            Refusal.PERMANENT: (
                Verdict.REJECTED,
                f"Slurm refused the job: {said} Correct the options, and check them with doctor.",
            ),
        }[reply.kind]
        return judgement(verdict, reason)

    async def _send(self, attempt: Attempt, deadline: float) -> Job | NotSubmitted:
        allocation, folder = attempt.allocation, self._progress.folder
        wanted = allocation.excluded = self._exclusions.wanted()
        env = self._plan.request.environment(self._env)
        waits = unclear = 0
        while True:
            self._owner.check()
            attempt.move_to(Stage.SUBMITTING)
            allocation.submitted_at, allocation.absent_for = self._loop.time(), 0
            await persist(self._loop, folder.job, self._progress.save)
            had_company = self._fleet.has_a_job
            reply = await self._scheduler.submit(batch.submission(folder, self._plan, attempt, env))
            if isinstance(reply, Job) or reply.kind is Refusal.UNSURE:
                if allocation.excluded != wanted:
                    self._exclusions.announce_lifted(wanted, allocation.excluded)
                return reply
            attempt.move_to(Stage.PREPARED)
            allocation.may_linger |= reply.may_exist  # if it is missed, the claim lets only one job work
            unclear += reply.kind is Refusal.UNCLEAR
            is_final = reply.kind is Refusal.PERMANENT or (
                reply.kind is Refusal.UNCLEAR and unclear >= _UNCLEAR_TRIES
            )
            if allocation.excluded and (is_final or reply.lacks_nodes):
                allocation.excluded = await self._exclusions.fewer_than(allocation.excluded)
                continue
            waits += 1
            # Slurm has taken the same request from another shard, so this may be a site's own limit on jobs.
            is_final = is_final and not (had_company or self._fleet.has_a_job)
            tries_again = not is_final and await self._pause(reply, waits, deadline)
            if reply.may_exist and isinstance(found := await self._find(attempt), Job):
                return found
            if not tries_again:
                return reply

    async def _pause(self, reply: NotSubmitted, waits: int, deadline: float) -> bool:
        """Shows a refusal and waits before the next try. False if there is no time for one."""
        left = self._fleet.time_left(deadline, self._options.scheduler_timeout)
        if left <= 0:
            return False
        pause = min(max(pause_before(waits), self._options.min_query_interval), left)
        said = _in_one_line(reply.message)
        if self._fleet.may_chatter():
            self._console.say(f"Slurm takes no job now; again in {format_duration(pause)}. {said}")
        await self._fleet.pause(pause)
        return True

    async def _look_up(self, attempt: Attempt, deadline: float) -> Job | None:
        """The count is saved, or runners that each lasted for less than LOOK_FOR would never finish it."""
        allocation = attempt.allocation
        allocation.may_linger = True
        every, was_absent = max(_LOOK_EVERY, self._options.min_query_interval), False
        while True:
            answer = await self._find(attempt)
            if isinstance(answer, Job):
                return self.adopt(attempt, answer, "Found")
            if isinstance(answer, Gone):
                allocation.absent_for += every if was_absent else 0
                was_absent = True
                self._progress.try_to_save()
            if allocation.absent_for >= LOOK_FOR or self._loop.now() >= deadline:
                return None
            await self._loop.sleep(every)

    async def _find(self, attempt: Attempt) -> Job | Gone | NoAnswer:
        name = attempt.allocation.name
        answer = await self._scheduler.find(name)
        claimant = self._progress.folder.attempt(attempt.number).claimant()  # Slurm may have forgotten it
        if not isinstance(answer, Job) and JobId.is_valid(claimant):
            return Job(JobId(claimant), name)
        return answer

    def adopt(self, attempt: Attempt, job: Job, how: str) -> Job:
        allocation = attempt.allocation
        allocation.job_id, allocation.cluster = job.id, job.cluster
        attempt.move_to(max(attempt.stage, Stage.SUBMITTED))
        self._progress.try_to_save()
        self._console.job_id(job.id)
        avoiding = f", avoiding {in_brief(allocation.excluded)}" if allocation.excluded else ""
        where = "" if self._plan.on_cluster else " as a process on this machine, with no Slurm"
        if not self._plan.is_step:
            self._console.say(f"{how} job {job.id} ({allocation.name}){avoiding}{where}.")
        return job


def _in_one_line(said: str) -> str:
    lines = [re.sub(r"^sbatch: (error: )?", "", line).strip(" .") for line in said.splitlines()]
    return "; ".join(filter(None, lines)) + "."
