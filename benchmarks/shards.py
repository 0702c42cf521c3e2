"""Empty shards beside a plain array, their cost at 100 and 1,000, and the queries of many waiting runs.

scripts/benchmark shards [array] [scale] [queries]
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.step import LAUNCHER

from .common import on_slurm, plain_env


def measured(step, argv):
    """Seconds, CPU seconds of the command with its children, and the largest process's megabytes."""
    began = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(argv, env=plain_env(step), cwd=step.workspace, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def empty_shards(step, count):
    return measured(step, [LAUNCHER, "run", f"--shards={count}", "--run", "true"])


def busy_seconds():
    """The CPU time that the whole machine has used, Slurm's daemons and the jobs included."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def array(step):
    at_first = busy_seconds()
    plain, _, _ = measured(
        step, ["sbatch", "-Q", "--wait", "--array=1-200", "-o", "/dev/null", "--wrap", "true"]
    )
    between, sbatch = busy_seconds(), step.shim("sbatch")
    seconds, _, megabytes = empty_shards(step, 200)
    ours, theirs = busy_seconds() - between, between - at_first
    print(f"calls of sbatch: {len(sbatch())} (bar 1)")
    print(f"200 empty shards: {seconds:.1f} s, {seconds / plain:.2f} x the array's {plain:.1f} s (bar 1.5)")
    if plain > 20:
        print("That ratio flatters the shards: the array missed sbatch's look at 10 s. The next is at 42 s.")
    print(f"the machine's CPU time: {ours:.1f} s, {ours / theirs:.2f} x the array's {theirs:.1f} s (bar 1.5)")
    print(f"their runner: {megabytes:.0f} MB (bar 80)", flush=True)


def scale(step):
    few, many = empty_shards(step, 100), empty_shards(step, 1000)
    for name, small, large in zip(("seconds", "CPU seconds", "MB"), few, many):
        print(f"100 and 1,000 shards, {name}: {small:.1f} and {large:.1f}, {large / small:.1f} x (bar 10)")


def queries(step):
    counters = [step.shim(program) for program in ("squeue", "sacct", "scontrol", "sinfo")]
    calls = [step.begin("true", sbatch_args="--begin=now+1hour") for _ in range(100)]
    try:
        assert all(call.job_id for call in calls)  # which waits for each id
        counted = 0
        for minute in (1, 2, 3):
            time.sleep(60)
            before, counted = counted, sum(len(asked()) for asked in counters)
            print(f"100 waiting runs, minute {minute}: {counted - before} queries (bar 3, after the first)")
    finally:
        for call in calls:
            call.process.terminate()
        for call in calls:
            call.finish()


if __name__ == "__main__":
    with on_slurm() as (_, step):
        parts = (array, scale, queries)
        for part in [each for each in parts if each.__name__ in sys.argv] or parts:
            part(step)
