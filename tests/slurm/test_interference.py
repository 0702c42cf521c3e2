"""Slurm can stop the work and leave the job running, or say nothing useful while the job lives."""

import os
import subprocess
import time

import pytest

from tests.support.batch_scripts import waiting_for
from tests.support.marks import (
    long_case,
    with_accounting_as_a_long_case,
    with_slurm_conf,
)
from tests.support.step import LAUNCHER, until

FIRST_TIME_ONLY = '[ "$SLURM_ACTION_ATTEMPT" = 1 ] || exit 0'
SAVES_AND_EXITS = "trap 'echo saved; exit 0' TERM; echo working on $SLURMD_NODENAME; sleep 300 & wait"


@with_accounting_as_a_long_case
@pytest.mark.parametrize("work", [SAVES_AND_EXITS, "echo working; sleep 300"])
def test_a_step_that_ends_in_the_grace_time_was_preempted(step, cluster, work):
    cluster.add_partition("graceful", "GraceTime=20", "PriorityTier=1", "PreemptMode=CANCEL")
    step.write("work.sh", work)
    call = step.begin(f"{FIRST_TIME_ONLY}; srun bash work.sh", partition="graceful", exclude="n[2-4]")
    call.wait_for("working")
    cluster.occupy("n1", 1, "urgent")
    assert call.finish().verdicts == ["preempted", "success"]


def test_a_job_that_ends_just_after_its_grace_time_was_preempted(step, cluster):
    """Slurm looks for such jobs every 30 s, once the other job no longer waits. Until then it says TIMEOUT."""
    cluster.add_partition("graceful", "GraceTime=3", "PriorityTier=1", "PreemptMode=CANCEL")
    text = f"{FIRST_TIME_ONLY}; echo working; until [ -e go ]; do sleep 0.1; done"
    call = step.begin(text, partition="graceful", exclude="n[2-4]").wait_for("working")
    urgent = cluster.occupy("n1", 1, "urgent")
    until(lambda: "N/A" not in cluster("squeue", "-h", "-t", "all", "-j", call.job_id, "-O", "PreemptTime"))
    cluster("scancel", urgent)
    time.sleep(5)
    step.write("go", "")
    assert call.finish().verdicts == ["preempted", "success"]


@pytest.mark.parametrize(
    "signal, launcher", [("USR1@80", "srun"), ("B:USR1@80", "exec"), long_case("B:URG@80", "exec")]
)
def test_work_that_stops_at_the_warning_of_its_time_limit_has_timed_out(step, signal, launcher):
    step.write("work.sh", waiting_for("USR1 URG", "echo saved"))
    step.write("job.sh", f"#!/bin/bash\n#SBATCH --time=2 --signal={signal}\n{launcher} bash work.sh\n")
    call = step.cli("run", script="job.sh")
    assert (call.verdict, call.verdicts, "saved" in call.out) == (("timeout", 124), ["timeout"], True)


REQUEUES_ITSELF = """#!/bin/bash
echo "start ${SLURM_RESTART_COUNT:-0}" >>starts
[ -e saved ] || { touch saved; scontrol requeue $SLURM_JOB_ID; exit 0; }
"""


@with_accounting_as_a_long_case
def test_a_script_that_requeues_itself_runs_again(step, cluster):
    step.write("job.sh", REQUEUES_ITSELF)
    assert step.cli("run", script="job.sh").verdicts == ["preempted", "success"]
    assert step.lines("starts") == ["start 0", "start 1"]
    cluster.await_empty()


def test_requeueing_draws_on_preempt_retries(step):
    step.write("job.sh", REQUEUES_ITSELF)
    assert step.cli("run", script="job.sh", preempt_retries=0).verdict == ("preempted", 75)


def test_a_requeue_that_the_script_itself_forbids_is_not_green(step):
    step.write("job.sh", REQUEUES_ITSELF.replace("\n", "\n#SBATCH --no-requeue\n", 1))
    call = step.cli("run", script="job.sh")
    assert (call.verdict, "--no-requeue" in call.reason) == (("rejected", 64), True)


@pytest.mark.parametrize(
    "notice", ["echo 'Down for maintenance.'", long_case("echo 'Back on Monday.' >&2"), long_case(":")]
)
def test_a_notice_in_place_of_the_queue_costs_a_job_nothing(step, cluster, notice):
    blocker = cluster.occupy("n[1-4]")
    asked = step.shim("squeue", f"[ -e {step.workspace}/over ] || {{ {notice}; exit 0; }}")
    submitted = step.shim("sbatch")
    call = step.begin("true", scheduler_timeout="1m")
    until(lambda: len(asked()) >= 3, "three questions")
    assert cluster.state(call.job_id) == "PENDING"
    step.write("over", "")
    cluster("scancel", blocker)
    assert (call.finish().verdicts, len(submitted())) == (["success"], 1)
    assert "no usable answer" in call.err
    assert notice.partition("'")[2].partition("'")[0] in call.text


@with_slurm_conf("MinJobAge=2")
@pytest.mark.long
def test_a_job_that_timed_out_and_was_forgotten_while_stdout_blocked_does_not_run_again(step, cluster):
    work = "echo ran >>ran; head -c 1000000 /dev/zero | tr '\\0' x; echo; touch printed; sleep 300"
    env = {name: str(value) for name, value in step.env.items()}
    argv = ["bash", LAUNCHER, "run", "--time=10m", f"--run={work}"]
    with subprocess.Popen(argv, cwd=step.workspace, env=env, stdout=subprocess.PIPE) as runner:
        until(lambda: os.path.exists(step.workspace / "printed"), "the job's output")
        (job_id,) = cluster.alive()
        cluster("scontrol", "update", f"job={job_id}", "EndTime=now+1")
        until(lambda: not cluster("squeue", "-h", "-t", "all", "-o", "%i"), "Slurm to forget the job")
        runner.communicate()
    assert (runner.returncode, step.lines("ran")) == (124, ["ran"])
