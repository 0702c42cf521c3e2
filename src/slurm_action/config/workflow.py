"""Tells what the workflow has set from the runner machine's own variables.

A step that uses the action has GitHub's `env` context. A plain step has not, and compares with `allocate`.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Mapping

from ..jobdir.folder import JobFolder
from ..model import environment
from ..model.plan import Workflow
from ..util import files, process

_CONTEXT = "_SLURM_ACTION_ENV"
"""action.yml puts GitHub's `env` context there: `env` at every level, and what GITHUB_ENV was given."""
_SET_BY_ACT = r"ImageOS|INPUT_.+"
_FILE = "variables.json"
_PRIVATE_KEY = r"(?s)PRIVATE KEY-----(.+?)-----END"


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
    return process.environment_of(runners_process(env) or 1) if env.get(_CONTEXT) else {}


def runners_process(env: Mapping[str, str]) -> int:
    """The id of the process that has started this step of action.yml. From inside a container it is 0."""
    pid = int(env.get("_SLURM_ACTION_CALLER") or os.getppid())  # the launcher's parent, known with no /proc
    while env.get(_CONTEXT) and pid > 1 and _CONTEXT in process.environment_of(pid):
        pid = process.parent_of(pid)
    return pid


def actions_folder(env: Mapping[str, str]) -> str:
    """Where the runner has downloaded the job's actions. No variable names this folder."""
    parent = os.path.dirname(env.get("RUNNER_TEMP", "").rstrip("/"))
    return parent and os.path.join(parent, "act/actions" if env.get("ACT") else "_actions")


class Baseline:
    """The environment of `allocate`, as names and salted digests. The machine's own variables stand still."""

    def __init__(self, allocation: JobFolder) -> None:
        self._saved = allocation.load(_FILE)

    @staticmethod
    def is_in(allocation: JobFolder) -> bool:
        return allocation.has(_FILE)

    @staticmethod
    def note(allocation: JobFolder, env: Mapping[str, str], machine: Mapping[str, str], ssh_key: str) -> None:
        """`machine` is the runner's own environment, whose values come back where `allocate` had its own."""
        salt, variables = files.token() + files.token(), environment.for_job(env)
        digests = {
            "variables": {name: _digest(salt, value) for name, value in variables.items()},
            "machine": {name: _digest(salt, value) for name, value in machine.items() if name in variables},
            "path": [_digest(salt, entry) for entry in env.get("PATH", "").split(":")],
            "keys": [_digest(salt, body) for body in _keys_in(ssh_key)],
        }
        allocation.save(_FILE, {"salt": salt, **digests})

    def workflow(self, allocates: Workflow, own: Workflow, env: Mapping[str, str]) -> Workflow:
        """A step's. `own` is what GitHub has told the step itself, which for slurm-shell is nothing."""
        before, machine = self._saved["variables"], self._saved.get("machine", {})
        names, since_allocate = [], []
        for name, value in environment.for_job(env).items():
            digest = self._digest(value)
            if not environment.can_be_the_workflows(name) or self.holds_key(value):
                continue
            if name == "PATH" or digest == before.get(name):
                names += [name] * (name in own.names or name in allocates.names)
            elif name in own.names or digest != machine.get(name):
                names.append(name)
                since_allocate.append(name)
        front, end = self._added_to_path(allocates, env.get("PATH", ""))
        return Workflow(names, front, since_allocate, end)

    def holds_key(self, value: str) -> bool:
        """Whether a text holds the private key of ssh-key."""
        return any(self._digest(body) in self._saved["keys"] for body in _keys_in(value))

    def _added_to_path(self, allocates: Workflow, path: str) -> tuple[list[str], list[str]]:
        """The folders before all of the machine's, and the others that are not the machine's.

        PATH is read from its end, so that a folder that was there, and has been put in front too, counts.
        """
        added = [*allocates.path, *allocates.path_end]
        machines = Counter(self._saved["path"]) - Counter(map(self._digest, added))
        front: list[str] = []
        end: list[str] = []
        for folder in filter(None, reversed(path.split(":"))):
            machines[self._digest(folder)] -= 1
            front, end = ([folder, *front], end) if machines[self._digest(folder)] < 0 else ([], front + end)
        return list(dict.fromkeys(front)), end

    def _digest(self, value: str) -> str:
        return _digest(self._saved["salt"], value)


def _keys_in(text: str) -> list[str]:
    return ["".join(body.split()) for body in re.findall(_PRIVATE_KEY, text)]


def _digest(salt: str, value: str) -> str:
    return hashlib.sha256(os.fsencode(salt + value)).hexdigest()
