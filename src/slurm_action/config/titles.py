"""What a run is called in summaries and artifact names, so that steps and matrix entries differ."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from ..util.text import one_line

_PREPARES = r"set|cd|export|source|\.|module|echo|mkdir|if|for|exec|--|time"
_SECOND_WORD = r"(--)?(test|build|install|run|check|bench)"


def title(name: str, command: str, env: Mapping[str, str]) -> str:
    """Such as `test (gcc, 12): ctest`. A name that the user has given stands for the job and the step."""
    job, entry = name or env.get("GITHUB_JOB") or "ci", _matrix_entry(env)
    step = "" if name else _step_id(env) or (_program(command) if env.get("GITHUB_JOB") else "")
    return one_line(job + (f" ({entry})" if entry else "") + (f": {step}" if step else ""))[:120]


def step_title(command: str, env: Mapping[str, str]) -> str:
    """For a plain step, which is shown among its allocation's others."""
    return one_line(_step_id(env) or _program(command) or "step")[:120]


def _matrix_entry(env: Mapping[str, str]) -> str:
    """action.yml passes the matrix on. Only its plain values count, as in GitHub's own job names."""
    try:
        matrix = json.loads(env.get("_SLURM_ACTION_MATRIX") or "null")
    except ValueError:
        return ""
    values = matrix.values() if isinstance(matrix, dict) else ()
    return ", ".join(str(value) for value in values if isinstance(value, (str, int, float)))


def _step_id(env: Mapping[str, str]) -> str:
    """GitHub makes up ids such as __run_2, and act numbers its steps. Neither says anything."""
    found = env.get("GITHUB_ACTION", "")
    is_the_actions_own = found == "run" and "_SLURM_ACTION_WITH" in env
    return found if re.fullmatch(r"[A-Za-z][\w-]*", found) and not is_the_actions_own else ""


def _program(command: str) -> str:
    """The first program that does real work. Its arguments are left out, as one may be a secret.

    So is all that follows a quote or a here-document, where a line may be a piece of a private key.
    """
    for line in re.split(r"[\n;&|]+", re.split(r"[\"'`]|<<", command[:10_000])[0]):
        words = [word for word in line.split() if word not in ("exec", "--")]
        if words and not re.fullmatch(_PREPARES, words[0]) and re.fullmatch(r"[\w./+-]{1,80}", words[0]):
            more = [word for word in words[1:2] if re.fullmatch(_SECOND_WORD, word)]
            return " ".join([words[0].rpartition("/")[2], *more])
    return ""
