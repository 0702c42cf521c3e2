"""A runner owns the job folder, shares the run's secrets, and cancels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from ..cluster_state.sweep import sweep
from ..engine.calls import persist_now
from ..engine.context import RunContext
from ..engine.placement import Placement
from ..engine.run import Run
from ..jobdir import steps
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, all_shown
from ..jobdir.shared_secrets import SharedSecrets, secrets_of
from ..model import environment
from ..model.result import Result
from ..model.verdict import Verdict
from ..util import signals
from ..util.errors import Unavailable

T = TypeVar("T")


class Runner(ABC):
    def __init__(self, placement: Placement) -> None:
        self.placement, self.run = placement, placement.run
        self._world, self._plan, self._folder = self.run.world, self.run.plan, self.run.folder

    def drive(self, logs: Sequence[Log]) -> Result:
        """Takes a run that this process owns to its result."""
        run, redactor = self.run, self._world.redactor
        try:
            if not self._folder.finished:
                run.owner.hold_lease(self._plan.options.orphan_timeout, *self._shares_its_lease_with())
            if not run.can_submit:
                return self._noting_the_winner(self._drive(logs))
            secrets, env = self._shared_secrets(), environment.for_job(self._world.env)  # so, without ssh-key
            for value in secrets_of(self._plan, env):
                redactor.add(value)
            own = [] if self._folder.finished else secrets_of(self._plan, self._reaching_the_job(env))
            write_patiently(run, lambda: secrets.join(redactor, own))
            if not self._folder.finished:
                self._end_abandoned_steps()
            return self._noting_the_winner(self._drive(logs))
        finally:
            signals.disarm()
            self.placement.end_turn()
            run.owner.release()

    def _noting_the_winner(self, result: Result) -> Result:
        """An allocation's steps, and nodes that replace lost ones, have only the winning profile's plan."""
        if self._plan.rivals and result["verdict"] is Verdict.SUCCESS and self.placement.readiness():
            racers = {plan.profile: plan for plan in self._plan.racers}
            winner = racers[result["attempts"][-1]["profile"]]
            write_patiently(self.run, lambda: self._folder.save_plan(winner))
        return result

    def cancel(self) -> None:
        """Ends the jobs at once. The run's owner gives the verdict, or this process if there is none."""
        if self._folder.finished:  # an earlier cancel may not have been heard
            self._end_lingering_jobs()
            return
        for step in steps.unfinished(self._folder):
            steps.cancel(step)
        try:
            self._order_the_end()
        except OSError as error:
            raise _cannot_write(self._folder, error) from None
        clock = self._world.clock
        deadline = clock.monotonic() + 10
        while not self._folder.finished and clock.monotonic() < deadline:
            if take(self.run):
                self.drive(self.run.logs(all_shown))
            clock.sleep(0 if self._folder.finished else 0.1)
        while steps.running(self._folder, clock) and clock.monotonic() < deadline + 10:
            clock.sleep(0.1)  # for the verdicts of those that have just been cancelled

    def may_still_run(self) -> bool:
        """True of a run that got its result with no word from the cluster."""
        return False

    def tidy(self) -> None:
        """Housekeeping, once the run has been reported."""

    def give_notices(self) -> None:
        """For the start of a new run."""
        for notice in self._notices():
            self._world.console.notice(notice)

    @abstractmethod
    def _notices(self) -> Iterable[str]: ...

    @abstractmethod
    def _drive(self, logs: Sequence[Log]) -> Result: ...

    @abstractmethod
    def _order_the_end(self) -> None:
        """Ends the jobs even if the folder cannot be written, as over quota, and then raises that error."""

    @abstractmethod
    def _end_lingering_jobs(self) -> None: ...

    def _shared_secrets(self) -> SharedSecrets:
        return SharedSecrets(self.placement.allocation(), self._world.env)

    def _reaching_the_job(self, env: dict[str, str]) -> dict[str, str]:
        """Only the secrets of these variables are written down for later steps."""
        return env

    def _shares_its_lease_with(self) -> Sequence[Path]:
        return ()

    def _end_abandoned_steps(self) -> None:
        for step in self.placement.abandoned_steps():
            steps.cancel(step)


def take(run: RunContext, force: bool = False) -> bool:
    try:
        return run.owner.take(force)
    except OSError as error:
        raise _cannot_write(run.folder, error) from None


def write_patiently(run: RunContext, write: Callable[[], T]) -> T:
    """Waits for a filesystem that is full or away, as the job does."""
    try:
        return persist_now(run.world.clock, run.folder, write)
    except OSError as error:
        raise _cannot_write(run.folder, error) from None


def _cannot_write(folder: JobFolder, error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write to {folder.path}: {error.strerror}. Check its owner and your quota.")


class Here(Runner):
    """The engine runs in this process."""

    def _notices(self) -> Iterable[str]:
        return self.placement.notices()

    def tidy(self) -> None:
        sweep(self.run.store)

    def _drive(self, logs: Sequence[Log]) -> Result:
        return Run(self.placement, logs).drive()

    def _order_the_end(self) -> None:
        try:
            self._folder.ask_to_cancel()
        finally:
            Run(self.placement, self.run.logs(all_shown)).end_open_jobs()

    def _end_lingering_jobs(self) -> None:
        Run(self.placement, self.run.logs(all_shown)).end_lingering_jobs()


class OnLoginNode(Here):
    """For a CI runner at the other end of SSH."""

    def _shared_secrets(self) -> SharedSecrets:
        """The cluster's RUNNER_TEMP outlasts the workflow job, so no secret is kept there."""
        return SharedSecrets(self.placement.allocation(), {})

    def _end_abandoned_steps(self) -> None:
        """The order names them. A step that has no process here may only be connecting again."""


def take_over(run: RunContext) -> None:
    """On a login node. Only one CI runner knows this folder, so the last owner has lost its connection."""
    clock = run.world.clock
    deadline = clock.monotonic() + 1
    while not take(run, force=clock.monotonic() >= deadline):
        clock.sleep(0.1)
