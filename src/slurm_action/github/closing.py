"""A run's last lines in the console: one line for a pass, and for a failure its tails and its annotation."""

from __future__ import annotations

from ..evidence.read import SLURM_LOG, Findings
from ..model.result import Result
from ..model.verdict import Verdict
from ..util.text import shorten
from . import summary
from .console import Terminal


def tell(console: Terminal, result: Result, findings: Findings, where: str) -> None:
    for note in findings.notes:
        console.say(note)
    if result["verdict"] is Verdict.SUCCESS:
        console.say(f"success: {summary.brief(result['attempts'][-1])} {findings.tests.counts()} {where}")
        return
    for title, tail in findings.tails.items():
        if title != SLURM_LOG:  # it has just been shown
            console.quote(f"The end of {title}:", tail)
    if where:
        console.say(f"{findings.tests.counts()} {where}")
    first = [f"The first failing test is {shorten(name, 200)}." for name in findings.tests.failed][:1]
    console.error(result["verdict"], " ".join([result["reason"], *first]))
