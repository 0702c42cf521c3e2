"""One process's turn at a run: it starts one, attaches to one, or cancels one."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from . import plan as plans
from . import signals
from .context import Context, World
from .errors import Interrupted, Rejected, Unavailable
from .github.step import Step
from .job import places
from .job.driver import Driver
from .job.folder import JobFolder, Position
from .job.log import ALL_SHOWN, Log
from .job.progress import Progress
from .job.result import Result
from .loop.ending import end_job
from .plan import Plan
from .run import Loop
from .verdict import EXIT_CODES

_LAUNCHERS_HEAD_START = 2


def start(world: World, step: Step, plan: Plan) -> int:
    if not plan.options.ssh_host:
        plan = plans.for_this_host(plan, world.env, world.console.notice)
    folder, driver = places.create(plan, world.env, world.console.warn)
    tell_launcher(world.env, str(folder.path))
    _present(world, step, folder, plan, resumed=False)
    world.console.say(f"Job folder: {folder.path}")
    result = drive(world, folder, driver, plan, follower(world, folder, plan, Position()))
    code = step.end(result, with_evidence=True)
    places.prune_jobs(plan, world.env, world.clock.time(), world.console.warn)
    return code


def attach(world: World, step: Step, path: str, resume: bool) -> int:
    """While another process drives the run, this one only watches."""
    folder = JobFolder.at(path)
    if folder.finished and not folder.has("plan.json"):  # it was rejected before it began
        return step.end(folder.result(), with_evidence=False)
    plan, driver = _load(folder), Driver(folder.path)
    shown = folder.shown() if resume else Position(len(Progress(folder).attempts))
    log = follower(world, folder, plan, shown)
    try:
        if not _watch_until_free(world, folder, driver, log, patient=not resume):
            return step.end(folder.result(), with_evidence=False)
    except Interrupted:
        if resume:
            raise
        world.console.say(f"Stopped watching. The run goes on, until: slurm-action cancel {folder.path}")
        return EXIT_CODES["cancelled"]
    if resume:
        tell_launcher(world.env, str(folder.path))
        _present(world, step, folder, plan, resumed=True)
    return step.end(drive(world, folder, driver, plan, log, original_env=resume), with_evidence=resume)


def _watch_until_free(world: World, folder: JobFolder, driver: Driver, log: Log, patient: bool) -> bool:
    """True once this process drives the run. False if the other one finished it."""
    if _take(folder, driver):
        return True
    world.console.say("Another process drives this run, so this one only watches.")
    while True:
        finished = folder.finished
        log.move_to(len(Progress(folder).attempts))
        log.drain()
        if finished:
            return False
        if driver.is_free():
            world.clock.sleep(_LAUNCHERS_HEAD_START if patient else 0)
            if _take(folder, driver):
                return True
        world.clock.sleep(0.25)


def cancel(world: World, path: str) -> int:
    """Safe to call twice, and on a run that has finished."""
    folder = JobFolder.at(path)
    if folder.finished:
        world.console.say(f"The run has ended already, as {folder.result()['verdict']}.")
        return 0
    plan, driver = _load(folder), Driver(folder.path)
    log = follower(world, folder, plan, ALL_SHOWN)
    failure = None
    try:
        folder.ask_to_cancel()
    except OSError as error:  # over quota, say, where scancel still works
        failure = _cannot_write(folder, error)
    if not plan.options.ssh_host:
        run = Context(world, folder, driver, plan, log)
        if run.progress.unjudged:
            end_job(run, run.progress.unjudged, by_id=False, hurried=True)
    if failure:
        raise failure
    deadline = world.clock.monotonic() + 10
    while not folder.finished and world.clock.monotonic() < deadline:
        if _take(folder, driver):
            drive(world, folder, driver, plan, log, original_env=False)
        world.clock.sleep(0.1)
    world.console.say("The run is cancelled.")
    return 0


def drive(
    world: World, folder: JobFolder, driver: Driver, plan: Plan, log: Log, original_env: bool = True
) -> Result:
    """Takes a run that this process drives to its result."""
    try:
        if not folder.finished:
            driver.hold_lease(plan.options.orphan_timeout)
        if plan.options.ssh_host:
            from .remote.client import RemoteRun

            return RemoteRun(world, folder, driver, plan).drive()
        return Loop(Context(world, folder, driver, plan, log), original_env).drive()
    finally:
        signals.disarm()
        driver.release()


def follower(world: World, folder: JobFolder, plan: Plan, shown: Position) -> Log:
    def on_mask(value: str) -> None:
        world.redactor.add(value)
        world.console.mask(value)

    world.redactor.learn(plan.exported)
    return Log(folder, world.console, plan.rules, shown, on_mask)


def tell_launcher(env: dict[str, str], text: str) -> None:
    """The job folder, for attaching again if this process is killed; at the end, the exit code."""
    if env.get("_SLURM_ACTION_NOTE"):
        with contextlib.suppress(OSError):
            Path(env["_SLURM_ACTION_NOTE"]).write_bytes(os.fsencode(text))


def _present(world: World, step: Step, folder: JobFolder, plan: Plan, resumed: bool) -> None:
    step.begin(folder, plan.name, plan.id)
    world.console.on_shown = folder.mark_shown
    if not plan.options.workflow_commands:
        world.console.fence_log(plan.fence, maybe_open=resumed)


def _take(folder: JobFolder, driver: Driver) -> bool:
    try:
        return driver.take()
    except OSError as error:
        raise _cannot_write(folder, error) from None


def _cannot_write(folder: JobFolder, error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write to {folder.path}: {error.strerror}. Check its owner and your quota.")


def _load(folder: JobFolder) -> Plan:
    if folder.path.name.isdigit() and not folder.path.exists():
        raise Rejected(
            "Give the job folder that run printed. For a job id, use scancel, which the run notices."
        )
    try:
        return Plan.from_json(folder.load("plan.json"))
    except (KeyError, TypeError):
        raise Rejected(f"{folder.path}/plan.json is damaged. End the job with scancel.") from None
