"""Builds and runs Slurm's commands. replies.py reads what they print."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence

from .. import process
from ..process import Finished
from . import Gone, Job, Meanwhile, NoAnswer, NotSubmitted, Status, Submission, refusals, replies
from .request import Request, header_lines

SUBMIT_TIMEOUT = 90
QUERY_TIMEOUT = 30
_EVIDENCE_TIMEOUT = 5

# With SCANCEL_STATE=PENDING, say, scancel exits 0 and cancels nothing.
_BENDS_QUERIES = (
    *("SQUEUE_", "SACCT_", "SCANCEL_", "SCONTROL_", "SINFO_"),
    *("SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN", "SLURM_JSON", "SLURM_YAML"),
)
_BREAKS_PROTOCOL = {
    f"SBATCH_{name}"
    for name in (
        *("WAIT", "QUIET", "TEST_ONLY", "ARRAY", "ARRAY_INX"),
        *("OUTPUT", "ERROR", "OPEN_MODE", "JOB_NAME", "REQUEUE"),
    )
}


def sbatch_command(submission: Submission) -> list[str]:
    log = str(submission.log)
    # Slurm's releases disagree about a backslash. The wrapper copies the job's output in any case,
    # so only Slurm's own last lines are lost.
    log = "/dev/null" if "\\" in log else log.replace("%", "%%")
    name = submission.shown_name or submission.name
    return [
        *("sbatch", "--parsable", f"--job-name={name}", f"--output={log}"),
        *("--open-mode=append", "--no-requeue", *submission.arguments, str(submission.script)),
    ]


def sbatch_text(submission: Submission, request: Request) -> str:
    """For a person: the command, and the lines at the head of its script."""
    return "\n".join([shlex.join(sbatch_command(submission)), *header_lines(request)])


class Slurm:
    lag: float = 90  # NFS can hide a file's end for 80 s

    def __init__(self, env: Mapping[str, str], shown_name: str = "") -> None:
        """`shown_name` is the user's own name for the jobs, which other jobs may bear too."""
        self._shown_name = shown_name
        self._env = {name: value for name, value in env.items() if not name.startswith(_BENDS_QUERIES)}
        self._has_accounting = True

    def ask(self, *argv: str, timeout: float = QUERY_TIMEOUT, meanwhile: Meanwhile | None = None) -> Finished:
        return process.run(argv, timeout=timeout, env=self._env, cwd="/", meanwhile=meanwhile)

    def sbatch(self, submission: Submission, *more: str) -> Finished:
        env = {name: value for name, value in submission.env.items() if name not in _BREAKS_PROTOCOL}
        argv = sbatch_command(submission._replace(arguments=[*submission.arguments, *more]))
        return process.run(
            argv, timeout=SUBMIT_TIMEOUT, env=env, cwd=submission.cwd, stop_at=refusals.is_retrying
        )

    def submit(self, submission: Submission) -> Job | NotSubmitted:
        return replies.submitted_job(self.sbatch(submission), submission.name)

    def find(self, name: str, clusters: str) -> Job | Gone | NoAnswer:
        jobs = self._jobs_named(name, clusters, QUERY_TIMEOUT)
        return jobs if isinstance(jobs, NoAnswer) else jobs[0] if jobs else Gone()

    def _jobs_named(self, name: str, clusters: str, timeout: float) -> list[Job] | NoAnswer:
        shown = self._shown_name or name
        by_name = [] if "," in shown else [f"--name={shown}"]  # squeue would take it for two names
        return replies.named_jobs(self.ask(*_squeue("--me", *by_name, *_on(clusters)), timeout=timeout), name)

    def status(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer:
        reply = self.ask(*_squeue("-j", job.id, *_on(job.cluster)), meanwhile=meanwhile)
        return replies.queue_status(reply, job)

    def account(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer:
        if not self._has_accounting:
            return Gone()
        # -X: a preempted job's steps can say COMPLETED.
        argv = ("sacct", "-P", "-X", "-D", "-j", job.id, "-o", replies.SACCT_FORMAT, *_on(job.cluster))
        reply = self.ask(*argv, meanwhile=meanwhile)
        self._has_accounting = not replies.has_no_accounting(reply)
        return replies.accounted_status(reply, job._replace(name=self._shown_name or job.name))

    def cancel(self, job: Job, timeout: float) -> bool:
        return self._scancel(job.id, *_on(job.cluster), timeout=timeout)

    def cancel_named(self, name: str, clusters: str, timeout: float) -> bool:
        if self._shown_name:
            jobs = self._jobs_named(name, clusters, timeout / 2)
            return isinstance(jobs, list) and all([self.cancel(job, timeout / 2) for job in jobs])  # noqa: C419
        mine = (f"--user={os.getuid()}", f"--name={name}")
        heard = [self._scancel(*mine, *_on(cluster), timeout=timeout) for cluster in clusters.split(",")]
        return all(heard)

    def _scancel(self, *arguments: str, timeout: float) -> bool:
        reply = self.ask("scancel", *arguments, timeout=timeout)
        return reply.code == 0 or "already completing" in reply.err or "Invalid job id" in reply.err

    def could_place(self, submission: Submission) -> bool | None:
        reply = self.sbatch(submission, "--test-only")
        if reply.code == 0:
            return True
        return False if replies.refusal(reply) == "permanent" else None

    def set_exclusions(self, job: Job, nodes: str) -> bool:
        reply = self.ask("scontrol", *_on(job.cluster), "update", f"job={job.id}", f"ExcNodeList={nodes}")
        return reply.code == 0

    def node_states(self) -> dict[str, str]:
        return replies.node_states(self.ask("sinfo", "-a", "-h", "-N", "-o", "%N|%T"))

    def describe(self, job: Job) -> str:
        fields = "JobID,JobName,State,ExitCode,NodeList,Submit,Start,End,Timelimit,ReqMem,MaxRSS"
        commands = [("scontrol", *_on(job.cluster), "show", "job", job.id)]
        if self._has_accounting:
            commands.append(("sacct", "-P", "-D", "-j", job.id, "-o", fields, *_on(job.cluster)))
        replied = [(argv, self.ask(*argv, timeout=_EVIDENCE_TIMEOUT)) for argv in commands]
        return "\n".join(f"$ {' '.join(argv)}\n{reply.out or reply.words}\n" for argv, reply in replied)


def _squeue(*selection: str) -> Sequence[str]:
    """With its heading, which is how an empty answer is told from no answer."""
    return ("squeue", "-a", "-t", "all", *selection, "-O", replies.SQUEUE_FORMAT)


def _on(clusters: str) -> Sequence[str]:
    return ("-M", clusters) if clusters else ()
