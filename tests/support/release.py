"""A temporary repository of this project's files, to cut releases in."""

import os
import shutil
import subprocess
import sys

from .step import ROOT

SHIPPED = ["src", "scripts", ".github", "docs", "workflows-templates"]


class Clone:
    def __init__(self, root):
        self.root = root
        self._env = {"PATH": os.environ["PATH"], "HOME": str(root.parent), "GIT_CONFIG_NOSYSTEM": "1"}
        for name in SHIPPED:
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("action.yml", "README.md", ".gitignore"):
            shutil.copy(ROOT / name, root)
        self.git("init", "-qb", "main")
        self.git("config", "user.name", "t")
        self.git("config", "user.email", "t@example.org")
        self.git("add", ".")
        self.git("commit", "-qm", "Copy the project")

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.root, env=self._env, text=True).strip()

    def release(self, *arguments):
        argv = [sys.executable, self.root / "scripts/release", *arguments]
        return subprocess.run(argv, env=self._env, capture_output=True, text=True)
