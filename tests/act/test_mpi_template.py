"""The MPI template, with Open MPI on two of the sandbox's nodes."""

import re

from tests.support.step import ROOT


def test_the_mpi_template_builds_and_runs_a_program_on_two_nodes(repository):
    repository.write("tests/ring.c", (ROOT / "tests/support/ring.c").read_text())
    code, out = repository.act((ROOT / "workflows-templates/slurm-mpi.yml").read_text(), mpi=True)
    assert code == 0
    ranks = sorted(re.findall(r"\| rank (\d) of 8 on (n\d)", out))
    assert ranks == [(str(rank), f"n{rank // 4 + 1}") for rank in range(8)]
    assert "| the token came back as 8" in out
