"""Latency beside srun, sbatch --wait and submitit, in one run; and the time to start.

scripts/benchmark speed [--accounting] [latency] [quiet] [queries] [cancel] [start]
"""

import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.support.step import LAUNCHER, ROOT

from .common import on_slurm, plain_env

SUBMITIT = """import submitit, sys
executor = submitit.SlurmExecutor(folder="submitit")
executor.update_parameters(time=5)
executor.submit(submitit.helpers.CommandFunction(["bash", "-c", sys.argv[1]])).result()"""
TOOLS = {
    "srun": ["srun", "bash", "-c"],
    "sbatch --wait": ["sbatch", "-Q", "--wait", "-o", "/dev/null", "--wrap"],
    "submitit": [sys.executable, "-c", SUBMITIT],
    "slurm-action": [LAUNCHER, "run", "--run"],
}
NOW = "date +%s.%N"
rng = random.Random(1)


def timed(step, argv):
    """When it began and ended, and when each line of its output came."""
    began = time.time()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, env=plain_env(step), cwd=step.workspace, **pipes) as child:
        lines = [(line, time.time()) for line in child.stdout]
    return began, time.time(), lines


def seconds(step, argv):
    began, ended, _ = timed(step, argv)
    return ended - began


def latency(step):
    empty, verdict, lag = ({name: [] for name in TOOLS} for _ in range(3))
    for round_ in range(61):
        for name, argv in TOOLS.items():
            time.sleep(rng.random())  # Slurm schedules once a second
            empty[name].append(seconds(step, [*argv, "true"]))
            if round_ < 7:
                job = f"for _ in $(seq {10 + 8 * round_}); do sleep 0.23; {NOW}; done; {NOW} >end"
                _, ended, lines = timed(step, [*argv, job])
                verdict[name].append(ended - float(step.lines("end")[0]))
                lag[name] += [at - float(line) for line, at in lines if line[:1].isdigit()]
    print(f"{'':15}{'empty job':>10}{'ratio':>7}{'end to exit':>13}{'worst':>7}{'line lag':>10}")
    for name in TOOLS:
        ratio = median(empty[name]) / median(empty["sbatch --wait"])
        shown = f"{median(lag[name]):.3f}" if lag[name] else "not live"
        print(f"{name:15}{median(empty[name]):10.2f}{ratio:7.2f}", end="")
        print(f"{median(verdict[name]):13.2f}{max(verdict[name]):7.2f}{shown:>10}", flush=True)


def quiet(step):
    """Jobs that end after a minute of silence, when their files are read only once a second."""

    def end_to_exit(number):
        job = f"sleep {62 + 2.1 * number}; {NOW} >end-{number}"
        return timed(step, [*TOOLS["slurm-action"], job])[1] - float(step.lines(f"end-{number}")[0])

    with ThreadPoolExecutor(10) as pool:
        times = list(pool.map(end_to_exit, range(10)))
    print(f"end to exit after a quiet minute: {median(times):.2f} s, at worst {max(times):.2f} s", flush=True)


def queries(step):
    counters = [step.shim(program) for program in ("squeue", "sacct", "scontrol", "sinfo")]
    for length in (1, 30, 130):
        before = sum(len(calls()) for calls in counters)
        step.run(f"sleep {length}")
        asked = sum(len(calls()) for calls in counters) - before
        print(f"queries in a job of {length} s: {asked}", flush=True)


def cancel(step):
    times = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) * 3:
        call = step.begin("echo working; sleep 300").wait_for("working")
        began = time.time()
        call.process.send_signal(number)
        assert call.finish().attempts[0]["exit_code"] == 143
        times.append(time.time() - began)
    print(f"signal to exit, with the job ended: {median(times):.2f} s, at worst {max(times):.2f} s")


def start(step):
    refuse = "echo sbatch: error: invalid partition specified; exit 1"
    (step.folder / "shims/sbatch").write_text(f"#!/bin/bash\necho $EPOCHREALTIME >reached; {refuse}\n")
    (step.folder / "shims/sbatch").chmod(0o755)
    job, tripped = [*TOOLS["slurm-action"], "true"], f"--state-dir={step.folder}/tripped"
    step.cli("outage", "trip", tripped, reason="benchmark")
    step.write("slurm.yml", "defaults: {time: 5m}")

    def to_sbatch(*more, launcher=LAUNCHER):
        began = timed(step, [launcher, *job[1:], *more])[0]
        return float(step.lines("reached")[0]) - began

    def from_a_new_copy():
        """GitHub downloads an action for each workflow job, so its first step compiles the package."""
        copy = step.folder / "action"
        shutil.rmtree(copy, ignore_errors=True)
        for part in ("scripts", "src"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        return to_sbatch(launcher=copy / "scripts/slurm-action")

    cases = {
        "python -c pass": lambda: seconds(step, [step.env["SLURM_ACTION_PYTHON"], "-c", "pass"]),
        "to sbatch": to_sbatch,
        "to sbatch, with a config file": lambda: to_sbatch("--config=slurm.yml"),
        "to an open breaker's exit": lambda: seconds(step, [*job, tripped]),
        "to sbatch, with no bytecode": from_a_new_copy,
    }
    rounds = [[measure() for measure in cases.values()] for _ in range(41)]
    medians = [median(column) for column in zip(*rounds)]
    for name, value in zip(cases, medians):
        print(f"{name:31}{value * 1000:6.0f} ms")


if __name__ == "__main__":
    with on_slurm("--accounting" in sys.argv) as (_, step):
        parts = (latency, quiet, queries, cancel, start)
        for part in [each for each in parts if each.__name__ in sys.argv] or parts:
            part(step)
