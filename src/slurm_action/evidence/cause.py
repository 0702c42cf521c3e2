"""cause.json: the error that explains a failed attempt, and the lines of the repository to annotate.

It is made where the job's files are. Over SSH the runner reads it back, and has neither the whole logs nor
the same paths.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..util import files
from ..util.redact import Redactor
from ..util.text import one_line, shorten
from .error_forms import Place, Standing
from .first_error import Found, at_the_end, better, in_log
from .junit import Tests

SLURM_LOG = "the job's log"
_FILE = "cause.json"
_SECONDS = 20
"""For all of an attempt's logs, which is enough for some gigabytes."""
_NOT_SOURCE = {".git", "site-packages", "dist-packages", "node_modules", "_deps", "CMakeFiles"}
_MOST_FOLDERS = 2000
_MOST_PLACES = 100
_FITS_A_HEADING = 150


class Cause(NamedTuple):
    message: str = ""
    excerpt: str = ""
    log: str = ""
    log_line: int = 0
    """0 for what was found by reading only the log's end."""
    file: str = ""
    line: int = 0
    test_file: str = ""
    test_line: int = 0
    """Where the first failing test of the JUnit reports failed."""
    is_guess: bool = False
    """No known error was found, and the message is only the log's most telling line."""


def find_and_save(kept: Path, logs: Mapping[str, Path], checkout: Checkout, redactor: Redactor) -> list[str]:
    """`kept` is the attempt's evidence, with its reports in it already. Returns notes."""
    cause, notes, tests = Cause(), list[str](), Tests()
    if best := _best(logs, redactor, notes):
        name, found, log_line = best
        place = checkout.locate(found.error.places)
        message = found.error.message
        if place:
            message = f"{place.path}:{place.line}: {message}"
        elif found.error.places:  # such as a system header, whose whole path would fill the heading
            path, line = found.error.places[0]
            message = f"{path.rpartition('/')[2]}:{line}: {message}"
        message = shorten(with_short_paths(shorten(one_line(redactor.text(message)), 4000)), 1000)
        cause = Cause(
            message, found.excerpt, name, log_line, *(place or ("", 0)), is_guess=found.error.is_guess
        )
    for report in files.under(kept / "junit"):
        if not tests.failed:
            tests.read(report)
    if place := checkout.locate(tests.places):
        cause = cause._replace(test_file=place.path, test_line=place.line)
    if cause != Cause():
        (kept / _FILE).write_text(json.dumps(_redacted(cause._asdict(), redactor), indent=2) + "\n")
    return notes


def load(kept: Path, redactor: Redactor) -> Cause:
    """Empty if none was found, or if the file is damaged."""
    with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        saved = {"is_guess": False, **json.loads(files.peek(kept / _FILE))}
        values = {key: type(empty)(saved[key]) for key, empty in Cause()._asdict().items()}
        return Cause(**_redacted(values, redactor))
    return Cause()


def _best(logs: Mapping[str, Path], redactor: Redactor, notes: list[str]) -> tuple[str, Found, int] | None:
    """A test runner's list of failures; or else the first certain error; or else the best of the rest."""
    deadline, rest = time.monotonic() + _SECONDS, list[tuple[str, Found, int]]()
    for name, path in logs.items():
        try:
            test_list, words = at_the_end(path, redactor)
            if test_list:
                return name, test_list, 0
            first, line = in_log(path, redactor, deadline) or (None, 0)
        except TimeoutError:
            notes.append(f"The search for the first error stopped after {_SECONDS} s, in {name}.")
            rest += [(name, words, 0)] if words else []
            break
        except OSError:
            continue
        if found := better(first, words):
            rest.append((name, found, line if found is first else 0))
            if found.error.standing is Standing.CERTAIN:
                break
    return max(rest, key=lambda each: each[1].error.standing, default=None)


def with_short_paths(message: str) -> str:
    """A heading is cut at 200 characters, and one path in a Spack tree can take them all."""
    if len(message) <= _FITS_A_HEADING:
        return message
    return re.sub(r"(?<![\w:/.*+@-])[\w.+@-]*(?:/[\w.+@-]+){3,}(?=/[\w.+@-]+/[\w.+@-])", "...", message)


def _redacted(values: Mapping[str, Any], redactor: Redactor) -> dict[str, Any]:
    return {key: redactor.text(value) if isinstance(value, str) else value for key, value in values.items()}


class Checkout:
    """Turns a path that a tool printed into a path in the repository."""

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
