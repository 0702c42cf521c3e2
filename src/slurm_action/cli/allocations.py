"""`allocate`, a step in an allocation, and `release`. session.py drives each of them like any other run."""

from __future__ import annotations

import contextlib

from ..config import settings
from ..config import steps as step_plans
from ..github.reporter import Reporter
from ..jobdir import steps
from ..jobdir.folder import JobFolder
from ..model.plan import Plan
from ..model.result import result_of
from ..model.verdict import CANCELLED, Verdict, judgement
from ..util.errors import Rejected, Unavailable
from . import session
from .arguments import Arguments
from .wiring import World


def allocate(world: World, reporter: Reporter, parsed: Arguments) -> int:
    held = JobFolder.at(path) if (path := settings.allocation_in(parsed.options, world.env)) else None
    if held and held.has("plan.json") and not steps.is_released(held):
        raise Rejected(
            f"This job holds an allocation already, {held.path}. "
            "Remove this allocate, or release that one first."
        )
    loaded = settings.load(parsed.options, world.env)
    return session.start(world, reporter, step_plans.plan_allocation(loaded, world.env, world.console.notice))


def run_step(world: World, reporter: Reporter, parsed: Arguments) -> int:
    """For `run` with an allocation, and for `shell`."""
    try:
        plan = _plan_of_step(world, parsed)
        if not plan.options.ssh_host:
            plan = world.plan_for_this_host(plan, world.console.notice)
    except Rejected as error:
        with contextlib.suppress(Rejected, Unavailable, OSError):
            folder, _ = steps.allocation_at(settings.allocation_in(parsed.options, world.env))
            if not steps.is_released(folder) and "dry-run" not in parsed.flags:
                steps.add_rejected(
                    folder, result_of(judgement(Verdict.REJECTED, world.redactor.text(str(error))))
                )
        raise
    if "dry-run" in parsed.flags:
        world.console.result(f"There is no sbatch. It would run in the allocation {plan.options.allocation}.")
        return 0
    return session.start(world, reporter, plan)


def _plan_of_step(world: World, parsed: Arguments) -> Plan:
    path = settings.allocation_in(parsed.options, world.env)
    if not path:
        raise Rejected(
            "slurm-shell needs an allocation, and there is none. Add a step with command: allocate before "
            "this one, or give this step shell: bash to run it on the runner."
        )
    folder, allocation = steps.allocation_at(path)
    if steps.is_released(folder):
        failed = folder.finished and folder.result()["verdict"] is not Verdict.SUCCESS
        why = f"has ended: {folder.result()['reason']}" if failed else "has been released."
        raise Rejected(f"The allocation {folder.path} {why} Allocate again, or set allocation: none.")
    where, notice = str(folder.path), world.console.notice
    if parsed.command == "shell":
        return step_plans.plan_plain_step(allocation, where, parsed.operands[0], world.env, notice)
    return step_plans.plan_step(allocation, where, parsed.options, parsed.argv, world.env, notice)


def release(world: World, reporter: Reporter, parsed: Arguments) -> int:
    path = parsed.operands[0] if parsed.operands else settings.allocation_in(parsed.options, world.env)
    if not path or not JobFolder.at(path).path.exists():
        world.console.say(f"There is no allocation to release{f' in {path}' if path else ''}.")
        return reporter.end_release(None, {})
    if JobFolder.at(path).finished and not JobFolder.at(path).has("plan.json"):  # allocate was rejected
        return reporter.end_release(None, {})
    folder, plan = steps.allocation_at(path)
    session.end_run(world, folder, plan)
    result = folder.result() if folder.finished else result_of(CANCELLED)
    return reporter.end_release((folder, plan, result), steps.of(folder))
