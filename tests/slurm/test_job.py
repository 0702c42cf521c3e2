"""An ordinary job on real Slurm."""

import json
import os
import signal

import pytest

from tests.support.marks import with_accounting_as_a_long_case, with_and_without_accounting
from tests.support.step import until


@with_accounting_as_a_long_case
def test_exit_codes_come_out_unchanged(step):
    calls = {
        code: step.begin(f"exit {code}", retries=0, on_outage="ignore")
        for code in (0, 1, 3, 77, 78, 128, 143, 205, 255)
    }
    for code, call in calls.items():
        verdict = {0: "success", 77: "node-fault", 78: "outage"}.get(code, "failure")
        assert call.finish().verdict == (verdict, code)
        assert call.outputs["exit-code"] == str(code)
        assert [attempt["exit_code"] for attempt in call.attempts] == [code]


def test_result_and_outputs_describe_the_job(step):
    call = step.run("echo $SLURM_JOB_ID $SLURM_JOB_NAME", nodes=2, exclude="n[1-2]", name="my tests")
    job_id, name = call.out.split()
    assert name.startswith("my-tests-")
    (attempt,) = call.attempts
    assert call.result == {
        "version": 1,
        "verdict": "success",
        "exit_code": 0,
        "reason": "The job passed.",
        "attempts": [attempt],
    }
    assert attempt.pop("queue_seconds") >= 0
    assert attempt.pop("run_seconds") >= 0
    assert "cpus" in attempt.pop("usage")
    assert attempt == {
        "number": 1,
        "job_id": job_id,
        "state": "COMPLETED",
        "nodes": ["n3", "n4"],
        "partition": "ci",
        "exit_code": 0,
        "verdict": "success",
        "reason": "The job passed.",
        "superseded": False,
    }
    assert [call.outputs[key] for key in ("job-id", "state", "nodes", "attempts")] == [
        job_id,
        "COMPLETED",
        "n3,n4",
        "1",
    ]
    assert call.job_dir.stat().st_mode & 0o777 == 0o700


@with_accounting_as_a_long_case
@pytest.mark.parametrize(
    "head",
    [b"#!/bin/bash\n", b"#!/usr/bin/env bash\r\n", b"\xef\xbb\xbf#!/bin/sh\r\n", b""],
    ids=["plain", "crlf", "bom", "bare"],
)
def test_a_scripts_lines_count_and_options_win(step, head):
    body = b"""#SBATCH -N 2 --time=7  # two nodes
#SBATCH --comment="it's a \\"test\\" #1" -J mine -o mine.out --requeue
#SBATCH --mem-per-cpu=10
squeue -h -j $SLURM_JOB_ID -o '%D %l %m %k'
#SBATCH --time=9
"""
    step.write("job.sh", head + (body.replace(b"\n", b"\r\n") if b"\r" in head else body))
    call = step.cli("run", script="job.sh", time="5m", mem="50M")
    assert call.out == '2 5:00 50M it\'s a "test" #1\n'
    assert "Replaced" not in call.err
    assert sorted(os.listdir(step.workspace)) == ["job.sh", "mine.out"]


def test_site_variables_keep_their_rank(step):
    step.write("job.sh", "#SBATCH -t 7\nsqueue -h -j $SLURM_JOB_ID -o '%l %P'")
    step.write(".github/slurm.yml", "defaults: {time: 3, partition: urgent}")
    site = {"SBATCH_TIMELIMIT": "9", "SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "1-3", "SBATCH_ERROR": "x"}
    assert step.cli("run", script="job.sh").out == "7:00 urgent\n"
    assert step.cli("run", script="job.sh", env=site).out == "9:00 urgent\n"
    assert step.cli("run", script="job.sh", env=site, time="11").out == "11:00 urgent\n"


def test_a_scripts_chdir_and_export_hold(step):
    step.write(
        "sub/job.sh", '#SBATCH -D deeper --export=OTHER\necho "$PWD ${MINE-unset} $SLURM_ACTION_ATTEMPT"'
    )
    step.write("sub/deeper/keep", "")
    call = step.cli("run", script="job.sh", working_directory="sub", env={"MINE": "1", "OTHER": "2"})
    assert call.out == f"{step.workspace}/sub/deeper unset 1\n"


@with_and_without_accounting
@pytest.mark.parametrize("name", ["a b %j 'c' \"d\" é $HOME `e`", "back\\slash %j"])
def test_odd_paths_work(step, name):
    step.write(f"{name}/{name}.sh", "pwd")
    call = step.cli(
        "run", script=f"{name}.sh", working_directory=name, job_dir=step.folder / name, preflight="true"
    )
    assert (call.code, call.out) == (0, f"{step.workspace / name}\n")


def test_the_environment_arrives_less_what_must_not(step):
    withheld = {
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "t",
        "RUNNER_TRACKING_ID": "r",
        "_SLURM_ACTION_INPUT_QOS": "",
    }
    allocation = {"SLURM_JOB_ID": "99999", "SLURM_NTASKS": "64", "SLURM_MEM_PER_CPU": "999999"}
    call = step.run("srun env -0", env={"MINE": "two\nlines", "LANG": None, **withheld, **allocation})
    env = dict(entry.split("=", 1) for entry in call.out.split("\0") if entry)
    assert env["MINE"] == "two\nlines"
    assert env["SLURM_NTASKS"] == "1"
    assert not [
        name for name in env if name in (*withheld, "LC_CTYPE") or name.startswith(("_SLURM_A", "sa_"))
    ]


def test_the_job_folder_never_holds_the_environment(step):
    call = step.run("true", env={"MINE": "a-value-of-mine"})
    assert not [
        path for path in call.job_dir.rglob("*") if path.is_file() and b"of-mine" in path.read_bytes()
    ]


@with_accounting_as_a_long_case
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_the_job(step, cluster, number):
    call = step.begin("echo working; sleep 300").wait_for("working")
    call.process.send_signal(number)
    assert call.finish().verdict == ("cancelled", 130)
    assert cluster.state(call.job_id) in ("CANCELLED", "COMPLETING")
    assert "attempt-1/slurm.log" in call.kept()


def test_acts_way_of_cancelling_ends_the_job(step, cluster):
    call = step.begin("echo working; sleep 300").wait_for("working")
    python = call.python()
    call.process.kill()
    os.kill(python, signal.SIGHUP)
    until(lambda: (call.job_dir / "result.json").exists())
    assert call.result["verdict"] == "cancelled"
    cluster.await_empty()


def test_the_users_variables_cannot_bend_a_query_or_a_cancel(step, cluster):
    bent = {
        "SQUEUE_STATES": "PD",
        "SQUEUE_PARTITION": "urgent",
        "SCANCEL_STATE": "PENDING",
        "SQUEUE_FORMAT": "%i",
    }
    assert step.run("true", env=bent).outputs["state"] == "COMPLETED"
    call = step.begin("echo working; sleep 300", env=bent).wait_for("working")
    call.process.terminate()
    assert cluster.state(call.finish().job_id) in ("CANCELLED", "COMPLETING")


def test_a_queued_job_says_why_and_times_out(step, cluster):
    cluster.occupy("n1")
    call = step.run("touch ran", sbatch_args="-w n1", queue_timeout="12s")
    assert call.verdict == ("queue-timeout", 75)
    assert "waits for nodes to become free (Resources)" in call.reason
    assert cluster.state(call.job_id) == "CANCELLED"


@with_and_without_accounting
@pytest.mark.parametrize(
    "words, message",
    [
        (["--partition", "nope", "--run", "true"], "invalid partition specified: nope"),
        (["--partiton", "ci", "--run", "true"], "Did you mean '--partition'?"),
        (["--sbatch-args", "--bogus", "--run", "true"], "unrecognized option '--bogus'"),
        (["--queue-timeout", "soon", "--run", "true"], "such as 30s"),
        ([], "There is no command"),
    ],
)
def test_bad_input_is_rejected_in_one_message(step, words, message):
    call = step.cli("run", *words, job_dir=step.folder / "job", env={"GITHUB_ACTIONS": "true"})
    assert call.verdict == ("rejected", 64)
    (error,) = [line for line in call.out.splitlines() if line.startswith("::error")]
    assert message in error
    assert json.loads((step.folder / "job/result.json").read_text())["verdict"] == "rejected"


@with_and_without_accounting
def test_a_job_folder_that_the_nodes_cannot_see_is_rejected(step):
    # sbatch gets the paths as they would be on a node that lacks this filesystem.
    step.shim(
        "sbatch",
        'sed "s|/private/|/elsewhere/|" "${@: -1}" >"$TMPDIR/copy.sh"\nset -- "${@:1:$#-1}" "$TMPDIR/copy.sh"\nset -- "${@/\\/private\\//\\/elsewhere\\/}"',
    )
    call = step.run("true", job_dir=step.folder / "private/job")
    assert call.verdict == ("rejected", 64)
    assert call.verdicts == ["node-fault", "rejected"]
    assert f"see its folder {step.folder}/private/job" in call.reason
    assert step.quarantined() == []


def test_a_working_directory_that_the_nodes_cannot_see_is_rejected(step):
    call = step.run("touch ran", sbatch_args="--chdir=/no/such/folder")
    assert call.verdict == ("rejected", 64)
    assert "could not see the working directory /no/such/folder" in call.reason


def test_doctor_queues_nothing_unless_asked(step, cluster):
    sbatch = step.shim("sbatch")
    checks = json.loads(step.cli("doctor", "--json").out)["checks"]
    names = ("slurm", "controller", "accounting", "request", "profile", "state", "locks")
    assert {check["name"]: check["status"] for check in checks} == dict.fromkeys(names, "ok")
    assert all("--test-only" in call or call == "--version" for call in sbatch())
    proof = step.cli("doctor", "--submit")
    assert (proof.code, "sees the working directory" in proof.out) == (0, True)
    assert os.listdir(step.workspace) == []


def test_doctor_fails_with_a_fix(step, cluster):
    call = step.cli("doctor", partition="nope")
    assert (call.code, "invalid partition" in call.out, "Fix: Correct the Slurm options" in call.out) == (
        1,
        True,
        True,
    )
    assert [step.cli("doctor", time=time).code for time in ("2h", "121", "1-0")] == [0, 1, 1]
    cluster.stop("slurmctld")
    assert "fail controller" in step.cli("doctor").out


def test_the_partition_comes_out_and_the_comment_leads_to_the_run(step):
    env = {"GITHUB_SERVER_URL": "https://example.org", "GITHUB_REPOSITORY": "org/code", "GITHUB_RUN_ID": "7"}
    show = 'squeue -h -j "$SLURM_JOB_ID" -o %k'
    call = step.run(show, partition="urgent", env=env)
    assert call.out == "https://example.org/org/code/actions/runs/7\n"
    assert call.outputs["partition"] == call.attempts[0]["partition"] == "urgent"
    step.write("job.sh", f"#!/bin/bash\n#SBATCH --comment=mine\n{show}")
    assert step.cli("run", script="job.sh", env=env).out == "mine\n"


def test_no_secret_of_any_export_reaches_the_evidence(step):
    exports = """--export=ALL,API_TOKEN=hunter2hunter2 "--export=ALL,DB_PASSWORD='ab,swordfish99'" """
    call = step.run("true", sbatch_args=exports)
    kept = (call.evidence / "attempt-1/sbatch.txt").read_text()
    assert ("DB_PASSWORD" in kept, "hunter2" in kept, "swordfish" in kept) == (True, False, False)
