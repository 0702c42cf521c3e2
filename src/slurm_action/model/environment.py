"""The part of a step's environment that its job gets."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from .options import ACTION_SPECS, SPECS, variable_of

GITHUB_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
"""Each attempt writes to its own copies, which the runner applies at the end."""

# ACTIONS_* mints OIDC tokens. GitHub kills what carries RUNNER_TRACKING_ID when the CI job ends.
_WITHHELD = ("ACTIONS_", "RUNNER_TRACKING_ID", "_SLURM_ACTION_")
_SHARED_WITH_THE_JOB = ("state-dir", "cluster")  # so that it can call `slurm-action outage trip`

# What an allocation around the runner has set. It would size the new job's srun.
_OF_AN_ALLOCATION = (
    *("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
)
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE", "SLURM_ACTION_")


SHELL_OPTIONS = ("SHELLOPTS", "BASHOPTS")
"""They would change the wrapper's bash, and it them. So they go past it, straight to the command."""


@functools.cache
def _own_variables(under_act: bool) -> frozenset[str]:
    names = [*SPECS, *ACTION_SPECS]
    own = {variable_of(name) for name in names if name not in _SHARED_WITH_THE_JOB}
    if under_act:  # act, unlike GitHub, shows a composite's inputs to its steps
        own.update(
            spelt for name in names for spelt in (f"INPUT_{name.upper()}", variable_of(name, "INPUT_"))
        )
    return frozenset(own)


def for_job(env: Mapping[str, str], on_cluster: bool) -> dict[str, str]:
    own = _own_variables("ACT" in env)
    nested = on_cluster and "SLURM_JOB_ID" in env
    return {
        name: value
        for name, value in env.items()
        if name not in own
        and name not in GITHUB_FILES
        and not name.startswith(_WITHHELD)
        and not (nested and name.startswith(_OF_AN_ALLOCATION) and not name.startswith(_OF_THE_SITE))
    }
