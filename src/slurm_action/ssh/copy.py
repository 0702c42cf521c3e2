"""What goes to the cluster, and what comes back."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..evidence import keep
from ..jobdir.folder import JobFolder
from ..node import assignments
from ..util import files
from ..util.errors import Rejected
from ..util.redact import Redactor
from .link import Broken, Link
from .wire import BEGIN

_PACKAGE = Path(__file__).parent.parent
_STAYS_BEHIND = (
    ".git/config",
    ".git/modules/**/config",
    "config.worktree",
    ".git-credentials",
    ".netrc",
    ".ssh/",
)


class Site(NamedTuple):
    home: str
    """This workflow job's folder under remote-dir."""
    python: str

    @property
    def workspace(self) -> str:
        return f"{self.home}/workspace"

    @property
    def server(self) -> list[str]:
        return [self.python, "-E", f"{self.home}/runner/slurm_action/boot.py", "serve"]


def prepare(link: Link, remote_dir: str, key: str, timeout: float = 120) -> Site:
    lines = assignments(root=remote_dir, key=key, begin=BEGIN.decode())
    lines += [(_PACKAGE / name).read_text(encoding="utf-8") for name in ("find_python.sh", "ssh/prepare.sh")]
    reply = link.run_script("\n".join(lines), timeout)
    if reply.code in (None, 255):
        raise Broken(reply.message)
    found = dict(re.findall(r"(?m)^(python|rsync|home)=(.*)$", reply.out.partition(BEGIN.decode())[2]))
    if not found:
        raise Rejected(
            f"{link.host} did not run bash as a login shell. Check that user's profile: {reply.message}"
        )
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
    return Site(found["home"], found["python"])


def send(link: Link, site: Site, workspace: Path | None, job_folder: Path | None) -> None:
    """Deletes nothing and replaces nothing newer, so a later step finds what an earlier one made."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "runner").mkdir()
        Path(scratch, "runner", "slurm_action").symlink_to(_PACKAGE)
        if workspace:
            excluded = [f"--exclude={pattern}" for pattern in _STAYS_BEHIND]
            if job_folder and job_folder.is_relative_to(workspace):
                excluded.append(f"--exclude=/{job_folder.relative_to(workspace)}")
            link.rsync("-rlpt", "--update", *excluded, f"{workspace}/", link.remote(f"{site.workspace}/"))
            for config in _git_configs(workspace):
                clean = Path(scratch, "workspace", config.relative_to(workspace))
                clean.parent.mkdir(parents=True, exist_ok=True)
                clean.write_bytes(without_credentials(config.read_bytes()))
        link.rsync("-rLtO", "--exclude=__pycache__", f"{scratch}/", link.remote(f"{site.home}/"))


def _git_configs(workspace: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(workspace):
        if ".git" in Path(parent).relative_to(workspace).parts and "HEAD" in names and "config" in names:
            folders[:] = [name for name in folders if name == "modules"]
            yield Path(parent, "config")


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
    link: Link, source: str, names: Sequence[str], folder: JobFolder, target: Path, fence: Path
) -> list[str]:
    """Puts files under `target`. Returns those that would have landed outside `fence`, or in a .git."""
    incoming, real_fence = folder.path / "fetched", os.path.realpath(fence)
    listing = b"\0".join(os.fsencode(f"./{name}") for name in names)
    link.rsync("-Lpt", "--from0", "--files-from=-", link.remote(f"{source}/"), f"{incoming}/", stdin=listing)
    refused = []
    for arrived in files.under(incoming):
        name = arrived.relative_to(incoming)
        place = Path(os.path.realpath((target / name).parent), name.name)
        allowed = place.is_relative_to(real_fence) and ".git" not in place.relative_to(real_fence).parts
        if not allowed or place.is_dir():
            refused.append(str(name))
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)  # it may be a link
        shutil.move(arrived, place)
    return refused
