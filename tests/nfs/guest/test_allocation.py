"""An allocation's steps on NFS. The first node stays the same, so it has cached what earlier steps saw."""

import re
import shutil
import signal
import time

import pytest

from tests.support.allocation import Held, waiting_for
from tests.support.step import ROOT, until

REPORT = """echo '<testcase name="t"><failure message="no"/></testcase>'"""


def test_steps_share_one_job_and_leave_no_environment(step, cluster):
    held = Held(step, nodes=2, junit="build/*.xml", env={"FIRST": "allocates-value"})
    text = (
        'test ! -e from-runner; mkdir build; echo "${#SECOND}" >build/app; echo answer=42 >>"$GITHUB_OUTPUT"'
    )
    first = held.shell(text, env={"SECOND": "steps-value"})
    assert first.code == 0
    assert first.outputs == {"answer": "42"}
    assert step.lines("build/app") == ["11"]

    step.write("from-runner", "new\n")
    second = held.shell(f"cat from-runner; srun cat build/app; {REPORT} >build/report.xml; exit 8")
    assert second.out.splitlines()[:3] == ["new", "11", "11"]
    assert second.code == 8
    assert "1 failed" in second.summary
    assert held.holds("steps-value") == []
    # A replacement for lost nodes needs allocate's variables, so those stay until the release.
    assert {path.stat().st_mode & 0o777 for path in held.holds("allocates-value")} == {0o600}

    done = held.release()
    assert held.holds("-value") == []
    assert f"2 steps ran in job {held.job_id} on n1, n2." in done.summary
    assert len([name for name in done.kept() if re.fullmatch("step-.*/slurm.log", name)]) == 2
    cluster.await_empty()


@pytest.mark.long
def test_the_example_projects_steps(step):
    """The guest's Slurm launches no MPI ranks, so the MPI test is built but not run."""
    shutil.copytree(ROOT / "examples/ring", step.workspace, dirs_exist_ok=True)
    held = Held(step, junit="build/report.xml")
    for text in (
        "cmake -B build",
        "cmake --build build",
        "ctest --test-dir build -E token --output-junit report.xml",
    ):
        assert held.shell(text).code == 0
    assert "1 passed" in held.release().summary


@pytest.mark.long
def test_a_node_that_goes_down_costs_only_the_running_step(step, cluster):
    held = Held(step)
    held.run("echo first >>runs")
    text = 'echo second >>runs; echo begun; [ "$SLURM_ACTION_ATTEMPT" = 2 ] || sleep 300'
    call = held.begin(text, env={"OWN": "steps-value"}).wait_for("begun")
    cluster.set_node(held.call.outputs["nodes"], "down")
    assert call.finish().verdicts == ["node-fault", "success"]
    assert step.lines("runs") == ["first", "second", "second"]
    assert held.holds("steps-value") == []
    held.release()
    cluster.await_empty()


@pytest.mark.long
def test_a_cancel_ends_the_step_and_a_server_outlives_it(step, cluster):
    held = Held(step)
    assert held.shell("sleep 300 & echo $! >server").code == 0
    call = held.begin("echo $$ >pid; echo begun; sleep 300").wait_for("begun")
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    after = held.run('kill -0 "$(cat server)"; ! kill -0 "$(cat pid)"')
    assert after.verdict == ("success", 0)
    assert after.job_id == held.job_id
    held.release()
    cluster.await_empty()


@pytest.mark.long
def test_an_allocation_outlasts_an_export_that_is_away_between_steps(step, cluster):
    held = Held(step)
    with cluster.export_away():
        time.sleep(20)
    call = held.run("echo back")
    assert call.out == "back\n"
    assert call.job_id == held.job_id
    held.release()


@pytest.mark.long
def test_an_allocation_whose_folder_is_removed_ends_itself(step, cluster):
    held = Held(step)
    until(lambda: cluster.call("rm", "-rf", held.folder).returncode == 0)
    cluster.await_empty(120)


@pytest.mark.long
def test_a_step_rides_out_an_export_that_is_away_while_slurm_is_asked(step, cluster):
    held = Held(step)
    call = held.begin('echo working; until [ -e "$LOCAL/go" ]; do sleep 0.5; done').wait_for("working")
    with cluster.export_away():
        time.sleep(15)
    (step.folder / "go").touch()
    assert call.finish().verdicts == ["success"]
    held.release()


def test_two_steps_that_wait_for_each_other_both_finish(step):
    held = Held(step)
    calls = [held.begin(waiting_for(*names)) for names in ("ab", "ba")]
    assert [(call.finish().verdicts, call.out) for call in calls] == [
        (["success"], "a has met b\n"),
        (["success"], "b has met a\n"),
    ]
    held.release()
