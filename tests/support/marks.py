"""Marks that choose the cluster behind the `cluster` and `step` fixtures."""

import pytest


def _on_clusters(*kinds, marks=()):
    return pytest.mark.parametrize(
        "cluster", [pytest.param(kind, marks=marks) for kind in kinds], indirect=True
    )


with_accounting = _on_clusters("accounting")
with_and_without_accounting = _on_clusters("plain", "accounting")
with_mpi = _on_clusters("mpi")
with_memory_limits = _on_clusters("memory", marks=pytest.mark.memory)
with_memory_limits_with_and_without_accounting = _on_clusters(
    "memory", "memory+accounting", marks=pytest.mark.memory
)

# For example @with_slurm_conf("MinJobAge=2"). It goes together with any one of the marks above.
with_slurm_conf = pytest.mark.slurm_conf
