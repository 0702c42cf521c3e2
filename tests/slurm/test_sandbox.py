"""The sandbox's own options, and the fixtures that other tests rest on."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import SANDBOX
from tests.support.marks import with_slurm_conf
from tests.support.user import USER


def in_sandbox(*words):
    done = subprocess.run([SANDBOX, *words], cwd="/", capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_user_runs_the_command_and_its_jobs_as_an_ordinary_user():
    assert in_sandbox("--user", "srun", "id", "-un") == [USER]


@pytest.mark.memory
def test_memory_removes_its_cgroups_though_a_job_still_runs():
    text = 'sbatch -Q -o /dev/null --wrap "sleep 300"; srun true; readlink "$SANDBOX"/cgroup/*'
    subtrees = in_sandbox("--memory", "sh", "-c", text)
    assert any("/memory/" in subtree for subtree in subtrees)
    assert list(filter(os.path.exists, subtrees)) == []


@with_slurm_conf("MinJobAge=7")
def test_a_test_can_have_its_own_settings(cluster):
    assert "MinJobAge=7" in Path(cluster.env["SLURM_CONF"]).read_text()


def test_an_added_partition_lasts_until_the_reset(cluster):
    cluster.add_partition("short", "MaxTime=5")
    assert cluster("sinfo", "-h", "-p", "short", "-o", "%l %D") == "5:00 4"
    cluster.reset()
    assert "short" not in cluster("sinfo", "-h", "-o", "%R")
