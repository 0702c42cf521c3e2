"""Hands a finished run to the workflow step: outputs, the job's own files, the annotation, the summary."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from ..config.settings import action_input, is_in_action
from ..engine.calls import persist_now
from ..evidence import read
from ..evidence.cause import Checkout
from ..evidence.error_forms import Place
from ..evidence.paths import uploadable
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..model.options import variable_of
from ..model.plan import Plan, Role
from ..model.result import Result, ranked, result_of, split
from ..model.verdict import Judgement, Verdict, judgement
from ..model.world import guard
from ..util import files, workflow_commands
from ..util.clock import Clock
from ..util.errors import Unavailable
from ..util.redact import HIDDEN, Redactor
from . import commands, markdown, shell_steps, summary
from .allocation import READY, Account
from .console import Terminal
from .job_files import JobFiles
from .shards import Report
from .step_names import StepNames

_LONGEST_PRINTOUT = 100_000
_NOT_THE_JOBS = (
    *("exit-code", "verdict", "reason", "job-id", "state", "nodes", "attempts", "junit-dir", "job-outputs"),
    *("evidence-dir", "artifact-name", "job-dir", "uploader", "retention-days", "allocation", "partition"),
)


class Reporter:
    def __init__(self, env: Mapping[str, str], console: Terminal, redactor: Redactor, clock: Clock) -> None:
        self._env, self._console, self._redactor, self._clock = env, console, redactor, clock
        self._name = self._env.get("GITHUB_JOB") or "ci"
        self._upload, self._artifact, self._own_summary = "never", "", ""
        self._in_action = is_in_action(self._env)
        self._role, self._launcher = Role.JOB, os.getppid()
        self._plan: Plan | None = None
        self._lost_files: Judgement | None = None
        self.folder: JobFolder | None = None
        console.whole_path = self._whole_path

    def _whole_path(self, path: str, line: int) -> str:
        """An annotation goes to the console alone, where GitHub masks the secrets that it knows."""
        if HIDDEN not in path:
            return path
        workspace = self._env.get("GITHUB_WORKSPACE") or os.getcwd()
        found = Checkout(workspace, workspace, self._redactor).locate([Place(path, line)])
        return found.path if found else ""

    def keep_stdout_clear(self) -> None:
        """On the command line, `allocate` prints only the allocation's folder there."""
        if not self._in_action:
            self._console.keep_stdout_clear()

    def begin(self, folder: JobFolder, plan: Plan, resumed: bool) -> None:
        """These go out first, so that the action can clean up and upload even if this process is killed."""
        self.folder, self._name, self._role, self._plan = folder, plan.title, plan.role, plan
        if plan.role is not Role.PLAIN_STEP:  # its outputs are the user's alone
            self._console.output({"job-dir": str(folder.path), **self._prepare_upload(folder, plan)})
        if plan.role.is_held:
            self.keep_stdout_clear()
            self._console.output({"allocation": str(folder.path)})
            self._hand_on(folder)
        self._console.mark_shown = folder.mark_shown
        if plan.role is Role.PLAIN_STEP:
            self._console.keep_outputs_clear()
        if not plan.options.workflow_commands:
            self._console.fence_log(plan.fence, maybe_open=resumed)
        if not resumed and plan.role is not Role.PLAIN_STEP:
            self._console.say(f"Job folder: {folder.path}")

    def _hand_on(self, allocation: JobFolder) -> None:
        """If this fails, so does the run. After `enter`, the later steps would run on the runner."""
        env = self._env
        try:
            # After a nested action, act lets GITHUB_ENV beat the `none` in the calling step's env.
            if not (self._role is Role.ENTERED and env.get("ACT")):
                self._set_allocation(str(allocation.path))
            if env.get("GITHUB_PATH"):
                shell_steps.note_earlier(allocation, env)
                self._append("GITHUB_PATH", f"{commands.write_commands(allocation, env)}\n")
            if self._role is Role.ENTERED:
                self._append("GITHUB_PATH", f"{commands.write_shells(allocation, env)}\n")
        except OSError as error:
            raise Unavailable(
                f"Cannot hand the allocation to later steps: {error.strerror}. Check your quota."
            ) from None

    def _shells_to_keep_first(self) -> list[str]:
        """A newer folder of the PATH, such as a virtual environment's, may have a python too."""
        path = self._plan and self._plan.options.allocation
        return [str(shells)] if path and (shells := commands.shells_of(JobFolder.at(path))).is_dir() else []

    def _set_allocation(self, path: str) -> None:
        self._append("GITHUB_ENV", workflow_commands.format_pairs({variable_of("allocation"): path}))

    def _prepare_upload(self, folder: JobFolder, plan: Plan) -> dict[str, str]:
        env = self._env
        if self._in_action and (not env.get("ACT") or env.get("ACTIONS_RUNTIME_URL")):
            self._upload = action_input("upload", env)
        if self._upload != "never":
            label = re.sub(r"[^\w.+]+", "-", plan.title).strip("-")
            wanted = action_input("artifact-name", env) or f"slurm-{label}-{plan.id[:8]}"
            self._artifact = uploadable(wanted.replace("/", "_"))
        return {
            "evidence-dir": str(folder.evidence),
            "retention-days": str(action_input("retention-days", env) or ""),
            **self._upload_outputs(passed=False),
        }

    def _upload_outputs(self, passed: bool) -> dict[str, str]:
        if self._upload == "never" or (passed and self._upload == "failure"):
            return {"artifact-name": "", "uploader": ""}
        return {"artifact-name": self._artifact, "uploader": "act" if self._env.get("ACT") else "github"}

    def end(self, result: Result, with_evidence: bool) -> int:
        """Reports the run in every way, and returns the exit code of the step."""
        if self._env.get("ACT") and os.getppid() != self._launcher:
            self._leave_the_files_to_the_next_step()
        folder = self.folder if with_evidence else None
        job_outputs, findings, shards = (
            self._gather(folder, result) if folder else ({}, read.Findings(), None)
        )
        if folder and self._role is Role.PLAIN_STEP and result["verdict"] is Verdict.SUCCESS:
            result = self._unless_files_were_lost(folder, result)
        passed = result["verdict"] is Verdict.SUCCESS
        is_ready = passed and self._role.is_held
        if is_ready:
            self._upload = "never"  # release uploads
        upload = self._upload_outputs(passed)
        if self._role is not Role.PLAIN_STEP:
            gathered = {"junit-dir": findings.junit_dir, "job-outputs": json.dumps(job_outputs)}
            self._console.output({**_outputs_of(result), **gathered, **upload})
        where = self._where(folder, upload) if folder and result["attempts"] else ""
        is_summed_up_later = is_ready or (passed and self._role is Role.PLAIN_STEP)
        if shards:
            shards.tell(self._console, where)
        elif not is_summed_up_later:
            summary.tell(self._console, result, findings, where)
        with guard(self._console, "write the summary"):
            if self._plan and self._role is Role.PLAIN_STEP and not passed:
                [name] = StepNames(self._env, may_install=False).names_of(
                    [(self._plan.work.text, self._name)]
                )
                self._name = self._redactor.text(name)
            if shards:
                ours = shards.render(self._name, where)
            else:
                ours = "" if is_summed_up_later else summary.render(self._name, result, findings, where)
            if ours or self._own_summary:  # The job's own part goes last, where an open block hides nothing.
                self._append("GITHUB_STEP_SUMMARY", f"{ours}\n{self._own_summary}\n")
        if is_ready and self.folder:
            with guard(self._console, "note that the nodes are ready"):
                (self.folder.path / READY).touch()
            self._console.say("The nodes are ready. Later steps run on them, until release.")
            if not self._in_action:
                Terminal({}).log(os.fsencode(f"{self.folder.path}\n"), None)
        return result["exit_code"]

    def _leave_the_files_to_the_next_step(self) -> None:
        """act has killed the launcher and gone on. Its steps share the files for outputs and summary."""
        self._env = {**self._env, "GITHUB_STEP_SUMMARY": ""}
        self._console.drop_outputs()

    def _unless_files_were_lost(self, folder: JobFolder, passed: Result) -> Result:
        """A plain step stands in for a run step, which GitHub fails if it cannot take its outputs."""
        if not self._lost_files:
            return passed
        result = result_of(self._lost_files, *passed["attempts"])
        with guard(self._console, "write result.json"):
            folder.finish(result)
            folder.save("evidence/result.json", result)
        return result

    def _where(self, folder: JobFolder, upload: Mapping[str, str]) -> str:
        if self._role is Role.PLAIN_STEP and self._env.get("GITHUB_ACTIONS"):
            return "A release step uploads the evidence."
        artifact = upload["artifact-name"]
        return f"The evidence is in {f'the artifact {artifact}' if artifact else folder.evidence}."

    def end_release(
        self, released: tuple[JobFolder, Plan, Result] | None, steps: Mapping[int, JobFolder]
    ) -> int:
        """Sums an allocation's steps up, once. It passes whatever they did, if any reached the nodes."""
        refusal = None
        if released:
            with guard(self._console, "sum the steps up"):
                folder, plan, result = released
                commands.remove_shells(folder)
                if self._env.get(variable_of("allocation")) == str(folder.path):
                    self._set_allocation("")
                account = Account(folder, plan, result, self._redactor)
                account.gather(steps, self._env)
                refusal = account.refusal
                self._sum_up(account, folder, plan, result)
        if not refusal:
            self._console.output({"exit-code": "0", "verdict": Verdict.SUCCESS})
            return 0
        self._console.output(_outputs_of(result_of(refusal)))
        self._console.error(refusal.verdict, refusal.reason)
        return refusal.exit_code

    def _sum_up(self, account: Account, folder: JobFolder, plan: Plan, result: Result) -> None:
        self._console.say(account.headline())
        if not account.has_steps:
            return
        self._console.result(markdown.aligned(account.table()))
        if files.create(folder.path / "summed-up", b""):
            for warning in account.warnings():
                self._console.warn(warning)
            folder.evidence.mkdir(exist_ok=True)
            folder.save("evidence/result.json", result)
            self._console.output(self._prepare_upload(folder, plan))
            upload = self._upload_outputs(passed=not (account.failed or account.refusal))
            self._console.output(upload)
            self._append("GITHUB_STEP_SUMMARY", account.render(self._where(folder, upload)))

    def _gather(
        self, folder: JobFolder, result: Result
    ) -> tuple[dict[str, str], read.Findings, Report | None]:
        """The job's own outputs, and what its evidence shows."""
        job_outputs, findings, shards = {}, read.Findings(), None
        with guard(self._console, "apply the job's GITHUB_* files"):
            job_outputs = self._apply_files(folder, result)
        with guard(self._console, "read the evidence"):
            folder.evidence.mkdir(exist_ok=True)
            folder.save("evidence/result.json", result)
            shards = Report(folder, result, self._redactor) if "shards" in result else None
            findings = shards.merged if shards else read.findings(folder.evidence, result, self._redactor)
        if broken := ", ".join(findings.broken_reports):
            self._console.warn(f"Not counted, since it is not valid JUnit XML: {broken}.")
        return job_outputs, findings, shards

    def _apply_files(self, folder: JobFolder, result: Result) -> dict[str, str]:
        unwritten = "The step's outputs and variables could not be handed to the runner."
        self._lost_files = judgement(Verdict.INFRASTRUCTURE, unwritten)  # until the last write has worked
        written, shells = persist_now(
            self._clock,
            folder,
            lambda: (JobFiles(folder, result, self._console), self._shells_to_keep_first()),
            FILESYSTEM_PATIENCE if result["verdict"] in (Verdict.SUCCESS, Verdict.FAILURE) else 0,
        )
        outputs = written.pairs("GITHUB_OUTPUT")
        ours = () if self._role is Role.PLAIN_STEP else _NOT_THE_JOBS
        self._console.output({name: value for name, value in outputs.items() if name.lower() not in ours})
        self._append("GITHUB_ENV", workflow_commands.format_pairs(written.pairs("GITHUB_ENV")))
        self._append("GITHUB_PATH", "".join(f"{line}\n" for line in (*written.path_entries(), *shells)))
        self._lost_files = Judgement(Verdict.FAILURE, 1, written.mistake) if written.mistake else None
        self._own_summary = written.own_summary(self._redactor)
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
        begun = {shard: each for shard, each in split(result).items() if each["attempts"]}
        last = (begun[ranked(begun)[0]] if begun else result)["attempts"][-1]
        outputs |= {"job-id": last["job_id"], "state": last["state"], "nodes": ",".join(last["nodes"])}
        outputs["partition"] = last.get("partition", "")
        outputs |= {"profile": last["profile"]} if "profile" in last else {}
    return outputs
