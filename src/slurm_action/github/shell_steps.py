"""The shell steps that ran on the runner while an allocation was held.

The runner puts each step's text in a file, and leaves it there until the job ends. command.sh notes the files
that it is given. So a file that it has not noted is a step that never came to us.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..config.titles import step_title
from ..jobdir.folder import JobFolder
from ..util import files
from .step_names import StepNames

SEEN = "shell-steps"
"""Lines of WORD FILE. The word is `before` the allocation, `sent` to it, or `kept` on the runner."""
_GITHUBS = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\.\w+)?"
_ACTS = r"(?!\w+\.(txt|json|md)$).+"
_IN_THE_ACTIONS_OWN = '"$GITHUB_ACTION_PATH/scripts/slurm-action"'


class ShellStep(NamedTuple):
    text: str
    title: str
    began: float
    was_kept: bool
    """The workflow has asked for that, with SLURM_ACTION_ALLOCATION: none."""


def folder_of_files(env: Mapping[str, str]) -> str:
    return os.path.dirname(env.get("GITHUB_PATH", "")) if env.get("ACT") else env.get("RUNNER_TEMP", "")


def note_earlier(allocation: JobFolder, env: Mapping[str, str]) -> None:
    if not allocation.has(SEEN):
        files.replace(
            allocation.path / SEEN, "".join(f"before {each.name}\n" for each in _files(env)).encode()
        )


def count_sent(allocation: JobFolder) -> int:
    return list(_seen(allocation).values()).count("sent")


def _seen(allocation: JobFolder) -> dict[str, str]:
    lines = files.peek(allocation.path / SEEN, limit=64 << 20).decode(errors="replace").splitlines()
    return {name: word for word, _, name in (line.partition(" ") for line in lines)}


def on_the_runner(allocation: JobFolder, env: Mapping[str, str], names: StepNames) -> list[ShellStep]:
    if not allocation.has(SEEN):
        return []
    seen = _seen(allocation)
    found = []
    for path in _files(env):
        if seen.get(path.name) in ("before", "sent"):
            continue
        text, was_kept = files.peek(path).decode(errors="replace"), seen.get(path.name) == "kept"
        if _IN_THE_ACTIONS_OWN not in text and (was_kept or env.get("ACT") or _is_a_step(text, names)):
            # No word of a file that may be another action's is shown.
            title = step_title(text, {}) if was_kept else "a shell step"
            found.append(ShellStep(text, title, path.stat().st_mtime, was_kept))
    return sorted(found, key=lambda step: step.began)


def _files(env: Mapping[str, str]) -> list[Path]:
    folder, pattern = folder_of_files(env), _ACTS if env.get("ACT") else _GITHUBS
    names = files.names_in(Path(folder)) if folder else []
    return [path for name in names if re.fullmatch(pattern, name) and (path := Path(folder, name)).is_file()]


def _is_a_step(text: str, names: StepNames) -> bool:
    """On GitHub's runner, actions give such names to their downloads and their keys too."""
    matching = names.matching(text)
    if any(step.weight for step in matching):
        return True
    is_another_file = re.search(r"\A(#!|\s*[{<]|\s*\Z)|[\0\ufffd]|-----BEGIN ", text)
    return not is_another_file and (bool(matching) or not names.knows_the_job)
