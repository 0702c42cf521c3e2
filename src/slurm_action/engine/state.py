"""The one writer of progress.json. A task changes only by an event that is applied here."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..jobdir import formats
from ..jobdir.folder import FILESYSTEM_PATIENCE, PROGRESS, TaskFolder
from ..model.record import Usage
from ..model.task import Attempt, GivenUp, Stage, Task
from ..model.verdict import Judgement
from .calls import persist
from .loop import Loop


class Event:
    """Something that has happened to an attempt. Its fields replace the attempt's of the same names."""

    stage: ClassVar[Stage] = Stage.PREPARED
    """The attempt moves on to this stage, unless it is further already."""
    is_saved: ClassVar[bool] = True
    """If not, the change reaches the disk with the next event that is."""

    def applied_to(self, attempt: Attempt) -> Attempt:
        stage = max(attempt.stage, self.stage)
        # An attempt that ends while sbatch's answer is missing may have a job all the same.
        may_linger = attempt.may_linger or (attempt.stage is Stage.SUBMITTING and stage > Stage.SUBMITTED)
        return replace(attempt, stage=stage, may_linger=may_linger, **vars(self))


@dataclass
class Sending(Event):
    submitted_at: float
    excluded: Sequence[str]
    absent_for: float = 0
    stage = Stage.SUBMITTING


class Refused(Event):
    """The only way back. It is not saved, so a runner that takes over looks for the job all the same."""

    is_saved = False

    def applied_to(self, attempt: Attempt) -> Attempt:
        return replace(attempt, stage=Stage.PREPARED)


class MayLinger(Event):
    """A process that does not own the folder may apply this too, since it is not saved."""

    is_saved = False

    def applied_to(self, attempt: Attempt) -> Attempt:
        return replace(attempt, may_linger=True)


@dataclass
class NotFound(Event):
    absent_for: float


@dataclass
class Submitted(Event):
    job_id: str
    cluster: str
    stage = Stage.SUBMITTED


@dataclass
class Avoiding(Event):
    excluded: Sequence[str]


@dataclass
class Started(Event):
    started_at: float


@dataclass
class Observed(Event):
    """The scheduler's last word, which the event that follows saves."""

    state: str
    nodes: Sequence[str]
    is_saved = False


@dataclass
class Measured(Event):
    """What the job's record shows, which the event that follows saves."""

    partition: str
    phase: str
    exit_code: int | None
    rules: Sequence[str]
    usage: Usage
    queue_seconds: float
    run_seconds: float
    setup_seconds: float
    idle_seconds: float
    is_saved = False


@dataclass
class Ready(Event):
    held: bool = True


@dataclass
class GivingUp(Event):
    given_up: GivenUp
    stage = Stage.ENDING

    def applied_to(self, attempt: Attempt) -> Attempt:
        return replace(super().applied_to(attempt), given_up=attempt.given_up or self.given_up)


@dataclass
class CutOff(Event):
    may_work_until: float


@dataclass
class Judged(Event):
    judgement: Judgement
    stage = Stage.JUDGED


class Published(Event):
    stage = Stage.PUBLISHED


class Collected(Event):
    stage = Stage.COLLECTED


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

    def renew_budgets(self, step_id: str) -> None:
        """Each step that has to allocate again gets all of the allocation's retries, once."""
        if self._task.budgets_of != step_id:
            self._task = replace(self._task, budgets_start=len(self._task.attempts), budgets_of=step_id)

    def apply(self, event: Event, to: Attempt | None = None) -> None:
        """To the last attempt by default. A moment over quota must not cost the job, so saving may fail."""
        self._change(event, to)
        if event.is_saved:
            with contextlib.suppress(OSError):
                self._save()

    async def apply_durably(self, event: Event) -> None:
        """For what no other runner could find out again. It waits for a disk that is away or full."""
        self._change(event, None)
        await self.flush()

    async def flush(self, seconds: float = FILESYSTEM_PATIENCE) -> None:
        await persist(self._loop, self._folder.job, self._save, seconds)

    def _change(self, event: Event, to: Attempt | None) -> None:
        attempts, index = list(self._task.attempts), to.number - 1 if to else -1
        attempts[index] = event.applied_to(attempts[index])
        self._task = replace(self._task, attempts=tuple(attempts))

    def _save(self) -> None:
        self._folder.save(PROGRESS, formats.write_task(self._task))
