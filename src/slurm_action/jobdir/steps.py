"""The steps of an allocation. Each has a job folder of its own, at or behind steps/N."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..model.options import variable_of
from ..model.plan import Plan
from ..model.result import Result
from ..model.task import Attempt
from ..util import files
from ..util.clock import Clock
from ..util.errors import Rejected, Unavailable
from . import job_dirs
from .folder import JobFolder
from .owner import Owner

_TO_BE_RESUMED = 2
"""Seconds for an owner that is just changing, as when `attach` takes a step over."""


def allocation_at(path: str) -> tuple[JobFolder, Plan]:
    folder = JobFolder.at(path)
    plan = folder.plan() if folder.has("plan.json") else None
    if not plan or not plan.role.is_held:
        raise Rejected(
            f"{folder.path} is not an allocation's folder. Give the folder that allocate printed, "
            "or set allocation: none for a job of its own."
        )
    return folder, plan


def is_released(allocation: JobFolder) -> bool:
    return allocation.finished or allocation.has("cancel")


def held_in(env: Mapping[str, str]) -> JobFolder | None:
    """The allocation that this workflow job holds, whatever a step's `allocation` says."""
    commands = [Path(folder) for folder in env.get("PATH", "").split(":") if folder.endswith("/bin")]
    on_the_path = [str(folder.parent) for folder in commands if os.path.exists(folder / "slurm-shell")]
    for path in filter(None, [env.get(variable_of("allocation")), *on_the_path]):
        with contextlib.suppress(Rejected):
            folder, _ = allocation_at(path)
            if not is_released(folder):
                return folder
    return None


def create(allocation: JobFolder, plan: Plan) -> tuple[JobFolder, Owner]:
    """The next step's folder. With a job-dir of its own, steps/N is a link to that."""
    if plan.options.job_dir:
        _keep_verdicts_from(allocation, JobFolder.at(plan.options.job_dir))
    own = job_dirs.create(Path(plan.options.job_dir), plan) if plan.options.job_dir else None
    path = _add(allocation, own[0] if own else None)
    return own or job_dirs.create(path, plan)


def _keep_verdicts_from(allocation: JobFolder, reused: JobFolder) -> None:
    """An earlier step's link would lead to the next run in that job-dir, so it becomes a copy."""
    for step in of(allocation).values():
        if step.path.is_symlink() and step.path.resolve() == reused.path.resolve() and step.finished:
            with contextlib.suppress(OSError, Rejected):
                plan, result = step.plan(), step.result()
                step.path.unlink()
                step.path.mkdir(mode=0o700)
                step.save_plan(plan)
                step.finish(result)


def add_unstarted(path: str, result: Result) -> None:
    """For a step that never got a folder. Without this, `release` would say that all steps passed."""
    with contextlib.suppress(Rejected, Unavailable, OSError):
        if path and not is_released(allocation := allocation_at(path)[0]):
            JobFolder(_add(allocation, None)).finish(result)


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
        raise Unavailable(
            f"Cannot add a step to {allocation.path}: {error.strerror}. Check your quota."
        ) from None
    return path


def of(allocation: JobFolder) -> dict[int, JobFolder]:
    """By their numbers, in order."""
    numbers = sorted(int(name) for name in files.names_in(allocation.path / "steps") if name.isdecimal())
    return {number: JobFolder(allocation.path / "steps" / str(number)) for number in numbers}


def attempts_in(allocation: JobFolder, job_id: str) -> Iterator[tuple[JobFolder, Attempt]]:
    """The steps that one of the allocation's jobs has run, as far as they can be read."""
    for step in of(allocation).values():
        with contextlib.suppress(Rejected, Unavailable):
            yield from ((step, each) for each in step.task().progress().attempts if each.job_id == job_id)


def unfinished(allocation: JobFolder) -> list[JobFolder]:
    begun = [(step, files.names_in(step.path)) for step in of(allocation).values()]
    return [step for step, names in begun if "plan.json" in names and "result.json" not in names]


def abandoned(steps: Sequence[JobFolder], clock: Clock) -> list[JobFolder]:
    """Those of these steps whose runners were killed for good."""

    def without_a_runner(among: Sequence[JobFolder]) -> list[JobFolder]:
        free = [step for step in among if Owner(step.path).is_free()]
        return [step for step in free if not (Owner(step.path).has_a_launcher() or step.finished)]

    found = without_a_runner(steps)
    if all(step.has("cancel") for step in found):
        return found
    clock.sleep(_TO_BE_RESUMED)
    return without_a_runner(found)


def cancel(step: JobFolder) -> None:
    """Its runner, if it has one, gives the verdict. Its processes end in any case."""
    with contextlib.suppress(OSError):
        step.ask_to_cancel()
    with contextlib.suppress(Rejected, Unavailable):
        if attempt := step.task().progress().unjudged:
            step.task().attempt(attempt.number).revoke()


def running(allocation: JobFolder, clock: Clock) -> list[JobFolder]:
    steps = unfinished(allocation)
    lost = abandoned(steps, clock)
    return [step for step in steps if step not in lost and not step.finished]
