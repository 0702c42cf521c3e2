"""int() raises for over 4,300 digits, so no reader may hand it a number of any length."""

from types import SimpleNamespace

import pytest

from slurm_action.cli.subcommands.surroundings import locked_memory
from slurm_action.evidence import stack_dumps
from slurm_action.model import record
from slurm_action.model.options import read_value
from slurm_action.model.plan import Request
from slurm_action.model.scheduler import Job, JobId, JobState
from slurm_action.slurm import like_sbatch, replies
from slurm_action.util.errors import Rejected
from slurm_action.util.process import Finished

LONG = "9" * 5000


def test_such_a_time_is_rejected():
    with pytest.raises(Rejected, match="write a duration such as 45m"):
        read_value("time", LONG)


@pytest.mark.parametrize("limit", [LONG, f"{LONG}-1", f"1:{LONG}"], ids=["minutes", "days", "seconds"])
def test_such_a_limit_from_squeue_is_unknown(limit):
    reply = Finished(0, f"7|RUNNING|0:0|n1|0|N/A|N/A|0:0|ci|None|ci-abc|/x|/y|{limit}|\n")
    (status,) = replies.queue_statuses(reply, [Job(JobId("7"), "ci-abc")])
    assert (status.state, status.time_limit) == (JobState.RUNNING, 0)


def test_such_a_release_is_unknown():
    assert replies.release(Finished(0, f"slurm {LONG}.11.5")) == ("", ())


@pytest.mark.parametrize("value", [LONG, f"USR1@{LONG}"], ids=["signal", "notice"])
def test_such_a_signal_is_left_to_sbatch(value):
    asked = Request([f"--signal={value}"], [])
    assert like_sbatch.time_warning(SimpleNamespace(request=asked), {}, reserve=30) is None


@pytest.mark.parametrize(
    "before, after, losses", [("4", "3", 1), (LONG, "3", 0), ("4", LONG, 0)], ids=["sane", "before", "after"]
)
def test_such_a_count_of_gpus_blames_no_node(before, after, losses):
    lines = f"check_before=n1 gpus nvidia:0 {before}\ncheck_after=n1 gpus nvidia:0 {after}\n"
    assert len(record.parse(lines.encode()).losses) == losses


def test_a_process_with_such_an_id_is_left_out():
    lines = [
        f"n1 {pid} process parent={parent} python=0 name=a" for pid, parent in ((LONG, 1), (2, LONG), (3, 1))
    ]
    assert [process.pid for process in stack_dumps.read(lines).processes] == [3]


def test_such_a_limit_on_locked_memory_is_enough():
    assert [check.status for check in locked_memory(f"locked memory: {LONG}", "n1")] == ["ok"]
