"""Follows one job to its end: watches its files often, and has the scheduler asked rarely."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..clock import format_duration
from ..context import Context
from ..job import batch
from ..job.progress import Attempt
from ..job.record import Record
from ..scheduler import Job, JobId, Status, log_lines, reasons
from ..scheduler.hostlist import in_brief
from ..verdict import Cause, Facts
from . import exclusions, submit, watch
from .ending import end_job, end_twin
from .gate import Gate
from .inquiry import Inquiry

_HEARTBEAT = 60


class Monitor:
    def __init__(self, run: Context, gate: Gate, attempt: Attempt, job: Job) -> None:
        self._run, self._gate, self._attempt, self._job = run, gate, attempt, job
        self._folder = run.folder.attempt(attempt.number)
        self._now = run.clock.monotonic
        now, options = self._now(), run.options
        queued_for = max(0.0, run.clock.time() - (attempt.submitted_at or 0))
        self._seen = watch.Seen(now - queued_for, alive_at=now, record=Record(), status=Status(""))
        self._patience = watch.Patience(run.scheduler.lag, options.scheduler_timeout, options.queue_timeout)
        self._inquiry = Inquiry(run, self._seen)
        self._active = self._spoke = now
        self._pulse = b""
        self._claimed = False

    def follow(self) -> Facts:
        if self._attempt.given_up:
            return self._as_given_up()
        while True:
            self._read_files()
            if self._inquiry.due_in <= 0:
                self._inquiry.ask(self._job, meanwhile=self._read_files)
                self._on_answer()
            if cause := self._made_sure(watch.conclusion(self._seen, self._now(), self._patience)):
                return self._let_go(cause, watch.explanation(cause, self._seen), by_id=not self._seen.misses)
            if self._now() - self._spoke >= _HEARTBEAT:
                self._say_how_it_goes()
            if not self._run.log.behind:
                gap = watch.poll_gap(self._now() - self._active)
                self._run.clock.sleep(max(0.01, min(gap, self._inquiry.due_in)))

    def last_look(self) -> Facts:
        """After a cancellation: the job's last lines, if they come at once."""
        self._claimed = not self._folder.seal()
        self._wait_until(lambda: self._seen.record.ended or not self._claimed, 2)
        return Facts(Cause.CANCELLED, Status("CANCELLED"), self._seen.record, self._claimed)

    def _as_given_up(self) -> Facts:
        """An earlier runner had come to its conclusion, and died while it ended the job."""
        attempt = self._attempt
        cause, words = Cause(attempt.given_up[0]), attempt.given_up[1]
        self._seen.status = Status(attempt.state, nodes=tuple(attempt.nodes))
        self._claimed = not self._seal()
        record_is_due = cause is Cause.RECORD_ALONE
        self._wait_until(lambda: self._seen.record.ended, self._patience.lag if record_is_due else 0)
        return self._let_go(cause, words, by_id=False)

    def _read_files(self) -> None:
        record, seen = self._folder.record(), self._seen  # first, so that the log is at least as new
        if seen.record.started and not record.started:
            self._run.folder.raise_if_removed()  # or else a stale handle, which the next look gets past
        elif record != seen.record:
            self._on_record(record, seen.record)
        if self._run.log.read():
            seen.alive_at = self._active = self._spoke = self._now()
        if not seen.record.started:
            self._gate.keep_stop_file(self._folder)

    def _on_record(self, record: Record, before: Record) -> None:
        run, now = self._run, self._now()
        self._seen.record, self._seen.alive_at, self._active = record, now, now
        self._follow_instead(record.job)
        if record.started and self._attempt.started_at is None:
            self._attempt.started_at = run.clock.time()
            run.progress.try_to_save()
            waited = format_duration(now - self._seen.submitted_at)
            self._say(f"started on {in_brief(record.nodes)} after {waited} in the queue.")
        if record.ended and not before.ended:
            self._seen.recorded_at = now
            self._gate.hear_of_end(record)
        if (record.ended, record.signal) != (before.ended, before.signal):
            self._inquiry.hurry()

    def _on_answer(self) -> None:
        seen = self._seen
        if seen.doubt:
            pulse = self._folder.pulse()
            if pulse != self._pulse:
                self._pulse, seen.alive_at = pulse, self._now()
        elif reasons.is_queued(seen.status.state) and not seen.record.started:
            if seen.same_reason == 1:
                self._say_how_it_goes()
            self._unblock()

    def _unblock(self) -> None:
        run, attempt, seen = self._run, self._attempt, self._seen
        fewer = exclusions.that_fit(run, attempt, seen.status)
        if fewer is None:
            seen.lifts_refused = 0
        elif exclusions.lift(run, attempt, self._job, fewer):
            seen.lifts_refused = seen.same_reason = 0
        else:
            seen.lifts_refused += 1

    def _follow_instead(self, job_id: str) -> bool:
        """If a twin took the claim, it is the job."""
        if job_id == self._job.id or not JobId.is_valid(job_id):
            return False
        loser, self._attempt.may_linger = self._job, True
        twin = loser._replace(id=JobId(job_id))
        self._job = submit.adopt(self._run, self._attempt, twin, "Following the twin,")
        end_twin(self._run, loser)
        self._seen.forget_answers()
        self._inquiry.hurry()
        return True

    def _made_sure(self, cause: Cause | None) -> Cause | None:
        """A job that seems to have ended without beginning is sealed, so that it cannot begin after all."""
        seen = self._seen
        self._claimed |= seen.record.started
        if seen.record.started or not (cause or seen.final_at is not None):
            return cause
        if not self._claimed and self._seal():
            return cause or Cause.ENDED
        self._claimed = True
        if self._follow_instead(self._folder.claimant()):
            return None
        return watch.given_a_claim(cause, seen, self._now(), self._patience)

    def _seal(self) -> bool:
        return self._run.folder.persist(self._folder.seal, self._run.clock)

    def _say_how_it_goes(self) -> None:
        status, record, now = self._seen.status, self._seen.record, self._now()
        if record.started or (status.state and not reasons.is_queued(status.state)):
            state = "running" if record.started and not record.ended else status.state.lower() or "ending"
            total, quiet = (format_duration(now - since) for since in (self._seen.submitted_at, self._active))
            self._say(f"is {state}: {total} since it was submitted, {quiet} of silence.")
            return
        estimate = status.expected_start and f" Slurm expects it to start at {status.expected_start}."
        waited = format_duration(now - self._seen.submitted_at)
        why = "Slurm cannot say why" if self._seen.doubt else reasons.explain(status.reason)
        self._say(f"has waited {waited}: {why}.{estimate}")

    def _say(self, news: str) -> None:
        self._run.console.say(f"Job {self._job.id} {news}")
        self._spoke = self._now()

    def _let_go(self, cause: Cause, words: str, by_id: bool) -> Facts:
        """Returns only when nothing of the job can still be at work, and its files are whole."""
        run, seen, attempt = self._run, self._seen, self._attempt
        if cause is Cause.REQUEUED and not attempt.given_up:
            self._inquiry.ask_why_requeued()
        facts = Facts(cause, seen.status, seen.record, self._claimed, words)
        had_ended = seen.record.ended and not attempt.given_up
        if cause is not Cause.ENDED:
            attempt.state, attempt.nodes = seen.status.state, list(facts.nodes)
            run.progress.give_up(attempt, cause, words)
        if cause is not Cause.ENDED or not seen.left_the_queue:
            end_job(run, attempt, by_id=by_id)
        if self._claimed and not seen.record.ended:
            self._folder.revoke()
            if not seen.left_the_queue or seen.status.state == "NODE_FAIL":  # perhaps only cut off
                self._await_death()
        if not self._wait_until(self._has_all_files, self._patience.lag):
            run.console.warn("The end of the job's files never became visible here, so its log may be cut.")
        run.log.drain()
        if seen.record.lost_bytes:
            lost = f"{seen.record.lost_bytes:,} bytes of the job's output are lost"
            run.console.warn(f"{lost}, since its log could not be written.")
        logged = log_lines.read(self._folder.log_end(run.log.offset), self._job.id)
        facts = watch.with_log_lines(replace(facts, trouble=self._folder.trouble), logged, had_ended)
        if facts.cause is Cause.RECORD_ALONE:
            run.console.warn(f"Slurm gave no final state for job {self._job.id}, so its own record decides.")
        return facts

    def _await_death(self) -> None:
        """A wrapper that lives sees within one tick that it is revoked, unless a cache hides that."""
        seen, tick = self._seen, batch.tick(self._run.options)
        if not seen.record.is_on_local_disk:
            self._attempt.may_work_until = (
                self._run.clock.time() + self._patience.lag + tick + batch.GRACE + 2
            )
        if self._wait_until(lambda: seen.record.ended or seen.record.was_told_to_end, tick + 2):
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
