"""Says when a task's evidence is kept, and what belongs to it. Nothing here changes a verdict."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..evidence import keep, paths
from ..evidence.checkout import Checkout
from ..evidence.junit_files import Reports, mark_superseded
from ..jobdir import batch
from ..jobdir.progress import Progress
from ..model.console import Console, guard
from ..model.plan import Plan
from ..model.task import Attempt, Stage
from ..model.verdict import Party, Verdict
from ..util.redact import Redactor
from .calls import Calls


class Keeper:
    def __init__(
        self,
        plan: Plan,
        progress: Progress,
        scheduler: Calls,
        env: Mapping[str, str],
        console: Console,
        redactor: Redactor,
    ) -> None:
        self._plan, self._progress, self._folder = plan, progress, progress.folder
        self._scheduler, self._env, self._console, self._redactor = scheduler, env, console, redactor
        self._reports = Reports(Path(plan.workdir), plan.options.junit, private=self._folder.job.path)

    def make_way(self) -> dict[str, list[int]]:
        """Moves the last attempt's reports out of the workspace. Returns the stamps of those that stay."""
        with guard(self._console, "move the JUnit reports aside"):
            for attempt in self._progress.task.attempts[-1:]:
                self._reports.move_aside(attempt.reports_before, self._folder.attempt(attempt.number).reports)
        with guard(self._console, "look for old JUnit reports"):
            return self._reports.stamps()
        return {}

    async def collect(self, attempt: Attempt) -> None:
        """Takes an attempt's files, before a retry can overwrite them."""
        if attempt.stage is Stage.COLLECTED:
            return
        with guard(self._console, f"collect the evidence of attempt {attempt.number}"):
            await self._collect(attempt)
            if attempt.judgement:
                attempt.move_to(Stage.COLLECTED)
                self._progress.save()

    async def _collect(self, attempt: Attempt) -> None:
        plan, found, job = self._plan, attempt.judgement, attempt.allocation.job
        collector = keep.Collector(self._kept(attempt), plan.options.tail_lines, self._redactor)
        collector.keep("slurm.log", self._folder.attempt(attempt.number).log)
        if plan.on_cluster:
            submission = batch.submission(self._folder, plan, attempt, self._env)
            collector.write("sbatch.txt", self._scheduler.command_line(submission))
            if job and found and found.verdict not in (Verdict.SUCCESS, Verdict.CANCELLED):
                collector.write("slurm-account.txt", await self._scheduler.describe(job))
        if attempt.phase and not (found and found.turned_away):
            reports, report_notes = self._reports.fresh(attempt.reports_before)
            logs, log_notes = paths.find(Path(plan.workdir), plan.options.logs, self._folder.job.path)
            is_report_due = attempt.phase == "run"
            collector.notes += [*log_notes, *(report_notes if is_report_due else ())]
            collector.keep_workspace_files(reports, logs)
        if found and found.verdict.meaning.party is Party.CODE:
            with guard(self._console, "look for the first error"):
                collector.find_cause(Checkout(plan.workdir, self._env.get("GITHUB_WORKSPACE", "")))
        collector.write_notes()

    async def complete(self) -> None:
        """At the task's end, when it is known which attempts were superseded and every secret is known."""
        task = self._progress.task
        for attempt in task.attempts:
            await self.collect(attempt)
        with guard(self._console, "finish the evidence"):
            for attempt in task.attempts:
                if task.is_superseded(attempt):
                    mark_superseded(self._kept(attempt))
                else:  # no retry got as far, so its reports count after all
                    self._reports.put_back(self._folder.attempt(attempt.number).reports)
            for attempt in task.attempts[:-1]:  # a later one may have masked more
                keep.scrub(self._kept(attempt), self._redactor)
            for attempt in task.attempts[-1:]:
                summary = self._folder.attempt(attempt.number).github / "GITHUB_STEP_SUMMARY"
                keep.scrub(summary, self._redactor)

    def _kept(self, attempt: Attempt) -> Path:
        return paths.of_attempt(self._folder.job.evidence, attempt.number)
