"""What is asked of sbatch, and how a site's SBATCH_* variables rank beside it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

EMULATED = ("output", "error", "open-mode", "job-name", "requeue")
"""The action needs these options for itself, so the wrapper gives the user's values their effect."""

EXPORT_ASSIGNMENT = r"""(\w+)=(?:'([^']*)'|"([^"]*)"|([^,]*))"""

_VARIABLE_OF_THE_SAME_NAME = """
    account acctg-freq batch cluster-constraint consolidate-segments constraint container container-id
    container-type core-spec cpus-per-gpu delay-boot distribution error exclusive export get-user-env
    gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags ignore-pbs input
    job-name mem-bind mem-per-cpu mem-per-gpu network no-kill no-requeue open-mode output overcommit
    partition power profile qos requeue reservation signal spread-job spread-segments thread-spec
    threads-per-core tres-bind tres-per-task use-min-nodes wait wait-all-nodes wckey"""
_OTHER_VARIABLES = {  # the stronger first
    "array": ("SBATCH_ARRAY_INX",),
    "bb": ("SBATCH_BURST_BUFFER",),
    "clusters": ("SLURM_CLUSTERS", "SBATCH_CLUSTERS"),
    "cpu-freq": ("SBATCH_CPU_FREQ_REQ",),
    "hint": ("SLURM_HINT", "SBATCH_HINT"),
    "mem": ("SBATCH_MEM_PER_NODE",),
    "segment": ("SBATCH_SEGMENT_SIZE",),
    "switches": ("SBATCH_REQ_SWITCH",),
    "time": ("SBATCH_TIMELIMIT",),
}


def _variables(name: str) -> tuple[str, ...]:
    """The variables that sbatch reads for an option. Many have none, such as --exclude and --nodes."""
    if name in _VARIABLE_OF_THE_SAME_NAME.split():
        return ("SBATCH_" + name.upper().replace("-", "_"),)
    return _OTHER_VARIABLES.get(name, ())


def _site_value(name: str, env: Mapping[str, str]) -> str:
    return next((env[variable] for variable in _variables(name) if env.get(variable)), "")


def site_switches_on(name: str, env: Mapping[str, str]) -> bool:
    """To sbatch, a switch's variable is on if it is empty, yes, or a number other than 0."""
    texts = [env[variable].lower() for variable in _variables(name) if variable in env]
    return any(text in ("", "yes") or (text.isdigit() and text.strip("0")) for text in texts)


class Request(NamedTuple):
    """Slurm ranks a site's SBATCH_* variables between `arguments` and `header`, and so it must stay."""

    arguments: list[str]
    header: list[str]
    emulated: dict[str, str] = {}
    """output, error, open-mode, job-name and requeue (yes or no), which sbatch is not given."""
    above_site: Sequence[str] = ()
    """Options that are not in `arguments`, and yet beat the site's variables."""
    passed_on: Sequence[str] = ()
    """A script's #PBS, #BSUB and burst buffer lines that Slurm interprets itself."""

    def value(self, name: str, env: Mapping[str, str]) -> str:
        """What sbatch will use for an option."""
        if name in EMULATED:
            return self.at_site(env).emulated.get(name, "")
        prefix = f"--{name}="
        site = _site_value(name, self.environment(env))
        ranked = [*self.header, *([prefix + site] if site else []), *self.arguments]
        return next((word[len(prefix) :] for word in reversed(ranked) if word.startswith(prefix)), "")

    def at_site(self, env: Mapping[str, str]) -> Request:
        """With the variables of the host that submits ranked into `emulated`."""
        site = {name: _site_value(name, env) for name in EMULATED}
        never = "no" if site_switches_on("no-requeue", env) else ""
        site["requeue"] = "yes" if site_switches_on("requeue", env) else never
        winning = {name: value for name, value in site.items() if value and name not in self.above_site}
        return self._replace(emulated={**self.emulated, **winning})

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` less the variables that are overruled, as SBATCH_EXCLUSIVE is by `exclusive: false`."""
        overruled = [variable for name in self.above_site for variable in _variables(name)]
        return {name: value for name, value in env.items() if name not in overruled}


def assigned_in(export: str) -> list[tuple[str, str]]:
    """The names and values in a value of --export, such as ALL,CC=gcc."""
    return [(name, "".join(value)) for name, *value in re.findall(EXPORT_ASSIGNMENT, export)]


def header_lines(request: Request) -> list[str]:
    """What goes just under the submitted script's #! line."""
    return [*(f"#SBATCH {quoted(word)}" for word in request.header), *request.passed_on]


def quoted(word: str) -> str:
    """An older sbatch splits at a space even after a backslash, so quotes are needed as well."""
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
