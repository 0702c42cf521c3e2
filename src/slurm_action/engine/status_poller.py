"""Asks the scheduler about one job, ever more rarely, and notes the answers in what has been seen."""

from __future__ import annotations

import math

from ..model.scheduler import Job, JobState, Listing, NodeState, Observation, Obstacle, Question
from .end_conditions import ALONE_AFTER, MISSES_TO_BE_SURE, Seen
from .parts import Parts

_FIRST_GAP = 2
_FIRST_GAP_AFTER_NEWS = 0.1
_GAP_TO_CONFIRM = 5
_ROUTINE_GAP = 10
"""From this gap on, the answer that another run on this host got meanwhile will do."""
_LONGEST_GAP = 60


class StatusPoller:
    def __init__(self, parts: Parts, seen: Seen) -> None:
        self._now, self._calls, self._console, self._seen = parts.loop.now, parts.calls, parts.console, seen
        self._floor, self._scheduler_timeout = (
            parts.options.min_query_interval,
            parts.options.scheduler_timeout,
        )
        self._may_chatter = parts.fleet.may_chatter
        self._gap: float = _FIRST_GAP
        self._next = self._now() + max(self._gap, self._floor)
        self._completing_since = math.inf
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

    def ask_soon(self) -> None:
        """One question, as soon as a site's floor allows."""
        self._gap = min(self._gap, _FIRST_GAP)
        self._next = min(self._next, max(self._now(), self._seen.asked_at + self._floor))

    async def ask(self, job: Job) -> None:
        seen, began = self._seen, self._now()
        since = began - seen.asked_at
        is_routine = (
            self._gap >= _ROUTINE_GAP and _ROUTINE_GAP <= since < math.inf and seen.recorded_at is None
        )
        ending_since = self._completing_since if seen.recorded_at is None else seen.recorded_at
        question = Question(
            job,
            lambda: seen.record,
            max_age=since if is_routine else 0,
            is_hasty=self._completing_since == math.inf and self._gap < 1 and not self._floor,
            is_overdue=began - ending_since >= ALONE_AFTER,
        )
        self._next = math.inf  # news that comes meanwhile sets it
        answer = await self._calls.observe(question)
        if seen.record.job not in ("", job.id):
            return  # a twin has taken its place
        seen.asked_at = began
        self._hear(answer)
        if self._gap == _FIRST_GAP:
            self._gap = _ROUTINE_GAP
        self._next = min(self._next, self._now() + max(self._current_gap(), self._floor))
        self._gap = min(self._gap * (2 if self._gap >= _ROUTINE_GAP else 3), _LONGEST_GAP)

    async def ask_why_requeued(self, job: Job) -> None:
        """Slurm requeues a job whose node has failed, and then shows only that it is pending."""
        seen, states = self._seen, await self._calls.ask(lambda it: it.node_states(job.cluster))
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

    def _hear(self, answer: Observation) -> None:
        seen, before, status = self._seen, self._seen.status, answer.status
        self._unanswered = answer.listing is Listing.NO_ANSWER
        if answer.listing is Listing.LISTED:
            seen.same_reason = seen.same_reason + 1 if status.reason == before.reason else 1
            seen.misses, seen.alive_at = 0, seen.alive_at if answer.doubt else self._now()
        elif not self._unanswered:
            seen.misses, seen.is_forgotten = seen.misses + 1, answer.listing is Listing.FORGOTTEN
        elif not seen.doubt and self._may_chatter():
            self._console.quote("Slurm gave no usable answer, so it will be asked again:", answer.doubt)
        seen.doubt = answer.doubt
        seen.status = (status if answer.listing is Listing.LISTED or status.ended else before)._replace(
            preempting=before.preempting or status.preempting,  # a requeue clears these two
            step_out_of_memory=before.step_out_of_memory or status.step_out_of_memory,
            time_limit=status.time_limit or before.time_limit,
            left_its_array=status.left_its_array or (before.left_its_array and seen.misses > 0),
        )
        if status.state is JobState.COMPLETING:
            self._completing_since = min(self._completing_since, self._now())
        if seen.status.ended:
            seen.final_at, seen.left_the_queue = self._now(), not self._unanswered
