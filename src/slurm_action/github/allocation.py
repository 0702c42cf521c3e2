"""What `release` shows of an allocation's steps: where each ran, and how it ended."""

from __future__ import annotations

import contextlib
import math
import re
import shutil
from collections.abc import Mapping
from typing import NamedTuple

from ..evidence import keep, read
from ..evidence.paths import uploadable
from ..jobdir.folder import JobFolder
from ..model.plan import Plan, Role
from ..model.result import AttemptResult, Result
from ..model.verdict import Judgement, Verdict, judgement
from ..util.clock import format_duration
from ..util.errors import Rejected
from ..util.redact import Redactor
from ..util.text import shorten
from . import markdown as md
from . import shell_steps, summary
from .shell_steps import ShellStep
from .step_names import StepNames

READY = "was-ready"
"""A file in the allocation's folder: `allocate` has passed. Over SSH, progress.json is on the cluster."""
_MOST_ROWS = 500
_HOW_TO_MOVE = (
    "Put slurm-shell before such a step's shell, as in shell: slurm-shell /bin/bash {0}. "
    "Or, if an earlier step has put a shell of that name on the PATH, put enter after that one. "
    "If it belongs on the runner, give it that shell and env: {SLURM_ACTION_ALLOCATION: none}."
)


class Row(NamedTuple):
    """A step that was sent to the allocation."""

    number: int
    title: str
    result: Result | None
    """None if the step's runner was killed."""
    detail: str
    began: float

    @property
    def nodes(self) -> list[str]:
        """Those of its last attempt that began. A step's shell runs on the first."""
        begun = [each for each in self.result["attempts"] if _has_run(each)] if self.result else []
        return begun[-1]["nodes"] if begun else []

    @property
    def reached_the_nodes(self) -> bool:
        """A step whose runner was killed is taken to have."""
        return bool(self.nodes) or not self.result

    @property
    def was_cancelled(self) -> bool:
        return bool(self.result and self.result["verdict"] is Verdict.CANCELLED)


class Account:
    def __init__(self, folder: JobFolder, plan: Plan, result: Result, redactor: Redactor) -> None:
        """The first three are the allocation's."""
        self._folder, self._plan, self._result, self._redactor = folder, plan, result, redactor
        self._is_entered, self._was_ready = plan.role is Role.ENTERED, folder.has(READY)
        self._on_the_runner: list[ShellStep] = []
        self.rows: list[Row] = []
        self._has_reports = False

    def gather(self, steps: Mapping[int, JobFolder], env: Mapping[str, str]) -> None:
        """Copies the plain steps' evidence into the allocation's. The others have uploaded their own."""
        redactor, evidence, names = self._redactor, self._folder.evidence, StepNames(env, may_install=True)
        stored = {number: _stored(folder) for number, folder in steps.items()}
        # The plain steps and the runner's are named together, by when each began.
        plain = {
            number: ShellStep(plan.work.text, plan.title, _began(steps[number]), was_kept=False)
            for number, (plan, _) in stored.items()
            if plan and plan.role is Role.PLAIN_STEP
        }
        on_the_runner = shell_steps.on_the_runner(self._folder, env, names)
        in_order = sorted([*plain.values(), *on_the_runner], key=lambda step: step.began)
        titles = dict(zip(in_order, names.names_of([(step.text, step.title) for step in in_order])))
        self._on_the_runner = [step._replace(title=redactor.text(titles[step])) for step in on_the_runner]
        keep.scrub(evidence, redactor)
        for number, (plan, result) in stored.items():
            folder = steps[number]
            title = redactor.text(
                titles[plain[number]] if number in plain else plan.title if plan else "step"
            )
            keep.scrub(folder.evidence, redactor)  # a later step may have had one more secret
            self._has_reports = self._has_reports or any(folder.evidence.glob("attempt-*/junit/*"))
            if number in plain and folder.evidence.is_dir():
                name = uploadable(re.sub(r"[^\w.+]+", "-", f"step-{number}-{title}").strip("-."))
                shutil.copytree(folder.evidence, evidence / name, dirs_exist_ok=True)
            detail = redactor.text(_detail(folder, result, redactor))
            self.rows.append(Row(number, title, result, detail, _began(folder)))

    @property
    def _got_past(self) -> list[ShellStep]:
        return [step for step in self._on_the_runner if self._is_entered and not step.was_kept]

    @property
    def has_steps(self) -> bool:
        return bool(self.rows or self._on_the_runner or self.unused)

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if not row.result or row.result["verdict"] is not Verdict.SUCCESS]

    @property
    def unused(self) -> str:
        """A message, if the nodes were ready and no step reached them."""
        if not self._was_ready or any(row.reached_the_nodes for row in self.rows):
            return ""
        fix = (
            "Unless a failure has skipped the run steps, put enter before them and release after them."
            if self._is_entered
            else "Give the steps shell: slurm-shell {0}, or use command: enter in place of allocate."
        )
        return f"No step ran on the nodes. {'The steps that tried say why.' if self.rows else fix}"

    @property
    def refusal(self) -> Judgement | None:
        """A job that was to move to the cluster must not be green with nothing run there."""
        return judgement(Verdict.REJECTED, self.unused) if self._is_entered and self.unused else None

    def warnings(self) -> list[str]:
        names = shorten(", ".join(step.title for step in self._got_past), 500)
        past = [f"{self._count_of_past()}: {names}. {_HOW_TO_MOVE}"] if self._got_past else []
        return [*past, *self._missing_reports(), *([self.unused] if self.unused and not self.refusal else [])]

    def _missing_reports(self) -> list[str]:
        """No one step owes the allocation's reports. After a failure, the tests may have been skipped."""
        patterns = self._plan.options.junit
        if not (patterns and self.rows) or self.failed or self._has_reports:
            return []
        return [
            f"No step wrote a report that matches junit: {shorten(', '.join(patterns), 300)}. Variables are "
            "not expanded there, and a path outside the working directory needs evidence-roots."
        ]

    def _count_of_past(self) -> str:
        return f"{_steps(len(self._got_past), 'shell ')} got past enter and ran on the runner"

    def headline(self) -> str:
        jobs = [each for each in self._result["attempts"] if each["nodes"]]
        if not jobs:
            return f"The allocation never got its nodes. {self._result['reason']}"
        held = sum(each["run_seconds"] for each in jobs)
        queued = sum(each["queue_seconds"] for each in jobs)
        where = "; ".join(f"job {each['job_id']} on {summary.where_it_ran(each)}" for each in jobs[-3:])
        ran = sum(row.reached_the_nodes for row in self.rows)
        said = (
            f"{_steps(ran)} ran in {where}. The nodes were held for {format_duration(held)}, "
            f"after {format_duration(queued)} in the queue."
        )
        return " ".join(filter(None, [said, summary.used(jobs[-1]), summary.saved_waiting(jobs)]))

    def table(self) -> list[list[str]]:
        lines, began = [], -math.inf
        for row in self.rows:
            ran = sum(each["run_seconds"] for each in row.result["attempts"]) if row.result else 0
            verdict = row.result["verdict"].value if row.result else "none"
            where = "".join(row.nodes[:1]) or ("nowhere" if row.result else "unknown")
            began = max(began, row.began)
            lines.append(
                (began, [str(row.number), row.title, verdict, format_duration(ran), where, row.detail])
            )
        for step in self._on_the_runner:
            detail = "It got past enter." if step in self._got_past else ""
            lines.append((step.began, ["", step.title, "", "", "the runner", detail]))
        lines.sort(key=lambda line: line[0])
        return [["step", "name", "verdict", "ran", "on", "detail"], *(row for _, row in lines[-_MOST_ROWS:])]

    def render(self, where: str) -> str:
        sign, said, notes = "✅", "all steps passed", []
        if self._is_entered or self._on_the_runner:  # nothing tells us how the steps on the runner ended
            said = "all steps on the nodes passed"
        if self.unused:
            sign, said = "❌" if self.refusal else "⚠️", "no step ran on the nodes"
        # A workflow cancels a background server on purpose.
        for first in sorted(self.failed, key=lambda row: row.was_cancelled)[:1]:
            # The step's own summary has the cross. With continue-on-error, the workflow's job still passes.
            sign, said = "", f"step {first.number}, {md.text(first.title)}: {md.text(first.detail)}"
            if first.was_cancelled:
                sign, said = (
                    "⏹️",
                    f"step {first.number}, {md.text(first.title)}, was cancelled, and none failed",
                )
        if replaced := self._replacements():
            notes.append(f"the nodes were replaced for step{'s' * (len(replaced) > 1)} {', '.join(replaced)}")
        if self._got_past:
            sign = sign.replace("✅", "⚠️")
            notes.append(self._count_of_past())
        title = f"{sign} {md.text(self._plan.title)}".strip()
        heading = f"### {title}: {said}" + "".join(f" ({each})" for each in notes)
        advice = [*self.warnings(), *([self.unused] if self.refusal else [])]
        parts = [heading, *map(md.text, [self.headline(), *advice]), md.table(self.table()), md.text(where)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _replacements(self) -> list[str]:
        """The numbers of the steps that were the first to run in another Slurm job."""
        first: dict[str, int] = {}
        for row in self.rows:
            for attempt in row.result["attempts"] if row.result else ():
                if attempt["job_id"]:
                    first.setdefault(attempt["job_id"], row.number)
        return list(dict.fromkeys(map(str, list(first.values())[1:])))


def _has_run(attempt: AttemptResult) -> bool:
    """An attempt whose nodes were lost before it began has those nodes too."""
    return bool(attempt["run_seconds"]) or attempt["exit_code"] is not None


def _steps(count: int, kind: str = "") -> str:
    return f"{count} {kind}step{'s' * (count != 1)}"


def _stored(step: JobFolder) -> tuple[Plan | None, Result | None]:
    try:
        return step.plan() if step.has("plan.json") else None, step.result() if step.finished else None
    except Rejected:
        return None, None


def _began(step: JobFolder) -> float:
    for name in ("plan.json", "result.json"):  # a step that was rejected has only its result
        with contextlib.suppress(OSError):
            return (step.path / name).stat().st_mtime
    return 0


def _detail(folder: JobFolder, result: Result | None, redactor: Redactor) -> str:
    if result is None:
        return "Its runner was killed." if folder.path.exists() else "Its job-dir was removed."
    findings = read.findings(folder.evidence, result, redactor)
    if result["verdict"] is not Verdict.SUCCESS:
        return shorten(summary.cause(result, findings), 300)
    retried = [
        f"{'It ran again' if _has_run(each) else 'It was held up'} after: {each['reason']}"
        for each in result["attempts"][-2:-1]
    ]
    return " ".join([summary.tests_in_brief(findings), *retried]).strip()
