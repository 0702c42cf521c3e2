"""Takes secrets out of whatever is uploaded, summarised or shared. GitHub masks only its console."""

from __future__ import annotations

import base64
import builtins
import contextlib
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, quote_plus

from . import disguises, files, secrets
from .needles import PART, Needles, Span, joined
from .text import ESCAPE_SEQUENCE, one_line

HIDDEN = "***"
_PIECE = 256 * 1024
_OVERLAP = 8 * 1024
"""Data is searched in pieces that overlap by this much, which is room for a part in any disguise."""
# Each starts with plain text, which keeps a search of a large log fast. Its last group is hidden.
_SHAPES = (
    rb"://([^\s/'\"]{1,2000})@",  # to the last @, since a user's name can be an address
    *map(str.encode, secrets.GITHUB_TOKENS),
    rb"::add-mask::([^\r\n]+)",
)
_JUNIT_NAMES = (
    b"testsuites|testsuite|testcase|system-out|system-err|failures|failure|errors|error|skipped"
    b"|properties|property|classname|message|disabled|status|hostname|timestamp|assertions"
)
_BYTE_ORDER_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


class Redactor:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: dict[str, None] = {}
        self._unindexed: list[str] = []
        self._needles = Needles()
        self.on_mask: Callable[[str], None] = lambda value: None
        """Hears of each secret that a job declares."""
        self.learn(env.items())

    @property
    def known(self) -> int:
        """Grows with each new secret. While it stands still, to redact a file again would change nothing."""
        return len(self._secrets)

    def learn(self, variables: Iterable[tuple[str, str]]) -> None:
        for value in secrets.named(variables):
            self.add(value)

    def mask(self, value: str) -> None:
        self.add(value)
        self.on_mask(value)

    def add(self, value: str) -> None:
        """Also hides its longer lines, any long part of it, and the forms in which tools print it."""
        if value.strip() and value not in self._secrets:
            self._secrets[value] = None
            self._unindexed.append(value)

    def originals(self, redacted: str) -> list[str]:
        """What a short text, such as a file's name, may have been before one secret was taken out of it."""
        if HIDDEN not in redacted:
            return [redacted]
        return [redacted.replace(HIDDEN, secret.strip()) for secret in sorted(self._secrets, key=len)]

    def bytes(self, data: builtins.bytes) -> builtins.bytes:
        """Also hides a secret that has colour codes or escapes inside it. All else is left as it is."""
        if encoding := _BYTE_ORDER_MARKS.get(data[:2]):
            with contextlib.suppress(UnicodeError):
                data = self._hide(data.decode(encoding).encode()).decode().encode(encoding)
        return self._hide(data)

    def text(self, text: str) -> str:
        """For a message, which other repositories may see. It loses its colours and its URLs' queries too."""
        text = re.sub(ESCAPE_SEQUENCE, "", self._hide_in_text(text))
        line = one_line(text)  # callers do this next, and joining lines can put a secret together
        if line != text and (hidden := self._hide_in_text(line)) != line:
            text = hidden
        return re.sub(r"(?<=[\w/])\?[\w.-]+=[^\s'\")]*", "?***", text)

    def _hide_in_text(self, text: str) -> str:
        return os.fsdecode(self._hide(os.fsencode(text)))

    def _hide(self, data: builtins.bytes) -> builtins.bytes:
        while self._unindexed:
            _index(self._unindexed.pop(), self._needles)
        hidden, done, whole = bytearray(), 0, memoryview(data)
        for start, end in self._spans(data):
            if start >= done:
                hidden += whole[done:start]
                hidden += HIDDEN.encode()
            done = max(done, end)
        return b"".join([hidden, whole[done:]]) if done else data

    def _spans(self, data: builtins.bytes) -> Iterator[Span]:
        """In the order of their starts. Each piece gives those that start in it."""
        for offset in range(0, len(data), _PIECE):
            begin = max(0, offset - _OVERLAP)
            piece = data[begin : offset + _PIECE + _OVERLAP]
            for start, end in joined([*self._search(piece), *disguises.find(piece, self._search)]):
                if begin + end > offset and begin + start < offset + _PIECE:
                    yield begin + start, begin + end

    def _search(self, data: builtins.bytes) -> list[Span]:
        spans = [span for span in self._needles.find(data) if not _is_junit_name(data, span)]
        return spans + [
            match.span(match.lastindex or 0) for each in _SHAPES for match in re.finditer(each, data)
        ]


def _index(secret: str, needles: Needles) -> None:
    whole = secret.strip()
    if whole.startswith("/") and whole.count("/") > 2 and os.path.isdir(os.path.dirname(whole)):
        needles.add_whole(os.fsencode(whole))  # a key's file: its folders are in every other path too
        return
    lines = [line.strip() for line in whole.splitlines() if len(line.strip()) >= secrets.SHORTEST]
    for text in {whole, *lines}:
        raw, xml = os.fsencode(text), html.escape(text, quote=False)
        escaped = (
            json.dumps(text)[1:-1],
            repr(text)[1:-1],
            ascii(text)[1:-1],
            xml,
            xml.replace('"', "&quot;"),
        )
        in_quotes = (text.replace("'", "'\\''"), text.replace("'", "'\"'\"'"))
        forms = {raw, *map(os.fsencode, (*escaped, *in_quotes, quote(raw, safe=""), quote_plus(raw)))}
        readings = {each for form in forms for each in disguises.readings(form)}
        for form in forms | {each for each in readings if len(each) >= secrets.SHORTEST}:
            needles.add(form)
    raw = os.fsencode(whole)
    for skipped in range(3):  # base64 takes three bytes at a time, and the secret can start at any of them
        groups = raw[skipped : len(raw) - (len(raw) - skipped) % 3]
        if len(groups) >= secrets.SHORTEST:
            needles.add(base64.b64encode(groups), step=PART - 1)


def _is_junit_name(data: bytes, span: Span) -> bool:
    """To hide a password such as `system` in <system-out> would break the report, and reveal it."""
    start, end = span
    if data[start:end] not in _JUNIT_NAMES:
        return False
    near = re.compile(rb'</?(%s)[\s/>]|(?<=\s)(%s)="' % (_JUNIT_NAMES, _JUNIT_NAMES))
    names = (match.span(match.lastindex or 0) for match in near.finditer(data, max(0, start - 12), end + 12))
    return any(first <= start and end <= last for first, last in names)


def last_bytes(path: Path, limit: int, redactor: Redactor) -> tuple[bytes, int]:
    """A file's end, of at most `limit` bytes, and its size. A secret across the cut is still hidden."""
    with files.open_regular(path) as file:
        size, margin = os.fstat(file.fileno()).st_size, 2 * _OVERLAP
        start = max(0, size - limit - margin)
        file.seek(start)
        data = redactor.bytes(file.read(limit + margin))
    return data[max(len(data) - limit, margin if start else 0, 0) :], size
