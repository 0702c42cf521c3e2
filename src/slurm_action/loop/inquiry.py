"""Asks the scheduler about one job, ever more rarely, and notes the answers in what has been seen."""

from __future__ import annotations

import math
from dataclasses import replace

from ..context import Context
from ..scheduler import Gone, Job, Meanwhile, NoAnswer, Status, reasons
from .watch import ALONE_AFTER, MISSES_TO_BE_SURE, Seen

_FIRST_GAP = 2
_FIRST_GAP_AFTER_NEWS = 0.1
_GAP_TO_CONFIRM = 5
_LONGEST_GAP = 60


class Inquiry:
    def __init__(self, run: Context, seen: Seen) -> None:
        self._run, self._seen, self._now = run, seen, run.clock.monotonic
        self._floor = run.options.min_query_interval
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

    def ask(self, job: Job, meanwhile: Meanwhile) -> None:
        seen, scheduler, began = self._seen, self._run.scheduler, self._now()
        self._next = math.inf  # news that comes meanwhile sets it
        answer = scheduler.status(job, meanwhile)
        row = scheduler.account(job, meanwhile) if self._needs_accounting(answer) else None
        if seen.record.job not in ("", job.id):
            return  # a twin has taken its place
        seen.asked_at = began
        self._hear(answer, row)
        self._next = min(self._next, self._now() + max(self._current_gap(), self._floor))
        self._gap = min(self._gap * 3, _LONGEST_GAP)

    def ask_why_requeued(self) -> None:
        """Slurm requeues a job whose node has failed, and then shows only that it is pending."""
        seen, states = self._seen, self._run.scheduler.node_states()
        down = tuple(node for node in seen.record.nodes if states.get(node, "").startswith("down"))
        state = "NODE_FAIL" if down else "PREEMPTED" if seen.status.preempting else "REQUEUED"
        seen.status = replace(seen.status, state=state, nodes=seen.record.nodes, drained=down)

    def _current_gap(self) -> float:
        seen = self._seen
        is_hopeless = reasons.is_queued(seen.status.state) and reasons.is_hopeless(seen.status)
        has_just_ended = seen.recorded_at is not None and self._now() - seen.recorded_at < ALONE_AFTER
        if is_hopeless or 0 < seen.misses <= MISSES_TO_BE_SURE or (has_just_ended and self._unanswered):
            return min(self._gap, _GAP_TO_CONFIRM)
        # When Slurm is away, often enough to notice within scheduler-timeout that it is back.
        return min(self._gap, self._run.options.scheduler_timeout / 2) if seen.doubt else self._gap

    def _needs_accounting(self, answer: Status | Gone | NoAnswer) -> bool:
        if not isinstance(answer, Status):
            return True
        if answer.state != "COMPLETING":
            return self._may_be_prolog(answer)
        # sacct knows the outcome during a slow epilog, but also while the job is still dying.
        if self._completing_since is None:
            self._completing_since = self._now()
            if self._gap < 1 and not self._floor:
                return False  # it mostly passes in a blink
        dying = self._seen.record.started and not self._seen.record.ended
        return not dying or self._now() - self._completing_since >= ALONE_AFTER

    def _may_be_prolog(self, status: Status) -> bool:
        return status.state == "CANCELLED" and bool(status.nodes) and not self._seen.record.started

    def _hear(self, answer: Status | Gone | NoAnswer, row: Status | Gone | NoAnswer | None) -> None:
        """The controller's `answer` says whether the job lives. Accounting's `row` can only end it."""
        seen, before = self._seen, self._seen.status
        self._unanswered = isinstance(answer, NoAnswer)
        if isinstance(answer, NoAnswer):
            if not seen.doubt:
                title = "Slurm gave no usable answer, so it will be asked again:"
                self._run.console.quote(title, answer.words)
            seen.doubt = answer.words
        elif isinstance(answer, Gone):
            seen.misses, seen.unaccounted = seen.misses + 1, isinstance(row, Gone)
            seen.doubt = "it no longer knows the job."
        else:
            seen.same_reason = seen.same_reason + 1 if answer.reason == seen.status.reason else 1
            seen.status, seen.misses = answer, 0
            seen.doubt = "the job is still COMPLETING." if answer.state == "COMPLETING" else ""
            seen.alive_at = seen.alive_at if seen.doubt else self._now()
        if isinstance(row, Status) and row.ended:
            seen.status = replace(seen.status, cancelled_by=row.cancelled_by) if seen.status.ended else row
        seen.status = replace(  # accounting lacks the first, and a requeue clears both
            seen.status,
            from_accounting=seen.status.from_accounting and not isinstance(answer, Status),
            preempting=any(each.preempting for each in (before, answer) if isinstance(each, Status)),
            step_out_of_memory=any(
                each.step_out_of_memory for each in (before, answer, row) if isinstance(each, Status)
            ),
        )
        if seen.status.state in ("NODE_FAIL", "BOOT_FAIL") or self._may_be_prolog(seen.status):
            seen.status = self._with_drained(seen.status)
        if seen.status.ended:
            seen.final_at, seen.left_the_queue = self._now(), not isinstance(answer, NoAnswer)

    def _with_drained(self, status: Status) -> Status:
        states = self._run.scheduler.node_states()
        drained = tuple(node for node in status.nodes if states.get(node, "").startswith(("drain", "down")))
        return replace(status, drained=drained)
