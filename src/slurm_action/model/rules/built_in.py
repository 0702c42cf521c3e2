"""All the built-in rules, in their order. Patterns are kept as strings, and compiled on first use."""

from __future__ import annotations

from . import downloads, general, machines
from .rule import Rule

BUILT_IN: tuple[Rule, ...] = (
    *machines.NODE_FAULTS,
    *downloads.OUTAGES,
    *machines.TRANSIENT,
    *downloads.TRANSIENT,
    *general.TRANSIENT,
)
"""The first rule that matches decides, so the rules that prove more come first."""
