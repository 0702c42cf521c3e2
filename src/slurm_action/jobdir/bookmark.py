"""How much of a task's output has been printed, so that a runner that takes over repeats no line."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path

from ..model.world import Position
from ..util import files


class Bookmark:
    """A file in the job folder. While that cannot be written, a spare on this host stands in for it.

    Over SSH, output goes on arriving although the job folder on the runner's side is away.
    """

    def __init__(self, path: Path, shard: int | None) -> None:
        self._path, self._shard = path, shard
        self._may_have_spare = True

    def read(self) -> Position:
        saved = [files.peek(self._path)]
        with contextlib.suppress(OSError):
            saved.append(files.peek(self._spare()))
        valid = [pair for pair in map(bytes.split, saved) if len(pair) == 2 and all(map(bytes.isdigit, pair))]
        found = (Position(int(attempt), int(offset), self._shard) for attempt, offset in valid)
        return max(found, default=Position(shard=self._shard))

    def move(self, position: Position, show: Callable[[], None]) -> None:
        """Calls `show`, which prints up to the position, and notes that it did.

        A runner that is killed between the two repeats the piece. So the open, slow on NFS, comes first.
        """
        note, has_shown = b"%06d %018d\n" % position[:2], False
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
                has_shown = True
                show()
                file.write(note)
        except OSError:
            if not has_shown:
                show()
            self._may_have_spare = True
            with contextlib.suppress(OSError):
                files.overwrite(self._spare(), note)
        else:
            self._drop_spare()

    def _drop_spare(self) -> None:
        """The first call also drops what an earlier run in a folder of the same name may have left."""
        if self._may_have_spare:
            self._may_have_spare = False
            with contextlib.suppress(OSError):
                self._spare().unlink()

    def _spare(self) -> Path:
        name = os.fsencode(self._path)
        return files.own_folder_in(Path("/tmp")) / f"shown-{zlib.crc32(name):08x}{zlib.adler32(name):08x}"
