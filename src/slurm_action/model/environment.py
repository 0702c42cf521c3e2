"""Which of a step's variables a job may get, and which can be the workflow's."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from ..util import secrets
from .options import ACTION_SPECS, SPECS, variable_of

GITHUB_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
"""Each attempt writes to its own copies, which the runner applies at the end."""
FOR_THE_COMMAND_ALONE = (
    *("SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT", "POSIX_PEDANTIC", "BASH_COMPAT", "BASH_XTRACEFD"),
    *("FUNCNEST", "GLOBIGNORE", "EXECIGNORE", "IFS", "SECONDS", "TMOUT"),
)
"""They would change how the wrapper's bash works, or how squeue reads its options. So they go past both."""

# ACTIONS_* mints OIDC tokens. GitHub kills what carries RUNNER_TRACKING_ID when the CI job ends.
_WITHHELD = ("ACTIONS_", "RUNNER_TRACKING_ID", "_SLURM_ACTION_")

_NEVER_THE_WORKFLOWS = r"_|PWD|OLDPWD|SHLVL|CI|ACT|(GITHUB|RUNNER|SLURM_ACTION)_\w+|BASH_FUNC_.+"


@functools.cache
def _own_variables(under_act: bool) -> frozenset[str]:
    names = {**SPECS, **ACTION_SPECS}
    own = {variable_of(name) for name, spec in names.items() if not spec.reaches_the_job}
    if under_act:  # act, unlike GitHub, shows a composite's inputs to its steps
        own.update(
            spelt for name in names for spelt in (f"INPUT_{name.upper()}", variable_of(name, "INPUT_"))
        )
    return frozenset(own)


def for_job(env: Mapping[str, str]) -> dict[str, str]:
    own = _own_variables("ACT" in env)
    return {
        name: value
        for name, value in env.items()
        if name not in own and name not in GITHUB_FILES and not name.startswith(_WITHHELD)
    }


def for_own_tools(env: Mapping[str, str]) -> dict[str, str]:
    """For the programs that the action itself calls, such as squeue and rsync."""
    return {name: value for name, value in env.items() if name not in FOR_THE_COMMAND_ALONE}


def can_be_the_workflows(name: str) -> bool:
    """Not what the runner or a shell sets anew for each step."""
    return secrets.is_secret_name(name) or not re.fullmatch(_NEVER_THE_WORKFLOWS, name)
