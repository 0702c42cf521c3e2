"""Over SSH, against real sshd and real Slurm, from a runner that has no Slurm."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slurm_action.jobdir.folder import JobFolder
from tests.support.logins import new_key
from tests.support.marks import long_case
from tests.support.small_disk import away, fill, small_disk
from tests.support.step import NAP, PATIENCE, bare_python, until

COUNTS = f"{NAP}; echo ran >>ran; for i in $(seq 400); do echo $i; nap 0.025; done; wc -l <ran"
COUNTED = [*map(str, range(1, 401)), "1"]


def test_a_whole_run_makes_one_login_and_looks_as_without_ssh(runner, site):
    runner.write("sub/input", "from the runner\n")
    call = runner.run(
        """cat input; echo log >b.log; mkdir out; echo made >'out/a b'; echo '<testcase name="t"/>' >r.xml
        echo a=1 >>"$GITHUB_OUTPUT"; echo V=2 >>"$GITHUB_ENV"; echo mine >>"$GITHUB_STEP_SUMMARY"; exit 255""",
        working_directory="sub",
        logs="*.log",
        junit="*.xml",
        fetch="out/*",
    )
    assert (call.verdict, call.out, site.logins[0].count()) == (("failure", 255), "from the runner\n", 1)
    assert (call.outputs["job-outputs"], call.outputs["nodes"]) == ('{"a": "1"}', "n1")
    assert (call.files["GITHUB_ENV"].read_text(), runner.lines("sub/out/a b")) == ("V=2\n", ["made"])
    assert all(said in call.summary for said in ("mine", "Tests: 1 passed", "The end of b.log"))
    assert {"attempt-1/logs/b.log", "attempt-1/slurm.log", "result.json"} <= set(call.kept())
    assert Path(call.outputs["junit-dir"], "r.xml").exists()
    assert sorted(os.listdir(runner.workspace / "sub")) == ["input", "out", "r.xml"]


def test_an_error_on_the_cluster_is_annotated_with_the_repositorys_path(runner):
    runner.write("sub/flux.c", "int flux(void) {\n  return rigth;\n}\n")
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": runner.workspace}
    call = runner.run('gcc -c "$PWD/flux.c"', working_directory="sub", env=env)
    assert "ci: sub/flux.c:2: error: " in call.summary.replace("`", "").splitlines()[0]
    assert ",file=sub/flux.c,line=2::" in call.out


def test_a_difference_from_sbatch_is_told_once(runner):
    runner.write("job.sh", "scontrol show job $SLURM_JOB_ID | grep -c Command=")
    call = runner.cli("run", script="job.sh")
    assert call.verdict == ("success", 0)
    assert call.err.count("through a symbolic link") == 1


def test_an_rsync_that_refuses_to_compress_works(runner, site):
    """The words and the exit code are those of rsync 3.1, built with the system's zlib."""
    (site.home / "rsync").write_text(
        '#!/bin/bash\n[[ ${*%%e.*} != *z* ]] && exec /usr/bin/rsync "$@"\ntouch ~/refused\n'
        "echo 'rsync: This rsync lacks old-style --compress due to its external zlib.  Try -zz.' >&2; exit 1"
    )
    (site.home / "rsync").chmod(0o755)
    site.profile.write_text(site.profile.read_text() + 'PATH="$HOME:$PATH"\n')
    assert runner.run("echo made >out", fetch="out").verdict == ("success", 0)
    assert runner.lines("out") == ["made"]
    assert (site.home / "refused").exists()


@pytest.mark.parametrize(
    "text, verdict",
    [
        ('echo a=1 >>"$GITHUB_OUTPUT"', ("infrastructure", 75)),
        ("touch out", ("infrastructure", 75)),
        ("touch out; exit 3", ("failure", 3)),
        ("true", ("success", 0)),
    ],
)
def test_a_pass_does_not_stand_without_the_files_that_later_steps_need(runner, text, verdict):
    runner.shim("rsync", '[[ $* != */incoming/ ]] || { echo "Input/output error" >&2; exit 23; }')
    call = runner.run(text, fetch="out")
    assert call.verdict == verdict
    assert "Input/output error" in call.err


@pytest.mark.parametrize("error, times", [("No space left on device (28)", 3), ("Permission denied (13)", 1)])
def test_evidence_is_copied_again_after_a_full_disk_or_a_short_outage(runner, error, times):
    fail = f'echo >>~/tries; (($(wc -l <~/tries) > {times})) || {{ echo "{error}" >&2; exit 11; }}'
    runner.shim("rsync", f"if [[ $* == */incoming/ ]]; then {fail}; fi")
    call = runner.run("echo kept")
    assert (runner.env["HOME"] / "tries").read_text() == "\n" * (times + 1)
    assert (call.evidence / "attempt-1/slurm.log").read_text() == "kept\n"


@pytest.mark.parametrize("call", [1, 2], ids=["the program", "the workspace"])
def test_a_copy_that_meets_a_stale_filesystem_is_made_again(runner, call):
    runner.shim(
        "rsync",
        f'[ "$call" != {call} ] || {{ echo "opendir failed: Stale file handle (116)" >&2; exit 23; }}',
    )
    runner.write("file", "arrived\n")
    assert runner.run("cat file").out == "arrived\n"


def test_a_containers_paths_move_with_the_workspace(runner, site):
    (site.home / "apptainer").write_text('#!/bin/sh\necho "$*" >>~/asked\n')
    (site.home / "apptainer").chmod(0o755)
    site.profile.write_text(site.profile.read_text() + 'PATH="$HOME:$PATH"\n')
    image, data = runner.write("image.sif", ""), runner.write("data/file", "").parent
    assert runner.run("true", container=image, container_mounts=f"{data}:/data").code == 0
    asked = (site.home / "asked").read_text()
    assert str(runner.workspace) not in asked
    assert all(part in asked for part in ("/workspace/data:/data", "/workspace/image.sif"))


def test_fetch_reaches_evidence_roots(runner, site):
    scratch = site.home.resolve() / "scratch"
    call = runner.run(
        f"mkdir '{scratch}'; echo a >'{scratch}/app'; echo b >out",
        fetch=f"{scratch}/*, out",
        evidence_roots=scratch,
    )
    assert call.verdict == ("success", 0)
    assert runner.lines(f"_outside{scratch}/app") + runner.lines("out") == ["a", "b"]


def test_junit_brings_back_no_file_but_a_report(runner):
    runner.write("pom.xml", "<project/>")
    runner.run("echo '<project>2</project>' >pom.xml", junit="*.xml")
    assert runner.lines("pom.xml") == ["<project/>"]


def test_neither_side_needs_an_index_until_a_library_is_needed(runner, site):
    bare = site.folder / "bare"
    runner.env.update(SLURM_ACTION_PYTHON=bare_python(bare), PIP_NO_INDEX="1")
    site.profile.write_text(
        f"{site.profile.read_text()}export SLURM_ACTION_PYTHON={bare}/bin/python PIP_NO_INDEX=1\n"
    )
    assert runner.run("true").verdict == ("success", 0)
    call = runner.run("true", requires=f"http://127.0.0.1:{site.logins[0].port}")
    assert call.verdict == ("outage", 78)
    assert f"Installing requests into {site.home}" in call.err


def test_only_what_is_listed_travels(runner, site):
    subprocess.run(
        "git init -q && git config http.extraheader 'AUTHORIZATION: basic checkout-token'",
        shell=True,
        cwd=runner.workspace,
        check=True,
    )
    env = {
        "GITHUB_SHA": "abc",
        "GITHUB_TOKEN": "token-value",
        "WANTED": "wanted-value",
        "UNWANTED": "x",
        "CI": "true",
    }
    call = runner.run("env; git config core.bare; echo token-value", ssh_env="WANTED", env=env)
    assert {"GITHUB_SHA=abc", "WANTED=wanted-value", "CI=true", "false"} <= set(call.out.splitlines())
    assert not [name for name in ("GITHUB_TOKEN", "UNWANTED", "SSH_KEY") if name in call.out]
    assert "token-value" not in (call.evidence / "attempt-1/slurm.log").read_text()
    key = site.key.splitlines()[2].encode()
    for path in [*site.home.rglob("*"), *call.job_dir.rglob("*")]:
        assert not path.is_file() or not (key in path.read_bytes() or b"checkout-token" in path.read_bytes())
    assert runner.run("true", ssh_env="SLURM_ACTION_SSH_KEY").code == 64


def test_the_steps_of_one_workflow_job_share_a_folder_and_idle_ones_are_pruned(runner, site):
    root = site.home / ".slurm-action"
    for old in ("ws-aaaaaaaaaaaa", "mine"):
        (root / old).mkdir(parents=True)
        (root / old / ".in-use").touch()
        for path in (root / old / ".in-use", root / old):
            os.utime(path, (0, 0))
    one, another = ({"RUNNER_TEMP": runner.folder / name} for name in ("one", "another"))
    assert runner.run("mkdir build; touch build/app", env=one).code == 0
    assert runner.run("test -e app", working_directory="build", env=one).code == 0
    assert runner.run("test -e build", env=another).code == 1
    until(lambda: not (root / "ws-aaaaaaaaaaaa").exists(), seconds=5)
    assert (root / "mine").exists()


def test_nothing_that_comes_back_lands_outside_the_workspace(runner):
    (runner.folder / "outside").mkdir()
    (runner.workspace / "link").symlink_to(runner.folder / "outside")
    call = runner.run(
        "rm link; mkdir link .git; touch link/a .git/config good; ln -s /etc/hostname out",
        fetch="link, out, good, .git/config, ../*",
    )
    assert (call.code, os.listdir(runner.folder / "outside")) == (0, [])
    assert sorted(os.listdir(runner.workspace)) == ["good", "link"]


@pytest.mark.parametrize(
    "how",
    [
        "node killed",
        long_case("node shut down"),
        long_case("connection closed"),
        "connection silent",
        "python killed",
    ],
)
def test_after_a_break_the_job_runs_once_and_each_line_shows_once(runner, site, how):
    first, second = site.logins[0], site.login()
    call = runner.begin(COUNTS, env=site.env(first, second)).wait_for("\n50\n")
    if how == "node killed":
        first.kill()
    elif how == "node shut down":
        first.send(signal.SIGTERM, to="python")
    elif how == "python killed":
        os.kill(call.python(), signal.SIGKILL)
    else:
        first.send(signal.SIGKILL if how == "connection closed" else signal.SIGSTOP, to="sshd")
    assert (call.finish().verdicts, call.out.split()) == (["success"], COUNTED)
    assert first.count() + second.count() == 2


def test_a_line_that_came_while_the_runners_folder_was_away_shows_once_after_a_kill(runner, site):
    go_on = "until [ -e {} ]; do sleep 0.1; done".format
    work = (
        f"echo one; {go_on(runner.folder / 'second')}; echo two; {go_on(runner.folder / 'third')}; echo three"
    )
    call = runner.begin(work).wait_for("one\n")
    shown, aside = call.job_dir / "shown", call.job_dir / "aside"
    shown.rename(aside)
    shown.symlink_to("/dev/full")
    (runner.folder / "second").touch()
    call.wait_for("two\n")
    until(lambda: JobFolder(call.job_dir).shown(None).offset == len("one\ntwo\n"), "the spare", 10)
    aside.replace(shown)
    os.kill(call.python(), signal.SIGKILL)
    (runner.folder / "third").touch()
    assert (call.finish().verdicts, call.out.split()) == (["success"], ["one", "two", "three"])


@pytest.mark.parametrize(
    "shim", ['/usr/bin/sbatch "$@"; touch ~/now; sleep 60', "touch ~/now; sleep 60"], ids=["after", "before"]
)
def test_a_break_during_submission(runner, site, shim):
    (site.home / "sbatch").write_text(f'#!/bin/sh\n[ ! -e ~/now ] || exec /usr/bin/sbatch "$@"\n{shim}')
    (site.home / "sbatch").chmod(0o755)
    site.profile.write_text(site.profile.read_text() + 'PATH="$HOME:$PATH"\n')
    call = runner.begin("echo ran >>ran; cat ran")
    until((site.home / "now").exists)
    site.logins[0].send(signal.SIGKILL, to="sshd")
    assert (call.finish().verdicts, call.out) == (["success"], "ran\n")


def test_a_run_that_ends_while_the_runners_disk_is_full_waits_for_room(runner, cluster):
    with small_disk(runner.folder / "disk") as disk:
        text = f"echo working; until [ -e {disk}/filler ]; do sleep 0.1; done; exit 3"
        call = runner.begin(text, job_dir=disk / "job").wait_for("working")
        fill(disk)
        cluster.await_empty()
        time.sleep(3)
        (disk / "filler").unlink()
        assert call.finish().verdict == ("failure", 3)
        assert "attempt-1/slurm.log" in call.kept()


def test_shards_go_on_after_a_break_and_each_brings_its_files(runner, site):
    first, second = site.logins[0], site.login()
    runner.write("tests.txt", "a\nb\n")
    text = """n=$SLURM_ACTION_SHARD; cat "$SLURM_ACTION_SHARD_FILE" >>out-$n; echo before; until [ -e ~/go ]; do sleep 0.1; done
        echo after; echo "o$n=1" >>"$GITHUB_OUTPUT"; exit $((n == 2 ? 3 : 0))"""
    call = runner.begin(
        text, shards=2, split=runner.workspace / "tests.txt", fetch="out-{shard}", env=site.env(first, second)
    )
    until(lambda: call.out.count("before") == 2 or call.process.poll() is not None)
    first.kill()
    (site.home / "go").touch()
    assert call.finish().verdict == ("failure", 3)
    assert sorted(line.split()[-1] for line in call.out.splitlines()) == ["after"] * 2 + ["before"] * 2
    assert (runner.lines("out-1"), runner.lines("out-2")) == (["a"], ["b"])
    assert call.outputs["job-outputs"] == '{"o1": "1", "o2": "1"}'
    assert "shard-2/attempt-1/slurm.log" in call.kept()


def test_a_login_node_that_is_unwell_is_passed_over(runner, site):
    first, unwell, well = site.logins[0], site.login(), site.login()
    broken = site.folder / "python"
    broken.write_text('#!/bin/sh\n[ "$2" = -S ] && echo "$0"')
    broken.chmod(0o755)
    site.profile.write_text(
        f'{site.profile.read_text()}[[ $SSH_CONNECTION != *" {unwell.port}" ]] || SLURM_ACTION_PYTHON={broken}'
    )
    call = runner.begin(COUNTS, env=site.env(first, unwell, well)).wait_for("\n50\n")
    first.kill()
    assert (call.finish().verdicts, call.out.split()) == (["success"], COUNTED)
    assert "slurm-action failed on" in call.err


@pytest.mark.long
def test_a_login_node_that_fails_each_time_is_given_up(runner, site):
    call = runner.begin("echo working; sleep 300", orphan_timeout="20s").wait_for("working")
    (progress,) = site.home.glob(".slurm-action/*/jobs/*/progress.json")
    progress.write_text(progress.read_text().replace(f'"{call.job_id}"', '"no id"'))
    site.logins[0].send(signal.SIGKILL, to="python")
    call.process.wait(PATIENCE)
    assert (call.verdict, "not a job id" in call.reason) == (("infrastructure", 75), True)


def test_a_key_that_is_refused_mid_run_is_not_the_requests_fault(runner, site):
    call = runner.begin("echo working; sleep 300").wait_for("working")
    (site.folder / "user.pub").write_text("")
    site.logins[0].send(signal.SIGKILL, to="sshd")
    assert (call.finish().verdict, "refused the key" in call.reason) == (("infrastructure", 75), True)


def test_cancelling_cancels_the_job(runner, cluster):
    call = runner.begin("echo working; sleep 300").wait_for("working")
    call.process.send_signal(signal.SIGINT)
    assert (call.finish().verdict, call.verdicts) == (("cancelled", 130), ["cancelled"])
    assert cluster.state(call.job_id) in ("CANCELLED", "COMPLETING")
    assert "attempt-1/slurm.log" in call.kept()


def test_the_cancel_command_reaches_the_job_of_a_dead_runner(runner, cluster):
    call = runner.begin("echo working; sleep 300").wait_for("working")
    call.kill_for_good()
    runner.workspace = runner.env["HOME"]  # from another folder
    assert runner.cli("cancel", call.job_dir).code == 0
    cluster.await_empty()


@pytest.mark.long
def test_a_cancel_that_no_login_node_confirmed_can_be_given_again(runner, site, cluster):
    call = runner.begin("echo working; sleep 300").wait_for("working")
    call.kill_for_good()
    site.logins[0].kill()
    unheard = runner.cli("cancel", call.job_dir)
    assert (unheard.code, "No login node confirmed" in unheard.err) == (75, True)
    assert cluster.state(call.job_id) == "RUNNING"
    site.login(site.logins[0].port)
    site.profile.write_text(f"{site.profile.read_text()}sleep 4\n")  # too slow for a cancel by a signal
    assert runner.cli("cancel", call.job_dir).code == 0
    cluster.await_empty()
    assert "ended already" in runner.cli("cancel", call.job_dir).err


@pytest.mark.long
def test_a_login_node_that_is_too_slow_to_confirm_a_cancel_still_carries_it_out(runner, site, cluster):
    python, slow = runner.folder / "python", runner.folder / "slow"
    wait = f'while [[ $* == *serve && -e "{slow}" ]]; do touch "{slow}.asked"; sleep 0.1; done'
    names_itself = '[[ $* != *"print(sys.executable)" ]] || exec echo "$0"'
    python.write_text(f'#!/bin/bash\n{names_itself}\n{wait}\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    site.profile.write_text(f"{site.profile.read_text()}SLURM_ACTION_PYTHON={python}\n")
    call = runner.begin("echo working; sleep 3000").wait_for("working")
    call.kill_for_good()
    slow.touch()

    def cancel_arrives():  # on a busy host, even the login may take too long
        (call.job_dir / "result.json").unlink(missing_ok=True)
        assert "No login node confirmed the cancellation" in runner.cli("cancel", call.job_dir).err
        return (runner.folder / "slow.asked").exists()

    until(cancel_arrives)
    slow.unlink()
    cluster.await_empty()


def test_a_filesystem_that_goes_away_as_the_runner_logs_in_again_repeats_no_line(runner, site):
    first = runner.begin("echo once; until [ -e ~/go ]; do sleep 0.1; done; echo end").wait_for("once")
    until(lambda: JobFolder(first.job_dir).shown(None).offset, "the bookmark")
    first.kill_for_good()
    site.profile.write_text(
        f"{site.profile.read_text()}touch ~/asked; until [ -e ~/go ]; do sleep 0.1; done\n"
    )
    second = runner.start("attach", first.job_dir, "--resume")
    until((site.home / "asked").exists, "the login")
    with away(first.job_dir):
        (site.home / "go").touch()
        second.wait_for("end\n")
    assert (second.finish().code, second.out) == (0, "end\n")


@pytest.mark.parametrize("blocks_left", [0, long_case(1)])
def test_a_cancel_as_the_runner_resumes_on_a_full_disk_reaches_the_job(runner, cluster, blocks_left):
    with small_disk(runner.folder / "disk") as disk:
        first = runner.begin("echo working; sleep 300", job_dir=disk / "job").wait_for("working")
        first.kill_for_good()
        fill(disk, blocks_left)
        assert runner.cancel_while_resuming(disk / "job").verdict == ("cancelled", 130)
    assert cluster.state(first.job_id) in ("CANCELLED", "COMPLETING")


def test_the_lease_follows_the_ci_runner(runner, cluster):
    call = runner.begin("echo working; sleep 300", orphan_timeout="5s").wait_for("working")
    os.kill(call.python(), signal.SIGSTOP)  # the connection stays up, and the login node lives
    cluster.await_empty()
    os.kill(call.python(), signal.SIGCONT)
    call.wait_for("its runner had gone silent").process.terminate()
    assert call.finish().code == 130


def test_with_every_login_node_gone_it_gives_up_when_the_lease_does(runner, site, cluster):
    call = runner.begin("echo working; sleep 300", orphan_timeout="5s").wait_for("working")
    site.logins[0].kill()
    assert (call.finish().verdict, call.outputs["job-id"].isdigit()) == (("infrastructure", 75), True)
    cluster.await_empty()


@pytest.mark.parametrize(
    "fault, message",
    [
        ("wrong key", "refused the key"),
        ("no key", "not a private key"),
        ("unknown host", "is unknown. Put the line"),
        ("changed host", "has changed"),
        ("no python", "no Python 3.9 or newer on"),
        ("no slurm", "not on the login node's PATH"),
    ],
)
def test_what_cannot_work_is_rejected_at_once(runner, site, no_slurm_path, fault, message):
    private, public = new_key(site.folder / "other")
    env = {
        "wrong key": {"SLURM_ACTION_SSH_KEY": private},
        "no key": {"SLURM_ACTION_SSH_KEY": public},
        "unknown host": {"SLURM_ACTION_SSH_KNOWN_HOSTS": f"example.org {public}"},
        "changed host": {"SLURM_ACTION_SSH_KNOWN_HOSTS": f"[127.0.0.1]:{site.logins[0].port} {public}"},
    }.get(fault)
    profile = {"no python": "SLURM_ACTION_PYTHON=/bin/false", "no slurm": f"PATH={no_slurm_path}"}.get(
        fault, ""
    )
    site.profile.write_text(site.profile.read_text() + profile)
    call = runner.run("true", env=env)
    assert (call.verdict, message in call.reason, "Trying" in call.err) == (("rejected", 64), True, False)


def test_no_host_answering_is_infrastructure(runner):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        call = runner.run("true", ssh_host=f"127.0.0.1:{closed.getsockname()[1]}", retries=1)
    assert (call.verdict, "Connection refused" in call.reason) == (("infrastructure", 75), True)


def test_a_pasted_key_works_through_a_bastion(runner, site):
    bastion = site.login()
    env = {**site.env(site.logins[0]), "SLURM_ACTION_SSH_KEY": site.key.replace("\n", "\r\n").strip()}
    assert runner.run("true", ssh_jump=bastion.host, env=env).code == 0
    assert [login.count() for login in site.logins] == [1, 1]


def test_an_alias_from_the_users_own_files_works(runner, site):
    ssh = runner.env["HOME"] / ".ssh"
    ssh.mkdir()
    (ssh / "hosts").write_text(runner.env["SLURM_ACTION_SSH_KNOWN_HOSTS"])
    (ssh / "config").write_text(
        f"Host big\nHostName 127.0.0.1\nPort {site.logins[0].port}\nIdentityFile {site.folder}/user\n"
        f"UserKnownHostsFile {ssh}/hosts\nStrictHostKeyChecking no\nControlMaster auto\nControlPath {ssh}/%C\n"
    )
    own = {"SLURM_ACTION_SSH_HOST": "big", "SLURM_ACTION_SSH_KEY": None, "SLURM_ACTION_SSH_KNOWN_HOSTS": None}
    assert (runner.run("true", env=own).code, site.logins[0].count()) == (0, 1)
    (ssh / "hosts").write_text("")
    assert "is unknown" in runner.run("true", env=own).reason


def test_the_other_subcommands_work_on_the_clusters_state(runner, site):
    runner.env["SLURM_ACTION_STATE_DIR"] = "~/state"
    checks = runner.cli("doctor", "--submit").out
    assert "sees the working directory" in checks
    locks_little = 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < 2**30  # the nodes are this machine
    assert re.findall(r"(?m)^warn (\w+)", checks) == ["memlock"] * locks_little
    runner.cli("nodes", "add", "n1", reason="fan")
    assert runner.quarantined() == ["n1"]
    assert runner.run("exit 78").outputs["nodes"] == "n2"
    assert runner.cli("outage", "status").code == 78
    assert json.loads(runner.cli("report", format="json").out)["attempts"] == 2
    assert (site.home / "state/clusters/sandbox").is_dir()
