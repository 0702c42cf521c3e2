"""Follows one job to its end, and makes sure of it. It watches files often, and asks the scheduler rarely."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..jobdir.folder import GRACE
from ..model.judge import Facts
from ..model.record import Record
from ..model.scheduler import (
    Job,
    JobId,
    JobState,
    LoggedEnd,
    Obstacle,
    Status,
    status_from_label,
)
from ..model.task import Cause, GivenUp
from ..util import files
from ..util.clock import format_duration
from . import end_conditions, places, race
from .calls import PATIENT
from .end_conditions import Patience, Seen, poll_gap
from .ending import end_job, keep_place
from .exclusions import Exclusions
from .parts import Parts
from .placement import Until
from .state import CutOff, GivingUp, MayLinger, Requeued, Started, Submitted
from .status_poller import StatusPoller

_SPEAK_EVERY = 60
_SEARCH_EVERY = 5
_LONGEST_UNWATCHED = 3
"""Seconds from sbatch to the first look at the job's files. In a longer gap, an outage could be missed."""
_MAY_BE_REQUEUED = (JobState.NODE_FAIL, JobState.PREEMPTED)


class Monitor:
    def __init__(self, parts: Parts, exclusions: Exclusions, job: Job) -> None:
        """`job` is that of the task's last attempt."""
        self._parts, self._exclusions, self._job = parts, exclusions, job
        self._now, self._log, self._folder = parts.loop.now, parts.log, parts.attempt_folder
        self._placement, self._console, self._fleet, now = (
            parts.placement,
            parts.console,
            parts.fleet,
            self._now(),
        )
        queued_for = max(0.0, parts.loop.time() - (parts.attempt.submitted_at or 0))
        self._seen = Seen(submitted_at=now - queued_for, alive_at=now, restarts=job.restarts)
        lag = parts.placement.scheduler.lag
        self._patience = Patience(lag, parts.options.scheduler_timeout, parts.options.queue_timeout)
        self._poller = StatusPoller(parts, self._seen)
        self._was_ready = parts.attempt.held
        self._has_nodes = self._was_ready or not parts.placement.waits_in_a_queue
        self._began = self._active = self._spoke = self._searched_at = now
        self._heartbeat, self._log_searched, self._claimed = b"", 0, False
        self._unwatched = queued_for > _LONGEST_UNWATCHED and parts.placement.waits_in_a_queue
        self._stop_file: bool | None = None
        self._sign_of_life, self._knock = places.SignOfLife(parts), b""

    async def follow(self, until: Until | None = None) -> Facts | None:
        """Follows the job to its end. It stops early, with None, once `until` is true of a job that lives."""
        parts, seen = self._parts, self._seen
        if not parts.attempt.given_up and (noted := self._folder.given_up()):
            parts.state.apply(GivingUp(*noted, parts.attempt.nodes))
        if parts.attempt.given_up:
            return await self._as_given_up(parts.attempt.given_up)
        while True:
            await self._read_files()
            if until and until(self._folder, seen.record) and not seen.status.ended:
                if parts.placement.may_get_less_time and self._poller.due_in <= 0:
                    await self._ask()  # one look can show both that the job has started and that it is ready
                return None
            if parts.run.plan.shards and not seen.record.started:
                await self._exclusions.add_news(self._job)
            await self._end_steps_out_of_memory()
            if self._poller.due_in <= 0:
                await self._ask()
            if parts.run.plan.shards:
                seen.throttled_until = self._fleet.throttled_until
            cause = end_conditions.conclusion(seen, self._now(), self._patience)
            if self._fleet.has_failed_in_an_outage and self._stop_file and not seen.record.started:
                cause = cause or Cause.OUTAGE  # or it would wait for nodes only to be turned away
            if await self._drops_out(cause):
                continue
            if cause := await self._made_sure(cause):
                return await self._let_go(
                    cause, end_conditions.explanation(cause, seen), by_id=not seen.misses
                )
            if self._now() - self._spoke >= _SPEAK_EVERY:
                self._say_how_it_goes()
            is_brisk = self._has_nodes and self._now() - self._began < 1  # a short step ends within it
            gap = 0 if is_brisk else max(poll_gap(self._now() - self._active), self._fleet.shortest_poll_gap)
            gap = max(0.01, min(gap, self._poller.due_in))
            await self._parts.loop.sleep(0 if self._log.behind else gap)

    async def last_look(self, why: str) -> Facts:
        """After a cancellation: the job's last lines, if they come at once."""
        self._claimed = not self._folder.block_start()
        await self._wait_until(lambda: self._seen.record.ended or not self._claimed, 2)
        cause = Cause.RELEASED if self._was_ready else Cause.CANCELLED
        state = JobState.QUEUED if self._parts.attempt.left_in_queue else JobState.CANCELLED
        return Facts(cause, Status(state), self._seen.record, self._claimed, why)

    async def _as_given_up(self, given_up: GivenUp) -> Facts:
        """An earlier runner had come to its conclusion, and died while it ended the job."""
        attempt = self._parts.attempt
        self._seen.status = status_from_label(attempt.state)._replace(nodes=tuple(attempt.nodes))
        self._claimed = not await self._block_start()
        record_is_due = given_up.cause is Cause.RECORD_ALONE
        await self._wait_until(lambda: self._seen.record.ended, self._patience.lag if record_is_due else 0)
        return await self._let_go(*given_up, by_id=False)

    async def _end_steps_out_of_memory(self) -> None:
        """When a rank is killed for memory, srun leaves its peers waiting for it until the time limit."""
        size, now = self._log.offset, self._now()
        if size == self._log_searched or now - self._searched_at < _SEARCH_EVERY or self._seen.record.ended:
            return
        news = self._folder.log_end(size, since=self._log_searched)
        steps = self._read_log(news).steps_out_of_memory
        self._searched_at = now
        if not steps or await self._parts.calls.ask(lambda it: it.end_steps(self._job, steps)):
            self._log_searched = size

    async def _ask(self) -> None:
        """The log keeps flowing while the scheduler takes its time."""
        asking = self._parts.loop.start(self._poller.ask(self._job))
        while not await self._parts.loop.wait(asking, max(0.1, self._fleet.shortest_poll_gap)):
            await self._read_files()
        asking.result()
        await self._on_answer()

    async def _read_files(self) -> None:
        seen = self._seen
        record, had_ended = self._folder.record(), seen.record.ended  # first, so the log is at least as new
        if seen.record.started and not record.started:
            self._parts.run.folder.raise_if_removed()  # or else a stale handle, which the next look clears
        elif record != seen.record:
            await self._on_record(record, seen.record)
        if self._log.read():
            seen.alive_at = self._active = self._spoke = self._now()
        if seen.record.ended and not had_ended:
            self._parts.gate.hear_of_end(self._parts.attempt, seen.record)
        if not (seen.record.started or self._has_nodes):
            self._keep_stop_file()
            self._show_life()

    def _show_life(self) -> None:
        """To other runs, which may want the job's place, and to a job that has started and waits for that."""
        parts = self._parts
        if not parts.run.plan.needs_its_runner or parts.attempt.left_in_queue:
            return
        self._sign_of_life.give()
        if (knock := self._folder.knock()) != self._knock:
            self._knock, self._active = knock, self._now()
            parts.run.owner.renew_lease()

    def _keep_stop_file(self) -> None:
        """While the job is queued, the file is there for as long as an outage would stop the job."""
        stop = self._parts.gate.turns_jobs_away()
        if stop != self._stop_file:
            with contextlib.suppress(OSError):  # the next look tries again
                self._folder.set_stop(stop)
                self._stop_file = stop

    async def _on_record(self, record: Record, before: Record) -> None:
        now = self._now()
        self._seen.record, self._seen.alive_at, self._active = record, now, now
        await self._follow_instead(record.job, record.profile)
        if record.started and not before.started:
            await self._leave_the_queue()
        if record.started:
            self._fleet.job_started(self._parts.folder.shard)
        if record.phase in ("launch", "setup") and not (record.ended or record.no_workdir):
            self._unwatched = False  # whatever fails from here on does so while this runner looks
        if record.started and self._parts.attempt.started_at is None:
            self._parts.state.apply(Started(self._parts.loop.time()))
            self._say(self._placement.news_of_start(record.nodes, now - self._seen.submitted_at))
            if self._parts.placement.may_get_less_time and not self._seen.status.time_limit:
                self._poller.ask_soon()
        if record.granted_gpus and not self._was_ready and self._fleet.is_news("granted GPUs"):
            name = record.granted_gpus.partition("=")[0]
            self._console.notice(
                f"Slurm has set {record.granted_gpus} for the GPUs that it granted, so the workflow's {name} "
                "is not used. To use fewer of them, set it in the command, or in a step of an allocation."
            )
        if record.cut_short and not before.cut_short:
            why = "has reached silence-timeout" if record.cut_short == "silence" else "is near its time limit"
            self._say(f"{why}, so its command is being ended.")
        if record.ended and not before.ended:
            self._seen.recorded_at = now
        if (record.ended, record.signal) != (before.ended, before.signal):
            self._poller.hurry()

    async def _on_answer(self) -> None:
        seen, placement = self._seen, self._parts.placement
        granted = seen.status.time_limit
        if granted and (placement.may_get_less_time or granted != placement.time_limit):
            self._folder.note_time_limit(granted)  # a cancel or a release asks no more questions
        if seen.doubt:
            heartbeat = self._folder.heartbeat()
            if heartbeat != self._heartbeat:
                self._heartbeat, seen.alive_at = heartbeat, self._now()
        elif seen.status.queued and not seen.record.started:
            self._unwatched = False
            if seen.same_reason == 1:
                self._say_how_it_goes()
            await self._unblock()

    async def _unblock(self) -> None:
        seen = self._seen
        fewer = await self._exclusions.that_fit(seen.status)
        if fewer is None:
            seen.lifts_refused = 0
        elif await self._exclusions.lift(self._job, fewer):
            seen.lifts_refused = seen.same_reason = 0
        else:
            seen.lifts_refused += 1

    async def _follow_instead(self, job_id: str, profile: str = "") -> bool:
        """If a twin took the claim, it is the job. The other is cancelled by id, as they share a name."""
        parts, loser = self._parts, self._job
        if not JobId.is_valid(job_id) or (job_id == loser.id and profile in ("", parts.attempt.profile)):
            return False
        if len(parts.racers) > 1:
            self._job = race.follow_winner(parts, job_id, profile)
        else:
            parts.state.apply(MayLinger())
            self._job = loser._replace(id=JobId(job_id))
            parts.state.apply(Submitted(job_id, loser.cluster))
            self._console.job_id(job_id)
            self._console.say(f"Following the twin, job {job_id}.")
            await parts.calls.cancel(loser, PATIENT)
        self._seen.forget_answers()
        self._poller.hurry()
        return True

    async def _leave_the_queue(self) -> None:
        parts = self._parts
        if len(parts.racers) > 1 and not (self._was_ready or parts.attempt.given_up or parts.fleet.is_ending):
            await race.cancel_losers(parts, self._job)
        if not self._was_ready:
            places.close(parts, parts.attempt)

    async def _drops_out(self, cause: Cause | None) -> bool:
        """In a race, a job that can never work makes way for the next profile's."""
        parts, seen = self._parts, self._seen
        why = end_conditions.why_it_cannot_win(seen, cause)
        if not (why and race.has_a_rival(parts)) or self._folder.is_claimed():
            return False
        if not (seen.left_the_queue or seen.misses):
            await parts.calls.cancel(self._job, PATIENT)
        self._job = race.drop_out(parts, why, was_unlucky=cause is not Cause.HOPELESS)
        seen.forget_answers()
        seen.same_reason, seen.lifts_refused, seen.doubt, seen.alive_at = 0, 0, "", self._now()
        self._poller.hurry()
        return True

    async def _made_sure(self, cause: Cause | None) -> Cause | None:
        """A job that seems to have ended without beginning is blocked, so that it cannot begin after all."""
        seen = self._seen
        self._claimed |= seen.record.started
        if seen.record.started or not (cause or seen.final_at is not None):
            return cause
        if not self._claimed and await self._block_start():
            return cause or Cause.ENDED
        self._claimed = True
        if await self._follow_instead(self._folder.claimant()):
            return None
        return end_conditions.given_a_claim(cause, seen, self._now(), self._patience)

    async def _block_start(self) -> bool:
        return await self._parts.persist(self._folder.block_start)

    def _say_how_it_goes(self) -> None:
        if not self._fleet.may_chatter():
            self._spoke = self._now()
            return
        status, record, now = self._seen.status, self._seen.record, self._now()
        if record.started or not (status.queued or status.state is JobState.UNKNOWN):
            state = "running" if record.started and not record.ended else status.label.lower() or "ending"
            total, quiet = (format_duration(now - since) for since in (self._seen.submitted_at, self._active))
            self._say(f"is {state}: {total} since it was submitted, {quiet} of silence.")
            return
        estimate = status.expected_start and f" Slurm expects it to start at {status.expected_start}."
        waited = format_duration(now - self._seen.submitted_at)
        why = "Slurm cannot say why" if self._seen.doubt else status.explanation
        rivals = ", ".join(each.profile for each in self._parts.attempt.rivals if each.job_id)
        self._say(
            f"has waited {waited}: {why}.{estimate}{rivals and f' Queued beside it: profile {rivals}.'}"
        )

    def _say(self, news: str) -> None:
        self._console.say(f"Job {self._job.id} {news}")
        self._spoke = self._now()

    async def _let_go(self, cause: Cause, message: str, by_id: bool) -> Facts:
        """Returns only when nothing of the job can still be at work, and its files are whole."""
        seen, parts = self._seen, self._parts
        if cause is Cause.REQUEUED and not parts.attempt.given_up:
            self._keep_if_requeued()
            await self._poller.ask_why_requeued(self._job)
        facts = Facts(cause, seen.status, seen.record, self._claimed, message)
        # Our own scancel leaves the same line in the log as a person's, so this is settled before it.
        had_ended = not parts.attempt.given_up and (
            seen.record.ended or bool(seen.misses) or self._logged_end().cancelled
        )
        # With only accounting's word, Slurm may have requeued the job, and our scancel then ends it anew.
        if cause is not Cause.ENDED or (seen.status.state in _MAY_BE_REQUEUED and not seen.left_the_queue):
            parts.state.apply(GivingUp(GivenUp(cause, message), seen.status.label, facts.nodes))
        if cause in (Cause.QUEUE_TIMEOUT, Cause.CANCELLED):
            keep_place(parts, cause)
        if (cause is not Cause.ENDED or not seen.left_the_queue) and not parts.attempt.requeued:
            await end_job(parts, parts.attempt, by_id=by_id)
        if self._claimed and not seen.record.ended:
            self._folder.revoke()
            may_be_cut_off = not seen.left_the_queue or seen.status.state is JobState.NODE_FAIL
            if may_be_cut_off or self._placement.may_outlive_its_job:
                await self._await_death()
        await self._await_files()
        facts = facts._replace(trouble=self._folder.trouble, unwatched=self._unwatched)
        logged = self._logged_end()
        if parts.options.srun:
            facts, logged = end_conditions.with_first_failed_task(facts, logged)
        facts = end_conditions.with_log_lines(facts, logged, had_ended)
        if facts.cause is Cause.RECORD_ALONE:
            self._console.warn(
                f"Slurm gave no final state for job {self._job.id}, so its own record decides."
            )
        return facts

    def _logged_end(self) -> LoggedEnd:
        return self._read_log(self._folder.log_end(self._log.offset))

    def _read_log(self, text: bytes) -> LoggedEnd:
        return self._placement.scheduler.read_log(
            text, self._job._replace(number=self._seen.record.job_number)
        )

    def _keep_if_requeued(self) -> None:
        """An array's task stays in Slurm for the next attempt. Any other job is cancelled and sent anew."""
        status, attempt = self._seen.status, self._parts.attempt
        self._fleet.has_met_a_requeue = True
        is_back = (
            status.restarts > max(attempt.restarts, self._seen.record.restarts) and not self._seen.misses
        )
        if is_back and attempt.array and Obstacle.HELD not in status.obstacle:
            self._parts.state.apply(Requeued(status.restarts))

    async def _await_death(self) -> None:
        """A wrapper that lives sees within one tick that it is revoked, unless a cache hides that."""
        seen, dying = self._seen, self._placement.tick + GRACE + 2
        if not seen.record.is_on_local_disk:
            self._parts.state.apply(CutOff(self._parts.loop.time() + self._patience.lag + dying))
        if await self._wait_until(
            lambda: seen.record.ended or seen.record.was_told_to_end, self._placement.tick + 2
        ):
            await self._wait_until(lambda: seen.record.ended, dying)

    async def _await_files(self) -> None:
        if not await self._wait_until(self._has_all_files, self._patience.lag):
            self._console.warn("The end of the job's files never became visible here, so its log may be cut.")
        self._log.drain()
        if self._seen.record.open_output:
            self._say(
                "has left a process running. What it prints over 5 s after the command's end is not logged."
            )
        if uncopied := self._seen.record.uncopied_bytes:
            self._console.warn(
                f"The log lacks the last {uncopied:,} bytes of the script's own output file, which could not "
                "be copied in time. The file itself is whole."
            )
        if self._seen.record.lost_bytes:
            lost = f"{self._seen.record.lost_bytes:,} bytes of the job's output are lost"
            self._console.warn(f"{lost}, since its log could not be written.")
        elif self._seen.record.started and not (self._seen.record.ended or self._was_ready):
            self._say("did not record its end, so its last output may be missing.")

    def _has_all_files(self) -> bool:
        record = self._seen.record
        has_log = self._log.offset >= record.log_bytes or self._log.behind
        if record.teardown_bytes and not files.peek(self._folder.teardown_log, record.teardown_bytes - 1, 1):
            return False
        return has_log and (not record.github_bytes or self._folder.github_bytes() >= record.github_bytes)

    async def _wait_until(self, done: Callable[[], bool], seconds: float) -> bool:
        start = self._now()
        while True:
            await self._read_files()
            if done() or self._now() - start >= seconds:
                return done()
            await self._parts.loop.sleep(poll_gap(self._now() - start))
