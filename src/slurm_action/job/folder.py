"""The job folder: all that a node needs, and all that another runner needs to carry a run on.

plan.json  progress.json  result.json      the run
lease  driver.N  cancel  shown             who drives it, and how much of the log was printed
code/                                      the command, setup, preflight and their drivers
attempt-N/                                 NAME.sh  log  record  claim  revoked  stop  pulse  pid  github/
evidence/                                  exactly what is uploaded
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from .. import files
from ..errors import Rejected
from . import record
from .result import Result, is_result

VERSION = 1
_SEALED = "runner"
_LARGEST_GITHUB_FILE = 16 << 20


class Position(NamedTuple):
    """A place in a run's output, which is its attempts' logs, one after another."""

    attempt: int = 1
    offset: int = 0


class AttemptFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "log"
        self.github = path / "github"
        self._record = path / "record"

    def prepare(self, github_files: list[str]) -> None:
        """Files are made before the job is, since NFS is slow to show a new one."""
        self.github.mkdir(parents=True, exist_ok=True)
        for name in ("log", "record", "revoked", "pulse", *(f"github/{name}" for name in github_files)):
            (self.path / name).touch()

    def record(self) -> record.Record:
        return record.parse(files.peek(self._record))

    def raise_if_removed(self) -> None:
        try:
            self.path.stat()
        except FileNotFoundError:
            raise
        except OSError:
            pass

    def pulse(self) -> bytes:
        return files.peek(self.path / "pulse")

    def github_file(self, name: str) -> bytes:
        return files.peek(self.github / name, limit=_LARGEST_GITHUB_FILE)

    def github_bytes(self) -> int:
        return sum(len(self.github_file(name)) for name in files.names_in(self.github))

    def claimant(self) -> str:
        """The id of the job that does the work, if one can be seen."""
        holder = files.peek(self.path / "claim").decode(errors="replace").strip()
        return "" if holder == _SEALED else holder

    def seal(self) -> bool:
        """True if no job has begun this attempt's work, and now none ever will."""
        return files.create(self.path / "claim", f"{_SEALED}\n".encode()) or self.is_sealed()

    def is_sealed(self) -> bool:
        return files.peek(self.path / "claim").strip() == _SEALED.encode()

    def revoke(self) -> None:
        """Makes the job end itself, which needs no controller."""
        with contextlib.suppress(OSError):
            self.seal()
            files.overwrite(self.path / "revoked", b"yes\n")

    def set_stop(self, stop: bool) -> None:
        if stop:
            (self.path / "stop").touch()
        else:
            (self.path / "stop").unlink(missing_ok=True)


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.code = path / "code"
        self.evidence = path / "evidence"

    @classmethod
    def at(cls, written: str | Path) -> JobFolder:
        """From a path as a user gave it."""
        return cls(Path(os.path.abspath(os.path.expanduser(written))))

    def attempt(self, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / f"attempt-{number}")

    def evidence_of(self, number: int) -> Path:
        return self.evidence / f"attempt-{number}"

    def has(self, name: str) -> bool:
        return name in files.names_in(self.path)

    def save(self, name: str, content: Mapping[str, object]) -> None:
        text = json.dumps({"version": VERSION, **content}, indent=2) + "\n"
        files.replace(self.path / name, text.encode())

    def load(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
        except (OSError, ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise Rejected(f"{self.path} has no readable {name}. Give the job folder that run printed.")
        if content.pop("version", None) != VERSION:
            raise Rejected(f"{self.path / name} was written by a newer slurm-action. Use that one.")
        return content

    @property
    def finished(self) -> bool:
        return self.has("result.json")

    def result(self) -> Result:
        content = self.load("result.json")
        if not is_result(content):
            raise Rejected(f"{self.path}/result.json is damaged, so the verdict is lost. Run the job again.")
        return cast(Result, content)

    def finish(self, result: Result) -> None:
        self.save("result.json", result)

    def ask_to_cancel(self) -> None:
        """Whoever drives the run, now or later, finds this."""
        (self.path / "cancel").touch()

    def shown(self) -> Position:
        """How far the output has been printed."""
        numbers = files.peek(self.path / "shown").split()
        valid = len(numbers) == 2 and all(number.isdigit() for number in numbers)
        return Position(*map(int, numbers)) if valid else Position()

    def mark_shown(self, position: Position) -> None:
        with contextlib.suppress(OSError):
            files.overwrite(self.path / "shown", b"%06d %018d\n" % position)
