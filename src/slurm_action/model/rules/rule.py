"""What a rule is made of."""

from __future__ import annotations

from typing import NamedTuple

KINDS = ("node-fault", "outage", "transient")


class Wording(NamedTuple):
    """One way in which a program reports a fault."""

    text: str
    """Plain text that the line holds."""
    patterns: tuple[str, ...] = ()
    """The same line must match each of these, in any order."""
    context: str = ""
    """A pattern for the log's end, such as the error that shows a warning to have been fatal."""
    nearby: str = ""
    """In a general rule, a pattern for the line or its neighbours, since a message may have several."""


class Rule(NamedTuple):
    """A rule of the config file has the first three fields only."""

    name: str
    kind: str
    contains: tuple[str, ...] = ()
    """Texts that must share a line. In a built-in rule they only identify it in a stored plan."""
    needs_gpu: bool = False
    """Any node without a GPU prints the line, so it counts only in a job that was granted a GPU."""
    wordings: tuple[Wording, ...] = ()
    unless: str = ""
    """A pattern for lines that have one of the wordings, but are harmless or the job's own fault."""
    recovery: str = ""
    """A pattern for a line that voids all earlier matches, such as the client's report of success.

    A rule that has one reads only the log's end, and an announced retry voids its matches too.
    """
    general: bool = False
    """The rule is made of vocabularies, and takes only messages that no exact built-in rule has."""
    unless_nearby: str = ""
    """In a general rule, like `unless`, but for the line's neighbours too."""


class Match(NamedTuple):
    rule: Rule
    number: int
    line: str


def says(text: str, *patterns: str, context: str = "") -> Wording:
    return Wording(text, patterns, context)


def any_of(*texts: str, beside: str = "", context: str = "") -> tuple[Wording, ...]:
    """A wording for each text. `beside` is a pattern that the same line must match."""
    return tuple(Wording(text, (beside,) if beside else (), context) for text in texts)


def combines(*vocabularies: str, nearby: str = "", context: str = "") -> Wording:
    """A general rule's wording: any line with words from each of the vocabularies."""
    return Wording("", vocabularies, context, nearby)
