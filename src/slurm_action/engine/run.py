"""A run: the tasks of one job folder, taken to their result by the process that owns the folder."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ..cluster_state.store import Store
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..jobdir.log import Log
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.plan import Plan
from ..model.result import Result
from ..model.scheduler import Scheduler
from ..model.verdict import Judgement, Verdict, judgement
from ..util import signals
from ..util.clock import Clock
from ..util.errors import Interrupted
from ..util.redact import Redactor
from .calls import Calls, persist
from .exclusions import Exclusions
from .gate import Gate
from .keeper import Keeper
from .loop import Loop
from .monitor import Monitor
from .publish import Publisher
from .submit import Submitter
from .task_runner import TaskRunner
from .verdicts import Referee

T = TypeVar("T")


class Run:
    def __init__(
        self,
        plan: Plan,
        folder: JobFolder,
        owner: Owner,
        logs: Sequence[Log],
        scheduler: Scheduler,
        store: Store,
        env: Mapping[str, str],
        clock: Clock,
        console: Console,
        redactor: Redactor,
        can_submit: bool = True,
    ) -> None:
        """There is a log for each task. `can_submit` says that `env` is the one that the run began in."""
        self._folder, self._owner, self._console = folder, owner, console
        self._loop = loop = Loop(clock)
        self._calls = calls = Calls(loop, scheduler)
        gate = Gate(loop, plan.options, store, env, console, redactor)
        publisher = Publisher(plan, store, gate, env.get("GITHUB_REPOSITORY", ""), console, redactor)

        def runner(log: Log) -> TaskRunner:
            progress = Progress(log.folder)
            exclusions = Exclusions(plan, progress, calls, store, env, console)
            submitter = Submitter(loop, plan, progress, owner, calls, exclusions, env, console)
            monitor = partial(Monitor, loop, plan, progress, log, calls, gate, submitter, exclusions, console)
            referee = Referee(loop, plan, progress, log, gate, console, redactor)
            keeper = Keeper(plan, progress, calls, env, console, redactor)
            return TaskRunner(
                *(loop, plan, progress, log, owner, calls, gate),
                *(submitter, monitor, referee, publisher, keeper, console, can_submit),
            )

        self._runners = [runner(log) for log in logs]

    def drive(self) -> Result:
        """Carries the run on from wherever its folder says that it stands."""
        if self._folder.finished:  # what is left is the log that was not shown, and perhaps the evidence
            self._for_each(TaskRunner.complete_evidence)
            return self._folder.result()
        try:
            self._owner.check()
            finals = self._for_each(TaskRunner.run)
            signals.disarm()
        except Interrupted:
            signals.disarm()
            return self._finish(self._for_each(TaskRunner.cancel), patience=0)  # only seconds are left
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

    def _finish(self, finals: Sequence[Judgement], patience: float = FILESYSTEM_PATIENCE) -> Result:
        """The evidence and the result wait up to `patience` seconds for a filesystem that is away or full."""
        loop, folder, deadline = self._loop, self._folder, self._loop.now() + patience
        self._for_each(lambda runner: runner.finish(deadline))
        result = self._runners[0].task.result(finals[0])
        try:
            loop.run(persist(loop, folder, lambda: folder.finish(result), deadline - loop.now()))
        except OSError as error:
            self._console.warn(f"Could not write result.json: {error.strerror}.")
        return result

    def _for_each(self, work: Callable[[TaskRunner], Coroutine[Any, Any, T]]) -> list[T]:
        self._calls.forget_questions()
        return self._loop.run(self._loop.gather(map(work, self._runners)))
