"""Many runs with known outcomes share one state folder, while the cluster and their runners are abused.

scripts/benchmark soak [--seed 1] [--runs 500] [--at-once 40]

n3 goes down and n4 fails its probe. n1 and n2 stay healthy, so they must never be quarantined.
The seed fixes the runs and the order of the faults; where each fault lands depends on timing.
"""

import argparse
import contextlib
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.cluster import NODES, Cluster
from tests.support.step import Step, github

# The lock is held by whatever is left of an attempt. A job that is ended exits 0, to tempt a false green.
WORK = """exec 9>{number}.lock; flock -n 9 || touch {number}.overlap
trap 'exit 0' TERM
for i in $(seq {lines}); do echo "$SLURM_ACTION_ATTEMPT $i"; sleep 0.2 & wait $!; done
echo $SLURM_JOB_ID >>{number}.finished; exit {code}"""
PROBE = '[ ! -e "broken-$SLURMD_NODENAME" ]'


class Soak:
    def __init__(self, folder, seed, runs):
        self.cluster = Cluster(folder, accounting=True)
        self.step = Step(folder, **self.cluster.env)
        self.seed, self.runs = seed, runs
        self.live, self.faults, self.verdicts, self.wrong = {}, Counter(), Counter(), []
        self.kills, self.over = Counter(), threading.Event()

    def one_run(self, number):
        rng = random.Random(f"{self.seed}-{number}")
        code, lines = rng.choice([0] * 6 + [1, 3, 78, 143, 205, 255]), rng.randint(1, 30)
        env, job_dir = github(commit=f"{number:040}"), self.step.folder / f"job-{number}"
        options = {
            "preflight": PROBE,
            "nodes": rng.choice([1] * 9 + [2]),
            "quarantine_ttl": "10s",
            "job_dir": job_dir,
        }
        text = WORK.format(number=number, lines=lines, code=code)
        calls = [self.step.begin(text, env=env, retries=30, preempt_retries=30, **options)]
        while True:
            self.live[number] = calls[-1]
            if calls[-1].process.wait(1200) != -signal.SIGKILL:
                break
            calls.append(self.step.start("attach", job_dir, "--resume", env=env))
        del self.live[number]
        problems = list(self.check(number, code, lines, calls))
        self.wrong += [
            f"run {number}: {problem}\n{''.join(call.err for call in calls)}" for problem in problems
        ]

    def check(self, number, code, lines, calls):
        last = calls[-1]
        expected = ({0: "success", 78: "outage"}.get(code, "failure"), code)
        if last.verdict != expected or any("Traceback" in call.err for call in calls):
            yield f"{last.verdict} instead of {expected}"
            return
        attempts, job_dir = calls[0].attempts, calls[0].job_dir
        self.verdicts.update(attempt["verdict"] for attempt in attempts)
        if self.step.lines(f"{number}.finished")[-1:] != [attempts[-1]["job_id"]]:
            yield "the job that was judged did not finish the work"
        if (self.step.workspace / f"{number}.overlap").exists():
            yield "two attempts were at work at once"
        written = b"".join(
            (job_dir / f"attempt-{attempt['number']}/log").read_bytes() for attempt in attempts
        )
        numbered, shown = (
            re.findall(rb"(?m)^\d+ \d+$", log) for log in (written, b"".join(c.raw for c in calls))
        )
        if shown != numbered or shown[-1] != b"%d %d" % (len(attempts), lines):
            yield "a line was lost or doubled"
        if any(re.search(r"Quarantined [n\d, ]*n[12]", call.err) for call in calls):
            yield "a healthy node was quarantined"

    def chaos(self, faults, gap):
        rng = random.Random(f"{self.seed}-{faults[0].__name__}")
        while True:
            for fault in rng.sample(faults, len(faults)):
                if self.over.wait(rng.uniform(0, gap)):
                    return
                with contextlib.suppress(OSError, IndexError):  # its victim has just finished
                    fault(rng)
                    self.faults[fault.__name__] += 1

    def probe_fails(self, rng):
        broken = self.step.write("broken-n4", "")
        time.sleep(rng.uniform(2, 6))
        broken.unlink()

    def node_goes_down(self, rng):
        self.cluster.call("scontrol", "update", "node=n3", "state=down", "reason=soak")
        time.sleep(rng.uniform(1, 4))
        for node in NODES:  # Slurm also drains a node by itself, if a step outwaits a dead controller
            self.cluster.call("scontrol", "update", f"node={node}", "state=resume")

    def preemption(self, rng):
        request = (
            "-p",
            "urgent",
            "-w",
            f"n{rng.randint(1, 4)}",
            "--exclusive",
            "-o",
            "/dev/null",
            "-J",
            "urgent",
        )
        self.cluster.call("sbatch", *request, "--deadline=now+120", "-t1", "--wrap", "sleep 1")

    def controller_stalls(self, rng):
        with self.cluster.stalled():
            time.sleep(rng.uniform(2, 7))

    def controller_restarts(self, rng):
        self.restart("slurmctld", rng.uniform(0, 5))

    def accounting_stops(self, rng):
        self.restart("slurmdbd", rng.uniform(3, 8))

    def restart(self, daemon, seconds):
        self.cluster.stop(daemon)
        time.sleep(seconds)
        self.cluster.start(daemon)

    def victim(self, rng):
        """Three kills a run at most, or the last runs would never get a moment's peace."""
        live = [(number, call) for number, call in list(self.live.items()) if "job-dir" in call.outputs]
        number, call = rng.choice([(number, call) for number, call in live if self.kills[number] < 3])
        self.kills[number] += 1
        return call

    def python_is_killed(self, rng):
        os.kill(self.victim(rng).pythons()[0], signal.SIGKILL)

    def runner_is_killed(self, rng):
        os.killpg(self.victim(rng).process.pid, signal.SIGKILL)

    def state_is_damaged(self, rng):
        path = rng.choice([path for path in self.step.state.rglob("*") if path.is_file()])
        path.write_bytes(rng.choice([b"", rng.randbytes(200), path.read_bytes()[:40], b"[" * 50_000]))

    def run(self, at_once):
        groups = [
            ([self.probe_fails, self.node_goes_down, self.preemption], 8),
            ([self.controller_stalls, self.controller_restarts, self.accounting_stops], 20),
            ([self.python_is_killed, self.runner_is_killed, self.state_is_damaged], 2),
        ]
        with ThreadPoolExecutor(len(groups)) as troublemakers, ThreadPoolExecutor(at_once) as runners:
            trouble = [troublemakers.submit(self.chaos, *group) for group in groups]
            try:
                list(runners.map(self.one_run, range(self.runs)))
            finally:
                self.over.set()
            for each in trouble:
                each.result()
        left = self.cluster("squeue", "-h", "-t", "pending,running", "-o", "%j").split()
        self.wrong += [f"{name} was left behind" for name in left if name != "urgent"]


def soak(folder, seed, runs, at_once):
    trial = Soak(folder, seed, runs)
    try:
        trial.run(at_once)
    finally:
        trial.cluster.close()
    return trial


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag, default in (("--seed", 1), ("--runs", 500), ("--at-once", 40)):
        parser.add_argument(flag, type=int, default=default)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        done = soak(Path(scratch), **vars(parser.parse_args()))
    print(*done.wrong, f"faults: {dict(done.faults)}", f"attempts: {dict(done.verdicts)}", sep="\n")
    print(f"seed {done.seed}: {done.runs} runs in {time.monotonic() - began:.0f} s, {len(done.wrong)} wrong")
    sys.exit(bool(done.wrong))
