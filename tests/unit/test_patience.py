"""Which errors in the job folder are worth waiting for."""

import errno

import pytest

from slurm_action.engine.calls import persist
from slurm_action.engine.loop import Loop
from slurm_action.jobdir import job_dirs
from slurm_action.jobdir.folder import FILESYSTEM_PATIENCE, JobFolder
from slurm_action.util import files
from slurm_action.util.errors import Unavailable
from tests.support.simulator import Simulator


@pytest.fixture
def clock(tmp_path):
    return Simulator(tmp_path, [])


@pytest.fixture
def folder(tmp_path):
    made = JobFolder(tmp_path)
    made.save("plan.json", {})
    return made


def make_unreadable(folder):
    """Root can read any file, but a folder in its place fails for everyone."""
    (folder.path / "plan.json").unlink()
    (folder.path / "plan.json").mkdir()


def persisted(folder, write, clock):
    loop = Loop(clock)
    return loop.run(persist(loop, folder, write))


def denied_until(moment, clock):
    def write():
        if clock.now < moment:
            raise PermissionError
        return "written"

    return write


def test_a_denial_is_waited_out_while_reads_fail_too(folder, clock):
    make_unreadable(folder)
    assert persisted(folder, denied_until(25, clock), clock) == "written"


def test_the_wait_has_an_end(folder, clock):
    make_unreadable(folder)
    with pytest.raises(PermissionError):
        persisted(folder, denied_until(1000, clock), clock)
    assert clock.now == FILESYSTEM_PATIENCE


def test_a_denial_in_a_folder_that_can_be_read_is_final(folder, clock):
    with pytest.raises(PermissionError):
        persisted(folder, denied_until(25, clock), clock)


def test_a_denial_just_before_the_filesystem_returns_is_not_final(folder, clock):
    assert persisted(folder, denied_until(1, clock), clock) == "written"


def test_a_folder_that_cannot_be_read_is_not_taken_for_a_new_task(folder):
    make_unreadable(folder)
    with pytest.raises(Unavailable, match="Cannot read the job folder"):
        folder.task().progress()


def test_a_run_that_starts_on_a_full_disk_is_not_the_users_fault(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "create", full)
    with pytest.raises(Unavailable, match="No space left"):
        job_dirs.create(tmp_path / "job", None)
