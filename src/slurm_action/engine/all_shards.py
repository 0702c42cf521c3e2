"""What is kept of a run with shards as a whole: the files that are no one shard's, and the tests' times."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..cluster_state.timings import Timings
from ..evidence import keep, paths
from ..evidence.junit import OVERWRITTEN, Reports, timings_in
from ..model.timings import Timing, seconds_of
from ..util import files
from ..util.text import shorten
from .parts import Parts

_STAMPS = "reports-before.json"


class AllShards:
    def __init__(self, tasks: Sequence[Parts]) -> None:
        self._tasks, self._run, self._files = tasks, tasks[0].run, tasks[0].files
        self._options, self._folder = self._run.plan.options, self._run.folder
        find = partial(self._files.of_no_shard, self._options.junit)
        self._reports = Reports(self._files.root, find, self._run.plan.evidence_roots)
        self._kept = paths.of_attempt(self._folder.common_evidence, 1)

    def note_old_reports(self) -> None:
        """Before the shards begin."""
        if self._options.junit and not self._folder.has(_STAMPS):
            self._folder.save(_STAMPS, {"stamps": self._reports.stamps()})

    def keep_common_files(self) -> None:
        """After the last shard. They are kept once, and credited to no shard."""
        self._files.refresh()
        before = self._folder.load(_STAMPS)["stamps"] if self._folder.has(_STAMPS) else {}
        reports, notes = self._reports.fresh(before)
        logs, log_notes = self._files.of_no_shard(self._options.logs)
        if reports or logs or notes or log_notes:
            collector = keep.Collector(self._kept, self._options.tail_lines, self._run.world.redactor)
            collector.notes += [*log_notes, *notes, *self._notes_on_overwriting(len(reports))]
            collector.keep_workspace_files(reports, logs)
            collector.write_notes()

    def _notes_on_overwriting(self, reports: int) -> list[str]:
        ran = sum(any(attempt.phase == "run" for attempt in each.task.attempts) for each in self._tasks)
        if not 0 < reports < ran or any("{shard}" in glob for glob in self._options.junit):
            return []
        return [
            f"{OVERWRITTEN}: {ran:,} shards ran, but junit matches only {reports:,} report(s). "
            "Shards that write the same file overwrite each other's. "
            "Put $SLURM_ACTION_SHARD in the report's name, and {shard} in junit."
        ]

    def remember_times(self, has_passed: bool) -> None:
        """From the evidence, where secrets are redacted."""
        if not self._options.junit:
            return
        kept = [
            paths.of_attempt(each.folder.evidence, attempt.number)
            for each in self._tasks
            for attempt in each.task.attempts
            if not each.task.is_superseded(attempt)
        ]
        reports = [path for folder in (*kept, self._kept) for path in files.under(folder / "junit")]
        if tests := [test for path in reports for test in timings_in(path)]:
            Timings(self._run.store, self._run.plan, self._run.world.env).add(tests)
            if has_passed and self._run.plan.shares:
                self._compare_with_the_shares(tests)

    def _compare_with_the_shares(self, tests: Sequence[Timing]) -> None:
        """A command that misreads its share can pass. This only warns, as a line may rightly have no test."""
        world, lines = self._run.world, [line for share in self._run.plan.shares.values() for line in share]
        seconds = seconds_of(lines, [tests], world.redactor.text)
        if unseen := [line for line in lines if line not in seconds]:
            example = shorten(world.redactor.text(unseen[0]).strip(), 200)
            world.console.warn(
                f"The reports have no test for {len(unseen):,} of the {len(lines):,} lines of "
                f"{self._options.split}, such as '{example}'. Check that the command ran them."
            )
        shards, different = len(self._run.plan.shares), len({(each.group, each.name) for each in tests})
        if shards > 1 and len(tests) >= shards * different:
            world.console.warn(
                "Every shard ran the same tests. Have the command read $SLURM_ACTION_SHARD_FILE."
            )
