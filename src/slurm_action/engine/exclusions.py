"""The nodes that a job stays away from. Avoiding bad nodes must never make the job impossible."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

from ..cluster_state import quarantine
from ..cluster_state.store import Store
from ..jobdir import batch
from ..jobdir.progress import Progress
from ..model.console import Console
from ..model.hostlist import in_brief
from ..model.plan import Plan
from ..model.scheduler import Job, Obstacle, Status
from ..model.task import Allocation, Attempt
from .calls import Calls
from .fleet import Fleet


class Exclusions:
    def __init__(
        self,
        plan: Plan,
        progress: Progress,
        scheduler: Calls,
        store: Store,
        fleet: Fleet,
        env: Mapping[str, str],
        console: Console,
    ) -> None:
        self._plan, self._progress, self._scheduler = plan, progress, scheduler
        self._store, self._env, self._console = store, env, console
        self._fleet = fleet
        self._heard_of: set[str] = set()

    def wanted(self) -> list[str]:
        """Every node that this run or the quarantine has found bad."""
        faults, shared = self._bad_nodes()
        self._heard_of = set(self._fleet.bad_nodes)
        return sorted({*chain(*faults), *shared})

    async def add_news(self, attempt: Attempt, job: Job) -> None:
        """Keeps a job that is queued already away from the nodes that other shards have found bad since."""
        if len(self._heard_of) == len(self._fleet.bad_nodes):
            return
        more = sorted({*attempt.allocation.excluded, *(self._fleet.bad_nodes - self._heard_of)})
        self._heard_of = set(self._fleet.bad_nodes)
        if more != attempt.allocation.excluded:
            await self._set(attempt, job, more)

    async def fewer_than(self, excluded: Sequence[str]) -> list[str]:
        """The next smaller set to try. The last is the empty one."""
        faults, shared = self._bad_nodes()
        own = set(chain(*faults))
        # One name that Slurm has dropped must not cost the others.
        known = (await self._scheduler.node_states()).keys() & shared if shared else set()
        choices = [own | known, own, set(faults[-1] if faults else ())]
        return next((sorted(nodes) for nodes in choices if len(nodes) < len(excluded)), [])

    def _bad_nodes(self) -> tuple[list[Sequence[str]], list[str]]:
        """Those of each of this task's faults, and those in the quarantine or found by other shards."""
        if not self._plan.on_cluster or self._plan.is_step:
            return [], []
        faults: list[Sequence[str]] = []
        heeds_quarantine = True
        for attempt in self._progress.task.attempts:
            if attempt.judgement and attempt.judgement.avoid:
                faults.append(attempt.judgement.avoid)
            elif attempt.judgement and attempt.judgement.sheds_exclusions:  # the quarantine goes first
                had_only_its_own = set(attempt.allocation.excluded) <= set(chain(*faults))
                faults, heeds_quarantine = [] if had_only_its_own else faults, False
        if not heeds_quarantine:
            return faults, []
        by_others = self._fleet.bad_nodes.difference(*faults) if self._plan.shards else ()
        known = self._fleet.quarantined(lambda: [entry.node for entry in quarantine.entries(self._store)])
        return faults, [*known, *by_others]

    async def that_fit(self, attempt: Attempt, status: Status) -> list[str] | None:
        """The exclusions that a queued job can keep, and still start. None if it can keep all."""
        fewer = attempt.allocation.excluded
        if not fewer or Obstacle.TOO_FEW_NODES not in status.obstacle:
            return None
        if await self._could_place(attempt, fewer) is False:
            while fewer:
                fewer = await self.fewer_than(fewer)
                if await self._could_place(attempt, fewer):
                    return fewer
        return [] if Obstacle.HOPELESS in status.obstacle else None  # no job is rejected while it has any

    async def lift(self, attempt: Attempt, job: Job, fewer: list[str]) -> bool:
        """The job keeps its place in the queue. False if Slurm does not take the change."""
        before = attempt.allocation.excluded
        if lifted := await self._set(attempt, job, fewer):
            self.announce_lifted(before, fewer)
        return lifted

    async def _set(self, attempt: Attempt, job: Job, nodes: list[str]) -> bool:
        if not await self._scheduler.set_exclusions(job, batch.all_exclusions(self._plan, self._env, nodes)):
            return False
        attempt.allocation.excluded = nodes
        self._progress.try_to_save()
        return True

    async def _could_place(self, attempt: Attempt, excluded: list[str]) -> bool | None:
        trial = Attempt(attempt.number, Allocation(attempt.allocation.name))
        trial.allocation.excluded = excluded
        submission = batch.submission(self._progress.folder, self._plan, trial, self._env)
        return await self._scheduler.could_place(submission)

    def announce_lifted(self, before: Sequence[str], after: Sequence[str]) -> None:
        lifted = in_brief([node for node in before if node not in after])
        self._console.warn(f"No longer avoiding {lifted}, since Slurm could not place the job that way.")
