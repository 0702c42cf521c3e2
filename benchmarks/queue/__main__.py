"""Replays a day of a busy cluster, and times each change from its last push to its verdict.

One second stands for one minute. The arms run side by side, each on a sandbox of its own.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import shutil
import signal
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import median, quantiles

from tests.support.cluster import Cluster
from tests.support.step import TOOLS, Step, github, tool

from . import workload
from .workload import CI_CPUS, CI_LIMIT, CI_RUN_TIME, OVERTIME, PARTITIONS

BASELINE = "sbatch"
FIRST = next(iter(PARTITIONS))
ONE, BOTH = f"--partition={FIRST}", f"--profile={', '.join(PARTITIONS)}"
ARMS = {
    BASELINE: [ONE],
    "no-option": [ONE],
    "keep-place": [ONE, "--keep-place=30s"],
    "fit-time": [ONE, "--fit-time=true"],
    "profiles": [BOTH],
    "all": [BOTH, "--keep-place=30s", "--fit-time=true"],
}
CONF = "\n".join(
    [
        "SchedulerType=sched/backfill",
        "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1,bf_resolution=1,bf_window=60",
        # Strictly by age. priority/multifactor counts ages once a real minute at best, and at once for a job
        # that is updated. An update would then take a job past others that are up to an hour older.
        "PriorityType=priority/basic",
        *(f"PartitionName={name} Nodes={nodes}" for name, nodes in PARTITIONS.items()),
    ]
)
WORK = f"date +%s.%N >$GITHUB_SHA; sleep {CI_RUN_TIME}; date +%s.%N >>$GITHUB_SHA"
WARM_UPS = 3
over = threading.Event()  # once set, every thread gives up


class Run:
    """The workflow run that one push starts."""

    def __init__(self, arm, step, branch, number):
        self.arm, self.step = arm, step
        self.commit = hashlib.sha1(f"{branch} {number}".encode()).hexdigest()
        self.temp = tempfile.mkdtemp(dir=step.folder)
        env = github(branch, self.commit, GITHUB_EVENT_NAME="push", GITHUB_WORKFLOW="CI", GITHUB_JOB="test")
        env["RUNNER_TEMP"] = self.temp
        request = [*ARMS[arm], f"--cpus-per-task={CI_CPUS}", f"--time=0:{CI_LIMIT // 60:02}:00"]
        if arm == BASELINE:
            sbatch = ("sbatch", "--wait", "-J", self.commit, "-o", "/dev/null")
            self.call = step.start(*request, program=sbatch, wrap=WORK, env=env)
        else:
            self.call = step.start("run", *request, run=WORK, env=env)

    def stamps(self):
        """When the work began and when it ended, as far as it got."""
        return [float(line) for line in self.step.lines(self.commit)]

    def wait(self, seconds):
        deadline = time.time() + seconds
        while self.call.process.poll() is None:
            assert time.time() < deadline, f"{self.arm}: no verdict after {seconds} s\n{self.call.text}"
            assert not over.wait(0.1), "stopped"
        shutil.rmtree(self.temp)

    def cancel(self, cluster):
        """Returns whether the work was still unfinished."""
        unfinished = len(self.stamps()) < 2
        if self.arm == BASELINE:
            self.call.process.terminate()
            cluster("scancel", f"--name={self.commit}")
        else:
            self.call.process.send_signal(signal.SIGINT)
        self.wait(60)
        return unfinished

    def finish(self):
        """Returns when the work began, and when the verdict came."""
        self.wait(OVERTIME)
        stamps = self.stamps()
        assert (self.call.code, len(stamps)) == (0, 2), f"{self.arm}: a run did not pass\n{self.call.text}"
        # sbatch --wait polls up to 32 s apart, half an hour here. So its verdict counts from the work's end.
        return stamps[0], stamps[1] if self.arm == BASELINE else time.time()


def submit_others(cluster, jobs, midnight, done):
    for job in jobs:
        if done.wait(midnight + job.at - time.time()):
            return
        request = (f"-p{job.partition}", f"-c{job.cpus}", f"-t{job.limit // 60}", "-o/dev/null")
        cluster("sbatch", *request, "--wrap", f"exec sleep {job.run_time:.1f}")


def follow_change(arm, cluster, step, branch, pushes, midnight):
    """Returns the time to the verdict, its part before the work began, and how many runs were cancelled."""
    run, cancelled = None, 0
    for number, at in enumerate(pushes):
        assert not over.wait(midnight + at - time.time()), "stopped"
        if run:
            cancelled += run.cancel(cluster)
        run = Run(arm, step, branch, number)
    began, verdict = run.finish()
    pushed = midnight + pushes[-1]
    return verdict - pushed, began - pushed, cancelled


def gather(futures):
    """Their results, in order. The first failure is raised at once, and stops all other threads."""
    try:
        for future in as_completed(futures):
            future.result()
    except BaseException:
        if not over.is_set():
            traceback.print_exc()  # the caller may see another thread's "stopped" first
        over.set()
        raise
    return [future.result() for future in futures]


def prepare(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    cluster = stack.enter_context(contextlib.closing(Cluster(folder, accounting=True, conf=CONF)))
    step = Step(folder, SLURM_ACTION_PYTHON=Path(tool("python3.13")).resolve(), **cluster.env)
    stack.callback(lambda: [call.kill_for_good() for call in step.calls if call.process.poll() is None])
    profiles = "".join(f"  {name}: {{partition: {name}}}\n" for name in PARTITIONS)
    step.write(".github/slurm.yml", f"profiles:\n{profiles}")
    step.env["PIP_FIND_LINKS"] = TOOLS / "wheels"
    return cluster, step


def replay(arm, cluster, step, seed, hours):
    for number in range(WARM_UPS):
        Run(arm, step, "main", number).finish()
    changes, midnight, done = workload.changes(seed, hours), time.time(), threading.Event()
    with ThreadPoolExecutor(len(changes) + 1) as pool:
        others = pool.submit(submit_others, cluster, workload.other_jobs(seed, hours), midnight, done)
        futures = [
            pool.submit(follow_change, arm, cluster, step, f"change-{number}", pushes, midnight)
            for number, pushes in enumerate(changes)
        ]
        try:
            outcomes = gather(futures)
        finally:
            done.set()
        others.result()
    return outcomes


def report(outcomes):
    print("Minutes of the scaled day. wait and rest are medians: before the work began, and from then on.")
    print(f"{'':12}{'median':>8}{'95th':>8}{'ratio':>8}{'wait':>8}{'rest':>8}{'changes':>9}{'cancelled':>11}")
    baseline = median(total for total, _, _ in outcomes[BASELINE]) if BASELINE in outcomes else None
    for arm, changes in outcomes.items():
        totals, waits, cancelled = zip(*changes)
        rest = median(total - wait for total, wait in zip(totals, waits))
        ratio = f"{median(totals) / baseline:.2f}" if baseline else "-"
        slow = quantiles(totals, n=20, method="inclusive")[-1]
        print(f"{arm:12}{median(totals):8.1f}{slow:8.1f}{ratio:>8}{median(waits):8.1f}{rest:8.1f}", end="")
        print(f"{len(changes):9}{sum(cancelled):11}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS), help="sbatch is sbatch --wait")
    parser.add_argument("--hours", type=int, default=24, help="a shorter day, for trials")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        sites = {arm: prepare(stack) for arm in given.arms}
        with ThreadPoolExecutor(len(sites)) as pool:
            days = [pool.submit(replay, arm, *site, given.seed, given.hours) for arm, site in sites.items()]
            report(dict(zip(sites, gather(days))))
