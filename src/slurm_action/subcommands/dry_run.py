"""`run --dry-run`: the sbatch command that a run would begin with."""

from __future__ import annotations

import shlex
from pathlib import Path

from ..context import World
from ..job import batch
from ..job.folder import JobFolder
from ..job.progress import Attempt
from ..plan import Plan
from ..scheduler.slurm import sbatch_text


def main(world: World, plan: Plan) -> int:
    if plan.options.scheduler == "local":
        argv = shlex.join(plan.work.argv)
        world.console.result(f"With scheduler: local there is no sbatch. It would run: {argv}")
        return 0
    world.redactor.learn(plan.exported)
    folder = JobFolder(Path(plan.options.job_dir or "JOB_DIR"))
    submission = batch.submission(folder, plan, Attempt(1, f"{plan.name}-{plan.id}", {}), world.env)
    world.console.result(world.redactor.text(sbatch_text(submission, plan.request)))
    return 0
