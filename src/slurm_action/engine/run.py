"""A run: the tasks of one job folder, taken to their result by the process that owns the folder."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..cluster_state.store import Store
from ..jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from ..jobdir.log import Log
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..model import environment, shards
from ..model.console import Console, ShardConsole, guard
from ..model.plan import Plan, Role
from ..model.result import Result
from ..model.scheduler import Scheduler
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..util import signals
from ..util.clock import Clock
from ..util.errors import Interrupted
from ..util.redact import Redactor
from . import common_files
from .calls import Calls, persist
from .exclusions import Exclusions
from .fleet import Fleet
from .gate import Gate
from .holder import Holder
from .keeper import Keeper
from .loop import Loop
from .submit import Submitter
from .task_runner import Admission, Followers, TaskRunner

T = TypeVar("T")
_QUERY_SPACING = 1
_READY = judgement(Verdict.SUCCESS, "The nodes are ready.")


class Tasks(NamedTuple):
    """The tasks of one job folder."""

    plan: Plan
    folder: JobFolder
    owner: Owner
    logs: Sequence[Log]
    """One for each task."""
    scheduler: Scheduler
    env: Mapping[str, str]
    """The environment that their jobs get."""


class _FailedFast(Exception):
    """Its argument is the shard that failed."""


class Run:
    def __init__(
        self,
        tasks: Tasks,
        store: Store,
        clock: Clock,
        console: Console,
        redactor: Redactor,
        can_submit: bool = True,
        allocation: Tasks | None = None,
        once_submitted: Callable[[], None] = lambda: None,
    ) -> None:
        """`can_submit`: this process has the environment that the run began in. `allocation` is a step's."""
        self._folder, self._owner, self._console = tasks.folder, tasks.owner, console
        self._plan, self._redactor, self._can_submit, self._ended = tasks.plan, redactor, can_submit, 0
        self._env = tasks.env
        self._loop = loop = Loop(clock)
        self._calls: list[Calls] = []

        def runners(tasks: Tasks, admission: Admission | None) -> list[TaskRunner]:
            plan, owner, env, is_sharded = tasks.plan, tasks.owner, tasks.env, len(tasks.logs) > 1
            spacing = _QUERY_SPACING if is_sharded and plan.on_cluster else 0
            calls = Calls(loop, tasks.scheduler, spacing, len(tasks.logs))
            self._calls.append(calls)
            fleet = Fleet(loop, len(tasks.logs), plan.options.max_parallel)
            gate = Gate(loop, plan, store, env, console, redactor, is_sharded)

            def runner(log: Log) -> TaskRunner:
                voice = console if log.folder.shard is None else ShardConsole(console, log.folder.shard)
                progress = Progress(log.folder)
                exclusions = Exclusions(plan, progress, calls, store, fleet, env, voice)
                submitter = Submitter(loop, plan, progress, owner, calls, exclusions, fleet, env, voice)
                keeper = Keeper(plan, progress, calls, env, voice, redactor)

                def followers() -> Followers:
                    from .monitor import Monitor
                    from .publish import Publisher
                    from .verdicts import Referee

                    once_submitted()
                    return Followers(
                        partial(
                            Monitor,
                            loop,
                            plan,
                            progress,
                            log,
                            calls,
                            gate,
                            submitter,
                            exclusions,
                            fleet,
                            voice,
                        ),
                        Referee(loop, plan, progress, log, gate, voice, redactor),
                        Publisher(plan, store, gate, env.get("GITHUB_REPOSITORY", ""), voice, redactor),
                    )

                return TaskRunner(
                    *(loop, plan, progress, log, owner, calls, fleet, admission or gate),
                    *(submitter, followers, keeper, voice, can_submit),
                )

            return [runner(log) for log in tasks.logs]

        self._holder = Holder(runners(allocation, None)[0], tasks.plan) if allocation else None
        self._runners = runners(tasks, self._holder)
        self._is_allocation = tasks.plan.role is Role.ALLOCATION

    def drive(self) -> Result:
        """Carries the run on from wherever its folder says that it stands."""
        if self._folder.finished:  # what is left is the log that was not shown, and perhaps the evidence
            self._for_each(TaskRunner.complete_evidence)
            return self._folder.result()
        try:
            self._owner.check()
            if self._plan.shards and self._can_submit:
                with guard(self._console, "look for old JUnit reports"):
                    common_files.note_old_reports(self._plan, self._folder)
            finals = self._for_each(self._run_task)
            signals.disarm()
            if finals == [None]:  # the allocation's folder gets its result at the release
                return self._runners[0].task.result(_READY)
        except _FailedFast as failure:
            signals.disarm()
            why = f"Shard {failure} failed, and fail-fast cancelled the rest."
            finals = [*self._for_each(lambda runner: runner.cancel(why))]
        except Interrupted:
            signals.disarm()
            finals = [*self._for_each(TaskRunner.cancel)]
            if self._holder:
                self._loop.run(self._holder.cancel())
            return self._finish(finals, was_cancelled=True)
        except OSError as error:
            signals.disarm()
            self.end_open_jobs()
            reason = f"The job folder was removed or cannot be written: {error}"
            finals = [runner.settled or judgement(Verdict.INFRASTRUCTURE, reason) for runner in self._runners]
        except Exception:
            self._for_each(TaskRunner.abandon)
            raise
        return self._finish(finals)

    async def _run_task(self, runner: TaskRunner) -> Judgement | None:
        if self._is_allocation:
            env = environment.for_job(self._env, self._plan.on_cluster, self._plan.workflow.names)
            if self._can_submit:
                await persist(self._loop, self._folder, lambda: self._folder.keep_environment(env))
            return await Holder(runner, self._plan).make_ready()
        final = await runner.run()
        if final and self._plan.shards:
            if self._plan.options.fail_fast and final.verdict is not Verdict.SUCCESS:
                raise _FailedFast(runner.progress.folder.shard)
            runner.scheduler.task_ended()
            await runner.keep_last_attempt()
            self._ended += 1
            runner.console.say(
                f"{final.verdict}. {self._ended:,} of {len(self._runners):,} shards have ended."
            )
        return final

    def end_open_jobs(self) -> None:
        """This writes no progress, so a process that does not own the folder may call it too."""
        self._for_each(TaskRunner.end_open_job)

    def end_lingering_jobs(self) -> None:
        """For a run that has its result: Slurm may not have heard its scancel."""
        self._for_each(TaskRunner.end_lingering_jobs)

    def _finish(self, finals: Sequence[Judgement | None], was_cancelled: bool = False) -> Result:
        """The evidence and the result wait for a filesystem that is away or full, but not after a cancel."""
        patience = 0 if was_cancelled else FILESYSTEM_PATIENCE
        loop, folder, deadline = self._loop, self._folder, self._loop.now() + patience
        self._for_each(lambda runner: runner.finish(deadline))
        for holder in (
            [Holder(self._runners[0], self._plan)] if self._is_allocation else filter(None, [self._holder])
        ):
            holder.withdraw_steps()
        results = [runner.task.result(final or CANCELLED) for runner, final in zip(self._runners, finals)]
        result = results[0]
        if self._plan.shards:
            result = shards.combine(dict(zip(self._plan.shards, results)), was_cancelled)
            if self._can_submit:
                with guard(self._console, "collect the files that name no shard"):
                    common_files.collect(self._plan, folder, self._redactor)
        try:
            loop.run(persist(loop, folder, lambda: folder.finish(result), deadline - loop.now()))
        except OSError as error:
            self._console.warn(f"Could not write result.json: {error.strerror}.")
        return result

    def _for_each(self, work: Callable[[TaskRunner], Coroutine[Any, Any, T]]) -> list[T]:
        for calls in self._calls:
            calls.forget_questions()
        return self._loop.run(self._loop.gather(map(work, self._runners)))
