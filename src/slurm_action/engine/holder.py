"""An allocation that is held for steps. Its task's command is the server that runs them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..jobdir.folder import AttemptFolder
from ..model.plan import Plan
from ..model.record import Record
from ..model.task import Attempt, Cause, Task
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..util import files
from .ending import PATIENT, end_job
from .task_runner import LostNodes, TaskRunner

_COST_THE_NODES = (Verdict.NODE_FAULT, Verdict.PREEMPTED)


class Holder:
    def __init__(self, runner: TaskRunner, plan: Plan) -> None:
        """`runner` is the allocation's. `plan` is that of the step that needs the nodes, or else its own."""
        self._runner, self._task, self._folder = runner, runner.task, runner.progress.folder
        self._plan = plan

    async def admit(self, step: Task) -> Judgement | LostNodes | None:
        """Returns None when the nodes are ready and free. If they are gone, it replaces them if it may."""
        self._runner.owner.check()
        self.withdraw_steps()
        task = self._task
        held = next((each for each in reversed(task.attempts) if each.held), None)
        if held and held is task.unjudged and await self._runner.follow(until=_answers_a_ping()):
            return None
        if held and not (task.unjudged or task.attempts[-1].ends_allocation):
            if obstacle := self._why_not_replace(held, step):
                return obstacle
            if task.budgets_of != self._plan.id:
                task.budgets_start, task.budgets_of = len(task.attempts), self._plan.id
        return await self.make_ready()

    async def make_ready(self) -> Judgement | None:
        """Queues for nodes, with the allocation's retries. Returns None once they are ready."""
        final = await self._runner.run(until=_answers_a_ping())
        if not final and not self._task.attempts[-1].held:
            await self._runner.note_held(self._task.attempts[-1])
        was_released = final and final.verdict is Verdict.SUCCESS
        return CANCELLED if was_released else final

    def _why_not_replace(self, lost: Attempt, step: Task) -> Judgement | LostNodes | None:
        found, record = lost.judgement, self._folder.attempt(lost.number).record()
        assert found
        if found.verdict is Verdict.TIMEOUT or record.self_stop_reason == "spent":
            reason = "The allocation's time is used up, so this step did not run. Raise time on allocate."
            return judgement(Verdict.TIMEOUT, reason)
        ended = f"The allocation, job {lost.allocation.job_id}, has ended. {found.reason}"
        if set(record.left_running) - {each.allocation.name for each in step.attempts}:
            return judgement(
                Verdict.INFRASTRUCTURE,
                f"{ended} An earlier step had left a process running, which new nodes would lack. "
                "Run the workflow job again.",
            )
        options = self._plan.options
        is_free = record.self_stop_reason == "idle" and (options.retries or options.preempt_retries)
        if is_free or any(each.allocation.job_id == lost.allocation.job_id for each in step.attempts):
            return None  # such an attempt has cost the step its retry
        verdict = found.verdict if found.verdict in _COST_THE_NODES else Verdict.INFRASTRUCTURE
        return LostNodes(lost.allocation, judgement(verdict, ended))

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


def _answers_a_ping() -> Callable[[AttemptFolder, Record], bool]:
    token, pinged = files.token(), set()

    def has_answered(folder: AttemptFolder, record: Record) -> bool:
        if folder.path not in pinged:
            with contextlib.suppress(OSError):  # the next look tries again
                folder.ping(token)
                pinged.add(folder.path)
        return record.ready == token and not record.ended

    return has_answered
