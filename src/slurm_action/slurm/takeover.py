"""What Slurm may be given for a job that a later run can take over, and which requests count as the same."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..model import environment
from ..model.plan import Plan, Request
from ..util import process
from ..util.text import digest
from . import like_sbatch, request

_PART_OF_THE_REQUEST = r"SBATCH_\w+|SLURM_(HINT|CLUSTERS)"
_FINDS_SLURM = r"HOME|USER|LOGNAME|SLURM_CONF\w*"
_NEVER_SENT = ("BASH_ENV", "HOSTNAME", "TMPDIR", *request.GPU_LISTS)
_OF_ONE_RUN = r"--(export-file|nodefile|bbf|input|container[\w-]*|deadline)=|--(nodelist)=.*/"
"""These name a run's files, or count from its moment."""
_LIMITS = [
    getattr(resource, f"RLIMIT_{name}") for name in ["AS", "CORE", "CPU", "DATA", "FSIZE", "NOFILE", "STACK"]
]
"""sbatch gives the job its own. That on processes is left out, as it differs with a login node's memory."""
_SET_AT_A_TAKEOVER = ("--comment=", "--chdir=")


def obstacle(plan: Plan, env: Mapping[str, str]) -> str:
    """Why this job can keep no place, if it cannot."""
    if plan.shards:
        return "it has shards"
    if like_sbatch.looks_itself_up(plan):
        return "its script asks Slurm for its own path"
    if "SLURM_JWT" in env:
        return "Slurm would hand this run's SLURM_JWT to the next"
    found = (re.match(_OF_ONE_RUN, word) for word in (*plan.request.header, *plan.request.arguments))
    return next((f"its --{each[1] or each[2]} holds for one run only" for each in found if each), "")


def variables(public: Mapping[str, str], machine: Mapping[str, str], own: Sequence[str]) -> dict[str, str]:
    """For sbatch: what it needs, and what is provably the machine's. `own` has the run's folders."""
    sent = {
        name: value
        for name, value in public.items()
        if re.fullmatch(f"{_PART_OF_THE_REQUEST}|{_FINDS_SLURM}", name)
        or (machine.get(name) == value and _may_be_sent(name))
    }
    sent["PATH"], sbatch = (
        machine.get("PATH", "/usr/local/bin:/usr/bin:/bin"),
        process.which("sbatch", public),
    )
    if sbatch and sbatch != process.which("sbatch", sent):
        sent["PATH"] = f"{os.path.dirname(sbatch)}:{sent['PATH']}"
    libraries = [
        folder
        for folder in public.get("LD_LIBRARY_PATH", "").split(":")
        if os.path.isabs(folder) and not any(map(Path(folder).is_relative_to, own))
    ]
    return {**({"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}), **sent}


def _may_be_sent(name: str) -> bool:
    """The node must be able to unset it, and it must run nothing there."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _NEVER_SENT
    return bool(is_plain) and environment.can_be_the_workflows(name)


def request_digest(asked: Request, sent: Mapping[str, str], machine: Mapping[str, str]) -> str:
    """Of all that a takeover cannot change."""
    words = [
        [word for word in part if not word.startswith(_SET_AT_A_TAKEOVER)]
        for part in (asked.arguments, asked.header, asked.passed_on)
    ]
    counted = {
        name: value
        for name, value in sent.items()
        if re.fullmatch(_PART_OF_THE_REQUEST, name)
        or (name == "LD_LIBRARY_PATH" and value != machine.get(name))
    }
    limits = [*_LIMITS, *[resource.RLIMIT_MEMLOCK] * request.chooses_limits(asked)]  # else the node's counts
    return digest(words, counted, [resource.getrlimit(each)[0] for each in limits])
