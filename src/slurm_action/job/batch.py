"""Writes what a node runs. The action's own folder is gone by the next CI job, so all of it is copied."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import files
from ..options import Options
from ..plan import Plan, wants_gpu_probe
from ..scheduler import Submission
from ..scheduler.request import header_lines
from . import environment
from .folder import JobFolder
from .progress import Attempt

GRACE = 10
"""Seconds between TERM and KILL when a job ends itself."""
_OUTAGE_PAUSE = 2
_HERE = Path(__file__).parent


def tick(options: Options) -> int:
    """Seconds between the job's looks at its lease, and between the beats of its pulse."""
    return max(1, min(5, int(min(options.orphan_timeout, options.scheduler_timeout) / 4)))


def write(folder: JobFolder, plan: Plan, attempt: Attempt) -> None:
    if attempt.number == 1:
        _write_code(folder.code, plan)
    here = folder.attempt(attempt.number)
    here.prepare(plan.github_files)
    options = plan.options
    common = assignments(folder=folder.path, attempt=here.path, scheduler=plan.scheduler)
    for_stages = assignments(
        number=attempt.number,
        workdir=plan.workdir,
        github_files=plan.github_files,
        preflight=_preflight(folder.code, plan),
        preflight_timeout=math.ceil(options.preflight_timeout),
        command=[word.replace("{0}", str(folder.code / "command")) for word in plan.work.argv],
    )
    for_wrapper = assignments(
        name=attempt.name,
        bash_options=["--login"] if options.login_shell else [],
        tick=tick(options),
        orphan_timeout=math.ceil(options.orphan_timeout),
        grace=GRACE,
        outage_pause=_OUTAGE_PAUSE if plan.scheduler == "slurm" and options.infra_codes else 0,
    )
    wrapper = ["#!/bin/bash", *header_lines(plan.request), *common, *for_wrapper, _source("wrapper.sh")]
    _write(here.path / "settings.sh", "\n".join([*common, *for_stages, ""]))
    _write(here.path / f"{attempt.name}.sh", "\n".join(wrapper))


def submission(folder: JobFolder, plan: Plan, attempt: Attempt, env: Mapping[str, str]) -> Submission:
    here, arguments = folder.attempt(attempt.number), plan.request.arguments
    if attempt.excluded:
        others = [word for word in arguments if not word.startswith("--exclude=")]
        arguments = [*others, f"--exclude={all_exclusions(plan, env, attempt.excluded)}"]
    return Submission(
        name=attempt.name,
        script=here.path / f"{attempt.name}.sh",
        log=here.log,
        cwd=plan.submit_dir,
        arguments=arguments,
        env=environment.for_job(env, plan.scheduler),
    )


def all_exclusions(plan: Plan, env: Mapping[str, str], learned: Sequence[str]) -> str:
    """The user's own and the learned ones, as one host list."""
    own = plan.request.value("exclude", env)
    if "/" in own:  # sbatch takes that for a file of names
        own = ",".join(os.fsdecode(files.peek(Path(plan.submit_dir, own))).split())
    return ",".join(filter(None, [own, *learned]))


def _write_code(code: Path, plan: Plan) -> None:
    code.mkdir(exist_ok=True)
    texts = {"stages.sh": _source("stages.sh"), "command": plan.work.text}
    if plan.options.setup:
        texts["setup.sh"] = plan.options.setup + "\n"
    if plan.options.preflight:
        texts["probe.sh"] = _source("probe.sh")
        if wants_gpu_probe(plan.options):
            texts["gpu_probe.py"] = _source("gpu_probe.py")
        else:
            texts["preflight.sh"] = plan.options.preflight + "\n"
    for name, text in texts.items():
        _write(code / name, text)


def _preflight(code: Path, plan: Plan) -> Sequence[str]:
    if wants_gpu_probe(plan.options):
        return ["python", str(code / "gpu_probe.py"), *(["--optional"] if plan.scheduler == "local" else [])]
    return ["bash", "-eo", "pipefail", str(code / "preflight.sh")] if plan.options.preflight else []


def assignments(**settings: object) -> list[str]:
    """Bash lines that set sa_NAME, to stand above one of our scripts."""

    def quoted(value: object) -> str:
        return f"({shlex.join(value)})" if isinstance(value, list) else shlex.quote(str(value))

    return [f"sa_{name}={quoted(value)}" for name, value in settings.items()]


def _source(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
