"""In the guest, the runner and each node have their own NFS mount, with default caching."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.cluster import NfsCluster
from tests.support.logins import Site
from tests.support.step import ROOT, Step


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    return NfsCluster(tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(sandbox):
    yield sandbox
    sandbox.reset()


@pytest.fixture(scope="session")
def launcher(sandbox):
    """The action's own files are on NFS too, as under a runner in a user's home."""
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, sandbox.shared / "action" / name, dirs_exist_ok=True)
    return sandbox.shared / "action/scripts/slurm-action"


@pytest.fixture
def shared(cluster):
    """This test's folder on NFS."""
    return Path(tempfile.mkdtemp(dir=cluster.shared))


@pytest.fixture
def step(tmp_path, cluster, shared, launcher):
    """Its home, workspace and state are on NFS. Its output is not, nor is $LOCAL, which jobs also see."""
    made = Step(tmp_path, shared, LOCAL=tmp_path, **cluster.env)
    made.program = ("bash", launcher)
    yield made
    made.close()


@pytest.fixture
def over_ssh(tmp_path, cluster, shared, no_slurm_path):
    """A runner outside the cluster. The login node's home is on NFS."""
    site = Site(tmp_path / "site", cluster.env["SLURM_CONF"], home=shared / "cluster home")
    runner = Step(tmp_path, PATH=no_slurm_path, **site.env(site.login()))
    yield runner
    runner.close()
    site.close()
