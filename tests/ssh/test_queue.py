"""keep-place, fit-time and several profiles over SSH, where the login node does all of it."""

import pytest

from tests.support.queue import Pushes, check_takeover


def test_a_second_push_from_another_runner_takes_the_place(runner, cluster):
    check_takeover(runner, cluster)


@pytest.mark.long
def test_a_rerun_takes_over_a_killed_runs_job_once_that_has_stayed_silent(runner, cluster):
    pushes = Pushes(runner, cluster, orphan_timeout="10s")
    killed = pushes.start("echo killed")
    job_id = killed.job_id
    killed.kill_for_good()
    rerun = pushes.start("echo again").wait_for(f"Took over job {job_id} ")
    third = pushes.start("echo third")
    assert third.job_id != job_id
    pushes.free_the_nodes()
    assert [call.finish().out.split()[-1] for call in (rerun, third)] == ["again", "third"]


def test_an_allocation_keeps_its_places_races_and_is_fitted(runner, cluster):
    pushes = Pushes(runner, cluster, command="allocate", profile="a100, h100", fit_time="true", time="1h")
    first = pushes.cancelled("")
    busy = cluster.occupy("n1", partition="urgent")
    found = []
    for _ in range(2):
        call = pushes.start("").wait_for("for profile h100")
        pushes.free_the_nodes()
        env = {"SLURM_ACTION_ALLOCATION": call.finish().job_dir, "GITHUB_WORKSPACE": runner.workspace}
        ran = runner.run("echo $KIND $(squeue -h -j $SLURM_JOB_ID -o %l)", env=env)
        found.append((f"Took over job {first} " in call.text, call.outputs["profile"], ran.out))
        assert runner.cli("release", env=env).code == 0
    assert found == [(True, "h100", "h100 1:00:00\n"), (False, "h100", "h100 1:00\n")]
    cluster("scancel", busy)
    cluster.await_empty()
