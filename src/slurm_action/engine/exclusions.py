"""The nodes that a job stays away from. Avoiding bad nodes must never make the job impossible."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from ..cluster_state import quarantine
from ..model.hostlist import in_brief
from ..model.scheduler import Job, Obstacle, Scheduler, Status, Submission
from .parts import Parts
from .state import Avoiding

T = TypeVar("T")


class Exclusions:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._fleet = parts, parts.fleet
        self._heard_of: set[str] = set()

    def wanted(self) -> list[str]:
        """Every node that this run or the quarantine has found bad."""
        faults, shared = self._bad_nodes()
        self._heard_of = set(self._fleet.bad_nodes)
        return sorted({*chain(*faults), *shared})

    async def add_news(self, job: Job) -> None:
        """Keeps a job that is queued already away from the nodes that other shards have found bad since."""
        news, excluded = self._fleet.bad_nodes - self._heard_of, self._parts.attempt.excluded
        self._heard_of |= news
        if not news.issubset(excluded):
            await self._set(job, sorted({*excluded, *news}))

    async def fewer_than(self, excluded: Sequence[str]) -> list[str]:
        """The next smaller set to try. The last is the empty one."""
        faults, shared = self._bad_nodes()
        own = set(chain(*faults))
        # One name that Slurm has dropped must not cost the others.
        known = (await self._ask("nodes", lambda it: it.node_states())).keys() & shared if shared else set()
        choices = [own | known, own, set(faults[-1] if faults else ())]
        return next((sorted(nodes) for nodes in choices if len(nodes) < len(excluded)), [])

    def _bad_nodes(self) -> tuple[list[Sequence[str]], list[str]]:
        """Those of each of this task's faults, and those in the quarantine or found by other shards."""
        run = self._parts.run
        if not self._parts.placement.scheduler.can_avoid_nodes:
            return [], []
        faults: list[Sequence[str]] = []
        heeds_quarantine = True
        for attempt in self._parts.task.attempts:
            if attempt.judgement and attempt.judgement.avoid:
                faults.append(attempt.judgement.avoid)
            elif attempt.judgement and attempt.judgement.sheds_exclusions:  # the quarantine goes first
                had_only_its_own = set(attempt.excluded) <= set(chain(*faults))
                faults, heeds_quarantine = [] if had_only_its_own else faults, False
        if not heeds_quarantine:
            return faults, []
        by_others = self._fleet.bad_nodes.difference(*faults) if run.plan.shards else ()
        known = self._fleet.quarantined(lambda: [entry.node for entry in quarantine.entries(run.store)])
        return faults, [*known, *by_others]

    async def that_fit(self, status: Status) -> Sequence[str] | None:
        """The exclusions that a queued job can keep, and still start. None if it can keep all."""
        fewer = self._parts.attempt.excluded
        if not fewer or Obstacle.TOO_FEW_NODES not in status.obstacle:
            return None
        if await self._could_place(fewer) is False:
            while fewer:
                fewer = await self.fewer_than(fewer)
                if await self._could_place(fewer):
                    return fewer
        return [] if Obstacle.HOPELESS in status.obstacle else None  # no job is rejected while it has any

    async def lift(self, job: Job, fewer: Sequence[str]) -> bool:
        """The job keeps its place in the queue. False if Slurm does not take the change."""
        before = self._parts.attempt.excluded
        if lifted := await self._set(job, fewer):
            self.announce_lifted(before, fewer)
        return lifted

    async def _set(self, job: Job, nodes: Sequence[str]) -> bool:
        question = (job.id.whole, *nodes)
        if is_set := await self._ask(question, lambda it: it.set_exclusions(job, self._avoiding(nodes))):
            self._parts.state.apply(Avoiding(nodes))
        return is_set

    async def _could_place(self, nodes: Sequence[str]) -> bool | None:
        return await self._ask(("could place", *nodes), lambda it: it.could_place(self._avoiding(nodes)))

    async def _ask(self, question: Hashable, call: Callable[[Scheduler], T]) -> T:
        return await self._fleet.ask_once(question, lambda: self._parts.calls.ask(call))

    def _avoiding(self, nodes: Sequence[str]) -> Submission:
        alone = replace(self._parts.attempt, excluded=nodes, array="")
        return self._parts.placement.submission(self._parts.folder, alone)

    def announce_lifted(self, before: Sequence[str], after: Sequence[str]) -> None:
        lifted = in_brief([node for node in before if node not in after])
        news = f"No longer avoiding {lifted}, since Slurm could not place the job that way."
        if not self._parts.run.plan.shards or self._fleet.is_news(news):
            self._parts.console.warn(news)
