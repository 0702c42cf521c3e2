"""A release has left a run on the cluster, with its own program there. Today's code carries the run on."""

import pytest

from tests.support.allocation import Held
from tests.support.released import RELEASES, WAITS, launcher_of, left_running


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return launcher_of(RELEASES[-1], tmp_path_factory.mktemp("released"))


def test_a_job_is_followed_to_its_end(runner, site, released):
    old = left_running(runner, released, f"{WAITS}; exit 3")
    new = runner.start("attach", old.job_dir, "--resume")
    [there] = site.home.glob(".slurm-action/*/workspace")
    (there / "go").touch()
    assert (new.finish().verdict, new.out) == (("failure", 3), "after\n")
    assert (there / "runs").read_text() == "ran\n"


def test_a_job_is_cancelled(runner, cluster, released):
    old = left_running(runner, released, WAITS)
    assert runner.cli("cancel", old.job_dir).code == 0
    cluster.await_empty()
    assert old.result["verdict"] == "cancelled"


def test_an_allocation_takes_a_step_and_is_released(runner, cluster, released):
    runner.write("file", "the runner's\n")
    held = Held(runner, program=released)
    assert held.run("echo a step wrote this >file", program=released).code == 0
    call = held.run("cat file")
    assert (call.verdict, call.out, call.job_id) == (("success", 0), "a step wrote this\n", held.job_id)
    assert "2 steps ran" in held.release().text
    cluster.await_empty()
