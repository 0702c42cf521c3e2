import pytest

from benchmarks.soak.driver import Settings, soak
from benchmarks.soak.reversals import REVERSALS
from tests.support.step import ROOT


@pytest.mark.memory
@pytest.mark.long
def test_a_short_soak_is_clean(tmp_path):
    found = soak(tmp_path, Settings(runs=24, at_once=12))
    assert found.wrong == []
    assert found.faults["runner_is_killed"]


@pytest.mark.parametrize("name", REVERSALS)
def test_each_reversal_still_fits_the_product(name):
    reversal = REVERSALS[name]
    assert (ROOT / "src/slurm_action" / reversal.file).read_text().count(reversal.fixed) == 1
