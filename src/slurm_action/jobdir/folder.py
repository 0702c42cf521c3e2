"""The job folder: all that a node needs, and all that another runner needs to carry a run on.

docs/architecture.md lists its files, and who writes each.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ..model import record
from ..model.plan import Plan
from ..model.result import Result, read_result
from ..model.task import Cause, GivenUp, Task
from ..model.world import Position
from ..util import files
from ..util.errors import Rejected, Unavailable
from . import formats
from .bookmark import Bookmark

PROGRESS = "progress.json"
_VERSIONS = {PROGRESS: 2}
"""The newest format of each file, where that is not 1."""
FILESYSTEM_PATIENCE = 120
"""Seconds for which the job and the runner try again to write to a filesystem that is away or full."""
GRACE = 10
"""Seconds between TERM and KILL when a job ends itself."""

_BLOCKED = "runner"
_ONE_BLOCK = 512
_LOG_END = 1 << 20
LARGEST_GITHUB_FILE = 16 << 20
SECRETS = "masks"
_ENVIRONMENT = "environment.json"
PRIVATE_VARIABLES = "environment"
"""In an attempt's code. The node removes this file once it has read it."""
SENT_VARIABLES = "sent"
"""There too: what Slurm was given for an allocation, by which its node tells what Slurm has changed.

In a place's folder: what Slurm would have been given.
"""


def _part(name: str) -> cached_property[Path]:
    """A path in a folder, made only when it is asked for: a thousand shards ask for few of them."""
    return cached_property(lambda folder: folder.path / name)


def _in_lane(name: str, lane: int) -> str:
    return f"{name}-{lane}" if lane > 1 else name


class AttemptFolder:
    log, teardown_log, github, reports = map(_part, ("log", "teardown.log", "github", "reports"))
    share, _record = map(_part, ("share", "record"))

    def __init__(self, path: Path) -> None:
        self.path = path
        self.trouble = ""
        """The last error that reading the record has met, such as a stale handle."""

    def prepare(self, github_files: list[str]) -> None:
        """Files are made before the job is, since NFS is slow to show a new one."""
        self.github.mkdir(parents=True, exist_ok=True)
        for name in ("log", "record", "pulse", "request", *(f"github/{name}" for name in github_files)):
            (self.path / name).touch()
        for name in ("revoked", "given-up"):  # Each owns a block, so that a full disk takes its text too.
            files.overwrite(self.path / name, b"\n")

    def code(self, lane: int) -> Path:
        """Each of the profiles that race has its own code, wrapper and place."""
        return self.path / _in_lane("code", lane)

    def wrapper(self, name: str, lane: int) -> Path:
        return self.path / f"{_in_lane(name, lane)}.sh"

    def place_folder(self, name: str, lane: int) -> Path:
        """The working directory of a job that keeps its place."""
        return self.path / f"{_in_lane(name, lane)}.place"

    def expect_a_knock(self) -> None:
        files.overwrite(self.path / "knock", b"\n")

    def knock(self) -> bytes:
        """Changes when a job has started that waits for a sign of life from its runner."""
        return files.peek(self.path / "knock").strip()

    def was_knocked_in_vain(self) -> bool:
        return self.knock().startswith(b"unanswered")

    def note_time_limit(self, seconds: int) -> None:
        """What Slurm has granted. Whoever ends the job, as `release` does, may never have asked Slurm."""
        with contextlib.suppress(OSError):
            files.overwrite(self.path / "time-limit", b"%20d\n" % seconds)

    def time_limit(self) -> int:
        text = files.peek(self.path / "time-limit", limit=21).strip()
        return int(text) if text.isdigit() else 0

    def record(self) -> record.Record:
        return record.parse(files.peek(self._record, on_error=self._note_trouble))

    def _note_trouble(self, error: OSError) -> None:
        self.trouble = error.strerror or str(error)

    def log_end(self, size: int, since: int = 0) -> bytes:
        """The last MiB at most. It starts a line's length before `since`, which may lie inside one."""
        return files.peek(self.log, max(0, size - _LOG_END, since - _ONE_BLOCK), _LOG_END)

    def heartbeat(self) -> bytes:
        return files.peek(self.path / "pulse")

    def github_file(self, name: str) -> bytes:
        return files.peek(self.github / name, limit=LARGEST_GITHUB_FILE)

    def github_bytes(self) -> int:
        return sum(len(self.github_file(name)) for name in files.names_in(self.github))

    def claimant(self) -> str:
        """The id of the job that does the work, if one can be seen."""
        holder = files.peek(self.path / "claim").decode(errors="replace").strip()
        return "" if holder == _BLOCKED else holder

    def is_claimed(self) -> bool:
        """By a job, or by a runner that has given up."""
        return "claim" in files.names_in(self.path)

    def block_start(self) -> bool:
        """True if no job has begun this attempt's work, and now none ever will."""
        return files.create(self.path / "claim", f"{_BLOCKED}\n".encode()) or self.is_start_blocked()

    def is_start_blocked(self) -> bool:
        return files.peek(self.path / "claim").strip() == _BLOCKED.encode()

    def revoke(self) -> None:
        """Makes the job end itself, which needs no controller."""
        with contextlib.suppress(OSError):
            self.block_start()
        with contextlib.suppress(OSError):
            files.overwrite(self.path / "revoked", b"yes\n")
            if files.peek(self.path / "request"):  # a held allocation looks there more often
                self._request("end now")

    def note_given_up(self, given_up: GivenUp, state: str) -> None:
        """Repeats what progress.json says, since a full disk lets no new progress.json be written."""
        text = "\n".join([given_up.cause.value, state, given_up.message]).encode(errors="replace")
        with contextlib.suppress(OSError):
            files.overwrite(self.path / "given-up", text[:_ONE_BLOCK].ljust(_ONE_BLOCK))

    def given_up(self) -> tuple[GivenUp, str] | None:
        """Why a runner ended the job, and the job's state at that moment."""
        try:
            cause, state, message = files.peek(self.path / "given-up").decode(errors="replace").split("\n", 2)
            return GivenUp(Cause(cause), message.strip()), state
        except ValueError:
            return None

    def ping(self, token: str) -> None:
        """Asks a held allocation to note this token in its record."""
        self._request(f"ping {token}")

    def hand_over(self, name: str, script: Path, env: Mapping[str, str]) -> None:
        """Gives a held allocation a step. The node removes the file once it has read it."""
        entries = [str(script), *(f"{key}={value}" for key, value in env.items()), "SA_END=1", ""]
        files.replace(self.path / f"{name}.step", os.fsencode("\0".join(entries)))
        self._request(f"step {name}")

    def was_handed(self, name: str) -> bool:
        return files.peek(self.path / "request").split() == [b"step", name.encode()]

    def has_unread_step(self) -> bool:
        """Whether the node has yet to read the last step, so that `request` must not be overwritten."""
        kind, _, name = files.peek(self.path / "request").decode(errors="replace").strip().partition(" ")
        is_there = kind == "step" and f"{name}.step" in files.names_in(self.path)
        return is_there and name not in self.record().steps_done

    def _request(self, line: str) -> None:
        files.overwrite(self.path / "request", f"{line:79}\n".encode())

    def is_first_out_of_memory(self, step: str) -> bool:
        """Notes that this step has heard of a kill for memory in the allocation. False if another had."""
        with contextlib.suppress(OSError):
            files.create(self.path / "out-of-memory", step.encode())
        return files.peek(self.path / "out-of-memory") in (step.encode(), b"")  # the disk may be full

    def withdraw_variables(self) -> None:
        """For an attempt that is over, and whose node may never have read them."""
        folders = [name for name in files.names_in(self.path) if re.fullmatch(r"code(-\d+)?|.*\.place", name)]
        for folder, name in itertools.product(folders, (PRIVATE_VARIABLES, SENT_VARIABLES)):
            with contextlib.suppress(OSError):
                (self.path / folder / name).unlink()

    def set_stop(self, stop: bool) -> None:
        if stop:
            (self.path / "stop").touch()
        else:
            (self.path / "stop").unlink(missing_ok=True)


class _WithJson:
    path: Path

    def has(self, name: str) -> bool:
        return name in files.names_in(self.path)

    def save(self, name: str, content: Mapping[str, object]) -> None:
        text = json.dumps({"version": _VERSIONS.get(name, 1), **content}, indent=2) + "\n"
        files.replace(self.path / name, text.encode())

    def load(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
        except (OSError, ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise Rejected(f"{self.path} has no readable {name}. Give the job folder that run printed.")
        if content.pop("version", None) not in range(1, _VERSIONS.get(name, 1) + 1):
            raise Rejected(f"{self.path / name} was written by a newer slurm-action. Use that one.")
        return content


class TaskFolder(_WithJson):
    """Holds a task's progress and its attempts. A plain run's one task uses the job folder itself."""

    def __init__(self, job: JobFolder, shard: int | None) -> None:
        name = "" if shard is None else f"shard-{shard}"
        self.job, self.shard, self.path, self.evidence = job, shard, job.path / name, job.evidence / name

    def attempt(self, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / f"attempt-{number}")

    def progress(self) -> Task:
        """As engine/state.py has last saved it."""
        has_begun = self.has(PROGRESS)
        if not (has_begun or self.job.is_readable()):  # an empty listing would pass for a new task
            raise Unavailable(f"Cannot read the job folder {self.job.path}. Check its filesystem.")
        try:
            return formats.read_task(self.load(PROGRESS)) if has_begun else Task()
        except formats.DAMAGE:
            raise Rejected(f"{self.path / PROGRESS} is damaged. End the job with scancel.") from None


class JobFolder(_WithJson):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.evidence = path / "evidence"
        self.common_evidence = self.evidence / "all-shards"
        self.images = path / "images"
        """What the nodes have pulled, for all shards and steps."""
        self.roll = path / "roll"
        """An allocation's nodes that could start a task at first. Only its first node uses the file."""
        self.array_id = path / "array-id"
        """SLURM_ARRAY_JOB_ID, for all pieces of the array. It is created once."""
        self._device = files.device_of(path)
        self._bookmarks: dict[int | None, Bookmark] = {}
        self.trouble_at_resuming = ""
        """Why a runner that took the run over could not read this folder at first."""

    @classmethod
    def at(cls, written: str | Path) -> JobFolder:
        """From a path as a user gave it."""
        return cls(Path(os.path.abspath(os.path.expanduser(written))))

    def task(self, shard: int | None = None) -> TaskFolder:
        return TaskFolder(self, shard)

    def raise_if_removed(self) -> None:
        if files.is_removed(self.path / "plan.json", self._device):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.path))

    def is_readable(self) -> bool:
        return bool(files.peek(self.path / "plan.json", limit=1))

    def raise_if_away(self) -> None:
        if not self.is_readable():
            raise OSError(errno.EIO, "its filesystem is away", str(self.path))

    def load_if_saved(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file. Raises OSError in an outage, when every file seems missing."""
        if self.has(name):
            return self.load(name)
        self.raise_if_away()
        return {}

    def plan(self) -> Plan:
        try:
            return formats.read_plan(self.load("plan.json"))
        except formats.DAMAGE:
            raise Rejected(f"{self.path}/plan.json is damaged. End the job with scancel.") from None

    def save_plan(self, plan: Plan) -> None:
        self.save("plan.json", formats.write_plan(plan))

    @property
    def finished(self) -> bool:
        return self.has("result.json")

    def result(self) -> Result:
        try:
            return read_result(self.load("result.json"))
        except formats.DAMAGE:
            problem = f"{self.path}/result.json is damaged, so the verdict is lost."
            raise Rejected(f"{problem} Run the job again.") from None

    def finish(self, result: Result) -> None:
        self.save("result.json", result)
        for name in (SECRETS, _ENVIRONMENT):
            with contextlib.suppress(OSError):
                (self.path / name).unlink()
        if self.has(self.images.name):
            shutil.rmtree(self.images, ignore_errors=True)

    def keep_environment(self, env: Mapping[str, str]) -> None:
        """Of an allocation, until its end: nodes that replace lost ones get the same."""
        self.save(_ENVIRONMENT, {"variables": env})

    def kept_environment(self) -> dict[str, str] | None:
        return dict(self.load(_ENVIRONMENT)["variables"]) if self.has(_ENVIRONMENT) else None

    def withdraw_steps(self, pattern: str = "*") -> None:
        """Empties the steps that an allocation's node has not read, so that no environment stays on disk."""
        with contextlib.suppress(OSError):
            for path in self.path.glob(f"attempt-*/{pattern}.step"):
                path.write_bytes(b"/dev/null\0SA_END=1\0")

    def ask_to_cancel(self) -> None:
        """Whoever owns the run, now or later, finds this."""
        (self.path / "cancel").touch()

    def shown(self, shard: int | None) -> Position:
        """How far a task's output has been printed."""
        return self._bookmark(shard).read()

    def mark_shown(self, position: Position, show: Callable[[], None] = lambda: None) -> None:
        """Calls `show`, which prints up to the position, and notes that it did."""
        self._bookmark(position.shard).move(position, show)

    def _bookmark(self, shard: int | None) -> Bookmark:
        if shard not in self._bookmarks:
            name = "shown" if shard is None else f"shown.{shard}"
            self._bookmarks[shard] = Bookmark(self.path / name, shard)
        return self._bookmarks[shard]
