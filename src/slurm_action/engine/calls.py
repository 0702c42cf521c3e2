"""The scheduler and the job folder as coroutines see them: a wait for either holds up no other task."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..model.scheduler import Job, Named, Observation, Question, Scheduler
from ..util.clock import Clock
from .loop import Future, Loop

Item = TypeVar("Item")
T = TypeVar("T")
PATIENT = 30
"""Seconds that a cancellation may take."""
HURRIED = 2.5  # twice over, it still fits the 7.5 s that GitHub gives a cancelled step


class Calls:
    """Questions about jobs that are put at the same moment share one command, and so do cancellations."""

    def __init__(self, loop: Loop, scheduler: Scheduler, unfinished: Callable[[], int] = lambda: 1) -> None:
        """After a query, questions gather for the scheduler's `query_gap`, or until each task has one."""
        self._loop, self._scheduler = loop, scheduler
        scheduler.meanwhile = loop.step
        self._urgent = _Batch(loop, scheduler.observe, scheduler.query_gap, unfinished)
        self._routine = _Batch(loop, scheduler.observe)
        self._by_id = _Batch(loop, _for_all(scheduler.cancel))
        self._by_name = _Batch(loop, _for_all(scheduler.cancel_named))

    async def ask(self, call: Callable[[Scheduler], T]) -> T:
        """For a call that shares its command with no other."""
        return await self._loop.call(lambda: call(self._scheduler))

    async def observe(self, question: Question) -> Observation:
        return await (self._routine if question.max_age else self._urgent).ask(question)

    async def cancel(self, job: Job, timeout: float) -> bool:
        return await self._by_id.ask((job, timeout))

    async def cancel_named(self, job: Named, timeout: float) -> bool:
        return await self._by_name.ask((job, timeout))

    def task_ended(self) -> None:
        self._urgent.send_if_full()


@dataclass
class _Batch(Generic[Item, T]):
    _loop: Loop
    _answer_all: Callable[[Sequence[Item]], Sequence[T]]
    _spacing: float = 0
    _full_at: Callable[[], float] = lambda: math.inf

    def __post_init__(self) -> None:
        self._not_before = -math.inf
        self._full: Future[None] = Future()
        self._waiting: tuple[list[Item], Future[Sequence[T]]] | None = None
        self._loop.on_stop.append(self._forget)

    async def ask(self, item: Item) -> T:
        if self._waiting is None:
            self._full = Future()
            self._waiting = [], self._loop.start(self._send_when_due())
        items, answers = self._waiting
        items.append(item)
        index = len(items) - 1
        self.send_if_full()
        return (await answers)[index]

    def send_if_full(self) -> None:
        if self._waiting and len(self._waiting[0]) >= self._full_at():
            self._full.finish(None)

    async def _send_when_due(self) -> Sequence[T]:
        if self._not_before > self._loop.now():
            await self._loop.wait(self._full, self._not_before - self._loop.now())
        return await self._loop.call(self._send)

    def _send(self) -> Sequence[T]:
        assert self._waiting
        items, self._waiting = self._waiting[0], None
        self._not_before = self._loop.now() + self._spacing
        return self._answer_all(items)

    def _forget(self) -> None:
        """The loop has dropped the coroutines that were waiting for answers."""
        self._waiting = None


def _for_all(
    cancel: Callable[[Sequence[Item], float], bool],
) -> Callable[[Sequence[tuple[Item, float]]], list[bool]]:
    def answer_all(orders: Sequence[tuple[Item, float]]) -> list[bool]:
        return [cancel([item for item, _ in orders], min(timeout for _, timeout in orders))] * len(orders)

    return answer_all


async def persist(
    loop: Loop, folder: JobFolder, write: Callable[[], T], seconds: float = FILESYSTEM_PATIENCE
) -> T:
    """Tries a write again and again while the filesystem is away or full.

    An NFS export that is away says "Permission denied" too, but to reads as well. So a denial is
    final only if the folder could be read both before and after it.
    """
    deadline, was_readable = loop.now() + seconds, False
    while True:
        try:
            return write()
        except OSError as error:
            folder.raise_if_removed()
            is_denied = isinstance(error, PermissionError) and folder.is_readable()
            is_final = (is_denied and was_readable) or isinstance(error, IsADirectoryError)
            if is_final or loop.now() >= deadline:
                raise
            was_readable = is_denied
        await loop.sleep(1)


def persist_now(
    clock: Clock, folder: JobFolder, write: Callable[[], T], seconds: float = FILESYSTEM_PATIENCE
) -> T:
    """`persist`, for a caller that is no coroutine."""
    loop = Loop(clock)
    return loop.run(persist(loop, folder, write, seconds))
