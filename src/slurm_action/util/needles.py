"""Finds any of many texts in a time that does not grow with their number.

The data is read as machine words, which are looked up in a table of the words that the texts hold. That runs
at the speed of C, and only a hit is then compared in Python.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import compress, count
from typing import Literal

Span = tuple[int, int]
PART = 16
"""The length of the shortest part of a long text that is found by itself."""
_FEW = 24
"""Up to this many texts, a plain search for each is quicker than the table."""


class _Table:
    """For texts that hold a word wherever they stand, if one word is read at every `stride`th byte."""

    def __init__(self, word_format: Literal["I", "Q"], size: int, stride: int) -> None:
        self._format, self._size, self._stride = word_format, size, stride
        self.shortest = size + stride - 1
        self._texts: set[bytes] = set()
        self._lengths: set[int] = set()
        self._words: set[int] = set()

    def add(self, text: bytes) -> None:
        self._texts.add(text)
        self._lengths.add(len(text))
        self._words.update(
            int.from_bytes(text[at : at + self._size], sys.byteorder) for at in range(self._stride)
        )

    def find(self, data: bytes) -> Iterator[Span]:
        if len(self._texts) <= _FEW and not any(text in data for text in self._texts):
            return
        for offset in range(0, self._size, self._stride):
            end = len(data) - (len(data) - offset) % self._size
            words = memoryview(data)[offset:end].cast(self._format) if end > offset else ()
            if self._words.isdisjoint(words):
                continue
            for hit in compress(count(offset, self._size), map(self._words.__contains__, words)):
                for start in range(max(0, hit - self._stride + 1), hit + 1):
                    for length in self._lengths:
                        if data[start : start + length] in self._texts and start + length <= len(data):
                            yield start, start + length


class Needles:
    def __init__(self) -> None:
        self._parts, self._short = _Table("Q", 8, stride=8), _Table("I", 4, stride=2)
        self._others: set[bytes] = set()

    def add(self, text: bytes, step: int = 1) -> None:
        """Finds the text, and each long part of it. A larger `step` saves memory, and may miss its ends."""
        if len(text) >= PART:
            for at in (*range(0, len(text) - PART, step), len(text) - PART):
                if not text[at : at + PART].isspace():
                    self._parts.add(text[at : at + PART])
        elif len(text) >= self._short.shortest:
            self._short.add(text)
        else:
            self.add_whole(text)

    def add_whole(self, text: bytes) -> None:
        """For a few texts, whose parts mean nothing."""
        self._others.add(text)

    def find(self, data: bytes) -> list[Span]:
        others = sorted(self._others, key=len, reverse=True)
        pattern = b"|".join(map(re.escape, others))
        is_any_there = len(others) > _FEW or any(text in data for text in others)
        whole = map(re.Match.span, re.finditer(pattern, data) if is_any_there else ())
        return joined([*self._parts.find(data), *self._short.find(data), *whole])


def joined(spans: list[Span]) -> list[Span]:
    """In order, and with those that overlap made one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start < found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found
