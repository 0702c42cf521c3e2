"""How a run that holds a place in the queue shows that it lives, and how another run tells."""

from __future__ import annotations

import math
import os

from ..cluster_state.places import Holder, Place
from ..cluster_state.store import CLOCK_SKEW
from ..jobdir import owner
from ..model.plan import Plan
from ..model.scheduler import Submission
from ..util import process
from .parts import Parts

_LEAST_PATIENCE = 5


def this_run(parts: Parts, plan: Plan, submission: Submission) -> Holder:
    """`plan` is that of the profile that `submission` is for."""
    holder = Holder(
        step=plan.origin.step,
        request=submission.request,
        time_limit=submission.time_limit,
        folder=submission.cwd,
        lease=str(parts.run.folder.path / "lease"),
        keep=plan.options.keep_place,
        patience=min(owner.GIVEN_UP_AFTER, max(_LEAST_PATIENCE, plan.options.orphan_timeout)),
        queued_at=parts.loop.time(),
    )
    return seen_now(parts, holder)


def seen_now(parts: Parts, holder: Holder) -> Holder:
    """This process may have taken the run over from another."""
    processes = process.self_and_launcher(parts.run.world.env)
    return holder._replace(
        host=owner.this_host(), processes=processes, is_launched=len(processes) > 1, seen_at=parts.loop.time()
    )


def has_expired(parts: Parts, holder: Holder) -> bool:
    return parts.loop.time() >= holder.seen_at + holder.keep


def has_gone(parts: Parts, holder: Holder) -> bool | None:
    """Whether the run is over. None if only a wait for its next sign of life can tell."""
    if holder.is_given_up:
        return True
    is_here = holder.host == owner.this_host()
    if is_here and holder.processes[0][0] != os.getpid():
        if any(process.started_at(pid) == started for pid, started in holder.processes):
            return False
        if holder.is_launched:
            return True
    silent_for = parts.loop.time() - max(holder.seen_at, _lease_time(parts, holder))
    return silent_for >= holder.patience + (0 if is_here else CLOCK_SKEW) or None


async def stays_silent(parts: Parts, place: Place) -> bool:
    """A run on another host cannot be seen, and one over SSH may only be connecting again."""
    holder = place.holder
    assert holder
    deadline, lease_time = parts.loop.now() + holder.patience, _lease_time(parts, holder)
    while parts.loop.now() < deadline and not has_gone(parts, holder):
        await parts.loop.sleep(1)
        now = next(iter(parts.places.read(place.name)), None)
        if not (now and now.holder and len(now.holders) == len(place.holders)):
            return False
        if now.holder != holder or _lease_time(parts, holder) != lease_time:
            return now.holder.is_given_up
    return True


def _lease_time(parts: Parts, holder: Holder) -> float:
    """A run whose state folder hangs still renews the lease in its job folder."""
    try:
        return parts.run.store.in_time(lambda: os.stat(holder.lease).st_mtime, math.inf)
    except OSError:
        return 0
