"""Asks the scheduler about one job, ever more rarely, and notes the answers in what has been seen."""

from __future__ import annotations

import math

from ..model.console import Console
from ..model.options import Options
from ..model.scheduler import NODE_FAILURES, Gone, Job, JobState, NoAnswer, NodeState, Obstacle, Status
from .calls import Calls
from .end_conditions import ALONE_AFTER, MISSES_TO_BE_SURE, Seen
from .loop import Loop

_FIRST_GAP = 2
_FIRST_GAP_AFTER_NEWS = 0.1
_GAP_TO_CONFIRM = 5
_ROUTINE_GAP = 10
"""From this gap on, the answer that another run on this host got meanwhile will do."""
_LONGEST_GAP = 60


class StatusPoller:
    def __init__(self, loop: Loop, options: Options, scheduler: Calls, console: Console, seen: Seen) -> None:
        self._now, self._scheduler, self._console, self._seen = loop.now, scheduler, console, seen
        self._floor, self._scheduler_timeout = options.min_query_interval, options.scheduler_timeout
        self._gap: float = _FIRST_GAP
        self._next = self._now() + max(self._gap, self._floor)
        self._completing_since: float | None = None
        self._unanswered = False

    @property
    def due_in(self) -> float:
        """Whatever the gap, there is one last question before an ended record may decide alone."""
        seen = self._seen
        if seen.final_at is not None:
            return math.inf
        last_call = math.inf if seen.recorded_at is None else seen.recorded_at + ALONE_AFTER
        return (min(self._next, last_call) if seen.asked_at < last_call else self._next) - self._now()

    def hurry(self) -> None:
        """The record has news. Under a site's floor only one question is quick, so it waits a moment."""
        self._gap, self._next = _FIRST_GAP_AFTER_NEWS, self._now() + (1 if self._floor else 0)

    async def ask(self, job: Job) -> None:
        seen, scheduler, began = self._seen, self._scheduler, self._now()
        since = began - seen.asked_at
        is_routine = (
            self._gap >= _ROUTINE_GAP and _ROUTINE_GAP <= since < math.inf and seen.recorded_at is None
        )
        max_age = since if is_routine else 0
        self._next = math.inf  # news that comes meanwhile sets it
        answer = await scheduler.status(job, max_age)
        row = await scheduler.account(job) if self._needs_accounting(answer) else None
        if seen.record.job not in ("", job.id):
            return  # a twin has taken its place
        seen.asked_at = began
        await self._hear(job, answer, row)
        if self._gap == _FIRST_GAP:
            self._gap = _ROUTINE_GAP
        self._next = min(self._next, self._now() + max(self._current_gap(), self._floor))
        self._gap = min(self._gap * (2 if self._gap >= _ROUTINE_GAP else 3), _LONGEST_GAP)

    async def ask_why_requeued(self, job: Job) -> None:
        """Slurm requeues a job whose node has failed, and then shows only that it is pending."""
        seen, states = self._seen, await self._scheduler.node_states(job.cluster)
        down = tuple(node for node in seen.record.nodes if states.get(node) is NodeState.DOWN)
        taken_off = JobState.PREEMPTED if seen.status.preempting else JobState.REQUEUED
        state = JobState.NODE_FAIL if down else taken_off
        seen.status = seen.status._replace(state=state, nodes=seen.record.nodes, drained=down)

    def _current_gap(self) -> float:
        seen = self._seen
        is_hopeless = Obstacle.HOPELESS in seen.status.obstacle
        has_just_ended = seen.recorded_at is not None and self._now() - seen.recorded_at < ALONE_AFTER
        if is_hopeless or 0 < seen.misses <= MISSES_TO_BE_SURE or (has_just_ended and self._unanswered):
            return min(self._gap, _GAP_TO_CONFIRM)
        # When Slurm is away, often enough to notice within scheduler-timeout that it is back.
        return min(self._gap, self._scheduler_timeout / 2) if seen.doubt else self._gap

    def _needs_accounting(self, answer: Status | Gone | NoAnswer) -> bool:
        if not isinstance(answer, Status):
            return True
        if answer.state is not JobState.COMPLETING:
            return self._may_be_prolog(answer)
        # sacct knows the outcome during a slow epilog, but also while the job is still dying.
        if self._completing_since is None:
            self._completing_since = self._now()
            if self._gap < 1 and not self._floor:
                return False  # it mostly passes in a blink
        dying = self._seen.record.started and not self._seen.record.ended
        return not dying or self._now() - self._completing_since >= ALONE_AFTER

    def _may_be_prolog(self, status: Status) -> bool:
        return status.state is JobState.CANCELLED and bool(status.nodes) and not self._seen.record.started

    async def _hear(
        self, job: Job, answer: Status | Gone | NoAnswer, row: Status | Gone | NoAnswer | None
    ) -> None:
        """The controller's `answer` says whether the job lives. Accounting's `row` can only end it."""
        seen, before = self._seen, self._seen.status
        self._unanswered = isinstance(answer, NoAnswer)
        if isinstance(answer, NoAnswer):
            if not seen.doubt:
                title = "Slurm gave no usable answer, so it will be asked again:"
                self._console.quote(title, answer.message)
            seen.doubt = answer.message
        elif isinstance(answer, Gone):
            seen.misses, seen.unaccounted = seen.misses + 1, isinstance(row, Gone)
            seen.doubt = "it no longer knows the job."
        else:
            seen.same_reason = seen.same_reason + 1 if answer.reason == seen.status.reason else 1
            seen.status, seen.misses = answer, 0
            seen.doubt = "the job is still COMPLETING." if answer.state is JobState.COMPLETING else ""
            seen.alive_at = seen.alive_at if seen.doubt else self._now()
        if isinstance(row, Status) and row.ended and not self._needs_the_controller(row):
            seen.status = seen.status._replace(cancelled_by=row.cancelled_by) if seen.status.ended else row
        seen.status = seen.status._replace(  # accounting lacks the first, and a requeue clears both
            from_accounting=seen.status.from_accounting and not isinstance(answer, Status),
            preempting=any(each.preempting for each in (before, answer) if isinstance(each, Status)),
            step_out_of_memory=any(
                each.step_out_of_memory for each in (before, answer, row) if isinstance(each, Status)
            ),
        )
        if seen.status.state in NODE_FAILURES or self._may_be_prolog(seen.status):
            seen.status = await self._with_drained(job, seen.status)
        if seen.status.ended:
            seen.final_at, seen.left_the_queue = self._now(), not isinstance(answer, NoAnswer)

    def _needs_the_controller(self, row: Status) -> bool:
        """A job that ends in a preemption's grace time can be TIMEOUT too. Only the controller can tell."""
        seen = self._seen
        is_recent = seen.recorded_at is not None and seen.asked_at - seen.recorded_at < ALONE_AFTER
        return row.state is JobState.TIMEOUT and self._unanswered and seen.record.clean and is_recent

    async def _with_drained(self, job: Job, status: Status) -> Status:
        states = await self._scheduler.node_states(job.cluster)
        out_of_service = (NodeState.DRAINED, NodeState.DOWN)
        return status._replace(
            drained=tuple(node for node in status.nodes if states.get(node) in out_of_service)
        )
