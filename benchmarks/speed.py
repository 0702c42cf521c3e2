"""Latency beside srun, sbatch --wait and submitit, in one run; and the time to start.

scripts/benchmark speed [--accounting] [latency] [queries] [cancel] [start]
"""

import random
import signal
import subprocess
import sys
import time
from statistics import median

from tests.support.step import LAUNCHER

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
    for round_ in range(15):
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


def queries(step):
    counters = [step.shim(program) for program in ("squeue", "sacct", "scontrol", "sinfo")]
    for length in (1, 30, 120):
        before = sum(len(calls()) for calls in counters)
        step.run(f"sleep {length}")
        print(
            f"queries in a job of {length} s: {sum(len(calls()) for calls in counters) - before}", flush=True
        )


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
    (step.folder / "shims/sbatch").write_text("#!/bin/bash\necho $EPOCHREALTIME >reached; exit 1\n")
    (step.folder / "shims/sbatch").chmod(0o755)
    job, tripped = [*TOOLS["slurm-action"], "true"], f"--state-dir={step.folder}/tripped"
    step.cli("outage", "trip", tripped, reason="benchmark")
    step.write("slurm.yml", "defaults: {time: 5m}")

    def to_sbatch(*more):
        began = timed(step, [*job, *more])[0]
        return float(step.lines("reached")[0]) - began

    cases = {
        "python -c pass": lambda: seconds(step, [step.env["SLURM_ACTION_PYTHON"], "-c", "pass"]),
        "to sbatch": to_sbatch,
        "to sbatch, with a config file": lambda: to_sbatch("--config=slurm.yml"),
        "to an open breaker's exit": lambda: seconds(step, [*job, tripped]),
    }
    rounds = [[measure() for measure in cases.values()] for _ in range(41)]
    medians = [median(column) for column in zip(*rounds)]
    for name, value in zip(cases, medians):
        print(f"{name:31}{value * 1000:6.0f} ms{value / medians[0]:6.1f} x")


if __name__ == "__main__":
    with on_slurm("--accounting" in sys.argv) as (_, step):
        parts = (latency, queries, cancel, start)
        for part in [each for each in parts if each.__name__ in sys.argv] or parts:
            part(step)
