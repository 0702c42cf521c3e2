"""The routine query that one user's runs on one host share."""

import fcntl
import os

import pytest

from slurm_action.model.scheduler import Job, JobId, Status
from slurm_action.slurm import client, shared_queue
from slurm_action.slurm.client import Slurm
from slurm_action.slurm.shared_queue import SharedQueue
from slurm_action.util.process import Finished
from tests.support.simulator import Simulator


@pytest.fixture
def clock(tmp_path, monkeypatch):
    made = Simulator(tmp_path, [])
    monkeypatch.setattr(shared_queue, "time", made)
    monkeypatch.setattr(client, "SharedQueue", lambda key: SharedQueue(key, tmp_path))
    return made


@pytest.fixture
def squeue(monkeypatch):
    """Stands in for Slurm, whose queue is `jobs`."""

    class Squeue:
        jobs, calls = [1, 2], []

    def ask(_slurm, *argv):
        Squeue.calls.append("own" if "-j" in argv else "shared")
        listed = argv[argv.index("-j") + 1].split(",") if "-j" in argv else Squeue.jobs
        rows = "".join(f"{n}|RUNNING|0|n1|0|N/A|N/A|0:0|ci|None|ci-{n}|/j|\n" for n in listed)
        return Finished(0, f"JOBID|STATE|\n{rows}")

    monkeypatch.setattr(Slurm, "ask", ask)
    return Squeue


def status(number, env=()):
    [answer] = Slurm(dict(env)).statuses([Job(JobId(str(number)), f"ci-{number}")], max_age=10)
    assert isinstance(answer, Status)


def stored(tmp_path):
    return next(path for path in tmp_path.glob("slurm-action-*/queue-*") if not path.suffix)


def test_one_query_serves_every_run_until_it_is_too_old(clock, squeue):
    for second in range(25):
        status(1 + second % 2)
        clock.sleep(1)
    assert squeue.calls == ["shared"] * 3


def test_an_answer_that_is_older_than_a_job_never_says_that_it_is_gone(clock, squeue):
    status(1)
    status(3)
    assert squeue.calls == ["shared", "own"]


def test_another_cluster_gets_its_own_answer(clock, squeue):
    status(1)
    status(1, {"SLURM_CONF": "/other"})
    assert squeue.calls == ["shared", "shared"]


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "changed": lambda path: path.write_text(path.read_text().replace("RUNNING", "FAILED")),
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
    "from the future": lambda path: path.write_text(path.read_text().replace('"at": 1', '"at": 9')),
    "open to others": lambda path: path.parent.chmod(0o777),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_one_query(clock, squeue, tmp_path, damage):
    status(1)
    DAMAGE[damage](stored(tmp_path))
    status(2)
    assert len(squeue.calls) == 2


def test_a_run_that_hangs_in_the_shared_query_costs_a_query_of_ones_own(clock, squeue, tmp_path):
    status(1)
    clock.sleep(20)
    with open(f"{stored(tmp_path)}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        status(2)
    assert squeue.calls == ["shared", "own"]
    assert clock.now < 25
