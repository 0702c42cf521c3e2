"""Follows one job to its end: watches its files often, and asks the scheduler rarely."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from . import exclusions, submit, watch
from .clock import format_duration
from .context import Context
from .gate import Gate
from .job import batch
from .job.progress import Attempt
from .job.record import Record
from .scheduler import Gone, Job, JobId, NoAnswer, Status, reasons
from .scheduler.hostlist import in_brief
from .verdict import Cause, Facts

_HEARTBEAT = 60
_CANCEL_TIMEOUT = 30


class Monitor:
    def __init__(self, run: Context, gate: Gate, attempt: Attempt, job: Job) -> None:
        self._run, self._gate, self._attempt, self._job = run, gate, attempt, job
        self._folder = run.folder.attempt(attempt.number)
        self._now = run.clock.monotonic
        now, options = self._now(), run.options
        queued_for = max(0.0, run.clock.time() - (attempt.submitted_at or 0))
        self._seen = watch.Seen(now - queued_for, alive=now, record=Record(), status=Status(""))
        self._patience = watch.Patience(run.scheduler.lag, options.scheduler_timeout, options.queue_timeout)
        self._gap: float = watch.FIRST_QUERY
        self._next_query = now + max(self._gap, options.min_query_interval)
        self._active = self._spoke = now
        self._pulse = b""
        self._claimed = False
        self._completing: float | None = None
        self._confirmed_over = False

    def follow(self) -> Facts:
        while True:
            self._read_files()
            if self._seen.final is None and self._now() >= self._next_query:
                self._ask()
            if cause := self._conclusion():
                return self._let_go(cause)
            self._keep_company()
            if not self._run.log.behind:
                to_query = self._next_query - self._now() if self._seen.final is None else 1
                self._run.clock.sleep(max(0.01, min(watch.poll_gap(self._now() - self._active), to_query)))

    def last_look(self) -> Facts:
        """After a cancellation: the job's last lines, if they come at once."""
        self._claimed = not self._folder.seal()
        self._seen.status = Status("CANCELLED")
        self._wait_until(lambda: self._seen.record.ended or not self._claimed, 2)
        return self._facts(Cause.CANCELLED)

    def _read_files(self) -> None:
        record, seen = self._folder.record(), self._seen  # first, so that the log is at least as new
        if record != seen.record:
            self._on_record(record, seen.record)
        if self._run.log.read():
            seen.alive = self._active = self._spoke = self._now()
        if not record.started:
            self._gate.keep_stop_file(self._folder)

    def _on_record(self, record: Record, before: Record) -> None:
        if before.started and not record.started:
            return  # a stale file handle, which the next look will get past
        run, now = self._run, self._now()
        self._seen.record, self._seen.alive, self._active = record, now, now
        self._follow_instead(record.job)
        if record.started and self._attempt.started_at is None:
            self._attempt.started_at, self._spoke = run.clock.time(), now
            waited = format_duration(now - self._seen.submitted)
            run.console.say(
                f"Job {self._job.id} started on {in_brief(record.nodes)} after {waited} in the queue."
            )
            run.progress.save()
        if record.ended and not before.ended:
            self._seen.recorded = now
            self._gate.hear_of_end(record)
        if (record.ended, record.signal) != (before.ended, before.signal) and self._seen.final is None:
            # Under a site's floor this question is the only quick one, so it must not come too early.
            self._gap = watch.FIRST_QUERY_AFTER_END
            self._next_query = now + (1 if run.options.min_query_interval else 0)

    def _follow_instead(self, job_id: str) -> bool:
        """If a twin took the claim, it is the job."""
        if job_id == self._job.id or not JobId.is_valid(job_id):
            return False
        loser, self._attempt.may_have_twin = self._job, True
        self._job = submit.adopt(
            self._run, self._attempt, loser._replace(id=JobId(job_id)), "Following the twin,"
        )
        self._run.scheduler.cancel(loser, _CANCEL_TIMEOUT)
        self._seen.status, self._seen.final, self._seen.absent = Status(""), None, 0
        self._next_query, self._confirmed_over = self._now(), False
        return True

    def _ask(self) -> None:
        job, scheduler = self._job, self._run.scheduler
        self._next_query = float("inf")  # a record that appears meanwhile sets it
        answer = scheduler.status(job, self._read_files)
        row = scheduler.account(job, self._read_files) if self._needs_accounting(answer) else None
        if job != self._job:
            return
        self._hear(answer, row)
        urgent = self._seen.absent or (self._seen.status.state == "PENDING" and self._on_queued())
        gap = min(self._gap, watch.CONFIRM_AFTER) if urgent else self._gap
        if self._seen.words:  # often enough to notice, within scheduler-timeout, that it is back
            gap = min(gap, self._patience.scheduler / 2)
        self._next_query = min(self._next_query, self._now() + max(gap, self._run.options.min_query_interval))
        self._gap = watch.next_query_gap(self._gap)

    def _needs_accounting(self, answer: Status | Gone | NoAnswer) -> bool:
        if not isinstance(answer, Status):
            return True
        if answer.state == "CANCELLED":  # by whom? A failed prolog looks the same
            return bool(answer.nodes) and not self._seen.record.started
        if answer.state != "COMPLETING":
            return False
        # sacct knows the outcome during a slow epilog, but also while the job is still dying.
        first, self._completing = self._completing is None, self._completing or self._now()
        dying = self._seen.record.started and not self._seen.record.ended
        return not first and (not dying or self._now() - self._completing >= watch.ALONE_AFTER)

    def _hear(self, answer: Status | Gone | NoAnswer, row: Status | Gone | NoAnswer | None) -> None:
        seen, now = self._seen, self._now()
        if isinstance(answer, NoAnswer):
            if not seen.words:
                self._run.console.quote(
                    "Slurm gave no usable answer, so it will be asked again:", answer.words
                )
            seen.words = answer.words
        elif isinstance(answer, Gone):
            seen.absent, seen.unaccounted = seen.absent + 1, isinstance(row, Gone)
            seen.words = f"it no longer knows job {self._job.id}."
        else:
            seen.same_reason = seen.same_reason + 1 if answer.reason == seen.status.reason else 1
            seen.status, seen.absent, seen.words = answer, 0, ""
            if answer.state == "COMPLETING":
                seen.words = "the job is still COMPLETING."
            else:
                seen.alive = now
        if isinstance(row, Status) and row.ended:
            seen.status = replace(seen.status, cancelled_by=row.cancelled_by) if seen.status.ended else row
        if seen.status.ended:
            seen.final, self._confirmed_over = now, not isinstance(answer, NoAnswer)
        elif seen.words and (pulse := self._folder.pulse()) != self._pulse:
            self._pulse, seen.alive = pulse, now

    def _on_queued(self) -> bool:
        """True if the reason for waiting has to be confirmed soon."""
        seen = self._seen
        if seen.record.started:
            return False
        if seen.same_reason == 1:
            self._say_queued()
        blocked = reasons.may_be_exclusions(seen.status.reason)
        if blocked and exclusions.lift_if_in_the_way(self._run, self._attempt, self._job):
            seen.same_reason = 0
            return True
        return reasons.is_hopeless(seen.status)

    def _conclusion(self) -> Cause | None:
        """A job that seems not to have begun is first sealed, so that it cannot begin after all."""
        seen = self._seen
        cause = watch.conclusion(seen, self._now(), self._patience)
        self._claimed |= seen.record.started
        if seen.record.started or not (cause or seen.final is not None):
            return cause
        if not self._claimed and self._folder.seal():
            return cause or Cause.ENDED
        self._claimed = True
        if self._follow_instead(self._folder.claimant()) or cause in (Cause.QUEUE_TIMEOUT, Cause.HOPELESS):
            return None
        if cause is Cause.UNKNOWN and self._now() - seen.alive < self._patience.lag:
            return None
        return Cause.REQUEUED if cause is Cause.FAILED_LAUNCH else cause

    def _keep_company(self) -> None:
        if self._now() - self._spoke < _HEARTBEAT:
            return
        if not self._seen.record.started and self._seen.status.state in ("", "PENDING"):
            self._say_queued()
            return
        ran = format_duration(self._run.clock.time() - (self._attempt.started_at or self._run.clock.time()))
        quiet = format_duration(self._now() - self._active)
        state = (
            "running"
            if self._seen.record.started and not self._seen.record.ended
            else self._seen.status.state
        )
        self._run.console.say(
            f"Job {self._job.id} is {state.lower()}: {ran} since its start, {quiet} of silence."
        )
        self._spoke = self._now()

    def _say_queued(self) -> None:
        status, self._spoke = self._seen.status, self._now()
        waited = format_duration(self._now() - self._seen.submitted)
        estimate = f" Slurm expects it to start at {status.expected_start}." if status.expected_start else ""
        self._run.console.say(
            f"Job {self._job.id} has waited {waited}: {reasons.explain(status.reason)}.{estimate}"
        )

    def _let_go(self, cause: Cause) -> Facts:
        """Returns only when nothing of the job can still be at work, and its files are whole."""
        run, seen = self._run, self._seen
        if not self._confirmed_over or cause is not Cause.ENDED:
            submit.end_job(run, self._attempt, _CANCEL_TIMEOUT, id_is_ours=not seen.absent)
        facts = self._facts(cause)
        if self._claimed and not seen.record.ended:
            self._folder.revoke()
            if not self._confirmed_over or seen.status.state == "NODE_FAIL":  # cut off, perhaps, not dead
                self._await_death()
        if not self._wait_until(self._has_all_files, self._patience.lag):
            run.console.warn(
                "The end of the job's files never became visible here, so its log may be cut short."
            )
        run.log.drain()
        if cause is Cause.RECORD_ALONE:
            run.console.warn(f"Slurm gave no final state for job {self._job.id}, so its own record decides.")
        return facts

    def _await_death(self) -> None:
        """A wrapper that lives sees within one tick that it is revoked, and says so."""
        seen, tick = self._seen, batch.tick(self._run.options)
        if self._wait_until(
            lambda: bool(seen.record.ended or seen.record.lease or seen.record.signal), tick + 2
        ):
            self._wait_until(lambda: seen.record.ended, tick + batch.GRACE + 2)

    def _has_all_files(self) -> bool:
        record = self._seen.record
        has_log = self._run.log.offset >= record.log_bytes or self._run.log.behind
        return has_log and (not record.github_bytes or self._folder.github_bytes() >= record.github_bytes)

    def _wait_until(self, done: Callable[[], bool], seconds: float) -> bool:
        start = self._now()
        while True:
            self._read_files()
            if done() or self._now() - start >= seconds:
                return done()
            self._run.clock.sleep(watch.poll_gap(self._now() - start))

    def _facts(self, cause: Cause) -> Facts:
        seen = self._seen
        queued = cause in (Cause.HOPELESS, Cause.QUEUE_TIMEOUT)
        words = reasons.explain(seen.status.reason) if queued else seen.words if seen.final is None else ""
        return Facts(cause, seen.status, seen.record, self._claimed, words)
