import subprocess

import pytest

from tests.support.cluster import Cluster
from tests.support.step import ROOT, Step, path_without_slurm, tool


@pytest.fixture(scope="session")
def no_slurm_path(tmp_path_factory):
    return path_without_slurm(tmp_path_factory.mktemp("bin"))


@pytest.fixture
def local(tmp_path, no_slurm_path):
    """A step on a machine with no Slurm."""
    step = Step(tmp_path, PATH=no_slurm_path, SLURM_ACTION_SCHEDULER="local")
    yield step
    step.close()


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    started = {}

    def get(accounting):
        if accounting not in started:
            started[accounting] = Cluster(tmp_path_factory.mktemp("cluster"), accounting)
        return started[accounting]

    yield get
    for each in started.values():
        each.close()


@pytest.fixture
def cluster(request, sandboxes):
    """Real Slurm, with no accounting unless the test is parametrized with it."""
    sandbox = sandboxes(getattr(request, "param", "plain") == "accounting")
    yield sandbox
    sandbox.reset()


@pytest.fixture
def step(tmp_path, cluster):
    """A step on a login node of the cluster."""
    made = Step(tmp_path, **cluster.env)
    yield made
    made.close()


@pytest.fixture(scope="session")
def gpu_libraries(tmp_path_factory):
    """A folder for LD_LIBRARY_PATH, for each maker."""
    folders = {}
    for maker, name in (("cuda", "libcuda.so.1"), ("hip", "libamdhip64.so")):
        folders[maker] = tmp_path_factory.mktemp(maker)
        source = ROOT / "tests/gpu/stand_in.c"
        subprocess.run([tool("gcc"), "-shared", "-fPIC", "-o", folders[maker] / name, source], check=True)
    return folders
