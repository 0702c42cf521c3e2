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

PROBE = '[ ! -e "broken-$SLURMD_NODENAME" ]'
HEALTHY = {"n1", "n2"}
KILLS_A_RUN = 3  # or the last runs would never get a moment's peace


class Chaos:
    def __init__(self, cluster, step, seed):
        self.cluster, self.step, self.seed = cluster, step, seed
        self.live = {}  # the runners that may be killed, by their run's number
        self.faults, self._kills = Counter(), Counter()
        self._over = threading.Event()

    @contextlib.contextmanager
    def raging(self):
        """Each group's faults take turns, with at most its number of seconds between them."""
        groups = [
            ([self.probe_fails, self.node_goes_down, self.preemption], 8),
            ([self.controller_stalls, self.controller_restarts, self.accounting_stops], 20),
            ([self.python_is_killed, self.runner_is_killed, self.state_is_damaged], 2),
        ]
        with ThreadPoolExecutor(len(groups)) as pool:
            threads = [pool.submit(self._rage, *group) for group in groups]
            try:
                yield
            finally:
                self._over.set()
            for each in threads:
                each.result()

    def _rage(self, faults, gap):
        rng = random.Random(f"{self.seed}-{faults[0].__name__}")
        while True:
            for fault in rng.sample(faults, len(faults)):
                if self._over.wait(rng.uniform(0, gap)):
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
        request = f"-p urgent -J urgent -w {rng.choice(NODES)} --exclusive --deadline=now+120 -t1"
        self.cluster.call("sbatch", *request.split(), "-o", "/dev/null", "--wrap", "sleep 1")

    def controller_stalls(self, rng):
        with self.cluster.stalled():
            time.sleep(rng.uniform(2, 7))

    def controller_restarts(self, rng):
        self._restart("slurmctld", rng.uniform(0, 5))

    def accounting_stops(self, rng):
        self._restart("slurmdbd", rng.uniform(3, 8))

    def python_is_killed(self, rng):
        os.kill(self._victim(rng).pythons()[0], signal.SIGKILL)

    def runner_is_killed(self, rng):
        os.killpg(self._victim(rng).process.pid, signal.SIGKILL)

    def state_is_damaged(self, rng):
        path = rng.choice([path for path in self.step.state.rglob("*") if path.is_file()])
        path.write_bytes(rng.choice([b"", rng.randbytes(200), path.read_bytes()[:40], b"[" * 50_000]))

    def _restart(self, daemon, seconds):
        self.cluster.stop(daemon)
        time.sleep(seconds)
        self.cluster.start(daemon)

    def _victim(self, rng):
        begun = [(number, call) for number, call in list(self.live.items()) if "job-dir" in call.outputs]
        number, call = rng.choice([each for each in begun if self._kills[each[0]] < KILLS_A_RUN])
        self._kills[number] += 1
        return call
