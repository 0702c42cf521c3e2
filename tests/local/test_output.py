"""The end of a job's output: it is in the log, whole and once, or else the run says what is missing."""

import re

import pytest

from tests.support.allocation import Held
from tests.support.short_waits import with_short_waits
from tests.support.small_disk import fill, small_disk


@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_filter_in_the_background_gets_to_finish(local, in_a_step):
    held = in_a_step and Held(local)
    call = (held or local).run("exec > >(sleep 0.7; cat; sleep 0.7; echo last); echo first")
    assert (call.out, "left a process" in call.err) == ("first\nlast\n", False)
    assert not held or held.release().code == 0


def test_a_process_that_keeps_the_output_open_is_named_as_the_reason_for_the_logs_end(local):
    call = local.run("sleep 300 & echo first")
    assert (call.verdict, call.out, "left a process running" in call.err) == (("success", 0), "first\n", True)


def test_what_a_slow_log_lacks_of_a_scripts_own_file_is_counted(local):
    local.shim("dd", "sleep 0.3; set -- bs=65536 count=1")
    local.write("job.sh", "#SBATCH -o own.log\nhead -c 9000000 < <(yes)")
    call = local.cli("run", script="job.sh", program=with_short_waits(filesystem_patience=5))
    lacking = re.search(r"The log lacks the last ([0-9,]+) bytes", call.err)
    assert len(call.raw) + int(lacking[1].replace(",", "")) == 9_000_000
    assert call.verdict == ("success", 0)


@pytest.mark.parametrize("blocks_left", [0, 2, 4])
def test_a_full_disk_on_the_node_repeats_and_loses_nothing(local, blocks_left):
    """The daemon keeps the output open, so its last piece is cut off with only a part in the node's copy."""
    local.write("numbers", "".join(f"{number}\n" for number in range(1, 30001)))
    with small_disk(local.folder / "node") as disk:
        local.shim("mktemp", f'[[ $2 != /tmp/* ]] || set -- -d "{disk}/${{2##*/}}"')
        text = "echo 0; until [ -e full ]; do sleep 0.05; done; cat numbers; sleep 300 &"
        held = Held(local)
        call = held.begin(text).wait_for("0\n")
        fill(disk, blocks_left)
        local.write("full", "")
        assert call.finish().verdict == ("success", 0)
        held.release()
    assert call.out.split() == list(map(str, range(30001)))
