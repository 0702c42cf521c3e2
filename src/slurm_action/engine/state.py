"""The one writer of progress.json. A task changes only by an event that is applied here.

An event's fields replace the attempt's of the same names.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..jobdir import formats
from ..jobdir.folder import FILESYSTEM_PATIENCE, PROGRESS, TaskFolder
from ..model.record import Usage
from ..model.task import Attempt, Cause, Entry, GivenUp, Stage, Task
from ..model.verdict import Judgement
from .calls import persist
from .loop import Loop


class Sending(NamedTuple):
    submitted_at: float
    excluded: Sequence[str]
    array: str = ""
    indices: str = ""
    array_index: int = 0
    restarts: int = 0
    absent_for: float = 0


class Refused(NamedTuple):
    """The only way back. It is not saved, so a runner that takes over looks for the job all the same."""


class MayLinger(NamedTuple):
    may_linger: bool = True


class NotFound(NamedTuple):
    absent_for: float


class Submitted(NamedTuple):
    job_id: str
    cluster: str


class Following(NamedTuple):
    """The job of another profile, or none as yet."""

    profile: str
    job_id: str
    cluster: str
    waited_before: float
    rivals: Sequence[Entry]


class TookOver(NamedTuple):
    waited_before: float


class Rivals(NamedTuple):
    rivals: Sequence[Entry]


class LeftInQueue(NamedTuple):
    left_in_queue: bool = True


class WholeTime(NamedTuple):
    has_whole_time: bool = True


class Avoiding(NamedTuple):
    excluded: Sequence[str]


class Started(NamedTuple):
    started_at: float


class Measured(NamedTuple):
    state: str
    nodes: Sequence[str]
    partition: str
    phase: str
    exit_code: int | None
    rules: Sequence[str]
    usage: Usage
    queue_seconds: float
    run_seconds: float
    setup_seconds: float
    idle_seconds: float
    account: str
    fitted_seconds: int
    fit_reason: str


class Ready(NamedTuple):
    held: bool = True


class GivingUp(NamedTuple):
    """The runner ends the job. It keeps the job's state, which its own scancel is about to change."""

    given_up: GivenUp
    state: str
    nodes: Sequence[str]


class Requeued(NamedTuple):
    requeued: int


class CutOff(NamedTuple):
    may_work_until: float


class Judged(NamedTuple):
    judgement: Judgement


class Published(NamedTuple):
    """The cluster's other jobs can learn from the verdict."""


class Collected(NamedTuple):
    """The evidence is kept."""


_LEADS_TO: dict[type, Stage] = {
    Sending: Stage.SUBMITTING,
    Submitted: Stage.SUBMITTED,
    GivingUp: Stage.ENDING,
    Judged: Stage.JUDGED,
    Published: Stage.PUBLISHED,
    Collected: Stage.COLLECTED,
}
_SAVED_WITH_THE_NEXT = (Refused, MayLinger, Measured, Requeued, LeftInQueue)
"""So a process that does not own the folder, such as `cancel`, may apply these."""


def applied(event: NamedTuple, attempt: Attempt) -> Attempt:
    if isinstance(event, GivingUp) and attempt.given_up:  # the first reason stands
        return attempt
    stage = max(attempt.stage, _LEADS_TO.get(type(event), Stage.PREPARED))
    if attempt.stage is Stage.SUBMITTING and stage > Stage.SUBMITTED:  # sbatch may have made a job
        attempt = replace(attempt, may_linger=True)
    return replace(attempt, stage=Stage.PREPARED if isinstance(event, Refused) else stage, **event._asdict())


class TaskState:
    def __init__(self, folder: TaskFolder, loop: Loop) -> None:
        self._folder, self._loop = folder, loop
        self._task = folder.progress()

    @property
    def task(self) -> Task:
        return self._task

    def begin(self, attempt: Attempt) -> None:
        """It is saved with its first event, so a runner that dies before that has begun nothing."""
        self._task = replace(self._task, attempts=(*self._task.attempts, attempt))

    async def take_back(self) -> None:
        """For a shard's attempt that has no job, and will not be in the next piece either."""
        self._task = replace(self._task, attempts=self._task.attempts[:-1])
        await self.flush()

    def renew_budgets(self, step_id: str) -> None:
        """Each step that has to allocate again gets all of the allocation's retries, once."""
        if self._task.budgets_of != step_id:
            self._task = replace(self._task, budgets_start=len(self._task.attempts), budgets_of=step_id)

    def apply(self, event: NamedTuple, to: Attempt | None = None) -> None:
        """To the last attempt by default. A moment over quota must not cost the job, so saving may fail."""
        self._change(event, to)
        if not isinstance(event, _SAVED_WITH_THE_NEXT):
            with contextlib.suppress(OSError):
                self._save()

    def give_up(self, cause: Cause) -> None:
        last = self._task.attempts[-1]
        self.apply(GivingUp(GivenUp(cause), last.state, last.nodes))

    async def apply_durably(self, event: NamedTuple) -> None:
        """For what no other runner could find out again. It waits for a disk that is away or full."""
        self._change(event, None)
        await self.flush()

    async def flush(self, seconds: float = FILESYSTEM_PATIENCE) -> None:
        await persist(self._loop, self._folder.job, self._save, seconds)

    def _change(self, event: NamedTuple, to: Attempt | None) -> None:
        attempts, index = list(self._task.attempts), to.number - 1 if to else -1
        attempts[index] = applied(event, attempts[index])
        self._task = replace(self._task, attempts=tuple(attempts))

    def _save(self) -> None:
        self._folder.save(PROGRESS, formats.write_task(self._task))
