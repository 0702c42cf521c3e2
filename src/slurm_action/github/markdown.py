"""Puts any text into GitHub's Markdown so that it stays text.

Nothing is escaped. GitHub masks a secret in a summary by matching its plain text, and `&#95;` or `\\_`
would get past that and then render in clear. Text that could act as Markdown is set as code.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..util.text import printable

_COULD_ACT = (
    r"[\\`*\[\]<>&|~$#@]|:\S|www\."
    r"|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"  # inside a word, an underscore is only itself
    r"|^[-+=]|^[0-9]+[.)](?!\S)"  # a list, or the line under a heading
)


def text(words: str) -> str:
    """All of it is set as code or none, since a backtick between two words could split a secret."""
    line = _unbroken(words)
    if not re.search(_COULD_ACT, line):
        return line
    fence, gap = _fence(line, 1), " " if "`" in line else ""
    return f"{fence}{gap}{line}{gap}{fence}"


def block(content: str) -> str:
    content = printable(content)
    fence = _fence(content, 3)
    return f"{fence}text\n{content}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """A `|` ends a cell even inside code, so a table that holds one becomes a block."""
    if any("|" in cell for row in rows for cell in row):
        return block(aligned([list(map(_unbroken, row)) for row in rows]))
    head, *body = (f"| {' | '.join(map(text, row))} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def details(title: str, content: str, is_open: bool) -> str:
    title = text(title)
    if title.startswith("`"):  # inside HTML, Markdown counts only between empty lines
        title = f"\n\n{title}\n\n"
    return f"<details{' open' if is_open else ''}><summary>{title}</summary>\n\n{content}\n\n</details>"


def _unbroken(words: str) -> str:
    return printable(" ".join(words.splitlines())).strip()


def _fence(content: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", content)), default=0))
