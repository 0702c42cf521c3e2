"""What a step in an allocation costs, what it saves on a full cluster, and what holding nodes costs.

scripts/benchmark allocation [--quick] [empty] [enter] [full] [idle]

It takes about three minutes, needs strace, and exits 1 if a figure misses its bar.
--quick makes too few repeats to trust.
"""

import contextlib
import random
import re
import shutil
import subprocess
import sys
import time
import uuid
from statistics import median

from tests.support.allocation import SHELL, WorkflowJob
from tests.support.step import LAUNCHER, descendants, tool, until

from .common import on_slurm, plain_env

QUICK = "--quick" in sys.argv
CLIENTS = ("sbatch", "squeue", "sacct", "scontrol", "sinfo", "scancel", "srun")
SBATCH_WAIT = ["sbatch", "-Q", "--wait", "-o", "/dev/null", "--wrap", "true"]
WORK = (1, 5, 4, 1)
"""Seconds to configure, build, test and measure coverage."""
WAIT = 10
"""Seconds that another user's job holds the whole cluster."""
misses = []


def show(title, value, unit="", bar=None):
    verdict = "" if bar is None else f"at most {bar:<5}{'ok' if value <= bar else 'MISSED'}"
    print(f"{title:58}{value:8.2f} {unit:3}{verdict}".rstrip(), flush=True)
    if bar is not None and value > bar:
        misses.append(title)


def call(step, *argv, folder=""):
    """Returns stdout. A call that fails ends the benchmark, since its time would mean nothing."""
    env = {**plain_env(step), "SLURM_ACTION_ALLOCATION": folder}
    done = subprocess.run(argv, env=env, cwd=step.workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def seconds(work, *arguments, **options):
    began = time.monotonic()
    work(*arguments, **options)
    return time.monotonic() - began


@contextlib.contextmanager
def allocation(step):
    folder = call(step, LAUNCHER, "allocate")
    try:
        yield folder
    finally:
        call(step, LAUNCHER, "release", folder)


def empty(cluster, step):
    cluster.await_empty()
    rng, nothing = random.Random(1), step.write("nothing", "true")
    with allocation(step) as folder:
        [job] = cluster.alive()
        tools = {
            "slurm-shell": [*SHELL, nothing],
            "sbatch --wait": SBATCH_WAIT,
            "srun --jobid": ["srun", f"--jobid={job}", "true"],
        }
        times = {name: [] for name in tools}
        for _ in range(2 if QUICK else 9):
            for name, argv in tools.items():
                time.sleep(rng.random() * (name != "srun --jobid"))  # Slurm schedules once a second
                times[name].append(seconds(call, step, *argv, folder=folder))
        medians = {name: median(each) for name, each in times.items()}
        for name, value in medians.items():
            show(f"an empty step: {name}", value, "s")
        show(
            "  slurm-shell against sbatch --wait", medians["slurm-shell"] / medians["sbatch --wait"], "x", 0.2
        )
        show("  slurm-shell against srun --jobid", medians["slurm-shell"] / medians["srun --jobid"], "x")
        show(
            "  its calls to Slurm, at worst of 5", most_slurm_calls(step, tools["slurm-shell"], folder), bar=1
        )


def enter(cluster, step):
    """This process stands for GitHub's runner, and finds bash on the PATH as that does."""
    cluster.await_empty()
    rng, before, job = random.Random(1), dict(step.env), WorkflowJob(step)
    job.enter()
    file = job.temp / f"{uuid.uuid4()}.sh"
    file.write_text("true")
    github = {path.name: str(path) for path in step.new_call_folder().iterdir()}
    env = {**plain_env(step), **job.env, **github}
    ours = shutil.which("bash", path=env["PATH"])

    def time_of(*argv):
        return seconds(subprocess.run, argv, env=env, cwd=step.workspace, capture_output=True, check=True)

    moved, sbatch = [], []
    for _ in range(2 if QUICK else 9):
        time.sleep(rng.random())
        moved.append(time_of(ours, "-e", file))
        time.sleep(rng.random())
        sbatch.append(time_of(*SBATCH_WAIT))
    pairs = [[time_of(bash, "-c", "true") for bash in (ours, "/bin/bash")] for _ in range(300)]
    assert f"{len(moved)} steps ran in job" in job.action("release").text
    step.env = before
    show("an empty step that enter has moved", median(moved), "s")
    show("  against sbatch --wait", median(moved) / median(sbatch), "x", 0.2)
    through, plain = (1000 * median(each) for each in zip(*pairs))
    show("bash -c true", plain, "ms")
    show("  what passing through enter's bash adds", through - plain, "ms", 10)


def most_slurm_calls(step, argv, folder):
    counters, totals = [step.shim(program) for program in CLIENTS], [0]
    for _ in range(5):
        call(step, *argv, folder=folder)
        totals.append(sum(len(calls()) for calls in counters))
    for program in CLIENTS:
        (step.folder / "shims" / program).unlink()
    return max(after - before for before, after in zip(totals, totals[1:]))


def full(cluster, step):
    """Each way starts behind a job that has all the nodes, and a second such job queues behind it."""
    files = [step.write(f"step-{number}", f"sleep {length}\n") for number, length in enumerate(WORK)]

    def one_step():
        call(step, LAUNCHER, "run", "--run", "".join(file.read_text() for file in files))

    def four_steps():
        with allocation(step) as folder:
            for file in files:
                call(step, *SHELL, file, folder=folder)

    def behind_others(work):
        cluster.reset()
        job = cluster.occupy("n[1-4]", WAIT)
        until(lambda: cluster.state(job) == "RUNNING", "a full cluster")
        request = ["--begin=now+3", "--nodes=4", "--exclusive", "-o", "/dev/null"]
        cluster("sbatch", *request, "--nice=100", "--wrap", "sleep 600")
        return seconds(work)

    rounds = [(behind_others(one_step), behind_others(four_steps)) for _ in range(1 if QUICK else 2)]
    cluster.reset()
    one, four = map(median, zip(*rounds))
    show(f"{sum(WORK)} s of work after {WAIT} s in the queue: one step", one, "s")
    show("  four steps, with allocate and release", four, "s")
    show("  four against one", four / one, "x", 1.15)


@contextlib.contextmanager
def idle():
    """Holds an allocation on a cluster of its own, so that its first minute passes during the other parts."""
    with on_slurm() as (cluster, step), allocation(step) as folder:
        quiet_at = time.monotonic() + 63
        yield
        time.sleep(max(0, quiet_at - time.monotonic()))
        show("an idle allocation: calls a second on shared paths", shared_calls(cluster, step, folder), bar=2)


def shared_calls(cluster, step, folder):
    """Counts the calls that name a shared path, as `benchmark idle` does, in all the job's processes."""
    [job], window = cluster.alive(), 10 if QUICK else 20
    listed = subprocess.run(
        ["pgrep", "-f", f"^/bin/bash {cluster.folder}/.*/slurm_script"], capture_output=True
    )
    roots = [int(pid) for pid in listed.stdout.split()]
    assert roots, f"job {job} has no processes"
    pids = {pid for root in roots for pid in (root, *descendants(root))}
    trace = ["timeout", str(window), tool("strace"), "-f", "-e", "trace=%file", *(f"-p{pid}" for pid in pids)]
    lines = subprocess.run(trace, capture_output=True, text=True).stderr.splitlines()
    assert any(f"{folder}/attempt-1/request" in line for line in lines), "strace did not see the job"
    shared = "|".join(re.escape(f'"{path}') for path in (step.state, step.workspace, step.env["HOME"]))
    return sum(bool(re.search(shared, line)) for line in lines) / window


def main():
    parts = {"empty", "enter", "full", "idle"}
    chosen = parts.intersection(sys.argv) or parts
    with idle() if "idle" in chosen else contextlib.nullcontext(), on_slurm() as (cluster, step):
        for part in (empty, enter, full):
            if part.__name__ in chosen:
                part(cluster, step)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
