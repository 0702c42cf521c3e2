"""A handle on scripts/sandbox, with the faults that tests and the soak inject."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from .step import ROOT, until
from .user import USER

SANDBOX = str(ROOT / "scripts" / "sandbox")
NODES = ("n1", "n2", "n3", "n4")
_ENDED = "COMPLETED FAILED CANCELLED TIMEOUT OUT_OF_MEMORY DEADLINE NODE_FAIL BOOT_FAIL PREEMPTED"


class Cluster:
    """A sandbox that this object starts, and removes when it is closed."""

    def __init__(self, folder, accounting, conf="", options=()):
        """`conf` holds extra lines for slurm.conf, and `options` more of the sandbox's, such as --memory."""
        self.accounting, self.switches = accounting, folder
        self._partitions = []
        hang = f"while [ -e {folder}/%s-hangs ]; do /bin/sleep 0.2; done"
        hooks = {"Prolog": f"{hang % 'prolog'}; test ! -e {folder}/prolog-fails-$SLURMD_NODENAME"}
        hooks["Epilog"] = hang % "epilog"
        for name, body in hooks.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
            conf += f"\n{name}={folder / name}"
        # The sandbox lasts until its stdin closes, so it cannot outlive this process.
        self._process = subprocess.Popen(
            [SANDBOX, *["--accounting"] * accounting, *options, "sh", "-c", 'echo "$SANDBOX"; exec cat'],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "SANDBOX_CONF": conf},
            text=True,
        )
        self.folder = Path(self._process.stdout.readline().strip())
        assert self.folder.is_absolute(), "the sandbox did not start"
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf"), "SANDBOX": str(self.folder)}

    def close(self):
        self._process.communicate()

    def call(self, *argv):
        env = {"PATH": os.environ["PATH"], **self.env}
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60, cwd=self.switches)

    def __call__(self, *argv):
        done = self.call(*argv)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def stop(self, daemon):
        self(SANDBOX, "stop", daemon)

    def start(self, daemon):
        self(SANDBOX, "start", daemon)

    @contextlib.contextmanager
    def stalled(self, daemon="slurmctld"):
        pid = int((self.folder / "run" / f"{daemon}.pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def state(self, job_id):
        return self("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T")

    def has_ended(self, job_id):
        """Slurm has many words for a job that is alive, such as SIGNALING while it delivers a warning."""
        return self.state(job_id) in _ENDED.split()

    def alive(self):
        return self("squeue", "-h", "-o", "%i").split()

    def lost_scripts(self):
        """How many jobs could not start because their script had vanished from slurmd's own folder.

        On a busy machine, 24.11 does that to about one job in a thousand.
        """
        logs = (self.folder / "log" / f"{node}.log" for node in NODES)
        lost = rb"execve\(\): \S+/slurm_script: No such file"
        return sum(len(re.findall(lost, log.read_bytes())) for log in logs)

    def await_empty(self, seconds=40):
        until(lambda: not self.alive(), "the queue to empty", seconds)

    def set_node(self, nodes, state):
        self("scontrol", "update", f"node={nodes}", f"state={state}", "reason=test")

    def occupy(self, nodes, seconds=600, partition="ci"):
        """Takes nodes whole. From the partition urgent, that preempts."""
        request = ("-p", partition, "-w", nodes, "--exclusive", "-o", "/dev/null")
        return self("sbatch", "--parsable", *request, "--wrap", f"sleep {seconds}")

    def add_partition(self, name, *settings):
        """Adds a partition of all nodes until the test ends. Settings are slurm.conf's, such as MaxTime=5."""
        has_nodes = any(setting.startswith("Nodes=") for setting in settings)
        self("scontrol", "create", f"PartitionName={name}", *["Nodes=ALL"] * (not has_nodes), *settings)
        self._partitions.append(name)

    def reset(self):
        for switch in [*self.switches.glob("prolog-fails-*"), *self.switches.glob("*-hangs")]:
            switch.unlink()
        for daemon in ("slurmdbd",) * self.accounting + ("slurmctld", *NODES):
            if not (self.folder / "run" / f"{daemon}.pid").exists():
                self.start(daemon)
        until(lambda: self.call("scancel", f"--user={os.getuid()}").returncode == 0, "the controller")
        self.call("scancel", f"--user={USER}")

        def is_idle():
            states = self("sinfo", "-h", "-N", "-p", "ci", "-o", "%N %T").splitlines()
            for node, state in map(str.split, states):
                if state.startswith(("down", "drain")):
                    self.call("scontrol", "update", f"node={node}", "state=resume")
            return all(line.endswith(" idle") for line in states) and not self.alive()

        until(is_idle, "four idle nodes")
        while self._partitions:
            self.call("scontrol", "delete", f"PartitionName={self._partitions.pop()}")


class NfsCluster(Cluster):
    """The `sandbox --nfs` that this process runs in. It has no prolog or epilog."""

    def __init__(self, folder):
        assert "SANDBOX_SHARED" in os.environ, "these tests run in a guest: scripts/test --nfs"
        self.accounting, self.switches, self._partitions = False, folder, []
        self.folder, self.shared = Path(os.environ["SANDBOX"]), Path(os.environ["SANDBOX_SHARED"])
        self.env = {name: os.environ[name] for name in ("SLURM_CONF", "SANDBOX")}

    def close(self):
        """The sandbox ends with this process."""

    @contextlib.contextmanager
    def _fault(self, what, begin, end):
        subprocess.run([SANDBOX, what, begin], check=True)
        try:
            yield
        finally:
            subprocess.run([SANDBOX, what, end], check=True)

    def export_away(self):
        """Every mount gets errors: access denied, or a stale handle."""
        return self._fault("export", "off", "on")

    def disk_full(self):
        return self._fault("disk", "fill", "free")

    def disk_frozen(self):
        """Writes hang, and so does all else once they occupy the server's threads."""
        return self._fault("disk", "freeze", "thaw")
