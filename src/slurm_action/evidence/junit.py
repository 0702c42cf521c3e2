"""Reads JUnit reports."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..util import files

_ROOTS = ("testsuites", "testsuite", "testcase")
_ENOUGH_TO_TELL = 64 * 1024


def is_report(path: Path) -> bool | None:
    """False for other XML, such as pom.xml. None for a file that does not even begin as XML.

    Only the start is read, so a report that a crash cut short is still a report.
    """
    from xml.parsers import expat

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
        self.total = self.failures = self.skipped = 0

    def counts(self) -> str:
        if not self.total:
            return ""
        passed = self.total - self.failures - self.skipped
        return f"Tests: {passed:,} passed, {self.failures:,} failed, {self.skipped:,} skipped."

    def read(self, path: Path) -> str:
        """Adds one report, or says what is wrong with it. Python's own parser would expand entities."""
        from xml.parsers import expat

        cases: list[list[str]] = []

        def start(tag: str, attributes: dict[str, str]) -> None:
            if tag == "testcase":
                name = ".".join(filter(None, (attributes.get("classname"), attributes.get("name"))))
                cases.append([name, "passed", ""])
            elif tag in ("failure", "error", "skipped") and cases and cases[-1][1] != "failed":
                cases[-1][1:] = "skipped" if tag == "skipped" else "failed", attributes.get("message", "")

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EntityDeclHandler = start, _refuse_entities
        try:
            with open(path, "rb") as file:
                parser.ParseFile(file)
        except (expat.ExpatError, ValueError, LookupError, OSError) as error:
            return str(error)
        for name, outcome, message in cases:
            self.total += 1
            self.skipped += outcome == "skipped"
            self.failures += outcome == "failed"
            if outcome == "failed":
                self.failed[name] = message.strip().partition("\n")[0]
            elif outcome == "passed":
                self.passed.add(name)
        return ""
