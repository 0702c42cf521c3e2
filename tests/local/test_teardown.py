"""silence-timeout and teardown, with no Slurm."""

import signal

from tests.support.allocation import Held
from tests.support.step import is_alive, until

NOTE = 'echo "$SLURM_ACTION_OUTCOME" >>outcomes'


def test_teardown_runs_before_a_silent_command_is_ended(local):
    teardown = f'{NOTE}; kill -0 "$(cat pid)" && echo "alive, with $FROM_SETUP"'
    call = local.run(
        "trap 'exit 0' TERM; echo $$ >pid; sleep 100 & wait",
        setup="export FROM_SETUP=modules",
        silence_timeout="1s",
        teardown=teardown,
    )
    assert call.verdict == ("timeout", 124)
    assert "silence-timeout" in call.reason
    assert call.attempts[0]["exit_code"] is None
    assert local.lines("outcomes") == ["silence"]
    assert (call.evidence / "attempt-1/teardown.log").read_text() == "alive, with modules\n"


def test_output_in_a_scripts_own_file_is_not_silence(local):
    local.write("job.sh", "#!/bin/bash\n#SBATCH -o own.log\nfor i in {1..8}; do printf .; sleep 0.5; done")
    assert local.cli("run", script="job.sh", silence_timeout="2s").verdict == ("success", 0)


def test_output_that_the_log_cannot_take_is_not_silence(local):
    local.shim("tee", '[ "$call" != 1 ] || sleep 5')  # the log's filesystem stalls
    call = local.run("seq 200000", silence_timeout="2s")
    assert call.verdict == ("success", 0)
    assert call.out.endswith("200000\n")


def test_a_teardown_that_hangs_or_prints_a_fault_changes_no_verdict(local):
    teardown = f"{NOTE}; echo 'CUDA error: uncorrectable ECC error' $MY_TOKEN; sleep 100 & echo $! >pid; wait"
    call = local.run("exit 3", teardown=teardown, teardown_timeout="1s", env={"MY_TOKEN": "hunter2222"})
    assert call.verdict == ("failure", 3)
    assert local.lines("outcomes") == ["failure"]
    assert "teardown ran out of time" in call.text
    assert "hunter2222" not in call.text + (call.evidence / "attempt-1/teardown.log").read_text()
    assert not is_alive(local.lines("pid")[0])


def test_a_cancel_ends_a_teardown_that_hangs(local):
    """Left alone, this teardown would outlast the test's patience."""
    call = local.begin("true", teardown="echo $$ >pid; sleep 600", teardown_timeout="10m")
    [pid] = until(lambda: local.lines("pid"))
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    until(lambda: not is_alive(pid), "teardown's end")


def test_each_shard_has_its_own_teardown(local):
    call = local.run(
        '[ "$SLURM_ACTION_SHARD" = 1 ] || sleep 100', shards=2, silence_timeout="1s", teardown=NOTE
    )
    assert [shard["verdict"] for shard in call.result["shards"]] == ["success", "timeout"]
    assert sorted(local.lines("outcomes")) == ["silence", "success"]


def test_steps_inherit_both_and_the_allocation_has_neither(local):
    held = Held(local, silence_timeout="1s", teardown=f"{NOTE}; false")
    assert held.shell("sleep 100").code == 124
    assert held.run("true").verdict == ("success", 0)
    held.release()
    assert local.lines("outcomes") == ["silence", "success"]


def test_a_secret_that_teardown_masks_is_hidden_everywhere(local):
    value = "$(echo hush)-$(echo hush)"
    call = local.run(f"echo using {value}", teardown=f'echo "::add-mask::{value}"; echo revoking {value}')
    assert "revoking ***" in call.err
    assert (call.evidence / "attempt-1/slurm.log").read_text() == "using ***\n"
    assert "hush-hush" not in (call.evidence / "attempt-1/teardown.log").read_text()


def test_teardown_runs_although_its_log_cannot_be_opened(local):
    log = '"${GITHUB_OUTPUT%/github/*}/teardown.log"'
    call = local.run(f"rm {log}; mkdir {log}", teardown=f"rmdir {log}; echo cleaned")
    assert (call.verdict, "warning" in call.err) == (("success", 0), False)
    assert (call.evidence / "attempt-1/teardown.log").read_text() == "cleaned\n"
