"""One line for each attempt, kept for 90 days, and their totals, which `report --format json` prints.

There is a file for each day, host and user, because appending is safe only within one host.
"""

from __future__ import annotations

import json
import math
import os
import re
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..model.task import Attempt
from ..model.verdict import Party, Verdict
from ..util import files
from ..util.files import file_mode, make_shared_folder, safe_name
from .store import CLOCK_SKEW, DAY, KEPT_DAYS, VERSION, Store, is_number

_KIND = "history"
_BAD_LINES = "some lines are unreadable, of an unknown version, or from the future"
_MOST_NAMES = 64
_LONGEST_LINE = 64 * 1024
_LINES_AT_ONCE = 2000
_CLUSTERS_FAULT = [verdict for verdict in Verdict if verdict.meaning.party is Party.CLUSTER]
_WORST_NODES = 10
_FEWEST_RUNS = 3
_FACTOR = 4
_WORTH_SAYING = {"time": 1800, "memory": 4 << 30, "cpus": 3}
"""The least that has to go unused: seconds, bytes and CPUs."""
_MOST_ROWS = 10

Totals = dict[str, Any]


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
    job: str = ""
    """The repository and the job's name."""
    usage: Mapping[str, int] = {}


def add(store: Store, attempt: Attempt, repository: str, name: str, part: str = "") -> None:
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
            "repository": repository,
            "name": name,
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
        job = f"{record.get('repository', '')} {record.get('name', '')}".strip()
        known = {key: record[key] for key in Entry._fields if key in record}
        entry = Entry(**{**known, "verdict": Verdict(record["verdict"]), "job": job})
        "".join(entry.nodes + entry.blamed + entry.rules + [""])  # lists, and of strings
        numbers = entry.at, entry.node_count, entry.queue_seconds, entry.run_seconds, entry.idle_seconds
        whole = record["version"] == VERSION and all(is_number(each, 1e18) for each in entry.usage.values())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return entry if whole and all(is_number(number, 1e11) for number in numbers) else None


def _day(epoch: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(epoch))


def add_up(entries: Iterable[Entry], cluster: str, seconds: float) -> Totals:
    counts: Counter[str] = Counter()
    hours: dict[str, float] = defaultdict(float)
    visits: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    rules: dict[str, Counter[bool]] = defaultdict(Counter)
    waits = []
    total = held = idle = gpu_hours = 0.0
    oversized = Oversized()
    for entry in entries:
        counts[entry.verdict] += 1
        hours[entry.verdict] += entry.node_count * entry.run_seconds / 3600
        idle += entry.node_count * entry.idle_seconds / 3600
        node_hours = entry.node_count * (entry.run_seconds + entry.idle_seconds) / 3600
        total += node_hours
        held += node_hours if entry.part else 0
        gpu_hours += entry.usage.get("gpus", 0) * (entry.run_seconds + entry.idle_seconds) / 3600
        oversized.add(entry)
        for node in entry.nodes:
            visits[node] += 1
        for node in entry.blamed:
            faults[node] += 1
        for rule in entry.rules:
            rules[rule][entry.verdict is Verdict.SUCCESS] += 1
        if entry.node_count and entry.part != "step":
            waits.append(entry.queue_seconds)
    waits.sort()
    return {
        "version": 1,
        "cluster": cluster,
        "since_seconds": seconds,
        "attempts": sum(counts.values()),
        "node_hours": round(total, 3),
        "gpu_hours": round(gpu_hours, 3),
        "oversized": oversized.rows(),
        "allocation_node_hours": round(held, 3),
        "idle_node_hours": round(idle, 3),
        "lost_node_hours": round(sum(hours.get(verdict, 0) for verdict in _CLUSTERS_FAULT), 3),
        "verdicts": {
            verdict: {"attempts": counts[verdict], "node_hours": round(hours[verdict], 3)}
            for verdict in sorted(counts, key=lambda verdict: -hours[verdict])
        },
        "worst_nodes": [
            {"node": node, "faults": count, "attempts": max(count, visits[node])}
            for node, count in faults.most_common(_WORST_NODES)
        ],
        "queue_seconds": {"median": _percentile(waits, 0.5), "p95": _percentile(waits, 0.95)},
        "rules": {
            name: {"passing": seen[True], "failing": seen[False]} for name, seen in sorted(rules.items())
        },
    }


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


class Oversized:
    """Finds the jobs that ask for far more than they use. Large requests wait longest in the queue.

    For each job's name and request, it keeps the most that a passing run has used.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, entry: Entry) -> None:
        usage, seconds = entry.usage, entry.run_seconds
        if not usage or entry.verdict is not Verdict.SUCCESS or entry.part:
            return
        cpus = usage["cpu_seconds"] / max(seconds, 1) if "cpu_seconds" in usage else None
        for resource, asked, used in (
            ("time", usage.get("time_limit_seconds"), seconds),
            ("memory", usage.get("memory_bytes"), usage.get("peak_memory_bytes")),
            ("cpus", usage.get("cpus"), cpus),
        ):
            if asked and used is not None:
                seen = self._seen[entry.job, resource, asked]
                seen[:] = seen[0] + 1, max(seen[1], used), seen[2] + entry.queue_seconds

    def rows(self) -> list[dict[str, Any]]:
        """Those that have waited longest come first."""
        rows = [
            {
                "job": job,
                "resource": resource,
                "asked": asked,
                "most_used": round(used, 1),
                "runs": runs,
                "queue_seconds": round(waited),
            }
            for (job, resource, asked), (runs, used, waited) in sorted(
                self._seen.items(), key=lambda item: -item[1][2]
            )
            if runs >= _FEWEST_RUNS and asked >= _FACTOR * used and asked - used >= _WORTH_SAYING[resource]
        ]
        return rows[:_MOST_ROWS]
