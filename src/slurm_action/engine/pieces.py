"""Which tasks share a call of sbatch. Shards go as one array, or in pieces if a site's limits force it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..model.indices import as_array
from ..model.scheduler import Limit
from .parts import Parts


class Slot(NamedTuple):
    """An attempt's place in an array. `Attempt` has the same fields."""

    array: str = ""
    indices: str = ""
    array_index: int = 0


class Piece(NamedTuple):
    """Tasks that share one call of sbatch. Each has its attempt already."""

    tasks: Sequence[Parts]
    offset: int | None = None
    """A shard's number less its index in Slurm. None for one task in a plain job."""

    def slots(self) -> list[Slot]:
        if self.offset is None:
            return [Slot()]
        first, indices = self.tasks[0], [index - self.offset for index in self.shards]
        # A piece that is cut down after a refusal keeps its first task, and so its name.
        name = f"{first.run.plan.name}-{first.attempt.name.rpartition('-')[2]}"
        text = as_array(indices, first.options.max_parallel)
        return [Slot(name, text, index) for index in indices]

    @property
    def shards(self) -> list[int]:
        return [each.folder.shard or 0 for each in self.tasks]


class Room:
    """What the scheduler's refusals have shown of the site's limits. Sites do not publish them all."""

    def __init__(self, has_arrays: bool) -> None:
        self._index_limit = math.inf if has_arrays else 0
        """Indices stay below it. At 0 there are no arrays."""
        self._fits, self._too_many = 0, math.inf
        """How many of the run's jobs the scheduler has taken at once, and the fewest that it has refused."""
        self._is_a_guess = False
        """It has since taken that many after all, as when the user's other jobs have ended."""

    @property
    def is_untried(self) -> bool:
        """No limit has shown, so all shards may go as one array."""
        return self._index_limit == self._too_many == math.inf

    def is_full(self, jobs: int) -> bool:
        """`jobs` counts those that the run has in the scheduler."""
        return 0 < jobs == self._too_many - 1 and not self._is_a_guess

    def choose(self, shards: Iterable[int], jobs: int, most: float) -> tuple[list[int], int | None]:
        """The first of `shards` and as many more as may fit, `most` in all; and the piece's offset."""
        shards = iter(shards)
        first = next(shards)
        if not self._index_limit:
            return [first], None
        if self._too_many < math.inf:  # a search by halves, which ends at the limit
            most = min(most, max(1, (self._fits + self._too_many) // 2 - jobs))
        offset = first if first >= self._index_limit else 0
        others = (shard for shard in shards if 0 <= shard - offset < self._index_limit)
        return [first, *islice(others, None if most == math.inf else int(most) - 1)], offset

    def note_taken(self, piece: Piece, jobs: int) -> None:
        self._fits = max(self._fits, jobs + len(piece.tasks))
        if self._fits >= self._too_many:
            self._too_many, self._is_a_guess = 4 * self._fits, True

    def note_refused(self, piece: Piece, jobs: int, limit: Limit) -> bool:
        """True if a smaller piece may be taken at once."""
        if piece.offset is None or limit is Limit.NONE:
            return False
        if limit is Limit.ARRAYS:
            self._index_limit = (max(piece.shards) - piece.offset + 1) // 2
            return True
        self._too_many, self._is_a_guess = jobs + len(piece.tasks), False
        if self._fits >= self._too_many:
            self._fits = jobs
        return len(piece.tasks) > 1
