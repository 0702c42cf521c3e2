"""Makes text from a job, a site or another user safe to print."""

import hashlib
import json
import re
from enum import Enum

ESCAPE_SEQUENCE = (
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"  # a colour, a cursor movement or an erasure
    r"|[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)"  # a link or a window's title
    r"|[ -/]+[0-~]|[78=>Mc\\])"  # a character set, as in tput sgr0, or a saved cursor
)
_UNPRINTABLE = rf"{ESCAPE_SEQUENCE}|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
CUT = "[...]"
LONGEST_LINE = 16 * 1024
"""The texts of a rule must stand this close."""


class Word(str, Enum):
    """An enum that is printed and stored as its value, like Python 3.11's StrEnum."""

    def __str__(self) -> str:
        return str(self.value)


def digest(*values: object) -> str:
    """A short name that stands for these values, such as a file's. They may hold lists and dicts."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def printable(text: str) -> str:
    """Without colours and control characters, and with every byte valid."""
    return re.sub(_UNPRINTABLE, "", text).encode(errors="replace").decode()


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shorten(text: str, most: int) -> str:
    """At most `most` characters, cut between words: GitHub masks a whole secret, but not half of one."""
    return text if len(text) <= most else f"{_whole_words(text, most - len(CUT) - 1)} {CUT}".lstrip()


def shorten_middle(text: str, most: int) -> str:
    """Keeps both ends, and like `shorten` cuts no word."""
    if len(text) <= most:
        return text
    return f"{_whole_words(text, most // 2)} {CUT} {_whole_words(text[::-1], most // 2)[::-1]}".strip()


def _whole_words(text: str, most: int) -> str:
    """Text with few spaces, such as JSON, is cut at a quote, a bracket or a comma."""
    head = text[: most + 1]
    at = max(map(head.rfind, " \t\n"))
    if at < most // 2:
        at = max(at, *map(head.rfind, "\"',;()[]{}<>"))
    return head[: max(at, 0)].rstrip()


class WholeLines:
    """Cuts a stream after its last newline. A line over twice LONGEST_LINE comes in overlapping pieces."""

    unfinished = b""

    def take(self, data: bytes) -> bytes:
        text = self.unfinished + data
        end = text.rfind(b"\n") + 1
        is_too_long = len(text) - end > 2 * LONGEST_LINE
        self.unfinished = text[-LONGEST_LINE:] if is_too_long else text[end:]
        return text if is_too_long else text[:end]


def last_lines(data: bytes, count: int) -> str:
    """As a terminal would have left them: of a progress bar, only its last state."""
    lines = data[-256 * 1024 :].decode(errors="replace").rstrip().split("\n")[-count:]
    shown = [printable(line.rstrip("\r").rpartition("\r")[2]) for line in lines]
    return "\n".join(shorten_middle(line, 500) for line in shown)
