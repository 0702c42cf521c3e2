"""Jobs that the kernel really kills for going over Slurm's memory limit."""

import pytest

from tests.support.marks import (
    with_memory_limits,
    with_memory_limits_and_accounting_as_a_long_case,
    with_memory_limits_with_and_without_accounting,
)

HOG = "tail /dev/zero"  # it keeps a line that never ends in memory
OUT_OF_MEMORY = ("out-of-memory", 137)

# The runner waits up to 90 s for a record that a lagging filesystem hides. No test here may need that wait.
GIVE_UP_SECONDS = 70


def run_promptly(step, text):
    call = step.begin(text, mem="100M")
    call.process.wait(GIVE_UP_SECONDS)
    return call.finish()


@with_memory_limits_and_accounting_as_a_long_case
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"exec {HOG}", id="main process"),
        pytest.param("make", id="child of make"),
        pytest.param(f"srun {HOG}", id="srun step"),
        pytest.param(f"srun {HOG} || true", id="srun step whose failure is ignored"),
    ],
)
def test_a_killed_process_is_out_of_memory(step, text):
    step.write("Makefile", f"all:\n\t{HOG}\n")
    call = run_promptly(step, text)
    assert call.verdict == OUT_OF_MEMORY
    assert call.verdicts == ["out-of-memory"]


@with_memory_limits_with_and_without_accounting
def test_a_killed_wrapper_is_out_of_memory(step):
    """The batch script is the child of slurmstepd. The highest score makes it the kernel's first choice."""
    text = f"""
        pid=$$
        while parent=$(($(ps -o ppid= -p $pid))); [ "$(ps -o comm= -p $parent)" != slurmstepd ]; do pid=$parent; done
        echo 1000 >/proc/$pid/oom_score_adj
        echo working
        {HOG}"""
    call = run_promptly(step, text)
    assert call.verdict == OUT_OF_MEMORY
    assert "working" in call.out


@with_memory_limits
def test_an_ordinary_users_job_is_limited_too(user_step):
    assert run_promptly(user_step, HOG).verdict == OUT_OF_MEMORY


@with_memory_limits
def test_a_job_within_its_limit_passes(step):
    assert run_promptly(step, "head -c 20M /dev/zero | tail >/dev/null").verdict == ("success", 0)


@with_memory_limits
def test_a_kill_for_another_reason_is_not_out_of_memory(step):
    assert run_promptly(step, "kill -KILL $$").verdict == ("failure", 137)


@with_memory_limits
def test_the_summary_shows_the_use_beside_the_request(step):
    call = step.run("head -c 60M /dev/zero | tail >/dev/null", mem="200M", time="10m", gpus=1)
    used = call.attempts[0]["usage"]
    assert 60 << 20 <= used["peak_memory_bytes"] < used["memory_bytes"] == 200 << 20
    assert used["gpus"] == 1
    assert " of 10m, " in call.summary
    assert " MB of 200 MB" in call.summary


@pytest.mark.long
@with_memory_limits
def test_a_rank_that_is_killed_in_one_shard_ends_its_step_and_no_other_shards(step):
    rank = f"[ $SLURM_ACTION_SHARD = 1 ] && exit; [ $SLURM_PROCID = 0 ] && exec sleep 600; exec {HOG}"
    call = step.run(f"srun bash -c '{rank}'", shards=2, nodes=2, mem="100M")
    assert call.verdicts == ["success", "out-of-memory"]
