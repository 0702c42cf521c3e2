"""Reads a job's log as it streams, for matches of rules, nodes that it blames and secrets that it masks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from ..github.commands import unescape
from ..rules import Match, Rule

OUTAGE_LINES = 200
LONGEST_LINE = 16 * 1024
"""A longer line is read in overlapping pieces, so a rule's texts must stand this close."""
_TAIL_BYTES = 1 << 20


class Scanner:
    """Reads one log in pieces of any size, in bounded memory."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = tuple(rules)
        self._first: dict[Rule, Match] = {}
        self._unfinished = b""
        self._tail = b""
        self._lines = 0
        self.named_nodes: set[str] = set()
        self.masks: list[str] = []

    def feed(self, data: bytes) -> None:
        self._tail = (self._tail[len(data) - _TAIL_BYTES :] if len(data) < _TAIL_BYTES else b"") + data
        text = self._unfinished + data
        end = text.rfind(b"\n") + 1
        if len(text) - end > 2 * LONGEST_LINE:
            self._scan(text)
            self._unfinished = text[-LONGEST_LINE:]
        else:
            self._scan(text[:end])
            self._unfinished = text[end:]

    def finish(self) -> list[Match]:
        """The first match of each rule, in the rules' order. The log has ended."""
        if self._unfinished:
            self.feed(b"\n")
        ending = b"\n".join(self._tail.rsplit(b"\n", OUTAGE_LINES + 1)[-OUTAGE_LINES - 1 :])
        self._match(ending, self._lines - ending.count(b"\n"), outages=True)
        return [self._first[rule] for rule in self._rules if rule in self._first]

    def _scan(self, text: bytes) -> None:
        self._match(text, self._lines, outages=False)
        self._lines += text.count(b"\n")
        if b"FAULT_NODE=" in text and len(self.named_nodes) < 10_000:
            self.named_nodes.update(name.decode() for name in re.findall(rb"FAULT_NODE=([\w.-]*\w)", text))
        if b"add-mask" in text:
            found = re.findall(rb"(?:::add-mask::|##\[add-mask\])([^\r\n]+)", text)
            self.masks += [unescape(os.fsdecode(value)) for value in dict.fromkeys(found)]

    def _match(self, text: bytes, lines_before: int, outages: bool) -> None:
        for rule in self._rules:
            if (rule.kind == "outage") != outages or rule in self._first:
                continue
            needles = [os.fsencode(part) for part in rule.contains]
            if not all(needle in text for needle in needles):
                continue
            for at, line in _lines_with(needles[0], text):
                if all(needle in line for needle in needles):
                    number = lines_before + text.count(b"\n", 0, at) + 1
                    self._first[rule] = Match(rule, number, os.fsdecode(line).strip())
                    break


def _lines_with(needle: bytes, text: bytes) -> Iterator[tuple[int, bytes]]:
    at = text.find(needle)
    while at >= 0:
        start = max(text.rfind(b"\n", max(0, at - LONGEST_LINE), at) + 1, at - LONGEST_LINE)
        end = text.find(b"\n", at, at + 2 * LONGEST_LINE)
        yield at, text[start : at + 2 * LONGEST_LINE if end < 0 else end]
        at = text.find(needle, at + LONGEST_LINE if end < 0 else end)
