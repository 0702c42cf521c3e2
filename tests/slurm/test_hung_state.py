"""A state-dir that hangs costs one warning. Each call here would wait for ever if it did not."""

import subprocess

import pytest

from tests.support.stoppable import StoppableFolder

WARNING = "has not answered for 3s"


@pytest.fixture
def state(step):
    with StoppableFolder(step.folder) as folder:
        step.env["SLURM_ACTION_STATE_DIR"] = folder.path
        yield folder


@pytest.fixture
def in_actions(step):
    """There the job folder is under RUNNER_TEMP, and not under state-dir."""
    step.env["RUNNER_TEMP"] = step.folder


def test_a_run_goes_on_with_its_job_folder_elsewhere(step, state):
    state.hang()
    call = step.run("echo worked")
    assert call.verdict == ("success", 0)
    assert call.out == "worked\n"
    assert call.err.count(WARNING) == 1
    assert call.job_dir.is_relative_to(step.env["HOME"])


@pytest.mark.parametrize("code, verdict", [(3, "failure"), (78, "outage")])
def test_a_hang_in_mid_run_costs_no_log_line_and_no_verdict(step, state, in_actions, code, verdict):
    call = step.begin(f"echo first; until [ -e go ]; do sleep 0.1; done; echo last; exit {code}")
    call.wait_for("first\n")
    state.hang()
    step.write("go", "")
    assert call.finish().verdict == (verdict, code)
    assert call.out == "first\nlast\n"
    assert call.err.count(WARNING) == 1


def test_a_retry_needs_no_shared_state(step, state, in_actions):
    state.hang()
    call = step.run("[ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77")
    assert call.verdicts == ["node-fault", "success"]
    assert "Quarantined" not in call.err


def test_a_call_ends_although_it_is_stuck_behind_another_process(step, state):
    """The kernel does not end a thread that waits for another's look-up, so Python cannot exit."""
    state.hang()
    with subprocess.Popen(["stat", state.path / "clusters"], stderr=subprocess.DEVNULL):
        try:
            assert step.start("outage", "status").process.wait(20) == 0
        finally:
            state.recover()


def test_state_is_shared_again_once_it_answers(step, state, in_actions):
    state.hang()
    call = step.begin("echo started; until [ -e go ]; do sleep 0.1; done; exit 78").wait_for("started\n")
    state.recover()
    step.write("go", "")
    assert WARNING in call.finish().err
    assert step.cli("outage", "status").code == 78


@pytest.mark.parametrize(
    "words, code",
    [
        ("outage status", 0),
        ("report", 0),
        ("outage clear", 75),
        ("nodes add n1 --reason=fan", 75),
        ("doctor", 1),
    ],
)
def test_a_subcommand_warns_and_claims_no_change(step, state, words, code):
    state.hang()
    call = step.cli(*words.split())
    assert call.code == code
    assert WARNING in call.err
