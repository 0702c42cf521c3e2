"""Which JUnit reports count: none from before the job, and none that a retry has superseded."""

from __future__ import annotations

from pathlib import Path

from .. import files
from ..context import Context
from ..job.progress import Attempt
from . import junit, paths


def make_way(run: Context) -> dict[str, list[int]]:
    """Moves the last attempt's reports out of the workspace. Returns the stamps of those that are left."""
    with run.console.guard("move the JUnit reports aside"):
        for attempt in run.progress.attempts[-1:]:
            for name, path in fresh(run, attempt)[0].items():
                if junit.is_report(path):
                    _move(path, _aside(run, attempt) / f"{name}.aside")
    with run.console.guard("look for old JUnit reports"):
        return {name: paths.stamp(path) for name, path in _find(run)[0].items()}
    return {}


def fresh(run: Context, attempt: Attempt) -> tuple[dict[str, Path], list[str]]:
    """Those that have changed since the attempt began, which compares no clocks; and notes on the rest."""
    found, notes = _find(run)
    changed = {name for name, path in found.items() if paths.stamp(path) != attempt.reports_before.get(name)}
    other_xml = {name for name, path in found.items() if junit.is_report(path) is False}
    new = {name: path for name, path in found.items() if name in changed and name not in other_xml}
    if old := found.keys() - changed - other_xml:
        notes.append(f"{len(old)} JUnit report(s) from before the job were not counted.")
    if others := sorted(changed & other_xml):
        more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
        notes.append(f"Not a JUnit report, so not counted: {', '.join(others[:3])}{more}.")
    return new, notes


def conclude(run: Context, attempt: Attempt) -> None:
    """At the run's end. If no retry got as far as this attempt, its reports go back, and count after all."""
    if not run.progress.is_superseded(attempt):
        aside = _aside(run, attempt)
        for path in files.under(aside):
            _move(path, run.plan.workdir / path.relative_to(aside).with_suffix(""))
        return
    kept = run.folder.evidence_of(attempt.number)
    for path in files.under(kept):
        is_report = path.is_relative_to(kept / "junit") or path.suffix.lower() == ".xml"
        if is_report and path.suffix != ".superseded":
            path.rename(f"{path}.superseded")


def _find(run: Context) -> tuple[dict[str, Path], list[str]]:
    return paths.find(Path(run.plan.workdir), run.options.junit, private=run.folder.path)


def _aside(run: Context, attempt: Attempt) -> Path:
    return run.folder.attempt(attempt.number).path / "reports"


def _move(source: Path, target: Path) -> None:
    """Never by rename: on NFS a node's cached name would follow the file, and the retry would write there."""
    import shutil

    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        source.unlink()
