"""Rules that read a failed job's log, and the scanner that applies them to a stream."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

KINDS = ("node-fault", "outage", "transient")
OUTAGE_LINES = 200
LONGEST_LINE = 16 * 1024
"""A longer line is read in overlapping pieces, so a rule's texts must stand this close."""
_TAIL_BYTES = 1 << 20


class Rule(NamedTuple):
    name: str
    kind: str
    contains: tuple[str, ...]


# An illegal memory access, a launch failure, GPU out of memory and PMIX_ERR_NO_PERMISSIONS look
# like hardware and are not. Outage rules match the client's words, whichever server it asked.
BUILT_IN: tuple[Rule, ...] = (
    Rule("gpu-ecc", "node-fault", ("uncorrectable ECC error",)),
    Rule("gpu-ecc-code", "node-fault", ("CUDA_ERROR_ECC_UNCORRECTABLE",)),
    Rule("gpu-lost", "node-fault", ("GPU is lost",)),
    Rule("gpu-off-the-bus", "node-fault", ("fallen off the bus",)),
    Rule("gpu-nvlink", "node-fault", ("uncorrectable NVLink error",)),
    Rule("gpu-fabric", "node-fault", ("CUDA", ": system not yet initialized")),
    Rule("gpu-driver", "node-fault", ("couldn't communicate with the NVIDIA driver",)),
    Rule("gpu-busy", "node-fault", ("CUDA-capable device", "busy or unavailable")),
    Rule("pip-connection", "outage", ("Retrying (Retry(total=0", "after connection broken by")),
    Rule("pip-download", "outage", ("Could not install packages due to an OSError", "ConnectionPool(")),
    Rule("pip-timeout", "outage", ("pip._vendor.urllib3.exceptions.ReadTimeoutError",)),
    Rule("pip-server", "outage", ("ERROR: HTTP error 5", "while getting")),
    Rule("uv-connection", "outage", ("Caused by: error sending request for url",)),
    Rule("uv-download", "outage", ("─▶ error sending request for url",)),
    Rule("uv-server", "outage", ("Caused by: HTTP status server error (5",)),
    Rule("conda-connection", "outage", ("CondaHTTPError: HTTP 000",)),
    Rule("conda-server", "outage", ("CondaHTTPError: HTTP 5",)),
    Rule("git-dns", "outage", ("fatal: unable to access", "Could not resolve")),
    Rule("git-connection", "outage", ("fatal: unable to access", "Failed to connect to")),
    Rule("git-server", "outage", ("fatal: unable to access", "The requested URL returned error: 5")),
)


class Match(NamedTuple):
    rule: Rule
    number: int
    line: str


class Scanner:
    """Reads one log in pieces of any size, in bounded memory."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = tuple(rules)
        self._first: dict[Rule, Match] = {}
        self._unfinished = b""
        self._tail = b""
        self._lines = 0
        self.named_nodes: set[str] = set()
        self.masks: list[str] = []

    def feed(self, data: bytes) -> None:
        self._tail = (self._tail[len(data) - _TAIL_BYTES :] if len(data) < _TAIL_BYTES else b"") + data
        text = self._unfinished + data
        end = text.rfind(b"\n") + 1
        if len(text) - end > 2 * LONGEST_LINE:
            self._scan(text)
            self._unfinished = text[-LONGEST_LINE:]
        else:
            self._scan(text[:end])
            self._unfinished = text[end:]

    def finish(self) -> list[Match]:
        """The first match of each rule, in the rules' order. The log has ended."""
        if self._unfinished:
            self.feed(b"\n")
        ending = b"\n".join(self._tail.rsplit(b"\n", OUTAGE_LINES + 1)[-OUTAGE_LINES - 1 :])
        self._match(ending, self._lines - ending.count(b"\n"), outages=True)
        return [self._first[rule] for rule in self._rules if rule in self._first]

    def _scan(self, text: bytes) -> None:
        self._match(text, self._lines, outages=False)
        self._lines += text.count(b"\n")
        if b"FAULT_NODE=" in text and len(self.named_nodes) < 10_000:
            self.named_nodes.update(name.decode() for name in re.findall(rb"FAULT_NODE=([\w.-]*\w)", text))
        if b"add-mask" in text:
            found = re.findall(rb"(?:::add-mask::|##\[add-mask\])([^\r\n]+)", text)
            self.masks += [_unescape(os.fsdecode(value)) for value in dict.fromkeys(found)]

    def _match(self, text: bytes, lines_before: int, outages: bool) -> None:
        for rule in self._rules:
            if (rule.kind == "outage") != outages or rule in self._first:
                continue
            needles = [os.fsencode(part) for part in rule.contains]
            if not all(needle in text for needle in needles):
                continue
            for at, line in _lines_with(needles[0], text):
                if all(needle in line for needle in needles):
                    number = lines_before + text.count(b"\n", 0, at) + 1
                    self._first[rule] = Match(rule, number, os.fsdecode(line).strip())
                    break


def _lines_with(needle: bytes, text: bytes) -> Iterator[tuple[int, bytes]]:
    at = text.find(needle)
    while at >= 0:
        start = max(text.rfind(b"\n", max(0, at - LONGEST_LINE), at) + 1, at - LONGEST_LINE)
        end = text.find(b"\n", at, at + 2 * LONGEST_LINE)
        yield at, text[start : at + 2 * LONGEST_LINE if end < 0 else end]
        at = text.find(needle, at + LONGEST_LINE if end < 0 else end)


def _unescape(value: str) -> str:
    return value.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
