"""Where job folders go, and that none of those places grows without limit."""

import os

import pytest

from slurm_action.jobdir.job_dirs import KEPT_RUNS


def test_a_reused_job_dir_keeps_only_its_last_runs(local):
    for number in range(1, KEPT_RUNS + 4):
        local.run(f"echo {number}", job_dir="job")
    runs = local.workspace.glob("job/earlier/*")
    kept = {path.name: (path / "evidence/attempt-1/slurm.log").read_text() for path in runs}
    assert kept == {str(number): f"{number}\n" for number in range(3, KEPT_RUNS + 3)}


@pytest.mark.parametrize("place", ["state/jobs/", "home/.cache/slurm-action/jobs/", "slurm-action-"])
def test_old_job_folders_are_pruned_wherever_they_went(local, place):
    old = local.folder / f"{place}20200101-000000-aaaaaaaaaaaa"
    old.mkdir(parents=True)
    os.utime(old, (0, 0))
    local.run("true")
    assert not old.exists()
