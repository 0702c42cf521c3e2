"""Turns a path that a tool printed into a path in the repository, on the host where the job's files are."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ..util.redact import Redactor
from .error_forms import Place

_NOT_SOURCE = {".git", "site-packages", "dist-packages", "node_modules", "_deps", "CMakeFiles"}
_MOST_FOLDERS = 2000
_MOST_PLACES = 100


class Checkout:
    def __init__(self, workdir: str, workspace: str, redactor: Redactor) -> None:
        self._workdir, self._redactor = workdir, redactor
        self._root = Path(os.path.realpath(workspace or workdir))

    def locate(self, places: Sequence[Place]) -> Place | None:
        """The first of them that is in the checkout, with its path as GitHub knows it."""
        # A password such as `postgres` has been taken out of src/postgres.c too.
        spellings = ((path, line) for text, line in places for path in self._redactor.originals(text))
        for path, line in itertools.islice(spellings, _MOST_PLACES):
            if line and "\0" not in path and (file := self._file(path)):
                holders = [folder for folder in file.parents if folder.is_relative_to(self._root)]
                repositories = [folder for folder in holders if os.path.exists(folder / ".git")]
                return Place(str(file.relative_to((repositories or holders)[-1])), line)
        return None

    def _file(self, path: str) -> Path | None:
        file = Path(os.path.realpath(os.path.join(self._workdir, path)))
        if not os.path.isabs(path) and not os.path.isfile(file):
            # The tool ran in another folder, as under `make -C src`. A name that fits two files is no answer.
            ending = "/".join(part for part in os.path.normpath(path).split("/") if part != "..")
            # Of a path with a space in it, only what follows the space was recognised.
            fitting = [each for each in self._files if each.endswith((f"/{ending}", f" {ending}"))]
            if len(fitting) != 1:
                return None
            file = Path(os.path.realpath(fitting[0]))
        is_inside = file.is_relative_to(self._root) and os.path.isfile(file)
        return file if is_inside and _NOT_SOURCE.isdisjoint(file.relative_to(self._root).parts) else None

    @cached_property
    def _files(self) -> list[str]:
        found = []
        for folder, subfolders, names in itertools.islice(os.walk(self._root), _MOST_FOLDERS):
            subfolders[:] = [name for name in subfolders if name not in _NOT_SOURCE]
            found += [os.path.join(folder, name) for name in names]
        return found
