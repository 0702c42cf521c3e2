import random

import pytest

from tests.support import fuzz


@pytest.mark.parametrize("target", fuzz.ALL.values(), ids=fuzz.ALL)
def test_no_bytes_crash_a_parser(target, tmp_path):
    """Each target also asserts what must hold of whatever it parsed."""
    rng = random.Random(1)
    for _ in range(500 if target in fuzz.TARGETS else 60):  # an input of the others takes far longer
        target(fuzz.input_for(target, rng), tmp_path)
