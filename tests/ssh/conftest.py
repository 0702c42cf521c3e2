import pytest

from tests.support.logins import Site
from tests.support.step import Step


@pytest.fixture
def site(tmp_path, cluster):
    made = Site(tmp_path / "site", cluster.env["SLURM_CONF"])
    made.login()
    yield made
    made.close()


@pytest.fixture
def runner(tmp_path, site, no_slurm_path):
    step = Step(tmp_path, PATH=no_slurm_path, **site.env(*site.logins))
    yield step
    step.close()
