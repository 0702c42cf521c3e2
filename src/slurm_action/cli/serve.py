"""The login node's side: the same run as anywhere, for as long as the CI runner is heard from.

When it is not, this process goes and leaves the job alone, unless it has been told to cancel.
So the lease follows the CI runner.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import select
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from ..evidence import junit, paths
from ..evidence.shard_files import ShardFiles
from ..jobdir import formats, job_dirs, steps
from ..jobdir.folder import JobFolder
from ..jobdir.log import all_shown
from ..jobdir.owner import Owner
from ..model.plan import Plan
from ..model.world import Position
from ..runner.base import OnLoginNode, Runner, take_over
from ..runner.ssh import orders, tree, wire, workspace
from ..runner.ssh.wire import Answer, Order
from ..util import dependencies, signals
from ..util.clock import Clock
from ..util.errors import WITH_A_VERDICT, Detached, Unavailable
from ..util.redact import Redactor
from . import subcommands
from .arguments import Arguments
from .wiring import Wiring

_FOLDER_PATTERN = "ws-[0-9a-f]{12}"
_IN_USE = ".in-use"
_TOUCH_EVERY = 3600


def serve(machine: dict[str, str]) -> int:
    relay, order = wire.Relay(), _read_order()
    if order is None:
        return 0
    notices: list[str] = []
    plan, env = orders.unpack(order.variables, formats.read_plan(order.plan), machine, notices.append)
    world, home = Wiring(env, relay, Redactor(env), Clock(), machine), Path(order.home)
    dependencies.say = relay.say
    try:
        signals.arm(only_int_cancels=True)
        if order.cancel:  # GitHub leaves the runner only seconds to wait, so this goes on without it
            signals.disarm()
        threading.Thread(target=_listen, args=(plan.options.orphan_timeout, home), daemon=True).start()
        if order.subcommand:
            parsed = Arguments(*order.subcommand)
            relay.send("end", Answer(subcommands.on_the_cluster(world, parsed, plan, order.certificate_ends)))
        elif order.removed:
            tree.remove(*order.removed, whole=order.removes_whole)
            relay.send("end", Answer())
        else:
            runner = _take_in_hand(world, plan, order, notices)
            relay.send("driving")
            answer = _drive(runner, order)
            if not order.cancel:
                runner.tidy()  # after the answer, the connection may be closed at any moment
            relay.send("end", answer)
        job_dirs.prune(home.parent, _FOLDER_PATTERN, _IN_USE, world.clock.time())
    except WITH_A_VERDICT as error:
        signals.disarm()
        relay.send("raise", error.verdict, str(error))
    except Detached:
        pass
    return 0


def _read_order() -> Order | None:
    """None if the connection broke first."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([0], [], [], 60)[0] or not (piece := os.read(0, 1 << 20)):
            return None
        line += piece
    order = Order(*json.loads(line.partition(b"\n")[0]))
    return order._replace(cancel=order.cancel or b"\ncancel" in line)


def _listen(orphan_timeout: float, home: Path) -> None:
    patience = min(30, max(3, orphan_timeout / 2))
    touched = -math.inf
    while select.select([0], [], [], patience)[0] and (heard := os.read(0, 4096)):
        if heard.strip():
            signals.interrupt()
        if time.monotonic() - touched > _TOUCH_EVERY:
            with contextlib.suppress(OSError):
                (home / _IN_USE).touch()
            touched = time.monotonic()
    signals.detach()


def _take_in_hand(world: Wiring, plan: Plan, order: Order, notices: list[str]) -> Runner:
    """A new run, or one that an earlier connection began."""
    folder = JobFolder.at(plan.options.job_dir)
    owner = Owner(folder.path)
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        take_over(world.placement(plan, folder, owner).run)
        if is_new := not folder.has("plan.json"):
            orders.check_tools(order.tools)
            orders.make_stand_ins(order.variables)
            folder.save_plan(world.with_history(world.plan_for_this_host(plan, world.console.notice)))
        runner = OnLoginNode(world.placement(folder.plan(), folder, owner, order.can_submit))
        if is_new:
            for notice in notices:
                world.console.notice(notice)
            runner.give_notices()
        if order.cancel:
            folder.ask_to_cancel()
        for step in steps.unfinished(folder) if order.cancel else map(JobFolder.at, order.abandoned):
            steps.cancel(step)
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder.path} on the cluster: {error.strerror}.") from None
    return runner


def _drive(runner: Runner, order: Order) -> Answer:
    shown = {position.shard: position for position in map(Position._make, order.shown)}
    is_quiet = order.cancel and not order.can_submit  # as `release` and `cancel` are anywhere
    run, logs = runner.run, runner.run.logs(all_shown if is_quiet else shown.__getitem__)
    answer = Answer(
        result=dict(runner.drive(logs)),
        is_over=run.folder.finished or order.cancel or not runner.placement.readiness(),
        has_outputs=any(log.folder.attempt(log.number).record().github_bytes for log in logs),
        folders=workspace.folders_in(Path(order.home, "workspace")) if order.wants_folders else (),
    )
    return _with_files_to_fetch(answer, run.plan, run.folder) if order.wants_files else answer


def _with_files_to_fetch(answer: Answer, plan: Plan, folder: JobFolder) -> Answer:
    """The globs that a step has from its allocation start from that one's working directory."""

    def find(root: str, globs: Sequence[str]) -> paths.Found:
        return ShardFiles(Path(root), folder.path, plan.evidence_roots, plan.shards).of_the_run(globs)

    is_inherited = "fetch" in plan.inherited
    root = JobFolder.at(plan.options.allocation).plan().workdir if is_inherited else plan.workdir
    found, notes = find(root, plan.options.fetch)
    reports, _ = find(plan.globs_from or plan.workdir, plan.options.junit)
    own, inherited = list[str](), list[str]()
    (inherited if is_inherited else own).extend(found)
    (inherited if plan.globs_from else own).extend(
        name for name, path in reports.items() if junit.is_report(Path(path)) is not False
    )
    # What an inherited glob does not match yet, a later step may make.
    return answer._replace(fetch=own, fetch_for_allocation=inherited, notes=() if is_inherited else notes)
