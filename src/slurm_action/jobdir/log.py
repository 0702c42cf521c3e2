"""Follows a task's logs, one attempt after another, and shows each byte once."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from ..model.rules import Match, Rule, in_force
from ..model.scanner import Scanner
from ..model.world import Position, World
from ..util import files
from ..util.text import WholeLines
from ..util.workflow_commands import unescape
from .folder import TaskFolder

Shown = Callable[[Optional[int]], Position]
"""Says how much of a shard's output, or of the one task's, has been printed already."""
_PIECE = 256 * 1024
_PIECES_AT_ONCE = 128
_SCANNED_AT_ONCE = 4 << 20
_WORTH_READING_FOR_HISTORY = 32 << 20
_MOST_NODES = 10_000


@dataclass
class Log:
    """It always reads from the start, so that after a restart the rules and masks miss nothing."""

    folder: TaskFolder
    _world: World
    _rules: Sequence[Rule] | None
    _shown: Position
    _keeps_position: bool = True

    def __post_init__(self) -> None:
        self._lines = None if self.folder.shard is None else _ShardLines(self.folder.shard)
        self._begin(1)

    def _begin(self, number: int) -> None:
        self.number, self.offset = number, 0
        self._marks = Marks()
        self._reader: _RuleReader | None = None
        self._path = self.folder.attempt(number).log
        self.behind = False

    @property
    def named_nodes(self) -> frozenset[str]:
        """Those that this attempt's log blames with FAULT_NODE=."""
        return frozenset(self._marks.named_nodes)

    def move_to(self, number: int) -> None:
        while self.number < number:
            self.drain()
            self.finish()
            self._begin(self.number + 1)

    def read(self) -> bool:
        """Shows what is new, and says if there was any. It gives a flood only so much at a time."""
        before = self.offset
        for _ in range(_PIECES_AT_ONCE):
            piece = files.peek(self._path, self.offset, _PIECE)
            if piece:
                self._take(piece)
            self.behind = len(piece) == _PIECE
            if not self.behind:
                break
        if self._reader and self.offset == before:
            self._reader.catch_up_a_little(self.offset)
        return self.offset > before

    def drain(self) -> None:
        while self.read() and self.behind:
            pass

    def catch_up(self, number: int) -> None:
        """Reads to the end of an attempt that is over. After that, every secret that it masks is known."""
        self.move_to(number)
        self.drain()
        self.finish()

    def finish(self) -> None:
        """This attempt's log has ended, so a last line with no newline counts too."""
        self._marks.finish()
        self._pass_on_masks()
        self._show(b"")

    def matches(self, decide: bool) -> list[Match]:
        """The rules that match a log that has ended. `decide`: a verdict or a quarantine may rest on them."""
        self.finish()
        return self._reader.matches(self.offset, decide) if self._reader else []

    def _pass_on_masks(self) -> None:
        while self._marks.masks:
            self._world.mask(self._marks.masks.pop())

    def _take(self, piece: bytes) -> None:
        if not self._reader:
            self._reader = _RuleReader(self._path, self._rules)
        if len(piece) < _PIECE:
            self._reader.take(self.offset, piece)
        self._marks.feed(piece)
        self._pass_on_masks()
        start, self.offset = self.offset, self.offset + len(piece)
        if (self.number, self.offset) > self._shown[:2]:
            skip = max(0, self._shown.offset - start) if self._shown.attempt == self.number else 0
            self._show(piece[skip:])

    def _show(self, data: bytes) -> None:
        if self._lines:
            data = self._lines.take(data)
        if data:
            held_back = len(self._lines.unfinished) if self._lines else 0
            end = Position(self.number, self.offset - held_back, self.folder.shard)
            self._world.console.log(data, end if self._keeps_position else None)


class _RuleReader:
    """The rules are slower than a log can flow, so they follow it from behind."""

    def __init__(self, path: Path, rules: Sequence[Rule] | None) -> None:
        self._path, self._scanner, self._offset = path, Scanner(in_force(rules)), 0

    def take(self, offset: int, piece: bytes) -> None:
        """Offers bytes that have just been read, which spares a second read if they are the next ones."""
        if offset == self._offset:
            self._scanner.feed(piece)
            self._offset += len(piece)

    def catch_up_a_little(self, size: int) -> None:
        """For a moment in which the log is quiet."""
        self._read_up_to(min(size, self._offset + _SCANNED_AT_ONCE))
        self._scanner.shrink()

    def matches(self, size: int, decide: bool) -> list[Match]:
        """Unless the matches `decide` something, they only go into history, and are not worth a long wait."""
        if not decide and size - self._offset > _WORTH_READING_FOR_HISTORY:
            return []
        self._read_up_to(size)
        return self._scanner.finish()

    def _read_up_to(self, size: int) -> None:
        while self._offset < size and (piece := files.peek(self._path, self._offset, _PIECE)):
            self.take(self._offset, piece)


class _ShardLines:
    """Shards print side by side. So only whole lines are shown, each behind its shard's number."""

    def __init__(self, shard: int) -> None:
        self._label = b"[%d] " % shard
        self.unfinished = b""

    def take(self, data: bytes) -> bytes:
        """No data means that the log has ended."""
        text = self.unfinished + data
        lines, newline, self.unfinished = text.rpartition(b"\n")
        if self.unfinished and (not data or len(self.unfinished) > _PIECE):
            lines, newline, self.unfinished = text, b"\n", b""
        if not newline:
            return b""
        labelled = self._label + lines.replace(b"\n", b"\n" + self._label) + b"\n"
        if b"::" in lines:  # GitHub sees a workflow command only at the start of a line
            return re.sub(rb"(?m)^\[[0-9]+\] (?=[ \t]*::[a-z-]+( .*)?::)", b"", labelled)
        return labelled


def all_shown(shard: int | None) -> Position:
    return Position(attempt=1 << 30)


def none_shown(shard: int | None) -> Position:
    return Position()


class Marks:
    """What a log declares outright: secrets with ::add-mask::, and bad nodes with FAULT_NODE=."""

    def __init__(self) -> None:
        self.masks: list[str] = []
        self.named_nodes: set[str] = set()
        self._whole_lines = WholeLines()

    def feed(self, data: bytes) -> None:
        text = self._whole_lines.take(data)
        if b"FAULT_NODE=" in text and len(self.named_nodes) < _MOST_NODES:
            self.named_nodes.update(name.decode() for name in re.findall(rb"FAULT_NODE=([\w.-]*\w)", text))
        if b"add-mask" in text:
            found = re.findall(rb"(?:::add-mask::|##\[add-mask\])([^\r\n]+)", text)
            self.masks += [unescape(os.fsdecode(value)) for value in dict.fromkeys(found)]

    def finish(self) -> None:
        """The log has ended, so a last line with no newline counts too."""
        self.feed(b"\n")
