"""What a job has written to its own copies of GITHUB_OUTPUT, GITHUB_ENV and the like."""

from __future__ import annotations

import os

from ..jobdir.folder import LARGEST_GITHUB_FILE, JobFolder
from ..model.environment import GITHUB_FILES
from ..model.result import Result
from ..model.world import Console
from ..util import workflow_commands
from ..util.redact import Redactor
from . import summary


class JobFiles:
    """Those of the last attempt. Of two shards' values, the higher shard's holds."""

    def __init__(self, folder: JobFolder, result: Result, console: Console) -> None:
        """Raises OSError while the folder's filesystem is away, when its files would pass for empty."""
        last = {attempt.get("shard"): attempt["number"] for attempt in result["attempts"]}
        folders = [folder.task(shard).attempt(number) for shard, number in last.items()]
        folder.raise_if_away()
        self._contents = {
            name: [content for each in folders if (content := each.github_file(name))]
            for name in GITHUB_FILES
        }
        folder.raise_if_away()
        self._console = console
        self.mistake = ""
        """What was wrong with a file, for which GitHub's runner would have failed the step."""

    def pairs(self, name: str) -> dict[str, str]:
        """They are parsed and written anew, so that a file that was cut short cannot swallow what follows."""
        merged = {}
        for content in self._contents[name]:
            if len(content) >= LARGEST_GITHUB_FILE:
                self._warn(f"The job's {name} is over {LARGEST_GITHUB_FILE >> 20} MiB; the rest is ignored.")
                content = content.rpartition(b"\n")[0]
            found, bad_line = workflow_commands.parse_pairs(os.fsdecode(content))
            merged.update(found)
            if bad_line:
                self._warn(f"Line {bad_line} of the job's {name} is malformed; the rest is ignored.")
        return merged

    def _warn(self, mistake: str) -> None:
        self.mistake = self.mistake or mistake
        self._console.warn(mistake)

    def path_entries(self) -> list[str]:
        return [
            line for content in self._contents["GITHUB_PATH"] for line in os.fsdecode(content).splitlines()
        ]

    def own_summary(self, redactor: Redactor) -> str:
        own = redactor.bytes(b"\n".join(self._contents["GITHUB_STEP_SUMMARY"]))
        if len(own) > summary.ROOM:
            self._console.warn(f"The job's own summary was cut at {summary.ROOM:,} bytes.")
            own = b"".join(own[: summary.ROOM].rsplit(maxsplit=1)[:1])  # the last word may be half a secret
        return own.decode(errors="replace")
