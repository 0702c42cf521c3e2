"""A run's last lines in the console: one line for a pass, and for a failure its tails and its annotation."""

from __future__ import annotations

from ..evidence.read import SLURM_LOG, Findings
from ..model.result import Result
from ..model.verdict import Verdict
from . import summary
from .console import Terminal


def tell(console: Terminal, result: Result, findings: Findings, where: str) -> None:
    for note in findings.notes:
        (console.warn if note in findings.warnings else console.say)(note)
    if result["verdict"] is Verdict.SUCCESS:
        console.say(f"success: {summary.brief(result['attempts'][-1])} {findings.tests.counts()} {where}")
        return
    for title, tail in findings.tails.items():
        if title != SLURM_LOG:  # it has just been shown
            console.quote(f"The end of {title}:", tail)
    error = findings.cause
    if error.excerpt and not findings.tests.failed and not summary.is_in_a_tail(findings):
        console.quote(f"{summary.source_of(error)}:", error.excerpt)
    if where:
        console.say(f"{findings.tests.counts()} {where}")
    named = summary.named_cause(findings)
    if named and result["verdict"] is Verdict.FAILURE:
        file, line = (error.test_file, error.test_line) if findings.tests.failed else (error.file, error.line)
        console.error(result["verdict"], f"{named.rstrip('.')}. {result['reason']}", file, line)
    else:
        console.error(result["verdict"], f"{result['reason']} {named and f'Before that: {named}'}")
