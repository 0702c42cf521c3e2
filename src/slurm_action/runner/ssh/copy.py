"""What goes to the cluster, and what comes back."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...evidence import keep
from ...jobdir.folder import JobFolder
from ...node import assignments
from ...util import files
from ...util.errors import Rejected, Unavailable
from ...util.files import safe_name
from ...util.redact import Redactor
from . import refusals
from .link import BEGIN, LONGEST_COPY, Broken, DiskFull, Link

_PACKAGE = Path(__file__).parents[2]
_PREPARE = [
    (_PACKAGE / name).read_text(encoding="utf-8") for name in ("find_python.sh", "runner/ssh/prepare.sh")
]
_NAMED_ON_STDIN = ("--from0", "--files-from=-")
# rsync compares each file that it pulls with each name on its stdin, so the time grows with the square.
# It does not for a list that lies on the cluster, which costs one more call.
_LONGEST_LIST_ON_STDIN = 3000
_STAYS_BEHIND = (
    ".git/config",
    ".git/modules/**/config",
    "config.worktree",
    ".git-credentials",
    ".netrc",
    ".ssh/",
)
_EXCLUDED = [f"--exclude={pattern}" for pattern in _STAYS_BEHIND]


class Remote(NamedTuple):
    """Where things are on the cluster."""

    home: str
    """This workflow job's folder under remote-dir."""
    python: str
    id: str = ""
    """Differs for each copy of the workspace: on another cluster, say, or after a purge."""
    version: str = ""
    """Of the program. Each has its own folder, since a run may be carried on by a newer action."""

    @property
    def workspace(self) -> str:
        return f"{self.home}/workspace"

    @property
    def temp(self) -> str:
        return f"{self.home}/temp"

    @property
    def stand_ins(self) -> str:
        """For those of the runner's places that are not copied."""
        return f"{self.temp}/_runner"

    @property
    def actions(self) -> str:
        return f"{self.home}/actions"

    @property
    def package(self) -> str:
        return f"{self.home}/runner/{self.version}/slurm_action"

    @property
    def program(self) -> list[str]:
        return [self.python, "-E", f"{self.package}/boot.py"]


def prepare(link: Link, remote_dir: str, key: str, timeout: float = 120) -> Remote:
    """Makes the workflow job's folder, and sees that this very program is in it."""
    version = program_version()
    lines = assignments(root=remote_dir, key=key, new_id=files.token(), version=version, begin=BEGIN.decode())
    reply = link.run_script("\n".join([*lines, *_PREPARE]), timeout)
    if reply.code in (None, 255):
        raise Broken(reply.message)
    found = dict(
        re.findall(r"(?m)^(python|rsync|home|id|has_program)=(.*)$", reply.out.partition(BEGIN.decode())[2])
    )
    if not found:
        raise Rejected(f"{refusals.of_the_session(reply.message, link.host)} It said: {reply.message[-300:]}")
    if not found.get("python"):
        raise Rejected(
            f"There is no Python 3.9 or newer on {link.host}. Load one in that user's login profile, "
            "or export SLURM_ACTION_PYTHON there."
        )
    if not found.get("rsync"):
        raise Rejected(f"There is no rsync on {link.host}. Put one on the PATH in that user's login profile.")
    if not found.get("home"):
        raise Rejected(
            f"Cannot make a folder under {remote_dir} on {link.host}. Correct remote-dir: {reply.err[-300:]}"
        )
    link.rsync_program = found["rsync"]
    remote = Remote(found["home"], found["python"], safe_name(found["id"]), version)
    if not found.get("has_program"):
        _send_program(link, remote)
    return remote


def _send_program(link: Link, remote: Remote) -> None:
    try:
        link.rsync("-rLtO", "--exclude=__pycache__", f"{_PACKAGE}/", link.remote(f"{remote.package}/"))
        link.write_file(f"{remote.package}/.whole", b"")
    except DiskFull:
        raise
    except Unavailable as error:  # a filesystem that was away may be back for the next try
        raise Broken(str(error)) from None


@functools.cache
def program_version() -> str:
    digest = hashlib.sha256()
    for parent, folders, names in os.walk(_PACKAGE):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            digest.update(Path(parent, name).read_bytes())
    return digest.hexdigest()[:12]


def send_named(link: Link, folder_there: str, workspace: Path, names: Sequence[str]) -> None:
    """Sends these files, and these folders without their content. It replaces even a newer file."""
    there = link.remote(f"{folder_there}/")
    rules = ("-lpt", "--force", "--ignore-times", "--no-implied-dirs", "--ignore-missing-args", *_EXCLUDED)
    link.rsync(*rules, *_NAMED_ON_STDIN, f"{workspace}/", there, stdin=_listing(names))
    if configs := [name for name in names if _is_git_config(workspace, name)]:
        with tempfile.TemporaryDirectory() as scratch:
            for name in configs:
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(without_credentials((workspace / name).read_bytes()))
            link.rsync("-rtO", f"{scratch}/", there)


def never_comes_back(name: str) -> bool:
    """What stays behind, and all in a .git, where a file can make the runner's git run a program."""
    return any(part == ".git" or {part, f"{part}/"} & {*_STAYS_BEHIND} for part in name.split("/"))


def _listing(names: Sequence[str]) -> bytes:
    return b"\0".join(os.fsencode(f"./{name}") for name in names)


def _is_git_config(workspace: Path, name: str) -> bool:
    is_named_so = re.search(r"(^|/)\.git/(modules/.+/)?config$", name)
    return (
        bool(is_named_so) and (workspace / name).is_file() and (workspace / name).with_name("HEAD").exists()
    )


def without_credentials(git_config: bytes) -> bytes:
    secret_line = rb"(?im)^[ \t]*(extraheader|sshcommand|helper|password|cookiefile|askpass)[ \t]*=.*\n?"
    return re.sub(rb"(?i)(https?://)[^\s/]*@", rb"\1", re.sub(secret_line, b"", git_config))


def bring_evidence(link: Link, job_dir: str, folder: JobFolder, redactor: Redactor, timeout: float) -> None:
    """Regular files only, redacted again with this side's secrets before anything can upload them."""
    incoming = folder.path / "incoming"
    wanted = ("/evidence/***", "/shard-*/", "attempt-*/", "attempt-*/github/***")
    rules = [*(f"--include={pattern}" for pattern in wanted), "--exclude=*"]
    shutil.rmtree(incoming, ignore_errors=True)
    link.rsync("-r", *rules, link.remote(f"{job_dir}/"), f"{incoming}/", timeout=timeout)
    keep.scrub(incoming / "evidence", redactor)
    for arrived in list(incoming.iterdir()):
        shutil.rmtree(folder.path / arrived.name, ignore_errors=True)
        arrived.rename(folder.path / arrived.name)


def bring_files(
    link: Link,
    remote: Remote,
    source: str,
    names: Sequence[str],
    folder: JobFolder,
    target: Path,
    fence: Path,
    timeout: float = LONGEST_COPY,
) -> tuple[list[str], list[str]]:
    """Puts files under `target`, but for those that are the same there already.

    Returns where they went, and the names of those that `place_inside` refused.
    """
    incoming = folder.path / "fetched"
    shutil.rmtree(incoming, ignore_errors=True)  # what an earlier call has refused
    ends = (link.remote(f"{source}/"), f"{incoming}/")

    def pull(wanted: Sequence[str], *rules: str) -> None:
        rules = ("-Lpt", "--inplace", "--no-implied-dirs", "--ignore-missing-args", *rules)
        if len(wanted) > _LONGEST_LIST_ON_STDIN:
            list_there = f"{remote.home}/wanted-{folder.path.name}"
            link.write_file(list_there, _listing(wanted))
            link.rsync(*rules, "--from0", f"--files-from=:{list_there}", *ends, timeout=timeout)
        elif wanted:
            link.rsync(*rules, *_NAMED_ON_STDIN, *ends, stdin=_listing(wanted), timeout=timeout)

    has_folder = functools.lru_cache(maxsize=64)(lambda name: os.path.isdir(target / name))
    here = {name for name in names if has_folder(name.rpartition("/")[0]) and os.path.exists(target / name)}
    pull([name for name in names if name not in here])
    # Compare their content: two steps can write one file within a second.
    pull(sorted(here), "--checksum", f"--compare-dest={target}")
    return _move_in(incoming, target, fence)


def _move_in(incoming: Path, target: Path, fence: Path) -> tuple[list[str], list[str]]:
    placed, refused = [], []
    for parent, folders, names in os.walk(incoming):
        below = Path(parent).relative_to(incoming)
        allowed = place_inside(target / below / "any file", fence)
        home = str(allowed.parent) if allowed else ""
        if home and names and not (folders or ".git" in names or os.path.lexists(home)):
            os.makedirs(os.path.dirname(home), exist_ok=True)
            shutil.move(parent, home)  # a new folder goes in one move, however many files it has
            placed += [f"{home}/{name}" for name in names]
            continue
        if home and names:
            os.makedirs(home, exist_ok=True)
        for name in names:
            place = os.path.join(home, name)
            if not home or name == ".git" or os.path.isdir(place):
                refused.append(str(below / name))
                continue
            if os.path.lexists(place):  # a move from another filesystem would write through a link
                os.unlink(place)
            shutil.move(os.path.join(parent, name), place)
            placed.append(place)
    return placed, sorted(refused)


def place_inside(path: Path, fence: Path) -> Path | None:
    """Where a write to `path` would land, unless that is outside `fence`, or in a .git."""
    place, real_fence = Path(os.path.realpath(path.parent), path.name), os.path.realpath(fence)
    is_allowed = place.is_relative_to(real_fence) and ".git" not in place.relative_to(real_fence).parts
    return place if is_allowed else None
