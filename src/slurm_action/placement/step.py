"""A command in a held allocation. If the nodes are gone, the step has them replaced, where it may."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..engine.context import RunContext
from ..engine.gate import Gate
from ..engine.loop import Loop
from ..engine.parts import parts_of
from ..engine.placement import LostNodes
from ..engine.state import GivingUp
from ..engine.task import TaskRunner
from ..jobdir import steps
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..model.hostlist import in_brief
from ..model.task import Attempt, Cause, GivenUp, Task
from ..model.verdict import Judgement, Verdict, judgement
from ..model.world import Position
from . import scripts
from .handover import Handover
from .own_job import Allocation
from .site import OnSite, Site
from .variables import Rank

_COST_THE_NODES = (Verdict.NODE_FAULT, Verdict.PREEMPTED)


class Step(OnSite):
    role_scripts = ("step.sh",)
    odd_names = Rank.ODD_NAME
    waits_in_a_queue = False

    def __init__(self, run: RunContext, site: Site) -> None:
        """`site` is the allocation's."""
        super().__init__(run, site)
        self._held = JobFolder.at(run.plan.options.allocation)
        self.scheduler = Handover(site.scheduler, self._held.task(), run.folder.task())
        self.may_outlive_its_job = not site.ends_processes
        self.tick = 1  # its lease is how a step is cancelled
        self._allocation: Allocation | None = None
        """Only while this step has its turn."""
        self._nodes: TaskRunner
        """It drives the allocation's own task, which only the owner of that folder may."""

    def allocation(self) -> JobFolder:
        return self._held

    @contextlib.contextmanager
    def turn(self, take: Callable[[RunContext], None]) -> Iterator[None]:
        """Steps take turns by owning the allocation's folder."""
        folder, plan = steps.allocation_at(str(self._held.path))
        world = replace(self.run.world, env=folder.kept_environment() or self.run.world.env)
        held = replace(self.run, world=world, plan=plan, folder=folder, owner=Owner(folder.path))
        take(held)
        try:
            held.owner.hold_lease(plan.options.orphan_timeout)
            self._allocation = Allocation(held, self.site)
            yield
        finally:
            held.owner.release()

    def open(self, loop: Loop) -> None:
        if self._allocation:
            steps.adopt(self._held, self.run.folder)
            steps.revoke_unfinished(self._held, but=self.run.folder)
            only_new_attempts = Position(len(self._held.task().progress().attempts) + 1)
            logs = self._allocation.run.logs(lambda _: only_new_attempts, keeps_position=False)
            self._nodes = TaskRunner(*parts_of(self._allocation, loop, logs))

    async def cancel(self) -> None:
        """Nodes that are held stay, for `if: always()` steps, but a queued job goes."""
        if self._allocation and (attempt := self._nodes.parts.task.unjudged) and not attempt.held:
            self._nodes.parts.state.apply(GivingUp(GivenUp(Cause.CANCELLED)))
            await self._nodes.cancel()

    def close(self) -> None:
        if self._allocation:
            self._allocation.close()

    async def admit(self, gate: Gate, task: Task) -> Judgement | LostNodes | None:
        """Returns None when the nodes are ready and free. An outage stops only the queueing for new ones."""
        nodes = self._nodes.parts
        nodes.run.owner.check()
        self.close()
        if nodes.task.unjudged and nodes.attempt.held and await self._nodes.is_still_ready():
            return None
        lost = next((each for each in reversed(nodes.task.attempts) if each.held), None)
        if lost and not (nodes.task.unjudged or nodes.attempt.ends_allocation):
            if obstacle := self._why_not_replace(lost, task):
                return obstacle
            nodes.state.renew_budgets(self.run.plan.id)
        return await self._nodes.run()

    def _why_not_replace(self, lost: Attempt, task: Task) -> Judgement | LostNodes | None:
        found, record = lost.judgement, self._held.task().attempt(lost.number).record()
        assert found
        if found.verdict is Verdict.TIMEOUT or record.self_stop_reason == "spent":
            reason = "The allocation's time is used up, so this step did not run. Raise time on allocate."
            return judgement(Verdict.TIMEOUT, reason)
        ended = f"The allocation, job {lost.job_id}, has ended. {found.reason}"
        if set(record.left_running) - {each.name for each in task.attempts}:
            return judgement(
                Verdict.INFRASTRUCTURE,
                f"{ended} An earlier step had left a process running, which new nodes would lack. "
                "Run the workflow job again.",
            )
        options = self.run.plan.options
        is_free = record.self_stop_reason == "idle" and (options.retries or options.preempt_retries)
        if is_free or any(each.job_id == lost.job_id for each in task.attempts):
            return None  # such an attempt has cost the step its retry
        verdict = found.verdict if found.verdict in _COST_THE_NODES else Verdict.INFRASTRUCTURE
        return LostNodes(lost, judgement(verdict, ended))

    async def before_retry(self, task: Task) -> None:
        """Gives the nodes up if they have failed the step, unless an earlier runner has replaced them."""
        failed, held = task.attempts[-1], self._nodes.parts.task.unjudged
        found = failed.judgement
        if held and held.job_id == failed.job_id and found and found.verdict in _COST_THE_NODES:
            await self._nodes.give_up(
                found._replace(blamed=(), rule=""), failed.state
            )  # the step has blamed them

    def news_of_submission(self, how: str, attempt: Attempt) -> str:
        return ""

    def news_of_start(self, nodes: Sequence[str], waited: float) -> str:
        return f"runs this step on {in_brief(nodes[:1])}."

    def private_folder(self) -> Path:
        return self._held.path

    def add_to_history(self, attempt: Attempt) -> None:
        self.site.add_to_history(self.run, attempt, "step")

    def _settings(self, restarts: int) -> dict[str, object]:
        return {"gpus_were_told": True}  # allocate has said once that Slurm's choice beats the workflow's

    def _work(self, file: Path) -> list[str]:
        return scripts.command(self.run, file, self._held.images)
