import pytest

from tests.support.allocation import Held, WorkflowJob
from tests.support.step import is_alive, until


@pytest.fixture
def hold(local):
    made = []

    def hold(**options):
        made.append(Held(local, **options))
        return made[-1]

    yield hold
    for held in made:
        local.cli("release", held.folder)
        until(lambda: not is_alive(held.job_id), "the allocation to end")  # noqa: B023


@pytest.fixture
def job(local):
    made = WorkflowJob(local)
    yield made
    made.close()
