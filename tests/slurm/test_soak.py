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


@pytest.mark.memory
@pytest.mark.long
def test_a_soak_finds_a_missing_fix_and_keeps_the_wrong_run(tmp_path):
    reversal = REVERSALS["workflow-wins"]
    settings = Settings(runs=4, at_once=4, kinds=("enter",), faults=(), first_wrong=True)
    [first, *_] = soak(tmp_path, settings, reversal.apply).wrong
    assert "and plain bash" in first.splitlines()[0]
    assert (tmp_path / "wrong" / first.split()[0] / first.split()[0] / "plan.json").exists()
