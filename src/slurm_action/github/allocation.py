"""An allocation as a workflow sees it: what `allocate` gives later steps, and what `release` shows."""

from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..evidence import keep, read
from ..evidence.paths import uploadable
from ..jobdir.folder import JobFolder
from ..model.hostlist import in_brief
from ..model.plan import Role
from ..model.result import Result
from ..model.verdict import Verdict
from ..util.clock import format_duration
from ..util.errors import Rejected
from ..util.redact import Redactor
from ..util.text import shorten
from . import markdown as md
from . import summary

_PACKAGE = Path(__file__).resolve().parent.parent
_MOST_ROWS = 500


class Row(NamedTuple):
    number: int
    title: str
    result: Result | None
    """None if the step's runner was killed."""
    detail: str


def write_commands(folder: JobFolder) -> Path:
    """Makes a folder for the PATH. Its two commands use this very copy of the action, and this Python."""
    launcher = _PACKAGE.parent.parent / "scripts" / "slurm-action"
    program = ["bash", str(launcher)] if launcher.exists() else [sys.executable, str(_PACKAGE / "boot.py")]
    (folder.path / "bin").mkdir(exist_ok=True)
    for name, words in (("slurm-action", program), ("slurm-shell", [*program, "shell"])):
        path = folder.path / "bin" / name
        python = shlex.quote(sys.executable)
        path.write_text(
            f'#!/bin/sh\nSLURM_ACTION_PYTHON={python} exec {shlex.join(words)} "$@"\n',
            "utf-8",
            "surrogateescape",
        )
        path.chmod(0o700)
    return folder.path / "bin"


def gather(allocation: JobFolder, steps: Mapping[int, JobFolder], redactor: Redactor) -> list[Row]:
    """Copies the evidence of the plain steps into the allocation's. The others have uploaded their own."""
    rows = []
    keep.scrub(allocation.evidence, redactor)
    for number, folder in steps.items():
        try:
            plan = folder.plan() if folder.has("plan.json") else None
            result = folder.result() if folder.finished else None
        except Rejected:
            plan = result = None
        title = redactor.text(plan.title) if plan else "step"
        keep.scrub(folder.evidence, redactor)  # a later step may have had one more secret
        if plan and plan.role is Role.PLAIN_STEP and folder.evidence.is_dir():
            name = uploadable(f"step-{number}-{title}".replace("/", "_").replace(" ", "-"))
            shutil.copytree(folder.evidence, allocation.evidence / name, dirs_exist_ok=True)
        rows.append(Row(number, title, result, redactor.text(_detail(folder, result, redactor))))
    return rows


def _detail(folder: JobFolder, result: Result | None, redactor: Redactor) -> str:
    if result is None:
        return "Its runner was killed." if folder.path.exists() else "Its job-dir was removed."
    findings = read.findings(folder.evidence, result, redactor)
    if result["verdict"] is not Verdict.SUCCESS:
        return shorten(summary.cause(result, findings), 300)
    retried = [f"It ran again after: {each['reason']}" for each in result["attempts"][-2:-1]]
    return " ".join([findings.tests.counts(), *retried]).strip()


def headline(result: Result, rows: list[Row]) -> str:
    jobs = [each for each in result["attempts"] if each["nodes"]]
    if not jobs:
        return f"The allocation never got its nodes. {result['reason']}"
    held = sum(each["run_seconds"] for each in jobs)
    queued = sum(each["queue_seconds"] for each in jobs)
    where = "; ".join(f"job {each['job_id']} on {in_brief(each['nodes'])}" for each in jobs[-3:])
    steps = f"{len(rows)} step{'s' * (len(rows) != 1)}"
    return (
        f"{steps} ran in {where}. The nodes were held for {format_duration(held)}, "
        f"after {format_duration(queued)} in the queue. {summary.used(jobs[-1])}"
    ).strip()


def table(rows: list[Row]) -> list[list[str]]:
    lines = [["step", "name", "verdict", "ran", "detail"]]
    for row in rows[-_MOST_ROWS:]:
        ran = sum(each["run_seconds"] for each in row.result["attempts"]) if row.result else 0
        verdict = row.result["verdict"].value if row.result else "none"
        lines.append([str(row.number), row.title, verdict, format_duration(ran), row.detail])
    return lines


def failed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.result or row.result["verdict"] is not Verdict.SUCCESS]


def _replacements(rows: list[Row]) -> list[str]:
    """The numbers of the steps that ran in another Slurm job than the attempt before."""
    jobs = [(row.number, each["job_id"]) for row in rows if row.result for each in row.result["attempts"]]
    jobs = [(number, job_id) for number, job_id in jobs if job_id]
    changes = [str(number) for (_, before), (number, job_id) in zip(jobs, jobs[1:]) if job_id != before]
    return list(dict.fromkeys(changes))


def render(name: str, result: Result, rows: list[Row], where: str) -> str:
    heading = f"### ✅ {md.text(name)}: all steps passed"
    for first in failed(rows)[:1]:
        heading = (
            f"### ❌ {md.text(name)}: step {first.number}, {md.text(first.title)}: {md.text(first.detail)}"
        )
    if replaced := _replacements(rows):
        heading += f" (the nodes were replaced for step{'s' * (len(replaced) > 1)} {', '.join(replaced)})"
    parts = [heading, md.text(headline(result, rows)), md.table(table(rows)), md.text(where)]
    return "\n\n".join(filter(None, parts)) + "\n"
