"""Rules, which give a failed job another verdict by a line of its log. job/scanner.py applies them.

Patterns are kept as strings and compiled on first use, since every command imports this package.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import downloads, machines
from .rule import KINDS, Match, Rule, Wording

__all__ = ["BUILT_IN", "KINDS", "Match", "Rule", "Wording", "rule_from_json"]

BUILT_IN: tuple[Rule, ...] = (
    *machines.NODE_FAULTS,
    *downloads.OUTAGES,
    *machines.TRANSIENT,
    *downloads.TRANSIENT,
)
"""The first rule that matches decides, so the rules that prove more come first."""


def rule_from_json(saved: Mapping[str, Any]) -> Rule:
    """A stored rule with a built-in rule's name, kind and texts is that rule, as it is defined today."""
    stored = Rule(saved["name"], saved["kind"], tuple(saved["contains"]))
    return next((rule for rule in BUILT_IN if rule.to_json() == stored.to_json()), stored)
