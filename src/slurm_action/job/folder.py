"""The job folder: all that a node needs, and all that another runner needs to carry a run on.

plan.json  progress.json  result.json      the run
lease  driver.N  cancel  shown             who drives it, and how much of the log was printed
attempt-N/                                 NAME.sh  code/  log  record  claim  revoked  stop  pulse  github/
evidence/                                  exactly what is uploaded
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from .. import files
from ..clock import Clock
from ..errors import Rejected
from . import record
from .result import Result, is_result

VERSION = 1
FILESYSTEM_PATIENCE = 120
"""Seconds for which the job and the runner try again to write to a filesystem that is away or full."""
_SEALED = "runner"
_LOG_END = 1 << 20
_LARGEST_GITHUB_FILE = 16 << 20
T = TypeVar("T")


class Position(NamedTuple):
    """A place in a run's output, which is its attempts' logs, one after another."""

    attempt: int = 1
    offset: int = 0


class AttemptFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "log"
        self.code = path / "code"
        self.github = path / "github"
        self.trouble = ""
        """The last error that reading the record has met, such as a stale handle."""
        self._record = path / "record"

    def prepare(self, github_files: list[str]) -> None:
        """Files are made before the job is, since NFS is slow to show a new one."""
        self.github.mkdir(parents=True, exist_ok=True)
        for name in ("log", "record", "revoked", "pulse", *(f"github/{name}" for name in github_files)):
            (self.path / name).touch()

    def record(self) -> record.Record:
        return record.parse(files.peek(self._record, on_error=self._note_trouble))

    def _note_trouble(self, error: OSError) -> None:
        self.trouble = error.strerror or str(error)

    def log_end(self, size: int) -> bytes:
        return files.peek(self.log, max(0, size - _LOG_END), _LOG_END)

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
        self.evidence = path / "evidence"
        self._device = files.device_of(path)

    @classmethod
    def at(cls, written: str | Path) -> JobFolder:
        """From a path as a user gave it."""
        return cls(Path(os.path.abspath(os.path.expanduser(written))))

    def attempt(self, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / f"attempt-{number}")

    def evidence_of(self, number: int) -> Path:
        return self.evidence / f"attempt-{number}"

    def raise_if_removed(self) -> None:
        if files.is_removed(self.path / "plan.json", self._device):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.path))

    def persist(self, write: Callable[[], T], clock: Clock, seconds: float = FILESYSTEM_PATIENCE) -> T:
        """Tries a write again and again while the filesystem is away or full.

        An NFS export that is away says "Permission denied" too, but to reads as well. So a denial is
        final only if the folder could be read both before and after it.
        """
        deadline = clock.monotonic() + seconds
        was_readable = False
        while True:
            try:
                return write()
            except OSError as error:
                self.raise_if_removed()
                is_denied = isinstance(error, PermissionError) and bool(files.peek(self.path / "plan.json"))
                if (is_denied and was_readable) or clock.monotonic() >= deadline:
                    raise
                was_readable = is_denied
            clock.sleep(1)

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
