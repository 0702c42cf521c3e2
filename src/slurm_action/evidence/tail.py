"""The ends of files, redacted. Only the end is read."""

from __future__ import annotations

import os
from pathlib import Path

from ..util import files
from ..util.redact import Redactor
from ..util.text import printable, shorten_middle

_TAIL_BYTES = 256 * 1024
_LONGEST_LINE = 500
_MARGIN = 16 * 1024


def last_bytes(path: Path, limit: int, redactor: Redactor) -> tuple[bytes, int]:
    """At most `limit` bytes, and the file's size. A secret that lies across the cut is still hidden."""
    with files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        start = max(0, size - limit - _MARGIN)
        file.seek(start)
        data = redactor.bytes(file.read(limit + _MARGIN))
    return data[max(len(data) - limit, _MARGIN if start else 0, 0) :], size


def last_lines(data: bytes, count: int) -> str:
    """As a terminal would have left them: of a progress bar, only its last state."""
    lines = data[-_TAIL_BYTES:].decode(errors="replace").rstrip().split("\n")[-count:]
    shown = [printable(line.rstrip("\r").rpartition("\r")[2]) for line in lines]
    return "\n".join(shorten_middle(line, _LONGEST_LINE) for line in shown)
