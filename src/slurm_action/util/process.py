"""Processes. `run` is the one function that runs a command to its end."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

NOT_STARTED = 127
"""The program is missing, or may not be run."""
_NOT_NOW = 126
"""As at the limit on processes. A later try may work."""


class Finished(NamedTuple):
    code: int | None
    """None if it was still running at its timeout."""
    out: str = ""
    err: str = ""

    @property
    def message(self) -> str:
        """What it said, for quoting to a person."""
        said = "\n".join(part.strip() for part in (self.out, self.err) if part.strip())[-2000:]
        if self.code is None:
            return f"{said}\n(no answer in time)".strip()
        return said or f"(exit code {self.code}, and no output)"


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    env: Mapping[str, str],
    cwd: str | None = None,
    stdin: bytes = b"",
    meanwhile: Callable[[], object] | None = None,
    stop_at: Callable[[str], bool] | None = None,
) -> Finished:
    """Never raises for the command's sake. Calls `meanwhile` while it waits: often at first, so that a
    quick sbatch leaves time for other shards too, and then ten times a second.

    The command is also ended, as at its timeout, once `stop_at` is true of what it has said on stderr.
    """
    try:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        is_lasting = isinstance(error, (FileNotFoundError, PermissionError))
        return Finished(NOT_STARTED if is_lasting else _NOT_NOW, err=f"{argv[0]}: {error.strerror}")
    deadline, gap = time.monotonic() + timeout, 0.005
    try:
        while True:
            try:
                out, err = child.communicate(stdin or None, timeout=gap if meanwhile or stop_at else timeout)
                return Finished(child.returncode, _text(out), _text(err))
            except subprocess.TimeoutExpired as waiting:
                if time.monotonic() >= deadline or (stop_at and stop_at(_text(waiting.stderr))):
                    return Finished(None, _text(waiting.stdout), _text(waiting.stderr))
            if meanwhile:
                meanwhile()
            gap = min(0.1, gap * 2)
    finally:
        end(child)


def end(child: subprocess.Popen[bytes]) -> None:
    """Kills a child that leads its own session, and what it started: sites wrap Slurm's commands."""
    if child.returncode is None:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGKILL)
            child.wait(1)


def started_at(pid: int) -> str | None:
    """A token that tells this process from a later one with its pid, or None if it has ended."""
    try:
        os.kill(pid, 0)
        if not os.path.isdir("/proc/self"):
            return ""
        fields = _stat(pid)
    except OSError:
        return None
    return None if fields[0] in b"ZX" else fields[19].decode()


def self_and_launcher(env: Mapping[str, str]) -> list[tuple[int, str]]:
    """This process, then scripts/slurm-action if that started it. Each has its id and its `started_at`."""
    pids = [os.getpid(), os.getppid()] if "_SLURM_ACTION_NOTE" in env else [os.getpid()]
    return [(pid, started_at(pid) or "") for pid in pids]


def own_environment() -> dict[str, str]:
    """The caller's environment: without the LC_CTYPE that Python sets for itself in the C locale, and with
    what github/command.sh has taken past the launcher under other names."""
    env = {name.removeprefix("_SLURM_ACTION_ASIDE_"): value for name, value in os.environ.items()}
    if env.get("LC_CTYPE") == "C.UTF-8" and os.path.exists("/proc/self/environ"):
        del env["LC_CTYPE"]
        env.update({name: value for name, value in environment_of(os.getpid()).items() if name == "LC_CTYPE"})
    return env


def environment_of(pid: int) -> dict[str, str]:
    """The one that a process was started with. Empty if it cannot be read."""
    try:
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    except OSError:
        return {}
    return dict(entry.partition("=")[::2] for entry in entries if entry)


def parent_of(pid: int) -> int:
    """For a process that is known to live."""
    return int(_stat(pid)[1])


def _stat(pid: int) -> list[bytes]:
    """The fields after the program's name: the state, the parent's id, and so on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def to_find_programs(env: Mapping[str, str]) -> dict[str, str]:
    """The least that a program needs, even one from a module, for a call that no setting may change."""
    return {name: env[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in env}


def which(program: str, env: Mapping[str, str]) -> str | None:
    return shutil.which(program, path=os.pathsep.join(os.get_exec_path(env)))


def _text(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace")
