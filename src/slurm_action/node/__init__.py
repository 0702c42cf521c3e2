"""The scripts that run on a compute node. They are data here: placement/scripts.py copies them into a job."""

from __future__ import annotations

import shlex
from pathlib import Path

SOURCES = {
    path.name: path.read_text(encoding="utf-8")
    for path in (*Path(__file__).parent.glob("*.sh"), Path(__file__).with_name("gpu_probe.py"))
}
"""They are read at once, since a run must outlast the removal of the action's folder."""


def assignments(**settings: object) -> list[str]:
    """Bash lines that set sa_NAME, to stand above one of the scripts. False is the empty string."""

    def quoted(value: object) -> str:
        if isinstance(value, bool):
            return "1" if value else "''"
        return f"({shlex.join(value)})" if isinstance(value, list) else shlex.quote(str(value))

    return [f"sa_{name}={quoted(value)}" for name, value in settings.items()]
