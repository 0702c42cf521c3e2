"""The logs and reports that all shards' globs match alike. They are kept once, and credited to no shard."""

from __future__ import annotations

from pathlib import Path

from ..evidence import paths
from ..evidence.junit_files import Reports
from ..jobdir.folder import JobFolder
from ..model.plan import Plan
from ..model.shards import common_globs
from ..util.redact import Redactor

_STAMPS = "reports-before.json"


def note_old_reports(plan: Plan, folder: JobFolder) -> None:
    if common_globs(plan.options.junit, plan.shards) and not folder.has(_STAMPS):
        folder.save(_STAMPS, {"stamps": _reports(plan, folder).stamps()})


def collect(plan: Plan, folder: JobFolder, redactor: Redactor) -> None:
    """Call it when every shard has ended."""
    from ..evidence import keep

    reports, notes = _reports(plan, folder).fresh(
        folder.load(_STAMPS)["stamps"] if folder.has(_STAMPS) else {}
    )
    logs, log_notes = paths.find(
        Path(plan.workdir), common_globs(plan.options.logs, plan.shards), folder.path, plan.evidence_roots
    )
    if reports or logs or notes or log_notes:
        collector = keep.Collector(
            paths.of_attempt(folder.common_evidence, 1), plan.options.tail_lines, redactor
        )
        collector.notes += [*log_notes, *notes]
        collector.keep_workspace_files(reports, logs)
        collector.write_notes()


def _reports(plan: Plan, folder: JobFolder) -> Reports:
    return Reports(
        Path(plan.workdir), common_globs(plan.options.junit, plan.shards), folder.path, plan.evidence_roots
    )
