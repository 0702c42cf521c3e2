"""Applies the rules to a log. They are slower than a log can flow, so they follow it from behind."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..model.rules import Match, Rule, in_force
from ..model.scanner import Scanner
from ..util import files

_PIECE = 256 * 1024
_AT_ONCE = 4 << 20
_WORTH_READING_FOR_HISTORY = 32 << 20


class RuleReader:
    def __init__(self, path: Path, rules: Sequence[Rule] | None) -> None:
        self._path, self._scanner, self._offset = path, Scanner(in_force(rules)), 0

    def take(self, offset: int, piece: bytes) -> None:
        """Offers bytes that have just been read, which spares a second read if they are the next ones."""
        if offset == self._offset:
            self._scanner.feed(piece)
            self._offset += len(piece)

    def catch_up_a_little(self, size: int) -> None:
        """For a moment in which the log is quiet."""
        self._read_up_to(min(size, self._offset + _AT_ONCE))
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
