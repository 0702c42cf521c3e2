"""The simulator's records mean the same as those that the real wrapper writes."""

import os
import signal
import subprocess

import pytest

from slurm_action.jobdir.folder import JobFolder
from slurm_action.model.record import parse
from tests.support import simulator


def revoke(call):
    JobFolder(call.job_dir).task().attempt(1).revoke()


def terminate(call):
    os.kill(int(call.job_id), signal.SIGTERM)


@pytest.mark.parametrize(
    "then, disturb, lines, code",
    [
        ("exit 0", None, "", 0),
        ("exit 3", None, "", 3),
        ("exec sleep 60", revoke, simulator.REVOKED, 143),
        ("exec sleep 60", terminate, simulator.SIGNALLED, 143),
    ],
)
def test_a_simulated_record_is_like_a_real_one(local, then, disturb, lines, code):
    call = local.begin(f"echo at work; {then}", retries=0).wait_for("at work")
    if disturb:
        disturb(call)
    real = JobFolder(call.finish().job_dir).task().attempt(1).record()
    text = simulator.record_start(call.job_id, real.nodes[0], 0) + simulator.record_end(lines, code, 8, 1)
    assert parse(text.encode()) == real._replace(seconds=1, filesystem="")


@pytest.mark.parametrize("stat_has_it", [True, False])
def test_the_record_names_the_filesystem_if_stat_can(local, stat_has_it):
    name = subprocess.check_output(["stat", "-f", "-c", "%T", local.folder], text=True).strip()
    if not stat_has_it:
        local.shim("stat", '[ "$1" != -f ] || exit 1')
    call = local.run("true", env={"HOSTNAME": "n%b"})
    attempt = JobFolder(call.job_dir).task().attempt(1)
    assert (call.verdict, attempt.record().job) == (("success", 0), call.job_id)
    assert attempt.record().filesystem == (name if stat_has_it else "")
    assert "\nnodes=n%b\n" in (attempt.path / "record").read_text()
