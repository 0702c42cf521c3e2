"""One process's turn at a run: it starts one, attaches to one, or cancels one."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from ..config import settings, workflow
from ..engine.calls import persist_now
from ..engine.run import Tasks
from ..github.reporter import Reporter
from ..jobdir import job_dirs, steps
from ..jobdir.baseline import Baseline
from ..jobdir.folder import JobFolder
from ..jobdir.log import Log, all_shown, logs_of, none_shown
from ..jobdir.owner import Owner
from ..jobdir.progress import Progress
from ..jobdir.shared_secrets import SharedSecrets
from ..model import environment, like_sbatch
from ..model.console import Position, guard
from ..model.plan import Plan, Role
from ..model.result import Result
from ..model.verdict import Verdict
from ..util import signals
from ..util.deadline import has_left_a_thread_behind
from ..util.errors import Interrupted, Rejected, Unavailable
from .wiring import World

if TYPE_CHECKING:
    from ..ssh.client import RemoteRun

T = TypeVar("T")
_LAUNCHERS_HEAD_START = 2


def start(world: World, reporter: Reporter, plan: Plan) -> int:
    if not (plan.options.ssh_host or plan.is_step):
        plan = world.plan_for_this_host(plan, world.console.notice)
    if plan.is_step:
        folder, owner = steps.create(JobFolder.at(plan.options.allocation), plan)
    else:
        folder, owner = job_dirs.create_for(plan, world.env, world.console.warn)
    shards: Sequence[int | None] = plan.shards or [None]
    for shard in shards:  # Later, a full disk may have no room for these files.
        folder.mark_shown(Position(shard=shard))
    if plan.role is Role.ALLOCATION:
        _note_baseline(world, folder, plan)
    tell_launcher(world.env, str(folder.path))
    reporter.begin(folder, plan, resumed=False)
    for notice in () if plan.options.ssh_host else like_sbatch.notices(plan, folder.path):
        world.console.notice(notice)
    if plan.role is not Role.PLAIN_STEP:
        world.console.say(f"Job folder: {folder.path}")
    result = drive(world, folder, owner, plan, world.logs(folder, plan, none_shown))
    code = reporter.end(result, with_evidence=True)
    if not plan.is_step:
        job_dirs.prune_jobs(plan, world.env, world.clock.time(), world.console.warn)
    return code


def _note_baseline(world: World, folder: JobFolder, plan: Plan) -> None:
    machine, ssh_key = workflow.of_the_machine(world.env), settings.given(world.env).get("ssh-key", "")
    _write_patiently(world, folder, lambda: Baseline.note(folder, world.env, machine, ssh_key))


def attach(world: World, reporter: Reporter, path: str, resume: bool) -> int:
    """While another process owns the run, this one only watches."""
    folder = JobFolder.at(path)
    if resume:
        _await_folder(world, folder)
    if folder.finished and not folder.has("plan.json"):  # it was rejected before it began
        return reporter.end(folder.result(), with_evidence=False)
    plan, owner = _load(folder), Owner(folder.path)

    if plan.role is Role.ALLOCATION and not (resume or folder.finished) and _has_been_ready(folder):
        world.console.say(f"This allocation is held for steps, until: slurm-action release {folder.path}")
        return 0

    def start_of_last_attempt(shard: int | None) -> Position:
        return Position(len(Progress(folder.task(shard)).task.attempts))

    logs = world.logs(folder, plan, folder.shown if resume else start_of_last_attempt)
    try:
        if not _watch_until_free(world, folder, owner, logs, patient=not resume):
            return reporter.end(folder.result(), with_evidence=False)
    except Interrupted:
        if resume:
            raise
        world.console.say(f"Stopped watching. The run goes on, until: slurm-action cancel {folder.path}")
        return Verdict.CANCELLED.meaning.exit_code
    if resume:
        tell_launcher(world.env, str(folder.path))
        reporter.begin(folder, plan, resumed=True)
    return reporter.end(drive(world, folder, owner, plan, logs, can_submit=resume), with_evidence=resume)


def _has_been_ready(allocation: JobFolder) -> bool:
    return any(attempt.held for attempt in Progress(allocation.task()).task.attempts)


def _await_folder(world: World, folder: JobFolder) -> None:
    """Waits for a filesystem that is away. If it stays away, reading the plan reports that."""
    read = (folder.path / "plan.json").read_bytes
    try:
        read()
    except OSError as error:
        folder.trouble_at_resuming = error.strerror or str(error)
        with contextlib.suppress(OSError):
            persist_now(world.clock, folder, read)


def _watch_until_free(
    world: World, folder: JobFolder, owner: Owner, logs: Sequence[Log], patient: bool
) -> bool:
    """True once this process owns the run. False if the other one finished it."""
    if _take_patiently(world, folder, owner):
        return True
    world.console.say("Another process drives this run, so this one only watches.")
    while True:
        finished = folder.finished
        _show_news(logs)
        if finished:
            return False
        if owner.is_free():
            world.clock.sleep(_LAUNCHERS_HEAD_START if patient else 0)
            if _take_patiently(world, folder, owner):
                return True
        world.clock.sleep(0.25)


def _show_news(logs: Sequence[Log]) -> None:
    for log in logs:
        with contextlib.suppress(Unavailable):
            log.move_to(len(Progress(log.folder).task.attempts))
        log.drain()


def cancel(world: World, path: str) -> int:
    """Safe to call twice, and on a run that has finished."""
    folder = JobFolder.at(path)
    had_ended = folder.finished and not _may_run_on_the_cluster(folder)
    if not folder.finished or folder.has("plan.json"):
        end_run(world, folder, _load(folder))
    if _may_run_on_the_cluster(folder):
        world.console.say(f"Once a login node answers, run this again: slurm-action cancel {folder.path}")
        return Verdict.INFRASTRUCTURE.meaning.exit_code
    world.console.say(
        f"The run has ended already, as {folder.result()['verdict']}."
        if had_ended
        else "The run is cancelled."
    )
    return 0


def _may_run_on_the_cluster(folder: JobFolder) -> bool:
    if not folder.has("remote.json"):
        return False
    from ..ssh.client import may_still_run

    return may_still_run(folder)


def cancel_while_resuming(world: World, reporter: Reporter, path: str) -> int:
    """For a signal that came before the run was in hand. Its log and its evidence are still due."""
    signals.disarm()
    folder = JobFolder.at(path)
    with guard(world.console, "record the cancellation"):  # the jobs are ended even on a full disk
        cancel(world, path)
    if folder.finished and _can_be_taken_now(folder):
        return attach(world, reporter, path, resume=True)
    with guard(world.console, "show the rest of the log"):
        plan = _load(folder)
        reporter.begin(folder, plan, resumed=True)
        _show_news(world.logs(folder, plan, folder.shown))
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


def end_run(world: World, folder: JobFolder, plan: Plan) -> None:
    """Ends the jobs at once. The verdict is given by the run's owner, or by this process if there is none."""
    owner, logs = Owner(folder.path), world.logs(folder, plan, all_shown)
    if folder.finished:  # an earlier cancel may not have been heard
        if _may_run_on_the_cluster(folder):
            _remote_run(world, folder, owner, plan, can_submit=False).end_open_jobs()
        elif not (plan.options.ssh_host or plan.is_step):
            world.run(folder, owner, plan, logs, can_submit=False).end_lingering_jobs()
        return
    failure = None
    try:
        folder.ask_to_cancel()
        if plan.options.ssh_host:  # An empty file, as that was, may fit on a disk where an owner's does not.
            owner.take()
    except OSError as error:  # over quota, say, where scancel still works
        failure = _cannot_write(folder, error)
    if not plan.options.ssh_host:
        world.run(folder, owner, plan, logs, can_submit=False).end_open_jobs()
    elif failure:
        _remote_run(world, folder, owner, plan, can_submit=False).end_open_jobs()
    if failure:
        raise failure
    deadline = world.clock.monotonic() + 10
    while not folder.finished and world.clock.monotonic() < deadline:
        if _take(folder, owner):
            steps.revoke_unfinished(folder)
            drive(world, folder, owner, plan, logs, can_submit=False)
        world.clock.sleep(0 if folder.finished else 0.1)


def drive(
    world: World,
    folder: JobFolder,
    owner: Owner,
    plan: Plan,
    logs: Sequence[Log],
    can_submit: bool = True,
    on_login_node: bool = False,
) -> Result:
    """Takes a run that this process owns to its result.

    `on_login_node` is for a run over SSH. Its CI runner has waited for the step's turn already.
    """
    try:
        if not folder.finished:
            owner.hold_lease(plan.options.orphan_timeout)
        # The cluster's RUNNER_TEMP outlasts the workflow job, so no secret is kept there.
        secrets = SharedSecrets(_allocation_of(folder, plan, world), {} if on_login_node else world.env)
        if can_submit:
            _share_secrets(world, folder, plan, secrets)
        needs_turn = plan.is_step and can_submit and not folder.finished
        if plan.options.ssh_host:
            with _turn(world, plan, secrets, has_turn=False) if needs_turn else contextlib.nullcontext():
                return _remote_run(world, folder, owner, plan, can_submit).drive()
        if not needs_turn:
            return world.run(folder, owner, plan, logs, can_submit).drive()
        with _turn(world, plan, secrets, on_login_node) as turn:
            return world.run(folder, owner, plan, logs, can_submit, _tasks_of(world, *turn, folder)).drive()
    finally:
        signals.disarm()
        owner.release()


def _allocation_of(folder: JobFolder, plan: Plan, world: World) -> JobFolder | None:
    """The one that a run is, is a step of, or runs beside."""
    if plan.role is Role.ALLOCATION:
        return folder
    return JobFolder.at(plan.options.allocation) if plan.is_step else steps.held_in(world.env)


def _share_secrets(world: World, folder: JobFolder, plan: Plan, secrets: SharedSecrets) -> None:
    """Only those that the job gets. So the key of ssh-key is never written down."""
    given = environment.for_job(world.env, on_cluster=False)
    for value in environment.secrets_of(plan, given):
        world.redactor.add(value)
    if plan.options.ssh_host:
        travelling = {*plan.options.ssh_env, *plan.workflow.since_allocate}
        given = {name: value for name, value in given.items() if name in travelling}
    own = [] if folder.finished else environment.secrets_of(plan, given)
    _write_patiently(world, folder, lambda: secrets.join(world.redactor, own))


def _remote_run(world: World, folder: JobFolder, owner: Owner, plan: Plan, can_submit: bool) -> RemoteRun:
    from ..ssh.client import RemoteRun

    return RemoteRun(plan, folder, owner, world.env, world.clock, world.console, world.redactor, can_submit)


@contextlib.contextmanager
def _turn(
    world: World, plan: Plan, secrets: SharedSecrets, has_turn: bool
) -> Iterator[tuple[JobFolder, Plan, Owner]]:
    """Steps take turns by owning the allocation's folder."""
    folder, allocation = steps.allocation_at(plan.options.allocation)
    owner = Owner(folder.path)
    if has_turn:
        take_over(world, folder, owner)
    elif not _take_patiently(world, folder, owner):
        world.console.say("Waiting for the step that is running in this allocation.")
        while not _take_patiently(world, folder, owner):
            world.clock.sleep(0.1)
    try:
        owner.hold_lease(allocation.options.orphan_timeout)
        secrets.teach(world.redactor)  # the step before may have masked more
        yield folder, allocation, owner
    finally:
        owner.release()


def take_over(world: World, folder: JobFolder, owner: Owner) -> None:
    """On a login node. Only one CI runner knows this folder, so the last owner has lost its connection."""
    deadline = world.clock.monotonic() + 1
    while not _take(folder, owner, force=world.clock.monotonic() >= deadline):
        world.clock.sleep(0.1)


def _tasks_of(world: World, folder: JobFolder, allocation: Plan, owner: Owner, step: JobFolder) -> Tasks:
    """The allocation, as the step that has its turn drives it."""
    steps.revoke_unfinished(folder, but=step)
    only_new_attempts = Position(len(Progress(folder.task()).task.attempts) + 1)
    logs = logs_of(
        folder, allocation, lambda _: only_new_attempts, world.console, world.redactor, keeps_position=False
    )
    env = folder.kept_environment() or world.env
    return Tasks(allocation, folder, owner, logs, world.scheduler(allocation), env)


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


def _take(folder: JobFolder, owner: Owner, force: bool = False) -> bool:
    try:
        return owner.take(force)
    except OSError as error:
        raise _cannot_write(folder, error) from None


def _take_patiently(world: World, folder: JobFolder, owner: Owner) -> bool:
    return _write_patiently(world, folder, owner.take)


def _write_patiently(world: World, folder: JobFolder, write: Callable[[], T]) -> T:
    """Waits for a filesystem that is full or away, as the job does."""
    try:
        return persist_now(world.clock, folder, write)
    except OSError as error:
        raise _cannot_write(folder, error) from None


def _cannot_write(folder: JobFolder, error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write to {folder.path}: {error.strerror}. Check its owner and your quota.")


def _load(folder: JobFolder) -> Plan:
    if folder.path.name.isdigit() and not folder.path.exists():
        raise Rejected(
            "Give the job folder that run printed. For a job id, use scancel, which the run notices."
        )
    return folder.plan()
