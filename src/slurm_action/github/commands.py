"""The programs that an allocation puts on the PATH of a workflow's later steps. command.sh is each of them.

The runner looks a step's shell up on the PATH. So after `enter`, a `bash` of ours gets every bash step.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..config import workflow
from ..jobdir.folder import JobFolder
from ..node import assignments
from ..util import files, process
from . import shell_steps

_PACKAGE = Path(__file__).resolve().parent.parent
_SCRIPT = Path(__file__).with_name("command.sh").read_text(encoding="utf-8")
_ALWAYS = ("bash", "sh", "python")
"""`shell: python` moves even if only the nodes have a `python`, from a module or a virtual environment."""
_IF_THE_RUNNER_HAS_IT = (
    *("dash", "zsh", "ksh", "csh", "tcsh", "fish", "pwsh"),
    *("python3", "perl", "ruby", "node", "Rscript", "julia"),
)
"""An action that looks for one of these must not find ours where there is no real one."""


def write_commands(allocation: JobFolder, env: Mapping[str, str]) -> Path:
    """Returns a folder for the PATH. Its commands use this very copy of the action, and this Python."""
    return _write(allocation, allocation.path / "bin", ("slurm-action", "slurm-shell"), env)


def write_shells(allocation: JobFolder, env: Mapping[str, str]) -> Path:
    found = [name for name in _IF_THE_RUNNER_HAS_IT if process.which(name, env)]
    return _write(allocation, shells_of(allocation), (*_ALWAYS, *found), env)


def shells_of(allocation: JobFolder) -> Path:
    """This folder is there from `enter` to `release`."""
    return allocation.path / "shells"


def remove_shells(allocation: JobFolder) -> None:
    shutil.rmtree(shells_of(allocation), ignore_errors=True)


def _write(allocation: JobFolder, folder: Path, names: Iterable[str], env: Mapping[str, str]) -> Path:
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/bash"
    launcher = _PACKAGE.parent.parent / "scripts" / "slurm-action"
    settings = assignments(
        allocation=allocation.path,
        shells=shells_of(allocation),
        step_files=shell_steps.folder_of_files(env),
        runner=workflow.runners_process(env),
        seen=allocation.path / shell_steps.SEEN,
        python=sys.executable,
        program=[bash, str(launcher)] if launcher.exists() else [sys.executable, str(_PACKAGE / "boot.py")],
    )
    script = os.fsencode("\n".join([f"#!{bash} -p", *settings, _SCRIPT]))
    folder.mkdir(exist_ok=True)
    for name in set(names) - set(files.names_in(folder)):  # a resumed run may have a full disk
        files.replace(folder / name, script, mode=0o700)
    return folder
