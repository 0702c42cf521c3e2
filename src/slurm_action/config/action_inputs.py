"""The inputs that only the action has, and the check for a misspelt one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..model.options import ACTION_SPECS, SPECS, read_value, variable_of
from ..slurm import sbatch_options
from ..util.errors import Rejected, nearest

INPUT_PREFIX = "_SLURM_ACTION_INPUT_"


def is_in_action(env: Mapping[str, str]) -> bool:
    """action.yml sets every input's variable, even an empty one's."""
    return variable_of("upload", INPUT_PREFIX) in env


def action_input(name: str, env: Mapping[str, str]) -> Any:
    return read_value(name, env.get(variable_of(name, INPUT_PREFIX), ""))


def where_it_goes(name: str) -> str:
    """For a name that is no option, if it is known elsewhere."""
    if name == "python":
        return "It is an input of the action, or the variable SLURM_ACTION_PYTHON."
    if name in ACTION_SPECS:
        return "It is an input of the action only."
    return f"It is sbatch's, so put --{name} in sbatch-args." if sbatch_options.is_known(name) else ""


def check_inputs(env: Mapping[str, str]) -> None:
    """GitHub only warns of an unknown input, and would run the job without it."""
    for name in ACTION_SPECS:
        action_input(name, env)
    known = [*SPECS, *ACTION_SPECS]
    for given in json.loads(env.get("_SLURM_ACTION_WITH") or "null") or ():
        if given.lower() not in known and (meant := nearest(given, known, cutoff=0.8)):
            raise Rejected(f"Unknown input '{given}'. Did you mean '{meant}'?")
