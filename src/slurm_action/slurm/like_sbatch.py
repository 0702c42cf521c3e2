"""What the wrapper has to arrange so that a command finds things as it would under plain sbatch."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..model.plan import Plan
from ..model.scheduler import Submission
from . import request

_DEFAULT_NOTICE, _LONGEST_NOTICE = 60, 0xFFFF
"""Seconds before the time limit, in --signal."""


class TimeWarning(NamedTuple):
    """A --signal option, such as B:USR1@120."""

    signal: int
    for_script: bool
    """With B: it is for the batch script. Otherwise it is for the job's steps."""
    for_wrapper: str
    """The --signal value that tells the wrapper at the same moment."""


def notices(plan: Plan, folder: Path) -> Iterator[str]:
    """The differences from sbatch that this job will meet, and that no verdict would explain."""
    if "\\" in str(folder):
        yield (
            "The job folder's path holds a backslash, which Slurm cannot write to. The log will lack "
            "Slurm's own last lines, such as why it ended the job. Set job-dir to a path with none."
        )
    if plan.script and re.search(r"scontrol\s+write\s+batch_script", plan.work.text):
        yield "scontrol write batch_script gives the action's wrapper. To keep a copy of the script, copy $0."
    if looks_itself_up(plan):
        yield (
            "Slurm's Command for this job leads to the script through a symbolic link. "
            "Pass it through realpath before going up from the script's folder."
        )
    if plan.script and re.search(r"(?s)(scontrol|squeue).{0,200}\bStd(Out|Err)\b", plan.work.text):
        yield (
            "Slurm's StdOut and StdErr for this job name the action's log, which can lag behind the output. "
            "To read the output back, name a file with --output and read that."
        )


def time_warning(plan: Plan, env: Mapping[str, str], reserve: int) -> TimeWarning | None:
    """None also for a value that is not valid, which sbatch then refuses in its own words.

    `reserve` is the time before the limit that is kept for teardown.
    """
    written = request.value(plan.request, "signal", env).upper()
    found = re.fullmatch(r"(?:([RB]{1,2}):)?(?:SIG)?(\w{1,20})(@[0-9]{1,20})?", written)
    if not found:
        return None
    flags, name, when = found[1] or "", found[2], found[3] or ""
    number = int(name) if name.isdecimal() else getattr(signal.Signals, f"SIG{name}", 0)
    if not 0 < number <= 64:
        return None
    if reserve:  # the command ends that much earlier, and keeps its notice
        when = f"@{min(int(when[1:] or _DEFAULT_NOTICE) + reserve, _LONGEST_NOTICE)}"
    prefix = "RB" if "R" in flags else "B"
    return TimeWarning(int(number), "B" in flags, f"{prefix}:{int(signal.SIGWINCH)}{when}")


def name_in_slurm(plan: Plan) -> str:
    """The name that the job must bear, or nothing if each attempt can have a name of its own."""
    own = re.sub(r"[\r\n]", " ", plan.request.emulated.get("job-name", ""))
    if "singleton" in request.value(plan.request, "dependency", {}).lower():
        return own or os.path.basename(plan.script) or plan.name
    return "" if plan.options.name else own


def variables(plan: Plan, restarts: int) -> dict[str, str]:
    """Slurm's variables, where the action's way of submitting would give them other values."""
    own = plan.request.emulated
    values = {
        "SLURM_JOB_NAME": own.get("job-name") or ("" if plan.options.name else os.path.basename(plan.script)),
        "SLURM_OPEN_MODE": own.get("open-mode", "")[:1].lower(),
        "SLURM_RESTART_COUNT": str(restarts or ""),
    }
    return {name: value for name, value in values.items() if value}


def submitters_variables(plan: Plan, name: str) -> list[str]:
    """What sbatch sets for a job, where another run may have called it. `name` is the attempt's."""
    own = {"SUBMIT_DIR": os.path.realpath(plan.submit_dir), "SUBMIT_HOST": os.uname().nodename}
    return [f"SLURM_{key}={value}" for key, value in {**own, "JOB_NAME": name_in_slurm(plan) or name}.items()]


def shard_variables(plan: Plan, shard: int | None) -> dict[str, object]:
    """Those of the whole array: Slurm gives each piece its own. The node adds SLURM_ARRAY_JOB_ID."""
    if shard is None:
        return {}
    own = {"SLURM_ACTION_SHARD": shard, "SLURM_ACTION_SHARD_COUNT": len(plan.shards)}
    array = {
        "ID": shard,
        "COUNT": len(plan.shards),
        "MIN": plan.shards[0],
        "MAX": plan.shards[-1],
        "STEP": plan.array_step or 1,
    }
    return {**own, **{f"SLURM_ARRAY_TASK_{name}": value for name, value in array.items()}}


def uses_array_ids(plan: Plan) -> bool:
    return bool(plan.array_step) or "SLURM_ARRAY_JOB_ID" in plan.work.text


def with_other_indices(submission: Submission) -> Submission:
    """For a piece whose indices are not its shards' numbers, where aftercorr would pair the wrong tasks."""

    def for_all_tasks(words: Sequence[str]) -> list[str]:
        return [
            re.sub("(?i)aftercorr:", "afterok:", word) if "--dependency=" in word else word for word in words
        ]

    return submission._replace(
        arguments=for_all_tasks(submission.arguments), header=for_all_tasks(submission.header)
    )


def output_settings(plan: Plan) -> dict[str, object]:
    """For node/own_files.sh."""
    own = plan.request.emulated
    appends = own.get("open-mode", "").lower().startswith("a")
    names = {"output": _output_file(plan), "error": own.get("error", "")}
    shared = {
        f"shares_{of}": len(plan.shards) > 1 and not _differs_by_task(name) for of, name in names.items()
    }
    return {**names, **shared, "appends": appends}


def _differs_by_task(pattern: str) -> bool:
    """A backslash turns all of Slurm's % signs off."""
    return "\\" not in pattern and bool(re.search("%[0-9]*[ajJ]", pattern.replace("%%", "")))


def _output_file(plan: Plan) -> str:
    """sbatch's default file would litter the checkout, so it is written only for a script that names it."""
    default = "slurm-%A_%a.out" if plan.shards else "slurm-%j.out"
    reads_default = plan.script and re.search(r"slurm-\S+\.out", plan.work.text)
    return plan.request.emulated.get("output") or (default if reads_default else "")


def looks_itself_up(plan: Plan) -> bool:
    """True of a script that asks Slurm for its own path, since $0 is only a copy."""
    pattern = r"(?s)scontrol.{0,200}Command|squeue[^\n]*(%o|[Cc]ommand)"
    return bool(plan.script and re.search(pattern, plan.work.text))
