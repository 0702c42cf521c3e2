"""Says when a task's evidence is kept, and what belongs to it. Nothing here changes a verdict."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ..evidence import hang, keep, paths
from ..evidence.cause import Checkout
from ..evidence.junit import Reports, mark_superseded
from ..jobdir.log import Marks
from ..jobdir.shared_secrets import SharedSecrets
from ..model.task import Attempt, Stage
from ..model.verdict import Party, Verdict
from ..model.world import guard
from ..util import files
from .parts import Parts
from .state import Collected

_TIMED_OUT = (124, 137)
"""What timeout exits with after its TERM, and after its KILL."""


class EvidenceCollector:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._plan, self._folder = parts, parts.run.plan, parts.folder
        self._console, self._redactor = parts.console, parts.run.world.redactor
        self._secrets_known: dict[int, int] = {}
        """For each attempt, how many secrets were known when its evidence was redacted."""
        self._accounts: dict[int, str] = {}
        find = partial(parts.files.of, parts.folder.shard, parts.placement.report_globs())
        self._reports = Reports(parts.files.root, find, self._plan.evidence_roots)

    def make_way(self) -> dict[str, list[int]]:
        """Moves the last attempt's reports out of the workspace. Returns old logs' and reports' stamps."""
        with guard(self._console, "move the JUnit reports aside"):
            for attempt in self._parts.task.attempts[-1:]:
                self._reports.move_aside(attempt.reports_before, self._folder.attempt(attempt.number).reports)
        with guard(self._console, "look for old logs and JUnit reports"):
            logs = self._find_logs()[0]
            if "logs" not in self._plan.inherited:  # of these, only so many are ever kept
                logs = dict(paths.newest(logs, paths.MOST_LOGS))
            return {**{name: paths.stamp(path) for name, path in logs.items()}, **self._reports.stamps()}
        return {}

    async def note_end(self, attempt: Attempt) -> None:
        """For a shard's last attempt. A search of the whole tree waits, to be done once for all shards."""
        options = self._plan.options
        if any(map(self._parts.files.walks_the_tree, (options.junit, options.logs))):
            await self._account(attempt)
        else:
            await self.collect(attempt)

    async def _account(self, attempt: Attempt) -> str:
        """The scheduler's, of a job that has failed. It is asked for soon, since Slurm forgets."""
        found, job = attempt.judgement, attempt.job
        has_failed = found and found.verdict not in (Verdict.SUCCESS, Verdict.CANCELLED)
        if job and has_failed and attempt.number not in self._accounts:
            self._accounts[attempt.number] = await self._parts.calls.ask(lambda it: it.describe(job))
        return self._accounts.get(attempt.number, "")

    async def collect(self, attempt: Attempt) -> None:
        """Takes an attempt's files, before a retry can overwrite them."""
        if attempt.stage is Stage.COLLECTED or attempt.held:
            return
        if not (attempt.judgement and attempt.judgement.verdict is Verdict.SUCCESS):
            self._remove_the_check_ups_files()
        with guard(self._console, f"collect the evidence of attempt {attempt.number}"):
            await self._collect(attempt)
            if attempt.judgement:
                self._parts.state.apply(Collected(), to=attempt)

    def _remove_the_check_ups_files(self) -> None:
        """node/checkup.sh removes its own, unless it is killed just then, as by a preemption."""
        with guard(self._console, "remove the check-up's file from the working directory"):
            for path in Path(self._plan.workdir).glob(".slurm-action-check.*"):
                path.unlink(missing_ok=True)

    async def _collect(self, attempt: Attempt) -> None:
        plan, found = self._parts.run.plan, attempt.judgement  # of several profiles, the winner's
        if plan.options.teardown:
            self._learn_teardowns_masks(attempt)
        # A step that runs beside this one may have had more secrets.
        SharedSecrets(self._parts.placement.allocation(), {}).teach(self._redactor)
        self._secrets_known[attempt.number] = self._redactor.known
        collector = keep.Collector(self._kept(attempt), plan.options.tail_lines, self._redactor)
        collector.keep("slurm.log", self._folder.attempt(attempt.number).log)
        if share := plan.shares.get(self._folder.shard or 0):
            collector.write("share.txt", "\n".join(share))
        if plan.options.teardown:
            self._keep_teardown(collector, attempt)
        placement = self._parts.placement
        if command_line := placement.scheduler.command_line(placement.submission(self._folder, attempt)):
            collector.write("sbatch.txt", command_line)
        if account := await self._account(attempt):
            collector.write("slurm-account.txt", account)
        if placement.owns_workspace_files(attempt) and not (found and found.turned_away):
            self._keep_workspace_files(collector, attempt)
        collector.find_repeats()
        if found and found.verdict.meaning.party is Party.CODE:
            with guard(self._console, "look for the first error"):
                collector.find_cause(
                    Checkout(
                        plan.workdir, self._parts.run.world.env.get("GITHUB_WORKSPACE", ""), self._redactor
                    )
                )
            with guard(self._console, "say how to meet the failure again"):
                if lines := placement.by_hand(self._folder, attempt):
                    collector.write(paths.BY_HAND, lines)
        if found and found.verdict is Verdict.TIMEOUT:
            with guard(self._console, "look for where the job stood"):
                collector.find_hang(self._stacks(attempt))
        collector.write_notes()

    def _stacks(self, attempt: Attempt) -> hang.Hang:
        run, folder = self._parts.run, self._folder.attempt(attempt.number)
        has_run = folder.record().teardown is not None or files.peek(folder.teardown_log, limit=1)
        if not (run.plan.options.takes_stacks and has_run):
            return hang.Hang()
        checkout = Checkout(run.plan.workdir, run.world.env.get("GITHUB_WORKSPACE", ""), self._redactor)
        return hang.of_stacks(folder.teardown_log, attempt.nodes, checkout)

    def _learn_teardowns_masks(self, attempt: Attempt) -> None:
        path, marks, offset = self._folder.attempt(attempt.number).teardown_log, Marks(), 0
        while piece := files.peek(path, offset):
            marks.feed(piece)
            offset += len(piece)
        marks.finish()
        for value in marks.masks:
            self._parts.run.world.mask(value)

    def _keep_teardown(self, collector: keep.Collector, attempt: Attempt) -> None:
        folder = self._folder.attempt(attempt.number)
        lines = collector.keep_apart(folder.teardown_log) if files.peek(folder.teardown_log, limit=1) else ""
        if lines and not self._parts.run.plan.options.takes_stacks:  # stacks are shown in groups instead
            self._console.quote("The end of teardown.log:", lines)
        if code := folder.record().teardown:
            how = "ran out of time" if code in _TIMED_OUT else f"exited with code {code}"
            collector.notes.append(f"teardown {how}. That changes no verdict.")
            self._console.warn(collector.notes[-1])

    def _keep_workspace_files(self, collector: keep.Collector, attempt: Attempt) -> None:
        """An allocation's globs are for all its steps, so a step keeps only the files that it changed."""
        self._parts.files.refresh()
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
        changed = {**reports, **{name: path for name, path in logs.items() if name not in old}}
        for name in self._parts.placement.files_of_others(attempt, changed):
            reports.pop(name, None)
            logs.pop(name, None)
        collector.keep_workspace_files(reports, logs, old)

    def _find_logs(self) -> paths.Found:
        return self._parts.files.of(self._folder.shard, self._plan.options.logs)

    async def complete(self) -> None:
        """At the task's end, when it is known which attempts were superseded and every secret is known."""
        task = self._parts.task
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
