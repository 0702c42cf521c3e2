"""Rules, which give a failed job another verdict by a line of its log. scanner.py applies them."""

from __future__ import annotations

from collections.abc import Sequence

from . import downloads, general, machines
from .rule import KINDS, Match, Rule, Wording

__all__ = ["BUILT_IN", "KINDS", "Match", "Rule", "Wording", "in_force", "stored_rule"]


BUILT_IN: tuple[Rule, ...] = (
    *machines.NODE_FAULTS,
    *downloads.OUTAGES,
    *machines.TRANSIENT,
    *downloads.TRANSIENT,
    *general.TRANSIENT,
)
"""The first rule that matches decides, so the rules that prove more come first."""


def in_force(configured: Sequence[Rule] | None) -> Sequence[Rule]:
    """The config file's rules, or with no such file the built-in ones."""
    return BUILT_IN if configured is None else configured


def stored_rule(name: str, kind: str, contains: Sequence[str]) -> Rule:
    """A stored rule with a built-in rule's name, kind and texts is that rule, as it is defined today."""
    stored = Rule(name, kind, tuple(contains))
    return next((rule for rule in BUILT_IN if Rule(rule.name, rule.kind, rule.contains) == stored), stored)
