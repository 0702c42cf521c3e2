"""hang.json: what an attempt was doing when its time ran out.

Like cause.json, it is made where the job's files are, and read back by a runner that may have none of them.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..util import files
from ..util.redact import Redactor, last_bytes
from ..util.text import one_line, shorten
from . import running_test, stack_dumps, stack_gaps, stacks
from .cause import Checkout
from .stacks import Group

_FILE = "hang.json"
_LOG_BYTES = 16 << 20
_SECONDS = 5
"""After these, no further log is searched."""
_MOST_TESTS = 100
_MOST_GROUPS = 50
_LONGEST_TEXT = 400


class Hang(NamedTuple):
    tests: Sequence[str] = ()
    """Those that had started, and not ended."""
    groups: Sequence[Group] = ()
    """The first of them, if there are many."""
    group_count: int = 0
    has_every_rank: bool = False
    """Each rank of each parallel program gave a stack."""
    gaps: Sequence[str] = ()
    """Why stacks are missing."""


def running_tests(logs: Iterable[Path], redactor: Redactor) -> list[str]:
    """From the first log that shows any."""
    deadline = time.monotonic() + _SECONDS
    for path in logs:
        if time.monotonic() > deadline:
            break
        with contextlib.suppress(OSError):
            end, _ = last_bytes(path, _LOG_BYTES, redactor)
            if names := running_test.in_log(end.decode(errors="replace")):
                return names[:_MOST_TESTS]
    return []


def of_stacks(log: Path, nodes: Sequence[str], checkout: Checkout) -> Hang:
    """`log` is what builtin:stacks has printed. The odd rank may be anywhere in it, so all is read."""
    dumps = stack_dumps.read(_lines(log))
    launches, others = stacks.sort_out(dumps.processes)
    groups = stacks.groups(launches, others, checkout)
    has_every_rank = all(
        len(launch.ranks) >= (launch.size or 1) and all(each.frames for each in launch.ranks.values())
        for launch in launches
    )
    gaps = list(stack_gaps.explain(dumps, launches, nodes))
    has_every_rank = has_every_rank and len(dumps.nodes) >= len(nodes)
    return Hang((), groups[:_MOST_GROUPS], len(groups), has_every_rank, gaps[:_MOST_GROUPS])


def _lines(path: Path) -> Iterator[str]:
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        for line in file:
            yield line.decode(errors="replace").rstrip("\n")


def save(kept: Path, hang: Hang, redactor: Redactor) -> None:
    if hang.tests or hang.groups or hang.gaps:
        values = {**hang._asdict(), "groups": [group._asdict() for group in hang.groups]}
        (kept / _FILE).write_text(json.dumps(_cleaned(values, redactor), indent=2) + "\n")


def load(kept: Path, redactor: Redactor) -> Hang:
    """Empty if nothing was found, or if the file is damaged."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        saved = _cleaned(json.loads(files.peek(kept / _FILE, limit=_LOG_BYTES)), redactor)
        hang = Hang(**{**saved, "groups": [Group(**group) for group in saved["groups"]]})
        if _is_whole(hang):
            return hang
    return Hang()


def _is_whole(hang: Hang) -> bool:
    numbers, texts, lists = [hang.group_count], list[str](), [hang.tests, hang.gaps]
    for group in hang.groups:
        numbers += [group.launch, group.size, group.line]
        texts += [group.program, group.ranks, group.example, group.where, group.file]
        lists += [group.nodes, group.frames]
    return (
        all(type(number) is int for number in numbers)
        and all(isinstance(each, (list, tuple)) for each in lists)
        and all(isinstance(text, str) for each in (texts, *lists) for text in each)
    )


def _cleaned(value: Any, redactor: Redactor) -> Any:
    """Each text is redacted before it is cut, and before JSON escapes it."""
    if isinstance(value, dict):
        return {key: _cleaned(each, redactor) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_cleaned(each, redactor) for each in value]
    return shorten(one_line(redactor.text(value)), _LONGEST_TEXT) if isinstance(value, str) else value
