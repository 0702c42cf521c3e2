"""Where job folders go, and when old ones are removed."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..model.plan import Plan
from ..util import files
from ..util.deadline import deadline_of
from ..util.errors import Rejected, Unavailable
from ..util.files import make_shared_folder
from .folder import JobFolder
from .owner import Owner, is_owner_file

KEPT_DAYS = 7
_PRUNED_AT_ONCE = 20
KEPT_RUNS = 5
_LEAST_ROOM = 256 << 10
"""For a job's scripts and records. A home that is just under its quota takes the folder, and little more."""
_FILESYSTEMS_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.ESTALE, errno.EIO, errno.ENOTCONN)
JOB_FOLDER = r"(slurm-action-)?[0-9]{8}-[0-9]{6}-[0-9a-f]{12}"


def create_for(
    plan: Plan, state: Path, env: dict[str, str], warn: Callable[[str], None]
) -> tuple[JobFolder, Owner]:
    """`state` is the state-dir of this host."""
    if plan.options.job_dir:
        return create(Path(plan.options.job_dir), plan)
    *preferred, last = _parents(state, env)
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{plan.id}"
    for parent in preferred:
        why = ""
        try:
            make = partial(_make, parent / name)
            made = deadline_of(state).run(make, None, warn) if parent.parent == state else make()
            if made:
                return create(made, plan)
        except (OSError, Rejected, Unavailable) as error:
            why = f" ({error.strerror})" if isinstance(error, OSError) else ""
        warn(
            f"Cannot write a job folder under {parent}{why}, so it goes elsewhere. job-dir chooses the place."
        )
    return create(last / f"slurm-action-{name}", plan)


def _make(path: Path) -> Path:
    make_shared_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    try:
        files.replace(path / "room", bytes(_LEAST_ROOM))  # only a write shows a quota
    except OSError:
        path.rmdir()
        raise
    (path / "room").unlink()
    return path


def _parents(state: Path, env: dict[str, str]) -> list[Path]:
    temporary = env.get("RUNNER_TEMP")
    first = Path(temporary, "slurm-action") if temporary else state / "jobs"
    return [first, files.user_folder("CACHE", env) / "jobs", Path(env.get("TMPDIR") or "/tmp")]


def create(path: Path, plan: Plan | None) -> tuple[JobFolder, Owner]:
    """Starts a run in a folder that is new, is empty, or holds a finished run, which is kept."""
    folder = JobFolder.at(path)
    owner = Owner(folder.path)
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = os.listdir(folder.path)
        earlier = [name for name in names if not is_owner_file(name) and name != "earlier"]
        if earlier and not any(map(is_owner_file, names)):
            raise Rejected(f"The job folder {path} holds other files. Give job-dir a new folder of its own.")
        if ("plan.json" in names and "result.json" not in names) or not owner.take():
            raise Rejected(
                f"The job folder {path} belongs to a run that has not finished. Give each job its own "
                f"job-dir, or end that run with: slurm-action cancel {folder.path}"
            )
        folder.path.chmod(0o700)
        if earlier:
            _put_away(folder.path, earlier)
        if plan:
            folder.save_plan(plan)
    except OSError as error:
        problem = f"Cannot use the job folder {path}: {error.strerror}."
        if error.errno in _FILESYSTEMS_FAULTS:
            raise Unavailable(f"{problem} Check its filesystem and your quota.") from None
        raise Rejected(f"{problem} Correct job-dir.") from None
    return folder, owner


def _put_away(folder: Path, names: list[str]) -> None:
    """Moves a finished run into earlier/, which keeps the last few."""
    runs = sorted(int(name) for name in files.names_in(folder / "earlier") if re.fullmatch("[0-9]+", name))
    for number in runs[: 1 - KEPT_RUNS]:
        shutil.rmtree(folder / "earlier" / str(number), ignore_errors=True)
    kept = folder / "earlier" / str(max(runs, default=0) + 1)
    # The plan goes first, since a plan with no result would pass for a run that has not finished.
    for name in sorted(names, key=lambda name: name != "plan.json"):
        os.renames(folder / name, kept / name)


def prune_jobs(state: Path, env: dict[str, str], now: float, warn: Callable[[str], None]) -> None:
    """Looks in every place that a job folder may have gone to."""
    parents = dict.fromkeys([state / "jobs", *_parents(state, env)])

    def job_folders() -> list[Path]:
        return [path for parent in parents for path in _named(parent, JOB_FOLDER)]

    _remove_idle(deadline_of(state).run(job_folders, [], warn), "lease", now)


def prune(parent: Path, pattern: str, sign_of_life: str, now: float) -> None:
    _remove_idle(_named(parent, pattern), sign_of_life, now)


def _named(parent: Path, pattern: str) -> list[Path]:
    return [parent / name for name in files.names_in(parent) if re.fullmatch(pattern, name)]


def _remove_idle(folders: list[Path], sign_of_life: str, now: float) -> None:
    """Removes those of this user whose `sign_of_life` has not been written for a week."""
    old = [path for path in folders if _is_idle(path, sign_of_life, now)]
    for path in old[:_PRUNED_AT_ONCE]:
        shutil.rmtree(path, ignore_errors=True)


def _is_idle(path: Path, sign_of_life: str, now: float) -> bool:
    """The heartbeats of jobs count too, since a job can outlive its runner."""
    cutoff = now - KEPT_DAYS * 86400
    with contextlib.suppress(OSError):
        folder = path.lstat()
        if folder.st_uid == os.getuid() and folder.st_mtime < cutoff:
            signs = [path / sign_of_life, *path.glob("attempt-*/pulse"), *path.glob("shard-*/*/pulse")]
            return all(sign.stat().st_mtime < cutoff for sign in signs if sign.exists())
    return False
