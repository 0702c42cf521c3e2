"""Rules, which give a failed job another verdict by a line of its log. scanner.py applies them.

Patterns are kept as strings and compiled on first use, since every command imports this package.
"""

from __future__ import annotations

from collections.abc import Sequence

from . import downloads, general, machines
from .rule import KINDS, Match, Rule, Wording

__all__ = ["BUILT_IN", "KINDS", "Match", "Rule", "Wording", "stored_rule"]

BUILT_IN: tuple[Rule, ...] = (
    *machines.NODE_FAULTS,
    *downloads.OUTAGES,
    *machines.TRANSIENT,
    *downloads.TRANSIENT,
    *general.TRANSIENT,
)
"""The first rule that matches decides, so the rules that prove more come first."""


def stored_rule(name: str, kind: str, contains: Sequence[str]) -> Rule:
    """A stored rule with a built-in rule's name, kind and texts is that rule, as it is defined today."""
    stored = Rule(name, kind, tuple(contains))
    return next((rule for rule in BUILT_IN if Rule(rule.name, rule.kind, rule.contains) == stored), stored)
