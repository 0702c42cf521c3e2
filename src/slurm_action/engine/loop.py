"""One thread that takes turns between coroutines, so that any number of tasks can be followed at once.

asyncio cannot run on the tests' fake clock. And here a signal is simply an exception that leaves `run`,
where every coroutine is dropped as it stands.
"""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from ..util.clock import Clock

T = TypeVar("T")


class Future(Generic[T]):
    """A value or an error that a coroutine can await."""

    def __init__(self) -> None:
        self.done = False
        self._value: T
        self.error: Exception | None = None
        self._waiters: list[Callable[[], object]] = []

    def finish(self, value: T) -> None:
        if not self.done:
            self._value = value
            self._wake()

    def fail(self, error: Exception) -> None:
        self.error = error
        self._wake()

    def _wake(self) -> None:
        self.done = True
        while self._waiters:
            self._waiters.pop(0)()

    def when_done(self, waiter: Callable[[], object]) -> None:
        self._waiters.append(waiter)
        if self.done:
            self._wake()

    def result(self) -> T:
        if self.error:
            raise self.error
        return self._value

    def __await__(self) -> Generator[Future[T], None, T]:
        if not self.done:
            yield self
        return self.result()


class Loop:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.now, self.time = clock.monotonic, clock.time
        self._ready: deque[Callable[[], None]] = deque()
        self._calls: deque[Callable[[], None]] = deque()
        self._timers: list[tuple[float, int, Future[None]]] = []
        self._order = itertools.count()
        self._started: set[Coroutine[Any, Any, Any]] = set()
        self.on_stop: list[Callable[[], None]] = []

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Runs until `main` ends. What it has started and not awaited is dropped."""
        outcome = self.start(main)
        try:
            while True:
                self.step()
                if outcome.done:
                    return outcome.result()
                if self._calls:
                    self._calls.popleft()()
                else:
                    self._sleep_until_a_timer()
        finally:
            for queue in (self._ready, self._calls, self._timers):
                queue.clear()
            while self._started:
                self._started.pop().close()
            for forget in self.on_stop:
                forget()

    def step(self) -> None:
        """Gives a turn to each coroutine that is due. A long `call` should have this called meanwhile."""
        now = self.now()
        while self._timers and self._timers[0][0] <= now:
            heapq.heappop(self._timers)[2].finish(None)
        while self._ready:
            self._ready.popleft()()

    def _sleep_until_a_timer(self) -> None:
        while self._timers[0][2].done:
            heapq.heappop(self._timers)
        if (seconds := self._timers[0][0] - self.now()) > 0:
            self._clock.sleep(seconds)

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        outcome: Future[T] = Future()

        def resume() -> None:
            try:
                awaited = coroutine.send(None)
            except StopIteration as end:
                self._started.discard(coroutine)
                outcome.finish(end.value)
            except Exception as error:
                self._started.discard(coroutine)
                outcome.fail(error)
            else:
                awaited.when_done(lambda: self._ready.append(resume))

        self._started.add(coroutine)
        self._ready.append(resume)
        return outcome

    async def gather(self, coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Runs them side by side. The first error is raised at once."""
        futures = [self.start(each) for each in coroutines]
        left, outcome = set(futures), Future[None]()

        def note(future: Future[T]) -> None:
            left.remove(future)
            if future.error and not outcome.done:
                outcome.fail(future.error)
            elif not left:
                outcome.finish(None)

        for future in futures:
            future.when_done(partial(note, future))
        await outcome
        return [future.result() for future in futures]

    def sleep(self, seconds: float) -> Future[None]:
        """Finishing the future ends the sleep early."""
        timer: Future[None] = Future()
        heapq.heappush(self._timers, (self.now() + seconds, next(self._order), timer))
        return timer

    async def wait(self, future: Future[Any], seconds: float) -> bool:
        """Waits for a future, but no longer than this. True if it is done."""
        timer = self.sleep(seconds)
        future.when_done(lambda: timer.finish(None))
        await timer
        return future.done

    def call(self, work: Callable[[], T]) -> Future[T]:
        """For work that blocks, such as one of Slurm's commands. Such calls are made one at a time."""
        outcome: Future[T] = Future()

        def make_call() -> None:
            try:
                outcome.finish(work())
            except Exception as error:
                outcome.fail(error)

        self._calls.append(make_call)
        return outcome
