"""The folders that a container must see."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from ..model.plan import Plan


def needed(plan: Plan, job_folder: Path, env: Mapping[str, str]) -> list[str]:
    """The runner's own folders count only if the job lies in them, which shows that the nodes share them."""
    own = [plan.submit_dir, plan.workdir, str(job_folder)]
    runners = [env.get(name, "") for name in ("GITHUB_WORKSPACE", "RUNNER_TEMP")]
    around = [each for each in runners if each.strip("/") and any(_holds(each, path) for path in own)]
    # A link may lead out of the folder that holds it, so only a real subfolder is left out.
    folders = list(dict.fromkeys([*around, *own]))
    return [path for path in folders if not any(_covers(other, path) for other in folders if other != path)]


def _holds(outer: str, path: str) -> bool:
    return Path(path).is_relative_to(outer)


def _covers(outer: str, path: str) -> bool:
    if not _holds(outer, path):
        return False
    return Path(os.path.realpath(outer), Path(path).relative_to(outer)) == Path(os.path.realpath(path))


def of_the_user(plan: Plan) -> list[str]:
    """Each as SOURCE:TARGET or SOURCE:TARGET:ro, which both runtimes take."""
    found = []
    for mount in plan.options.container_mounts:
        source, *rest = mount.split(":")
        source = os.path.expanduser(source)
        found.append(":".join([source, *(rest or [source])]))
    return found
