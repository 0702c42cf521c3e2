"""Reads sbatch's options as sbatch would, and refuses those that would break the protocol."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import Rejected

SHORT = dict(
    re.findall(
        r"(\w):(\S+)",
        """a:array A:account b:begin B:extra-node-info c:cpus-per-task C:constraint d:dependency D:chdir
        e:error F:nodefile G:gpus h:help H:hold i:input J:job-name k:no-kill L:licenses m:distribution
        M:clusters n:ntasks N:nodes o:output O:overcommit p:partition q:qos Q:quiet s:oversubscribe
        S:core-spec t:time v:verbose V:version w:nodelist W:wait x:exclude""",
    )
)
_TAKES_NO_WORD = re.findall(
    r"\S+",
    """contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue overcommit
    oversubscribe parsable propagate quiet reboot requeue spread-job test-only usage use-min-nodes
    verbose version wait""",
)
# Enough to resolve an abbreviation of any option that this module has an opinion on.
_KNOWN = {
    *SHORT.values(),
    *_TAKES_NO_WORD,
    *re.findall(
        r"\S+",
        """cpus-per-gpu export export-file gpus-per-node gpus-per-socket gpus-per-task gres gres-flags mem
        mem-bind mem-per-cpu mem-per-gpu ntasks-per-node open-mode time-min wait-all-nodes wrap""",
    ),
}
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}
_REFUSED = {
    "wait": "the action does the waiting",
    "quiet": "it hides the job id",
    "test-only": "it submits nothing; use doctor or --dry-run",
    "wrap": "give the command as run",
    "array": "one step follows one job; use a workflow matrix",
    **dict.fromkeys(("help", "usage", "version"), "it submits nothing"),
}
_RIVALS = {
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), "mem"),
    **dict.fromkeys(("cpus-per-task", "cpus-per-gpu"), "cpus"),
    **dict.fromkeys(("exclusive", "oversubscribe"), "sharing"),
    **dict.fromkeys(("gpus", "gpus-per-node"), "gpus"),
}


class Option(NamedTuple):
    name: str
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"

    @property
    def subject(self) -> str:
        """Two options with one subject cannot both hold."""
        if self.name == "gres" and re.fullmatch("gpu(:[^,]*)?", self.value or ""):
            return "gpus"
        return _RIVALS.get(self.name, self.name)


def is_known(name: str) -> bool:
    return name in _KNOWN


def read(words: Sequence[str], source: str) -> list[Option]:
    """Every option by its whole long name, so that none can slip by as -W or --wai."""
    options, rest = [], list(reversed(words))
    while rest:
        word = rest.pop()
        if word in (":", "hetjob", "packjob"):
            raise Rejected(
                f"{source}: heterogeneous jobs ('{word}') are not supported. Ask for one allocation."
            )
        if not re.match(r"--?\w", word):
            raise Rejected(
                f"{source}: '{word}' is not an sbatch option. Start one with a plain -, and quote spaces."
            )
        name, value, more = _long(word) if word.startswith("--") else _short(word, source)
        rest += [more] if more else []
        if name in _REFUSED:
            raise Rejected(f"{source}: remove --{name}: {_REFUSED[name]}.")
        if value is None and name not in _TAKES_NO_WORD:
            if rest and not rest[-1].startswith("-") and rest[-1] != ":":
                value = rest.pop()
            elif name in _KNOWN:
                raise Rejected(f"{source}: --{name} needs a value.")
        if "\n" in f"{name}{value}":
            raise Rejected(f"{source}: write each option on one line.")
        options.append(Option(name, value))
    return options


def _long(word: str) -> tuple[str, str | None, str]:
    name, has_value, value = word[2:].partition("=")
    name = _ALIASES.get(name, name)
    meant = [known for known in _KNOWN if known.startswith(name)]
    return meant[0] if len(meant) == 1 else name, value if has_value else None, ""


def _short(word: str, source: str) -> tuple[str, str | None, str]:
    name, attached = SHORT.get(word[1]), word[2:]
    if name is None:
        raise Rejected(f"{source}: sbatch has no option '{word[:2]}'. Use the long name.")
    if name in _TAKES_NO_WORD and name != "no-kill":
        return name, None, attached and f"-{attached}"  # -Hs is -H -s
    return name, attached or None, ""
