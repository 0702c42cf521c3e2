"""A command in a held allocation."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..engine.calls import persist
from ..engine.context import RunContext
from ..engine.gate import Gate
from ..engine.loop import Loop
from ..engine.parts import parts_of
from ..engine.placement import LostNodes
from ..engine.task import TaskRunner, runners_of
from ..evidence import paths
from ..jobdir import steps
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..model.fit import Fit
from ..model.hostlist import in_brief
from ..model.plan import Plan
from ..model.task import Attempt, Cause, Task
from ..model.verdict import Judgement, Party, Verdict, judgement
from ..model.world import Position
from ..util import files
from ..util.errors import Rejected, Unavailable
from . import scripts
from .base import ScriptedPlacement, Site
from .handover import Handover
from .own_job import Allocation
from .variables import Rank


class Step(ScriptedPlacement):
    """If the nodes are gone, it has them replaced, where it may."""

    role_scripts = ("step.sh",)
    odd_names = Rank.ODD_NAME
    waits_in_a_queue = False
    part_of_history = "step"

    def __init__(self, run: RunContext, site: Site) -> None:
        """`site` is the allocation's."""
        super().__init__(run, site)
        self._held = JobFolder.at(run.plan.options.allocation)
        self.scheduler = Handover(site.scheduler, self._held, run.folder.task())
        self.may_outlive_its_job = not site.ends_processes
        self.tick = 1  # its lease is how a step is cancelled
        self._loop: Loop
        self._owner: Owner | None = None
        self._allocations_task: TaskRunner | None = None
        """Both are for the allocation's own folder and task, while this step has its turn."""

    def allocation(self) -> JobFolder:
        return self._held

    def abandoned_steps(self) -> Sequence[JobFolder]:
        own = self.run.folder.path.resolve()
        others = [step for step in steps.unfinished(self._held) if step.path.resolve() != own]
        return steps.abandoned(others, self.run.world.clock)

    def open(self, loop: Loop) -> None:
        self._loop = loop
        if self.run.can_submit and not self.run.folder.finished:
            steps.adopt(self._held, self.run.folder)

    async def take_turn(self) -> None:
        """Steps run side by side. They take turns only to begin, by owning the allocation's folder."""
        if not self.run.can_submit:
            return
        owner, began, has_said = Owner(self._held.path), self._loop.now(), False
        # This step's earlier process may have died in its turn, on another login node.
        take = partial(owner.take, replaced=self.run.owner.predecessors())
        while not await persist(self._loop, self._held, take):
            if not has_said and self._loop.now() - began > 5:
                self.run.world.console.say("Waiting for another step, which is getting the nodes ready.")
                has_said = True
            await self._loop.sleep(0.05)
        self._owner = owner
        folder, plan = steps.allocation_at(str(self._held.path))
        world = replace(self.run.world, env=folder.kept_environment() or self.run.world.env)
        held = replace(self.run, world=world, plan=plan, folder=folder, owner=owner)
        owner.hold_lease(plan.options.orphan_timeout)
        only_new_attempts = Position(len(folder.task().progress().attempts) + 1)
        logs = held.logs(lambda _: only_new_attempts, keeps_position=False)
        self._allocations_task = runners_of(parts_of(Allocation(held, self.site), self._loop, logs))[0]

    def end_turn(self) -> None:
        if self._owner:
            self._owner.release()
        self._owner = self._allocations_task = None

    async def cancel(self) -> None:
        """Nodes that are held stay, for `if: always()` steps, but a queued job goes."""
        runner = self._allocations_task
        if runner and (attempt := runner.parts.task.unjudged) and not attempt.held:
            runner.parts.state.give_up(Cause.CANCELLED)
            await runner.cancel()

    def close(self) -> None:
        with contextlib.suppress(Rejected, Unavailable):
            self._withdraw(self.run.folder.task().progress())

    def _withdraw(self, task: Task) -> None:
        for attempt in task.attempts:
            self._held.withdraw_steps(attempt.name)

    async def admit(self, gate: Gate, task: Task) -> Judgement | LostNodes | None:
        """Returns None when the nodes are ready. An outage stops only the queueing for new ones."""
        runner = self._allocations_task
        assert runner
        its = runner.parts
        its.run.owner.check()
        self._withdraw(task)
        if its.task.unjudged and its.attempt.held and await runner.is_still_ready():
            return None
        lost = next((each for each in reversed(its.task.attempts) if each.held), None)
        if lost and not (its.task.unjudged or its.attempt.ends_allocation):
            if obstacle := self._why_not_replace(lost, task):
                return obstacle
            its.state.renew_budgets(self.run.plan.id)
        return await runner.run()

    def fit(self, attempt: Attempt) -> Fit:
        """The allocation's. Its reason is for `allocate` and `release` to give."""
        with contextlib.suppress(Rejected, Unavailable):
            for held in self._held.task().progress().attempts:
                if held.job_id == attempt.job_id:
                    return Fit(seconds=held.fitted_seconds)
        return Fit()

    def _why_not_replace(self, lost: Attempt, task: Task) -> Judgement | LostNodes | None:
        found, record = lost.judgement, self._held.task().attempt(lost.number).record()
        assert found
        if found.verdict is Verdict.TIMEOUT or (
            record.self_stop_reason == "spent" and not found.outgrew_its_fit
        ):
            reason = (
                "The allocation's time is used up, so this step did not run. Raise time on allocate or enter."
            )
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
        if is_free or found.outgrew_its_fit or any(each.job_id == lost.job_id for each in task.attempts):
            return None  # such an attempt has cost the step its retry
        verdict = found.verdict if found.verdict.meaning.costs_the_nodes else Verdict.INFRASTRUCTURE
        return LostNodes(lost, judgement(verdict, ended))

    async def before_retry(self, task: Task) -> None:
        """Gives the nodes up if they have failed the step, unless another runner has replaced them."""
        failed, found = task.attempts[-1], task.attempts[-1].judgement
        if not (found and found.verdict.meaning.costs_the_nodes):
            return
        await self.take_turn()
        runner = self._allocations_task
        if runner and (held := runner.parts.task.unjudged) and held.job_id == failed.job_id:
            await runner.end_as(found._replace(blamed=(), rule=""), failed.state)  # the step has blamed them
        self.end_turn()

    def news_of_start(self, nodes: Sequence[str], waited: float) -> str:
        return f"runs this step on {in_brief(nodes[:1])}."

    def private_folder(self) -> Path:
        return self._held.path

    def files_of_others(self, attempt: Attempt, changed: Mapping[str, str]) -> Collection[str]:
        """Of two steps that may have written a file, the first to end keeps it. One that fails does too."""
        if not (changed and self._overlapped(attempt)):
            return ()
        marks, found = self._held.path / "kept-files", attempt.judgement
        marks.mkdir(exist_ok=True)
        others, own = [], attempt.name.encode()
        for name, path in changed.items():
            mark = marks / hashlib.sha256(os.fsencode(f"{path} {paths.stamp(path)}")).hexdigest()
            if not files.create(mark, own) and files.peek(mark) != own:
                others.append(name)
        return () if found and found.verdict.meaning.party is Party.CODE else others

    def add_to_history(self, attempt: Attempt) -> None:
        """While steps run side by side, the nodes' time counts for the one that began first."""
        began, taken_until = attempt.started_at or 0, 0.0
        for step, other in steps.attempts_in(self._held, attempt.job_id) if self._overlapped(attempt) else ():
            if other.started_at and other.started_at < began:
                still_runs = not (other.judgement or step.has("cancel"))
                ended = math.inf if still_runs else other.started_at + other.run_seconds
                taken_until = max(taken_until, ended)
        seconds = min(attempt.run_seconds, max(0, began + attempt.run_seconds - taken_until))
        super().add_to_history(replace(attempt, run_seconds=round(seconds, 2)))

    def _overlapped(self, attempt: Attempt) -> bool:
        return self.run.folder.task().attempt(attempt.number).record().overlapped

    def _plan_of_the_job(self) -> Plan:
        return self._held.plan()

    def _settings(self, restarts: int) -> dict[str, object]:
        return {"gpus_were_told": True}  # allocate has said once that Slurm's choice beats the workflow's

    def _work(self, file: Path) -> list[str]:
        return scripts.command(self.run, file, self._held)


class PlainStep(Step):
    """A workflow's own run step."""

    def advice_for_downloads(self) -> str:
        return "if so, keep this step on the runner, with env: {SLURM_ACTION_ALLOCATION: none}."
