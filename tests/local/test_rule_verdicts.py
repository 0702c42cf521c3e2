"""A log's lines decide the verdict of a whole run."""

import pytest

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


def test_pip_that_reached_no_index_is_an_outage(local):
    call = fail_with(local, PIP_WARNING, "ERROR: No matching distribution found for a")
    assert call.verdict == ("outage", 78)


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
