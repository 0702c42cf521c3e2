"""One line for each attempt, kept for 90 days. totals.py adds them up.

There is a file for each day, host and user, because appending is safe only within one host.
"""

from __future__ import annotations

import json
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..model.task import Attempt
from ..model.verdict import Verdict
from ..util import files
from ..util.files import file_mode, make_shared_folder, safe_name
from .store import CLOCK_SKEW, DAY, KEPT_DAYS, VERSION, Store, is_number

_KIND = "history"
_BAD_LINES = "some lines are unreadable, of an unknown version, or from the future"
_MOST_NAMES = 64
_LONGEST_LINE = 64 * 1024
_LINES_AT_ONCE = 2000


class Source(NamedTuple):
    """Whose hours an attempt's are."""

    repository: str = ""
    workflow: str = ""
    name: str = ""
    account: str = ""


class Entry(NamedTuple):
    at: float
    verdict: Verdict
    node_count: int
    nodes: list[str]
    blamed: list[str]
    queue_seconds: float
    run_seconds: float
    rules: list[str]
    part: str = ""
    """`step`, or `allocation` for the rest of a held allocation's time. They count each hour once."""
    idle_seconds: float = 0
    job: Source = Source()
    usage: Mapping[str, int] = {}
    held_seconds: float = 0
    """Of an allocation whose steps all passed: for how long it was held."""
    waited_before: float = 0
    """For how long the job had been queued when this attempt took it over."""
    has_fit_time: bool = False
    is_fitted: bool = False
    """With fit-time, it has asked for less than the whole of `time`."""
    outgrew_its_fit: bool = False
    has_raced: bool = False


def add(
    store: Store,
    attempt: Attempt,
    job: Source,
    part: str = "",
    held_seconds: float = 0,
    has_fit_time: bool = False,
) -> None:
    now, folder, found = store.clock.time(), store.folder(_KIND), attempt.judgement
    assert found
    line = json.dumps(
        {
            "version": VERSION,
            "at": round(now),
            "verdict": found.verdict,
            "node_count": len(attempt.nodes),
            "nodes": attempt.nodes[:_MOST_NAMES],
            "blamed": list(found.blamed[:_MOST_NAMES]),
            "queue_seconds": attempt.queue_seconds,
            "run_seconds": attempt.run_seconds,
            "part": part,
            "idle_seconds": attempt.idle_seconds,
            "rules": attempt.rules,
            "usage": attempt.usage,
            **job._asdict(),
            "held_seconds": held_seconds,
            "waited_before": attempt.waited_before,
            "has_fit_time": has_fit_time,
            "is_fitted": bool(attempt.fitted_seconds),
            "outgrew_its_fit": found.outgrew_its_fit,
            "has_raced": bool(attempt.rivals),
        }
    )
    path = folder / f"{_day(now)}-{safe_name(os.uname().nodename)}-{os.getuid()}.jsonl"

    def write() -> None:
        make_shared_folder(folder)
        _append(path, line.encode())

    try:
        store.in_time(write, None)
    except OSError as error:
        store.cannot_write(error)


def _append(path: Path, line: bytes) -> None:
    """A line that a killed writer left unfinished is ended first."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOFOLLOW
    with open(os.open(path, flags), "ab") as file:
        before = os.fstat(file.fileno())
        if not stat.S_ISREG(before.st_mode):
            raise OSError(0, f"{path.name} is not a regular file")
        unfinished = before.st_size and os.pread(file.fileno(), 1, before.st_size - 1) != b"\n"
        file.write((b"\n" if unfinished else b"") + line + b"\n")
        if not before.st_size:
            os.fchmod(file.fileno(), file_mode(path.parent))


def since(store: Store, start: float) -> Iterator[Entry]:
    folder, latest = store.folder(_KIND), store.clock.time() + CLOCK_SKEW
    for path in [folder / name for name in sorted(store.names(folder)) if name >= _day(max(start, 0))]:
        try:
            for line in _lines(store, path):
                if not line.strip():  # a writer took another's line, half written, for an unfinished one
                    continue
                entry = parse(line)
                if entry is None or entry.at > latest:
                    store.ignore(path, _BAD_LINES)
                elif entry.at >= start:
                    yield entry
        except OSError as error:
            store.cannot_read(path, error)


def expired(store: Store) -> list[Path]:
    folder, oldest = store.folder(_KIND), _day(store.clock.time() - KEPT_DAYS * DAY)
    dated = [name for name in store.names(folder) if re.fullmatch(r"\d{4}-\d\d-\d\d-.+\.jsonl", name)]
    return [folder / name for name in dated if name < oldest]


def _lines(store: Store, path: Path) -> Iterator[bytes]:
    """Read in batches, so that the deadline is for an answer and not for the whole of a long file."""
    offset = 0

    def next_batch() -> list[bytes]:
        with files.open_regular(path) as file:
            file.seek(offset)
            return list(islice(iter(lambda: file.readline(_LONGEST_LINE), b""), _LINES_AT_ONCE))

    while batch := store.in_time(next_batch, None):
        offset += sum(map(len, batch))
        yield from batch


def parse(line: bytes) -> Entry | None:
    try:
        record = json.loads(line.decode())
        job = Source._make(str(record.get(key, "")) for key in Source._fields)
        known = {key: record[key] for key in Entry._fields if key in record}
        entry = Entry(**{**known, "verdict": Verdict(record["verdict"]), "job": job})
        "".join(entry.nodes + entry.blamed + entry.rules + [""])  # lists, and of strings
        numbers = [entry.at, entry.node_count, entry.queue_seconds, entry.run_seconds, entry.idle_seconds]
        numbers += [entry.held_seconds, entry.waited_before]
        whole = record["version"] == VERSION and all(is_number(each, 1e18) for each in entry.usage.values())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return entry if whole and all(is_number(number, 1e11) for number in numbers) else None


def _day(epoch: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(epoch))
