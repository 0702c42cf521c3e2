"""The filesystem is away, full or hung for a while. Each test and its job signal each other through $LOCAL."""

import os
import re
import signal
import time

import pytest

from tests.support.marks import long_case
from tests.support.step import LAUNCHER, until

UNTIL_TOLD = 'until [ -e "$LOCAL/go" ]; do sleep 0.5; done'
NUMBERS = [str(number) for number in range(1, 30001)]


def tell(step, word="go"):
    (step.folder / word).touch()


def await_word(step, word):
    until((step.folder / word).exists, f"the job to say {word}")


def test_a_quiet_job_rides_out_an_export_that_is_away_for_25_s(step, cluster):
    call = step.begin(f"echo working; {UNTIL_TOLD}; echo done").wait_for("working")
    with cluster.export_away():
        time.sleep(25)
    tell(step)
    assert call.finish().verdicts == ["success"]
    assert call.out == "working\ndone\n"


@pytest.mark.long
def test_a_job_that_ends_while_the_export_is_away_keeps_its_log_and_its_code(step, cluster):
    call = step.begin(f'echo working; {UNTIL_TOLD}; echo done; touch "$LOCAL/ended"; exit 3')
    call.wait_for("working")
    with cluster.export_away():
        tell(step)
        await_word(step, "ended")
        time.sleep(8)
    assert call.finish().verdict == ("failure", 3)
    assert call.verdicts == ["failure"]
    assert call.out == "working\ndone\n"


@pytest.mark.long
def test_a_job_that_is_killed_while_the_export_is_away_says_that_output_may_be_missing(step, cluster):
    call = step.begin(f'echo working; {UNTIL_TOLD}; echo held; touch "$LOCAL/printed"; sleep 300')
    call.wait_for("working")
    with cluster.export_away():
        tell(step)
        await_word(step, "printed")
        cluster("scancel", call.job_id)
        cluster.await_empty()
    assert (call.finish().verdict, call.out) == (("cancelled", 130), "working\n")
    assert "its last output may be missing" in call.err


@pytest.mark.parametrize(
    "then", ['until [ -e "$LOCAL/freed" ]; do sleep 0.5; done', long_case(":")], ids=["goes on", "ends"]
)
def test_a_job_that_prints_while_the_disk_is_full_for_8_s_loses_nothing(step, cluster, then):
    text = f"echo working; {UNTIL_TOLD}; seq 15000; sleep 1; seq 15001 30000; {then}"
    call = step.begin(text).wait_for("working")
    with cluster.disk_full():
        tell(step)
        time.sleep(8)
    tell(step, "freed")
    assert call.finish().verdicts == ["success"]
    assert call.out.split() == ["working", *NUMBERS]


@pytest.mark.long
def test_a_quiet_job_that_ends_while_the_disk_is_full_keeps_its_evidence(step, cluster):
    """The record's end fits in the block that the record already has, so the verdict comes at once."""
    text = f"""echo '<testcase name="t"/>' >report.xml; echo working; {UNTIL_TOLD}"""
    call = step.begin(text, junit="report.xml").wait_for("working")
    with cluster.disk_full():
        tell(step)
        cluster.await_empty()
        time.sleep(8)
    assert call.finish().verdicts == ["success"]
    assert "1 passed" in call.summary
    assert "attempt-1/slurm.log" in call.kept()


@pytest.mark.long
def test_a_job_that_prints_and_ends_while_the_server_hangs_for_20_s_loses_nothing(step, cluster):
    call = step.begin(f"echo working; {UNTIL_TOLD}; seq 30000; exit 3").wait_for("working")
    with cluster.disk_frozen():
        tell(step)
        time.sleep(20)
    assert call.finish().verdict == ("failure", 3)
    assert call.out.split() == ["working", *NUMBERS]


@pytest.mark.long
@pytest.mark.parametrize("fault", ["export_away", "disk_full"])
def test_a_job_that_starts_during_a_fault_runs_once_it_is_over(step, cluster, fault):
    blocker = cluster.occupy("n1")
    call = step.begin("echo worked", sbatch_args="--nodelist=n1")
    job_id = call.job_id
    with getattr(cluster, fault)():
        cluster("scancel", blocker)
        until(lambda: cluster.state(job_id) != "PENDING", "the job to start")
        time.sleep(8)
    assert call.finish().verdict == ("success", 0)
    assert call.out == "worked\n"
    assert step.quarantined() == []


@pytest.mark.long
@pytest.mark.parametrize("fault", ["export_away", "disk_full"])
def test_over_ssh_a_job_that_prints_during_a_fault_loses_nothing(over_ssh, cluster, fault):
    text = f"LOCAL={over_ssh.folder}; echo working; {UNTIL_TOLD}; seq 30000"
    call = over_ssh.begin(text).wait_for("working")
    with getattr(cluster, fault)():
        tell(over_ssh)
        time.sleep(8)
    assert call.finish().verdicts == ["success"]
    assert call.out.split() == ["working", *NUMBERS]


@pytest.mark.long
def test_a_runner_that_is_killed_while_the_export_is_away_carries_on(step, cluster):
    step.program = ("bash", LAUNCHER)  # Python could not start from the export
    call = step.begin(f"echo working; {UNTIL_TOLD}; echo done").wait_for("working")
    with cluster.export_away():
        os.kill(call.python(), signal.SIGKILL)
        time.sleep(10)
    tell(step)
    assert call.finish().verdicts == ["success"]
    assert call.out == "working\ndone\n"


@pytest.mark.long
def test_a_runner_that_restarts_while_the_export_is_away_blames_no_node_for_the_launch(step, cluster):
    step.program = ("bash", LAUNCHER)
    blocker = cluster.occupy("n1")
    call = step.begin("true", sbatch_args="--nodelist=n1").wait_for("has waited")
    job_id = call.job_id
    with cluster.export_away():
        os.kill(call.python(), signal.SIGKILL)
        cluster("scancel", blocker)
        until(lambda: cluster.state(job_id) != "PENDING", "the job to start")
        time.sleep(10)
    assert call.finish().verdict == ("success", 0)
    assert "node-fault" not in call.verdicts


@pytest.mark.long
def test_a_job_waits_for_an_export_that_goes_away_before_its_scripts_are_copied(step, cluster):
    step.shim("scontrol", '[[ $* != *Requeue=1 ]] || { touch "$LOCAL/claimed"; sleep 5; }')
    call = step.begin("echo worked")
    await_word(step, "claimed")
    with cluster.export_away():
        time.sleep(8)
    assert call.finish().verdicts == ["success"]


@pytest.mark.long
def test_cancelling_the_step_while_the_export_is_away_ends_the_job(step, cluster):
    call = step.begin("echo working; sleep 600").wait_for("working")
    with cluster.export_away():
        call.process.send_signal(signal.SIGINT)
        call.process.wait(60)  # It must not spend its 120 s of patience on the filesystem.
    assert call.finish().verdict == ("cancelled", 130)
    cluster.await_empty()


@pytest.mark.long
def test_output_that_a_full_disk_never_takes_is_reported_as_lost(step, cluster):
    call = step.begin(f"echo working; {UNTIL_TOLD}; seq 30000", retries=0).wait_for("working")
    with cluster.disk_full():
        tell(step)
        cluster.await_empty(200)
    lost = re.search(r"([\d,]+) bytes of the job's output are lost", call.finish().err)
    assert lost, call.err
    printed = "".join(f"{line}\n" for line in ["working", *NUMBERS])
    assert call.out == printed[: -int(lost[1].replace(",", ""))]
    assert call.verdict == ("success", 0)


@pytest.mark.long
def test_a_job_that_cannot_record_its_end_is_the_infrastructures_fault(step, cluster):
    call = step.begin(f"echo working; {UNTIL_TOLD}; echo done", retries=0).wait_for("working")
    with cluster.export_away():
        tell(step)
        cluster.await_empty(200)
    call.process.wait(260)  # up to 120 s until a status shows the end, and then 90 s for the record
    assert call.finish().verdict == ("infrastructure", 75)
    assert "filesystem was full or away" in call.reason
