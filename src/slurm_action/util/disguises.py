"""Finds text that colour codes or escaping have disguised, and says where it stands in the original.

`grep --color` puts codes inside a word, and a JUnit writer then spells their ESC as `#x1B`. So the layers
are undone one after another, and the text is searched after each.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .needles import Span
from .text import ESCAPE_SEQUENCE

_ENTITIES = {b"amp": b"&", b"lt": b"<", b"gt": b">", b"quot": b'"', b"apos": b"'", b"lowbar": b"_"}
_LETTERS = {bytes([letter]): bytes([code]) for letter, code in zip(b"abeEfnrtv", b"\a\b\x1b\x1b\f\n\r\t\v")}


class _Layer(NamedTuple):
    signs: tuple[bytes, ...]
    """Text with none of these is spared the search for the pattern."""
    pattern: bytes
    plain: bytes | Callable[[re.Match[bytes]], bytes] = b""
    may_be_literal: bool = False
    """The later layers are also tried with this one left in place."""

    def undo(self, data: bytes) -> bytes:
        return re.sub(self.pattern, self.plain, data) if any(sign in data for sign in self.signs) else data


def _character(code: int) -> bytes:
    return chr(min(code, 0x10FFFF)).encode(errors="replace")


def _from_entity(match: re.Match[bytes]) -> bytes:
    decimal, hexadecimal, name = match.groups()
    return _ENTITIES[name] if name else _character(int(decimal) if decimal else int(hexadecimal, 16))


def _from_backslash(match: re.Match[bytes]) -> bytes:
    punctuation, character, hexadecimal, octal, letter = match.groups()
    if character:
        return _character(int(character, 16))
    if hexadecimal or octal:
        return bytes([int(hexadecimal, 16) if hexadecimal else int(octal, 8)])
    return punctuation or _LETTERS[letter]


_CONTROLS = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F])
_COLOURS = _Layer((b"\x1b",), ESCAPE_SEQUENCE.encode())
_ONCE = (
    _Layer((b"]]>",), rb"\]\]><!\[CDATA\["),
    _Layer(
        (b"&",), rb"&(?:#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})|(%s));" % b"|".join(_ENTITIES), _from_entity
    ),
    # A quote inside single quotes, as `set -x` and shlex.quote write it
    _Layer((b"'\\''", b"'\"'\"'"), rb"""'\\''|'"'"'""", b"'", may_be_literal=True),
    # Markdown, a shell, C, JSON and Python's repr
    _Layer(
        (b"\\",),
        rb"\\(?:([ -/:-@\[-`{-~])|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([0-3][0-7]{2})|([abeEfnrtv]))",
        _from_backslash,
        may_be_literal=True,
    ),
    _Layer((b"%",), rb"%([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)])),
    # XML cannot hold an ESC. These stand for it in the reports of pytest, CTest, Go and others.
    _Layer(
        (b"#x", b"[NON-XML", b"^[", b"\xe2\x90\x9b", b"\xef\xbf\xbd"),
        rb"#x(?:00)?1[bB]|\[NON-XML-CHAR-0x1B\]|\^\[|\xe2\x90\x9b|\xef\xbf\xbd",
        b"\x1b",
    ),
    _COLOURS,
    # What is left of a colour where only its ESC was dropped, as GoogleTest does.
    _Layer((b"[",), rb"\[(?:[0-9;]*m|K)"),
    _Layer((b"\x08",), rb"[^\x08](?:[^\x08](?:[^\x08]\x08)?\x08)?\x08", may_be_literal=True),
    _Layer(tuple(bytes([code]) for code in _CONTROLS), b"[%s][%s]*" % ((re.escape(_CONTROLS),) * 2)),
    # Unicode's controls, and its characters of no width
    _Layer((b"\xc2", b"\xe2"), rb"\xc2[\x80-\x9f\xad]|\xe2\x80[\x8b-\x8f\xa8-\xae]|\xe2\x81[\xa0\xa6-\xa9]"),
)
# Twice, since escapes nest: a JUnit writer turns a log's `&#95;` into `&amp;#95;`.
_LAYERS = (_COLOURS, *_ONCE, *(layer._replace(may_be_literal=False) for layer in _ONCE))
_ANY_SIGN = b"[%s]" % re.escape(bytes({sign[0] for layer in _LAYERS for sign in layer.signs}))


def readings(data: bytes) -> Iterator[bytes]:
    """The text as it reads after each layer. A secret that holds `%41` is found in these forms."""
    for layer in _LAYERS:
        data = layer.undo(data)
        yield data


def find(
    data: bytes, search: Callable[[bytes], list[Span]], layers: Sequence[_Layer] = _LAYERS
) -> Iterator[Span]:
    """The parts of `data` in which `search` finds something, once one layer or more is undone."""
    if not re.search(_ANY_SIGN, data):
        return
    for depth, layer in enumerate(layers, 1):
        plain = layer.undo(data)
        if plain == data:
            continue
        if spans := [*search(plain), *find(plain, search, layers[depth:])]:
            yield from _traced_back(spans, data, layer)
        if not layer.may_be_literal:
            return


def _traced_back(spans: Sequence[Span], data: bytes, layer: _Layer) -> Iterator[Span]:
    """A span takes in the whole of each escape that it touches, so XML stays well formed."""
    wanted = sorted({at for start, end in spans for at in (start, end - 1)}, reverse=True)
    origins: dict[int, Span] = {}
    removed, plain = 0, layer.plain
    for match in re.finditer(layer.pattern, data):
        start, end = match.span()
        length = len(plain if isinstance(plain, bytes) else plain(match))
        while wanted and wanted[-1] + removed < start + length:
            at = wanted.pop()
            origins[at] = (start, end) if at + removed >= start else (at + removed, at + removed + 1)
        if not wanted:
            break
        removed += end - start - length
    origins.update({at: (at + removed, at + removed + 1) for at in wanted})
    return ((origins[start][0], origins[end - 1][1]) for start, end in spans)
