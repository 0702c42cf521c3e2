"""Tells what the workflow has set from the runner machine's own variables, in a step that uses the action."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from ..model import environment
from ..model.plan import Workflow
from ..util import process

_CONTEXT = "_SLURM_ACTION_ENV"
"""action.yml puts GitHub's `env` context there: `env` at every level, and what GITHUB_ENV was given."""
_SET_BY_ACT = r"ImageOS|INPUT_.+"


def of_this_step(env: Mapping[str, str]) -> Workflow:
    """Empty on the command line."""
    if not env.get(_CONTEXT):
        return Workflow()
    context, machine = json.loads(env[_CONTEXT]) or {}, of_the_machine(env)
    names = [name for name in environment.for_job(env) if name in context]
    if env.get("ACT"):  # its context holds the machine's variables too
        names = [name for name in names if context[name] != machine.get(name)]
        names = [name for name in names if not re.fullmatch(_SET_BY_ACT, name)]
    # No context has GITHUB_PATH's folders. They are what stands before the PATH that the runner began with.
    path, front = f":{env.get('PATH', '')}:", ""
    for earlier in filter(None, (context.get("PATH"), machine.get("PATH"))):
        front = path.rpartition(f":{earlier}:")[0] or front
    folders = list(dict.fromkeys(filter(None, front.split(":"))))
    known = ["", *folders, *machine.get("PATH", path).split(":")]
    return Workflow(
        list(filter(environment.can_be_the_workflows, names)),
        folders,
        path_end=[folder for folder in path.split(":") if folder not in known],
    )


def of_the_machine(env: Mapping[str, str]) -> dict[str, str]:
    """The environment of the runner's process, which has started this step. Empty if it cannot be read."""
    if not env.get(_CONTEXT):
        return {}
    pid = os.getppid()
    while _CONTEXT in (found := process.environment_of(pid or 1)) and pid > 1:  # 0: from outside a container
        pid = process.parent_of(pid)
    return found
