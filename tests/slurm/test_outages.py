"""The breaker, between real jobs."""

import pytest

from tests.support.step import github, until


def test_a_matrix_learns_of_an_outage_once(step, cluster):
    one_at_a_time = {"sbatch_args": "-w n1 --exclusive", "env": github()}
    first = step.begin(
        "echo working; until [ -e go ]; do sleep 0.1; done; exit 78", **one_at_a_time
    ).wait_for("working")
    queued = step.begin("touch ran", setup="touch ran", **one_at_a_time).wait_for("Submitted")
    step.write("go", "")
    assert first.finish().verdict == queued.finish().verdict == ("outage", 78)
    assert not (step.workspace / "ran").exists()
    sbatch = step.shim("sbatch")
    rest = [step.run("true", env=github()) for _ in range(16)]
    assert ({call.verdict for call in rest}, sbatch()) == ({("outage", 78)}, [])
    for told in (queued.reason, rest[0].reason):
        assert all(
            part in told for part in ("org/code@main reported", "code 78", "open until", "outage clear")
        )


@pytest.mark.long
def test_two_branches_stop_all_until_the_ttl_ends(step):
    pull_request = github(commit="b" * 40, GITHUB_REF="refs/pull/1/merge", GITHUB_HEAD_REF="main")
    other, third = github("other", "c" * 40), github("third", "d" * 40)
    assert [step.run("exit 78", env=env).outputs["attempts"] for env in (github(), pull_request)] == [
        "1",
        "1",
    ]
    assert step.run("true", env=other).code == 0
    step.run("echo 'CondaHTTPError: HTTP 000 CONNECTION FAILED'; exit 1", env=other, outage_ttl="10s")
    assert step.run("true", env=third).verdict == ("outage", 78)
    assert step.cli("outage", "status", env=third).code == 78
    assert "only for org/code" in step.cli("outage", "status").out
    until(lambda: step.run("true", env=third).code == 0, "the breaker to reset though jobs are turned away")


def test_one_commit_as_a_branch_and_as_a_tag_stops_no_other_commit(step):
    assert step.run("exit 78", env=github()).verdict == ("outage", 78)
    tag = github(GITHUB_REF="refs/tags/v1")
    assert step.run("exit 78", env=tag, on_outage="ignore").verdicts == ["outage"]
    assert step.run("true", env=github("other", "b" * 40)).verdict == ("success", 0)


def test_failing_tests_after_a_warning_from_pip_stop_no_other_branch(step):
    step.write(
        "output",
        "WARNING: Retrying (Retry(total=0, connect=None, read=None, redirect=None, status=None))"
        " after connection broken by 'NewConnectionError(...)': /simple/a/\n"
        "Successfully installed a-1\nFAILED test_a\n",
    )
    for env in (github(), github("other", "b" * 40)):
        assert step.run("cat output; exit 1", env=env).verdict == ("failure", 1)
    assert step.run("true", env=github("third", "c" * 40)).verdict == ("success", 0)


def test_a_queued_job_keeps_its_place_if_the_outage_ends(step, cluster):
    call = step.begin("true", sbatch_args="--hold").wait_for("Submitted")
    stop = call.job_dir / "attempt-1/stop"
    step.cli("outage", "trip", reason="maintenance")
    until(stop.exists)
    step.cli("outage", "clear")
    until(lambda: not stop.exists())
    cluster("scontrol", "release", call.job_id)
    assert call.finish().verdicts == ["success"]


def test_a_waiting_job_that_is_turned_away_runs_afterwards(step, cluster):
    call = step.begin("true", sbatch_args="--begin=now+5", on_outage="wait", retries=0).wait_for("Submitted")
    step.cli("outage", "trip", reason="maintenance")
    call.wait_for("Waiting for the outage to end")
    step.cli("outage", "clear")
    assert call.finish().verdicts == ["outage", "success"]


def test_a_local_step_shares_the_clusters_breaker_with_the_controller_dead(step, cluster):
    cluster.stop("slurmctld")
    assert step.run("true", preflight="exit 78", scheduler="local").verdict == ("outage", 78)
    assert step.run("true").verdict == ("outage", 78)
