"""What the evidence folder shows. It is read back from disk, so a run over SSH looks like any other."""

from __future__ import annotations

from pathlib import Path

from ..model.result import Result
from ..model.verdict import Verdict
from ..util import files
from ..util.redact import Redactor
from . import paths
from .junit import Tests

SLURM_LOG = "the job's log"


class Findings:
    def __init__(self) -> None:
        self.tails: dict[str, str] = {}
        self.notes: list[str] = []
        self.tests = Tests()
        self.flaky: list[str] = []
        self.junit_dir = ""
        self.broken_reports: list[str] = []


def findings(evidence: Path, result: Result, redactor: Redactor) -> Findings:
    found = Findings()
    failed_earlier = Tests()
    for attempt in result["attempts"]:
        reports = paths.of_attempt(evidence, attempt["number"]) / "junit"
        for path in files.under(reports):
            problem = (failed_earlier if attempt["superseded"] else found.tests).read(path)
            if not attempt["superseded"]:
                found.junit_dir = str(reports)
                if problem:
                    found.broken_reports.append(f"{path.relative_to(reports)} ({problem})")
    # The files are redacted already, but parsing decodes them and joins their lines.
    found.flaky = [redactor.text(name) for name in failed_earlier.failed if name in found.tests.passed]
    found.tests.failed = {redactor.text(name): redactor.text(why) for name, why in found.tests.failed.items()}
    # A last attempt that never ran has nothing to show, but the failure before it has.
    for attempt in reversed([each for each in result["attempts"] if not each["superseded"]]):
        kept = paths.of_attempt(evidence, attempt["number"])
        found.notes = _text(kept / "notes.txt").splitlines()
        found.tails = _tails(kept / "tails") if result["verdict"] is not Verdict.SUCCESS else {}
        if found.tails or found.notes or result["verdict"] is Verdict.SUCCESS:
            break
    return found


def _tails(folder: Path) -> dict[str, str]:
    own = {SLURM_LOG: _text(folder / "slurm.log.txt")} if (folder / "slurm.log.txt").exists() else {}
    others = {
        str(path.relative_to(folder / "logs").with_suffix("")): _text(path)
        for path in files.under(folder / "logs")
    }
    return {**own, **others}


def _text(path: Path) -> str:
    return files.peek(path).decode(errors="replace").rstrip("\n")
