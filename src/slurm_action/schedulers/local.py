"""Runs the same wrapper as a plain process, for laptops and act. The job id is its pid."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from ..model.scheduler import (
    Gone,
    Job,
    JobId,
    JobState,
    LoggedEnd,
    NoAnswer,
    NodeState,
    NotSubmitted,
    Refusal,
    Status,
    Submission,
)
from ..util import process


class Local:
    lag: float = 0
    meanwhile: Callable[[], None] | None = None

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
            return NotSubmitted(kind, f"cannot start bash: {error.strerror}")
        self._children[submission.name] = child
        return Job(JobId(str(child.pid)), submission.name)

    def find(self, name: str) -> Job | Gone | NoAnswer:
        return Gone()  # a wrapper starts at once, and the claim in its folder gives its id

    def statuses(self, jobs: Sequence[Job], max_age: float = 0) -> list[Status | Gone | NoAnswer]:
        return [self._status(job) for job in jobs]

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

    def accounts(self, jobs: Sequence[Job]) -> list[Status | Gone | NoAnswer]:
        return [Gone() for _ in jobs]

    def cancel(self, jobs: Sequence[Job], timeout: float) -> bool:
        for job in filter(self._is_wrapper, jobs):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(job.id), signal.SIGTERM)
        return True

    def cancel_named(self, names: Sequence[str], timeout: float) -> bool:
        return True  # the wrapper ends itself, since its attempt is revoked

    def could_place(self, submission: Submission) -> bool | None:
        return True

    def set_exclusions(self, job: Job, nodes: str) -> bool:
        return True

    def end_steps(self, job: Job, steps: Sequence[str]) -> bool:
        return True

    def node_states(self, cluster: str = "") -> dict[str, NodeState]:
        return {}

    def read_log(self, log_end: bytes, job: Job) -> LoggedEnd:
        return LoggedEnd()

    def command_line(self, submission: Submission) -> str:
        return ""

    def describe(self, job: Job) -> str:
        return ""
