"""A step that an ordinary user runs. Root passes every permission check, and so hides mistakes."""

import functools
import os
import pwd
import shutil
import subprocess

from .step import ROOT, Step, tool

USER = "nobody"  # every host has this account, so the tests create none
SYSTEM_PYTHON = "/usr/bin/python3"


@functools.cache
def _compile_for_the_systems_python():
    """Each copy then comes with its bytecode. In the NFS guest this fails, as the checkout is read-only."""
    subprocess.run([SYSTEM_PYTHON, "-E", "-m", "compileall", "-qq", ROOT / "src"], check=False)


class UserStep(Step):
    """The checkout and the tests' Python may be in root's home, so it uses a copy and the system's Python."""

    def __init__(self, folder, **env):
        super().__init__(folder, USER=USER, LOGNAME=USER, SLURM_ACTION_PYTHON=SYSTEM_PYTHON, **env)
        _compile_for_the_systems_python()
        others = shutil.ignore_patterns("*.cpython-39.pyc", "*.cpython-313.pyc", "*.pyc.*")
        self._account = account = pwd.getpwnam(USER)
        for name in ("src", "scripts"):
            shutil.copytree(ROOT / name, folder / "action" / name, ignore=others)
        become = (tool("setpriv"), f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--init-groups")
        self.program = (*become, "bash", folder / "action/scripts/slurm-action")
        for path in (folder, *folder.rglob("*")):
            self.hand_over(path)

    def hand_over(self, path):
        os.chown(path, self._account.pw_uid, self._account.pw_gid)

    def new_call_folder(self):
        folder = super().new_call_folder()
        for path in (folder, *folder.iterdir()):
            self.hand_over(path)
        return folder
