"""The login node's side: the same run as anywhere, for as long as the CI runner is heard from.

When it is not, this process goes and leaves the job alone. So the lease follows the CI runner.
"""

from __future__ import annotations

import json
import os
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..evidence import junit, paths
from ..jobdir import formats, job_dirs
from ..jobdir.folder import JobFolder
from ..jobdir.owner import Owner
from ..model import like_sbatch
from ..model.console import Position
from ..model.plan import Plan
from ..model.shards import all_globs
from ..ssh import wire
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
    world = World({**env, **request["env"]}, relay)
    plan, home = formats.read_plan(request["plan"]), Path(request["home"])
    try:
        signals.arm(only_int_cancels=True)
        threading.Thread(target=_listen, args=(plan.options.orphan_timeout, home), daemon=True).start()
        if "arguments" in request:
            relay.send("end", {"code": subcommands.on_cluster(world, Arguments(*request["arguments"]), plan)})
        else:
            relay.send("end", _run(world, plan, request, lambda: relay.send("driving")))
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
    touched = time.monotonic()
    while select.select([0], [], [], patience)[0] and (heard := os.read(0, 4096)):
        if heard.strip():
            signals.interrupt()
        if time.monotonic() - touched > _TOUCH_EVERY:
            (home / _IN_USE).touch()
            touched = time.monotonic()
    signals.detach()


def _run(world: World, plan: Plan, request: dict[str, Any], greet: Callable[[], None]) -> dict[str, Any]:
    """Starts the run, or carries it on. The request is the same, so it does not matter which got through."""
    folder = JobFolder.at(plan.options.job_dir)
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner = _take_over(world, folder)
        if folder.has("plan.json"):
            plan = folder.plan()
        else:
            plan = world.plan_for_this_host(plan, world.console.notice)
            folder.save_plan(plan)
            for notice in like_sbatch.notices(plan, folder.path):
                world.console.notice(notice)
        if request["cancel"]:
            folder.ask_to_cancel()
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder.path} on the cluster: {error.strerror}.") from None
    greet()
    shown = {position.shard: position for position in map(Position._make, request["shown"])}
    logs = world.logs(folder, plan, shown.__getitem__)
    result = session.drive(world, folder, owner, plan, logs)
    found, notes = paths.find(
        Path(plan.workdir), all_globs(plan.options.fetch, plan.shards), private=folder.path
    )
    reports, _ = paths.find(
        Path(plan.workdir), all_globs(plan.options.junit, plan.shards), private=folder.path
    )
    reports = {name: path for name, path in reports.items() if junit.is_report(path) is not False}
    return {"result": result, "fetch": list({**found, **reports}), "notes": notes}


def _take_over(world: World, folder: JobFolder) -> Owner:
    """Only one CI runner knows this folder, so the last owner has lost its connection, dead or not."""
    owner = Owner(folder.path)
    deadline = world.clock.monotonic() + 1
    while not owner.take(force=world.clock.monotonic() >= deadline):
        world.clock.sleep(0.1)
    return owner
