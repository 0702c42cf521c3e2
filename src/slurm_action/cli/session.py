"""One process's turn at a run: it starts one, attaches to one, or cancels one."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Sequence

from ..engine.calls import persist_now
from ..engine.context import RunContext
from ..github.reporter import Reporter
from ..jobdir import job_dirs
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, none_shown
from ..jobdir.owner import Owner
from ..model.plan import Plan
from ..model.verdict import Verdict
from ..model.world import Position, guard
from ..runner.base import Runner, write_patiently
from ..util import signals
from ..util.deadline import has_left_a_thread_behind
from ..util.errors import Interrupted, Rejected, Unavailable
from .wiring import Wiring

_LAUNCHERS_HEAD_START = 2


def new_job(world: Wiring, plan: Plan) -> Runner:
    folder, owner = job_dirs.create_for(plan, world.own_state_dir(plan), world.env, world.console.warn)
    return world.runner(plan, folder, owner)


def start_and_tidy(world: Wiring, runner: Runner, reporter: Reporter) -> int:
    exit_code, state_dir = start(runner, reporter), world.own_state_dir(runner.run.plan)
    job_dirs.prune_jobs(state_dir, world.env, world.clock.time(), world.console.warn)
    runner.tidy()
    return exit_code


def start(runner: Runner, reporter: Reporter) -> int:
    """Drives a run whose folder has just been made."""
    run = runner.run
    for shard in run.plan.tasks:  # Later, a full disk may have no room for these files.
        run.folder.mark_shown(Position(shard=shard))
    tell_launcher(run.world.env, str(run.folder.path))
    reporter.begin(run.folder, run.plan, resumed=False)
    runner.give_notices()
    return reporter.end(runner.drive(run.logs(none_shown)), with_evidence=True)


def attach(world: Wiring, reporter: Reporter, path: str, resume: bool) -> int:
    """While another process owns the run, this one only watches."""
    folder = JobFolder.at(path)
    if resume:
        _await_folder(world, folder)
    if folder.finished and not folder.has("plan.json"):  # it was rejected before it began
        return reporter.end(folder.result(), with_evidence=False)
    runner = runner_of(world, folder, can_submit=resume)
    if not (resume or folder.finished) and any(each.held for each in folder.task().progress().attempts):
        world.console.say(f"This allocation is held for steps, until: slurm-action release {folder.path}")
        return 0

    def start_of_last_attempt(shard: int | None) -> Position:
        return Position(len(folder.task(shard).progress().attempts))

    logs = runner.run.logs(folder.shown if resume else start_of_last_attempt)
    try:
        if not _watch_until_free(runner.run, logs, patient=not resume):
            return reporter.end(folder.result(), with_evidence=False)
    except Interrupted:
        if resume:
            raise
        world.console.say(f"Stopped watching. The run goes on, until: slurm-action cancel {folder.path}")
        return Verdict.CANCELLED.meaning.exit_code
    if resume:
        tell_launcher(world.env, str(folder.path))
        reporter.begin(folder, runner.run.plan, resumed=True)
    return reporter.end(runner.drive(logs), with_evidence=resume)


def _await_folder(world: Wiring, folder: JobFolder) -> None:
    """Waits for a filesystem that is away. If it stays away, reading the plan reports that."""
    read = (folder.path / "plan.json").read_bytes
    try:
        read()
    except OSError as error:
        folder.trouble_at_resuming = error.strerror or str(error)
        with contextlib.suppress(OSError):
            persist_now(world.clock, folder, read)


def _watch_until_free(run: RunContext, logs: Sequence[Log], patient: bool) -> bool:
    """True once this process owns the run. False if the other one finished it."""
    world, folder, owner = run.world, run.folder, run.owner
    if write_patiently(run, owner.take):
        return True
    world.console.say("Another process drives this run, so this one only watches.")
    while True:
        finished = folder.finished
        _show_news(logs)
        if finished:
            return False
        if owner.is_free():
            world.clock.sleep(_LAUNCHERS_HEAD_START if patient else 0)
            if write_patiently(run, owner.take):
                return True
        world.clock.sleep(0.25)


def _show_news(logs: Sequence[Log]) -> None:
    for log in logs:
        with contextlib.suppress(Unavailable):
            log.move_to(len(log.folder.progress().attempts))
        log.drain()


def cancel(world: Wiring, path: str) -> int:
    """Safe to call twice, and on a run that has finished."""
    folder = JobFolder.at(path)
    had_ended = folder.finished
    if not had_ended or folder.has("plan.json"):
        runner = runner_of(world, folder)
        had_ended = had_ended and not runner.may_still_run()
        runner.cancel()
        if runner.may_still_run():
            world.console.say(f"Once a login node answers, run this again: slurm-action cancel {folder.path}")
            return Verdict.INFRASTRUCTURE.meaning.exit_code
    world.console.say(
        f"The run has ended already, as {folder.result()['verdict']}."
        if had_ended
        else "The run is cancelled."
    )
    return 0


def cancel_while_resuming(world: Wiring, reporter: Reporter, path: str) -> int:
    """For a signal that came before the run was in hand. Its log and its evidence are still due."""
    signals.disarm()
    folder = JobFolder.at(path)
    with guard(world.console, "record the cancellation"):  # the jobs are ended even on a full disk
        cancel(world, path)
    if folder.finished and _can_be_taken_now(folder):
        return attach(world, reporter, path, resume=True)
    with guard(world.console, "show the rest of the log"):
        run = runner_of(world, folder).run
        reporter.begin(folder, run.plan, resumed=True)
        _show_news(run.logs(folder.shown))
    if folder.finished:
        return reporter.end(folder.result(), with_evidence=reporter.folder is not None)
    raise Interrupted


def _can_be_taken_now(folder: JobFolder) -> bool:
    """False where `attach` would wait for a disk that is full or away."""
    try:
        Owner(folder.path).take()
    except OSError:
        return False
    return True


def tell_launcher(env: dict[str, str], text: str) -> None:
    """The job folder, for attaching again if this process is killed; at the end, the exit code.

    It appends: a kill just after the note was emptied would make the launcher start the run anew.
    """
    if env.get("_SLURM_ACTION_NOTE"):
        with contextlib.suppress(OSError), open(env["_SLURM_ACTION_NOTE"], "ab") as note:
            note.write(os.fsencode(text) + b"\0")


def spare_launcher_the_wait(env: dict[str, str]) -> None:
    """After the exit code is noted. Any other parent ignores this signal."""
    if env.get("_SLURM_ACTION_NOTE") and has_left_a_thread_behind():
        with contextlib.suppress(OSError):
            os.kill(os.getppid(), signal.SIGURG)


def runner_of(world: Wiring, folder: JobFolder, can_submit: bool = False) -> Runner:
    if folder.path.name.isdigit() and not folder.path.exists():
        raise Rejected(
            "Give the job folder that run printed. For a job id, use scancel, which the run notices."
        )
    return world.runner(folder.plan(), folder, Owner(folder.path), can_submit)
