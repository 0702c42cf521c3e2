"""The formats of GitHub's workflow commands, and of its GITHUB_OUTPUT and GITHUB_ENV files."""

from __future__ import annotations

import os
from collections.abc import Mapping

from . import files


def escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def unescape(text: str) -> str:
    return text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")


def escape_property(text: str) -> str:
    return escape(text).replace(":", "%3A").replace(",", "%2C")


def append(path: str, text: str) -> None:
    with open(path, "ab") as file:
        file.write(os.fsencode(text))


def format_pairs(values: Mapping[str, str]) -> str:
    end = f"end-{files.token()}"
    return "".join(
        f"{name}<<{end}\n{value}\n{end}\n" if "\n" in value else f"{name}={value}\n"
        for name, value in values.items()
    )


def parse_pairs(text: str) -> tuple[dict[str, str], int]:
    """The pairs up to the first malformed line, and that line's number, or 0."""
    pairs: dict[str, str] = {}
    lines = text.split("\n")
    at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        name, is_pair, value = line.partition("=")
        if "<<" in name:
            name, _, end = line.partition("<<")
            try:
                last = lines.index(end, at)
            except ValueError:
                return pairs, at
            if not name or not end:
                return pairs, at
            pairs[name], at = "\n".join(lines[at:last]), last + 1
        elif name and is_pair:
            pairs[name] = value
        elif line:
            return pairs, at
    return pairs, 0
