"""A sandbox, and a step on it that starts as a user's does: a bare Python and the launcher's cache."""

import contextlib
import tempfile
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.step import TOOLS, Step, tool


@contextlib.contextmanager
def on_slurm(accounting=False):
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Cluster(Path(scratch), accounting)
        try:
            python = Path(tool("python3.13")).resolve()
            step = Step(Path(scratch), SLURM_ACTION_PYTHON=python, **cluster.env)
            assert step.run("true", env={"PIP_FIND_LINKS": TOOLS / "wheels"}).code == 0
            yield cluster, step
        finally:
            cluster.close()


def plain_env(step):
    return {name: str(value) for name, value in step.env.items()}
