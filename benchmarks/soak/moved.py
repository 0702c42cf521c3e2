"""Runs a generated workflow in an allocation, as GitHub's runner would, and compares it with plain bash."""

import shutil
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .allocations import held
from .work import WORKFLOW_CANCELLED, Outcome
from .workflows import PLAIN_BASH, SETUP, STRICT_BASH, Job, Step, generate, with_plain_bash


def by_enter(run):
    _move(run, "enter", {PLAIN_BASH: PLAIN_BASH, STRICT_BASH: STRICT_BASH})


def by_slurm_shell(run):
    _move(run, "allocate", {STRICT_BASH: "slurm-shell"})


def _move(run, command, shells):
    """`shells` says what each of the original's shells is called in the moved workflow."""
    has_gpus = run.rng.random() < 0.3
    groups = generate(run.rng, [*shells], has_gpus)
    expected, files = with_plain_bash(groups, run.lab.folder / "plain" / run.name, has_gpus)
    job = Job(run.step.workspace, run.step.env["PATH"])
    with held(run, command, setup=SETUP, **({"gpus_per_node": 2} if has_gpus else {})) as calls:
        if not calls:
            return
        job.take(job.result_of(0, "", calls[-1].files))
        for group, due in zip(groups, expected, strict=True):
            if group[0].is_on_the_runner:
                with run.lab.sound_disk():
                    subprocess.run(["bash", "-ec", group[0].text], cwd=run.step.workspace, check=True)
            elif not _side_by_side(
                run, job, [step._replace(shell=shells[step.shell]) for step in group], due
            ):
                return
    deadline = time.monotonic() + (run.witness.patience if run.lab.nfs else 0)  # the runner's mount may lag
    while True:
        with run.lab.sound_disk():
            left = job.files()
        if left == files or time.monotonic() > deadline:
            break
        time.sleep(3)
    if left != files:
        run.problems.append(f"the workspace has {left}, and after plain bash {files}")


def _side_by_side(run, job, steps, due):
    """False if the workflow cannot go on. A background step that is cancelled may run beside the others."""
    outcomes = [Outcome("failure" if each.code else "success", each.code, "exit 0") for each in due]
    works = [run.work(outcome, body=step.text) for step, outcome in zip(steps, outcomes, strict=True)]
    if run.rng.random() < 0.25:
        steps, works = [*steps, Step("", steps[0].shell)], [*works, run.work(WORKFLOW_CANCELLED)]
    works = [work._replace(meets=tuple(each.marks for each in works)) for work in works]
    with ThreadPoolExecutor(len(steps)) as pool:
        ends = list(pool.map(partial(_step, run, job), steps, works))
    run.events["steps that overlapped"] += len(steps) * (len(steps) > 1)
    if any(ended.was_given_up for ended in ends):
        return False
    for ended, right in zip(ends, due, strict=False):
        last = ended.calls[-1]
        result = job.result_of(last.code, "".join(call.out for call in ended.calls), last.files)
        job.take(result)
        # `enter` adds its own shells again, to keep them in front of the step's tools.
        result = result._replace(
            path=[each for each in result.path if each != f"{run.lab.disk / run.name}/shells"]
        )
        run.events["steps compared with plain bash"] += 1
        if result != right:
            run.problems.append(f"{run.folder_of(ended.work).name} gave {result}, and plain bash {right}")
    return not run.problems


def _step(run, job, step, work):
    env, file = job.env_of(step), run.temp / f"{uuid.uuid4()}.sh"
    program, *words = step.shell.split()
    with run.lab.sound_disk():
        file.write_text(work.text)
        found = shutil.which(program, path=env["PATH"])
    return run.command(work, shell=[found, *words, file], env=env)
