"""`allocate` and `enter`, a step in an allocation, and `release`. session.py drives each like any run."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..config import settings
from ..config import steps as step_plans
from ..config.workflow import Baseline
from ..github import shell_steps
from ..github.reporter import Reporter
from ..jobdir import steps
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..jobdir.shared_secrets import SharedSecrets
from ..model.options import variable_of
from ..model.plan import Plan
from ..model.result import result_of
from ..model.verdict import CANCELLED, Verdict
from ..runner.base import write_patiently
from ..util.errors import Interrupted, Rejected
from . import session
from .arguments import Arguments
from .wiring import Wiring, is_entered

_BETWEEN_STEPS = 3
"""Seconds that `release` allows a background composite action to begin its next step."""


def allocate(world: Wiring, reporter: Reporter, parsed: Arguments) -> int:
    if parsed.command == "enter" and not (settings.is_in_action(world.env) and world.env.get("GITHUB_PATH")):
        raise Rejected(
            "enter moves the later steps of a workflow, so it works only as the action's command. "
            "On the command line, use allocate."
        )
    named = {variable_of("allocation"): settings.allocation_in(parsed.options, world.env)}
    if held := steps.held_in(named) or steps.held_in(world.env):
        raise Rejected(
            f"This job holds an allocation already, {held.path}. "
            f"Remove this {parsed.command}, or release that one first."
        )
    loaded = settings.load(parsed.options, world.env)
    plan = step_plans.plan_allocation(parsed.command, loaded, world.env, world.console.notice)
    runner = session.new_job(world, world.finish_plan(plan))
    machine, ssh_key = world.machine, loaded.options.ssh_key
    write_patiently(runner.run, lambda: Baseline.note(runner.run.folder, world.env, machine, ssh_key))
    return session.start_and_tidy(world, runner, reporter)


def run_step(world: Wiring, reporter: Reporter, parsed: Arguments) -> int:
    """For `run` with an allocation, and for `shell`."""
    plan = world.finish_plan(_plan_of_step(world, parsed))
    if "dry-run" in parsed.flags:
        held = JobFolder.at(plan.options.allocation)
        world.runner(plan, held, Owner(held.path)).give_notices()
        world.console.result(f"There is no sbatch. It would run in the allocation {plan.options.allocation}.")
        return 0
    folder, owner = steps.create(JobFolder.at(plan.options.allocation), plan)
    return session.start(world.runner(plan, folder, owner), reporter)


def _plan_of_step(world: Wiring, parsed: Arguments) -> Plan:
    path = settings.allocation_in(parsed.options, world.env)
    if not path:
        fix = (
            "Add a step with command: allocate before this one, or give this step shell: bash to run it on "
            "the runner."
            if world.env.get("GITHUB_ACTIONS")
            else "Set SLURM_ACTION_ALLOCATION to the folder that slurm-action allocate prints."
        )
        raise Rejected(f"slurm-shell needs an allocation, and there is none. {fix}")
    folder, allocation = steps.allocation_at(path)
    if steps.is_released(folder):
        failed = folder.finished and folder.result()["verdict"] is not Verdict.SUCCESS
        why = f"has ended: {folder.result()['reason']}" if failed else "has been released."
        fix = (
            "To run this step on the runner, give it env: {SLURM_ACTION_ALLOCATION: none}."
            if parsed.command == "shell" and world.env.get("GITHUB_ACTIONS")
            else "Allocate again, or set allocation: none."
        )
        raise Rejected(f"The allocation {folder.path} {why} {fix}")
    where, notice = str(folder.path), world.console.notice
    if parsed.command == "shell":
        plan = step_plans.plan_plain_step(allocation, where, parsed.operands, world.env, notice)
    else:
        ignore_pbs = world.ignores_pbs(allocation.options)
        plan = step_plans.plan_step(
            allocation, where, parsed.options, parsed.argv, world.env, notice, ignore_pbs
        )
    if not Baseline.is_in(folder):
        return plan
    return plan._replace(workflow=Baseline(folder).workflow(allocation.workflow, plan.workflow, world.env))


def release(world: Wiring, reporter: Reporter, parsed: Arguments) -> int:
    path = parsed.operands[0] if parsed.operands else settings.allocation_in(parsed.options, world.env)
    path = path or str(held.path if (held := steps.held_in(world.env)) else "")
    if not path or not JobFolder.at(path).path.exists():
        world.console.say(f"There is no allocation to release{f' in {path}' if path else ''}.")
        return reporter.end_release(None, {})
    if JobFolder.at(path).finished and not JobFolder.at(path).has("plan.json"):  # allocate was rejected
        return reporter.end_release(None, {})
    folder, plan = steps.allocation_at(path)
    if not parsed.operands and is_entered(plan):
        with contextlib.suppress(Interrupted):
            _await_background_steps(world, folder)
    SharedSecrets(folder, world.env).teach(world.redactor)  # they are removed with the allocation's end
    session.runner_of(world, folder).cancel()
    result = folder.result() if folder.finished else result_of(CANCELLED)
    return reporter.end_release((folder, plan, result), steps.of(folder))


def _await_background_steps(world: Wiring, allocation: JobFolder) -> None:
    """The job would wait for them at its end. A composite action among them begins one step after another."""
    clock, told = world.clock, set[Path]()
    is_one_starting = shell_steps.count_sent(allocation) > len(steps.of(allocation))
    quiet_at = clock.monotonic() + _BETWEEN_STEPS * is_one_starting
    while (running := steps.running(allocation, clock)) or clock.monotonic() < quiet_at:
        for step in running:
            quiet_at = clock.monotonic() + _BETWEEN_STEPS
            if step.path not in told:
                told.add(step.path)
                SharedSecrets(allocation, world.env).teach(world.redactor)
                world.console.say(
                    f"Waiting for a background step: {world.redactor.text(step.plan().title)}. "
                    "If a cancel step is to end it, put that before release."
                )
        clock.sleep(0.2)
