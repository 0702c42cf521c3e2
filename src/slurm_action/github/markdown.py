"""Puts any text into GitHub's Markdown so that it stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..text import one_line, printable


def text(words: str) -> str:
    return re.sub(
        r"[\\`*_\[\]<>&|~$#@!]|:(?=\S)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", one_line(words)
    )


def block(content: str) -> str:
    content = printable(content)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{fence}text\n{content}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(text, row))} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def details(title: str, content: str, is_open: bool) -> str:
    return f"<details{' open' if is_open else ''}><summary>{text(title)}</summary>\n\n{content}\n\n</details>"
