"""This machine as a site, for laptops and act: the same wrapper runs as a plain process."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from ..config import pyxis
from ..model.plan import Plan
from ..model.scheduler import (
    Gone,
    Job,
    JobId,
    JobState,
    Listing,
    NoAnswer,
    NotSubmitted,
    Observation,
    Question,
    Refusal,
    Scheduler,
    Status,
    Submission,
)
from ..slurm import request
from ..util import process
from .base import Site


class ThisMachine(Site):
    node_script = "local.sh"
    has_other_nodes = ends_processes = False
    where = " as a process on this machine, with no Slurm"

    def __init__(self, env: Mapping[str, str]) -> None:
        self.scheduler = _Processes(env)

    def accept(self, plan: Plan, env: Mapping[str, str], notice: Callable[[str], None]) -> Plan:
        if plan.request.arguments or plan.request.header or plan.request.for_pyxis:
            notice(
                "The job runs on this machine, where Slurm's options, the time limit included, do not apply."
            )
        if plan.rivals:
            notice(f"This machine has no queue, so no profiles race. The first is used, {plan.profile}.")
        asked = request.at_site(plan.request, env)  # for --output and --error
        return pyxis.undone(plan._replace(request=asked))._replace(place_key="", rivals=(), lane=0)


class _Processes(Scheduler):
    """A job's id is its wrapper's pid."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def submit(self, submission: Submission) -> Job | NotSubmitted:
        try:
            with open(submission.log, "ab") as log:
                child = subprocess.Popen(
                    ["bash", str(submission.script)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=submission.cwd,
                    env=submission.env,
                    start_new_session=True,
                )
        except OSError as error:
            kind = Refusal.TRANSIENT if error.errno in (errno.EAGAIN, errno.ENOMEM) else Refusal.PERMANENT
            return NotSubmitted(kind, f"cannot start bash: {error.strerror}.")
        self._children[submission.name] = child
        return Job(JobId(str(child.pid)), submission.name)

    def find(self, name: str) -> Job | Gone | NoAnswer:
        return Gone()  # a wrapper starts at once, and the claim in its folder gives its id

    def observe(self, questions: Sequence[Question]) -> list[Observation]:
        return [Observation(Listing.LISTED, self._status(each.job)) for each in questions]

    def _status(self, job: Job) -> Status:
        child = self._children.get(job.name)
        if child is None:  # an earlier runner started it, so only its record has the exit code
            return Status(JobState.RUNNING) if self._is_wrapper(job) else Status(JobState.COMPLETED)
        code = child.poll()
        if code is None:
            return Status(JobState.RUNNING)
        return Status(
            JobState.FAILED if code else JobState.COMPLETED, exit_code=max(code, 0), signal=max(-code, 0)
        )

    def _is_wrapper(self, job: Job) -> bool:
        if os.path.isdir("/proc/self"):
            with contextlib.suppress(OSError), open(f"/proc/{job.id}/cmdline", "rb") as command:
                return job.name.encode() in command.read()
            return False
        listed = process.run(["ps", "-ww", "-o", "args=", "-p", job.id], timeout=5, env=self._env)
        return job.name in listed.out

    def cancel(self, jobs: Sequence[Job], timeout: float) -> bool:
        for job in filter(self._is_wrapper, jobs):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(job.id), signal.SIGTERM)
        return True
