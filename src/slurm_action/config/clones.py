"""The Git clones in a workspace, and what each has checked out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..util import files, process
from ..util.errors import Rejected, Unavailable

_URL = r".*[:/]([^:/\n]+/[^/\n]+?)(?:\.git)?/?$"


def folders_in(workspace: Path) -> Iterator[Path]:
    """At any depth, since actions/checkout takes a `path`."""
    for parent, folders, names in os.walk(workspace):
        if ".git" in folders or ".git" in names:
            yield Path(parent)
        folders[:] = [name for name in folders if name != ".git"]


class Clone:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        # A partial clone would fetch any commit that it is asked about, so no protocol is allowed.
        self._env = {**process.to_find_programs(env), "GIT_ALLOW_PROTOCOL": ""}

    def _git(self, *words: str) -> process.Finished:
        """With --git-dir, git does not mind another owner, as in a workflow's `container`."""
        git = ["git", "--git-dir=.git", "--no-replace-objects", "-c", "core.fsmonitor="]
        reply = process.run([*git, *words], timeout=120, env=self._env, cwd=str(self.folder))
        if reply.code == process.NOT_STARTED:
            raise Rejected(
                f"forks needs git on the runner's PATH, to tell whose code is checked out: {reply.message}"
            )
        if reply.code not in (0, 1, 128, 129):
            raise Unavailable(f"git cannot say what is checked out in {self.folder}: {reply.message}")
        return reply

    def commit(self, name: str) -> str:
        """The commit that a ref or an id stands for. Empty if this clone lacks it."""
        if not re.fullmatch(r"\w[^\0]*", name):
            return ""
        return self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").out.strip()

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, since `git log` shows none in a shallow clone."""
        headers = self._git("cat-file", "commit", commit).out.partition("\n\n")[0]
        return re.findall(r"(?m)^parent (\w+)$", headers)

    def leads_to(self, commit: str, later: str) -> bool:
        return self._git("merge-base", "--is-ancestor", commit, later).code == 0

    def is_plain_merge(self, commit: str) -> bool:
        """Whether merging its parents again gives its files. That needs their history, and Git 2.38."""
        merged = self._git("merge-tree", "--write-tree", *self.parents(commit))
        return merged.code == 0 and merged.out == self._git("rev-parse", f"{commit}^{{tree}}").out

    def has_staged_changes(self) -> bool:
        """As `git merge --squash` leaves, with HEAD where it was."""
        return self._git("diff-index", "--cached", "--quiet", "HEAD", "--").code != 0

    def remotes(self) -> dict[str, str]:
        """Each remote's repository, as owner/name in lower case."""
        said = self._git("config", "--get-regexp", r"^remote\..*\.url$").out.lower()
        return dict(re.findall(rf"(?m)^remote\.(\S+)\.url {_URL}", said))

    def last_fetched_from(self) -> list[str]:
        """The same for `git fetch URL`, which makes no remote."""
        said = files.peek(self.folder / ".git/FETCH_HEAD").decode(errors="replace").lower()
        return re.findall(rf"(?m)^{_URL}", said)
