"""The job folder is on a small tmpfs that fills up. The guest of tests/nfs is too slow for this much output."""

import os
import re
import signal
import subprocess
import time

import pytest

from tests.support.allocation import Held
from tests.support.small_disk import fill, small_disk
from tests.support.step import is_alive, until

MIB = 1 << 20


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as path:
        yield path


@pytest.mark.long
def test_output_beyond_64_mib_is_counted_as_lost_and_does_not_stall_the_job(local, disk):
    text = f"""echo first; until [ -e full ]; do sleep 0.1; done
        head -c {70 * MIB} < <(yes "$(printf %01023d 0)"); touch printed
        until [ -e freed ]; do sleep 0.1; done; echo last"""
    call = local.begin(text, job_dir=disk / "job").wait_for("first\n")
    fill(disk)
    local.write("full", "")
    until((local.workspace / "printed").exists, "the job to print")
    (disk / "filler").unlink()
    until(lambda: b"were lost here" in call.raw[-MIB:], "the mark in the log")
    local.write("freed", "")
    assert call.finish().verdict == ("success", 0)

    before, lost, after = re.split(r"\nslurm-action: (\d+) bytes of output were lost here.*\n", call.out)
    assert len(before) >= 64 * MIB
    assert len(before) + int(lost) + len(after) == len("first\n") + 70 * MIB + len("last\n")
    assert after.endswith("last\n")
    assert f"{int(lost):,} bytes of the job's output are lost" in call.err


@pytest.mark.parametrize("slurm_writes", ["before the disk is full", "as soon as there is room"])
def test_held_output_overwrites_no_line_that_slurm_has_added(local, disk, slurm_writes):
    log, slurms_line = disk / "job/attempt-1/log", "slurmstepd: error: JOB 7 CANCELLED DUE TO PREEMPTION"
    early, late = ":", f"echo '{slurms_line}' >>{log}"
    if slurm_writes.startswith("before"):
        early, late = late, early
    # The disk has room again just after the first try to send the held output.
    then_room = f'$real "$@" && exit; rm {disk}/filler; {late}; exit 1'
    local.shim("dd", f"if [[ $* == *conv=notrunc ]]; then {then_room}; fi")
    text = "echo first; until [ -e full ]; do sleep 0.1; done; printf '%05000d\\n' 1"
    call = local.begin(text, job_dir=disk / "job").wait_for("first\n")
    subprocess.run(early, shell=True, check=True)
    fill(disk)
    local.write("full", "")
    assert call.finish().verdict == ("success", 0)
    assert call.out == log.read_text()
    assert f"{slurms_line}\n" in call.out
    assert call.out.endswith(f"{1:05000}\n")


def test_a_job_that_is_killed_while_it_holds_output_says_that_some_may_be_missing(local, disk):
    text = (
        "echo first; until [ -e full ]; do sleep 0.1; done; printf '%09000d\\n' 1; touch printed; sleep 300"
    )
    call = local.begin(text, job_dir=disk / "job", retries=0).wait_for("first\n")
    fill(disk)
    local.write("full", "")
    until((local.workspace / "printed").exists, "the job to print")
    subprocess.run(["pkill", "-KILL", "--session", call.job_id], check=True)
    (disk / "filler").unlink()
    assert not call.finish().out.endswith("1\n")
    assert "its last output may be missing" in call.err


def test_a_runner_that_is_killed_while_the_disk_is_full_carries_on(local, disk):
    call = local.begin("echo first; until [ -e go ]; do sleep 0.1; done; echo last", job_dir=disk / "job")
    call.wait_for("first\n")
    fill(disk)
    os.kill(call.python(), signal.SIGKILL)
    call.wait_for("carrying on")
    time.sleep(3)
    (disk / "filler").unlink()
    local.write("go", "")
    assert call.finish().verdicts == ["success"]
    assert call.out == "first\nlast\n"
    assert "only watches" not in call.err


def test_a_run_that_is_cancelled_as_it_resumes_on_a_full_disk_ends(local, disk):
    text = "echo $$; until [ -e go ]; do sleep 0.1; done; echo unseen; exec sleep 300"
    first = local.begin(text, job_dir=disk / "job")
    pid = int(until(lambda: first.out))
    first.kill_for_good()
    local.write("go", "")
    until(lambda: "unseen" in (disk / "job/attempt-1/log").read_text(), "the line that nobody shows")
    fill(disk)
    second = local.cancel_while_resuming(disk / "job")
    assert second.verdict == ("cancelled", 130)
    assert second.out.endswith("unseen\n")
    until(lambda: not is_alive(pid), "the job's end", 20)


@pytest.mark.parametrize("blocks_left", [0, 1])
def test_a_cancel_as_the_runner_resumes_on_a_full_disk_keeps_a_finished_verdict(local, disk, blocks_left):
    local.run("exit 3", job_dir=disk / "job")
    fill(disk, blocks_left)
    assert local.cancel_while_resuming(disk / "job").verdict == ("failure", 3)


def test_a_step_that_is_cancelled_while_the_disk_is_full_ends(local, disk):
    held = Held(local, job_dir=disk / "job")
    call = held.begin("echo $$; exec sleep 300").wait_for("runs this step")
    pid = int(until(lambda: call.out))
    fill(disk)
    call.process.terminate()
    assert call.finish().verdict == ("cancelled", 130)
    until(lambda: not is_alive(pid), "the step's end", 20)
    (disk / "filler").unlink()
    held.release()
