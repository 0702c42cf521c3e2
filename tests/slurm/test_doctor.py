"""What doctor finds before a first workflow fails on it."""

import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from slurm_action.cli.subcommands import surroundings
from tests.support.logins import free_port
from tests.support.marks import long_case


@pytest.fixture
def url():
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def doctor(step, *words, **options):
    call = step.cli("doctor", "--json", *words, **options)
    return call.code, {check["name"]: check for check in json.loads(call.out)["checks"]}


def test_nodes_that_cannot_reach_what_the_runner_can(step, url):
    """A proxy that is not there stands for the missing route."""
    setup = f"export http_proxy=http://127.0.0.1:{free_port(0)}"
    secret = url.replace("//", "//me:hunter22@")
    code, checks = doctor(step, "--submit", requires=f"{secret}/simple?key=1", setup=setup)
    assert (code, checks["requires"]["status"], checks["network"]["status"]) == (0, "ok", "warn")
    assert checks["network"]["detail"] == f"n1 cannot reach {url}."
    assert checks["memlock"]["detail"].startswith("A job on n1 can lock ")


@pytest.mark.parametrize("program", ["curl", long_case("wget"), long_case("ls")])
def test_a_node_asks_with_what_it_has(local, url, program):
    dead = f"http://127.0.0.1:{free_port(0)}"
    setup = f'mkdir -p few; ln -sf "$(type -P bash)" "$(type -P {program})" few; PATH=$PWD/few'
    _, checks = doctor(local, "--submit", requires=f"{url}/missing, {dead}/a", setup=setup)
    assert checks["network"]["detail"].endswith(
        "has no curl or wget." if program == "ls" else f"reach {dead}."
    )
    assert checks["requires"]["status"] == "warn"


@pytest.mark.parametrize(
    "limit, status", [("64", "warn"), ("8192", "warn"), ("4194304", "ok"), ("unlimited", "ok")]
)
def test_a_low_limit_on_locked_memory(limit, status):
    [check] = surroundings.locked_memory(f"locked memory: {limit}\n", "n1")
    assert check.status == status


@pytest.mark.parametrize(
    "line, login_shell, expected",
    [
        ("exec sh", False, (0, "warn")),
        ("exec sh", True, (1, "fail")),
        ("[[ $- != *i* ]] || exec sh", True, (0, "ok")),
    ],
)
def test_a_profile_that_starts_another_shell(local, line, login_shell, expected):
    (local.env["HOME"] / ".bash_profile").write_text(f"{line}\n")
    code, checks = doctor(local, login_shell=login_shell)
    assert (code, checks["profile"]["status"]) == expected
