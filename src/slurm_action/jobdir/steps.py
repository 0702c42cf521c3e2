"""The steps of an allocation. Each has a job folder of its own, at or behind steps/N."""

from __future__ import annotations

import contextlib
import itertools
from pathlib import Path

from ..model.plan import Plan, Role
from ..util import files
from ..util.errors import Rejected
from . import job_dirs
from .folder import JobFolder
from .owner import Owner
from .progress import Progress


def allocation_at(path: str) -> tuple[JobFolder, Plan]:
    folder = JobFolder.at(path)
    plan = folder.plan() if folder.has("plan.json") else None
    if not plan or plan.role is not Role.ALLOCATION:
        raise Rejected(
            f"{folder.path} is not an allocation's folder. Give the folder that allocate printed, "
            "or set allocation: none for a job of its own."
        )
    return folder, plan


def is_released(allocation: JobFolder) -> bool:
    return allocation.finished or allocation.has("cancel")


def create(allocation: JobFolder, plan: Plan) -> tuple[JobFolder, Owner]:
    """The next step's folder. With a job-dir of its own, steps/N is a link to that."""
    own = job_dirs.create(Path(plan.options.job_dir), plan) if plan.options.job_dir else None
    path = _add(allocation, own[0] if own else None)
    return own or job_dirs.create(path, plan)


def adopt(allocation: JobFolder, step: JobFolder) -> None:
    """Makes a folder that exists a step, unless it is one already."""
    if step.path.resolve() not in [each.path.resolve() for each in of(allocation).values()]:
        _add(allocation, step)


def _add(allocation: JobFolder, own: JobFolder | None) -> Path:
    try:
        (allocation.path / "steps").mkdir(exist_ok=True)
        for number in itertools.count(len(of(allocation)) + 1):
            path = allocation.path / "steps" / str(number)
            with contextlib.suppress(FileExistsError):
                path.symlink_to(own.path) if own else path.mkdir(mode=0o700)
                break
    except OSError as error:
        raise Rejected(
            f"Cannot add a step to {allocation.path}: {error.strerror}. Check your quota."
        ) from None
    return path


def of(allocation: JobFolder) -> dict[int, JobFolder]:
    """By their numbers, in order."""
    numbers = sorted(int(name) for name in files.names_in(allocation.path / "steps") if name.isdecimal())
    return {number: JobFolder(allocation.path / "steps" / str(number)) for number in numbers}


def revoke_unfinished(allocation: JobFolder, but: JobFolder | None = None) -> None:
    """Ends the steps whose runners were killed. Only the allocation's owner may call this."""
    for folder in of(allocation).values():
        if folder.finished or (but and folder.path.resolve() == but.path.resolve()):
            continue
        with contextlib.suppress(Rejected):
            if attempt := Progress(folder.task()).task.unjudged:
                folder.task().attempt(attempt.number).revoke()
