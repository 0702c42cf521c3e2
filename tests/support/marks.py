"""Marks that choose the cluster behind the `cluster` and `step` fixtures, and the cases that are long."""

import pytest


def long_case(*values):
    """One case of a parametrized test, which CI leaves out."""
    return pytest.param(*values, marks=pytest.mark.long)


def _on_clusters(*kinds, long=(), marks=()):
    cases = [pytest.param(kind, marks=marks) for kind in kinds]
    cases += [pytest.param(kind, marks=[*marks, pytest.mark.long]) for kind in long]
    return pytest.mark.parametrize("cluster", cases, indirect=True)


with_accounting = _on_clusters("accounting")
with_and_without_accounting = _on_clusters("plain", "accounting")
with_accounting_as_a_long_case = _on_clusters("plain", long=["accounting"])
with_mpi = _on_clusters("mpi")
with_shared_gpus = _on_clusters("share=shard", long=["share=mps"])
with_memory_limits = _on_clusters("memory", marks=[pytest.mark.memory])
with_memory_limits_with_and_without_accounting = _on_clusters(
    "memory", "memory+accounting", marks=[pytest.mark.memory]
)
with_memory_limits_and_accounting_as_a_long_case = _on_clusters(
    "memory", long=["memory+accounting"], marks=[pytest.mark.memory]
)

# For example @with_slurm_conf("MinJobAge=2"). It goes together with any one of the marks above.
with_slurm_conf = pytest.mark.slurm_conf
