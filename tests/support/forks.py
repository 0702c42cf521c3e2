"""A base repository, a fork of it, and GitHub's events about them, with the keys that its documentation gives."""

import subprocess

BASE = {"id": 1, "name": "code", "full_name": "org/code", "fork": False, "default_branch": "main"}
FORK = {"id": 2, "name": "code", "full_name": "stranger/code", "fork": True, "default_branch": "main"}
LABEL = "run-on-cluster"
_MAKEFILE = "test:\n\t@echo this is $$(cat who) on $$SLURMD_NODENAME\n"


def git(folder, *words):
    settings = ("-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "protocol.file.allow=always")
    return subprocess.run(
        ["git", *settings, *map(str, words)], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


class GitHub:
    """Has these commits, by name:

    old - base - newer    the branch main. The events come when it is at `base`.
      `- head - pushed    the pull request. The label is put on when it is at `head`.
    merge, merge-of-pushed: GitHub's own merges of those two into `base`.
    forged: has the parents of `merge`, and other files.
    """

    def __init__(self, folder):
        self.folder, self.commits = folder, {}
        git(folder, "init", "-qb", "main")
        (folder / "Makefile").write_text(_MAKEFILE)
        for name, parent, file in [
            ("old", "", "who"),
            ("base", "old", "news"),
            ("newer", "base", "news"),
            ("head", "old", "who"),
            ("pushed", "head", "who"),
        ]:
            if parent:
                git(folder, "checkout", "-q", self.commits[parent])
            (folder / file).write_text(name)
            git(folder, "add", ".")
            git(folder, "commit", "-qm", name)
            self._name(name, git(folder, "rev-parse", "HEAD"))
        for name, merged in (("merge", "head"), ("merge-of-pushed", "pushed")):
            git(folder, "checkout", "-q", self.commits["base"])
            git(folder, "merge", "-qm", "by GitHub", merged)
            self._name(name, git(folder, "rev-parse", "HEAD"))
        self._name(
            "forged", git(folder, "commit-tree", "pushed^{tree}", "-p", "base", "-p", "head", "-m", "x")
        )

    def _name(self, name, commit):
        self.commits[name] = commit
        git(self.folder, "tag", name, commit)

    def check_out(self, folder, name, ref="", origin="org/code", whole=False):
        """As actions/checkout does: only that commit, which `ref` then names."""
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "-q")
        git(folder, "remote", "add", "origin", f"https://example.org/{origin}")
        self.fetch(folder, name, ref, whole)
        git(folder, "checkout", "-q", self.commits[name])

    def fetch(self, folder, name, ref="", whole=True):
        depth = ["--depth=1"] * (not whole)
        git(folder, "fetch", "-q", "--no-tags", *depth, f"file://{self.folder}", f"{name}:{ref}".rstrip(":"))

    def pull_request(self, action="opened", head="head", source=FORK, label=None, merge=None):
        """The label stays on the pull request in every event."""
        pull_request = {
            "number": 7,
            "state": "open",
            "labels": [{"id": 5, "name": LABEL}],
            "merge_commit_sha": self.commits.get(merge),
            "head": {"label": "stranger:main", "ref": "main", "sha": self.commits[head], "repo": source},
            "base": {"label": "org:main", "ref": "main", "sha": self.commits["base"], "repo": BASE},
        }
        event = {"action": action, "number": 7, "pull_request": pull_request, "repository": BASE}
        return event | ({"label": {"id": 5, "name": label}} if label else {})

    def labeled(self, label=LABEL, **more):
        return self.pull_request("labeled", label=label, **more)

    def workflow_run(self, source=FORK):
        """For a fork, GitHub leaves `pull_requests` empty."""
        run = {
            "event": "pull_request",
            "conclusion": "success",
            "head_branch": "main",
            "head_sha": self.commits["head"],
            "head_commit": {"id": self.commits["head"]},
            "head_repository": source,
            "pull_requests": [],
            "repository": BASE,
        }
        return {"action": "completed", "workflow_run": run, "repository": BASE}
