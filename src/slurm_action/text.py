"""Makes text from a job, a site or another user safe to print."""

import re

_UNPRINTABLE = (
    r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
)


def printable(text: str) -> str:
    """Without colours and control characters, and with every byte valid."""
    return re.sub(_UNPRINTABLE, "", text).encode(errors="replace").decode()


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
