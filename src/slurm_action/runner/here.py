"""The engine runs in this process."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..cluster_state.sweep import sweep
from ..engine.context import RunContext
from ..engine.run import Run
from ..jobdir.log import Log, all_shown
from ..jobdir.shared_secrets import SharedSecrets
from ..model.result import Result
from .base import Runner, take


class Here(Runner):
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
    """For a CI runner at the other end of SSH, which has waited for the step's turn already."""

    def _shared_secrets(self) -> SharedSecrets:
        """The cluster's RUNNER_TEMP outlasts the workflow job, so no secret is kept there."""
        return SharedSecrets(self.placement.allocation(), {})

    def _take_turn(self, shared: RunContext) -> None:
        take_over(shared)


def take_over(run: RunContext) -> None:
    """On a login node. Only one CI runner knows this folder, so the last owner has lost its connection."""
    clock = run.world.clock
    deadline = clock.monotonic() + 1
    while not take(run, force=clock.monotonic() >= deadline):
        clock.sleep(0.1)
