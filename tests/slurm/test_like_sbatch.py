"""A batch script does under the action what it does under sbatch, or is told of the difference.

The scripts are in tests/support/batch_scripts.py. docs/migrating.md lists the differences asserted here.
"""

import os
import socket
import time

import pytest

from tests.support.batch_scripts import TOPICS, WARNINGS
from tests.support.both_ways import Script, notices, run_both_ways
from tests.support.cluster import Cluster
from tests.support.marks import long_case
from tests.support.step import until


@pytest.fixture(scope="session")
def long_ids(tmp_path_factory):
    """Its job ids are long, so that nothing else in a script's output looks like one."""
    sandbox = Cluster(tmp_path_factory.mktemp("cluster"), accounting=False, conf="FirstJobId=7654001")
    yield sandbox
    sandbox.close()


@pytest.fixture
def cluster(long_ids):
    return long_ids


def differences(script, plain, action):
    """What the two runs disagree on. sbatch's default file is compared as the output."""
    assert script.shows in "".join(plain.files.values())
    names = {name for name in (*plain.files, *action.files) if os.path.basename(name) != "slurm-ID.out"}
    pairs = {name: (plain.files.get(name), action.files.get(name)) for name in names | set(action.files)}
    pairs.update({"exit code": (plain.code, action.code), "output": (plain.output, action.output)})
    return {what: {"sbatch": one, "action": other} for what, (one, other) in pairs.items() if one != other}


LONG_TOPICS = ("signals", "processes", "names", "environment", "steps")


@pytest.mark.parametrize("topic", [long_case(topic) if topic in LONG_TOPICS else topic for topic in TOPICS])
def test_a_script_does_what_it_does_under_sbatch(cluster, tmp_path, topic):
    scripts = TOPICS[topic]
    runs = run_both_ways(scripts, tmp_path, cluster)
    found = {name: differences(scripts[name], run.plain, run.action) for name, run in runs.items()}
    assert {name: each for name, each in found.items() if each} == {}
    assert {name: notices(run.call) for name, run in runs.items() if notices(run.call)} == {}


@pytest.mark.long
def test_a_warning_reaches_its_target_and_the_verdict_is_timeout(cluster, tmp_path):
    """Slurm sends warnings only every 30 s."""
    for name, (plain, action, call) in run_both_ways(WARNINGS, tmp_path, cluster).items():
        assert differences(WARNINGS[name], plain, action) == {"exit code": {"sbatch": 0, "action": 124}}
        assert "was warned of its time limit" in call.reason


def test_the_comparison_waits_for_a_job_that_slurm_is_signalling(step, cluster):
    """Slurm sends CONT before a warning, and calls the job SIGNALING until its node has answered."""
    path = step.write("job.sh", "#!/bin/sh\nsrun sh -c 'echo >ready; until [ -e go ]; do sleep 0.1; done'")
    job_id = cluster("sbatch", "--parsable", "-w", "n1", f"--chdir={step.workspace}", path)
    until((step.workspace / "ready").exists, "the job's step")
    with cluster.stalled("n1"):
        cluster("scancel", "--signal=CONT", job_id)
        assert cluster.state(job_id) == "SIGNALING"
        assert not cluster.has_ended(job_id)
    step.write("go", "")
    until(lambda: cluster.has_ended(job_id), "the job's end")


def compare(script, folder, cluster):
    (run,) = run_both_ways({"script": script}, folder, cluster).values()
    return differences(script, run.plain, run.action), run.call


def test_a_script_that_greps_its_own_output_file_fails(step):
    step.write("job.sh", TOPICS["files"]["greps-its-output"].text)
    call = step.cli("run", script="job.sh")
    assert call.verdict == ("failure", 1)
    assert step.lines(f"run-{call.job_id}.log") == ["1 test FAILED"]


def test_the_default_output_file_is_written_only_for_a_script_that_names_it(step):
    step.write("job.sh", "echo quiet")
    step.cli("run", script="job.sh")
    assert os.listdir(step.workspace) == ["job.sh"]
    step.write("job.sh", "echo kept; test -s slurm-$SLURM_JOB_ID.out")
    call = step.cli("run", script="job.sh")
    assert step.lines(f"slurm-{call.job_id}.out") == ["kept"]


@pytest.mark.parametrize("name", ["/dev/null", "none"])
def test_output_that_sbatch_discards_is_in_the_log_and_in_no_file(cluster, tmp_path, name):
    found, _ = compare(Script(f"#SBATCH -o {name}\necho shown", "", logs=()), tmp_path, cluster)
    assert found == {"output": {"sbatch": "", "action": "shown\n"}}


@pytest.mark.parametrize(
    "body, plain, action",
    [
        pytest.param("stat -L -c %F /dev/stderr | cut -d' ' -f1", "regular", "fifo", id="output"),
        pytest.param("ps -o comm= -p $PPID", "slurmstepd", "bash", id="parent"),
        pytest.param(
            "scontrol write batch_script $SLURM_JOB_ID - | cmp -s - ci/job.sh && echo mine || echo another",
            "mine",
            "another",
            id="stored script",
        ),
    ],
)
def test_where_the_wrapper_shows(cluster, tmp_path, body, plain, action):
    found, _ = compare(Script(body, plain), tmp_path, cluster)
    assert found == {"output": {"sbatch": f"{plain}\n", "action": f"{action}\n"}}


def test_the_wrappers_shells_read_bash_env_too(cluster, tmp_path):
    counter = {"count.sh": '[ -z "$SLURM_JOB_ID" ] || export READS=$((READS + 1))'}
    script = Script("echo $READS", "1", env={"BASH_ENV": "count.sh"}, files=counter)
    found, _ = compare(script, tmp_path, cluster)
    assert found == {"output": {"sbatch": "1\n", "action": "3\n"}}


def test_percent_n_in_a_file_name_is_the_short_host_name(step):
    """So it is under sbatch up to 24.11. 26.05 takes the node's name in Slurm."""
    step.write("job.sh", "#!/bin/sh\n#SBATCH -o on-%N\necho here")
    step.cli("run", script="job.sh")
    assert step.lines(f"on-{socket.gethostname().partition('.')[0]}") == ["here"]


def test_a_missing_folder_for_the_output_is_made(step):
    step.write("job.sh", "#!/bin/sh\n#SBATCH -o logs/out\necho kept")
    assert step.cli("run", script="job.sh").verdict == ("success", 0)
    assert step.lines("logs/out") == ["kept"]


def test_a_signal_to_the_script_is_never_green(cluster, tmp_path):
    body = "trap 'echo saved; kill $!; exit 0' USR1; sleep 30 & touch ready; wait"
    found, call = compare(Script(body, "saved", scancel=("--batch", "--signal=USR1")), tmp_path, cluster)
    assert found == {"exit code": {"sbatch": 0, "action": 130}}
    assert "was sent SIGUSR1" in call.reason


def test_a_script_finds_its_own_path_through_a_link(cluster, tmp_path):
    body = """
        path=$(scontrol show job $SLURM_JOB_ID | sed -n 's/^ *Command=//p')
        realpath "$path"; source "$(dirname "$path")/helper.sh"
        dirname "$path" >folder"""
    script = Script(body, "TOP/workspace/ci/job.sh\nhelped", files={"ci/helper.sh": "echo helped"})
    found, call = compare(script, tmp_path, cluster)
    assert list(found) == ["folder"]
    (notice,) = notices(call)
    assert "symbolic link" in notice


def test_a_script_that_asks_slurm_for_its_output_file_is_told_of_the_log(cluster, tmp_path):
    body = "#SBATCH -o out\nscontrol show job $SLURM_JOB_ID | sed -n 's/^ *StdOut=//p' >named"
    found, call = compare(Script(body, "TOP/workspace/out", logs=("out",)), tmp_path, cluster)
    assert list(found) == ["named"]
    assert found["named"]["action"].endswith("/attempt-1/log\n")
    (notice,) = notices(call)
    assert "StdOut" in notice


def test_singleton_jobs_of_one_name_take_turns_with_plain_sbatch(step, cluster):
    body = """
        #SBATCH -J deploy --dependency=singleton
        echo "begin $1" >>turns; until [ -e go ]; do sleep 0.1; done; sleep 0.3; echo "end $1" >>turns"""
    path = step.write("job.sh", Script(body, "").text)
    cluster("sbatch", f"--chdir={step.workspace}", path, "plain")
    calls = [step.start("run", script="job.sh", script_args=name).wait_for("Submitted") for name in "ab"]
    until(lambda: step.lines("turns"), "the first job")
    step.write("go", "")
    assert [call.finish().verdict for call in calls] == [("success", 0)] * 2
    assert step.lines("turns") == ["begin plain", "end plain", "begin a", "end a", "begin b", "end b"]


def test_a_script_that_requeues_itself_runs_again_with_a_new_id(step, cluster):
    body = """
        #SBATCH --requeue
        echo "${SLURM_RESTART_COUNT:-0} $SLURM_JOB_ID" >>"$1"
        [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 30; }"""
    path = step.write("job.sh", Script(body, "").text)
    job_id = cluster("sbatch", "--parsable", f"--chdir={step.workspace}", path, "plain")
    call = step.start("run", script="job.sh", script_args="action")
    until(lambda: step.lines("plain") and cluster.state(job_id) == "PENDING", "the requeue")
    time.sleep(2)  # A node refuses a job that comes back within the second in which it was ended.
    cluster("scontrol", "update", f"job={job_id}", "StartTime=now")  # Slurm would wait 2 minutes
    until(lambda: cluster.state(job_id) == "COMPLETED", "the second run")
    assert step.lines("plain") == [f"0 {job_id}", f"1 {job_id}"]

    assert call.finish().verdicts == ["preempted", "success"]
    first, second = (attempt["job_id"] for attempt in call.attempts)
    assert first != second
    assert step.lines("action") == [f"0 {first}", f"1 {second}"]
    assert "a new job with another id" in call.err


def test_work_that_finishes_in_a_preemptions_grace_time_counts_as_preempted(step, cluster):
    cluster.add_partition("graceful", "GraceTime=60", "PriorityTier=1", "PreemptMode=CANCEL")
    call = step.begin(
        "echo working; until [ -e go ]; do sleep 0.1; done; echo finished",
        partition="graceful",
        sbatch_args="-w n4",
        preempt_retries=0,
    ).wait_for("working")
    cluster.occupy("n4", seconds=0, partition="urgent")
    until(lambda: "PreemptTime=2" in cluster("scontrol", "show", "job", call.job_id), "the preemption")
    step.write("go", "")
    assert call.finish().verdict == ("preempted", 75)
    assert call.out == "working\nfinished\n"
    assert "within its grace time" in call.reason or cluster.state(call.job_id) == "PREEMPTED"  # as on 26.05


def test_a_backslash_in_the_job_folder_loses_only_slurms_own_lines(step, cluster):
    call = step.begin("echo out; echo err >&2; exec sleep 60", job_dir=step.folder / "back\\slash")
    call.wait_for("err\n")
    cluster("scancel", call.job_id)
    assert call.finish().verdict == ("cancelled", 130)
    assert call.out == "out\nerr\n"
    assert (call.evidence / "attempt-1/slurm.log").read_text() == "out\nerr\n"
    (notice,) = notices(call)
    assert "backslash" in notice


def test_a_login_shell_keeps_the_steps_path(step):
    """Debian's /etc/profile replaces PATH. What the user's profile adds comes first."""
    (step.env["HOME"] / ".bash_profile").write_text("PATH=/from/profile:$PATH")
    call = step.run("echo $PATH", login_shell="true")
    assert call.out.startswith("/from/profile:")
    assert f":{step.env['PATH']}:" in f"{call.out.strip()}:"
