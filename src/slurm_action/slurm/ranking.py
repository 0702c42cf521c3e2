"""Ranks sbatch's options from several sources into one request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..model.plan import Request
from .request import EMULATED
from .sbatch_options import Option

NOT_EXCLUSIVE = Option("exclusive", "false")
"""`exclusive: false`. sbatch has no word for it, so it only cancels a weaker --exclusive."""

_NOT_FOR_SBATCH = (*EMULATED, "array")
_NEEDLESS = ("parsable", "quiet", "wait")
"""The action reads the job id and waits for the job in any case."""

Layer = Sequence[list[Option]]
"""What one source gave: its named options, and then its sbatch-args."""


def rank(above: Iterable[Layer], below: Iterable[Layer]) -> tuple[Request, list[str]]:
    """Merges layers, the strongest first: those above the site's variables, and those below.

    Also returns a notice for each thing that was dropped and might be missed.
    """
    ranking = _Ranking()
    arguments = ranking.words_of(above)
    above_site = [*ranking.emulated, *(["exclusive"] if NOT_EXCLUSIVE in ranking.kept else [])]
    header = ranking.words_of(below)
    return Request(arguments, header, ranking.emulated, above_site), ranking.notices


class _Ranking:
    def __init__(self) -> None:
        self.kept: list[Option] = []
        self.emulated: dict[str, str] = {}
        self.notices: list[str] = []

    def words_of(self, layers: Iterable[Layer]) -> list[str]:
        """The weakest first, as sbatch reads them."""
        words: list[str] = []
        for layer in layers:
            stronger = list(self.kept)
            for source in layer:
                self.emulated = {**_emulated(source), **self.emulated}
                kept = [option for option in source if self._holds(option, stronger)]
                self.kept += kept
                words[:0] = [str(option) for option in kept if option != NOT_EXCLUSIVE]
        return words

    def _holds(self, option: Option, stronger_layers: list[Option]) -> bool:
        if option.subject in (*_NOT_FOR_SBATCH, *_NEEDLESS) or any(
            kept.name == option.name for kept in self.kept
        ):
            return False
        # sbatch takes --gpus with --gpus-per-node, so within one layer they were meant together.
        rivals = stronger_layers if option.subject == "gpus" else self.kept
        winner = next((kept for kept in rivals if kept.subject == option.subject), None)
        if not winner or NOT_EXCLUSIVE in (option, winner):
            return True
        self.notices.append(f"{option} gives way to {winner}.")
        return False


def _emulated(source: list[Option]) -> dict[str, str]:
    switches = {"requeue": "yes", "no-requeue": "no"}
    return {
        option.subject: switches.get(option.name, option.value or "")
        for option in source
        if option.subject in _NOT_FOR_SBATCH
    }
