"""A log's lines decide the verdict of a whole run."""

import pytest

from tests.support.step import github

PIP_WARNING = (
    "WARNING: Retrying (Retry(total=0, connect=None, read=None, redirect=None, status=None))"
    " after connection broken by 'NewConnectionError(...)': /simple/a/"
)


def fail_with(local, *lines, **inputs):
    local.write("output", "\n".join(lines) + "\n")
    return local.run("cat output; exit 1", **inputs)


@pytest.mark.parametrize("then", ["Successfully installed a-1", "collected 1 item"], ids=["pip", "pip -q"])
def test_a_test_that_fails_after_pip_used_another_index_is_a_failure(local, then):
    assert fail_with(local, PIP_WARNING, then, "FAILED test_a").verdict == ("failure", 1)
    assert local.cli("outage", "status").code == 0


NO_INDEX = (PIP_WARNING, "ERROR: No matching distribution found for a")
BRANCHES = (github(), github("other", "b" * 40))


def test_pip_that_reached_no_index_is_an_outage_that_stops_only_its_own_repository(local):
    assert local.run("true", env=github()).code == 0
    for env in BRANCHES:
        call = fail_with(local, *NO_INDEX, env=env)
        assert (call.verdicts, call.code, "may have no network" in call.reason) == (["outage"], 78, True)
    assert local.run("true", env=github("third", "c" * 40)).verdict == ("outage", 78)
    another = github(GITHUB_REPOSITORY="org/another")
    assert local.run("true", env=another).verdict == ("success", 0)
    assert local.cli("outage", "status", env=another).code == 0


def test_a_job_that_never_passed_reports_no_outage_and_is_told_of_nodes_with_no_network(local):
    assert local.run("true", env=github(GITHUB_JOB="another-job")).code == 0
    for env in BRANCHES:
        call = fail_with(local, *NO_INDEX, env=env)
        assert (call.verdict, "may have no network" in call.reason) == (("failure", 1), True)
    assert "No outage" in local.cli("outage", "status").out


@pytest.mark.parametrize("line", ["OSError: [Errno 116] Stale file handle", "fatal: early EOF"])
def test_a_transient_line_is_retried_and_blames_nobody(local, line):
    call = local.run(f"test -e tried && exit 0; touch tried; echo '{line}'; exit 1")
    assert [attempt["verdict"] for attempt in call.attempts] == ["infrastructure", "success"]
    assert local.quarantined() == []
    assert local.cli("outage", "status").code == 0


def test_a_built_in_rule_can_be_switched_off(local):
    local.write(".github/slurm.yml", "rules: {git-transfer: false}")
    assert fail_with(local, "fatal: early EOF").verdict == ("failure", 1)


def test_classify_says_which_rules_need_a_gpu(local):
    local.write("a.log", "No CUDA GPUs are available\n")
    assert "gpu-missing (transient, if the job was granted a GPU)" in local.cli("classify", "a.log").out


def test_a_line_in_the_middle_of_a_flood_still_counts(local):
    flood = "head -c 20M < <(yes compiling)"
    call = local.run(f"{flood}; echo 'OSError: [Errno 116] Stale file handle'; {flood}; exit 1", retries=0)
    assert call.verdict == ("infrastructure", 75)
