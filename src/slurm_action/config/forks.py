"""The option `forks`: whether the workspace may go to the cluster, when a fork has set the workflow off.

Only two triggers are checked. They run the base's workflow file with its secrets, so a fork cannot edit the
check away, as it could under pull_request.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..util import files
from ..util.errors import Rejected
from .clones import Clone, folders_in
from .event import Event

_KEYS = {
    "pull_request_target": ("pull_request.head.repo.full_name", "pull_request.head.sha"),
    "workflow_run": ("workflow_run.head_repository.full_name", "workflow_run.head_sha"),
}
"""For each trigger, where its event names the head repository and its commit."""


def is_checked(env: Mapping[str, str]) -> bool:
    return env.get("GITHUB_EVENT_NAME") in _KEYS


def check(policy: str, working_directory: str, env: Mapping[str, str]) -> None:
    """Raises Rejected unless each checkout of the project holds the base's code, or approved code."""
    if policy == "allow" or not (change := _Change(env)).is_a_forks:
        return
    label = policy.partition(":")[2]
    workspace = Path(os.path.realpath(env.get("GITHUB_WORKSPACE") or "."))
    clones = list(change.clones(workspace, Path(os.path.realpath(working_directory))))
    if not clones and files.names_in(workspace):
        raise Rejected(
            f"This event is from {change.source}, and {workspace} has files but no Git checkout of the "
            "project, so nothing tells whose they are. Check it out with Git 2.18 or newer on the PATH, "
            "or set forks: allow."
        )
    for clone in clones:
        if problem := change.problem_with(clone, label):
            is_nested = clone.folder != workspace
            raise Rejected(problem + " If an earlier run has left that folder, remove it." * is_nested)


class _Change:
    """What the event says of the two repositories."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env, self._trigger, self._event = env, env["GITHUB_EVENT_NAME"], Event(env)
        event = self._event
        head_repository, self._head = map(event.text, _KEYS[self._trigger])
        if not self._head:
            raise Rejected(
                f"The file of this {self._trigger} event is missing or names no commit, so a fork's code "
                "cannot be told from the base's. Check GITHUB_EVENT_PATH, or under act give it --eventpath."
            )
        self._base = (event.text("repository.full_name") or env.get("GITHUB_REPOSITORY", "")).lower()
        self._fork = head_repository.lower()
        self.is_a_forks = not self._fork or self._fork != self._base
        self.source = f"the fork {head_repository}" if head_repository else "a fork that has been deleted"
        self._base_commits = [env.get("GITHUB_SHA", ""), event.text("pull_request.base.sha")]

    def clones(self, workspace: Path, workdir: Path) -> Iterator[Clone]:
        """Those of this project. A submodule, a dependency or a test's own repository is not one."""
        around = [each for each in (workdir, *workdir.parents) if not workspace.is_relative_to(each)]
        for folder in dict.fromkeys([*folders_in(workspace), *(f for f in around if (f / ".git").exists())]):
            clone = Clone(folder, self._env)
            remotes = clone.remotes().values()
            if (
                (folder == workspace and not remotes)
                or {*remotes, *clone.last_fetched_from()} & {self._base, self._fork}
                or any(map(clone.commit, (self._head, *self._base_commits)))
            ):
                yield clone

    def problem_with(self, clone: Clone, label: str) -> str:
        commit = clone.commit("HEAD")
        is_staged = bool(commit) and clone.has_staged_changes()
        if commit and not is_staged and self._is_the_bases(clone, commit):
            return ""
        is_the_events = bool(commit) and not is_staged and self._is_the_events(clone, commit)
        held = f"the commit {commit[:12]}{' with staged changes' * is_staged}" if commit else "no commit"
        found = f"This event is from {self.source}, and {clone.folder} has {held}"
        if self._trigger == "workflow_run":
            return (
                f"{found}, which is not known to be the base's. No label counts under workflow_run. "
                "Use pull_request_target with forks: label:NAME, or set forks: allow."
            )
        if not label:
            return (
                f"{found}, which is not known to be the base's. To run a fork's code, set forks: label:NAME, "
                "so that a maintainer approves each commit, or forks: allow."
            )
        if not self._puts_on(label):
            return (
                f"{found}, which nobody has approved. To approve it, a maintainer puts the label '{label}' "
                "on the pull request, or takes it off and puts it on again. Each push needs that anew, "
                "and the workflow needs types: [labeled] under pull_request_target."
            )
        if not is_the_events:
            return (
                f"{found}, but the label approved {self._head[:12]}. "
                "Give the checkout ref: ${{ github.event.pull_request.head.sha }}."
            )
        return ""

    def _puts_on(self, label: str) -> bool:
        """A label that is merely still there was put on for an earlier commit."""
        event = self._event
        return event.text("action") == "labeled" and event.text("label.name").lower() == label.lower()

    def _is_the_bases(self, clone: Clone, commit: str) -> bool:
        """A branch may have moved on since the event, so its tip counts too, if origin is the base."""
        tips = self._base_commits.copy()
        if clone.remotes().get("origin") == self._base:
            branches = map(self._event.text, ("pull_request.base.ref", "repository.default_branch"))
            tips += [f"refs/remotes/origin/{branch}" for branch in branches]
        return any(clone.leads_to(commit, tip) for tip in map(clone.commit, tips) if tip)

    def _is_the_events(self, clone: Clone, commit: str) -> bool:
        """The fork's commit, or its merge with the base.

        The right parents are not enough: the fork can push a commit that has them, with any files.
        """
        parents = clone.parents(commit)
        if commit == self._head or len(parents) != 2 or self._head not in parents:
            return commit == self._head
        merges = [self._event.text("pull_request.merge_commit_sha")]
        if clone.remotes().get("origin") == self._base:  # where actions/checkout puts GitHub's merge
            merges.append(clone.commit(f"refs/remotes/pull/{self._event.at('pull_request.number')}/merge"))
        if commit in merges and parents[1] == self._head:
            return True
        parents.remove(self._head)
        return self._is_the_bases(clone, parents[0]) and clone.is_plain_merge(commit)
