"""Fills the evidence folder. Nothing that goes wrong here changes a verdict."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import files
from ..context import Context
from ..github.console import Console
from ..job.progress import Attempt
from ..loop import exclusions
from ..scheduler.slurm import sbatch_text
from . import paths, tail
from .redact import Redactor

LARGEST_FILE = 16 << 20
MOST_BYTES = 256 << 20
MOST_FILES = 200
MOST_REPORTS = 2000
_WHEN_FULL = 64 << 10


@contextlib.contextmanager
def guarded(console: Console, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        console.warn(f"Could not {what}: {error}. The verdict stands.")


def collect(run: Context, attempt: Attempt) -> None:
    """Takes an attempt's files, before a retry can overwrite them."""
    if attempt.collected:
        return
    with guarded(run.console, f"collect the evidence of attempt {attempt.number}"):
        _Collector(run, attempt).collect()
        attempt.collected = True
        run.progress.save()


def make_way_for_reports(run: Context) -> dict[str, list[int]]:
    """Moves the last attempt's JUnit files out of the workspace. Returns those that are left."""
    with guarded(run.console, "move the JUnit reports aside"):
        for attempt in run.progress.attempts[-1:]:
            for name, path in _fresh_reports(run, attempt)[0].items():
                _move(path, _aside(run, attempt) / f"{name}.aside")
    with guarded(run.console, "look for old JUnit reports"):
        return {name: _stamp(path) for name, path in _find(run, run.options.junit)[0].items()}
    return {}


def complete(run: Context) -> None:
    """At the run's end, when it is known which attempts were superseded and every secret is known."""
    attempts = run.progress.attempts
    for attempt in attempts:
        collect(run, attempt)
    with guarded(run.console, "finish the evidence"):
        for attempt in attempts:
            kept = run.folder.evidence_of(attempt.number)
            if run.progress.is_superseded(attempt):
                reports = files_under(kept / "junit")
                for path in {
                    *reports,
                    *(path for path in files_under(kept) if path.suffix.lower() == ".xml"),
                }:
                    if path.suffix != ".superseded":
                        path.rename(f"{path}.superseded")
            else:  # no retry got as far, so its reports count after all
                for path in files_under(_aside(run, attempt)):
                    _move(path, run.plan.workdir / path.relative_to(_aside(run, attempt)).with_suffix(""))
            last = attempt is attempts[-1]
            scrub(
                run.folder.attempt(attempt.number).github / "GITHUB_STEP_SUMMARY" if last else kept,
                run.redactor,
            )


def scrub(place: Path, redactor: Redactor) -> None:
    """Redacts again, with the secrets that have become known since."""
    for path in [place] if place.is_file() else files_under(place):
        data = files.peek(path, limit=LARGEST_FILE * 2)
        if (redacted := redactor.bytes(data)) != data:
            files.replace(path, redacted)


def files_under(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


class _Collector:
    def __init__(self, run: Context, attempt: Attempt) -> None:
        self._run, self._attempt = run, attempt
        self._into = run.folder.evidence_of(attempt.number)
        self._room = MOST_BYTES
        self._notes: list[str] = []

    def collect(self) -> None:
        run, attempt = self._run, self._attempt
        for left_over in files_under(self._into):  # from a runner that was killed at this point
            left_over.unlink()
        self._into.mkdir(parents=True, exist_ok=True)
        self._keep("slurm.log", run.folder.attempt(attempt.number).log, "")
        if run.plan.scheduler == "slurm":
            submission = exclusions.submission(run, attempt, attempt.excluded)
            self._write("sbatch.txt", sbatch_text(submission, run.plan.request))
            if (
                attempt.job
                and attempt.judgement
                and attempt.judgement.verdict not in ("success", "cancelled")
            ):
                self._write("slurm-account.txt", run.scheduler.describe(attempt.job))
        if attempt.phase in ("setup", "preflight", "run"):
            self._keep_workspace_files()
        if self._notes:
            self._write("notes.txt", "\n".join(" ".join(note.split()) for note in self._notes))

    def _keep_workspace_files(self) -> None:
        run = self._run
        reports, notes = _fresh_reports(run, self._attempt)
        logs, more_notes = _find(run, run.options.logs)
        self._notes += more_notes + (notes if self._attempt.phase == "run" else [])
        for name, path in self._newest(reports, MOST_REPORTS, "reports"):
            self._keep(name, path, "junit")
        logs = {name: path for name, path in logs.items() if name not in reports}
        for name, path in self._newest(logs, MOST_FILES, "logs"):
            self._keep(name, path, "logs")

    def _newest(self, found: dict[str, Path], most: int, what: str) -> list[tuple[str, Path]]:
        if len(found) > most:
            self._notes.append(f"Only the newest {most:,} of {len(found):,} {what} were kept.")
        return sorted(found.items(), key=lambda item: _stamp(item[1]), reverse=True)[:most]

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
        if not size and kind:
            self._notes.append(f"{name} is empty.")
        path = paths.free_path(self._into / kind, self._run.redactor.text(name))
        path.write_bytes(data)
        if kind != "junit" and data.strip() and self._run.options.tail_lines:
            self._write(
                f"tails/{path.relative_to(self._into)}.txt",
                tail.last_lines(data, self._run.options.tail_lines),
            )

    def _write(self, name: str, text: str) -> None:
        paths.free_path(self._into, name).write_bytes(os.fsencode(self._run.redactor.text(text) + "\n"))


def _find(run: Context, patterns: Sequence[str]) -> tuple[dict[str, Path], list[str]]:
    """Never in the job folder, which holds inline code with its secrets, and the evidence itself."""
    found, notes = paths.find(Path(run.plan.workdir), patterns)
    private = os.path.realpath(run.folder.path)
    return {name: path for name, path in found.items() if not path.is_relative_to(private)}, notes


def _fresh_reports(run: Context, attempt: Attempt) -> tuple[dict[str, Path], list[str]]:
    """Fresh means changed since the attempt began, which compares no clocks."""
    found, notes = _find(run, run.options.junit)
    fresh = {name: path for name, path in found.items() if _stamp(path) != attempt.reports_before.get(name)}
    if len(fresh) < len(found):
        notes.append(f"{len(found) - len(fresh)} JUnit report(s) from before the job were not counted.")
    return fresh, notes


def _stamp(path: Path) -> list[int]:
    with contextlib.suppress(OSError):
        with contextlib.suppress(OSError):
            files.open_regular(path).close()  # makes NFS drop the attributes that it has cached
        found = path.stat()
        return [found.st_mtime_ns, found.st_ctime_ns, found.st_size]
    return []


def _aside(run: Context, attempt: Attempt) -> Path:
    return run.folder.attempt(attempt.number).path / "reports"


def _move(source: Path, target: Path) -> None:
    import shutil

    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
