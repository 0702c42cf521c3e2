"""The simulator's records mean the same as those that the real wrapper writes."""

import os
import signal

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
