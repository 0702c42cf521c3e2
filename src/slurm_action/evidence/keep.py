"""Fills the evidence folder. Nothing that goes wrong here changes a verdict."""

from __future__ import annotations

import os
from pathlib import Path

from .. import files
from ..context import Context
from ..job import batch
from ..job.progress import Attempt
from ..scheduler.slurm import sbatch_text
from . import junit_files, paths, tail
from .redact import Redactor

LARGEST_FILE = 16 << 20
MOST_BYTES = 256 << 20
MOST_FILES = 200
MOST_REPORTS = 2000
_WHEN_FULL = 64 << 10


def collect(run: Context, attempt: Attempt) -> None:
    """Takes an attempt's files, before a retry can overwrite them."""
    if attempt.collected:
        return
    with run.console.guard(f"collect the evidence of attempt {attempt.number}"):
        _Collector(run, attempt).collect()
        attempt.collected = True
        run.progress.save()


def complete(run: Context) -> None:
    """At the run's end, when it is known which attempts were superseded and every secret is known."""
    attempts = run.progress.attempts
    for attempt in attempts:
        collect(run, attempt)
    with run.console.guard("finish the evidence"):
        for attempt in attempts:
            junit_files.conclude(run, attempt)
        for attempt in attempts[:-1]:  # a later one may have masked more
            scrub(run.folder.evidence_of(attempt.number), run.redactor)
        for attempt in attempts[-1:]:
            scrub(run.folder.attempt(attempt.number).github / "GITHUB_STEP_SUMMARY", run.redactor)


def scrub(place: Path, redactor: Redactor) -> None:
    """Redacts again, with the secrets that have become known since."""
    for path in [place] if place.is_file() else files.under(place):
        data = files.peek(path, limit=LARGEST_FILE * 2)
        if (redacted := redactor.bytes(data)) != data:
            files.replace(path, redacted)


class _Collector:
    def __init__(self, run: Context, attempt: Attempt) -> None:
        self._run, self._attempt = run, attempt
        self._into = run.folder.evidence_of(attempt.number)
        self._room = MOST_BYTES
        self._notes: list[str] = []

    def collect(self) -> None:
        run, attempt = self._run, self._attempt
        for left_over in files.under(self._into):  # from a runner that was killed at this point
            left_over.unlink()
        self._into.mkdir(parents=True, exist_ok=True)
        self._keep("slurm.log", run.folder.attempt(attempt.number).log, "")
        if run.plan.scheduler == "slurm":
            submission = batch.submission(run.folder, run.plan, attempt, run.env)
            self._write("sbatch.txt", sbatch_text(submission, run.plan.request))
            verdict = attempt.judgement and attempt.judgement.verdict
            if attempt.job and verdict not in (None, "success", "cancelled"):
                self._write("slurm-account.txt", run.scheduler.describe(attempt.job))
        if attempt.phase and not (attempt.judgement and attempt.judgement.turned_away):
            self._keep_workspace_files()
        if self._notes:
            self._write("notes.txt", "\n".join(" ".join(note.split()) for note in self._notes))

    def _keep_workspace_files(self) -> None:
        run = self._run
        fresh, report_notes = junit_files.fresh(run, self._attempt)
        logs, log_notes = paths.find(Path(run.plan.workdir), run.options.logs, private=run.folder.path)
        self._notes += log_notes
        if self._attempt.phase == "run":  # before that, no report is due
            self._notes += report_notes
        for name, path in self._newest(fresh, MOST_REPORTS, "reports"):
            self._keep(name, path, "junit")
        logs = {name: path for name, path in logs.items() if name not in fresh}
        for name, path in self._newest(logs, MOST_FILES, "logs"):
            self._keep(name, path, "logs")

    def _newest(self, found: dict[str, Path], most: int, what: str) -> list[tuple[str, Path]]:
        if len(found) > most:
            self._notes.append(f"Only the newest {most:,} of {len(found):,} {what} were kept.")
        return sorted(found.items(), key=lambda item: paths.stamp(item[1]), reverse=True)[:most]

    def _keep(self, name: str, source: Path, kind: str) -> None:
        limit = max(min(LARGEST_FILE, self._room), _WHEN_FULL)
        try:
            data, size = tail.last_bytes(source, limit, self._run.redactor)
        except OSError as error:
            self._notes.append(f"{name} is unreadable: {error.strerror}.")
            return
        self._room -= len(data)
        if size > limit:
            self._notes.append(f"Only the last {len(data):,} of the {size:,} bytes of {name} were kept.")
            if kind == "junit":  # its end alone is no XML, and would break whatever reads junit-dir
                self._notes.append(f"So the tests in {name} were not counted.")
                kind = "logs"
        if not size and kind:
            self._notes.append(f"{name} is empty.")
        path = paths.free_path(self._into / kind, self._run.redactor.text(name))
        path.write_bytes(data)
        if kind != "junit" and data.strip() and self._run.options.tail_lines:
            lines = tail.last_lines(data, self._run.options.tail_lines)
            self._write(f"tails/{path.relative_to(self._into)}.txt", lines)

    def _write(self, name: str, text: str) -> None:
        paths.free_path(self._into, name).write_bytes(os.fsencode(self._run.redactor.text(text) + "\n"))
