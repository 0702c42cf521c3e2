"""Which of a step's variables go to its allocation: those that are new or have changed since `allocate`.

GitHub does not tell a shell which variables are the step's `env`. The rest describe the runner, and stay.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ..jobdir.folder import JobFolder
from ..model.environment import for_job
from ..util import files
from .copy import Site

_FILE = "variables.json"
_OF_THE_RUNNER = (
    r"PATH|PWD|OLDPWD|SHLVL|_|GITHUB_STATE|GITHUB_ACTION(_\w+)?|RUNNER_\w+"
    r"|SSH_AUTH_SOCK|SSH_AGENT_PID|SLURM_ACTION_\w+"
)
_PRIVATE_KEY = r"(?s)PRIVATE KEY-----(.+?)-----END"


class Baseline:
    """The environment of `allocate`, as names and salted digests."""

    def __init__(self, allocation: JobFolder) -> None:
        self._saved, self._commands = allocation.load(_FILE), str(allocation.path / "bin")

    @staticmethod
    def note(allocation: JobFolder, env: Mapping[str, str], key: str) -> None:
        if allocation.has(_FILE):
            return
        salt = files.token() + files.token()
        digests = {
            "variables": {name: _digest(salt, value) for name, value in for_job(env, False).items()},
            "path": [_digest(salt, entry) for entry in env.get("PATH", "").split(":")],
            "keys": [_digest(salt, body) for body in _keys_in(key)],
        }
        allocation.save(_FILE, {"salt": salt, **digests})

    def changed(self, env: Mapping[str, str]) -> dict[str, str]:
        return {
            name: value
            for name, value in for_job(env, on_cluster=False).items()
            if self._saved["variables"].get(name) != _digest(self._saved["salt"], value)
            and not re.fullmatch(_OF_THE_RUNNER, name)
            and not self.holds_key(value)
        }

    def holds_key(self, value: str) -> bool:
        return any(_digest(self._saved["salt"], body) in self._saved["keys"] for body in _keys_in(value))

    def added_to_path(self, env: Mapping[str, str]) -> list[str]:
        """Read from the end, so that a folder that was there, and has been put in front too, counts."""
        known, added = Counter(self._saved["path"]), []
        for entry in reversed(env.get("PATH", "").split(":")):
            digest = _digest(self._saved["salt"], entry)
            known[digest] -= 1
            if known[digest] < 0 and entry not in ("", self._commands):
                added.append(entry)
        return added[::-1]


def with_paths_moved(value: str, workspaces: Iterable[str], site: Site) -> str:
    """Also inside a list or a flag, as in a:/work/lib or -I/work/include. The cluster's own paths stay."""
    spellings = "|".join(re.escape(each) for each in workspaces if each.strip("/"))
    if not spellings:
        return value
    pattern = rf"({re.escape(site.home)})|(?:(?<![\w.-])|(?<=-[A-Za-z]))(?:{spellings})(?![\w.-])"
    return re.sub(pattern, lambda match: match[1] or site.workspace, value)


def _keys_in(text: str) -> list[str]:
    return ["".join(body.split()) for body in re.findall(_PRIVATE_KEY, text)]


def _digest(salt: str, value: str) -> str:
    return hashlib.sha256(os.fsencode(salt + value)).hexdigest()
