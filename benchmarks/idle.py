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
QUIET = 90  # by then the files are read once a second, and Slurm is asked once a minute


def cpu_seconds(pid):
    """Its threads', to the nanosecond, and that of the squeue calls that it has waited for."""
    own = (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )
    return own + sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15])) / 100


def megabytes(pid, kind):
    """Rss counts a shared page in each process that has it, and Pss divides it among them."""
    return int(re.search(rf"(?m)^{kind}:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024


def cost(calls):
    """The share of a core, and memory both ways, with the launchers."""
    for call in calls:
        assert call.process.poll() is None, f"a run has ended:\n{call.text}"
    pythons = [call.python() for call in calls]
    before = sum(map(cpu_seconds, pythons))
    time.sleep(WINDOW)
    share = (sum(map(cpu_seconds, pythons)) - before) / WINDOW
    pids = [*pythons, *(call.process.pid for call in calls)]
    return share, *(sum(megabytes(pid, kind) for pid in pids) for kind in ("Rss", "Pss"))


def file_calls(call, seconds=20):
    """Calls a second that name a path in the job folder or in state-dir."""
    trace = ["timeout", str(seconds), tool("strace"), "-f", "-e", "trace=%file", "-p", str(call.python())]
    lines = subprocess.run(trace, capture_output=True, text=True).stderr.splitlines()
    return sum(str(call.job_dir.parents[1]) in line for line in lines) / seconds


def show(title, calls):
    share, rss, pss = found = cost(calls)
    print(f"{title:36}{share:8.3%}{rss:9.1f}{pss:9.1f}{file_calls(calls[0]):9.1f}", flush=True)
    return found


def end(cluster, calls):
    for call in calls:
        call.process.terminate()
    for call in calls:
        call.finish()
    cluster.reset()


def main(cluster, step):
    def begin(count, text="sleep 3000", **options):
        calls = [step.begin(text, **options) for _ in range(count)]
        return [call for call in calls if call.job_id]  # which waits for the id

    print(f"{'monitors':36}{'CPU':>8}{'RSS MB':>9}{'PSS MB':>9}{'calls/s':>9}")
    show("1 printing a line a second", calls := begin(1, "while sleep 1; do echo line; done"))
    end(cluster, calls)
    for title, options in (("queued", {"sbatch_args": "--hold"}), ("running", {})):
        costs = []
        for count in (1, 100):  # the sandbox has 64 CPUs, so of 100 that want to run, 36 stay queued
            calls = begin(count, **options)
            time.sleep(QUIET)
            costs.append(show(f"{count} {title}, after a quiet minute", calls))
            end(cluster, calls)
        ratios = [many / one for one, many in zip(*costs)]
        print(f"{'100 against 1':36}{ratios[0]:8.1f}{ratios[1]:9.1f}{ratios[2]:9.1f}", flush=True)


if __name__ == "__main__":
    with on_slurm() as (cluster, step):
        main(cluster, step)
