"""An allocation and its steps over SSH. They share one login, and one folder on the CI runner."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ...config.workflow import Baseline
from ...jobdir import steps
from ...model.result import Result, read_result, result_of
from ...model.verdict import CANCELLED, Judgement
from ...model.world import guard
from . import orders
from .client import REMOTE, First, OverSsh
from .copy import Remote
from .kept_login import KeptLogin
from .wire import Order


class _WithKeptLogin(OverSsh):
    @cached_property
    def _kept_login(self) -> KeptLogin:
        return KeptLogin(self._first.folder, self._first.plan, self._world.env, self._clock)

    def _order(self, remote: Remote) -> Order:
        return super()._order(remote)._replace(can_submit=self.run.can_submit, wants_folders=True)


class AllocationOverSsh(_WithKeptLogin):
    _unconfirmed = "No login node confirmed the release. The job ends after idle-timeout at the latest."

    def _order(self, remote: Remote) -> Order:
        return super()._order(remote)._replace(wants_files=False)

    def _patience_to_cancel(self) -> tuple[float, float]:
        """No SIGKILL follows a release, so there is time to notice a silent login node."""
        return (45, 2) if "ready" in self._saved else super()._patience_to_cancel()

    def _result(self, instead_of_a_pass: Judgement | None) -> Result:
        """A cancel is its release. With no answer, it has the attempts that it had when it was ready."""
        if self._answer or "ready" not in self._saved:
            return super()._result(None)
        return result_of(CANCELLED, *read_result(self._saved["ready"])["attempts"])

    def _keep(self, result: Result) -> None:
        if self._answer and not self._answer.is_over:  # Its folder gets its result at the release.
            self._saved["ready"] = result
            with guard(self._console, "note that the nodes are ready"):
                self._save()
            return
        if self._answer:  # With no answer, the kept login tries once more.
            self._kept_login.end()
        super()._keep(result)


class StepOverSsh(_WithKeptLogin):
    @cached_property
    def _first(self) -> First:
        folder, plan = steps.allocation_at(self._plan.options.allocation)
        return First(folder, plan, folder.load(REMOTE))

    @cached_property
    def _baseline(self) -> Baseline:
        """Read once, so that a cancellation gets through while this side's filesystem is away."""
        return Baseline(self._first.folder)

    def _certificates_end(self) -> Iterable[str]:
        return ()  # allocate has said it

    def _shares_its_lease_with(self) -> Sequence[Path]:
        return [self._first.folder.path]  # keep_login.sh watches it

    def _order(self, remote: Remote) -> Order:
        plan, env, baseline = self._plan, self._world.env, self._baseline
        for name in plan.options.ssh_env:
            if baseline.holds_key(env.get(name, "")):
                raise orders.must_stay(name)
        order = super()._order(remote)
        order.plan["written"]["allocation"] = orders.job_dir(self._first.plan, remote)
        order.variables["news"] = [*plan.workflow.since_allocate, "PATH"]  # allocate has told of the others
        cancelled = [step for step in steps.unfinished(self._first.folder) if step.has("cancel")]
        return order._replace(abandoned=[orders.job_dir(step.plan(), remote) for step in cancelled])
