"""Reads JUnit reports."""

from __future__ import annotations

from pathlib import Path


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

        def refuse(*_: object) -> None:
            raise ValueError("it declares entities")

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EntityDeclHandler = start, refuse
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
