"""An allocation that is held for steps. Its task's command is the server that runs them."""

from __future__ import annotations

import contextlib

from ..jobdir.folder import AttemptFolder
from ..model.record import Record
from ..model.task import Attempt, Cause
from ..model.verdict import CANCELLED, Judgement, Verdict
from ..util import files
from .ending import PATIENT, end_job
from .task_runner import TaskRunner

_COST_THE_NODES = (Verdict.NODE_FAULT, Verdict.PREEMPTED)


class Holder:
    def __init__(self, runner: TaskRunner) -> None:
        self._runner, self._task, self._folder = runner, runner.task, runner.progress.folder

    async def admit(self) -> Judgement | None:
        """Returns None when the nodes are ready and free. If they are gone, it allocates again first."""
        token, pinged = files.token(), set()

        def has_answered(folder: AttemptFolder, record: Record) -> bool:
            if folder.path not in pinged:
                with contextlib.suppress(OSError):  # the next look tries again
                    folder.ping(token)
                    pinged.add(folder.path)
            return record.ready == token and not record.ended

        self._runner.owner.check()
        self.withdraw_steps()
        attempts = self._task.attempts
        if (
            any(each.held for each in attempts)
            and attempts[-1].judgement
            and not attempts[-1].ends_allocation
        ):
            self._task.budgets_start = len(attempts)
        final = await self._runner.run(until=has_answered)
        if not final and not self._task.attempts[-1].held:
            await self._runner.note_held(self._task.attempts[-1])
        was_released = final and final.verdict is Verdict.SUCCESS
        return CANCELLED if was_released else final

    async def after(self, step: Attempt) -> None:
        """Before a step is tried again: gives the nodes up if they have failed it."""
        runner, attempt, found = self._runner, self._task.unjudged, step.judgement
        if not (attempt and found and found.verdict in _COST_THE_NODES):
            return
        if attempt.allocation.job_id == step.allocation.job_id:  # or an earlier runner has replaced it
            attempt.give_up(Cause.UNKNOWN)
            runner.progress.try_to_save()
            await end_job(
                runner.scheduler, self._folder.attempt(attempt.number), attempt, by_id=False, timeout=PATIENT
            )
            attempt.allocation.state = step.allocation.state
            referee = runner.followers().referee
            referee.note_times(attempt, self._folder.attempt(attempt.number).record())
            referee.record_verdict(attempt, found._replace(blamed=(), rule=""))  # the step has blamed them

    async def cancel(self) -> None:
        """A step is cancelled. Nodes that are held stay, for `if: always()` steps, but a queued job goes."""
        if self._task.unjudged and not self._task.unjudged.held:
            self._task.unjudged.give_up(Cause.CANCELLED)
            await self._runner.cancel()

    def withdraw_steps(self) -> None:
        """Removes the environment of any step that the node has not read, and now never has to."""
        for attempt in self._task.attempts[-2:]:
            self._folder.attempt(attempt.number).withdraw_steps()
