"""Reads JUnit reports."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from xml.parsers import expat

from ..util import files
from .error_forms import Place
from .junit_case import Case

OTHER_FORMAT = "Not a JUnit report, so not counted"
_ROOTS = ("testsuites", "testsuite", "testcase")
_ENOUGH_TO_TELL = 64 * 1024


def is_report(path: Path) -> bool | None:
    """False for other XML, such as pom.xml. None for a file that does not even begin as XML.

    Only the start is read, so a report that a crash cut short is still a report.
    """
    tags: list[str] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: tags.append(tag)
    parser.EntityDeclHandler = _refuse_entities
    with contextlib.suppress(expat.ExpatError, ValueError, LookupError, OSError):
        parser.Parse(files.peek(path, limit=_ENOUGH_TO_TELL))
    if not tags:
        return None
    return tags[0] in _ROOTS or {"testsuite", "testcase"} <= set(tags)


def _refuse_entities(*_: object) -> None:
    raise ValueError("it declares entities")


class Tests:
    __test__ = False

    def __init__(self) -> None:
        self.passed: set[str] = set()
        self.failed: dict[str, str] = {}
        """The reason, by the test's name."""
        self.flaky: list[str] = []
        """Those that the test runner itself repeated until they passed."""
        self.places: Sequence[Place] = ()
        """The source lines that the first failure names."""
        self.total = self.failures = self.skipped = 0

    def counts(self) -> str:
        if not self.total:
            return ""
        passed = self.total - self.failures - self.skipped
        return f"Tests: {passed:,} passed, {self.failures:,} failed, {self.skipped:,} skipped."

    def read(self, path: Path) -> str:
        """Adds one report, or says what is wrong with it. Python's own parser would expand entities."""
        report, parser = _Report(), expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = report.start, report.end
        parser.CharacterDataHandler, parser.EntityDeclHandler = report.text, _refuse_entities
        parser.buffer_text = True
        try:
            with open(path, "rb") as file:
                parser.ParseFile(file)
        except (expat.ExpatError, ValueError, LookupError, OSError) as error:
            return str(error)
        for case in report.cases:
            self._add(case)
        return ""

    def _add(self, case: Case) -> None:
        self.total += 1
        if case.has_failed:
            why, places = case.reason()
            self.places = self.places if self.failures else places
            self.failures += 1
            self.failed.setdefault(case.name, why)
        elif case.was_skipped:
            self.skipped += 1
        else:
            self.passed.add(case.name)
            self.flaky += [case.name] * case.was_flaky


class _Report:
    """Gathers the cases as the parser reports their parts."""

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._case: Case | None = None
        self._depth = 0
        self._texts: list[str] | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if tag == "testcase":
            self._case, self._depth = Case(attributes), 0
            self.cases.append(self._case)
        elif self._case and self._depth == 1:  # deeper down, nextest keeps the output of its other tries
            self._texts = self._case.add(tag, attributes.get("message", ""))

    def text(self, text: str) -> None:
        if self._texts is not None:
            self._texts.append(text)

    def end(self, tag: str) -> None:
        self._depth, self._texts = self._depth - 1, None
        if tag == "testcase":
            self._case = None
            if len(self.cases) > 1 and self.cases[-1].is_teardown_of(self.cases[-2]):
                self.cases.pop()
