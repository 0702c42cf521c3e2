"""Nodes that see the shared folder through sshfs. It talks to sftp-server over a pipe, with no network."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from tests.support.cluster import Cluster
from tests.support.step import Step, tool, until

CACHES = ("dcache_timeout", "entry_timeout", "attr_timeout", "negative_timeout")


class Sshfs:
    """A mount of `source` at `folder/mount`."""

    def __init__(self, folder, source, options):
        self.path, self._switch, connect = folder / "mount", folder / "away", folder / "connect"
        self.path.mkdir(parents=True)
        # sshfs detaches the server, so the server notes its own process id.
        self._pid_file = folder / "pid"
        connect.write_text(
            f"#!/bin/sh\n[ ! -e {self._switch} ] || exit 1\necho $$ >{self._pid_file}\nexec /usr/lib/openssh/sftp-server\n"
        )
        connect.chmod(0o755)
        options = ",".join((f"ssh_command={connect}", "reconnect", "auto_unmount", *options))
        self._process = subprocess.Popen(
            [tool("sshfs"), "-f", "-o", options, f"localhost:{source}", self.path]
        )
        until(self.path.is_mount, "sshfs", 20)

    @contextlib.contextmanager
    def away(self):
        """Drops the connection. Files that were open stay broken after it is back."""
        self._switch.touch()
        os.kill(int(self._pid_file.read_text()), signal.SIGKILL)
        try:
            yield
        finally:
            self._switch.unlink()

    def close(self):
        self._process.terminate()
        self._process.wait()


@pytest.fixture
def on_sshfs(tmp_path, monkeypatch):
    """Starts a cluster whose n1 has the shared folder on sshfs, with these options. The other hosts have no cache."""
    with contextlib.ExitStack() as stack:

        def start(*options):
            shared = tmp_path / "shared"
            shared.mkdir()
            mount = stack.enter_context(contextlib.closing(Sshfs(tmp_path / "sshfs", shared, options)))
            monkeypatch.setenv("SANDBOX_NODE_SETUP", f'[ "$1" != n1 ] || mount --bind {mount.path} {shared}')
            cluster = stack.enter_context(contextlib.closing(Cluster(tmp_path, accounting=False)))
            step = Step(tmp_path, shared, LOCAL=tmp_path, **cluster.env)
            stack.callback(step.close)
            return step, cluster, mount

        yield start


def test_a_quiet_job_rides_out_a_connection_that_drops_for_2_s(on_sshfs):
    step, _, mount = on_sshfs()
    text = 'echo working; until [ -e "$LOCAL/go" ]; do sleep 0.1; done; echo done'
    call = step.begin(text, sbatch_args="--nodelist=n1").wait_for("working")
    with mount.away():
        time.sleep(2)
    (step.folder / "go").touch()
    assert call.finish().verdicts == ["success"]
    assert call.out == "working\ndone\n"


def test_with_a_60_s_cache_a_job_that_is_cut_off_ends_before_its_retry(on_sshfs):
    step, cluster, _ = on_sshfs(*(f"{cache}=60" for cache in CACHES))
    # It first runs for long enough that the node has cached the files that would tell it to end.
    work = "sleep 8; echo working on $SLURMD_NODENAME; sleep $((SLURM_ACTION_ATTEMPT == 1 ? 600 : 0))"
    call = step.begin(f"""flock -n -E 9 "$LOCAL/lock" bash -c '{work}'""").wait_for("working on n1")
    cluster.stop("n1")  # The job runs on, and nothing can signal it.
    cluster.set_node("n1", "down")
    assert call.finish().verdicts == ["node-fault", "success"]
