"""After `enter` over SSH, as GitHub's own runner calls steps. tests/act/test_moved.py has the usual cases."""

import json
import os
import signal
from pathlib import Path

import pytest

from slurm_action.model.options import Options
from slurm_action.runner.ssh.link import Broken, Link
from tests.support.allocation import WorkflowJob, check_endings, waiting_for
from tests.support.step import Step


@pytest.fixture
def runner(tmp_path, no_slurm_path):
    step = Step(tmp_path, PATH=no_slurm_path)
    yield step
    step.close()


@pytest.fixture
def job(runner, site):
    made = WorkflowJob(runner)
    made.login = {"env": site.env(*site.logins), "remote_dir": runner.folder / "remote"}
    yield made
    made.close()


def test_steps_that_wait_for_each_other_share_one_login_and_a_cancelled_ones_files_come_back(
    job, runner, site
):
    job.enter(**job.login)
    server = job.begin("echo served >server.log; echo begun; sleep 300").wait_for("begun")
    calls = [job.begin(waiting_for("a", "b")), job.begin(waiting_for("b", "a"))]
    assert [(call.finish().code, call.out) for call in calls] == [(0, "a has met b\n"), (0, "b has met a\n")]
    assert sorted(os.listdir(runner.workspace)) == ["a", "b", "server.log"]
    runner.write("server.log", "the runner's is newer\n")
    (next(runner.folder.glob("remote/*/workspace")) / "last.log").write_text("last\n")
    server.process.send_signal(signal.SIGINT)
    assert server.finish().code == 130
    assert runner.lines("server.log") + runner.lines("last.log") == ["the runner's is newer", "last"]
    assert site.logins[0].count() == 1


def test_a_login_that_one_step_gives_up_is_only_a_break_to_a_step_beside_it(job, runner, tmp_path):
    """After a break a step logs in again. Any other error would make it `infrastructure`."""
    job.enter(**job.login)
    kept = json.loads(Path(job.variables["SLURM_ACTION_ALLOCATION"], "login.json").read_text())["folder"]
    left = json.loads(Path(kept, "current").read_text())
    one, other = (Link(left["host"], Options({}), os.environ, Path(left["folder"])) for _ in range(2))
    assert other.run_script("true", 60).code == 0
    one.close()
    assert other.start(["true"]).wait() == other.run_script("true", 60).code == 255
    other.leave()
    with pytest.raises(Broken):
        other.rsync(str(runner.write("a", "")), other.remote(str(tmp_path / "b")))
    assert job.run("echo again").out == "again\n"


def test_a_moved_steps_output_ends_as_it_was_written(job):
    job.enter(**job.login)
    check_endings(job)


def test_only_what_a_step_names_travels_from_the_runners_own_folders(job, runner):
    runner.write("../cached/build/action.yml", "")
    runner.write("../cached/shared.sh", "echo shared")
    runner.write("../_actions/org/tools/release/v1.completed", "").with_suffix("").symlink_to(
        runner.folder / "cached"
    )
    runner.write("../_actions/org/other/v1/action.yml", "")
    for name in ("named", "by-variable", "credentials"):
        (job.temp / name).write_text(f"{name}\n")
    job.enter(**job.login)
    env = {"GITHUB_ACTION_PATH": runner.folder / "_actions/org/tools/release/v1/build"}
    env |= {"INPUT": job.temp / "by-variable", "KUBECONFIG": job.temp / "credentials"}
    call = job.run(f'sh $GITHUB_ACTION_PATH/../shared.sh; cat {job.temp}/named "$INPUT"', env=env)
    assert call.out == "shared\nnamed\nby-variable\n"
    assert "RUNNER_TEMP to which KUBECONFIG points" in call.err
    [there] = runner.folder.glob("remote/ws-*")
    assert sorted(os.listdir(there / "temp")) == ["_runner", "by-variable", "named"]
    assert os.listdir(there / "actions/org") == ["tools"]


def test_nothing_is_written_through_a_link_into_git_or_over_a_credential(job, runner):
    for name in (
        ".git/HEAD",
        ".git/config",
        ".netrc",
        "old/.git/HEAD",
        "old/.git/config",
        "old/a",
        "build/a",
    ):
        runner.write(name, "the runner's\n")
    os.mkfifo(runner.workspace / "pipe")
    (runner.folder / "outside").mkdir()
    (runner.workspace / "away").symlink_to(runner.folder / "outside")
    job.enter(**job.login)
    text = """mkdir .git/hooks; echo x | tee .git/hooks/post-checkout .netrc .git/config; rm -r old; mv .git .git.off
        rm away; mkdir away; echo x >away/file; ln -s /usr/bin/env out; ln -s "$PWD/build/a" whole
        rm -r .git.off; mkdir -p build/dep/.git; echo x >"$RUNNER_TEMP/slurm-action-secrets"; echo x >"$RUNNER_TEMP/made" """
    assert job.run(text).code == 0
    assert sorted(os.listdir(runner.workspace)) == [
        ".git",
        ".netrc",
        "away",
        "build",
        "old",
        "out",
        "pipe",
        "whole",
    ]
    assert os.listdir(runner.workspace / "old") == [".git"]
    assert (runner.lines("away/file"), os.listdir(runner.folder / "outside")) == (["x"], [])
    assert sorted(os.listdir(runner.workspace / ".git")) == ["HEAD", "config"]
    assert runner.lines(".netrc") + runner.lines(".git/config") == ["the runner's"] * 2
    assert os.readlink(runner.workspace / "whole") == f"{runner.workspace}/build/a"
    assert ((job.temp / "made").exists(), (job.temp / "slurm-action-secrets").exists()) == (True, False)
    job.run("rm -r build", env={"SLURM_ACTION_ALLOCATION": "none"})
    assert job.run("ls").out.split() == ["away", "out", "whole"]


def test_fetch_narrows_what_comes_back_and_a_path_that_would_split_a_word_is_refused(job, runner, site):
    job.enter(env=site.env(*site.logins), fetch="wanted")  # the login's home has a space in its name
    assert job.run("touch wanted other").code == 0
    assert os.listdir(runner.workspace) == ["wanted"]
    call = job.run(f"rm -r {runner.workspace}/other")
    assert (call.code, "Choose a remote-dir" in call.err) == (64, True)


def test_no_write_on_the_cluster_is_lost_in_silence(job, runner):
    for name, text in (("version", "1.0.1"), ("next", "1.0.2")):
        os.utime(runner.write(name, text), (1, 1))  # as from a reproducible tarball
    runner.write("script", 'echo more >>"$RUNNER_TEMP/notes"')
    (job.temp / "notes").write_text("the runner's\n")
    job.enter(**job.login)
    call = job.run("mv next version; sh script")
    assert runner.lines("version") == ["1.0.2"]
    assert "Both the cluster and the runner have changed notes" in call.err
    lost = job.run('cd ..; rm -r "$GITHUB_WORKSPACE"')
    assert (lost.code, "did not come back" in lost.err, runner.lines("version")) == (75, True, ["1.0.2"])
    assert "2 steps ran in job" in job.action("release").summary


@pytest.mark.parametrize("setup, code", [("", 64), ("true", 0)])
def test_a_step_does_not_pass_on_another_python_than_the_workflow_chose(job, runner, site, setup, code):
    chosen = runner.write("../toolcache/python3", "#!/bin/sh\n").resolve()
    chosen.chmod(0o755)
    job.added_path.append(str(chosen.parent))
    with open(site.profile, "a") as profile:  # the cluster does not see the runner's disk
        print(f"mountpoint -q {chosen.parent} || mount -t tmpfs none {chosen.parent}", file=profile)
    job.enter(**job.login, setup=setup)
    assert job.run("make --version").code == 0
    call = job.run("python3 -V")
    assert (call.code, f"This step's python3 is {chosen}, which only the runner has" in call.err) == (
        code,
        not setup,
    )
