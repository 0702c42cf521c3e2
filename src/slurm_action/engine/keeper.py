"""Says when a task's evidence is kept, and what belongs to it. Nothing here changes a verdict."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..evidence import paths
from ..evidence.junit_files import Reports, mark_superseded
from ..jobdir import batch
from ..jobdir.progress import Progress
from ..model.console import Console, guard
from ..model.marks import Marks
from ..model.plan import Plan, Role
from ..model.shards import own_globs
from ..model.task import Attempt, Stage
from ..model.verdict import Party, Verdict
from ..util import files
from ..util.redact import Redactor
from .calls import Calls

if TYPE_CHECKING:
    from ..evidence.keep import Collector

_TIMED_OUT = (124, 137)
"""What timeout exits with after its TERM, and after its KILL."""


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
        self._secrets_known: dict[int, int] = {}
        """For each attempt, how many secrets were known when its evidence was redacted."""
        self._root, self._private = Path(plan.globs_from or plan.workdir), self._folder.job.path
        if plan.is_step:
            self._private = Path(plan.options.allocation)
        # An allocation must never move its steps' reports aside.
        self._reports = Reports(
            self._root,
            () if plan.role is Role.ALLOCATION else own_globs(plan.options.junit, self._folder.shard),
            self._private,
            plan.evidence_roots,
        )

    def make_way(self) -> dict[str, list[int]]:
        """Moves the last attempt's reports out of the workspace. Returns old logs' and reports' stamps."""
        with guard(self._console, "move the JUnit reports aside"):
            for attempt in self._progress.task.attempts[-1:]:
                self._reports.move_aside(attempt.reports_before, self._folder.attempt(attempt.number).reports)
        with guard(self._console, "look for old logs and JUnit reports"):
            logs = self._find_logs()[0]
            if "logs" not in self._plan.inherited:  # of these, only so many are ever kept
                logs = dict(paths.newest(logs, paths.MOST_LOGS))
            return {**{name: paths.stamp(path) for name, path in logs.items()}, **self._reports.stamps()}
        return {}

    async def collect(self, attempt: Attempt) -> None:
        """Takes an attempt's files, before a retry can overwrite them."""
        if attempt.stage is Stage.COLLECTED or attempt.held:
            return
        with guard(self._console, f"collect the evidence of attempt {attempt.number}"):
            await self._collect(attempt)
            if attempt.judgement:
                attempt.move_to(Stage.COLLECTED)
                self._progress.save()

    async def _collect(self, attempt: Attempt) -> None:
        from ..evidence import keep
        from ..evidence.checkout import Checkout

        plan, found, job = self._plan, attempt.judgement, attempt.allocation.job
        if plan.options.teardown:
            self._learn_teardowns_masks(attempt)
        self._secrets_known[attempt.number] = self._redactor.known
        collector = keep.Collector(self._kept(attempt), plan.options.tail_lines, self._redactor)
        collector.keep("slurm.log", self._folder.attempt(attempt.number).log)
        if plan.options.teardown:
            self._keep_teardown(collector, attempt)
        if plan.on_cluster:
            submission = batch.submission(self._folder, plan, attempt, self._env)
            if command_line := self._scheduler.command_line(submission):
                collector.write("sbatch.txt", command_line)
            if job and found and found.verdict not in (Verdict.SUCCESS, Verdict.CANCELLED):
                collector.write("slurm-account.txt", await self._scheduler.describe(job))
        is_ready_for_steps = plan.role is Role.ALLOCATION and attempt.phase == "run"
        if attempt.phase and not (found and found.turned_away) and not is_ready_for_steps:
            self._keep_workspace_files(collector, attempt)
        if found and found.verdict.meaning.party is Party.CODE:
            with guard(self._console, "look for the first error"):
                collector.find_cause(
                    Checkout(plan.workdir, self._env.get("GITHUB_WORKSPACE", ""), self._redactor)
                )
        collector.write_notes()

    def _learn_teardowns_masks(self, attempt: Attempt) -> None:
        path, marks, offset = self._folder.attempt(attempt.number).teardown_log, Marks(), 0
        while piece := files.peek(path, offset):
            marks.feed(piece)
            offset += len(piece)
        marks.finish()
        for value in marks.masks:
            self._redactor.mask(value)
            self._console.mask(value)

    def _keep_teardown(self, collector: Collector, attempt: Attempt) -> None:
        folder = self._folder.attempt(attempt.number)
        if files.peek(folder.teardown_log, limit=1) and (lines := collector.keep_apart(folder.teardown_log)):
            self._console.quote("The end of teardown.log:", lines)
        if code := folder.record().teardown:
            how = "ran out of time" if code in _TIMED_OUT else f"exited with code {code}"
            collector.notes.append(f"teardown {how}. That changes no verdict.")
            self._console.warn(collector.notes[-1])

    def _keep_workspace_files(self, collector: Collector, attempt: Attempt) -> None:
        """An allocation's globs are for all its steps, so a step keeps only the files that it changed."""
        before, inherited = attempt.reports_before, self._plan.inherited
        reports, report_notes = self._reports.fresh(before)
        logs, log_notes = self._find_logs()
        old = {name for name in logs.keys() & before.keys() if paths.stamp(logs[name]) == before[name]}
        if "logs" in inherited:
            logs = {name: path for name, path in logs.items() if name not in old}
        else:
            collector.notes += log_notes
        if attempt.phase == "run" and "junit" not in inherited:  # in an earlier phase, no report is due
            collector.notes += report_notes
        collector.keep_workspace_files(reports, logs, old)

    def _find_logs(self) -> tuple[dict[str, str], list[str]]:
        return paths.find(
            self._root,
            own_globs(self._plan.options.logs, self._folder.shard),
            self._private,
            self._plan.evidence_roots,
        )

    async def complete(self) -> None:
        """At the task's end, when it is known which attempts were superseded and every secret is known."""
        from ..evidence import keep

        task = self._progress.task
        for attempt in task.attempts:
            await self.collect(attempt)
        with guard(self._console, "finish the evidence"):
            for attempt in task.attempts:
                if task.is_superseded(attempt):
                    mark_superseded(self._kept(attempt))
                else:  # no retry got as far, so its reports count after all
                    self._reports.put_back(self._folder.attempt(attempt.number).reports)
            # A later attempt, or another shard, may have masked more.
            for attempt in task.attempts if self._plan.shards else task.attempts[:-1]:
                if self._secrets_known.get(attempt.number) != self._redactor.known:
                    keep.scrub(self._kept(attempt), self._redactor)
            for attempt in task.attempts[-1:]:
                summary = self._folder.attempt(attempt.number).github / "GITHUB_STEP_SUMMARY"
                keep.scrub(summary, self._redactor)

    def _kept(self, attempt: Attempt) -> Path:
        return paths.of_attempt(self._folder.evidence, attempt.number)
