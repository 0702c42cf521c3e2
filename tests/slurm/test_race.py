"""Several profiles, on Slurm with accounting and backfill."""

import pytest

from tests.support.allocation import Held
from tests.support.marks import with_accounting
from tests.support.queue import PROFILES, Pushes
from tests.support.step import until

pytestmark = with_accounting


@pytest.fixture(autouse=True)
def profiles(step):
    step.write(".github/slurm.yml", PROFILES)


def test_the_free_profile_wins_and_the_others_drop_out_or_are_cancelled(step, cluster):
    busy = cluster.occupy("n1")
    text = "echo $KIND on $SLURMD_NODENAME; until [ -e go ]; do sleep 0.1; done"
    call = step.begin(text, profile="wrong, too-long, a100, h100").wait_for("h100 on n2")
    until(lambda: sorted(cluster.alive()) == sorted([busy, call.job_id]), "the losers to be cancelled")
    step.write("go", "")
    assert (call.finish().verdict, call.out) == (("success", 0), "h100 on n2\n")
    assert (call.outputs["profile"], call.verdicts) == ("h100", ["success"])
    assert "Profile wrong drops out" in call.err
    assert "n2 (profile h100)" in call.summary


def test_of_two_that_start_in_the_same_second_one_does_the_work_with_its_own_setup(step, cluster):
    pushes = Pushes(step, cluster, keep_place="none", profile="a100, h100")
    text = f"echo $SLURM_JOB_ID $KIND $SLURMD_NODENAME >>{step.folder}/worked"
    calls = [pushes.start(text).wait_for("for profile h100") for _ in range(3)]
    pushes.free_the_nodes()
    nodes = {"a100": "n1", "h100": "n2"}
    outputs = [call.finish().outputs for call in calls]
    cluster.await_empty()
    expected = [f"{each['job-id']} {each['profile']} {nodes[each['profile']]}" for each in outputs]
    assert sorted((step.folder / "worked").read_text().splitlines()) == sorted(expected)
    assert [(call.verdicts, call.out) for call in calls] == [(["success"], "")] * 3


def test_jobs_that_a_killed_runner_left_do_no_work_and_a_later_attach_races_again(step, cluster):
    pushes = Pushes(step, cluster, keep_place="none", profile="a100, h100", retries=0)
    call = pushes.start("echo $KIND >>worked").wait_for("for profile h100")
    call.kill_for_good()
    pushes.free_the_nodes()
    cluster.await_empty()
    assert step.lines("worked") == []
    resumed = step.cli("attach", call.job_dir, "--resume")
    assert (resumed.verdicts, len(step.lines("worked"))) == (["infrastructure", "success"], 1)


def test_an_allocations_steps_have_the_winners_setup(step, cluster):
    cluster.occupy("n1")
    held = Held(step, profile="a100, h100")
    ran = held.run("echo $KIND", env={"SLURM_ACTION_PROFILE": "a100, h100"})
    assert (held.call.outputs["profile"], ran.outputs["profile"], ran.out) == ("h100", "h100", "h100\n")
    assert held.release().code == 0


def test_a_dry_run_and_doctor_show_each_profile(step):
    lines = step.cli("run", "--dry-run", run="true", profile="a100, h100").out.splitlines()
    assert ["n1" in lines[0], "n2" in lines[1]] == [True, True]
    doctor = step.cli("doctor", profile="a100, wrong")
    assert (doctor.code, "fail request     Profile wrong: " in doctor.out) == (1, True)
