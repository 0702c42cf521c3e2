"""A run: gate, submit, follow, judge, perhaps retry, and keep the evidence."""

from __future__ import annotations

import contextlib

from . import files, signals, verdict
from .clock import format_duration, pause_before
from .context import Context
from .errors import Interrupted
from .evidence import junit_files, keep
from .job import batch
from .job.folder import FILESYSTEM_PATIENCE
from .job.progress import Attempt
from .job.result import Result
from .loop import submit
from .loop.ending import await_end, end_job
from .loop.gate import Gate
from .loop.monitor import Monitor
from .loop.settle import settle
from .loop.share import share
from .verdict import CANCELLED, Cause, Judgement, judgement


class Loop:
    """Only with `original_env`, the environment that the run began in, can it submit and redact."""

    def __init__(self, run: Context, original_env: bool = True) -> None:
        self._run, self._original_env = run, original_env
        self._gate = Gate(run)
        self._scancel_unheard = False
        self._following = False  # has this process itself seen an attempt through submission?

    def drive(self) -> Result:
        """Carries the run on from wherever its folder says that it stands. Returns its result."""
        if self._run.folder.finished:
            return self._replay()
        try:
            self._run.driver.check()
            final = self._attempts()
            signals.disarm()
        except Interrupted:
            signals.disarm()
            return self._finish(self._cancel(), patience=0)  # A cancelled step has only seconds left.
        except OSError as error:
            signals.disarm()
            self._end_open_job()
            final = judgement("infrastructure", f"The job folder was removed or cannot be written: {error}")
        except Exception:
            if attempt := self._run.progress.unjudged:
                self._run.progress.give_up(attempt, Cause.UNKNOWN)
            self._end_open_job()
            raise
        return self._finish(final)

    def _attempts(self) -> Judgement:
        run = self._run
        while True:
            self._share()
            attempt = run.progress.unjudged
            if attempt is None:
                if final := self._final():
                    return final
                self._pause()
                if refusal := self._gate.admit():
                    return refusal
                attempt = self._begin()
            run.log.move_to(attempt.number)
            job = submit.submit(run, attempt, original_env=self._original_env)
            self._following = True
            outcome = job if isinstance(job, Judgement) else Monitor(run, self._gate, attempt, job).follow()
            run.driver.check()
            settle(run, self._gate, attempt, outcome)

    def _share(self) -> None:
        for attempt in self._run.progress.attempts:
            if attempt.unshared:
                share(self._run, self._gate, attempt, original_env=self._original_env)

    def _final(self) -> Judgement | None:
        """The run's verdict, unless an attempt is due."""
        judgements = self._run.progress.judgements
        if self._original_env and (not judgements or verdict.is_retried(judgements, self._run.budgets)):
            return None
        return judgements[-1] if judgements else judgement("infrastructure", "The run never submitted a job.")

    def _pause(self) -> None:
        run, judgements = self._run, self._run.progress.judgements
        if not judgements:
            return
        last, previous = judgements[-1], run.progress.attempts[-1]
        if previous.may_linger:
            end_job(run, previous, by_id=False)
        await_end(run, previous)
        run.log.catch_up(previous.number)
        keep.collect(run, previous)
        if last.sheds_exclusions:
            run.console.warn(f"{last.reason} It is submitted again, avoiding fewer.")
        elif self._following and not last.turned_away:  # after a restart, the pause has been had
            used, budget = verdict.spent(judgements, run.budgets)
            pause = pause_before(used)
            run.console.warn(
                f"{last.verdict}: {last.reason} Retry {used} of {budget} in {format_duration(pause)}."
            )
            run.clock.sleep(pause)

    def _begin(self) -> Attempt:
        run = self._run
        run.driver.check()
        number = len(run.progress.attempts) + 1
        attempt = Attempt(number, f"{run.plan.name}-{files.token()}", junit_files.make_way(run))
        restarts = sum(each.verdict == "preempted" for each in run.progress.judgements)
        run.folder.persist(lambda: batch.write(run.folder, run.plan, attempt, run.env, restarts), run.clock)
        run.progress.attempts.append(attempt)
        return attempt

    def _cancel(self) -> Judgement:
        run, attempt = self._run, self._run.progress.unjudged
        if attempt is None:
            return (self._final() if run.progress.attempts else None) or CANCELLED
        self._end_open_job()
        with contextlib.suppress(OSError):
            run.log.move_to(attempt.number)
            job = attempt.job
            outcome = Monitor(run, self._gate, attempt, job).last_look() if job else CANCELLED
            settle(run, self._gate, attempt, outcome)
            self._share()
        return attempt.judgement or CANCELLED

    def _end_open_job(self) -> None:
        attempt = self._run.progress.unjudged
        if attempt and not end_job(self._run, attempt, by_id=self._following, hurried=True):
            self._scancel_unheard = True
            self._run.console.warn("Slurm did not answer scancel, so the job was told to end itself.")

    def _replay(self) -> Result:
        """The run has its verdict. What is left is the log that was not shown, and perhaps the evidence."""
        self._complete_evidence()
        return self._run.folder.result()

    def _complete_evidence(self) -> None:
        self._run.log.catch_up(len(self._run.progress.attempts))
        if self._original_env:
            keep.complete(self._run)

    def _finish(self, final: Judgement, patience: float = FILESYSTEM_PATIENCE) -> Result:
        """The evidence and the result wait up to `patience` seconds for a filesystem that is away or full."""
        run = self._run
        for attempt in run.progress.attempts:
            if attempt.may_linger and attempt.judgement and not self._scancel_unheard:
                self._scancel_unheard = not end_job(run, attempt, by_id=False, hurried=True)
        deadline = run.clock.monotonic() + patience
        with contextlib.suppress(OSError):
            run.folder.persist(run.progress.save, run.clock, deadline - run.clock.monotonic())
        self._complete_evidence()
        result = run.progress.result(final)
        try:
            run.folder.persist(lambda: run.folder.finish(result), run.clock, deadline - run.clock.monotonic())
        except OSError as error:
            run.console.warn(f"Could not write result.json: {error.strerror}.")
        return result
