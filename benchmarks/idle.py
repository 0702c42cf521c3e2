"""What a waiting monitor costs: one, then 100 at once. It needs strace.

scripts/benchmark idle
"""

import re
import subprocess
import time
from pathlib import Path

from tests.support.step import tool

from .common import on_slurm

WINDOW = 60


def cpu_seconds(pid):
    """Its threads', to the nanosecond, and that of the squeue calls that it has waited for."""
    own = (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )
    return own + sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15])) / 100


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure(title, calls):
    pids = [call.python() for call in calls]
    before = sum(map(cpu_seconds, pids))
    time.sleep(WINDOW)
    share = (sum(map(cpu_seconds, pids)) - before) / WINDOW
    memory = sum(map(megabytes, [*pids, *(call.process.pid for call in calls)]))
    print(f"{title:42}{share:8.3%} of a core{memory:8.0f} MB, with the launcher", flush=True)


def file_calls(title, call):
    trace = ["timeout", "20", tool("strace"), "-f", "-e", "trace=%file,getdents64", "-p", str(call.python())]
    lines = subprocess.run(trace, capture_output=True, text=True).stderr.splitlines()
    root = str(call.job_dir.parents[1])
    print(
        f"{title:42}{sum(root in line for line in lines) / 20:8.1f} calls a second name a shared path",
        flush=True,
    )


with on_slurm() as (cluster, step):
    for title, marker, how in (
        ("queued", "Submitted", {"sbatch_args": "--hold"}),
        ("running", "started on", {}),
    ):
        for count in (1, 100):
            # The sandbox has 64 CPUs, so of 100 that want to run, 36 stay queued.
            calls = [step.begin("sleep 3000", **how) for _ in range(count)]
            for call in calls:
                call.wait_for(marker if count == 1 else "Submitted")
            if count == 1:
                measure(f"1 {title}, its first quiet minute", calls)
            time.sleep(2 if count == 1 else 65)
            measure(f"{count} {title}, after a quiet minute", calls)
            file_calls(f"one of {count}", calls[0])
            for call in calls:
                call.process.terminate()
            for call in calls:
                call.finish()
            cluster.reset()
