import random

import pytest

from tests.support import fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS, ids=lambda target: target.__name__)
def test_no_bytes_crash_a_parser(target, tmp_path):
    """Each target also asserts what must hold of whatever it parsed."""
    rng = random.Random(1)
    for _ in range(500):
        target(fuzz.mutated(fuzz.TARGETS[target], rng), tmp_path)
