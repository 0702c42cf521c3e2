"""What a run needs from a scheduler, and the answers that it can get."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

ENDED = frozenset(
    (
        *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"),
        *("DEADLINE", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"),
    )
)
"""Every other word, known or not, means that the job is alive."""


class JobId(str):
    """ASCII digits and nothing else: given an empty id, sacct prints every job."""

    def __new__(cls, text: str) -> JobId:
        if not cls.is_valid(text):
            raise ValueError(f"not a job id: {text!r}")
        return super().__new__(cls, text)

    @staticmethod
    def is_valid(text: str) -> bool:
        return bool(re.fullmatch("[1-9][0-9]{0,9}", text))


class Job(NamedTuple):
    id: JobId
    name: str
    """Unique to the attempt. Ids are reused, so only this proves that a row is this job's.

    It is in the path of the submitted script. It is also the name in Slurm, unless the user has chosen one.
    """
    cluster: str = ""


@dataclass(frozen=True)
class Status:
    state: str
    reason: str = ""
    nodes: tuple[str, ...] = ()
    exit_code: int | None = None
    signal: int = 0
    restarts: int = 0
    expected_start: str = ""
    partition: str = ""
    cancelled_by: int | None = None
    drained: tuple[str, ...] = ()
    """Those of its nodes that Slurm has taken out of service. Asked only after a node or launch failure."""
    preempting: bool = False
    """Slurm has chosen the job for preemption. In the grace time only its steps are signalled."""
    step_out_of_memory: bool = False
    from_accounting: bool = False
    """Only accounting gave this end. It does not record a preemption that the job ended within."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Gone:
    """The scheduler answered, and knows no such job."""


class NoAnswer(NamedTuple):
    """The scheduler failed, hung, or said something unintelligible. This changes nothing."""

    words: str


class NotSubmitted(NamedTuple):
    kind: str
    """`unsure`: the job may exist. `passing`: no job, try later. `permanent`: no job, ever."""
    words: str


class Submission(NamedTuple):
    name: str
    script: Path
    log: Path
    cwd: str
    arguments: Sequence[str]
    env: Mapping[str, str]
    shown_name: str = ""
    """The user's own name for the job."""


Meanwhile = Callable[[], object]


class Scheduler(Protocol):
    lag: float
    """How long a file that the job wrote may stay hidden from the runner."""

    def submit(self, submission: Submission) -> Job | NotSubmitted: ...

    def find(self, name: str, clusters: str) -> Job | Gone | NoAnswer:
        """The job of this name, whose id was never learnt."""

    def status(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer: ...

    def account(self, job: Job, meanwhile: Meanwhile) -> Status | Gone | NoAnswer:
        """What accounting says. Gone if there is no accounting."""

    def cancel(self, job: Job, timeout: float) -> bool:
        """True if the scheduler took the order. It is safe to call twice."""

    def cancel_named(self, name: str, clusters: str, timeout: float) -> bool: ...

    def could_place(self, submission: Submission) -> bool | None:
        """Whether the nodes that are up could ever run this. None if there is no answer."""

    def set_exclusions(self, job: Job, nodes: str) -> bool:
        """Replaces a queued job's exclusions, and keeps its place."""

    def node_states(self) -> dict[str, str]: ...

    def describe(self, job: Job) -> str:
        """The scheduler's own account of the job, as evidence. It is never parsed."""
