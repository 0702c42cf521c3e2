"""Where `forks` is checked. tests/unit/test_forks.py has the table of events."""

import json

import pytest

from tests.support.allocation import table_in
from tests.support.forks import LABEL, GitHub, git
from tests.support.step import LAUNCHER


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return GitHub(tmp_path_factory.mktemp("hub"))


@pytest.fixture
def local(local, hub):
    event = local.folder / "event.json"
    event.write_text(json.dumps(hub.labeled()))
    local.env |= {
        "GITHUB_EVENT_NAME": "pull_request_target",
        "GITHUB_EVENT_PATH": event,
        "GITHUB_WORKSPACE": local.workspace,
        "GITHUB_SHA": hub.commits["base"],
    }
    hub.check_out(local.workspace, "head")
    return local


@pytest.mark.parametrize(
    "command", ["run --run=true", "run --dry-run --run=true", "allocate", "doctor", "report"]
)
def test_nothing_is_read_as_config_or_copied_first(local, command):
    local.write(".github/slurm.yml", "not: [YAML")
    calls = local.shim("ssh", "exit 255")
    call = local.cli(*command.split(), ssh_host="127.0.0.1:1")
    assert (call.verdict, calls()) == (("rejected", 64), [])
    assert "from the fork stranger/code" in call.reason


def test_the_config_file_cannot_set_it(local):
    local.write(".github/slurm.yml", "defaults: {forks: allow}")
    assert "from the fork" in local.run("true").reason
    assert "'forks' cannot stand here" in local.run("true", env={"GITHUB_EVENT_NAME": "push"}).reason


def test_an_approved_job_can_report_an_outage(local):
    call = local.run(
        f"{LAUNCHER} outage trip --reason index",
        forks=f"label:{LABEL}",
        setup="export SLURM_ACTION_PYTHON=python3",
    )
    assert call.verdict == ("success", 0)


def test_each_step_checks_with_the_allocations_value_and_release_never_does(local, job, hub):
    job.enter(forks=f"label:{LABEL}")
    assert job.run("cat who").out == "head"
    hub.fetch(local.workspace, "pushed")
    git(local.workspace, "checkout", "-q", hub.commits["pushed"])
    for call in (job.run("touch ran"), job.action("run", run="touch ran")):
        assert (call.code, "but the label approved" in call.text) == (64, True)
    assert not (local.workspace / "ran").exists()
    assert job.action("run", run="cat who", forks="allow").out == "pushed"
    verdicts = [row["verdict"].split()[-1] for row in table_in(job.action("release").summary)]
    assert verdicts == ["success", "rejected", "rejected", "success"]


@pytest.mark.parametrize("forks, reason", [("", "from the fork"), (LABEL, "Bad value")])
def test_after_a_refused_enter_no_shell_step_runs_on_the_runner(local, job, forks, reason):
    local.write(".github/slurm.yml", "not: [YAML")
    assert job.action("enter", forks=forks, job_dir=local.folder / "own").verdict == ("rejected", 64)
    assert reason in (local.folder / "own/result.json").read_text()
    always = job.run("touch ran")
    assert (always.code, reason in always.text, (local.workspace / "ran").exists()) == (
        64,
        True,
        False,
    )
    released = job.action("release")
    assert (released.code, "never got its nodes" in released.err) == (0, True)
