"""Shards on real Slurm. test_arrays.py has what is particular to an array."""

import os
import signal

import pytest

from tests.support.step import until

WAITS = "echo $SLURM_ACTION_SHARD >>runs; echo begun; until [ -e go ]; do sleep 0.2; done"


def test_only_the_shards_that_the_cluster_failed_run_again(step, cluster):
    text = """n=$SLURM_ACTION_SHARD; echo $n >>runs
        case $n/$SLURM_ACTION_ATTEMPT in
          3/1) exit 77 ;;
          7/1) until [ "$(ls r-*.xml | wc -l)" = 15 ] && [ "$(squeue -h | wc -l)" = 1 ]; do sleep 1; done 2>/dev/null
               echo $SLURMD_NODENAME >victim; sleep 300 ;;
          11/*) failure='<failure message="rank 1 got 6"/>' ;;
        esac
        echo "<testsuite><testcase name='ring$n'>$failure</testcase></testsuite>" >r-$n.xml
        [ -z "$failure" ] || exit 8"""
    call = step.begin(text, shards=16, junit="r-{shard}.xml")
    cluster.occupy(until(lambda: step.lines("victim"), "shard 7")[0], 1, "urgent")
    assert call.finish().verdict == ("failure", 8)
    assert sorted(map(int, step.lines("runs"))) == sorted([*range(1, 17), 3, 7])
    assert "ring11, rank 1 got 6" in call.summary.splitlines()[0]
    assert "Tests: 15 passed, 1 failed" in call.summary
    assert len(step.quarantined()) == 1


@pytest.mark.parametrize("how", ["signal", "cancel"])
def test_a_cancel_leaves_no_job_running_or_queued(step, cluster, how):
    scancel = step.shim("scancel")
    call = step.begin(WAITS, shards=12, exclusive=True).wait_for("begun")
    if how == "signal":
        call.process.send_signal(signal.SIGINT)
    else:
        call.kill_for_good()
        step.shim("squeue", "echo Down for maintenance.; exit")
        step.cli("cancel", call.job_dir)
    call.finish()
    assert set(cluster("squeue", "-h", "-o", "%T").split()) <= {"COMPLETING"}
    assert {each["verdict"] for each in call.result["shards"]} == {"cancelled"}
    assert len(scancel()) <= 2


def test_a_runner_that_is_killed_midway_resumes_and_no_shard_runs_twice(step):
    call = step.begin(WAITS, shards=12, max_parallel=8)
    for text in ("Submitted array", "[8] begun"):
        call.wait_for(text)
        killed = call.python()
        os.kill(killed, signal.SIGKILL)
        until(lambda: killed not in call.pythons(), "its end")  # noqa: B023
    step.write("go", "")
    assert call.finish().verdict == ("success", 0)
    assert sorted(map(int, step.lines("runs"))) == list(range(1, 13))
    assert set(call.out.splitlines()) == {f"[{n}] begun" for n in range(1, 13)}


def test_waiting_runs_share_their_routine_queries(step, cluster):
    squeue = step.shim("squeue")
    calls = [step.begin("true", sbatch_args="--begin=now+1hour") for _ in range(5)]
    for call in calls:
        call.wait_for("has waited")
    cluster("scontrol", "hold", ",".join(call.job_id for call in calls))
    for call in calls:  # a run tells of the new reason once its first routine query has shown it
        until(lambda: call.err.count("has waited") > 1, "the new reason")  # noqa: B023
    assert len([line for line in squeue() if "-j" in line.split()]) == 5
    assert 1 <= len([line for line in squeue() if "-j" not in line.split()]) <= 2
