"""Submission, exactly once: when sbatch leaves a doubt, the job is looked for before another is sent."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from ..model.scheduler import Gone, Job, JobId, NoAnswer, NotSubmitted, Refusal
from ..model.task import Stage
from ..model.verdict import Judgement, Verdict, judgement
from ..util.clock import format_duration, pause_before
from .exclusions import Exclusions
from .parts import Parts
from .state import MayLinger, NotFound, Refused, Sending, Submitted

LOOK_FOR = 15
"""Seconds of answered queries after which a job that may exist is taken not to."""
_LOOK_EVERY = 3
_UNCLEAR_TRIES = 3
"""How often a job is sent while the refusal is not understood. It may well be final, so not for long."""


@dataclass
class Submitter:
    """It works on the task's last attempt."""

    _parts: Parts
    _exclusions: Exclusions

    async def job(self) -> Job | Judgement:
        """The job that an earlier runner sent, or a new one."""
        parts, folder = self._parts, self._parts.attempt_folder
        if folder.is_start_blocked():
            parts.state.apply(MayLinger())  # no job can work for it now, and that would look like a bad node
            reason = "sbatch gave no job id, and an earlier runner gave the job up."
            return judgement(Verdict.INFRASTRUCTURE, reason)
        deadline = parts.loop.now() + parts.options.scheduler_timeout
        if parts.attempt.stage is not Stage.PREPARED:  # an earlier runner died around its sbatch
            parts.console.say("An earlier runner may have submitted the job. Looking for it by name.")
            if found := await self._look_up(deadline):
                return found
        if not parts.run.can_submit or parts.attempt.given_up:
            return judgement(Verdict.INFRASTRUCTURE, "The runner went away before it had submitted the job.")
        reply = await self._send_and_make_sure(deadline)
        if isinstance(reply, Job):
            return reply
        if parts.attempt.may_linger and not await parts.persist(folder.block_start):
            parts.state.apply(NotFound(absent_for=0))  # it has just begun
            if found := await self._look_up(parts.loop.now() + parts.placement.scheduler.lag):
                return found
        return self._without_a_job(reply)

    async def _send_and_make_sure(self, deadline: float) -> Job | NotSubmitted:
        for rounds in itertools.count(1):
            reply = await self._send(deadline)
            if isinstance(reply, Job):
                return adopt(self._parts, reply, "Submitted")
            if reply.kind is not Refusal.UNSURE:
                break
            self._parts.console.warn(
                f"sbatch gave no job id, but the job may exist. Looking for it by name. "
                f"It said: {reply.message}"
            )
            if found := await self._look_up(max(deadline, self._parts.loop.now() + 2 * LOOK_FOR)):
                return found
            # A site's wrapper may print its notice of maintenance and exit 0.
            if not (reply.in_maintenance and await self._pause(reply, rounds, deadline)):
                break
        return reply

    def _without_a_job(self, reply: NotSubmitted) -> Judgement:
        said, waited = reply.message, format_duration(self._parts.options.scheduler_timeout)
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

    async def _send(self, deadline: float) -> Job | NotSubmitted:
        parts = self._parts
        wanted = excluded = self._exclusions.wanted()
        waits = unclear = 0
        while True:
            parts.run.owner.check()
            await parts.state.apply_durably(Sending(parts.loop.time(), excluded))
            had_company = parts.fleet.has_a_job
            reply = await parts.calls.ask(
                lambda it: it.submit(parts.placement.submission(parts.folder, parts.attempt))
            )
            if isinstance(reply, Job) or reply.kind is Refusal.UNSURE:
                if excluded != wanted:
                    self._exclusions.announce_lifted(wanted, excluded)
                return reply
            parts.state.apply(Refused())
            if reply.may_exist:  # if that job is missed, the claim lets only one of the two work
                parts.state.apply(MayLinger())
            unclear += reply.kind is Refusal.UNCLEAR
            is_final = reply.kind is Refusal.PERMANENT or (
                reply.kind is Refusal.UNCLEAR and unclear >= _UNCLEAR_TRIES
            )
            if excluded and (is_final or reply.lacks_nodes):
                excluded = await self._exclusions.fewer_than(excluded)
                continue
            waits += 1
            # Slurm has taken the same request from another shard, so this may be a site's own limit on jobs.
            is_final = is_final and not (had_company or parts.fleet.has_a_job)
            tries_again = not is_final and await self._pause(reply, waits, deadline)
            if reply.may_exist and isinstance(found := await self._find(), Job):
                return found
            if not tries_again:
                return reply

    async def _pause(self, reply: NotSubmitted, waits: int, deadline: float) -> bool:
        """Shows a refusal and waits before the next try. False if there is no time for one."""
        fleet, options = self._parts.fleet, self._parts.options
        left = fleet.time_left(deadline, options.scheduler_timeout)
        if left <= 0:
            return False
        pause = min(max(pause_before(waits), options.min_query_interval), left)
        if fleet.may_chatter():
            self._parts.console.say(
                f"Slurm takes no job now; again in {format_duration(pause)}. {reply.message}"
            )
        await fleet.pause(pause)
        return True

    async def _look_up(self, deadline: float) -> Job | None:
        """The count is saved, or runners that each lasted for less than LOOK_FOR would never finish it."""
        parts = self._parts
        parts.state.apply(MayLinger())
        every, was_absent = max(_LOOK_EVERY, parts.options.min_query_interval), False
        while True:
            answer = await self._find()
            if isinstance(answer, Job):
                return adopt(parts, answer, "Found")
            if isinstance(answer, Gone):
                parts.state.apply(NotFound(parts.attempt.absent_for + every * was_absent))
                was_absent = True
            if parts.attempt.absent_for >= LOOK_FOR or parts.loop.now() >= deadline:
                return None
            await parts.loop.sleep(every)

    async def _find(self) -> Job | Gone | NoAnswer:
        name = self._parts.attempt.name
        answer = await self._parts.calls.ask(lambda it: it.find(name))
        claimant = self._parts.attempt_folder.claimant()  # Slurm may have forgotten it
        if not isinstance(answer, Job) and JobId.is_valid(claimant):
            return Job(JobId(claimant), name)
        return answer


def adopt(parts: Parts, job: Job, how: str) -> Job:
    parts.state.apply(Submitted(job.id, job.cluster))
    parts.console.job_id(job.id)
    if news := parts.placement.news_of_submission(how, parts.attempt):
        parts.console.say(news)
    return job
