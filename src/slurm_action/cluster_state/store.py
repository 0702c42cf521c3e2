"""The shared folder. Whatever is wrong with it or in it costs a warning, and never the job.

Each record is a file of its own, written once under a random name. So writers never meet, and need
no lock. Whatever touches the folder goes through `Store.in_time`.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..util import files
from ..util.clock import Clock
from ..util.deadline import T, deadline_of
from ..util.files import file_mode, make_shared_folder, safe_name
from ..util.text import shorten

VERSION = 1
CLOCK_SKEW = 120
DAY = 86400
KEPT_DAYS = 90
"""For how long history and passes count. sweep.py removes them later."""
_LARGEST_RECORD = 16 * 1024
_RECORDS_AT_ONCE = 200
_MOST_WARNINGS = 3
_SET_ASIDE_AFTER = 3600  # until then, someone may be editing it
_LONGEST_TTL = 3650 * 86400

Stored = dict[str, Any]


class Store:
    def __init__(
        self, root: Path, cluster: Callable[[Store], str], clock: Clock, warn: Callable[[str], None]
    ) -> None:
        self.root, self.clock = root, clock
        self._find_cluster, self._warn = cluster, warn
        self._warned: set[object] = set()
        self._unsaid: list[str] = []
        self._seen: dict[Path, Stored] = {}
        self._expired: set[str] = set()
        """The names of those that this user cannot remove. They are not read again."""
        self._deadline = deadline_of(root)

    @cached_property
    def cluster(self) -> str:
        return self._find_cluster(self)

    def folder(self, kind: str) -> Path:
        return self.root / "clusters" / safe_name(self.cluster) / kind

    def in_time(self, work: Callable[[], T], otherwise: T) -> T:
        """`otherwise` if the folder hangs. Call `folder` first, since it may have to wait for Slurm."""
        outcome = self._deadline.run(work, otherwise, self._warn)
        self._say_warnings()
        return outcome

    def records(self, kind: str, texts: tuple[str, ...]) -> dict[Path, Stored]:
        """The unexpired records, oldest first. Each has `at`, `ttl`, and a string for each of `texts`."""
        folder, found = self.folder(kind), dict[Path, Stored]()
        names = [name for name in self.names(folder) if name.endswith(".json") and name not in self._expired]
        for start in range(0, len(names), _RECORDS_AT_ONCE):  # the deadline is for an answer, not for all
            paths = [folder / name for name in names[start : start + _RECORDS_AT_ONCE]]
            found |= self.in_time(partial(self._unexpired, paths, texts), dict[Path, Stored]())
        return dict(sorted(found.items(), key=lambda item: item[1]["at"]))

    def _unexpired(self, paths: list[Path], texts: tuple[str, ...]) -> dict[Path, Stored]:
        now = self.clock.time()
        found = {}
        for path in paths:
            record = self._seen.get(path) or self.read(path)
            if record is None:
                continue
            if not _is_whole(record, texts) or record["at"] > now + CLOCK_SKEW:
                self.ignore(path, "it is incomplete, or dated in the future")
            elif record["at"] + record["ttl"] > now:
                found[path] = self._seen[path] = record
            elif record["at"] + record["ttl"] + CLOCK_SKEW < now:
                try:
                    path.unlink(missing_ok=True)
                except OSError:
                    self._expired.add(path.name)
        return found

    def add(self, kind: str, ttl: float, texts: Mapping[str, str]) -> bool:
        short = {key: shorten(text, 1000) for key, text in texts.items()}
        record = {"at": self.clock.time(), "ttl": ttl, **short}
        return self.write(self.folder(kind) / f"{files.token()}.json", record)

    def names(self, folder: Path) -> list[str]:
        try:
            listed: list[str] = self.in_time(lambda: os.listdir(folder), [])
            return [name for name in listed if not name.startswith(".")]
        except FileNotFoundError:
            return []
        except OSError as error:
            self.cannot_read(folder, error)
            return []

    def read(self, path: Path, largest: int = _LARGEST_RECORD) -> Stored | None:
        return self.in_time(lambda: self._read(path, largest), None)

    def _read(self, path: Path, largest: int) -> Stored | None:
        try:
            with files.open_regular(path) as file:
                record = json.loads(file.read(largest))
        except FileNotFoundError:
            return None
        except OSError as error:
            self.cannot_read(path, error)
            return None
        except (ValueError, RecursionError):
            self._set_aside(path, largest)
            return None
        if isinstance(record, dict) and record.get("version") == VERSION:
            return record
        self.ignore(path, "it is of an unknown version")
        return None

    def _set_aside(self, path: Path, largest: int) -> None:
        """No version can read what is not JSON, and it would warn every job for ever."""
        aside = path.with_suffix(".damaged")
        with contextlib.suppress(OSError):
            found = path.stat()
            was_read_whole = found.st_size <= largest
            if was_read_whole and self.clock.time() - found.st_mtime > _SET_ASIDE_AFTER:
                path.rename(aside)
                path = aside
        self.ignore(path, "it is damaged")

    def write(self, path: Path, record: Stored) -> bool:
        return self.in_time(lambda: self._write(path, record), False)

    def create(self, path: Path, record: Stored) -> bool:
        """True for the one process that makes this file, which is empty until it is whole."""

        def create() -> bool:
            try:
                return files.create(path, b"") and self._write(path, record)
            except OSError as error:
                self.cannot_write(error)
                return False

        return self.in_time(create, False)

    def _write(self, path: Path, record: Stored) -> bool:
        try:
            make_shared_folder(path.parent)
            content = json.dumps({"version": VERSION, **record}, ensure_ascii=False) + "\n"
            files.replace(path, content.encode(errors="replace"), file_mode(path.parent))
        except OSError as error:
            self.cannot_write(error)
            return False
        return True

    def remove(self, *paths: Path) -> bool:
        """Removes all that it can, and says whether that was all."""
        return self.in_time(lambda: self._remove(paths), False)

    def _remove(self, paths: tuple[Path, ...]) -> bool:
        done = True
        for path in paths:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                self.cannot_write(error)
                done = False
        return done

    def ignore(self, path: Path, why: str) -> None:
        self._warn_once(path, f"Ignoring {path}: {why}. It can be removed.")

    def cannot_read(self, path: Path, error: OSError) -> None:
        """The file may be sound, as when its filesystem is away, so nobody is told to remove it."""
        self._warn_once(path, f"Ignoring {path}, which cannot be read: {error.strerror}.")

    def cannot_write(self, error: OSError) -> None:
        why = f"Cannot write to the state folder {self.root}: {error.strerror}."
        self._warn_once(
            "write", f"{why} Other jobs will not learn from this one. state-dir chooses the place."
        )

    def _warn_once(self, subject: object, message: str) -> None:
        if subject not in self._warned and (subject == "write" or len(self._warned) < _MOST_WARNINGS):
            self._warned.add(subject)
            self._unsaid.append(message)
            self._say_warnings()

    def _say_warnings(self) -> None:
        """Never from the deadline's thread, which may wake up in the middle of a log line."""
        while self._unsaid and not self._deadline.in_worker:
            self._warn(self._unsaid.pop(0))


def is_number(value: object, most: float) -> bool:
    return isinstance(value, (int, float)) and 0 <= value <= most


def _is_whole(record: Stored, texts: tuple[str, ...]) -> bool:
    has_times = is_number(record.get("at"), 1e11) and is_number(record.get("ttl"), _LONGEST_TTL)
    return has_times and all(isinstance(record.get(key), str) for key in texts)
