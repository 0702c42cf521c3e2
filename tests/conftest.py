import signal
import subprocess
import tempfile
import zlib
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.step import ROOT, Step, path_without_slurm, tool
from tests.support.user import UserStep

# How many workers start each kind of cluster, or each of these fixtures. Any other kind gets one.
WORKERS_FOR = {"accounting": 3, "long_ids": 2, "apptainer_site": 2, "with_prolog": 1}


def pytest_configure(config):
    # `scripts/test &` in a script ignores INT, and nohup ignores HUP. The launcher would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # a child does not inherit a handler
    config.addinivalue_line("markers", "slurm_conf(*lines): gives the test its own cluster, with these lines")
    config.addinivalue_line("markers", "memory: needs enforced memory limits, and so a host with cgroup v1")
    config.addinivalue_line("markers", "long: CI leaves it out, and scripts/test --release runs it")
    config.addinivalue_line("markers", "many_cases: a unit test that CI runs on Python 3.13 alone")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For several workers, mixes the tests that wait with those that compute, so that no core is idle.

    Groups come first, as each takes minutes. The unit tests come last, while the last of the others wait.
    """
    if not hasattr(config, "workerinput"):
        return
    ranks = {}
    for item in items:
        lot = zlib.crc32(item.nodeid.encode())
        if shared := shared_setup(item):
            item.add_marker(pytest.mark.xdist_group(f"{shared}-{lot % WORKERS_FOR.get(shared, 1)}"))
        ranks[item] = (not shared, item.path.parent.name == "unit", lot)
    items.sort(key=ranks.get)


def shared_setup(item):
    """The kind of cluster or the fixture that a test shares, if only a few workers should start one."""
    if item.get_closest_marker("slurm_conf"):
        return None
    kind = item.callspec.params.get("cluster", "plain") if hasattr(item, "callspec") else "plain"
    if kind != "plain":
        return kind
    return next((name for name in item.fixturenames if name in WORKERS_FOR), None)


@pytest.fixture(scope="session")
def no_slurm_path(tmp_path_factory):
    return path_without_slurm(tmp_path_factory.mktemp("bin"))


@pytest.fixture
def local(tmp_path, no_slurm_path):
    """A step on a machine with no Slurm."""
    step = Step(tmp_path, PATH=no_slurm_path, SLURM_ACTION_SCHEDULER="local")
    yield step
    step.close()


def start_cluster(folder, kind, conf=""):
    """A kind is "plain", or the sandbox's options joined by +, such as "memory+accounting"."""
    features = kind.split("+")
    options = [f"--{feature}" for feature in features if feature not in ("plain", "accounting")]
    return Cluster(folder, "accounting" in features, conf, options)


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    """One cluster of each kind, started when a test first needs it."""
    started = {}

    def get(kind):
        if kind not in started:
            started[kind] = start_cluster(tmp_path_factory.mktemp("cluster"), kind)
        return started[kind]

    yield get
    for each in started.values():
        each.close()


@pytest.fixture
def cluster(request, sandboxes, tmp_path_factory):
    """Real Slurm. The marks in tests/support/marks.py add accounting, memory limits, MPI or settings."""
    kind = getattr(request, "param", "plain")
    if lines := [line for mark in request.node.iter_markers("slurm_conf") for line in mark.args]:
        sandbox = start_cluster(tmp_path_factory.mktemp("cluster"), kind, "\n".join(lines))
        yield sandbox
        sandbox.close()
    else:
        sandbox = sandboxes(kind)
        yield sandbox
        sandbox.reset()


@pytest.fixture
def step(tmp_path, cluster):
    """A step on a login node of the cluster."""
    made = Step(tmp_path, **cluster.env)
    yield made
    made.close()


@pytest.fixture
def user_step(cluster):
    """A step whose runner and jobs belong to an ordinary user, who cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory(prefix="slurm-action-user-") as folder:
        made = UserStep(Path(folder), **cluster.env)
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
