"""The environment of `allocate`, as names and salted digests, by which a step tells what has changed since.

GitHub does not tell a shell which of its variables are the workflow's. But the machine's own stand still.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping

from ..model import environment
from ..model.plan import Workflow
from ..util import files
from .folder import JobFolder

_FILE = "variables.json"
_PRIVATE_KEY = r"(?s)PRIVATE KEY-----(.+?)-----END"


class Baseline:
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
