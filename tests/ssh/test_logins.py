"""Certificates, second factors, few sessions, and each way to be refused, against real sshd."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from slurm_action.runner.ssh import refusals
from tests.support.allocation import Held, waiting_for
from tests.support.logins import CODE, SECOND_FACTOR, new_key
from tests.support.marks import long_case
from tests.support.step import until

KEY = "SLURM_ACTION_SSH_KEY"


def go_to(runner, site, *settings):
    logins = [site.login(settings=each) for each in settings]
    runner.env |= site.env(*logins)
    return logins


@pytest.fixture
def shared(runner, site):
    """Logs in as a person would, with a ControlMaster, and returns a test of whether that is still open."""
    sockets, masters = Path(tempfile.mkdtemp(dir="/tmp")), []  # a socket's path is short
    config = runner.env["HOME"] / ".ssh/config"
    config.parent.mkdir()
    config.write_text(f"ControlMaster auto\nControlPath {sockets}/%C\nIdentityFile {site.folder}/user\n")

    def log_in(login):
        token = site.folder / "token"
        token.write_text(f"#!/bin/sh\necho {CODE}\n")
        token.chmod(0o755)
        env = {**os.environ, "SSH_ASKPASS": str(token), "SSH_ASKPASS_REQUIRE": "force"}
        (site.folder / "known").write_text(runner.env["SLURM_ACTION_SSH_KNOWN_HOSTS"])
        ssh = ["ssh", "-F", config, "-o", f"UserKnownHostsFile={site.folder}/known", f"ssh://{login.host}"]
        masters.append(subprocess.Popen([*ssh, "-N"], stdin=subprocess.DEVNULL, env=env))
        until(lambda: list(sockets.iterdir()), "the shared connection")
        runner.env[KEY] = ""
        return lambda: subprocess.run([*ssh, "-O", "check"], capture_output=True).returncode == 0

    yield log_in
    for master in masters:
        master.kill()
        master.wait()
    shutil.rmtree(sockets)


def test_a_key_and_its_certificate_log_in_through_a_bastion(runner, site):
    subprocess.run(
        ["ssh-keygen", "-qt", "ecdsa", "-m", "PEM", "-N", "", "-f", site.folder / "pem"], check=True
    )
    key, certificate = site.certified("-5m:+2d", name="pem")
    bastion, login = go_to(runner, site, "", "")
    as_saved = f"\ufeff{key.strip()}{certificate}".replace("\n", "\r\n")
    call = runner.run("echo in", ssh_host=login.host, ssh_jump=bastion.host, env={KEY: as_saved})
    assert (call.verdict, call.out, bastion.count(), login.count()) == (("success", 0), "in\n", 1, 1)
    assert "The certificate" not in call.err


def test_an_allocation_logs_in_again_with_its_certificate(runner, site):
    held = Held(runner, env={KEY: "".join(site.certified("-5m:+30m"))}, time="1h")
    assert "which may be before this job does" in held.call.err
    del runner.env[KEY]
    site.logins[0].send(signal.SIGKILL, to="sshd")
    step = held.shell("echo in")
    assert (step.out, site.logins[0].count(), "The certificate" in step.err) == ("in\n", 2, False)
    held.release()


@pytest.mark.long
def test_an_open_login_outlasts_its_certificate_and_a_step_can_bring_a_new_one(runner, site):
    runner.env[KEY] = "".join(site.certified("-5m:+8s"))
    held = Held(runner)
    assert held.shell("sleep 8").code == held.shell("true").code == 0
    site.logins[0].send(signal.SIGKILL, to="sshd")
    assert "expired on" in held.run("true").reason
    assert held.shell("echo in", env={KEY: "".join(site.certified("-5m:+8s", name="new"))}).out == "in\n"
    assert held.shell("sleep 8", env={KEY: "".join(site.certified("-5m:+1d", name="newer"))}).code == 0
    site.logins[0].send(signal.SIGKILL, to="sshd")
    assert held.shell("echo in", env={KEY: ""}).out == "in\n"
    held.release()


@pytest.mark.parametrize("command", ["run --run=true", "allocate"])
def test_an_expired_certificate_is_rejected_with_its_date(runner, site, command):
    env = {KEY: "".join(site.certified("20200101:202003041230")), "TZ": "Asia/Tokyo"}
    call = runner.cli(*command.split(), env=env)
    assert (call.verdict, site.logins[0].count()) == (("rejected", 64), 0)
    assert "The certificate in ssh-key expired on 2020-03-04 12:30 UTC" in call.reason


@pytest.mark.parametrize(
    "valid, status",
    [
        ("-5m:+1h", "warn"),
        long_case("-5m:+30d", "ok"),
        long_case("always:forever", "ok"),
        long_case("0x1:0x7fffffffff00", "ok"),
    ],
)
def test_doctor_says_when_the_certificate_ends(runner, site, valid, status):
    found = json.loads(runner.cli("doctor", "--json", env={KEY: "".join(site.certified(valid))}).out)
    assert (found["checks"][0]["name"], found["checks"][0]["status"]) == ("certificate", status)


def test_one_session_is_enough(runner, site):
    [login] = go_to(runner, site, "MaxSessions 1")
    call = runner.run("echo made | tee out", fetch="out")
    assert (call.verdict, call.out, runner.lines("out"), login.count()) == (
        ("success", 0),
        "made\n",
        ["made"],
        1,
    )


@pytest.mark.long
def test_steps_side_by_side_log_in_beside_the_one_session(runner, site, cluster):
    go_to(runner, site, "MaxSessions 1")
    held = Held(runner)
    first = held.begin(f"echo begun; {waiting_for('a', 'b')}").wait_for("begun")
    assert held.run(waiting_for("b", "a")).verdict == first.finish().verdict == ("success", 0)
    assert "Trying" not in first.err
    assert held.release().code == 0
    cluster.await_empty()


def test_an_open_connection_gets_past_a_second_factor_and_stays_open(runner, site, shared, cluster):
    closed, login = go_to(runner, site, SECOND_FACTOR, SECOND_FACTOR)
    is_open = shared(login)
    assert runner.run("echo in").out == "in\n"
    held = Held(runner)
    assert held.shell("echo in").out == "in\n"
    held.release()
    cluster.await_empty()
    assert (is_open(), closed.count(), login.count()) == (True, 0, 1)


@pytest.mark.long
def test_a_run_waits_for_a_session_of_the_open_connection(runner, site, shared):
    [login] = go_to(runner, site, f"{SECOND_FACTOR}\nMaxSessions 1")
    is_open = shared(login)
    first = runner.begin("echo begun; sleep 300").wait_for("begun")
    second = runner.begin("echo in").wait_for("MaxSessions")
    first.process.terminate()
    assert (first.finish().code, second.finish().out, is_open(), login.count()) == (130, "in\n", True, 1)


@pytest.mark.parametrize(
    "settings, has_key, message",
    [
        (SECOND_FACTOR, True, "second factor or a password, which a workflow cannot give. Leave ssh-key out"),
        (
            SECOND_FACTOR,
            False,
            "second factor or a password, which a workflow cannot give. No shared connection",
        ),
        ("PubkeyAuthentication no\nGSSAPIAuthentication yes", True, "takes only Kerberos"),
        ("AuthorizedKeysFile none", False, "refused the runner's own keys, and ssh-key is empty. No shared"),
        ("AuthorizedKeysFile none\nMaxAuthTries 1", True, "too many tries"),
        ("Ciphers 3des-cbc", True, "no algorithm in common"),
        ("ForceCommand echo Only scp", True, "forced command"),
        ("ForceCommand /usr/sbin/nologin", True, "has no login shell"),
        long_case("MaxSessions 0", True, "runs no command"),
    ],
)
def test_a_hosts_refusal_has_its_own_message(runner, site, shared, settings, has_key, message):
    go_to(runner, site, settings)
    call = runner.run("true", env={} if has_key else {KEY: ""})
    assert (call.verdict, "Trying" in call.err) == (("rejected", 64), False)
    assert message in call.reason


@pytest.mark.parametrize(
    "said, message",
    [
        ("Your account has expired; please contact your system administrator.\n", "account on a has expired"),
        (
            "@       WARNING: REVOKED HOST KEY DETECTED!   @\nHost key verification failed.\n",
            "marked as revoked",
        ),
        ("Password change required but no TTY available.\n", "password on a has expired"),
    ],
)
def test_refusals_that_need_another_account_or_the_sites_list(said, message):
    """The words are those in the source of pam_unix and of OpenSSH."""
    assert message in (refusals.of_the_host(said, "a") or refusals.of_the_session(said, "a"))


def test_a_bastion_that_passes_nothing_on(runner, site):
    bastion, login = go_to(runner, site, "AllowTcpForwarding no", "")
    assert (
        "does not pass connections on"
        in runner.run("true", ssh_host=login.host, ssh_jump=bastion.host).reason
    )


def test_a_keys_fault_has_its_own_message(runner, site):
    key, certificate = site.certified("-5m:+1d")
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "secret", "-f", site.folder / "locked"], check=True
    )
    messages = {
        key: "put the certificate in ssh-key",
        key + certificate[:80]: "certificate in ssh-key cannot be read",
        certificate: "but no key",
        key + certificate * 2: "several certificates",
        new_key(site.folder / "other")[0] + certificate: "is for another key",
        "".join(site.certified("-5m:+1d", user="somebody")): "which is for somebody",
        "".join(site.certified("20900101:20900102")): "not valid before 2090-01-01 00:00 UTC",
        (site.folder / "locked").read_text(): "has a passphrase",
        key[:100] + key[200:]: "not a private key",
    }
    calls = {message: runner.begin("true", env={KEY: text}) for text, message in messages.items()}
    assert {
        message: call.reason for message, call in calls.items() if message not in call.finish().reason
    } == {}
    assert {call.verdict for call in calls.values()} == {("rejected", 64)}


def test_an_empty_secret_is_named(runner):
    assert (
        "ssh-key is empty. Check the user, and that the secret is set"
        in runner.run("true", env={KEY: ""}).reason
    )


def test_the_runners_own_certificate_has_its_date_too(runner, site):
    site.certified("20200101:20200304")
    (runner.env["HOME"] / ".ssh").mkdir()
    (runner.env["HOME"] / ".ssh/config").write_text(f"IdentityFile {site.folder}/certified\n")
    assert "certificate of the runner expired on 2020-03-04" in runner.run("true", env={KEY: ""}).reason


@pytest.mark.parametrize("command", ["doctor", "run"])
def test_a_profile_that_starts_another_shell_is_given_none_of_the_runs_text(runner, site, command):
    site.profile.write_text(f"{site.profile.read_text()}exec bash\n")
    call = runner.cli(command, run="echo $(touch ~/ran)")
    assert (call.code, "starts another shell" in call.reason) == (64, True)
    assert not (site.home / "ran").exists()


def test_a_banner_is_not_taken_for_sshs_words(runner, site):
    banner = runner.write(
        "banner", "If ssh says Host key verification failed.\nREMOTE HOST IDENTIFICATION HAS CHANGED\n"
    )
    go_to(runner, site, f"Banner {banner}\nAuthorizedKeysFile none")
    assert "refused the key" in runner.run("true").reason


def test_the_profile_gets_no_arguments(runner, site):
    """conda's `activate` would take them for the name of an environment."""
    site.profile.write_text(f"{site.profile.read_text()}[ $# = 0 ] || exit\n")
    assert runner.run("echo in").out == "in\n"
