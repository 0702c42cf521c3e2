"""Reads a job's log as it streams, for matches of rules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from ..util.text import CUT, LONGEST_LINE, WholeLines
from .rules import BUILT_IN, Match, Rule, Wording
from .rules.guards import GAVE_UP, QUOTATION, RETRY

OUTAGE_LINES = 200
_GENERAL_LINES = 50
"""A general rule proves less than an exact one, so its line must stand closer to the log's end."""
_NEIGHBOURS = 3
"""A general rule takes this many lines on each side of a line to belong to the same message."""
_REACH = 2048
"""A built-in rule's patterns see this far on each side of its text, so a long line costs no more."""
_TAIL_BYTES = 1 << 20
_COLOUR = rb"\x1b\[[0-9;:]*[mK]"
_PIVOTS = ("N", "U", "E", "y", "v", "f", " e")
"""Parts of the texts that are sought in the whole log. Each costs one pass, and should be rare in logs."""


class Scanner:
    """Reads one log in pieces of any size, in bounded memory."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = tuple(rules)
        self._streamed = [rule for rule in self._rules if not _reads_the_end(rule)]
        self._searches: list[re.Pattern[bytes]] | None = None
        self._first: dict[Rule, Match] = {}
        self._whole_lines = WholeLines()
        self._tail = b""
        self._lines = 0

    def feed(self, data: bytes) -> None:
        self._tail = (self._tail[len(data) - _TAIL_BYTES :] if len(data) < _TAIL_BYTES else b"") + data
        self._scan(self._whole_lines.take(data))

    def shrink(self) -> None:
        """Keeps no more of the log's end than the rules read, since a thousand shards may be waiting."""
        self._tail = b"\n".join(self._tail.rsplit(b"\n", OUTAGE_LINES + 1)[-OUTAGE_LINES - 1 :])

    def finish(self) -> list[Match]:
        """The first match of each rule, in the rules' order. The log has ended."""
        if self._whole_lines.unfinished:
            self.feed(b"\n")
        self.shrink()
        ending = self._tail
        lines_before = self._lines - ending.count(b"\n")
        plain = _plain(ending)
        for rule in filter(_reads_the_end, self._rules):
            if rule.wordings:
                self._match_unrecovered(rule, plain, lines_before)
            else:
                self._match_texts(rule, ending, lines_before)
        return [self._first[rule] for rule in self._rules if rule in self._first]

    def _scan(self, text: bytes) -> None:
        if not text:
            return
        self._match_wordings(text)
        for rule in self._streamed:
            if not rule.wordings and rule not in self._first:
                self._match_texts(rule, text, self._lines)
        self._lines += text.count(b"\n")

    def _match_texts(self, rule: Rule, text: bytes, lines_before: int) -> None:
        """Applies a rule of the config file."""
        needles = [os.fsencode(part) for part in rule.contains]
        if not needles or not all(needle in text for needle in needles):
            return
        for at, line in _lines_with(re.compile(re.escape(needles[0])), text):
            if all(needle in line for needle in needles):
                self._first[rule] = Match(
                    rule, lines_before + text.count(b"\n", 0, at) + 1, _plain(line).strip()
                )
                return

    def _match_wordings(self, text: bytes) -> None:
        """Applies the built-in rules that read the whole log."""
        sought = [rule for rule in self._streamed if rule.wordings and rule not in self._first]
        if self._searches is None:
            self._searches = _searches(wording.text for rule in sought for wording in rule.wordings)
        places: dict[str, int] = {}
        for at, line in sorted(found for search in self._searches for found in _lines_with(search, text)):
            places.setdefault(_plain(line), at)
        candidates = "\n".join(places)
        for rule in sought:
            wordings = [wording for wording in rule.wordings if wording.text in candidates]
            for candidate, at in places.items() if wordings else ():
                if report := _report(rule, wordings, candidate):
                    self._first[rule] = Match(rule, self._lines + text.count(b"\n", 0, at) + 1, report)
                    self._searches = None
                    break

    def _match_unrecovered(self, rule: Rule, ending: str, lines_before: int) -> None:
        """Applies a built-in rule to the part of the log's end that follows the last recovery."""
        # Most logs stop at this cheaper test, so that the patterns of recovery are never compiled.
        if not _first_report(rule, ending):
            return
        recovered = max(_last_end(rule.recovery, ending), _last_retry(ending))
        skipped = ending.count("\n", 0, recovered) + 1 if recovered else 0
        if found := _first_report(rule, "\n".join(ending.split("\n")[skipped:])):
            number, report = found
            self._first[rule] = Match(rule, lines_before + skipped + number, report)


def _reads_the_end(rule: Rule) -> bool:
    return bool(rule.recovery) or rule.kind == "outage"


def _plain(text: bytes) -> str:
    return re.sub(_COLOUR, b"", text).decode(errors="surrogateescape")


def _first_report(rule: Rule, text: str) -> tuple[int, str] | None:
    """The number and the text of the first line that reports the rule's fault."""
    if rule.general:
        return _first_general_report(rule, text)
    wordings = _possible_wordings(rule, text)
    for number, line in enumerate(text.split("\n") if wordings else (), 1):
        if report := _report(rule, wordings, line):
            return number, report
    return None


def _first_general_report(rule: Rule, text: str) -> tuple[int, str] | None:
    lines = [_from(line, len(line) - _REACH) for line in text.removesuffix("\n").split("\n")]
    for at in range(len(lines))[-_GENERAL_LINES:]:
        message = lines[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
        around = "\n".join(message)
        for wording in rule.wordings:
            report = _report(rule, [wording], lines[at])
            if not report or not re.search(wording.nearby, around) or not re.search(wording.context, text):
                continue
            if rule.unless_nearby and re.search(rule.unless_nearby, around):
                continue
            if not _has_an_exact_rule(message, text):
                return at + 1, report
    return None


def _has_an_exact_rule(message: list[str], text: str) -> bool:
    """Rules that are switched off count too, or a general rule would undo the switch."""
    exact = ((rule, _possible_wordings(rule, text)) for rule in BUILT_IN if not rule.general)
    return any(_report(rule, wordings, line) for rule, wordings in exact for line in message)


def _possible_wordings(rule: Rule, text: str) -> list[Wording]:
    return [each for each in rule.wordings if each.text in text and re.search(each.context, text)]


def _report(rule: Rule, wordings: Iterable[Wording], line: str) -> str:
    """The part of the line that reports the rule's fault in one of the wordings, or "" if none does."""
    for wording in wordings:
        at = line.find(wording.text)
        if at < 0:
            continue
        near = _from(line[: at + _REACH], at - _REACH, at)
        if not all(re.search(pattern, near) for pattern in wording.patterns):
            continue
        if not (rule.unless and re.search(rule.unless, near)) and not re.search(QUOTATION, near):
            return near.strip()
    return ""


def _from(line: str, start: int, at: int = 0) -> str:
    """The line from `start`, or from the progress bar's last return to the line's start before `at`.

    A cut is marked, or else a bar's `# ` would look like the start of a comment, for some lengths of the bar.
    """
    if (returned := line.rfind("\r", max(0, start), at)) >= 0:
        return line[returned + 1 :]
    return f"{CUT} {line[start:]}" if start > 0 else line


def _last_end(pattern: str, text: str) -> int:
    """Where the pattern's last match ends, or 0."""
    return max((found.end() for found in re.finditer(pattern, text, re.MULTILINE)), default=0)


def _last_retry(ending: str) -> int:
    """Where the last retry is announced, or 0 if there is none or it cannot have succeeded."""
    at = _last_end(RETRY, ending)
    later_lines = ending[at:].partition("\n")[2]
    if not at or re.search(GAVE_UP, later_lines):
        return 0
    # A log that ends with the announcement leaves the errors on earlier lines standing.
    return at if later_lines.strip() or "\n" not in ending[:at].strip() else 0


def _searches(texts: Iterable[str]) -> list[re.Pattern[bytes]]:
    """A few patterns that together find all of the texts.

    A pass over the log for each text would be too slow, and so is one pattern of many alternatives. But
    `re` skips quickly to a pattern's first letter. So texts that share a rare letter share a pattern that
    starts with it: "GPU is lost" is sought as "U is lost", and its start is then checked by looking back.
    """
    groups: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        pivot = next((pivot for pivot in _PIVOTS if pivot in text[:-1]), text[0])
        rest = text.partition(pivot)[2]
        groups.setdefault(pivot, []).append(f"{re.escape(rest)}(?<={re.escape(text)})")
    return [
        re.compile(f"{re.escape(pivot)}(?:{'|'.join(rests)})".encode()) for pivot, rests in groups.items()
    ]


def _lines_with(search: re.Pattern[bytes], text: bytes) -> Iterator[tuple[int, bytes]]:
    found = search.search(text)
    while found:
        at = found.start()
        start = max(text.rfind(b"\n", max(0, at - LONGEST_LINE), at) + 1, at - LONGEST_LINE)
        end = text.find(b"\n", at, at + 2 * LONGEST_LINE)
        yield at, text[start : at + 2 * LONGEST_LINE if end < 0 else end]
        found = search.search(text, at + LONGEST_LINE if end < 0 else end)
