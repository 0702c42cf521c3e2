"""A real MPI program, which srun launches on two nodes through PMIx."""

import re

import pytest

from tests.support.marks import with_mpi
from tests.support.step import ROOT, tool

pytestmark = with_mpi


@pytest.fixture
def build(step):
    """The shell text that builds ./ring in the workspace."""
    step.write("ring.c", (ROOT / "tests/support/ring.c").read_text())
    return f"{tool('mpicc')} -o ring ring.c"


def test_ranks_on_two_nodes_reach_each_other_after_a_preflight(step, build):
    call = step.run(f"{build}; srun ./ring", nodes=2, ntasks_per_node=2, preflight="true")
    assert call.verdict == ("success", 0)
    ranks = sorted(re.findall(r"rank (\d) of 4 on (n\d)", call.out))
    assert ranks == [("0", "n1"), ("1", "n1"), ("2", "n2"), ("3", "n2")]
    assert "the token came back as 4" in call.out


def test_a_rank_that_aborts_is_the_jobs_own_failure(step, build):
    call = step.run(f"{build}; srun ./ring 3", nodes=2, ntasks_per_node=2)
    assert "rank 3 of 4" in call.out
    assert call.verdicts == ["failure"]
    assert step.quarantined() == []
