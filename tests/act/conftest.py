import pytest

from tests.support.act import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)
