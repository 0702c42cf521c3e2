"""A run: the tasks of one job folder, taken to their result by the process that owns the folder."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..cluster_state.store import Store
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..jobdir.log import Log
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.plan import Plan, Role
from ..model.result import Result
from ..model.scheduler import Scheduler
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..util import signals
from ..util.clock import Clock
from ..util.errors import Interrupted
from ..util.redact import Redactor
from .calls import Calls, persist
from .exclusions import Exclusions
from .gate import Gate
from .holder import Holder
from .keeper import Keeper
from .loop import Loop
from .monitor import Monitor
from .publish import Publisher
from .submit import Submitter
from .task_runner import Admission, TaskRunner
from .verdicts import Referee

T = TypeVar("T")
_READY = judgement(Verdict.SUCCESS, "The nodes are ready.")


class Tasks(NamedTuple):
    """The tasks of one job folder."""

    plan: Plan
    folder: JobFolder
    owner: Owner
    logs: Sequence[Log]
    """One for each task."""
    scheduler: Scheduler


class Run:
    def __init__(
        self,
        tasks: Tasks,
        store: Store,
        env: Mapping[str, str],
        clock: Clock,
        console: Console,
        redactor: Redactor,
        can_submit: bool = True,
        allocation: Tasks | None = None,
    ) -> None:
        """`can_submit` says that `env` is the one that the run began in. `allocation` is a step's."""
        self._folder, self._owner, self._console = tasks.folder, tasks.owner, console
        self._loop = loop = Loop(clock)
        self._calls: list[Calls] = []

        def runners(tasks: Tasks, admission: Admission | None) -> Iterator[TaskRunner]:
            plan, owner, calls = tasks.plan, tasks.owner, Calls(loop, tasks.scheduler)
            self._calls.append(calls)
            gate = Gate(loop, plan.options, store, env, console, redactor)
            publisher = Publisher(plan, store, gate, env.get("GITHUB_REPOSITORY", ""), console, redactor)
            for log in tasks.logs:
                progress = Progress(log.folder)
                exclusions = Exclusions(plan, progress, calls, store, env, console)
                submitter = Submitter(loop, plan, progress, owner, calls, exclusions, env, console)
                monitor = partial(
                    Monitor, loop, plan, progress, log, calls, gate, submitter, exclusions, console
                )
                referee = Referee(loop, plan, progress, log, gate, console, redactor)
                keeper = Keeper(plan, progress, calls, env, console, redactor)
                yield TaskRunner(
                    *(loop, plan, progress, log, owner, calls, admission or gate),
                    *(submitter, monitor, referee, publisher, keeper, console, can_submit),
                )

        self._holder = Holder(next(runners(allocation, None))) if allocation else None
        self._runners = list(runners(tasks, self._holder))
        self._is_allocation = tasks.plan.role is Role.ALLOCATION

    def drive(self) -> Result:
        """Carries the run on from wherever its folder says that it stands."""
        if self._folder.finished:  # what is left is the log that was not shown, and perhaps the evidence
            self._for_each(TaskRunner.complete_evidence)
            return self._folder.result()
        try:
            self._owner.check()
            finals = self._for_each(lambda each: Holder(each).admit() if self._is_allocation else each.run())
            signals.disarm()
            if finals == [None]:  # the allocation's folder gets its result at the release
                return self._runners[0].task.result(_READY)
        except Interrupted:
            signals.disarm()
            finals = [*self._for_each(TaskRunner.cancel)]
            if self._holder:
                self._loop.run(self._holder.cancel())
            return self._finish(finals, patience=0)  # only seconds are left
        except OSError as error:
            signals.disarm()
            self.end_open_jobs()
            reason = f"The job folder was removed or cannot be written: {error}"
            finals = [judgement(Verdict.INFRASTRUCTURE, reason)] * len(self._runners)
        except Exception:
            self._for_each(TaskRunner.abandon)
            raise
        return self._finish(finals)

    def end_open_jobs(self) -> None:
        """This writes no progress, so a process that does not own the folder may call it too."""
        self._for_each(TaskRunner.end_open_job)

    def _finish(self, finals: Sequence[Judgement | None], patience: float = FILESYSTEM_PATIENCE) -> Result:
        """The evidence and the result wait up to `patience` seconds for a filesystem that is away or full."""
        loop, folder, deadline = self._loop, self._folder, self._loop.now() + patience
        self._for_each(lambda runner: runner.finish(deadline))
        for holder in [Holder(self._runners[0])] if self._is_allocation else filter(None, [self._holder]):
            holder.withdraw_steps()
        result = self._runners[0].task.result(finals[0] or CANCELLED)
        try:
            loop.run(persist(loop, folder, lambda: folder.finish(result), deadline - loop.now()))
        except OSError as error:
            self._console.warn(f"Could not write result.json: {error.strerror}.")
        return result

    def _for_each(self, work: Callable[[TaskRunner], Coroutine[Any, Any, T]]) -> list[T]:
        for calls in self._calls:
            calls.forget_questions()
        return self._loop.run(self._loop.gather(map(work, self._runners)))
