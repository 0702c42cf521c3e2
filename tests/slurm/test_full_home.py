"""The home is over its quota, or nearly, and the workspace is elsewhere."""

import pytest

from tests.support.marks import long_case
from tests.support.queue import Pushes
from tests.support.small_disk import fill, small_disk


@pytest.fixture
def home(step):
    with small_disk(step.folder / "full") as disk:
        step.env |= {"HOME": disk, "SLURM_ACTION_STATE_DIR": None}
        yield disk


@pytest.mark.parametrize("blocks_left", [12, long_case(0)])
def test_the_job_folder_goes_where_there_is_room(step, home, blocks_left):
    fill(home, blocks_left)
    call = step.run("echo hello")
    assert (call.verdict, call.out, call.job_dir.parent) == (("success", 0), "hello\n", step.folder)
    assert "(No space left on device), so it goes elsewhere. job-dir chooses the place." in call.err
    assert list(home.rglob("jobs/*")) == []


@pytest.mark.long
def test_a_place_that_cannot_be_noted_is_not_left_in_the_queue(step, cluster, home):
    fill(home)
    call = Pushes(step, cluster).start("true")
    job_id = call.job_id
    call.process.terminate()
    assert (call.finish().verdict, cluster.state(job_id)) == (("cancelled", 130), "CANCELLED")
    assert "state-dir chooses the place" in call.err
