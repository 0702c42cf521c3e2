"""What is asked of sbatch: the options from several sources, ranked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .sbatch_options import Option

_REPLACED = ("output", "error", "job-name", "requeue", "open-mode")
_IMPLIED = ("parsable", "no-requeue")


class Request(NamedTuple):
    """Slurm ranks a site's SBATCH_* variables between these two, and so it must stay."""

    arguments: list[str]
    header: list[str]

    def value(self, name: str, env: Mapping[str, str]) -> str:
        """What sbatch will use for an option."""
        prefix = f"--{name}="
        site = env.get(f"SBATCH_{name.upper()}")
        ranked = [*self.header, *([prefix + site] if site else []), *self.arguments]
        return next((word[len(prefix) :] for word in reversed(ranked) if word.startswith(prefix)), "")


Layer = Sequence[list[Option]]
"""What one source gave: its named options, and then its sbatch-args."""


def rank(above: Iterable[Layer], below: Iterable[Layer]) -> tuple[Request, list[str]]:
    """Merges layers, the strongest first: those above the site's variables, and those below.

    Also returns a notice for each thing that was dropped and might be missed.
    """
    ranking = _Ranking()
    request = Request(ranking.words_of(above), ranking.words_of(below))
    if replaced := ", ".join(dict.fromkeys(ranking.replaced)):
        ranking.notices.append(f"Replaced by the action's own: {replaced}.")
    return request, ranking.notices


class _Ranking:
    def __init__(self) -> None:
        self._kept: list[Option] = []
        self.notices: list[str] = []
        self.replaced: list[str] = []

    def words_of(self, layers: Iterable[Layer]) -> list[str]:
        """The weakest first, as sbatch reads them."""
        words: list[str] = []
        for layer in layers:
            stronger = list(self._kept)
            for source in layer:
                kept = [option for option in source if self._holds(option, stronger)]
                self._kept += kept
                words[:0] = map(str, kept)
        return words

    def _holds(self, option: Option, stronger_layers: list[Option]) -> bool:
        if option.name in _REPLACED:
            self.replaced.append(f"--{option.name}")
        if option.name in (*_REPLACED, *_IMPLIED) or any(kept.name == option.name for kept in self._kept):
            return False
        # sbatch takes --gpus with --gpus-per-node, so within one layer they were meant together.
        rivals = stronger_layers if option.subject == "gpus" else self._kept
        winner = next((kept for kept in rivals if kept.subject == option.subject), None)
        if winner:
            self.notices.append(f"{option} gives way to {winner}.")
        return not winner


def header_lines(request: Request) -> list[str]:
    """sbatch splits at a space even after a backslash, so quotes are needed as well."""
    return ['#SBATCH "' + re.sub(r'(["\\])', r"\\\1", word) + '"' for word in request.header]
