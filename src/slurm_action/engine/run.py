"""A run: the tasks of one job folder, taken to their result by the process that owns the folder."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from ..jobdir.folder import FILESYSTEM_PATIENCE
from ..jobdir.log import Log
from ..model.result import Result, combine
from ..model.verdict import CANCELLED, Judgement, Verdict, judgement
from ..model.world import guard
from ..util import signals
from ..util.errors import Interrupted
from . import places
from .all_shards import AllShards
from .calls import persist
from .loop import Loop
from .parts import parts_of
from .placement import Placement
from .task import TaskRunner, runners_of

T = TypeVar("T")
_READY = judgement(Verdict.SUCCESS, "The nodes are ready.")


class _FailedFast(Exception):
    """Its argument is the shard that failed."""


class Run:
    def __init__(self, placement: Placement, logs: Sequence[Log]) -> None:
        self._placement, self._run, self._ended = placement, placement.run, 0
        self._plan, self._folder, self._console = self._run.plan, self._run.folder, self._run.world.console
        self._loop = Loop(self._run.world.clock)
        placement.open(self._loop)
        tasks = parts_of(placement, self._loop, logs)
        self._runners, self._all_shards = runners_of(tasks), AllShards(tasks)
        self._fleet, self._files = tasks[0].fleet, tasks[0].files  # all tasks share these

    def drive(self) -> Result:
        """Carries the run on from wherever its folder says that it stands."""
        if self._folder.finished:  # what is left is the log that was not shown, and perhaps the evidence
            self._for_each(TaskRunner.complete_evidence)
            return self._folder.result()
        try:
            self._run.owner.check()
            if self._plan.shards and self._run.can_submit:
                with guard(self._console, "look for old JUnit reports"):
                    self._all_shards.note_old_reports()
            if self._run.can_submit and self._placement.waits_in_a_queue:
                self._loop.run(places.remove_expired(self._runners[0].parts))
            finals = self._for_each(self._run_task)
            signals.disarm()
            if finals == [None]:  # the job is left running, and its folder gets a result when it is ended
                return self._runners[0].parts.task.result(_READY)
        except _FailedFast as failure:
            signals.disarm()
            why = f"Shard {failure} failed, and fail-fast cancelled the rest."
            finals = [*self._end_each(lambda runner: runner.cancel(why))]
        except Interrupted:
            signals.disarm()
            finals = [*self._end_each(TaskRunner.cancel)]
            self._loop.run(self._placement.cancel())
            return self._finish(finals, was_cancelled=True)
        except OSError as error:
            signals.disarm()
            self._end_each(TaskRunner.end_open_job)
            reason = f"The job folder was removed or cannot be written: {error}"
            finals = [runner.settled or judgement(Verdict.INFRASTRUCTURE, reason) for runner in self._runners]
        except Exception:
            self._end_each(TaskRunner.abandon)
            raise
        return self._finish(finals)

    async def _run_task(self, runner: TaskRunner) -> Judgement | None:
        final = await runner.run()
        if final and self._plan.shards:
            if self._plan.options.fail_fast and final.verdict is not Verdict.SUCCESS:
                raise _FailedFast(runner.parts.folder.shard)
            self._fleet.unfinished -= 1
            self._fleet.has_failed_in_an_outage |= final.verdict is Verdict.OUTAGE
            runner.parts.calls.task_ended()
            await runner.keep_last_attempt()
            self._ended += 1
            runner.parts.console.say(
                f"{final.verdict}. {self._ended:,} of {len(self._runners):,} shards have ended."
            )
        return final

    def end_open_jobs(self) -> None:
        """This writes no progress, so a process that does not own the folder may call it too."""
        self._end_each(TaskRunner.leave_or_end_open_job)

    def end_lingering_jobs(self) -> None:
        """For a run that has its result: Slurm may not have heard its scancel."""
        self._end_each(TaskRunner.end_lingering_jobs)

    def _finish(self, finals: Sequence[Judgement | None], was_cancelled: bool = False) -> Result:
        """The evidence and the result wait for a filesystem that is away or full, but not after a cancel."""
        patience = 0 if was_cancelled else FILESYSTEM_PATIENCE
        loop, folder, deadline = self._loop, self._folder, self._loop.now() + patience
        self._files.note_change()  # for the jobs that were cancelled
        self._end_each(lambda runner: runner.finish(deadline))
        self._placement.close()
        results = [
            runner.parts.task.result(final or CANCELLED) for runner, final in zip(self._runners, finals)
        ]
        result = results[0]
        if self._plan.shards:
            result = combine(dict(zip(self._plan.shards, results)), was_cancelled)
            if self._run.can_submit:
                with guard(self._console, "collect the files that name no shard"):
                    self._all_shards.keep_common_files()
                with guard(self._console, "remember the tests' times"):
                    self._all_shards.remember_times(has_passed=result["verdict"] is Verdict.SUCCESS)
        tasks = [runner.parts.task for runner in self._runners]
        for racer in self._runners[0].parts.racers:
            racer.note_needs(tasks, has_passed=result["verdict"] is Verdict.SUCCESS)
        try:
            loop.run(persist(loop, folder, lambda: folder.finish(result), deadline - loop.now()))
        except OSError as error:
            self._console.warn(f"Could not write result.json: {error.strerror}.")
        return result

    def _end_each(self, work: Callable[[TaskRunner], Coroutine[Any, Any, T]]) -> list[T]:
        """For work that ends every task, in which an array may be cancelled as a whole."""
        self._fleet.is_ending = True
        return self._for_each(work)

    def _for_each(self, work: Callable[[TaskRunner], Coroutine[Any, Any, T]]) -> list[T]:
        return self._loop.run(self._loop.gather(map(work, self._runners)))
