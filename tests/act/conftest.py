import pytest

from tests.support.act import Repository, ship


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    return ship(tmp_path_factory.mktemp("shipped"))


@pytest.fixture
def repository(tmp_path, shipped):
    return Repository(tmp_path, shipped)
