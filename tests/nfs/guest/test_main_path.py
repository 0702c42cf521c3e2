"""What every user does, on NFS."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from tests.support.step import until
from tests.support.user import USER, UserStep

REPORT = """echo '<testcase name="t"/>'"""


def test_each_node_has_a_cache_of_its_own(cluster, shared):
    """Without this, the other tests would prove nothing. Each mount with its own cache is its own device."""
    ask = ("stat", "-c", "%T %d", shared)
    devices = [cluster(*ask), *cluster("srun", "--nodes=4", *ask).splitlines()]
    assert len(set(devices)) == 5
    assert cluster("srun", "stat", "-f", "-c", "%T", shared) == "nfs"


def test_the_log_the_exit_code_the_outputs_and_the_reports_arrive(step):
    text = f"""seq 20000; echo answer=42 >>"$GITHUB_OUTPUT"; echo mine >>"$GITHUB_STEP_SUMMARY"
        echo built >build.log; {REPORT} >report.xml; exit 3"""
    call = step.run(text, logs="*.log", junit="*.xml", nodes=2, preflight="true")
    assert call.verdict == ("failure", 3)
    assert call.out.split() == [str(number) for number in range(1, 20001)]
    assert call.outputs["job-outputs"] == '{"answer": "42"}'
    assert "mine" in call.summary
    assert "1 passed" in call.summary
    assert "attempt-1/logs/build.log" in call.kept()


def test_the_log_streams_and_cancelling_the_step_ends_the_job(step, cluster):
    call = step.begin("echo working; sleep 300").wait_for("working")
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    cluster.await_empty()


@pytest.mark.long
def test_an_ordinary_users_job_has_its_log_and_its_report(cluster, shared):
    with contextlib.closing(UserStep(shared, **cluster.env)) as step:
        call = step.run(f"srun id -un; {REPORT} >report.xml", nodes=2, junit="*.xml")
    assert call.verdict == ("success", 0)
    assert call.out.split() == [USER, USER]
    assert "1 passed" in call.summary


@pytest.mark.long
def test_a_job_whose_folder_is_removed_ends_itself(step, cluster):
    """The node first gets a stale handle, which alone does not prove that the folder is gone."""
    call = step.begin("echo working; sleep 600").wait_for("working")
    call.kill_for_good()
    call.job_dir.rename(call.job_dir.with_name("doomed"))
    until(lambda: cluster.call("rm", "-rf", call.job_dir.with_name("doomed")).returncode == 0)
    cluster.await_empty(120)


def test_over_ssh_files_in_a_new_folder_are_fetched(over_ssh):
    text = f"echo working; mkdir build; {REPORT} >build/report.xml; echo built >build/build.log; echo made >build/app"
    call = over_ssh.run(text, junit="build/*.xml", logs="build/*.log", fetch="build/app")
    assert call.verdict == ("success", 0)
    assert call.out == "working\n"
    assert over_ssh.lines("build/app") == ["made"]
    assert "attempt-1/logs/build/build.log" in call.kept()
    assert list(Path(call.outputs["junit-dir"]).rglob("report.xml"))


def test_doctor_measures_the_lag_and_finds_nothing_wrong(step):
    call = step.cli("doctor", "--submit", "--json")
    statuses = {check["name"]: check["status"] for check in json.loads(call.out)["checks"]}
    assert statuses["lag"] == "ok"
    assert set(statuses.values()) == {"ok"}
