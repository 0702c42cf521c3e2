"""Many runs with known outcomes share one state folder, while chaos.py abuses the cluster and their runners.

scripts/benchmark soak [--seed 1] [--runs 500] [--at-once 40]

The seed fixes the runs and the order of the faults; where each fault lands depends on timing.
"""

import argparse
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.support.cluster import Cluster
from tests.support.step import Step, github, until

from .chaos import HEALTHY, PROBE, Chaos

# The lock is held by whatever is left of an attempt. A job that is ended exits 0, to tempt a false green.
WORK = """exec 9>{number}.lock; flock -n 9 || touch {number}.overlap
[ ! -e {number}.over ] || touch {number}.late
trap 'exit 0' TERM
for i in $(seq {lines}); do echo "$SLURM_ACTION_ATTEMPT $i"; sleep 0.2 & wait $!; done
echo $SLURM_JOB_ID >>{number}.finished
{ending}"""
HANG = "sleep 3000 & wait"
UNHEARD_CANCEL = 20  # seconds in which a job ends itself, when Slurm is away


class Outcome(NamedTuple):
    verdict: str
    code: int
    ending: str = ""
    options: dict = {}


EXITS = [
    *[Outcome("success", 0, "exit 0")] * 6,
    *(Outcome("failure", code, f"exit {code}") for code in (1, 3, 143, 205, 255)),
    Outcome("outage", 78, "exit 78"),
]
WORKFLOW_CANCELLED = Outcome("cancelled", 130, HANG)
OTHER_ENDS = [
    WORKFLOW_CANCELLED,
    Outcome("cancelled", 130, f"until scancel $SLURM_JOB_ID; do sleep 1; done; {HANG}"),
    Outcome("timeout", 124, f"until scontrol update job=$SLURM_JOB_ID EndTime=now+5; do :; done; {HANG}"),
    Outcome("rejected", 64, options={"partition": "none"}),
]


class Run:
    """One run, through as many runners as it takes."""

    def __init__(self, chaos, number):
        rng = random.Random(f"{chaos.seed}-{number}")
        self.chaos, self.step, self.number = chaos, chaos.step, number
        self.expected = rng.choice(OTHER_ENDS if rng.random() < 0.15 else EXITS)
        self.lines, self.nodes = rng.randint(1, 30), rng.choice([1] * 9 + [2])
        self.job_dir = self.step.folder / f"job-{number}"
        self.calls, self.attempts, self.problems = [], [], []

    def mark(self, name):
        return self.step.workspace / f"{self.number}.{name}"

    def go(self):
        env = github(commit=f"{self.number:040}")
        text = WORK.format(number=self.number, lines=self.lines, ending=self.expected.ending)
        options = {"retries": 30, "preempt_retries": 30, "preflight": PROBE, "quarantine_ttl": "10s"}
        options |= {"nodes": self.nodes, "job_dir": self.job_dir, **self.expected.options}
        call = self.step.begin(text, env=env, **options)
        while self.follow(call) == -signal.SIGKILL:
            call = self.step.start("attach", self.job_dir, "--resume", env=env)
        del self.chaos.live[self.number]
        self.mark("over").touch()
        self.problems = list(self.check(call))
        return self

    def follow(self, call):
        self.calls.append(call)
        self.chaos.live[self.number] = call
        if self.expected is WORKFLOW_CANCELLED:

            def is_due():
                return self.mark("finished").exists() and "job-dir" in call.outputs

            until(lambda: is_due() or call.process.poll() is not None, seconds=1200)
            call.process.terminate()
        return call.process.wait(1200)

    def check(self, last):
        if last.verdict != self.expected[:2] or any("Traceback" in call.err for call in self.calls):
            yield f"{last.verdict} instead of {self.expected[:2]}"
            return
        self.attempts = self.calls[0].attempts
        if self.expected.verdict == "rejected":
            return
        patience = UNHEARD_CANCEL if self.expected is WORKFLOW_CANCELLED else 0
        if subprocess.run(["flock", "-w", str(patience), self.mark("lock"), "true"]).returncode:
            yield "its job was left running"
        if self.mark("overlap").exists():
            yield "two attempts were at work at once"
        numbered = re.compile(rb"(?m)^\d+ \d+$")
        written = b"".join((self.job_dir / f"attempt-{a['number']}/log").read_bytes() for a in self.attempts)
        shown = numbered.findall(b"".join(call.raw for call in self.calls))
        if self.expected is WORKFLOW_CANCELLED:  # it may be in a retry by then, which goes on printing
            if shown != numbered.findall(written)[: len(shown)] or len(shown) < self.lines:
                yield "a line was lost or doubled"
        elif shown != numbered.findall(written) or shown[-1] != b"%d %d" % (len(self.attempts), self.lines):
            yield "a line was lost or doubled"
        elif self.mark("finished").read_text().split()[-1] != self.attempts[-1]["job_id"]:
            yield "the job that was judged did not finish the work"
        quarantined = " ".join(re.findall(r"Quarantined (.*), where", self.said))
        if HEALTHY.intersection(re.findall(r"\w+", quarantined)):
            yield "a healthy node was quarantined"

    @property
    def said(self):
        return "".join(call.err for call in self.calls)


class Findings(NamedTuple):
    wrong: list
    faults: Counter
    verdicts: Counter


def left_in_the_queue(cluster):
    deadline = time.monotonic() + UNHEARD_CANCEL
    while True:
        names = set(cluster("squeue", "-h", "-t", "pending,running", "-o", "%j").split()) - {"urgent"}
        if not names or time.monotonic() > deadline:
            return names
        time.sleep(1)


def soak(folder, seed, runs, at_once):
    cluster = Cluster(folder, accounting=True)
    try:
        chaos = Chaos(cluster, Step(folder, **cluster.env), seed)
        with chaos.raging(), ThreadPoolExecutor(at_once) as pool:
            done = list(pool.map(lambda number: Run(chaos, number).go(), range(runs)))
        left = left_in_the_queue(cluster)
    finally:
        cluster.close()
    wrong = [f"run {run.number}: {problem}\n{run.said}" for run in done for problem in run.problems]
    wrong += [f"run {run.number}: work began after its end" for run in done if run.mark("late").exists()]
    wrong += [f"{name} was left in the queue" for name in left]
    return Findings(wrong, chaos.faults, Counter(each["verdict"] for run in done for each in run.attempts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag, default in (("--seed", 1), ("--runs", 500), ("--at-once", 40)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a new folder for the runs' files, which is not removed")
    asked, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        if asked.keep:
            asked.keep.mkdir()
        found = soak((asked.keep or Path(scratch)).resolve(), asked.seed, asked.runs, asked.at_once)
    print(*found.wrong, f"faults: {dict(found.faults)}", f"attempts: {dict(found.verdicts)}", sep="\n")
    print(
        f"seed {asked.seed}: {asked.runs} runs in {time.monotonic() - began:.0f} s, {len(found.wrong)} wrong"
    )
    sys.exit(bool(found.wrong))
