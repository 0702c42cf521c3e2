"""Pure: what the monitor has seen so far, and when it has seen enough."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..job.record import Record
from ..scheduler import Status, reasons
from ..verdict import Cause

ALONE_AFTER = 120
"""Seconds that an ended record waits for a final state."""
_VANISHED_AFTER = 15


@dataclass(repr=False, eq=False)
class Seen:
    """Moments are on the runner's monotonic clock."""

    submitted_at: float
    alive_at: float
    """The last sign of life: a row that said so, a beat of the pulse, or output."""
    record: Record
    status: Status
    """The last answer that had a row, or one with no state."""
    recorded_at: float | None = None
    """When the record's end appeared."""
    final_at: float | None = None
    """When a final state arrived."""
    misses: int = 0
    """How many times in a row the controller has not known the job."""
    unaccounted: bool = False
    same_reason: int = 0
    doubt: str = ""
    """Why the last answer says nothing of whether the job lives. Empty if it does."""
    asked_at: float = -math.inf
    """When the last answered question was put."""
    left_the_queue: bool = False
    """The controller itself has confirmed the end, so there is nothing to cancel."""

    def forget_answers(self) -> None:
        self.status, self.final_at, self.misses, self.left_the_queue = Status(""), None, 0, False


@dataclass(frozen=True, repr=False, eq=False)
class Patience:
    lag: float
    scheduler: float
    queue: float
    """Zero for no limit."""


def conclusion(seen: Seen, now: float, patience: Patience) -> Cause | None:
    record, status = seen.record, seen.status
    requeued = record.requeued or (record.started and status.restarts > record.restarts)
    if requeued and status.state != "CANCELLED":
        return Cause.REQUEUED
    if seen.final_at is not None:
        late = not record.ended and _record_is_due(record, status) and now - seen.final_at < patience.lag
        return None if late else Cause.ENDED
    if seen.recorded_at is not None:
        # Accounting may be a moment behind, which matters unless the record is clean.
        misses_needed = 1 if record.clean else 3
        forgotten = seen.asked_at >= seen.recorded_at and seen.unaccounted and seen.misses >= misses_needed
        if forgotten or seen.asked_at >= seen.recorded_at + ALONE_AFTER:
            return Cause.RECORD_ALONE if record.clean else Cause.UNKNOWN
        return None
    if seen.misses > 1:
        limit = patience.lag if record.started or status.state == "RUNNING" else _VANISHED_AFTER
        return Cause.UNKNOWN if now - seen.alive_at >= limit else None
    if seen.doubt and now - seen.alive_at >= patience.scheduler:
        return Cause.UNKNOWN
    return None if record.started else _while_queued(seen, now, patience)


def _while_queued(seen: Seen, now: float, patience: Patience) -> Cause | None:
    status = seen.status
    if status.state == "PENDING":
        if status.restarts or reasons.is_failed_launch(status.reason):
            return Cause.FAILED_LAUNCH
        if seen.same_reason > 1 and reasons.is_hopeless(status):
            return Cause.HOPELESS
    return Cause.QUEUE_TIMEOUT if patience.queue and now - seen.submitted_at >= patience.queue else None


def _record_is_due(record: Record, status: Status) -> bool:
    """Would the wrapper have written more than can be seen? Then the filesystem lags."""
    if status.state in ("NODE_FAIL", "BOOT_FAIL"):
        return False
    if status.state in ("COMPLETED", "FAILED"):
        return not (record.started and status.signal)
    return not record.signal and status.signal != 9


def given_a_claim(cause: Cause | None, seen: Seen, now: float, patience: Patience) -> Cause | None:
    """Corrects a conclusion for a job that has begun, though its record does not show that yet."""
    if cause in (Cause.QUEUE_TIMEOUT, Cause.HOPELESS):
        return None
    if cause is Cause.UNKNOWN and now - seen.alive_at < patience.lag:
        return None
    return Cause.REQUEUED if cause is Cause.FAILED_LAUNCH else cause


def explanation(cause: Cause, seen: Seen) -> str:
    if cause in (Cause.HOPELESS, Cause.QUEUE_TIMEOUT):
        return reasons.explain(seen.status.reason)
    return seen.doubt if seen.final_at is None else ""


def poll_gap(quiet_for: float) -> float:
    """Seconds between looks at the log and the record."""
    return 0.1 if quiet_for < 10 else 0.2 if quiet_for < 60 else 1
