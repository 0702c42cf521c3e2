"""Takes secrets out of whatever is uploaded, summarised or shared. GitHub masks only its console."""

from __future__ import annotations

import builtins
import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping

from . import disguises
from .text import ESCAPE_SEQUENCE, one_line

SHORTEST_SECRET = 6
_HIDDEN = b"***"
_SECRET_NAME = (
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(TOKEN|APIKEY|ACCESSKEY|PRIVATEKEY)S?(_|$)"
    r"|(^|_)(KEY|PASS|PAT|JWT|AUTH|COOKIE|WEBHOOK)(_|$)|_PWD$"
)
_NAMES_A_PLACE = r"_(FILE|PATH|DIR|SOCK)$"
# Each starts with plain text, which keeps a search of a large log fast. Its last group is hidden.
_SHAPES = (
    rb"://([^\s/'\"]{1,2000})@",  # to the last @, since a user's name can be an address
    rb"gh[pousr]_[A-Za-z0-9]{30,}",
    rb"github_pat_\w{30,}",
    rb"::add-mask::([^\r\n]+)",
)
_JUNIT_NAMES = (
    b"testsuites|testsuite|testcase|system-out|system-err|failures|failure|errors|error|skipped"
    b"|properties|property|classname|message"
)
_BYTE_ORDER_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


class Redactor:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: set[builtins.bytes] = set()
        self._masks: list[str] = []
        self._hits: set[builtins.bytes] = set()
        self._in_files: set[builtins.bytes] = set()
        self.learn(env.items())

    @property
    def on_disk(self) -> list[str]:
        """The secrets that a job has masked, or has written to a file that was redacted."""
        return list(dict.fromkeys([*self._masks, *map(os.fsdecode, sorted(self._in_files))]))

    @property
    def known(self) -> int:
        """Grows with each new secret. While it stands still, to redact a file again would change nothing."""
        return len(self._secrets)

    def learn(self, variables: Iterable[tuple[str, str]]) -> None:
        for name, value in variables:
            secret = re.search(_SECRET_NAME, name.upper()) and not re.search(_NAMES_A_PLACE, name.upper())
            if secret and len(value.strip()) >= SHORTEST_SECRET:
                self.add(value)

    def mask(self, value: str) -> None:
        self._masks.append(value)
        self.add(value)

    def add(self, value: str) -> None:
        """Also hides its longer lines, and its forms in JSON, XML and a URL."""
        import html  # these two are slow to load, and most runs have no secret
        from urllib.parse import quote

        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_SECRET]
        for text in filter(None, {value.strip(), *lines}):
            xml, url = html.escape(text, quote=False), quote(os.fsencode(text), safe="")
            forms = (text, json.dumps(text)[1:-1], xml, xml.replace('"', "&quot;"), url)
            self._secrets.update(map(os.fsencode, forms))
            readings = disguises.readings(os.fsencode(text))
            self._secrets.update(each for each in readings if len(each) >= SHORTEST_SECRET)

    def bytes(self, data: builtins.bytes) -> builtins.bytes:
        """Also hides a secret that has colour codes or escapes inside it. All else is left as it is."""
        self._hits = set()
        if encoding := _BYTE_ORDER_MARKS.get(data[:2]):
            with contextlib.suppress(UnicodeError):
                data = self._hide(data.decode(encoding).encode()).decode().encode(encoding)
        data = self._hide(data)
        self._in_files |= self._hits
        return data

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
        pieces, done = [], 0
        for start, end in sorted({*self._search(data), *disguises.find(data, self._search)}):
            if start >= done:
                pieces += [data[done:start], _HIDDEN]
            done = max(done, end)
        return b"".join([*pieces, data[done:]])

    def _search(self, data: builtins.bytes) -> list[disguises.Span]:
        found = [secret for secret in self._secrets if secret in data]
        self._hits.update(found)
        patterns = [*map(re.escape, found), *_SHAPES]
        spans = [match.span(match.lastindex or 0) for each in patterns for match in re.finditer(each, data)]
        if any(secret in _JUNIT_NAMES for secret in found):
            return [span for span in spans if not _is_junit_name(data, span)]
        return spans


def _is_junit_name(data: bytes, span: disguises.Span) -> bool:
    """To hide a password such as `system` in <system-out> would break the report, and reveal it."""
    start, end = span
    near = re.compile(rb'</?(%s)[\s/>]|(?<=\s)(%s)="' % (_JUNIT_NAMES, _JUNIT_NAMES))
    names = (match.span(match.lastindex or 0) for match in near.finditer(data, max(0, start - 12), end + 12))
    return any(first <= start and end <= last for first, last in names)
