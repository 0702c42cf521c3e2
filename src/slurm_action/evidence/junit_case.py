"""One <testcase>, read as CTest, GoogleTest, pytest, Jest and nextest each mean it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..util.text import printable
from . import first_error
from .error_forms import COMPLAINT, Place, places_in

_CTEST_COULD_NOT_RUN = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")
"""CTest writes these as skipped, but lists them under "The following tests FAILED"."""
_SAYS_NOTHING = ("", "Failed", "failed", "collection failure")
_CTEST_STATUS = (
    r"Timeout|SEGFAULT|ILLEGAL|NUMERICAL|Subprocess \w+|(?:Required|Error) regular expression [^.]*"
)
_MOST_TEXT = 1 << 18


class Case:
    def __init__(self, attributes: Mapping[str, str]) -> None:
        group, name = (attributes.get(key, "").strip() for key in ("classname", "name"))
        self.name = name if group == name else ".".join(filter(None, (group, name)))
        status = attributes.get("status", "")
        self.has_failed = status in ("fail", "failed")
        self.was_skipped = status in ("disabled", "notrun", "skipped")
        self.was_flaky = False
        self._message: str | None = None
        self._details: list[str] = []
        self._output: list[str] = []

    def add(self, tag: str, message: str) -> list[str] | None:
        """Takes a child element. Returns the list to which its text belongs, if that is of use."""
        if tag in ("failure", "error") or (tag == "skipped" and message in _CTEST_COULD_NOT_RUN):
            self.has_failed = True
            if self._message is None:
                self._message = "" if tag == "skipped" else message
                return self._details
        elif tag == "skipped":
            self.was_skipped = True
        elif tag in ("flakyFailure", "flakyError"):
            self.was_flaky = True
        elif tag in ("system-out", "system-err"):
            self._output.append("\n")
            return self._output
        return None

    def is_teardown_of(self, other: Case) -> bool:
        """pytest lists a test twice if it fails and then its fixture does."""
        is_teardown = (self._message or "").startswith("failed on teardown")
        return is_teardown and other.has_failed and self.name == other.name

    def reason(self) -> tuple[str, Sequence[Place]]:
        """Why it failed, in one line, and the source lines that it names."""
        message = printable(self._message or "").strip()
        details, output = (
            printable("".join(text))[-_MOST_TEXT:].strip() for text in (self._details, self._output)
        )
        if status := re.match(f"(?:{_CTEST_STATUS})(?=$|\\. Regex)", message):
            why, places = _from_output(output)
            return f"{status[0]}: {why}" if why else status[0], places
        if " panicked at " in message and (found := first_error.in_text(details or message)):
            return found.error.message, found.error.places
        raised = re.findall(r"(?m)^E   (\S.*)", details)  # pytest's mark
        named = places_in("\n".join(line[:500] for line in (details or message).split("\n")[:500]))
        places = named[::-1] if raised else named  # Python lists the innermost call last
        if message in _SAYS_NOTHING:
            message = raised[-1] if raised else details
        return (_gist(message), places) if message else _from_output(output)


def _gist(message: str) -> str:
    first, *rest = [line.strip() for line in message.split("\n") if line.strip()]
    if rest and re.fullmatch(r"\S+:\d+|unknown file", first):  # GoogleTest starts with the place
        return " ".join(rest[:6])
    compared = [line for line in rest[:6] if re.match(r"(?:Expected|Received)\b.*: ", line)]  # Jest
    return ", ".join([first.partition(" // ")[0], *compared]) if compared else first


def _from_output(output: str) -> tuple[str, Sequence[Place]]:
    """CTest knows only the exit code, so the reason is in what the test printed."""
    if found := first_error.in_text(output):
        return found.error.message, found.error.places
    lines = [line.strip() for line in output.split("\n")[-200:] if re.search(r"\w", line)]
    # When a rank fails, mpirun has the last word.
    lines = lines[
        : next((at for at, line in enumerate(lines) if at and line.startswith("Primary job ")), None)
    ]
    complaints = [line for line in lines if re.search(COMPLAINT, line)]
    return (complaints or lines[-1:] or [""])[0], ()
