"""GitHub's event, which the runner leaves in a file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path


class Event:
    """Empty if the file is missing or is not JSON."""

    def __init__(self, env: Mapping[str, str]) -> None:
        try:
            self._content = json.loads(Path(env.get("GITHUB_EVENT_PATH", "")).read_bytes())
        except (OSError, ValueError, RecursionError):
            self._content = {}

    def at(self, keys: str) -> object:
        """As in `pull_request.head.sha`. None if the event has no such value."""
        value = self._content
        for key in keys.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, keys: str) -> str:
        """JSON can hold half of a surrogate pair, which no program takes as an argument."""
        value = self.at(keys)
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""
