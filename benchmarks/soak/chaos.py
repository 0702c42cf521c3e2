"""The soak's faults. n3 goes down and n4 fails its probe; n1 and n2 are at most preempted."""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.cluster import NODES

from .ledger import DISK, KILLS

KILLS_A_RUN = 3  # or the last runs would never get a moment's peace
GROUPS = [
    (12, ["probe_fails", "node_goes_down", "preemption", "preemption_with_grace"]),
    (20, ["controller_stalls", "controller_restarts", "accounting_stops"]),
    (2, ["python_is_killed", "runner_is_killed", "state_is_damaged"]),
    (40, ["notice_for_status"]),
    (40, ["disk_fills", "state_hangs", "export_goes_away"]),
    (10, ["connections_break", "login_node_restarts", "remote_python_is_killed"]),
]
"""Methods of Chaos. Each group's faults take turns, with at most its number of seconds between them."""
FAULTS = [fault for _, faults in GROUPS for fault in faults]
_NOTE_THEMSELVES = DISK | KILLS  # the ledger has only the moment of such a fault, or its one victim
_HUNG_STATE_COSTS_AT_MOST = 25
_SLOWER_ON_NFS = 6  # the guest gets through far fewer runs in a minute


class Chaos:
    def __init__(self, lab, seed):
        self._lab, self._cluster, self.seed = lab, lab.cluster, seed
        self._live = {}  # the calls that may be killed, each with its run's name and the kills that suit it
        self._kills, self._during = Counter(), lab.ledger.during
        self.problems = []
        self._over = threading.Event()
        self._pause = self._over.wait

    @contextlib.contextmanager
    def raging(self, chosen, longest_gap):
        groups = []
        for gap, faults in GROUPS:
            if self._lab.nfs and "export_goes_away" not in faults:
                gap *= _SLOWER_ON_NFS
            groups.append((min(gap, longest_gap), [each for each in faults if each in chosen]))
        with ThreadPoolExecutor(len(groups)) as pool:
            threads = [pool.submit(self._rage, *group) for group in groups]
            try:
                yield
            finally:
                self.calm_down()
            for each in threads:
                each.result()

    def calm_down(self):
        self._over.set()

    def _rage(self, gap, faults):
        rng = random.Random(f"{self.seed}-{faults}")
        while faults:
            for fault in rng.sample(faults, len(faults)):
                if self._pause(rng.uniform(0, gap)):
                    return
                noted = contextlib.nullcontext() if fault in _NOTE_THEMSELVES else self._during(fault)
                with contextlib.suppress(OSError, IndexError), noted:  # it may have no victim just now
                    getattr(self, fault)(rng)

    @contextlib.contextmanager
    def may_kill(self, run_name, call, kills):
        self._live[call] = run_name, kills
        try:
            yield
        finally:
            del self._live[call]

    def probe_fails(self, rng):
        broken = self._lab.marks / "broken-n4"
        broken.touch()
        self._pause(rng.uniform(2, 6))
        broken.unlink()

    def node_goes_down(self, rng):
        self._cluster.call("scontrol", "update", "node=n3", "state=down", "reason=soak")
        self._pause(rng.uniform(1, 4))
        for node in NODES:  # Slurm also drains a node by itself, if a step outwaits a dead controller
            self._cluster.call("scontrol", "update", f"node={node}", "state=resume")

    def preemption(self, rng):
        self._preempt(rng.choice(NODES))

    def preemption_with_grace(self, rng):
        running = self._cluster.call("squeue", "-h", "-p", "graceful", "-t", "running", "-o", "%B")
        self._preempt(rng.choice(running.stdout.split()))

    def _preempt(self, node):
        request = f"-p urgent -J urgent -w {node} --exclusive --deadline=now+120 -t1"
        self._cluster.call("sbatch", *request.split(), "-o", "/dev/null", "--wrap", "sleep 1")

    def controller_stalls(self, rng):
        with self._cluster.stalled():
            self._pause(rng.uniform(2, 7))

    def controller_restarts(self, rng):
        self._restart("slurmctld", rng.uniform(0, 5))

    def accounting_stops(self, rng):
        self._restart("slurmdbd", rng.uniform(3, 8))

    def _restart(self, daemon, seconds):
        self._cluster.stop(daemon)
        self._pause(seconds)
        self._cluster.start(daemon)

    def python_is_killed(self, rng):
        call, run_name = self._victim(rng, "python_is_killed")
        python = call.pythons()[0]
        with self._during("python_is_killed", run_name):
            os.kill(python, signal.SIGKILL)

    def runner_is_killed(self, rng):
        call, run_name = self._victim(rng, "runner_is_killed")
        with self._during("runner_is_killed", run_name):
            os.killpg(call.process.pid, signal.SIGKILL)

    def _victim(self, rng, fault):
        suited = [(call, name) for call, (name, kills) in [*self._live.items()] if fault in kills]
        call, name = rng.choice([each for each in suited if self._kills[each[1]] < KILLS_A_RUN])
        self._kills[name] += 1
        return call, name

    def state_is_damaged(self, rng):
        path = rng.choice([path for path in self._lab.state_files.rglob("*") if path.is_file()])
        path.write_bytes(rng.choice([b"", rng.randbytes(200), path.read_bytes()[:40], b"[" * 50_000]))

    def notice_for_status(self, rng):
        self._lab.notice.write_text(rng.choice(["Down for maintenance.\n", ""]))
        self._pause(rng.choice([5, 25]))
        self._lab.notice.unlink()

    def disk_fills(self, rng):
        with self._lab.during_a_disk_fault("disk_fills"), self._lab.disk_full():
            self._pause(rng.uniform(2, 6))

    def export_goes_away(self, rng):
        with self._lab.during_a_disk_fault("export_goes_away"), self._cluster.export_away():
            self._pause(rng.uniform(3, 15))

    def state_hangs(self, rng):
        """Runs could simply wait it out. So it lasts until a call that needs the state has got through."""
        self._lab.state.hang()
        try:
            call, began = self._lab.step.start("outage", "status"), time.monotonic()
            while call.process.poll() is None and not self._pause(0.5):
                if time.monotonic() - began > _HUNG_STATE_COSTS_AT_MOST:
                    self.problems.append(f"a hung state-dir held a call up for {_HUNG_STATE_COSTS_AT_MOST} s")
                    break
            self._pause(rng.uniform(0, 4))
        finally:
            self._lab.state.recover()

    def connections_break(self, rng):
        rng.choice(self._lab.logins).send(signal.SIGKILL, to="sshd")

    def remote_python_is_killed(self, rng):
        rng.choice(self._lab.logins).send(signal.SIGKILL, to="python")

    def login_node_restarts(self, rng):
        logins = self._lab.logins
        which = rng.randrange(len(logins))
        logins[which].kill()
        logins[which] = self._lab.site.login(logins[which].port)
