"""Several profiles, as in `profile: a100, h100`: each has a plan of its own, and their jobs race."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.options import SPECS, Options
from ..model.plan import Plan
from ..slurm import like_sbatch, request
from ..util.errors import Rejected


def in_a_race(plans: Sequence[Plan], notice: Callable[[str], None]) -> Plan:
    """The first profile's plan, with the others as its rivals."""
    first, *others = plans
    if not others:
        return first
    if any(plan.shards for plan in plans):
        raise Rejected("Shards cannot race several profiles. Name one, or list several partitions in it.")
    for other in others:
        if differing := _differences(first, other):
            raise Rejected(
                f"The profiles {first.profile} and {other.profile} differ in {', '.join(differing)}, which "
                "a run needs before it knows the winner. Give both the same, as under defaults."
            )
    if all(other.request == first.request for other in others):
        notice(
            "The profiles all ask Slurm for the same, so any may win on any node. An option that the step "
            "gives, such as partition, replaces each profile's."
        )
    rivals = tuple(
        plan._replace(lane=lane, id=first.id, fence=first.fence, title=first.title)
        for lane, plan in enumerate(others, 2)
    )
    return first._replace(lane=1, rivals=rivals)


def _differences(one: Plan, other: Plan) -> list[str]:
    def fixed(plan: Plan) -> dict[str, object]:
        return {
            **{name: _value(plan.options, name) for name, spec in SPECS.items() if not spec.may_race},
            "--job-name": like_sbatch.name_in_slurm(plan),
            "--chdir": request.value(plan.request, "chdir", {}),
            "--clusters": request.value(plan.request, "clusters", {}),
        }

    theirs = fixed(other)
    return [name for name, value in fixed(one).items() if theirs[name] != value]


def _value(options: Options, name: str) -> object:
    return getattr(options, name.replace("-", "_"))
