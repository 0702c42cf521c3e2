"""Finds the error that best explains a failure, in a text or in a log of any size."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..util import files
from ..util.redact import Redactor, last_bytes
from ..util.text import CUT, ESCAPE_SEQUENCE, printable, shorten
from .error_forms import ERRORS, LAST_WORDS, REACH, TEST_LISTS, Error, Form, Spot

_PIECE = 1 << 19
_EDGE = 4096
_LAST_LINES = 40
_MOST_LINES = 16
_COMMON = "rror"


class Found(NamedTuple):
    error: Error
    excerpt: str
    at: int
    """Where its sign stands in the text."""


def in_text(text: str) -> Found | None:
    """For a short text, such as one test's output."""
    text = _lines(_without_colours(text))
    return _earliest(text) or _by_rank(_last_lines(text), LAST_WORDS)


def at_the_end(path: Path, redactor: Redactor) -> tuple[Found | None, Found | None]:
    """A test runner's list of failures, and the last words."""
    data, _ = last_bytes(path, 2 * REACH, redactor)
    text = _lines(_without_colours(data.decode(errors="replace")))
    return _by_rank(text, TEST_LISTS), _by_rank(_last_lines(text), LAST_WORDS)


def in_log(path: Path, redactor: Redactor, deadline: float) -> tuple[Found, int] | None:
    """The first error, and the number of its line. Raises TimeoutError at the monotonic deadline."""
    with files.open_regular(path) as file:
        left = os.fstat(file.fileno()).st_size  # a process that outlived the job may still be writing
        text, start, lines_before = "\n", 0, 0
        while left > 0:
            if time.monotonic() > deadline:
                raise TimeoutError
            piece = file.read(_PIECE) + file.readline(_EDGE)
            left = left - len(piece) if piece else 0
            text += _without_colours(piece.decode("latin-1"))  # which costs nothing, and can be undone
            text += "\n" * (left <= 0)
            stop = max(start, len(text) - REACH) if left > 0 else len(text)
            if (rough := _earliest(text.replace("\r", "\n"), start, stop)) and (
                found := _read_again(text, rough.at, redactor)
            ):
                return found, lines_before + text.count("\n", 0, rough.at + 1)
            done = max(0, stop - REACH)
            lines_before += text.count("\n", 0, done)
            text, start = text[done:], stop - done
    return None


def _read_again(text: str, at: int, redactor: Redactor) -> Found | None:
    """From redacted text, since a reader cuts lines up and could leave half a secret."""
    begin, end = max(0, at - REACH), at + REACH
    data = redactor.bytes(text[begin:end].encode("latin-1"))
    data = data[_EDGE if begin else 0 : -_EDGE if end < len(text) else None]
    return _earliest(_lines(data.decode(errors="replace")))


def _earliest(text: str, start: int = 0, stop: int | None = None) -> Found | None:
    best, stop = None, len(text) if stop is None else stop
    for form in _worth_seeking(text):
        if found := _first(text, form, start, stop):
            best, stop = found, found.at
    return best


def _worth_seeking(text: str) -> list[Form]:
    """Each form costs a pass over the text. Most are ruled out by a missing letter, or by one shared pass."""
    forms = [form for form in ERRORS if all(letter in text for letter in form.sign)]
    shared = [form for form in forms if _COMMON in form.sign]
    endings = (
        f"{re.escape(form.sign.partition(_COMMON)[2])}(?<={re.escape(form.sign)}){form.only_if}"
        for form in shared
    )
    if len(shared) > 4 and not re.search(f"{_COMMON}(?:{'|'.join(endings)})", text):
        return [form for form in forms if form not in shared]
    return forms


def _by_rank(text: str, forms: Sequence[Form]) -> Found | None:
    return next(filter(None, (_first(text, form, 0, len(text)) for form in forms)), None)


def _first(text: str, form: Form, start: int, stop: int) -> Found | None:
    start = text.find(form.sign, start, stop + len(form.sign) - 1)
    if start < 0:
        return None
    for match in re.compile(re.escape(form.sign) + form.only_if).finditer(text, start):
        if match.start() >= stop:
            break
        spot = Spot(text, match.start() + form.sign.startswith("\n"))
        if error := form.read(spot):
            return Found(error, _excerpt(spot, error), match.start())
    return None


def _excerpt(spot: Spot, error: Error) -> str:
    above = spot.above(error.lines_above) if error.lines_above else []
    lines = [*above, spot.line, *spot.below(error.lines_below)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 4 : -_MOST_LINES * 3 // 4] = [CUT]
    return "\n".join(shorten(printable(line), 500) for line in lines).strip("\n")


def _without_colours(text: str) -> str:
    for _ in range(3):  # most logs have only a few codes, and replace is twice as fast as a pattern
        if "\x1b" in text and (code := re.search(ESCAPE_SEQUENCE, text)):
            text = text.replace(code[0], "")
    text = re.sub(ESCAPE_SEQUENCE, "", text) if "\x1b" in text else text
    return text.replace("\r\n", "\n") if "\r" in text else text


def _lines(text: str) -> str:
    """Each state of a progress bar becomes a line, so an error that one overwrote is still found."""
    return f"\n{text}\n".replace("\r", "\n")


def _last_lines(text: str) -> str:
    return _lines("\n".join(text.rstrip().rsplit("\n", _LAST_LINES)[-_LAST_LINES:]))
