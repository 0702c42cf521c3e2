"""One run: a workflow job's calls of the product. Each goes through as many runners as it takes."""

import copy
import json
import os
import random
import re
import shlex
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from slurm_action.util import files
from tests.support.queue import as_the_workflows
from tests.support.step import github

from . import checks
from .lab import Closed
from .ledger import KILLS, SSH
from .work import WORKFLOW_CANCELLED, Work

_LONGEST_CALL = 900
_PATIENT = {"retries": 30, "preempt_retries": 30, "quarantine_ttl": "10s"}
_SLOWEST_RECONNECTION = 10


class Run:
    def __init__(self, lab, chaos, witness, number, kinds):
        """`kinds` has the weight of each kind, by its name."""
        self.lab, self._chaos, self.witness = lab, chaos, witness
        self.rng = rng = random.Random(f"{chaos.seed}-{number}")
        [self.kind] = rng.choices([*kinds], [*kinds.values()])
        self.name, self.is_over_ssh = f"run{number}", self.kind.startswith("ssh")
        self.has_defaults = number % 2 == 0
        probe = {"preflight": f'[ ! -e "{lab.marks}/broken-$SLURMD_NODENAME" ]'}
        self.settings = {} if self.has_defaults else {**_PATIENT, **probe}
        self.request = {
            "nodes": rng.choice([1] * 9 + [2]),
            "partition": rng.choice(["ci"] * 4 + ["graceful"]),
            **({"ssh_env": "SOAK_TOKEN"} if self.is_over_ssh else {}),
        }
        self.step = copy.copy(lab.step)
        runner = (lab.folder / "hosted" if self.is_over_ssh else lab.step.workspace) / self.name
        self.step.workspace, self.temp = runner / "work", runner / "temp"
        self.variables = {"SOAK_TOKEN": checks.new_secret(rng), "SOAK_VALUE": f'{self.name}\'s $(own) "v"'}
        self.env = {
            **github(commit=f"{number:040}", GITHUB_JOB=self.name, GITHUB_EVENT_NAME="push"),
            **as_the_workflows(**self.variables),
            **(lab.ssh_env if self.is_over_ssh else {}),
            "GITHUB_WORKSPACE": self.step.workspace,
            "RUNNER_TEMP": self.temp,
        }
        self._expects = [
            f'[ "$SOAK_VALUE" = {shlex.quote(self.variables["SOAK_VALUE"])} ]',
            f"[[ $SOAK_TOKEN == {checks.SECRETS_BEGIN[:2]}* ]]",
            # What the controller has stored of the job's environment, as some sites do for good.
            f'! grep -qs "$SOAK_TOKEN" {lab.cluster.folder}/state/hash.*/job.$SLURM_JOB_ID/environment',
        ]
        self.calls, self.works, self.problems = [], [], []
        self.verdicts, self.events = Counter(), Counter()

    def go(self, kind):
        began = time.monotonic()
        with self.lab.sound_disk():
            self.step.workspace.mkdir(parents=True)
            self.temp.mkdir()
        kind(self)
        self.seconds = time.monotonic() - began
        self.witness.note_end(self.name)
        with self.lab.sound_disk():
            self.problems += checks.of_the_evidence(self._folders(), self.calls)
            if self.problems:
                self.keep()
            shutil.rmtree(self.step.workspace.parent, ignore_errors=True)
        return self

    def _folders(self):
        return [*self.lab.disk.glob(self.name), *self.lab.disk.glob(f"{self.name}.*")]

    def keep(self):
        """Copies what a person needs to find out why this run was wrong."""
        kept = self.lab.folder / "wrong" / self.name
        self.lab.copy([*self._folders(), self.step.workspace, *self.lab.marks.glob(f"{self.name}.*")], kept)
        (kept / "account").write_text(self.account)

    @property
    def account(self):
        """For a person: its problems, what its runners said, and what the controller logged."""
        said = "".join(call.err for call in self.calls)
        logged = self.witness.logged_about({*re.findall(r"[Jj]ob (\d+)", said)})
        kind = f"{self.kind}{', defaults' * self.has_defaults}"
        return f"{self.name} ({kind}): {'; '.join(self.problems)}\n{said}{logged}"

    def met(self, since, until=None):
        return self.lab.ledger.met(self.name, since, until or time.time())

    def write(self, name, text):
        with self.lab.sound_disk():
            return self.step.write(name, text)

    def work(self, outcomes, expects=(), **more):
        """`outcomes` is one outcome, or a dict with each shard's."""
        marks, lines = f"{self.lab.marks}/{self.name}.{len(self.works) + 1}", 6 if self.lab.nfs else 16
        by_shard = outcomes if isinstance(outcomes, dict) else {None: outcomes}
        self.works.append(
            Work(marks, self.rng.randint(1, lines), by_shard, (*self._expects, *expects), **more)
        )
        return self.works[-1]

    def folder_of(self, work):
        return self.lab.disk / Path(work.marks).name

    def job(self, work, **options):
        """A Slurm job of its own. It returns what `command` does."""
        return self.command(
            work, options={**self.settings, **self.request, **options, **work.expected.options}
        )

    def command(self, work, options=(), shell=None, env=()):
        """Runs the work, and checks its end. With `shell`, a command line, it is a plain step."""
        folder, began, told_at = self.folder_of(work), time.time(), []

        def is_to_be_cancelled():
            has_finished = all(work.noted("finished", shard) for shard in work.outcomes)
            if work.expected is WORKFLOW_CANCELLED and has_finished:
                told_at.append(time.time())
            return bool(told_at)

        words, options = (shell, {}) if shell else (["run"], {**dict(options), **work.options})
        # A step with no runner at all is rightly ended by one beside it, so `attach` may or may not save it.
        kills = {"python_is_killed"} if len(work.meets) > 1 else KILLS
        calls = self.call(words, folder, options, env, is_to_be_cancelled, bool(shell), kills)
        Path(work.mark("over")).touch()
        is_cut_off = bool(self.is_over_ssh and told_at and SSH & self.met(told_at[0] - _SLOWEST_RECONNECTION))
        if is_cut_off:  # as the docs advise, for a cancel that no login node has confirmed
            self.insist("cancel", folder, env=env)
        with self.lab.sound_disk():
            attempts, logs = self.attempts_in(folder), checks.logs_in(folder, self.is_over_ssh)
        ended = checks.Ended(self, work, calls, attempts, logs, began, time.time(), bool(shell), is_cut_off)
        self.verdicts.update(each["verdict"] for each in attempts or ())
        self.events["commands that used up their retries"] += ended.was_given_up
        self.problems += [f"{folder.name}: {each}" for each in checks.of_command(ended)]
        return ended

    def attempts_in(self, folder):
        saved = folder / "result.json"
        return json.loads(saved.read_text())["attempts"] if saved.exists() else None

    def insist(self, *words, env=()):
        """Repeats a command while it says, by its exit code, that it could not reach the cluster."""
        for _ in range(5):
            since = time.time()
            call = self.lab.start(self.step, *words, env={**self.env, **dict(env)}, has_begun=lambda _: False)
            self.calls.append(call)
            self._raise_if_closed()
            if not (call.code == 75 and self.is_over_ssh and SSH & self.met(since)):
                break
        if call.code != 0:
            self.problems.append(f"{words[0]} exited with {call.code}")

    def call(self, words, folder, options, env=(), is_to_be_cancelled=bool, is_plain_step=False, kills=KILLS):
        """Returns the calls that it took: the first, and one more for each runner that was killed."""
        env, calls = {**self.env, **dict(env)}, []
        program, more = (words, []) if is_plain_step else (None, words)
        how = {"program": program, "env": {**env, "SLURM_ACTION_JOB_DIR": folder}, **options}
        while not calls or calls[-1].code == -signal.SIGKILL:
            calls.append(self.begin(more, folder, is_plain_step, how))
            self._follow(calls[-1], is_to_be_cancelled, kills)
            more, how = ["attach", folder, "--resume"], {"env": env}
        return calls

    def begin(self, words, folder, is_plain_step, how):
        """It returns once the call has the run in hand. Until then, a signal would simply end the call."""

        def owners():
            return {name for name in files.names_in(folder) if name.startswith("driver.")}

        def has_begun(call):
            if not is_plain_step:
                return "job-dir" in call.outputs
            return os.path.exists(folder / "shown") and bool(owners() - earlier_owners)

        with self.lab.sound_disk():
            earlier_owners = owners()
        call = self.lab.start(self.step, *words, has_begun=has_begun, **how)
        self.calls.append(call)
        return call

    def _follow(self, call, is_to_be_cancelled, kills):
        deadline, was_told, begun = time.monotonic() + _LONGEST_CALL, False, 0
        with self._chaos.may_kill(self.name, call, kills):
            while call.process.poll() is None:
                if time.monotonic() > deadline and (so_far := self._attempts_begun()) > begun:
                    deadline, begun = deadline + _LONGEST_CALL, so_far  # faults keep meeting it
                is_stuck = time.monotonic() > deadline
                if not was_told and (is_stuck or is_to_be_cancelled()):
                    self.problems += [f"it neither ended nor retried in {_LONGEST_CALL} s"] * is_stuck
                    call.process.terminate()
                    was_told = True
                time.sleep(1 if self.lab.nfs else 0.2)
        self._raise_if_closed()

    def _attempts_begun(self):
        """Not counting each command's first."""
        noted = [work.noted("began", shard) for work in self.works for shard in work.outcomes]
        return sum(number > 1 for each in noted for number, _ in each)

    def _raise_if_closed(self):
        if self.lab.closing.is_set():
            raise Closed
