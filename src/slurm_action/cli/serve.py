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
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..evidence import junit, paths
from ..jobdir import formats, job_dirs, steps
from ..jobdir.folder import JobFolder
from ..jobdir.log import all_shown
from ..jobdir.owner import Owner
from ..model import like_sbatch
from ..model.console import Position
from ..model.plan import Plan, Role
from ..model.shards import all_globs
from ..ssh import changes, variables, wire
from ..util import signals
from ..util.errors import WITH_A_VERDICT, Detached, Unavailable
from . import session, subcommands
from .arguments import Arguments
from .wiring import World

_FOLDER_PATTERN = "ws-[0-9a-f]{12}"
_IN_USE = ".in-use"
_TOUCH_EVERY = 3600


def serve(env: dict[str, str]) -> int:
    relay, request = wire.Relay(), _read_request()
    if request is None:
        return 0
    notices: list[str] = []
    plan, env = variables.unpack(
        request["variables"], formats.read_plan(request["plan"]), env, notices.append
    )
    world, home = World(env, relay), Path(request["home"])
    try:
        signals.arm(only_int_cancels=True)
        if request["cancel"]:  # GitHub leaves the runner only seconds to wait, so this goes on without it
            signals.disarm()
        threading.Thread(target=_listen, args=(plan.options.orphan_timeout, home), daemon=True).start()
        if "arguments" in request:
            relay.send("end", {"code": subcommands.on_cluster(world, Arguments(*request["arguments"]), plan)})
        elif "removed" in request:
            changes.remove(home / "workspace", request["removed"])
            relay.send("end", {})
        else:
            relay.send("end", _run(world, plan, request, notices, lambda: relay.send("driving")))
        job_dirs.prune(home.parent, _FOLDER_PATTERN, _IN_USE, world.clock.time())
    except WITH_A_VERDICT as error:
        signals.disarm()
        relay.send("raise", error.verdict, str(error))
    except Detached:
        pass
    return 0


def _read_request() -> dict[str, Any] | None:
    """None if the connection broke first."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([0], [], [], 60)[0] or not (piece := os.read(0, 1 << 20)):
            return None
        line += piece
    request: dict[str, Any] = json.loads(line.partition(b"\n")[0])
    request["cancel"] = request.get("cancel") or b"\ncancel" in line
    return request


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


def _run(
    world: World, plan: Plan, request: dict[str, Any], notices: list[str], greet: Callable[[], None]
) -> dict[str, Any]:
    """Starts the run, or carries it on. The request is the same, so it does not matter which got through."""
    folder = JobFolder.at(plan.options.job_dir)
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner = Owner(folder.path)
        session.take_over(world, folder, owner)
        if folder.has("plan.json"):
            plan = folder.plan()
        else:
            variables.make_stand_ins(request["variables"])
            plan = world.plan_for_this_host(plan, world.console.notice)
            folder.save_plan(plan)
            for notice in (*notices, *like_sbatch.notices(plan, folder.path)):
                world.console.notice(notice)
        if plan.is_step:
            steps.adopt(steps.allocation_at(plan.options.allocation)[0], folder)
        if request["cancel"]:
            folder.ask_to_cancel()
            steps.revoke_unfinished(folder)
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder.path} on the cluster: {error.strerror}.") from None
    greet()
    shown = {position.shard: position for position in map(Position._make, request["shown"])}
    is_quiet = request["cancel"] and not request["can_submit"]  # as `release` and `cancel` are anywhere
    logs = world.logs(folder, plan, all_shown if is_quiet else shown.__getitem__)
    result = session.drive(world, folder, owner, plan, logs, request["can_submit"], on_login_node=True)
    return {
        "result": result,
        "is_held": plan.role is Role.ALLOCATION and not (folder.finished or request["cancel"]),
        "folders": [] if plan.role is Role.JOB else changes.folders_in(Path(request["home"], "workspace")),
        "has_outputs": any(log.folder.attempt(log.number).record().github_bytes for log in logs),
        **_files_to_fetch(plan, folder),
    }


def _files_to_fetch(plan: Plan, folder: JobFolder) -> dict[str, list[str]]:
    """The globs that a step has from its allocation start from that one's working directory."""
    wanted: dict[str, list[str]] = {"fetch": [], "fetch_for_allocation": [], "notes": []}
    if plan.role is Role.ALLOCATION:
        return wanted
    is_inherited = "fetch" in plan.inherited
    root = JobFolder.at(plan.options.allocation).plan().workdir if is_inherited else plan.workdir
    found, notes = paths.find(
        Path(root), all_globs(plan.options.fetch, plan.shards), folder.path, plan.evidence_roots
    )
    wanted["fetch_for_allocation" if is_inherited else "fetch"] += found
    wanted["notes"] += () if is_inherited else notes  # A later step may make the file.
    reports, _ = paths.find(
        Path(plan.globs_from or plan.workdir),
        all_globs(plan.options.junit, plan.shards),
        folder.path,
        plan.evidence_roots,
    )
    names = wanted["fetch_for_allocation" if plan.globs_from else "fetch"]
    names += [name for name, path in reports.items() if junit.is_report(Path(path)) is not False]
    return wanted
