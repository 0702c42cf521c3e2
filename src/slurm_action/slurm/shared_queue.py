"""One user's runs on one host share the answer to their routine query, through a file in /tmp.

Whoever finds the answer too old asks for all. Anything wrong with the file costs a query of one's own.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ..util import files

_WAIT_FOR_ANOTHER = 3
_LARGEST = 64 << 20


class SharedQueue:
    def __init__(self, key: str, parent: Path = Path("/tmp")) -> None:
        """Runs share an answer only if their `key` is the same. It says which Slurm is asked, and how."""
        self._key, self._parent = key, parent
        self._asked_at, self._text = 0.0, ""

    def answer(self, max_age: float, ask: Callable[[], str], meanwhile: Callable[[], None] | None) -> str:
        """What squeue printed within `max_age` seconds, or nothing. `ask` gives nothing if it fails."""
        if self._is_fresh(max_age):
            return self._text
        with contextlib.suppress(OSError), self._lock() as lock:
            deadline = time.monotonic() + _WAIT_FOR_ANOTHER
            while True:
                has_lock = files.try_to_lock(lock)
                self._read()
                if self._is_fresh(max_age):
                    return self._text
                if has_lock:
                    return self._renew(ask)
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.1)
                if meanwhile:
                    meanwhile()
        return ""

    def _file(self) -> Path:
        return files.own_folder_in(self._parent) / f"queue-{zlib.crc32(os.fsencode(self._key)):08x}"

    def _is_fresh(self, max_age: float) -> bool:
        return 0 <= time.time() - self._asked_at < max_age

    @contextlib.contextmanager
    def _lock(self) -> Iterator[int]:
        lock = os.open(f"{self._file()}.lock", os.O_RDWR | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            yield lock
        finally:
            os.close(lock)

    def _read(self) -> None:
        self._asked_at, self._text = parse(files.peek(self._file(), limit=_LARGEST), self._key)

    def _renew(self, ask: Callable[[], str]) -> str:
        asked_at, text = time.time(), ask()
        if text:
            self._asked_at, self._text = asked_at, text
            with contextlib.suppress(OSError):
                saved = {"at": asked_at, "text": text, "check": _checksum(self._key, text)}
                files.replace(self._file(), json.dumps(saved).encode())
        return text


def parse(content: bytes, key: str) -> tuple[float, str]:
    """When the answer was asked for, and its text. A damaged one is as old as can be."""
    with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
        saved = json.loads(content)
        if saved["check"] == _checksum(key, saved["text"]):
            return float(saved["at"]), saved["text"]
    return 0, ""


def _checksum(key: str, text: str) -> int:
    return zlib.crc32((key + text).encode(errors="replace"))
