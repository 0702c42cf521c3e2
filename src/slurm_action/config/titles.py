"""What a run is called in summaries and artifact names, so that steps and matrix entries differ."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import dropwhile

from ..util.text import one_line
from . import origin

_LEADS_IN = r"exec|--|time|if|then|else|elif|do|while|until|!|\{|sudo|env|\w+=[^(]*"
_PREPARES = r"set|cd|pushd|popd|export|unset|source|\.|module|ulimit|trap|for|done|fi|case|esac|exit"
_PREPARES += r"|mapfile|readarray"
_SAYS_LITTLE = r"echo|printf|printenv|cat|tee|ls|pwd|which|type|test|true|mkdir|rm|cp|mv|ln|touch|chmod|sleep"
_CLOSED_QUOTES = r"'[^']*'|" + r'"(?:[^"(`\\]|\\[^"]|\([^"()]*\))*"'
"""With no other quotes inside, as "$(echo "a")" has."""
_MOST_PROGRAMS = 3
_SECOND_WORD = r"(--)?(test|build|install|run|check|bench)"


def title(name: str, command: str, env: Mapping[str, str]) -> str:
    """Such as `test (gcc, 12): ctest`. A name that the user has given stands for the job and the step."""
    job, entry = name or env.get("GITHUB_JOB") or "ci", _matrix_entry(env)
    step = (
        ""
        if name
        else _step_id(env) or ("".join(_main_programs(command)[:1]) if env.get("GITHUB_JOB") else "")
    )
    return one_line(job + (f" ({entry})" if entry else "") + (f": {step}" if step else ""))[:120]


def step_title(command: str, env: Mapping[str, str]) -> str:
    """For a plain step, which is shown among its allocation's others."""
    programs = ", ".join((_main_programs(command) or _programs(command))[:_MOST_PROGRAMS])
    return one_line(_step_id(env) or programs or "step")[:120]


def _matrix_entry(env: Mapping[str, str]) -> str:
    """Only the matrix's plain values count, as in GitHub's own job names."""
    matrix = origin.matrix(env)
    values = matrix.values() if isinstance(matrix, dict) else ()
    return ", ".join(str(value) for value in values if isinstance(value, (str, int, float)))


def _step_id(env: Mapping[str, str]) -> str:
    """GitHub makes up ids such as __run_2, and act numbers its steps. Neither says anything."""
    found = env.get("GITHUB_ACTION", "")
    is_the_actions_own = found == "run" and "_SLURM_ACTION_WITH" in env
    return found if re.fullmatch(r"[A-Za-z][\w-]*", found) and not is_the_actions_own else ""


def _main_programs(command: str) -> list[str]:
    return [each for each in _programs(command) if not re.fullmatch(_SAYS_LITTLE, each.split()[0])]


def _programs(command: str) -> list[str]:
    """Such as `cmake` and `make test`. Arguments are left out, as one may be a secret."""
    found = []
    for simple in re.split(r"[\n;|]+|(?<![<>])&+", _outside_quotes(command[:10_000])):
        words = list(dropwhile(lambda word: re.fullmatch(_LEADS_IN, word), simple.split()))
        if words and not re.fullmatch(_PREPARES, words[0]) and re.fullmatch(r"[\w./+-]{1,80}", words[0]):
            more = [word for word in words[1:2] if re.fullmatch(_SECOND_WORD, word)]
            found.append(" ".join([words[0].rpartition("/")[2] or words[0], *more]))
    return list(dict.fromkeys(found))


def _outside_quotes(command: str) -> str:
    """Each line up to its first quote. It stops where a quote or a here-document may go on to the next line,
    which could be a piece of a private key."""
    kept = []
    for line in re.sub(r"(?m)^\s*#.*|\\\n", " ", command).split("\n"):
        kept.append(re.split(r"[\"'`]|<<", line)[0])
        if re.search(r"[\"'`]|<<", re.sub(_CLOSED_QUOTES, "", line)):
            break
    return "\n".join(kept)
