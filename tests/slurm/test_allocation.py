"""A held allocation on real Slurm, with each fault both in a step and between two."""

import json
import os
import re
import signal
import time
from functools import partial

import pytest

from tests.support.allocation import Held, waiting_for
from tests.support.marks import long_case, with_accounting, with_memory_limits, with_slurm_conf
from tests.support.step import until

# It exits 0 when it is told to end. A second copy at work at the same time would fail to get the lock.
SLOW = """exec 9>lock; flock -n 9 || echo overlap >>runs
trap 'exit 0' TERM; echo second >>runs; echo begun
[ "$SLURM_ACTION_ATTEMPT" = 2 ] || { sleep 300 9>&- & wait; }"""


def node_of(held):
    return held.call.outputs["nodes"]


def take_down(cluster, held):
    cluster.set_node(node_of(held), "down")


def preempt(cluster, held):
    cluster.occupy(node_of(held), 1, "urgent")


def run_out_of_time(cluster, held):
    cluster("scontrol", "update", f"job={held.job_id}", "EndTime=now+1")


def scancel(cluster, held):
    cluster("scancel", held.job_id)


def test_steps_share_one_job_and_reach_every_node(step, cluster):
    sbatch, squeue = step.shim("sbatch"), step.shim("squeue")
    held = Held(step, nodes=2, gpus_per_node=1)
    cluster("scontrol", "update", "PartitionName=ci", "State=DRAIN")
    try:
        server = "mkfifo question answer; while read -r line <question; do echo got $line >answer; done &"
        assert held.shell(server).code == 0
        asked, began = len(squeue()), time.monotonic()
        assert held.shell("echo ping >question; cat answer").out == "got ping\n"
        routine = (time.monotonic() - began) // 2  # on a busy machine, the question after 2 s falls due
        assert 1 <= len(squeue()) - asked <= 1 + routine
        call = held.shell(
            'srun printenv SLURMD_NODENAME | sort | paste -sd,; echo "$SLURM_JOB_ID $SLURM_GPUS_ON_NODE"'
        )
        assert call.out.splitlines() == [node_of(held), f"{held.job_id} 1"]
    finally:
        cluster("scontrol", "update", "PartitionName=ci", "State=UP")
    assert held.release().code == 0
    cluster.await_empty()
    assert len(sbatch()) == 1


@pytest.mark.parametrize(
    "fault, verdicts",
    [
        (take_down, ["node-fault", "success"]),
        (preempt, ["preempted", "success"]),
        (run_out_of_time, ["timeout"]),
        (scancel, ["cancelled"]),
    ],
)
def test_a_fault_in_a_step_costs_only_that_step(step, cluster, fault, verdicts):
    held = Held(step, time=10)
    held.run("echo first >>runs")
    call = held.begin(SLOW).wait_for("begun")
    fault(cluster, held)
    assert call.finish().verdicts == verdicts
    assert step.lines("runs") == ["first", *["second"] * len(verdicts)]
    assert ("files on the nodes' own disks" in call.err) == (len(verdicts) == 2)
    sbatch, later = step.shim("sbatch"), held.run("true")
    assert (later.outputs["verdict"], sbatch()) == (verdicts[-1], [])
    done = held.release()
    assert (done.code, "the nodes were replaced for step 2" in done.summary) == (0, len(verdicts) == 2)
    cluster.await_empty()


def lose_between_steps(cluster, held, fault):
    fault(cluster, held)
    # Slurm says that the job has ended up to a second before it signals it. A step begun then meets the fault.
    until(lambda: "\nexit=" in (held.folder / "attempt-1/record").read_text(), "the wrapper's end")


@pytest.mark.parametrize(
    "fault, retries, verdicts",
    [
        (take_down, {"retries": 1, "preempt_retries": 0}, ["node-fault", "success"]),
        long_case(preempt, {"retries": 0, "preempt_retries": 1}, ["preempted", "success"]),
        long_case(take_down, {"retries": 0, "preempt_retries": 0}, ["node-fault"]),
        (preempt, {"retries": 0, "preempt_retries": 0}, ["preempted"]),
        long_case(run_out_of_time, {}, ["timeout"]),
        (scancel, {}, ["cancelled"]),
    ],
)
def test_to_replace_nodes_that_were_lost_between_steps_costs_a_retry(step, cluster, fault, retries, verdicts):
    held = Held(step, time=10, **retries)
    held.run("echo first >>runs")
    lose_between_steps(cluster, held, fault)
    sbatch, is_replaced = step.shim("sbatch"), verdicts[-1] == "success"
    call = held.run("echo second >>runs")
    assert (call.verdicts or [call.outputs["verdict"]]) == verdicts
    assert ("files on the nodes' own disks" in call.err) == is_replaced
    assert step.lines("runs") == ["first", *["second"] * is_replaced]
    assert (held.run("true").outputs["verdict"], len(sbatch())) == (verdicts[-1], is_replaced)
    assert ("the nodes were replaced for step 2" in held.release().summary.splitlines()[0]) == is_replaced
    cluster.await_empty()


@pytest.mark.parametrize("in_a_step", [True, False])
def test_nodes_that_were_lost_with_an_earlier_steps_server_are_not_replaced(step, cluster, in_a_step):
    held = Held(step)
    held.run("sleep 300 &>/dev/null &")
    sbatch = step.shim("sbatch")
    call = in_a_step and held.begin(SLOW).wait_for("begun")
    lose_between_steps(cluster, held, preempt)
    call = (call or held.begin("true")).finish()
    assert (call.verdict, sbatch()) == (("infrastructure", 75), [])
    assert "Run the workflow job again" in call.reason
    held.release()


def test_a_process_that_has_ended_does_not_keep_nodes_from_being_replaced(step, cluster):
    """Each srun leaves a child for the system to reap. Here the parent of one outlives the step instead."""
    held = Held(step)
    unreaped = "import os, time; os.fork() or os._exit(0); os.setpgid(0, 0); time.sleep(30)"
    text = f"srun true; (ulimit -S -x hard; exec python3 -c '{unreaped}' &>/dev/null) & sleep 1"
    assert held.run(text).code == 0
    lose_between_steps(cluster, held, preempt)
    assert held.run("true").verdicts == ["preempted", "success"]
    held.release()


@with_accounting
@with_slurm_conf("AccountingStoreFlags=job_env,job_script")
def test_new_nodes_get_the_first_request_and_no_secret_passes_through_slurm(step, cluster):
    first = {"SBATCH_GPUS": "2", "LICENSE_KEY": "first-secret", "ORDINARY": "passes"}
    held = Held(step, time=10, env=first, setup='echo "$LICENSE_KEY,$API_TOKEN" >>setups')
    lose_between_steps(cluster, held, preempt)
    later = {"API_TOKEN": "later-secret", "OF_THE_STEP": "later-value", "SBATCH_TIMELIMIT": "1"}
    call = held.run('echo "$CUDA_VISIBLE_DEVICES $API_TOKEN"', env=later)
    assert call.out == "0,1 later-secret\n"
    assert step.lines("setups") == ["first-secret,", "first-secret,", ",later-secret"]
    assert cluster("squeue", "-h", "-j", call.outputs["job-id"], "-o", "%l") == "10:00"
    held.release()
    step.env["RUNNER_TEMP"] = step.folder / "temp"
    step.run("echo ::add-mask::masked-secret")
    copies = {
        "MASKED": "masked-secret",
        "API_TOKEN": "later-secret",
        "FLAGS": "--key=later-secret",
        "INDEX": "https://a:secret@example.org",
    }
    export = "--export=ALL,A_TOKEN=flag-secret"
    job = step.run(
        'echo "$MASKED $API_TOKEN $FLAGS $INDEX $A_TOKEN"',
        env={**copies, "ORDINARY": "passes"},
        sbatch_args=export,
    )
    assert job.out == f"{' '.join(copies.values())} flag-secret\n"
    assert not list(job.job_dir.glob("*/code/environment"))
    for job_id in (call.outputs["job-id"], job.job_id):
        ask = partial(cluster, "sacct", "-j", job_id)
        until(lambda: "ORDINARY=passes" in ask("--env-vars"), "accounting")  # noqa: B023
        stored = ask("--env-vars") + ask("--batch-script") + ask("-P", "-o", "SubmitLine")
        assert not re.search("[-:]secret|API_TOKEN|LICENSE_KEY|later-value", stored)


def test_a_step_that_ends_in_a_preemptions_grace_time_is_not_green(step, cluster):
    cluster.add_partition("graceful", "GraceTime=20", "PriorityTier=1", "PreemptMode=CANCEL")
    held = Held(step, partition="graceful")
    text = """[ "$SLURM_ACTION_ATTEMPT" = 2 ] || srun sh -c "trap 'exit 0' TERM; echo begun; sleep 300 & wait" """
    call = held.begin(text).wait_for("begun")
    preempt(cluster, held)
    assert call.finish().verdicts == ["preempted", "success"]
    held.release()


@with_accounting
def test_a_preempted_step_runs_again_although_squeue_is_away_and_accounting_lags(step, cluster):
    away = step.workspace / "away"
    step.shim("squeue", f"[ ! -e {away} ] || {{ echo 'Down for maintenance.'; exit 0; }}")
    lagging = """"$real" "$@" | sed -E 's/PREEMPTED|CANCELLED( by [0-9]+)?/RUNNING/'"""
    asked = step.shim("sacct", f"[ ! -e {away} ] || {{ {lagging}; exit 0; }}")
    held = Held(step)
    call = held.begin(SLOW).wait_for("begun")
    until(lambda: "ci-" in cluster("sacct", "-PX", "-j", held.job_id, "-o", "JobName"), "the job's row")
    away.touch()
    preempt(cluster, held)
    until(lambda: cluster.state(held.job_id) == "PREEMPTED", "the preemption")
    before = len(asked())
    until(lambda: len(asked()) > before + 1 or call.process.poll() is not None, "accounting to be asked")
    away.unlink()
    assert call.finish().verdicts == ["preempted", "success"]
    held.release()


@with_slurm_conf("MinJobAge=2")
def test_a_scancel_is_known_after_slurm_has_forgotten_the_job(step, cluster):
    held = Held(step)
    scancel(cluster, held)
    until(lambda: not cluster.call("squeue", "-h", "-t", "all", "-j", held.job_id).stdout, "Slurm to forget")
    assert held.run("true").verdict == ("cancelled", 130)


def test_a_controller_restart_costs_nothing(step, cluster):
    held = Held(step)
    during = held.begin("echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.1; done").wait_for("begun")
    cluster.stop("slurmctld")
    step.write("go", "")
    cluster.start("slurmctld")
    assert during.finish().verdicts == ["success"]
    cluster.stop("slurmctld")
    after = held.begin("echo ran >>runs; echo begun").wait_for("begun")
    cluster.start("slurmctld")
    assert after.finish().verdicts == ["success"]
    assert after.job_id == held.job_id
    assert step.lines("runs") == ["ran", "ran"]
    held.release()
    cluster.await_empty()


def test_a_bad_node_is_left_and_quarantined(step, cluster):
    held = Held(step)
    call = held.run(f'[ "$SLURMD_NODENAME" != {node_of(held)} ] || exit 77')
    assert call.verdicts == ["node-fault", "success"]
    assert step.quarantined() == [node_of(held)]
    until(lambda: cluster.alive() == [call.outputs["job-id"]], "only the new job")
    held.release()


def test_allocate_retries_a_failed_preflight_and_steps_do_not_repeat_it(step):
    held = Held(step, preflight="echo probed >>probes; [ $SLURMD_NODENAME != n1 ]")
    assert held.call.outputs["attempts"] == "2"
    assert step.quarantined() == ["n1"]
    held.run("true")
    assert step.lines("probes") == ["probed", "probed"]
    held.release()


def test_a_cancel_keeps_held_nodes_but_not_a_place_in_the_queue(step, cluster):
    held = Held(step)
    call = held.begin(SLOW).wait_for("begun")
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    assert held.run("true").job_id == held.job_id
    held.release()
    queued = step.start("allocate", sbatch_args="--begin=now+1hour").wait_for("has waited")
    queued.process.send_signal(signal.SIGINT)
    assert queued.finish().verdict == ("cancelled", 130)
    cluster.await_empty()


@pytest.mark.parametrize("in_a_step", [True, False])
def test_nodes_are_not_held_for_a_runner_that_was_killed(step, cluster, in_a_step):
    held = Held(step, orphan_timeout="3s", idle_timeout="3s")
    if in_a_step:
        held.begin(SLOW).wait_for("begun").kill_for_good()
    cluster.await_empty()
    assert step.lines("runs") == ["second"] * in_a_step


@with_memory_limits
def test_only_the_step_that_ran_out_of_memory_is_blamed(step):
    held = Held(step, mem="100M")
    assert held.run("tail /dev/zero || true").verdict == ("out-of-memory", 137)
    assert held.run("srun tail /dev/zero || true").verdict == ("out-of-memory", 137)
    assert held.run("true").verdict == ("success", 0)
    held.release()


@with_memory_limits
def test_nor_is_the_next_step_if_a_full_disk_took_no_note_of_the_kill(step):
    held = Held(step, mem="100M")
    assert held.run("srun tail /dev/zero || true").verdict == ("out-of-memory", 137)
    (held.folder / "attempt-1/out-of-memory").unlink()
    assert held.run("exit 3").verdict == ("failure", 3)
    held.release()


def test_history_counts_each_hour_once(step):
    held = Held(step, nodes=4)
    held.run("sleep 4")
    step.cli("-c", "sleep 4", program=["bash"])
    held.run("true")
    held.release()
    report = json.loads(step.cli("report", format="json").out)
    lasted = json.loads((held.folder / "result.json").read_text())["attempts"][0]["run_seconds"]
    assert report["node_hours"] * 900 == pytest.approx(lasted, abs=3)
    assert report["allocation_node_hours"] == report["node_hours"]
    assert 3 <= report["idle_node_hours"] * 900 <= lasted - 2


def test_two_steps_that_wait_for_each_other_in_srun_both_finish_and_their_time_counts_once(step):
    held = Held(step, nodes=4)
    calls = [held.begin(f"srun -N4 sh -c '{waiting_for(*names)}'; sleep 4") for names in ("ab", "ba")]
    assert [call.finish().verdicts for call in calls] == [["success"]] * 2
    held.release()
    lasted = json.loads((held.folder / "result.json").read_text())["attempts"][0]["run_seconds"]
    assert json.loads(step.cli("report", format="json").out)["node_hours"] * 900 == pytest.approx(
        lasted, abs=3
    )


@pytest.mark.parametrize(
    "fault, firsts",
    [(preempt, ["preempted"] * 2), (None, ["infrastructure", "node-fault"])],
    ids=["lost", "bad"],
)
def test_steps_that_lose_their_nodes_together_run_again_on_the_same_new_ones(step, cluster, fault, firsts):
    held = Held(step)
    sbatch = step.shim("sbatch")
    once = 'echo begun; [ "$SLURM_ACTION_ATTEMPT" = 2 ] || '
    calls = [held.begin(once + "sleep 300").wait_for("begun")]
    calls.append(held.begin(once + ("sleep 300" if fault else "exit 77")).wait_for("begun"))
    if fault:
        fault(cluster, held)
    verdicts = [call.finish().verdicts for call in calls]
    assert [each[1:] for each in verdicts] == [["success"]] * 2
    assert [each[0] for each in verdicts] == firsts
    assert (len(sbatch()), calls[0].job_id) == (1, calls[1].job_id)
    held.release()
    cluster.await_empty()


@with_memory_limits
def test_a_step_beside_one_that_runs_out_of_memory_passes(step):
    held = Held(step, mem="100M")
    beside = held.begin("echo begun; until [ -e go ]; do sleep 0.2; done").wait_for("begun")
    assert held.run("tail /dev/zero").verdict == ("out-of-memory", 137)
    step.write("go", "")
    assert beside.finish().verdict == ("success", 0)
    held.release()


def test_a_step_that_had_ended_before_another_gave_the_nodes_up_does_not_run_again(step):
    held = Held(step)
    slow = held.begin("echo begun; until [ -e go ]; do sleep 0.1; done; echo ran >>runs").wait_for("begun")
    python = slow.python()
    os.kill(python, signal.SIGSTOP)  # as a broken connection would hold it up
    step.write("go", "")
    until(lambda: "\nexit=" in (slow.job_dir / "attempt-1/record").read_text(), "the step's end")
    assert held.run('[ "$SLURM_ACTION_ATTEMPT" = 2 ] || exit 77').verdicts == ["node-fault", "success"]
    os.kill(python, signal.SIGCONT)
    assert (slow.finish().verdicts, step.lines("runs")) == (["success"], ["ran"])
    held.release()
