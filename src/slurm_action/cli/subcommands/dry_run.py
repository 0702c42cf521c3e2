"""`run --dry-run`: the sbatch command that a run would begin with."""

from __future__ import annotations

import shlex
from pathlib import Path

from ...jobdir import batch
from ...jobdir.folder import JobFolder
from ...model.plan import Plan
from ...model.task import Allocation, Attempt
from ..wiring import World


def main(world: World, plan: Plan) -> int:
    if not plan.on_cluster:
        argv = shlex.join(plan.work.argv)
        world.console.result(f"With scheduler: local there is no sbatch. It would run: {argv}")
        return 0
    if plan.shards:
        world.console.say(f"There are {len(plan.shards):,} shards, each with a job like this one.")
    world.redactor.learn(plan.exported)
    folder = JobFolder(Path(plan.options.job_dir or "JOB_DIR"))
    submission = batch.submission(
        folder.task(), plan, Attempt(1, Allocation(f"{plan.name}-{plan.id}")), world.env
    )
    world.console.result(world.redactor.text(world.scheduler(plan).command_line(submission)))
    return 0
