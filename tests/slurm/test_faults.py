"""What a real cluster does to a job, and to its runner."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.marks import with_accounting, with_accounting_as_a_long_case, with_and_without_accounting
from tests.support.step import LAUNCHER, NAP, is_alive, until

PLAYS_DEAD = "trap 'exit 0' TERM; echo working on $SLURMD_NODENAME; sleep 300 & wait"
UNTIL_TOLD = "echo ran >>ran; echo working; until [ -e go ]; do sleep 0.1; done; echo done"
FIRST_TIME_ONLY = f'[ "$SLURM_ACTION_ATTEMPT" = 1 ] || exit 0; {PLAYS_DEAD}'


def node_of(call):
    return call.wait_for("working on").out.split()[2]


@with_and_without_accounting
def test_the_time_limit_is_never_green(step, cluster):
    call = step.begin(PLAYS_DEAD, time="10m").wait_for("working")
    cluster("scontrol", "update", f"job={call.job_id}", "EndTime=now+1")
    assert call.finish().verdict == ("timeout", 124)
    assert [(attempt["state"], attempt["exit_code"]) for attempt in call.attempts] == [("TIMEOUT", 0)]


@with_and_without_accounting
def test_scancel_is_never_green(step, cluster):
    call = step.begin(PLAYS_DEAD).wait_for("working")
    cluster("scancel", call.job_id)
    assert call.finish().verdict == ("cancelled", 130)
    assert call.verdicts == ["cancelled"]


def test_a_signal_that_slurm_calls_completed_is_never_green(step, cluster):
    call = step.begin(PLAYS_DEAD).wait_for("working")
    cluster("scancel", "--batch", "--signal=TERM", call.job_id)
    assert call.finish().verdict == ("cancelled", 130)


@with_accounting_as_a_long_case
@pytest.mark.parametrize("budget, verdicts, code", [(1, ["preempted", "success"], 0), (0, ["preempted"], 75)])
def test_preemption_has_its_own_budget(step, cluster, budget, verdicts, code):
    call = step.begin(FIRST_TIME_ONLY, retries=0, preempt_retries=budget)
    cluster.occupy(node_of(call), partition="urgent")
    assert (call.finish().verdicts, call.code) == (verdicts, code)


@with_and_without_accounting
def test_a_node_going_down_is_retried_elsewhere(step, cluster):
    call = step.begin(FIRST_TIME_ONLY)
    cluster.set_node(node := node_of(call), "down")
    assert call.finish().verdicts == ["node-fault", "success"]
    assert (call.attempts[0]["nodes"], call.attempts[0]["superseded"]) == ([node], True)
    assert f"node-fault: Slurm reported NODE_FAIL on {node}. Retry 1 of 2" in call.err
    assert "working on" in (call.evidence / "attempt-1/slurm.log").read_text()
    said = "".join(
        (call.evidence / "attempt-1" / name).read_text() for name in ("slurm.log", "slurm-account.txt")
    )
    assert "NODE_FAIL" in said or "DUE TO NODE FAILURE" in said


def test_a_job_that_is_cut_off_from_the_controller_ends_before_its_retry(step, cluster):
    work = "flock -n -E 9 lock bash -c 'echo working on $SLURMD_NODENAME; sleep $((SLURM_ACTION_ATTEMPT == 1 ? 300 : 0))'"
    call = step.begin(work)
    cluster.stop(node := node_of(call))  # the job runs on, and nothing can signal it
    cluster.set_node(node, "down")
    assert call.finish().verdicts == ["node-fault", "success"]


@with_accounting_as_a_long_case
def test_a_failed_prolog_is_a_node_fault(step, cluster):
    (cluster.switches / "prolog-fails-n1").touch()
    call = step.run("echo ran >>ran", exclude="n[3-4]")
    assert (call.verdicts, call.attempts[0]["nodes"]) == (["node-fault", "success"], ["n1"])
    assert step.lines("ran") == ["ran"]


@with_accounting_as_a_long_case
def test_roots_scancel_during_the_prolog_passes_for_a_failed_launch_and_blames_nobody(step, cluster):
    (cluster.switches / "prolog-hangs").touch()
    call = step.begin("true")
    until(lambda: cluster.state(call.job_id) == "RUNNING")
    cluster("scancel", call.job_id)
    cluster("sleep", "1")
    (cluster.switches / "prolog-hangs").unlink()
    assert (call.finish().verdicts, step.quarantined()) == (["node-fault", "success"], [])


def test_a_batch_signal_reaches_the_script_and_spares_its_workers(step, cluster):
    text = "trap 'echo warned; touch go' USR1; (until [ -e go ]; do sleep 0.1; done; echo spared) & echo working; wait || wait"
    call = step.begin(text).wait_for("working")
    cluster("scancel", "--batch", "--signal=USR1", call.job_id)
    assert call.finish().out == "working\nwarned\nspared\n"


def test_a_forced_requeue_starts_a_fresh_attempt(step, cluster):
    call = step.begin(FIRST_TIME_ONLY).wait_for("working")
    first = call.job_id
    cluster("scontrol", "update", f"job={first}", "Requeue=1")
    cluster("scontrol", "requeue", first)
    assert call.finish().verdicts == ["preempted", "success"]
    cluster.await_empty()


@with_accounting_as_a_long_case
def test_cancelled_while_queued(step, cluster):
    call = step.begin("touch ran", sbatch_args="--hold")
    cluster("scancel", call.job_id)
    assert call.finish().verdict == ("cancelled", 130)
    assert call.attempts[0]["exit_code"] is None


@with_accounting_as_a_long_case
def test_a_time_above_the_limit_is_rejected(step, cluster):
    call = step.run("true", time="3h")
    assert call.verdict == ("rejected", 64)
    assert "its time is above the partition's limit" in call.reason
    assert cluster.state(call.job_id) == "CANCELLED"


@with_accounting_as_a_long_case
def test_with_the_reply_to_sbatch_lost_the_work_runs_once(step, cluster):
    sbatch = step.shim("sbatch")
    with cluster.stalled():
        call = step.begin("echo ran >>ran").wait_for("the job may exist")
    assert call.finish().verdict == ("success", 0)
    assert (step.lines("ran"), len(sbatch())) == (["ran"], 1)


def test_no_id_and_no_job_is_retried_as_infrastructure(step):
    step.shim("sbatch", '[ "$call" != 1 ] || { echo null; exit 0; }')
    call = step.run("echo ran >>ran")
    assert (call.verdicts, step.lines("ran")) == (["infrastructure", "success"], ["ran"])
    assert call.attempts[0]["job_id"] == ""


def test_a_refused_submission_is_not_taken_for_the_lost_one(step):
    """Slurm keeps a FAILED row, under the same name, for the request that it refused."""
    step.cli("nodes", "add", "n[1-3]", reason="test")
    step.shim("sbatch", '[ "$call" != 2 ] || exit 0')
    call = step.run("true", nodes=2)
    assert [(each["verdict"], bool(each["job_id"])) for each in call.attempts] == [
        ("infrastructure", False),
        ("success", True),
    ]


def test_of_two_twins_only_one_works(step, cluster):
    step.shim("sbatch", '"$real" "$@" >/dev/null; until [ -e ran ]; do sleep 0.1; done')
    call = step.run("echo $SLURM_JOB_ID >>ran; sleep 3; exit 3")
    assert (call.verdict, step.lines("ran")) == (("failure", 3), [call.job_id])
    cluster.await_empty()


@with_accounting_as_a_long_case
def test_the_controller_down_at_submission(step, cluster):
    cluster.stop("slurmctld")
    call = step.begin("echo ran >>ran").wait_for("Slurm takes no job now")
    cluster.start("slurmctld")
    assert (call.finish().verdicts, step.lines("ran")) == (["success"], ["ran"])


def test_the_controller_down_for_too_long(step, cluster):
    cluster.stop("slurmctld")
    call = step.run("true", scheduler_timeout="2s", retries=0)
    assert (call.verdict, "connect failure" in call.reason) == (("infrastructure", 75), True)


@with_and_without_accounting
def test_the_controller_restarts_mid_job_while_the_log_streams(step, cluster):
    call = step.begin("for i in $(seq 9999); do echo $i; sleep 0.1; [ ! -e go ] || exit 3; done").wait_for(
        "\n5\n"
    )
    cluster.stop("slurmctld")
    seen = len(call.wait_for("Slurm gave no usable answer").out)
    until(lambda: len(call.out) > seen + 20)
    cluster.start("slurmctld")
    step.write("go", "")
    assert call.finish().verdict == ("failure", 3)
    assert call.out.split() == [str(number + 1) for number in range(len(call.out.split()))]


def test_a_controller_that_is_away_as_the_job_ends_gives_the_verdict_once_it_is_back(step, cluster):
    """tests/unit/test_loop.py shows on the fake clock that the verdict comes within 10 s of the return."""
    call = step.begin(UNTIL_TOLD).wait_for("working")
    cluster.stop("slurmctld")
    step.write("go", "")
    call.wait_for("done\n").wait_for("Slurm gave no usable answer")
    cluster.start("slurmctld")
    assert call.finish().verdicts == ["success"]
    assert (call.outputs["state"], "its own record decides" in call.err) == ("COMPLETED", False)


@with_accounting
def test_accounting_down(step, cluster):
    cluster.stop("slurmdbd")
    calls = [step.begin("true"), step.begin("exit 205")]
    assert [call.finish().verdict for call in calls] == [("success", 0), ("failure", 205)]


@with_accounting
def test_a_slow_epilog_does_not_hold_the_verdict_back(step, cluster):
    (cluster.switches / "epilog-hangs").touch()
    call = step.run("exit 205")
    assert (call.verdict, call.outputs["state"]) == (("failure", 205), "FAILED")
    assert cluster.state(call.job_id) == "COMPLETING"


def test_a_query_that_hangs_is_killed_while_the_log_streams(step):
    step.shim("squeue", '[ "$call" != 1 ] || { sleep 600 & echo $! >"$HOME/hung"; wait; }')
    call = step.begin('until [ -s "$HOME/hung" ]; do sleep 0.1; done; echo streamed; exit 3')
    call.wait_for("streamed")
    hung = int((step.folder / "home/hung").read_text())
    assert is_alive(hung)
    assert call.finish().verdict == ("failure", 3)
    assert "(no answer in time)" in call.err
    assert not is_alive(hung)


def test_a_forgotten_job_is_judged_by_its_clean_record(step):
    step.shim("squeue", 'echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1')
    call = step.run("sleep 3")
    assert (call.verdict, "its own record decides" in call.err) == (("success", 0), True)


def test_a_killed_python_is_attached_again_with_no_line_lost(step):
    call = step.begin(
        f"{NAP}; for i in $(seq 300); do echo $i; nap 0.025; done; [ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77"
    )
    for line in ("\n50\n", "\n200\n"):
        os.kill(call.wait_for(line).python(), signal.SIGKILL)
    assert call.finish().verdicts == ["node-fault", "success"]
    assert call.out.split() == [str(number) for number in range(1, 301)] * 2


def test_killed_around_sbatch_the_job_is_found_again(step):
    sbatch = step.shim("sbatch", '"$real" "$@"; kill -KILL $PPID; exit')
    call = step.run("echo ran >>ran")
    assert (call.verdicts, step.lines("ran"), len(sbatch())) == (["success"], ["ran"], 1)


@pytest.mark.parametrize(
    "resume, verdicts", [([], ["node-fault"]), (["--resume"], ["node-fault", "success"])]
)
def test_the_runner_killed_then_attached(step, resume, verdicts):
    first = step.begin(f"{UNTIL_TOLD}; [ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77").wait_for("working")
    first.kill_for_good()
    step.write("go", "")
    second = step.cli("attach", first.job_dir, *resume)
    assert (first.verdicts, second.outputs["verdict"]) == (verdicts, verdicts[-1])
    assert "done" in second.out
    assert first.evidence.exists() == bool(resume)


def test_a_cancel_as_the_runner_resumes_still_gives_the_log_and_the_evidence(step):
    first = step.begin(f"{UNTIL_TOLD}; sleep 300").wait_for("working")
    until(lambda: (first.job_dir / "shown").read_text().split()[-1].strip("0"), "the position in the log")
    first.kill_for_good()
    step.write("go", "")
    until(lambda: "done" in (first.job_dir / "attempt-1/log").read_text(), "the line that nobody shows")
    second = step.cancel_while_resuming(first.job_dir)
    assert second.verdict == ("cancelled", 130)
    assert second.out.splitlines()[0] == "done"
    assert json.loads((second.evidence / "result.json").read_text())["attempts"][0]["job_id"] == first.job_id
    assert "done" in (second.evidence / "attempt-1/slurm.log").read_text()


def test_a_second_process_only_watches(step):
    first = step.begin(f"{UNTIL_TOLD}; [ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77").wait_for("working")
    second = step.start("attach", first.job_dir, "--resume").wait_for("only watches")
    assert step.run("true", job_dir=first.job_dir).verdict == ("rejected", 64)
    step.write("go", "")
    assert first.finish().verdict == second.finish().verdict == ("success", 0)
    assert step.lines("ran") == ["ran", "ran"]


def test_with_the_runner_killed_for_good_the_job_ends_itself(step, cluster):
    call = step.begin("trap '' TERM; echo working; sleep 6; echo alive; sleep 300", orphan_timeout="4s")
    call.wait_for("alive").kill_for_good()
    cluster.await_empty()
    assert step.cli("attach", call.job_dir).verdict == ("infrastructure", 75)


def test_a_job_whose_folder_is_removed_ends_itself(step, cluster):
    call = step.begin("echo working; sleep 300", scheduler_timeout="4s").wait_for("working")
    call.kill_for_good()
    cluster("rm", "-r", call.job_dir)
    cluster.await_empty()


@pytest.mark.parametrize("runner_lives", [True, False])
def test_the_cancel_command(step, cluster, runner_lives):
    call = step.begin("echo working; sleep 300").wait_for("working")
    if not runner_lives:
        call.kill_for_good()
    assert [step.cli("cancel", call.job_dir).code for _ in range(2)] == [0, 0]
    assert (call.result["verdict"], call.verdicts) == ("cancelled", ["cancelled"])
    cluster.await_empty()


def test_the_cancel_command_needs_no_library_and_no_index(step, cluster):
    step.write(".github/slurm.yml", "defaults: {name: needs-yaml}")
    call = step.begin("echo working; sleep 300").wait_for("working")
    call.kill_for_good()
    bare = step.folder / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    cold = {"SLURM_ACTION_PYTHON": bare / "bin/python", "PIP_NO_INDEX": "1"}
    assert step.cli("cancel", call.job_dir, env=cold).code == 0
    cluster.await_empty()


@pytest.mark.parametrize("runner_lives", [True, False])
def test_with_no_writable_folder_cancel_ends_the_job_and_promises_no_more(step, cluster, runner_lives):
    call = step.begin("echo working; sleep 300").wait_for("working")
    if not runner_lives:
        call.kill_for_good()
    read_only = ("unshare", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', call.job_dir)
    done = step.cli("cancel", call.job_dir, program=(*read_only, LAUNCHER))
    assert (done.code, f"Cannot write to {call.job_dir}" in done.err) == (75, True)
    cluster.await_empty()


def test_cancelling_an_old_folder_spares_a_job_that_has_its_id_now(step, cluster):
    call = step.begin("true", sbatch_args="--hold").wait_for("Submitted")
    call.kill_for_good()
    stranger, progress = cluster.occupy("n4"), call.job_dir / "progress.json"
    progress.write_text(progress.read_text().replace(f'"job_id": "{call.job_id}"', f'"job_id": "{stranger}"'))
    step.cli("cancel", call.job_dir)
    assert cluster.alive() == [stranger]


def test_cancelling_needs_no_controller(step, cluster):
    call = step.begin("trap 'touch ended' TERM; echo working; sleep 300 & wait").wait_for("working")
    with cluster.stalled():
        call.process.terminate()
        assert call.finish().verdict == ("cancelled", 130)
        until(lambda: (step.workspace / "ended").exists())
