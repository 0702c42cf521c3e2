"""The kinds of run. Each goes through as many runners as it takes."""

import json
import os
import random
import re
import signal
import time
from collections import Counter
from pathlib import Path

from slurm_action.util import files
from tests.support.step import github

from . import checks
from .lab import Closed
from .work import ENDED_BY_SLURM, EXITS, OUT_OF_MEMORY, OUTAGE, PASSES, REJECTED, WORKFLOW_CANCELLED, Work

KINDS = {
    "plain": 68,
    "teardown": 5,
    "srun": 6,
    "memory": 3,
    "queued": 3,
    "shards": 4,
    "allocation": 5,
    "ssh": 4,
    "ssh_shards": 1,
    "ssh_allocation": 1,
}
"""Each is a method of Run. The numbers say how many of 100 runs are of that kind."""
_LONGEST_CALL = 900


class Run:
    def __init__(self, lab, chaos, witness, number, kinds, retries):
        self._lab, self._chaos, self._witness, self.number = lab, chaos, witness, number
        self._rng = random.Random(f"{chaos.seed}-{number}")
        [self.kind] = self._rng.choices(kinds, [KINDS[kind] for kind in kinds])
        self.name = f"run{number}"
        self._env = github(commit=f"{number:040}", GITHUB_JOB=self.name)
        self._job_options = {
            "retries": retries,
            "preempt_retries": 30,
            "preflight": f'[ ! -e "{lab.marks}/broken-$SLURMD_NODENAME" ]',
            "quarantine_ttl": "10s",
            "nodes": self._rng.choice([1] * 9 + [2]),
            "partition": self._rng.choice(["ci"] * 4 + ["graceful"]),
        }
        self._is_over_ssh = False
        self.calls, self.works, self.problems, self.verdicts = [], [], [], Counter()

    def go(self):
        began = time.monotonic()
        getattr(self, self.kind)()
        self.seconds = time.monotonic() - began
        self._witness.note_end(self.name)
        self.problems += checks.of_what_was_said(self.said)
        return self

    @property
    def said(self):
        return "".join(call.err for call in self.calls)

    @property
    def account(self):
        """Its problems, what its runners said, and what the controller logged."""
        logged = self._witness.logged_about({*re.findall(r"[Jj]ob (\d+)", self.said)})
        return f"{self.name} ({self.kind}): {'; '.join(self.problems)}\n{self.said}{logged}"

    def plain(self):
        others = [WORKFLOW_CANCELLED, *ENDED_BY_SLURM, REJECTED]
        self._job(self._work(self._rng.choice(others if self._rng.random() < 0.15 else [*EXITS, OUTAGE])))

    def teardown(self):
        outcome = self._rng.choice([*EXITS, WORKFLOW_CANCELLED, *ENDED_BY_SLURM])
        self._job(self._work(outcome, has_teardown=True))

    def srun(self):
        """In a preemption's grace time, Slurm ends such a step and leaves its job running."""
        self._job(self._work(PASSES, in_srun=True), partition="graceful")

    def memory(self):
        self._job(self._work(OUT_OF_MEMORY))

    def queued(self):
        """It waits for long enough that a job which Slurm no longer showed would be given up."""
        self._job(self._work(self._rng.choice(EXITS)), sbatch_args="--begin=now+20")

    def shards(self):
        count = self._rng.randint(2, 4)
        choices = [WORKFLOW_CANCELLED] if self._rng.random() < 0.15 else [*EXITS, *[PASSES] * 12]
        work = self._work(PASSES)._replace(outcomes={n + 1: self._rng.choice(choices) for n in range(count)})
        self._job(work, max_parallel=count if work.expected is WORKFLOW_CANCELLED else 3)

    def allocation(self):
        rng, folder = self._rng, self._lab.disk / self.name
        choices = [*EXITS, WORKFLOW_CANCELLED, *[OUT_OF_MEMORY] * (not self._lab.nfs)]
        outcomes = [*rng.choices(choices, k=rng.randint(1, 3)), rng.choice([*choices, *ENDED_BY_SLURM])]
        options = {**self._job_options, **(OUT_OF_MEMORY.options if OUT_OF_MEMORY in outcomes else {})}
        held = self._call(["allocate"], folder, options)[-1]
        if held.verdict != PASSES[:2]:
            self.problems.append(f"allocate gave {held.verdict}")
            return
        self._env["SLURM_ACTION_ALLOCATION"] = folder
        for outcome in outcomes:
            in_srun = outcome is PASSES and rng.random() < 0.3
            self._command(self._work(outcome, in_srun=in_srun, is_plain_step=rng.random() < 0.5), {})
        release = self._lab.start("release", env=self._env, has_begun=lambda _: False)
        self.calls.append(release)
        self._raise_if_closed()
        if release.code != 0:
            self.problems.append(f"release exited with {release.code}")

    def ssh(self):
        self._over_ssh(self.plain)

    def ssh_shards(self):
        self._over_ssh(self.shards)

    def ssh_allocation(self):
        self._over_ssh(self.allocation)

    def _over_ssh(self, kind):
        self._env |= {**self._lab.ssh_env, "RUNNER_TEMP": self._lab.folder / "temp" / self.name}
        self._is_over_ssh = True
        kind()

    def _work(self, outcome, **more):
        marks = f"{self._lab.marks}/{self.name}.{len(self.works) + 1}"
        return Work(marks, self._rng.randint(1, 6 if self._lab.nfs else 16), {None: outcome}, **more)

    def _job(self, work, **options):
        self._command(work, {**self._job_options, **options, **work.expected.options})

    def _command(self, work, options):
        self.works.append(work)
        folder = self._lab.disk / Path(work.marks).name

        def is_to_be_cancelled():
            has_finished = all(work.noted("finished", shard) for shard in work.outcomes)
            return work.expected is WORKFLOW_CANCELLED and has_finished

        disk_faults = self._lab.disk_faults
        if work.is_plain_step:
            Path(work.mark("text")).write_text(work.options["run"])
            calls = self._call(["shell", work.mark("text")], folder, {}, is_to_be_cancelled)
        else:
            calls = self._call(["run"], folder, {**options, **work.options}, is_to_be_cancelled)
        Path(work.mark("over")).touch()
        with self._lab.sound_disk():
            saved = folder / "result.json"
            attempts = json.loads(saved.read_text())["attempts"] if saved.exists() else None
            logs = checks.logs_in(folder, self._is_over_ssh)
        self.verdicts.update(each["verdict"] for each in attempts or ())
        ended = checks.Ended(work, calls, attempts, logs, self._lab.disk_faults > disk_faults)
        self.problems += [f"{folder.name}: {each}" for each in checks.of_command(ended, self._witness)]

    def _call(self, words, folder, options, is_to_be_cancelled=lambda: False):
        """Returns the calls that it took: the first, and one more for each runner that was killed."""
        calls = [self._follow(words, folder, options, is_to_be_cancelled)]
        while calls[-1].code == -signal.SIGKILL:
            calls.append(self._follow(["attach", folder, "--resume"], folder, {}, is_to_be_cancelled))
        return calls

    def _follow(self, words, folder, options, is_to_be_cancelled):
        def owners():
            return {name for name in files.names_in(folder) if name.startswith("driver.")}

        def has_begun(call):
            """Until then, a signal would end the call before it has the run in hand."""
            if not (self.works and self.works[-1].is_plain_step):
                return "job-dir" in call.outputs
            return os.path.exists(folder / "shown") and bool(owners() - earlier_owners)

        with self._lab.sound_disk():
            earlier_owners = owners()
        env = self._env if words[0] == "attach" else {**self._env, "SLURM_ACTION_JOB_DIR": folder}
        call = self._lab.start(*words, env=env, has_begun=has_begun, **options)
        self.calls.append(call)
        deadline, was_told, retries = time.monotonic() + _LONGEST_CALL, False, 0
        with self._chaos.may_kill(self.number, call):
            while call.process.poll() is None:
                if time.monotonic() > deadline and (so_far := call.err.count(" Retry ")) > retries:
                    deadline, retries = deadline + _LONGEST_CALL, so_far  # faults keep meeting it
                is_stuck = time.monotonic() > deadline
                if not was_told and (is_stuck or is_to_be_cancelled()):
                    self.problems += [f"it neither ended nor retried in {_LONGEST_CALL} s"] * is_stuck
                    call.process.terminate()
                    was_told = True
                time.sleep(1 if self._lab.nfs else 0.2)
        self._raise_if_closed()
        return call

    def _raise_if_closed(self):
        if self._lab.closing.is_set():
            raise Closed
