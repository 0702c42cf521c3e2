"""Runs the same wrapper as a plain process, for laptops and act. The job id is its pid."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping

from .. import process
from . import Gone, Job, JobId, Meanwhile, NoAnswer, NotSubmitted, Status, Submission


class Local:
    lag: float = 0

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
            return NotSubmitted("permanent", f"cannot start bash: {error.strerror}")
        self._children[submission.name] = child
        return Job(JobId(str(child.pid)), submission.name)

    def find(self, name: str, clusters: str) -> Job | Gone | NoAnswer:
        return Gone()  # a wrapper starts at once, and the claim in its folder gives its id

    def status(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer:
        child = self._children.get(job.name)
        if child is None:  # an earlier runner started it, so only its record has the exit code
            return Status("RUNNING") if self._is_wrapper(job) else Status("COMPLETED")
        code = child.poll()
        if code is None:
            return Status("RUNNING")
        return Status("FAILED" if code else "COMPLETED", exit_code=max(code, 0), signal=max(-code, 0))

    def _is_wrapper(self, job: Job) -> bool:
        if os.path.isdir("/proc/self"):
            with contextlib.suppress(OSError), open(f"/proc/{job.id}/cmdline", "rb") as command:
                return job.name.encode() in command.read()
            return False
        listed = process.run(["ps", "-ww", "-o", "args=", "-p", job.id], timeout=5, env=self._env)
        return job.name in listed.out

    def account(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer:
        return Gone()

    def cancel(self, job: Job, timeout: float) -> bool:
        if self._is_wrapper(job):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(job.id), signal.SIGTERM)
        return True

    def cancel_named(self, name: str, clusters: str, timeout: float) -> bool:
        return True  # the wrapper ends itself, since its attempt is revoked

    def could_place(self, submission: Submission) -> bool | None:
        return True

    def set_exclusions(self, job: Job, nodes: str) -> bool:
        return True

    def node_states(self) -> dict[str, str]:
        return {}

    def describe(self, job: Job) -> str:
        return ""
