"""An array does under the action what it does under sbatch, and goes in pieces where a site's limits ask."""

import os
import signal
import time

import pytest

from tests.support import array_scripts
from tests.support.both_ways import notices
from tests.support.cluster import Cluster
from tests.support.marks import long_case, with_accounting, with_slurm_conf
from tests.support.step import until

LATER_PIECE = "dependencies on it will not wait for them"
SEES = "$SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP"
REQUEUES = """echo "$SLURM_ARRAY_TASK_ID ${SLURM_RESTART_COUNT:-0}" >>runs
    [ "$SLURM_RESTART_COUNT" = 1 ] || scontrol requeue ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID &>/dev/null
    exit 0"""


def run_array(step, indices, text, **options):
    step.write("job.sh", f"#!/bin/bash\n#SBATCH --array={indices}\n{text}\n")
    call = step.start("run", script="job.sh", **options)
    call.process.wait(600)  # the large ones, on a busy machine
    return call.finish()


def test_array_scripts_do_what_they_do_under_sbatch(tmp_path):
    mail = tmp_path / "mail"
    mail.write_text(array_scripts.MAIL)
    mail.chmod(0o755)
    cluster = Cluster(tmp_path, accounting=False, conf=f"FirstJobId=7654001\nMailProg={mail}")
    try:
        runs = array_scripts.run_both_ways(tmp_path, cluster)
    finally:
        cluster.close()
    assert len(runs) >= 20
    for name, (plain, action, call) in runs.items():
        script = array_scripts.SCRIPTS[name]
        assert script.shows in "".join([*plain.outputs.values(), *(text for _, text in plain.files)]), name
        assert (action.codes, action.files) == (plain.codes, plain.files), name
        assert action.outputs == (plain.outputs or action.outputs), name
        assert call.verdicts == (script.verdicts.split() or ["success"] * len(plain.codes)), name
        assert call.err.count("Submitted") == 1, name
        assert notices(call) == [] or script.verdicts or "looks" in name, name


def test_a_line_in_a_file_that_all_write_counts_only_for_the_shard_that_printed_it(step):
    text = """#SBATCH -o all.log --open-mode=append
        [ $SLURM_ACTION_ATTEMPT = 1 ] || exit 0
        touch began-$SLURM_ARRAY_TASK_ID; until [ -e began-1 -a -e began-2 ]; do sleep 0.1; done
        [ $SLURM_ARRAY_TASK_ID = 1 ] && echo "cp: cannot stat 'a.o': Input/output error" && exit 1
        until [ -s all.log ]; do sleep 0.1; done; sleep 0.3; echo flaky; exit 1"""
    call = run_array(step, "1-2", text)
    assert (call.verdict, call.verdicts[1:]) == (("failure", 1), ["success", "failure"])
    assert sorted(call.out.splitlines()) == ["[1] cp: cannot stat 'a.o': Input/output error", "[2] flaky"]
    assert len(step.lines("all.log")) == 2


@pytest.mark.long
def test_the_largest_array_that_slurm_takes_by_default_is_one_call(step, cluster):
    sbatch, before = step.shim("sbatch"), cluster.lost_scripts()
    call = run_array(step, "0-1000", "echo $SLURM_ARRAY_TASK_ID >>runs")
    lost = cluster.lost_scripts() - before
    assert (call.verdict, len(call.attempts)) == (("success", 0), 1001 + lost)
    assert "--array=0-1000" in sbatch()[0].split()
    assert len(sbatch()) <= 1 + lost
    assert sorted(map(int, step.lines("runs"))) == list(range(1001))


@with_accounting
@with_slurm_conf("AccountingStorageEnforce=limits,qos")
@pytest.mark.parametrize("count, limit", [(12, 5), long_case(300, 10)])
def test_under_a_limit_on_submitted_jobs_each_index_runs_once_and_sees_the_whole(step, cluster, count, limit):
    cluster("sacctmgr", "-i", "add", "account", "project")
    cluster(
        "sacctmgr", "-i", "add", "user", cluster("id", "-un"), "account=project", f"MaxSubmitJobs={limit}"
    )
    probe = ("sbatch", "--test-only", "-A", "project", "--wrap", "true")
    until(lambda: cluster.call(*probe).returncode == 0, "the account")
    text = f"srun sh -c 'echo $SLURM_ARRAY_TASK_ID >>runs; echo {SEES} >>seen'"
    call = run_array(step, f"1-{count}", text, account="project", retries=0, scheduler_timeout="10s")
    assert call.verdicts == ["success"] * count
    assert sorted(map(int, step.lines("runs"))) == list(range(1, count + 1))
    assert set(step.lines("seen")) == {f"{call.job_id.partition('_')[0]} {count} 1 {count} 1"}
    assert [LATER_PIECE in each for each in notices(call)] == [True]


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(4, marks=with_slurm_conf("MaxArraySize=4")),
        pytest.param(0, marks=[with_slurm_conf("MaxArraySize=0"), pytest.mark.long]),
    ],
)
def test_indices_above_the_sites_highest_keep_their_numbers_and_the_throttle_spans_the_pieces(step, size):
    text = f"""#SBATCH -o out-%A-%a
        mkdir busy && sleep 0.3 && rmdir busy && echo $SLURM_ARRAY_TASK_ID {SEES}"""
    call = run_array(step, "1,2,5000-5002:2%1", text)
    whole = call.job_id.partition("_")[0]
    assert call.verdict == ("success", 0)
    for index in (1, 2, 5000, 5002):
        assert step.lines(f"out-{whole}-{index}") == [f"{index} {whole} 4 1 5002 2"]


@pytest.mark.parametrize(
    "size",
    [pytest.param(size, marks=with_slurm_conf(f"MaxArraySize={size}")) for size in (2, 0)],
)
@pytest.mark.long
def test_a_task_of_a_later_piece_that_requeues_its_index_runs_again(step, size):
    rename = "scontrol update job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID Comment=a || exit"
    call = run_array(step, "1,7", f"{rename}\n{REQUEUES}")
    assert call.verdicts == ["preempted", "success"] * 2
    assert sorted(step.lines("runs")) == ["1 0", "1 1", "7 0", "7 1"]


def test_a_retried_task_that_requeues_its_index_runs_again_and_leaves_no_job(step, cluster):
    call = run_array(step, "1", f'[ "$SLURM_ACTION_ATTEMPT" != 1 ] || exit 77\n{REQUEUES}')
    assert call.verdicts == ["node-fault", "preempted", "success"]
    assert LATER_PIECE in call.err
    assert not cluster("squeue", "-h", "-t", "pending")


def test_a_task_that_is_out_of_retries_leaves_the_queue_even_if_squeue_no_longer_answers(step, cluster):
    step.shim("squeue", '[[ $* != *--name* ]] || { echo "Down for maintenance."; exit; }')
    call = run_array(step, "1", REQUEUES, preempt_retries=0)
    assert call.verdicts == ["preempted"]
    assert not cluster("squeue", "-h", "-t", "pending")


@pytest.mark.long
def test_a_preempted_task_keeps_its_id_where_slurm_requeues_it(step, cluster):
    """While the first attempt's epilog runs, Slurm still shows its preemption.

    A plain task is preempted with it, because 24.11 requeues a task once more when its second run ends.
    """
    cluster.add_partition("spot", "PriorityTier=1", "PreemptMode=REQUEUE", "GraceTime=1")
    squeue = step.shim("squeue")
    text = 'echo ${SLURM_RESTART_COUNT:-0} >>%s; [ -n "$SLURM_RESTART_COUNT" ] || sleep 100'
    request = ("--parsable", "--array=1", "-pspot", "-wn1", "-o/dev/null", f"--chdir={step.workspace}")
    plain = cluster("sbatch", *request, "--wrap", text % "plain")
    call = step.begin(text % "runs", shards=1, partition="spot", sbatch_args="-wn1")
    until(lambda: step.lines("plain") and step.lines("runs"), "both tasks")
    (cluster.switches / "epilog-hangs").touch()
    cluster.occupy("n1", 1, "urgent")
    call.wait_for("Retry 1 of")
    asked = len(squeue())
    until(lambda: len(squeue()) > asked, "the next query")
    time.sleep(0.5)
    (cluster.switches / "epilog-hangs").unlink()

    def has_ended():
        if cluster("squeue", "-h", "-j", plain, "-o%r") == "BeginTime":  # which would take two minutes
            cluster.call("scontrol", "update", f"job={plain}", "StartTime=now")
        return cluster.has_ended(plain)

    until(has_ended, "the plain task")
    assert call.finish().verdicts == [*["preempted"] * (len(step.lines("plain")) - 1), "success"]
    assert step.lines("runs") == step.lines("plain") != ["0"]
    assert len({attempt["job_id"] for attempt in call.attempts}) == 1


@with_accounting
def test_a_failed_prolog_names_its_node_and_only_that_shard_runs_again(step, cluster):
    (cluster.switches / "prolog-fails-n1").touch()
    call = step.run("true", shards=2, exclusive=True)
    assert sorted(call.verdicts) == ["node-fault", "success", "success"]
    assert "could not launch the job on n1" in call.err


@pytest.mark.long
def test_a_task_whose_own_dependency_has_failed_is_rejected_and_the_others_run(step, cluster):
    text = "[ $SLURM_ARRAY_TASK_ID != 1 ] && until [ -e go ]; do sleep 0.2; done"
    earlier = cluster(
        "sbatch", "--parsable", "-a", "1-3", "-D", step.workspace, "-o", "/dev/null", "--wrap", text
    )
    call = step.begin("true", shards=3, sbatch_args=f"-d aftercorr:{earlier}").wait_for("1 of 3 shards")
    step.write("go", "")
    assert call.finish().verdicts == ["rejected", "success", "success"]


def test_a_lost_reply_costs_no_second_array(step):
    sbatch = step.shim(
        "sbatch", '"$real" "$@" >/dev/null; echo "sbatch: error: Socket timed out" >&2; exit 1'
    )
    call = run_array(step, "1-2", REQUEUES)
    assert (call.verdicts, len(sbatch())) == (["preempted", "success"] * 2, 1)
    assert sorted(step.lines("runs")) == ["1 0", "1 1", "2 0", "2 1"]


@pytest.mark.parametrize("what", ["", long_case("_3")], ids=["the array", "a queued task"])
def test_what_a_person_cancels_in_slurm_is_not_sent_again(step, cluster, what):
    call = step.begin("echo begun; until [ -e go ]; do sleep 0.1; done", shards=3, max_parallel=1)
    cluster("scancel", call.wait_for("begun").job_id + what)
    time.sleep(0.5)
    step.write("go", "")
    assert call.finish().verdicts == (["success", "success"] if what else ["cancelled"] * 2) + ["cancelled"]


def test_the_queued_tasks_avoid_a_bad_node_after_one_order(step, cluster):
    scontrol = step.shim("scontrol")
    text = """echo $SLURM_ACTION_SHARD $SLURMD_NODENAME >>runs
        case $SLURM_ACTION_SHARD/$SLURM_ACTION_ATTEMPT in 1/1) exit 77 ;; 2/*) until [ -e go ]; do sleep 0.1; done ;; esac"""
    call = step.begin(text, shards=6, max_parallel=1)
    until(lambda: any("ExcNodeList" in line for line in scontrol()), "the order")
    step.write("go", "")
    assert call.finish().verdict == ("success", 0)
    (_, bad), _, *later = map(str.split, step.lines("runs"))
    assert (len(later), bad in {node for _, node in later}) == (5, False)
    assert len([line for line in scontrol() if "ExcNodeList" in line]) == 1


@pytest.mark.long
def test_a_shard_that_requeues_the_whole_array_by_its_job_id_leaves_no_job(step, cluster):
    text = """echo $SLURM_ACTION_SHARD >>runs; [ $SLURM_ACTION_SHARD/$SLURM_ACTION_ATTEMPT = 2/1 ] || exit 0
        until [ -e go ]; do sleep 0.1; done; scontrol requeue $SLURM_JOB_ID; sleep 30"""
    call = step.begin(text, shards=2).wait_for("1 of 2 shards have ended")
    step.write("go", "")
    assert call.finish().verdicts == ["success", "preempted", "success"]
    assert sorted(step.lines("runs")) == ["1", "2", "2"]
    assert not cluster("squeue", "-h", "-t", "pending")


@pytest.mark.long
@with_slurm_conf("MinJobAge=2")
def test_a_task_that_failed_unseen_and_was_forgotten_is_not_taken_for_cancelled(step, cluster):
    text = "[ $SLURM_ACTION_SHARD = 1 ] || until [ -e go ]; do sleep 0.2; done"
    call = step.begin(text, shards=2, sbatch_args="--hold").wait_for("has waited")
    (call.job_dir / "shard-1/attempt-1/wrapper").unlink()  # as on a node that lacks the mount
    os.kill(runner := call.python(), signal.SIGSTOP)
    cluster("scontrol", "release", array := call.job_id)
    until(lambda: f"{array}_1" not in cluster("squeue", "-r", "-t", "all", "-o", "%i").split(), "the purge")
    os.kill(runner, signal.SIGCONT)
    cluster("scontrol", "release", until(lambda: call.job_id != array and call.job_id, "the retry"))
    step.write("go", "")
    assert call.finish().verdicts == ["infrastructure", "success", "success"]
