"""Runs one batch script under plain sbatch and under the action, and collects what each run leaves."""

import fnmatch
import re
import shlex
import subprocess
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from .step import Call, Step, until

_SLURM_ON_A_SIGNAL = r"(?m)^.*error: (\*\*\* JOB .* CANCELLED AT|_handle_signal_container).*\n"
"""These lines hold the time, or come only if the script has already exited."""
_SRUN_ON_A_WAIT = r"(?m)^srun: (Job \d+ step creation .*retrying|Step created for ).*\n"
"""A step can start before the controller has heard that the last one ended."""


@dataclass
class Script:
    body: str
    """Indentation is removed. With no #! line it gets bash's."""
    shows: str
    """Text that plain sbatch must leave in the output or a file, so that two broken runs cannot agree."""
    arguments: tuple = ()
    options: tuple = ()
    """For sbatch's command line, and for sbatch-args."""
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    prelude: str = ""
    """Bash that runs in the submitting process, such as a umask."""
    scancel: tuple = ()
    """Options for a scancel that comes once the script has made the file `ready`."""
    logs: tuple = ("slurm-ID.out",)
    """Globs for the files in which plain sbatch leaves what the action shows as the log."""

    @property
    def text(self):
        text = textwrap.dedent(self.body).strip("\n") + "\n"
        return text if text.startswith("#!") else f"#!/bin/bash\n{text}"


class Seen(NamedTuple):
    """Job ids read ID, and the run's own folder reads TOP."""

    code: int
    output: str
    files: dict


class Both(NamedTuple):
    plain: Seen
    action: Seen
    call: Call


def run_both_ways(scripts, folder, cluster):
    """Runs a dict of scripts side by side, and returns a `Both` under each one's name."""
    with ThreadPoolExecutor(8) as pool:
        runs = {
            name: (
                pool.submit(_under_sbatch, script, folder / name / "sbatch", cluster),
                pool.submit(_under_the_action, script, folder / name / "action", cluster),
            )
            for name, script in scripts.items()
        }
    return {name: Both(plain.result(), *action.result()) for name, (plain, action) in runs.items()}


def notices(call):
    return re.findall(r"(?m)^slurm-action: (?:notice|warning): (.*)", call.err)


def _under_sbatch(script, folder, cluster):
    step = _prepare(script, folder, cluster)
    argv = [*_behind_prelude(script), "sbatch", "--parsable", *script.options, "ci/job.sh", *script.arguments]
    env = {name: str(value) for name, value in step.env.items()}
    done = subprocess.run(argv, cwd=step.workspace, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    job_id = done.stdout.strip()
    _signal(script, step, cluster, job_id)
    until(lambda: _has_ended(cluster, job_id), f"the end of {folder}")
    code, signal = map(
        int, re.search(r" ExitCode=(\d+):(\d+)", cluster("scontrol", "show", "job", job_id)).groups()
    )
    files = _files(step, job_id)
    logs = [fnmatch.filter(files, pattern)[0] for pattern in script.logs]
    output = "".join(files[name].removeprefix(script.files.get(name, "")) for name in logs)
    return Seen(128 + signal if signal else code, _in_order(script, output), files)


def _under_the_action(script, folder, cluster):
    step = _prepare(script, folder, cluster)
    given = {"script_args": script.arguments, "sbatch_args": script.options}
    options = {name: shlex.join(words) for name, words in given.items() if words}
    try:
        call = step.start(
            "run", script="ci/job.sh", program=(*_behind_prelude(script), *step.program), **options
        )
        if script.scancel:
            _signal(script, step, cluster, call.job_id)
        call.finish()
    finally:
        step.close()
    job_id = call.outputs.get("job-id") or "no job"
    output = _neutral(call.out, step, job_id)
    return Seen(call.code, _in_order(script, output), _files(step, job_id)), call


def _prepare(script, folder, cluster):
    step = Step(folder, **cluster.env, **script.env)
    step.write("ci/job.sh", script.text)
    for name, content in script.files.items():
        step.write(name, content)
    return step


def _behind_prelude(script):
    return ("bash", "-c", f'{script.prelude}\nexec "$@"', "bash")


def _signal(script, step, cluster, job_id):
    if script.scancel:
        until((step.workspace / "ready").exists, "the script to be ready", 60)
        cluster("scancel", *script.scancel, job_id)


def _files(step, job_id):
    paths = [path for path in step.workspace.rglob("*") if path.is_file() and path.name != "job.sh"]
    named = {str(path.relative_to(step.workspace)): path.read_text() for path in paths}
    return {_neutral(name, step, job_id): _neutral(text, step, job_id) for name, text in named.items()}


def _neutral(text, step, job_id):
    for by_chance in (_SLURM_ON_A_SIGNAL, _SRUN_ON_A_WAIT):
        text = re.sub(by_chance, "", text)
    return text.replace(str(step.folder), "TOP").replace(job_id, "ID")


def _in_order(script, output):
    """Two files have no order between them."""
    return "".join(sorted(output.splitlines(keepends=True))) if len(script.logs) > 1 else output


def _has_ended(cluster, job_id):
    time.sleep(0.3)  # many runs ask at once
    return cluster.has_ended(job_id)
