import fcntl
import gzip
import http.server
import json
import os
import random
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from slurm_action.engine.requires import unanswered
from tests.support.marks import long_case
from tests.support.step import ROOT, github

OUTAGE_LINE = "echo 'CondaHTTPError: HTTP 000'; exit 1"


@pytest.fixture
def server():
    """Answers /404 with that status, and /drip never in full. It is a proxy too."""
    asked, over = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            while self.path == "/drip" and not over.wait(0.2):
                self.wfile.write(b"H")
            if self.path != "/drip":
                self.send_response(int(self.path[-3:]))
                self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        over.set()
        running.shutdown()


def test_which_answers_count_as_up(server):
    url, _ = server
    down, _ = unanswered([f"{url}/{path}" for path in (200, 301, 401, 404, 429, 503, "drip")], time_limit=3)
    assert down == [f"{url}/429 (HTTP 429)", f"{url}/503 (HTTP 503)", f"{url}/drip (no answer in 3s)"]


def test_a_server_that_is_down_stops_this_job_and_no_other(local, server):
    url, _ = server
    call = local.run("touch ran", requires=f"{url}/200, {url.replace('//', '//me:secret@')}/503")
    assert (call.verdict, call.attempts, "secret" in call.text) == (("outage", 78), [], False)
    assert local.run("true").code == 0
    assert local.run("true", requires=f"{url}/503", on_outage="ignore").code == 0


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_sites_own_certificate_counts_if_the_system_trusts_it(local, tmp_path, is_trusted):
    key, certificate = tmp_path / "key.pem", tmp_path / "site.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=site"
    request += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run(request.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    trusting = ("unshare", "--mount", "sh", "-c", f'mount --bind {certificate} {bundle} && exec "$@"', "sh")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as running:
        running.RequestHandlerClass = type(
            "Handler", (running.RequestHandlerClass,), {"do_GET": lambda self: self.send_error(404)}
        )
        running.socket = context.wrap_socket(running.socket, server_side=True)
        threading.Thread(target=running.serve_forever).start()
        program = (*trusting * is_trusted, *local.program)
        call = local.run("true", requires=f"https://127.0.0.1:{running.server_port}", program=program)
        running.shutdown()
    assert call.verdict == (("success", 0) if is_trusted else ("rejected", 64))
    assert is_trusted or "a certificate that this host does not trust" in call.reason


def test_a_proxy_is_honoured(local, server):
    url, asked = server
    assert local.run("true", requires=f"{url}/200", env={"http_proxy": url}).code == 0
    assert asked == [f"{url}/200"]  # only a proxy is sent the whole URL


def test_an_outage_rule_is_dropped_if_all_of_requires_answers(local, server):
    local.run("true")
    assert local.run(OUTAGE_LINE, requires=f"{server[0]}/200").verdict == ("failure", 1)
    assert local.run(OUTAGE_LINE).verdict == ("outage", 78)


def test_on_outage(local):
    local.cli("outage", "trip", reason="one\n::error::two ##[error]three \x1b[2J")
    turned_away = local.run("true", env={"GITHUB_ACTIONS": "true", **github()})
    assert [line.split()[0] for line in turned_away.out.splitlines() if "two" in line] == ["::error"]
    assert "\x1b" not in turned_away.out
    assert local.run("true", on_outage="ignore").code == 0
    assert local.run("true", on_outage="wait", queue_timeout="1s").verdict == ("outage", 78)
    status = local.cli("outage", "status", "--json")
    assert (status.code, len(json.loads(status.out)["reports"])) == (78, 1)
    assert [local.cli("outage", verb).code for verb in ("clear", "status")] == [0, 0]


def test_nodes_and_classify(local):
    local.cli("nodes", "add", "n[1-2]", reason="fan")
    assert "Released n1" in local.cli("nodes", "remove", "n1").out
    assert local.quarantined() == ["n2"]
    assert [local.cli("nodes", "add", *words).code for words in (["n3"], ["../x", "--reason=r"])] == [64, 64]
    local.write(".github/slurm.yml", "rules: {linker: {kind: transient, contains: [ld.lld, Stale]}}")
    local.write("a.log", "ok\nld.lld: Stale\n")
    local.write("b.log", "ok\n")
    assert (
        local.cli("classify", "a.log", "b.log").out
        == "a.log:2: linker (transient): ld.lld: Stale\nb.log: no rule matches\n"
    )


def test_a_state_folder_that_cannot_be_written_costs_a_warning(local):
    local.state.write_text("a file")
    call = local.run("exit 78")
    assert (call.verdict, call.attempts[0]["exit_code"]) == (("outage", 78), 78)
    assert "Cannot write to the state folder" in call.err
    assert local.cli("outage", "trip", reason="r").code == 75


def test_a_lock_held_for_ever_blocks_nothing(local):
    local.cli("nodes", "add", "n1", reason="r")
    with open(local.state / "clusters/local/sweep.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert local.cli("nodes", "add", "n2", reason="r").code == 0
        assert local.run("true").verdict == ("success", 0)
        assert "warn locks" in local.cli("doctor").out
    assert local.quarantined() == ["n1", "n2"]


WRITER = """
import os, pathlib, sys
import filelock
from slurm_action.cluster_state import history, outages, quarantine
from slurm_action.cluster_state.store import Store
from slurm_action.cluster_state.sweep import lock
from slurm_action.model.task import Attempt
from slurm_action.model.verdict import Verdict, judgement
from slurm_action.util.clock import Clock

def write(number):
    store = Store(pathlib.Path(sys.argv[1]), lambda _: "local", Clock(), sys.exit)
    outages.report(store, outages.Identity(str(number), "c"), "down", 600)
    history.add(store, Attempt(1, "ci", judgement=judgement(Verdict.SUCCESS, "")), history.Source(name="ci"))
    quarantine.add(store, [f"n{number}"], "bad", 600)
    return store
"""


@pytest.mark.parametrize("count", [24, long_case(50)])
def test_many_writers_with_some_killed_leave_it_readable(local, count):
    killed = count * 3 // 10
    script = WRITER + "print(flush=True); input()\nfor _ in range(5): write(sys.argv[2])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {"PYTHONPATH": str(ROOT / "src")}}
    writers = [
        subprocess.Popen([sys.executable, "-c", script, local.state, str(n)], **pipes) for n in range(count)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    rng = random.Random(1)
    for writer in writers[:killed]:
        time.sleep(rng.random() / 50)
        writer.kill()
    assert {writer.wait() for writer in writers[killed:]} == {0}
    calls = [
        local.cli(*words)
        for words in (("nodes", "list", "--json"), ("outage", "status"), ("report", "--format=json"))
    ]
    assert [call.err for call in calls] == [""] * 3
    assert len(json.loads(calls[0].out)) == 16
    assert json.loads(calls[2].out)["attempts"] >= (count - killed) * 5


def test_an_empty_line_in_the_history_is_no_damage(local):
    """Two writers that meet can leave one."""
    subprocess.run(
        [sys.executable, "-c", WRITER + "write('1')", local.state],
        env={"PYTHONPATH": str(ROOT / "src")},
        check=True,
    )
    (path,) = local.state.glob("clusters/*/history/*.jsonl")
    path.write_text(f"{path.read_text()}\n{path.read_text()}")
    call = local.cli("report", "--format=json")
    assert (call.err, json.loads(call.out)["attempts"]) == ("", 2)


def test_two_users_of_one_group_share_it():
    assert os.getuid() == 0, "this test acts as two users, so it needs root"
    shared = Path(tempfile.mkdtemp())
    os.chown(shared, 0, 54321)
    shared.chmod(0o770)
    become = (
        "user = int(sys.argv[2]); os.setgroups([54321]); os.setgid(user); os.setuid(user); os.umask(0o077)\n"
    )
    steps = {
        54301: "lock(write(1)).__enter__()",
        54302: "store = write(2); print(len(outages.current(store, 600)), len(list(history.since(store, 0))));"
        "print(quarantine.remove(store, ['n1']), outages.clear(store), lock(store).__enter__())",
    }
    try:
        said = [
            subprocess.check_output(
                [sys.executable, "-c", WRITER + become + code, shared, str(user)],
                env={"PYTHONPATH": str(ROOT / "src")},
            )
            for user, code in steps.items()
        ]
    finally:
        shutil.rmtree(shared)
    assert said == [b"", b"2 2\nTrue True None\n"]


def test_state_under_no_known_name_comes_with_a_warning(local):
    for program in ("sbatch", "scontrol"):
        local.shim(program, "exit 1")
    assert "did not give the cluster's name" in local.cli("outage", "clear").err
    assert local.cli("outage", "clear", cluster="big").err == ""


def test_classify_says_when_a_log_is_not_text(local):
    local.write("a.gz", gzip.compress(b"GPU is lost\n" * 99, mtime=0))
    assert "a.gz is not plain text" in local.cli("classify", "a.gz").err
