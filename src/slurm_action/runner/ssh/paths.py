"""The runner's folders that have a counterpart on the cluster, and how a path is moved between the two."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .copy import Remote


def workspace_of(env: Mapping[str, str]) -> Path:
    return Path(os.path.realpath(env.get("GITHUB_WORKSPACE") or "."))


class Paths:
    def __init__(
        self,
        workspace: Path,
        env: Mapping[str, str],
        remote: Remote,
        actions: str = "",
        sent: Sequence[Path] = (),
    ) -> None:
        """`actions` is the runner's folder of actions, if they travel. `sent` is what else does."""
        self.workspace, self.remote, self._sent = workspace, remote, sent
        copies = [
            (env.get("GITHUB_WORKSPACE", ""), remote.workspace),
            (str(workspace), remote.workspace),
            (env.get("RUNNER_TEMP", ""), remote.temp),
            (actions, remote.actions),
        ]
        copies = [(here.rstrip("/"), there) for here, there in copies if here.rstrip("/")]
        self._there = {env.get("RUNNER_WORKSPACE", "").rstrip("/"): remote.home, **dict(copies)}
        self._there.pop("", None)
        self._there[remote.home] = remote.home
        self._here = {there: here for here, there in reversed(copies)} | {remote.stand_ins: remote.stand_ins}

    def moved(self, value: str) -> str:
        """Also inside a list or a flag, as in a:/work/lib or -I/work/include. The cluster's paths stay."""
        return _replaced(value, self._there)

    def moved_back(self, value: str) -> str:
        return _replaced(value, self._here)

    def place_of(self, path: str) -> str:
        """A path in a folder that is copied has moved with it. Any other is taken to be the cluster's."""
        real = Path(os.path.realpath(path))
        for here, there in self._there.items():
            top = Path(os.path.realpath(here))
            is_copied = there == self.remote.workspace or self.is_sent(real) or real == top
            if is_copied and there != self.remote.home and real.is_relative_to(top):
                return str(there / real.relative_to(top))
        return path

    def is_sent(self, path: str | Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(os.path.realpath(each)) for each in self._sent)


def _replaced(value: str, folders: Mapping[str, str]) -> str:
    either = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    pattern = rf"(?:(?<![\w.-])|(?<=-[A-Za-z]))(?:{either})(?![\w.-])"
    return re.sub(pattern, lambda match: folders[match[0]], value)
