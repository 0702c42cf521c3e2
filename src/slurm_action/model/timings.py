"""Finds how long each line of a `split` file took, by matching it with the tests of JUnit reports."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

_CTESTS_LINE = r"\s*Test +#[0-9]+: (.*?)(?: \(Disabled\))?"
"""As `ctest -N` lists a test."""
_EXTENSION = r"\.(?:py|java|kt|scala|[cm]?[jt]sx?|rb|rs|go|jl|php|c|cc|cpp|cxx|cu|[fF]90|sh|bats)(?=::|$)"
_MOST_WORDS = 16

_Words = tuple[str, ...]


class Timing(NamedTuple):
    """One test of a report."""

    group: str
    """Its classname."""
    name: str
    file: str
    seconds: float


def seconds_of(
    lines: Sequence[str], runs: Iterable[Sequence[Timing]], redact: Callable[[str], str] = str
) -> dict[str, float]:
    """`runs` has the newest first, and a line gets the time of the newest that has it.

    The reports were redacted, so a test's name that holds a password matches only the redacted line.
    """
    redacted = redact("\n".join(lines)).split("\n")
    redacted = redacted if len(redacted) == len(lines) else list(lines)
    index, wanted = _Index(redacted), len(set(redacted))
    seconds: dict[str, float] = {}
    for run in runs:
        seconds = {**index.totals(run), **seconds}
        if len(seconds) == wanted:
            break
    return {line: seconds[key] for line, key in zip(lines, redacted) if key in seconds}


class _Index:
    """A line names one test, or a class or a file of them. A test counts for the line that fits it best."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._by_text: dict[str, str] = {}
        self._by_words: dict[_Words, str] = {}
        self._by_ending: dict[_Words, str] = {}
        """For a line that says more than the report, as src/test/java/org/SolverTest.java does."""
        for line in lines:
            listed = re.fullmatch(_CTESTS_LINE, line)
            text = listed[1] if listed else line.strip()
            words = _words(text.removesuffix(".*"))  # GoogleTest's Suite.*
            self._by_text.setdefault(text, line)
            self._by_words.setdefault(words, line)
            for start in range(1, len(words)):
                self._by_ending.setdefault(words[start:], line)

    def totals(self, run: Sequence[Timing]) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for test in run:
            if line := next(filter(None, self._lines_for(test)), None):
                totals[line] += test.seconds
        return totals

    def _lines_for(self, test: Timing) -> Iterator[str | None]:
        """The best first."""
        is_its_own_group = test.group in ("", test.name)  # as with CTest
        yield self._by_text.get(test.name if is_its_own_group else f"{test.group}.{test.name}")
        name = _words(test.name)
        ways = [name if is_its_own_group else _words(test.group) + name]
        ways += [_words(test.file) + name] if test.file else []
        for start in range(max(map(len, ways))):  # the line may leave out folders or packages
            for words in ways:
                for end in range(len(words), start, -1):
                    yield self._by_words.get(words[start:end])
                    if not start:
                        yield self._by_ending.get(words[:end])


def _words(text: str) -> _Words:
    """tests/test_io.py::Reader::test_big[a.txt] gives tests, test_io, Reader, test_big and [a.txt]."""
    path, bracket, parameters = text.partition("[")
    words = [word for word in re.split(r"::|[./\\#]", re.sub(_EXTENSION, "", path, count=1)) if word]
    return (*words[-_MOST_WORDS:], *[bracket + parameters] * bool(bracket))
