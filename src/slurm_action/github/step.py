"""Hands a finished run to the workflow step: outputs, the job's own files, the annotation, the summary."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from ..config.action_inputs import action_input, is_in_action
from ..evidence import read
from ..evidence.paths import uploadable
from ..jobdir.folder import JobFolder
from ..model.console import guard
from ..model.plan import Plan
from ..model.result import Result
from ..model.verdict import Verdict
from ..util import workflow_commands
from ..util.redact import Redactor
from . import closing, markdown, summary
from .console import Terminal

_LONGEST_PRINTOUT = 100_000
_NOT_THE_JOBS = (
    *("exit-code", "verdict", "reason", "job-id", "state", "nodes", "attempts", "junit-dir", "job-outputs"),
    *("evidence-dir", "artifact-name", "job-dir", "uploader", "retention-days"),
)


class Step:
    def __init__(self, env: Mapping[str, str], console: Terminal, redactor: Redactor) -> None:
        self._env, self._console, self._redactor = env, console, redactor
        self._name = self._env.get("GITHUB_JOB") or "ci"
        self._upload, self._artifact, self._own_summary = "never", "", ""
        self._in_action = is_in_action(self._env)
        self.folder: JobFolder | None = None

    def begin(self, folder: JobFolder, plan: Plan, resumed: bool) -> None:
        """These go out first, so that the action can clean up and upload even if this process is killed."""
        env = self._env
        self.folder, self._name = folder, plan.name
        if self._in_action and (not env.get("ACT") or env.get("ACTIONS_RUNTIME_URL")):
            self._upload = action_input("upload", env)
        if self._upload != "never":
            wanted = action_input("artifact-name", env) or f"slurm-{plan.name}-{plan.id[:8]}"
            self._artifact = uploadable(wanted.replace("/", "_"))
        self._console.output(
            {
                "job-dir": str(folder.path),
                "evidence-dir": str(folder.evidence),
                "retention-days": str(action_input("retention-days", env) or ""),
                **self._upload_outputs(passed=False),
            }
        )
        self._console.on_shown = folder.mark_shown
        if not plan.options.workflow_commands:
            self._console.fence_log(plan.fence, maybe_open=resumed)

    def _upload_outputs(self, passed: bool) -> dict[str, str]:
        if self._upload == "never" or (passed and self._upload == "failure"):
            return {"artifact-name": "", "uploader": ""}
        return {"artifact-name": self._artifact, "uploader": "act" if self._env.get("ACT") else "github"}

    def end(self, result: Result, with_evidence: bool) -> int:
        """Reports the run in every way, and returns the exit code of the step."""
        folder = self.folder if with_evidence else None
        job_outputs, findings = self._gather(folder, result) if folder else ({}, read.Findings())
        upload = self._upload_outputs(passed=result["verdict"] is Verdict.SUCCESS)
        gathered = {"junit-dir": findings.junit_dir, "job-outputs": json.dumps(job_outputs)}
        self._console.output({**_outputs_of(result), **gathered, **upload})
        where = ""
        if folder and result["attempts"]:
            artifact = upload["artifact-name"]
            where = f"The evidence is in {f'the artifact {artifact}' if artifact else folder.evidence}."
        closing.tell(self._console, result, findings, where)
        with guard(self._console, "write the summary"):
            ours = summary.render(self._name, result, findings, where)
            # The job's own part goes last, where a block that it left open hides nothing.
            self._append("GITHUB_STEP_SUMMARY", f"{ours}\n{self._own_summary}\n")
        return result["exit_code"]

    def _gather(self, folder: JobFolder, result: Result) -> tuple[dict[str, str], read.Findings]:
        """The job's own outputs, and what its evidence shows."""
        job_outputs, findings = {}, read.Findings()
        with guard(self._console, "apply the job's GITHUB_* files"):
            job_outputs = self._apply_files(folder, len(result["attempts"]))
        with guard(self._console, "read the evidence"):
            folder.evidence.mkdir(exist_ok=True)
            folder.save("evidence/result.json", result)
            findings = read.findings(folder.evidence, result, self._redactor)
        if broken := ", ".join(findings.broken_reports):
            self._console.warn(f"Not counted, since it is not valid JUnit XML: {broken}.")
        return job_outputs, findings

    def _apply_files(self, folder: JobFolder, attempt: int) -> dict[str, str]:
        """Rewrites each, so that a file that was cut short cannot swallow what follows it."""

        def written(name: str) -> bytes:
            return folder.task().attempt(attempt).github_file(name)

        def pairs(name: str) -> dict[str, str]:
            found, bad_line = workflow_commands.parse_pairs(os.fsdecode(written(name)))
            if bad_line:
                self._console.warn(f"Line {bad_line} of the job's {name} is malformed; the rest is ignored.")
            return found

        outputs = pairs("GITHUB_OUTPUT")
        self._console.output(
            {name: value for name, value in outputs.items() if name.lower() not in _NOT_THE_JOBS}
        )
        self._append("GITHUB_ENV", workflow_commands.format_pairs(pairs("GITHUB_ENV")))
        folders = os.fsdecode(written("GITHUB_PATH")).splitlines()
        self._append("GITHUB_PATH", "".join(f"{line}\n" for line in folders))
        own = self._redactor.bytes(written("GITHUB_STEP_SUMMARY"))
        if len(own) > summary.ROOM:
            self._console.warn(f"The job's own summary was cut at {summary.ROOM:,} bytes.")
            own = b"".join(own[: summary.ROOM].rsplit(maxsplit=1)[:1])  # the last word may be half a secret
        self._own_summary = own.decode(errors="replace")
        return outputs

    def end_subcommand(self, command: str, code: int, printed_markdown: bool) -> None:
        """What the subcommand printed becomes the summary."""
        if self._in_action:
            said = "\n".join(self._console.results)
            if not printed_markdown:
                said = f"### {command}\n\n{markdown.block(said[:_LONGEST_PRINTOUT])}"
            self._console.output({"exit-code": str(code)})
            self._append("GITHUB_STEP_SUMMARY", f"{said}\n\n")

    def _append(self, name: str, text: str) -> None:
        if text and self._env.get(name):
            workflow_commands.append(self._env[name], text)


def _outputs_of(result: Result) -> dict[str, str]:
    outputs = {
        "exit-code": str(result["exit_code"]),
        "verdict": result["verdict"],
        "reason": result["reason"],
        "attempts": str(len(result["attempts"])),
    }
    if result["attempts"]:  # with none, as when SSH is lost for good, an id that went out earlier stands
        last = result["attempts"][-1]
        outputs |= {"job-id": last["job_id"], "state": last["state"], "nodes": ",".join(last["nodes"])}
    return outputs
