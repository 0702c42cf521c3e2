"""Follows a task's logs, one attempt after another, and shows each byte once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.console import Console, Position
from ..model.plan import Plan
from ..model.rules import Match, Rule
from ..model.scanner import Scanner
from ..util import files
from ..util.redact import Redactor
from .folder import JobFolder, TaskFolder

ALL_SHOWN = Position(attempt=1 << 30)
_PIECE = 256 * 1024
_PIECES_AT_ONCE = 128


class Log:
    """It always reads from the start, so that after a restart the rules and masks miss nothing."""

    def __init__(
        self,
        folder: TaskFolder,
        console: Console,
        rules: Sequence[Rule],
        shown: Position,
        on_mask: Callable[[str], None],
        keeps_position: bool = True,
    ) -> None:
        self.folder, self._console, self._rules = folder, console, rules
        self._shown, self._on_mask, self._keeps_position = shown, on_mask, keeps_position
        self._begin(1)

    def _begin(self, number: int) -> None:
        self.number, self.offset = number, 0
        self.scanner = Scanner(self._rules)
        self._path = self.folder.attempt(number).log
        self.behind = False

    def move_to(self, number: int) -> None:
        while self.number < number:
            self.drain()
            self.finish()
            self._begin(self.number + 1)

    def read(self) -> bool:
        """Shows what is new, and says if there was any. It gives a flood only so much at a time."""
        before = self.offset
        for _ in range(_PIECES_AT_ONCE):
            piece = files.peek(self._path, self.offset, _PIECE)
            if piece:
                self._take(piece)
            self.behind = len(piece) == _PIECE
            if not self.behind:
                break
        return self.offset > before

    def drain(self) -> None:
        while self.read() and self.behind:
            pass

    def catch_up(self, number: int) -> None:
        """Reads to the end of an attempt that is over. After that, every secret that it masks is known."""
        self.move_to(number)
        self.drain()
        self.finish()

    def finish(self) -> list[Match]:
        """This attempt's log has ended, so a last line with no newline counts too."""
        matches = self.scanner.finish()
        self._pass_on_masks()
        return matches

    def _pass_on_masks(self) -> None:
        while self.scanner.masks:
            self._on_mask(self.scanner.masks.pop())

    def _take(self, piece: bytes) -> None:
        self.scanner.feed(piece)
        self._pass_on_masks()
        start, self.offset = self.offset, self.offset + len(piece)
        end = Position(self.number, self.offset)
        if end > self._shown:
            skip = max(0, self._shown.offset - start) if self._shown.attempt == self.number else 0
            self._console.log(piece[skip:], end if self._keeps_position else None)


def logs_of(
    folder: JobFolder,
    plan: Plan,
    shown: Position,
    console: Console,
    redactor: Redactor,
    keeps_position: bool = True,
) -> list[Log]:
    """One for each of the run's tasks."""

    def on_mask(value: str) -> None:
        redactor.add(value)
        console.mask(value)

    redactor.learn(plan.exported)
    return [Log(folder.task(), console, plan.rules, shown, on_mask, keeps_position)]
