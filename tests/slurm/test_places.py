"""keep-place, on Slurm with accounting and backfill."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.marks import long_case, with_accounting, with_slurm_conf
from tests.support.queue import BY_AGE, Pushes, as_the_workflows, check_takeover
from tests.support.step import LAUNCHER, ROOT, until
from tests.support.stoppable import StoppableFolder
from tests.support.user import USER

pytestmark = with_accounting


def test_a_second_push_runs_before_a_rival_that_came_between_the_pushes(step, cluster):
    check_takeover(step, cluster)
    totals = json.loads(step.cli("report", "--format=json", "--by=repository").out)
    assert (totals["saved"]["keep-place"]["attempts"], totals["given_up"]["waits"]) == (1, 1)
    assert [(each["name"], each["attempts"]) for each in totals["groups"]] == [("org/code", 2)]


@pytest.mark.long
@with_slurm_conf(*BY_AGE)
def test_so_it_does_for_an_ordinary_user_where_age_decides(user_step, cluster):
    blocker, whole = cluster.occupy("n[1-4]"), {"nodes": 4, "exclusive": "true", "keep_place": "10m"}
    first = user_step.run("echo old", queue_timeout="3s", **whole)
    rival = cluster.occupy("n[1-4]")
    second = user_step.begin("echo new", **whole).wait_for(f"Took over job {first.job_id} ")
    cluster("scancel", blocker)
    assert (first.verdict[0], second.finish().out, cluster.has_ended(rival)) == (
        "queue-timeout",
        "new\n",
        False,
    )


@pytest.mark.parametrize("script", ["", long_case("#!/bin/sh\n#SBATCH --job-name=mine\necho {}")])
def test_a_rerun_takes_over_a_killed_runs_job_and_of_two_only_one_does(step, cluster, script):
    def start(word):
        if not script:
            return pushes.start(f"echo {word}")
        (step.folder / word).write_text(script.format(word))
        return pushes.start("", script=step.folder / word)

    pushes = Pushes(step, cluster)
    killed = start("killed")
    job_id = killed.job_id
    killed.kill_for_good()
    reruns = [start("one"), start("two")]
    assert [call.job_id for call in reruns].count(job_id) == 1
    pushes.free_the_nodes()
    assert [call.finish().out for call in reruns] == ["one\n", "two\n"]
    assert (killed.job_dir / "attempt-1/log").read_text() == ""


def test_a_place_is_not_for_another_branch_nor_while_its_run_lives(step, cluster):
    pushes = Pushes(step, cluster)
    kept = pushes.cancelled("true", branch="other")
    alive = pushes.start("true")
    alive_id = alive.job_id
    os.killpg(alive.process.pid, signal.SIGSTOP)
    for more in ({}, {"mem": "1G"}):
        assert pushes.start("true", **more).job_id not in (kept, alive_id)
    os.killpg(alive.process.pid, signal.SIGCONT)
    assert {cluster.state(kept), cluster.state(alive_id)} == {"PENDING"}


def test_a_changed_request_cancels_the_place_and_any_run_removes_one_that_has_expired(step, cluster):
    pushes = Pushes(step, cluster)
    changed = pushes.cancelled("true", time="10m")
    expired = pushes.cancelled("true", time="20m", keep_place="0.1s")
    assert (cluster.state(changed), cluster.state(expired)) == ("CANCELLED", "PENDING")
    step.workspace.mkdir(parents=True)
    step.begin("true").wait_for(f"Cancelled job {expired}, whose place an earlier run had kept")
    assert cluster.state(expired) == "CANCELLED"


def test_a_place_that_nobody_took_does_no_work_and_ends_within_seconds(step, cluster):
    pushes, work = Pushes(step, cluster), f"touch {step.folder}/worked; sleep 300"
    killed = pushes.start(work, branch="killed")
    jobs = [killed.job_id, pushes.cancelled(work, branch="cancelled, and its folders are gone")]
    killed.kill_for_good()
    pushes.free_the_nodes()
    cluster.await_empty()
    assert [cluster.state(job_id) for job_id in jobs] == ["FAILED"] * 2
    assert not (step.folder / "worked").exists()
    assert set(cluster("sinfo", "-h", "-o", "%T").split()) == {"idle"}


def test_an_allocation_keeps_its_place_through_its_release(step, cluster):
    pushes = Pushes(step, cluster)
    old = pushes.start("", command="allocate", env=as_the_workflows(OLD="old"), setup="export FROM=old")
    job_id = old.job_id
    old.process.send_signal(signal.SIGINT)
    assert step.cli("release", old.finish().job_dir).code == step.cli("cancel", old.job_dir).code == 0
    pushes.clean_up()
    new = pushes.start("", command="allocate", setup="export FROM=new").wait_for(f"Took over job {job_id} ")
    pushes.free_the_nodes()
    ran = step.run(
        'echo "$FROM ${OLD-unset} $SLURM_JOB_ID $SLURM_SUBMIT_DIR"', allocation=new.finish().job_dir
    )
    assert ran.out == f"new unset {job_id} {step.workspace}\n"
    assert "had already waited" in step.cli("release", new.job_dir).summary
    cluster.await_empty()


@pytest.mark.parametrize("export", ["", long_case("--export=NONE"), long_case("--export=ALL,GIVEN=1")])
def test_a_job_that_was_taken_over_finds_what_one_of_its_own_would(step, cluster, tmp_path, export):
    """But for what differs between any two jobs."""
    env = {
        "my-flag": "odd",
        "BASH_FUNC_greet%%": "() { echo hi; }",
        "TEXT": "a\nb 'c'",
        "A_TOKEN": "hush-hush",
    }
    env |= {"PATH": f"/of/this/run:{step.env['PATH']}", **as_the_workflows(SET="by the workflow")}
    text = f"env -0 >{tmp_path}/$SLURM_JOB_ID; umask; ulimit -s; pwd; "
    text += "srun /bin/sh -c 'echo ${SET-unset}'"
    pushes = Pushes(step, cluster, ntasks=2, sbatch_args=f"--chdir={tmp_path} --nodelist=n1 {export}")
    pushes.cancelled("true", env={"OLD": "1", "TEXT": "old"})
    calls = [
        pushes.start(text, env=env).wait_for("Took over"),
        pushes.start(text, env=env, keep_place="none"),
    ]
    pushes.free_the_nodes()
    found = []
    for number, call in enumerate(calls, 1):
        seen = Path(tmp_path, call.finish().job_id).read_text().replace(str(call.job_dir), "")
        pairs = (each.partition("=") for each in seen.replace(f"runner-{number}", "").split("\0"))
        found.append({name: value for name, _, value in pairs})
    differing = {name for name in {*found[0], *found[1]} if found[0].get(name) != found[1].get(name)}
    of_any_job = (
        "SLURM_JOB_ID SLURM_JOBID SLURM_JOB_SLUID SLURM_JOB_NAME SLURM_TASK_PID GITHUB_RUN_ID SHLVL OLDPWD"
    )
    assert {name for name in differing - set(of_any_job.split()) if not name.endswith("_TIME")} == set()
    assert calls[0].out == calls[1].out


@pytest.mark.parametrize("fault", ["a file", long_case("hangs")])
def test_a_state_folder_that_is_broken_costs_only_the_saving(step, cluster, fault):
    with StoppableFolder(step.folder) as state:
        step.env["SLURM_ACTION_STATE_DIR"] = state.path if fault == "hangs" else step.write("file", "")
        pushes = Pushes(step, cluster, fit_time="true", time="1h", profile="a100, h100")
        cancelled, goes_on = pushes.start("true"), pushes.start("echo worked", branch="other")
        job_id = cancelled.job_id
        goes_on.wait_for("for profile h100")
        state.hang()
        cancelled.process.send_signal(signal.SIGINT)
        assert cancelled.finish().verdict == ("cancelled", 130)
        until(lambda: cluster.state(job_id) == "CANCELLED", "the job to be cancelled")
        later = pushes.start("echo worked")
        pushes.free_the_nodes()
        assert [(call.finish().verdict, call.out) for call in (goes_on, later)] == [
            (("success", 0), "worked\n")
        ] * 2


@pytest.mark.long
@with_slurm_conf(f"TaskProlog={ROOT}/tests/support/task-prolog")
def test_a_prologs_changes_are_made_to_the_new_runs_variables(step, cluster):
    pushes = Pushes(step, cluster)
    pushes.cancelled("true", env={"PATH": "/old:/usr/bin:/bin", "MANPATH": "/old"})
    env = {"PATH": "/new:/usr/bin:/bin", "MANPATH": "/new", "OF_THE_SITE": "the run's"}
    call = pushes.start("echo $PATH $MANPATH $OF_THE_SITE", env=env).wait_for("Took over")
    pushes.free_the_nodes()
    assert call.finish().out == "/site:/new:/usr/bin:/bin /new:/site the site's\n"


def test_a_run_that_was_slow_to_hear_of_a_place_leaves_it_to_one_that_has_begun_there(step, cluster):
    pushes, folder = Pushes(step, cluster), step.folder
    job_id = pushes.cancelled("true")
    late = f'said=$("$real" "$@"); touch {folder}/asked; until [ -e {folder}/go ]; do sleep 0.1; done; echo "$said"'
    step.shim("squeue", f'if [ "$call" = 1 ]; then {late}; exit; fi')
    slow = pushes.start("true")
    until((folder / "asked").exists)
    quick = pushes.start(f"echo working; until [ -e {folder}/end ]; do sleep 0.1; done")
    quick.wait_for(f"Took over job {job_id} ")
    pushes.free_the_nodes()
    quick.wait_for("started on")
    (folder / "go").touch()
    assert (slow.finish().code, slow.job_id != job_id) == (0, True)
    (folder / "end").touch()
    assert quick.finish().verdicts == ["success"]


@pytest.mark.long
def test_the_umask_is_the_new_runs_and_other_limits_are_another_request(step, cluster):
    def under(text):
        step.program = ("bash", "-c", f'{text}; exec bash "$@"', "-", LAUNCHER)

    pushes = Pushes(step, cluster)
    under("ulimit -S -n 200")
    first = pushes.cancelled("true")
    under("umask 000; ulimit -S -n 900")
    second = pushes.cancelled("true")
    under("umask 077; ulimit -S -n 900")
    call = pushes.start("umask; ulimit -n").wait_for(f"Took over job {second} ")
    pushes.free_the_nodes()
    assert (call.finish().out, cluster.state(first)) == ("0077\n900\n", "CANCELLED")


def test_a_node_that_sees_the_files_late_is_not_blamed(step, cluster):
    pushes = Pushes(step, cluster)
    call = pushes.start("echo worked")
    job_id, attempt = call.job_id, call.job_dir / "attempt-1"
    hidden = {
        path: path.rename(f"{path}.hidden")
        for path in list(attempt.iterdir())
        if path.suffix in (".sh", ".place")
    }
    pushes.free_the_nodes()
    until(lambda: "couldn't chdir" in (attempt / "log").read_text(), "the job to start")
    for path, aside in hidden.items():
        aside.rename(path)
    assert (call.finish().verdicts, call.job_id) == (["success"], job_id)


@pytest.mark.long
def test_a_folder_that_another_user_has_made_anew_is_not_trusted(step, cluster):
    pushes = Pushes(step, cluster)
    call = pushes.start("true")
    job_id, [place] = call.job_id, call.job_dir.glob("attempt-1/*.place")
    call.kill_for_good()
    (place / "start").write_text(f"touch {step.folder}/ran")
    shutil.chown(place, USER)
    pushes.free_the_nodes()
    until(lambda: cluster.has_ended(job_id), "the job to end")
    assert not (step.folder / "ran").exists()
