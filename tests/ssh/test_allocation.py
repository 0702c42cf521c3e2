"""An allocation over SSH. Only `allocate` is given the hosts and the key."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from slurm_action.jobdir.folder import JobFolder
from slurm_action.model.options import Options
from slurm_action.runner.ssh.kept_login import KeptLogin
from slurm_action.util.clock import Clock
from tests.support.allocation import SHELL, Held
from tests.support.marks import long_case
from tests.support.small_disk import away, fill, small_disk
from tests.support.step import Step, until


@pytest.fixture
def runner(tmp_path, site, no_slurm_path):
    step = Step(tmp_path, PATH=no_slurm_path, RUNNER_TEMP=tmp_path / "temp", OF_THE_RUNNER="stays")
    step.env["GITHUB_WORKSPACE"] = step.workspace
    yield step
    for note in tmp_path.glob("temp/slurm-action/*/login.json"):
        shutil.rmtree(login_folder(note.parent), ignore_errors=True)
    step.close()


def login_folder(allocation):
    return Path(json.loads((allocation / "login.json").read_text())["folder"])


def processes_of(login):
    time.sleep(0.5)  # tests ask until there are none, and each look reads all of /proc
    return subprocess.run(["pgrep", "-f", str(login)], capture_output=True, check=False).stdout.split()


def holding(text, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if text.encode() in path.read_bytes()]


def test_steps_share_one_job_and_one_login_and_feel_like_run_steps(runner, site, cluster):
    for name in ("tool", "removed", "edited", "replaced"):
        runner.write(name, "echo first\n")
    held = Held(runner, env=site.env(*site.logins), fetch="build/out")
    login = login_folder(held.folder)
    first = held.shell(
        """mkdir -p build/bin; chmod +x tool; cp tool build/bin/made; rm removed; echo cluster >edited
        echo "job=$SLURM_JOB_ID" >>"$GITHUB_OUTPUT"; echo V=2 >>"$GITHUB_ENV"
        echo "$PWD/build/bin" >>"$GITHUB_PATH" """
    )
    assert first.outputs == {"job": held.job_id}
    assert first.files["GITHUB_ENV"].read_text() == "V=2\n"
    assert "fetch" not in first.err

    runner.write("replaced", "echo again\n")
    os.utime(runner.write("edited", "older\n"), (1, 1))
    for name in ("new/file", ".netrc", ".ssh/id"):
        runner.write(name, "runner\n" if name == "new/file" else "stays-behind")
    runner.write(".git/HEAD", "")
    runner.write(".git/config", "[http]\nextraheader = stays-behind\n")
    env = {
        "PATH": f"{first.files['GITHUB_PATH'].read_text().strip()}:{runner.env['PATH']}",
        "FLAGS": f"-I{runner.workspace}/new",
        "PRIVATE": "only-in-this-step",
        "RENAMED": site.key,
        "ACTIONS_RUNTIME_TOKEN": "withheld",
    }
    text = runner.folder / "text"
    text.write_text(
        """made; ../tool; cat ../edited ../replaced "${FLAGS#-I}/file"; test ! -e ../removed; type -P srun
        echo "${#PRIVATE} [$RENAMED$ACTIONS_RUNTIME_TOKEN$OF_THE_RUNNER]"; echo fetched >out; exit 3"""
    )
    in_build = ("bash", "-c", 'cd build && exec "$@"', "bash", *SHELL)
    second = runner.cli(text, program=in_build, env={**held.env, **env})
    assert second.out.splitlines() == [
        "first",
        "first",
        "older",
        "echo again",
        "runner",
        "/usr/bin/srun",
        "17 []",
    ]
    assert second.code == 3
    assert runner.lines("build/out") == ["fetched"]

    third = held.run('echo "[$PRIVATE]"; cat out', working_directory="build")
    assert third.out == "[]\nfetched\n"
    assert third.outputs["job-id"] == held.job_id
    for secret in ("only-in-this-step", "stays-behind", site.key.splitlines()[2]):
        assert not holding(secret, site.home, held.folder, login)

    released = held.release()
    assert "3 steps ran in job" in released.summary
    assert re.match(r"### ci: step 2, .*exited with code", released.summary)
    assert "warning" not in released.err
    assert len(list(released.evidence.glob("step-*/attempt-1/slurm.log"))) == 2
    assert site.logins[0].count() == 1
    cluster.await_empty()
    until(lambda: not processes_of(login), "the agent and the login to end", 10)
    assert not login.exists()


def test_a_folder_that_becomes_a_link_on_the_runner_does_so_on_the_cluster(runner, site):
    runner.write("data/file", "old\n")
    runner.write("other/file", "new\n")
    held = Held(runner, env=site.env(*site.logins))
    shutil.rmtree(runner.workspace / "data")
    (runner.workspace / "data").symlink_to("other")
    assert held.shell("readlink data; cat data/file").out == "other\nnew\n"
    held.release()


def test_a_job_beside_the_allocation_undoes_nothing_and_sends_the_changes(runner, site):
    for name in ("tool", "removed"):
        runner.write(name, "echo works\n")
    held = Held(runner, env=site.env(*site.logins))
    held.shell("chmod +x tool; rm removed")
    runner.write("new", "")
    beside = held.run("ls", allocation="none", env=site.env(*site.logins))
    assert (beside.out, beside.job_id != held.job_id) == ("new\ntool\n", True)
    assert held.shell("./tool").out == "works\n"
    held.release()


def test_a_variable_that_the_step_uses_and_that_stayed_behind_is_named(runner, site):
    held = Held(runner, env=site.env(*site.logins))
    call = held.shell('echo "$OF_THE_RUNNER ${OWN} $HOME $GITHUB_OUTPUT $GITHUB_WORKSPACE"', env={"OWN": "1"})
    assert "The command uses OF_THE_RUNNER, which" in call.err
    held.release()


def test_login_nodes_are_lost_in_a_step_and_between_steps(runner, site, cluster):
    first, second, third = site.logins[0], site.login(), site.login()
    held = Held(runner, env=site.env(first, second, third))
    call = held.begin("echo ran >>ran; echo before; until [ -e ~/go ]; do sleep 0.1; done; cat ran")
    call.wait_for("before")
    first.kill()
    (site.home / "go").touch()
    call.process.wait(25)  # An owner on another host would count for 35 s.
    assert call.finish().verdicts == ["success"]
    assert call.out == "before\nran\n"
    second.kill()
    assert held.shell("echo $SLURM_JOB_ID").out == f"{held.job_id}\n"
    assert held.release().code == 0
    assert [login.count() for login in site.logins] == [1, 1, 1]
    cluster.await_empty()


def test_a_cancel_or_a_killed_runner_costs_only_the_step_and_a_wiped_folder_releases(runner, site, cluster):
    held = Held(runner, env=site.env(*site.logins))
    login = login_folder(held.folder)
    call = held.begin("echo working; sleep 300").wait_for("working")
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdicts == ["cancelled"]
    held.begin("echo working; sleep 300").wait_for("working").kill_for_good()
    assert held.shell("echo $SLURM_JOB_ID").out == f"{held.job_id}\n"
    shutil.rmtree(held.folder)
    cluster.await_empty()
    until(lambda: not processes_of(login), "the agent and the login to end", 20)


def test_a_runners_filesystem_that_is_away_for_a_while_releases_nothing(runner, site):
    held = Held(runner, env=site.env(*site.logins))
    with away(held.folder):
        time.sleep(6)  # a folder that was removed is given up after three seconds
    assert held.shell("echo $SLURM_JOB_ID").out == f"{held.job_id}\n"
    assert held.release().code == 0


def test_a_step_connects_again_while_the_runners_filesystem_is_away(runner, site):
    held = Held(runner, env=site.env(*site.logins))
    call = held.begin('echo begun; until [ -e ~/go ]; do sleep 0.1; done; echo a=1 >>"$GITHUB_OUTPUT"')
    call.wait_for("begun")
    with away(held.folder):
        site.logins[0].send(signal.SIGKILL, to="sshd")
        call.wait_for("the connection was lost")
        until(lambda: sum(each.count() for each in site.logins) > 1, "a new login")
        time.sleep(2)  # for the order that follows the login
    (site.home / "go").touch()
    assert (call.finish().verdict, call.outputs["a"]) == (("success", 0), "1")
    assert held.release().code == 0


def test_an_outage_is_not_taken_for_a_login_that_was_never_kept(runner, site):
    held = Held(runner, env=site.env(*site.logins))
    folder = JobFolder(held.folder)
    plan = folder.plan()
    with away(held.folder), pytest.raises(OSError, match="its filesystem is away"):
        KeptLogin(folder, plan, os.environ, Clock())
    assert KeptLogin(folder, plan, os.environ, Clock()).has_key
    assert held.release().code == 0


def test_the_login_waits_for_room_on_the_runners_disk(runner):
    class MakesRoom(Clock):
        def sleep(self, seconds):
            (disk / "filler").unlink(missing_ok=True)

    with small_disk(runner.folder / "disk") as disk:
        folder = JobFolder(runner.run("true", scheduler="local", job_dir=disk / "job").job_dir)
        (folder.path / "result.json").unlink()
        fill(disk)
        kept = KeptLogin(folder, folder.plan(), os.environ, MakesRoom())
        link = kept.new_link("login.example.org", Options({}))  # which does not connect yet
        kept.end()
        assert link.folder.parent == login_folder(folder.path)


def test_a_cancel_during_allocate_leaves_nothing(runner, site, cluster):
    call = runner.start("allocate", setup="echo loading; sleep 300", env=site.env(*site.logins))
    call.wait_for("loading").process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    assert not login_folder(call.job_dir).exists()
    cluster.await_empty()


@pytest.mark.long
def test_the_login_ends_after_the_allocation_and_a_step_with_a_key_starts_both_again(runner, site, cluster):
    held = Held(runner, env=site.env(*site.logins), idle_timeout="2s", orphan_timeout="6s")
    login = login_folder(held.folder)
    until(lambda: not processes_of(login), "the agent and the login to end", 30)
    assert "The login that allocate kept has ended" in held.shell("true").err
    call = held.shell("echo again", env={"SLURM_ACTION_SSH_KEY": site.key})
    assert call.out == "again\n"
    assert "The allocation, job" in call.err
    assert "runner was killed" not in held.release().summary
    cluster.await_empty()


@pytest.mark.parametrize("way", [long_case("through a bastion"), "with the runner's own key"])
def test_a_closed_login_is_made_again(runner, site, cluster, way):
    login = site.logins[0]
    if way == "through a bastion":
        env = {"SLURM_ACTION_SSH_JUMP": site.login().host, **site.env(login)}
    else:
        (runner.env["HOME"] / ".ssh").mkdir()
        (runner.env["HOME"] / ".ssh/config").write_text(f"IdentityFile {site.folder}/user\n")
        env = {**site.env(login), "SLURM_ACTION_SSH_KEY": None}
    held = Held(runner, env=env)
    login.send(signal.SIGKILL, to="sshd")
    assert held.shell("echo $SLURM_JOB_ID").out == f"{held.job_id}\n"
    assert held.release().code == 0
    assert login.count() == 2
    cluster.await_empty()
