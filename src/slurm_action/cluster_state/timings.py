"""How long each test took in a workflow job's last runs with shards. Each run writes a file of its own."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..model.plan import Plan
from ..model.timings import Timing
from ..util import files
from .store import DAY, Store, is_number

_KIND = "times"
_KEPT_RUNS = 5
"""Of each step. A run that was cancelled has only some tests, and those before it have the rest."""
_MOST_TESTS = 200_000
_LONGEST_NAME = 1000
_LARGEST_FILE = 64 << 20


class Timings:
    def __init__(self, store: Store, plan: Plan, env: Mapping[str, str]) -> None:
        job = f"{env.get('GITHUB_REPOSITORY') or plan.submit_dir}\n{env.get('GITHUB_JOB') or plan.name}"
        self._store, self._folder = store, store.folder(_KIND) / _digest(job)
        self._step = _digest(f"{env.get('GITHUB_WORKFLOW', '')}\n{plan.title}")

    def newest_first(self) -> Iterator[list[Timing]]:
        """This step's runs, and then those of the job's other steps and matrix entries."""
        ranked = sorted(self._files(), key=lambda path: not path.stem.endswith(self._step))
        for path in ranked[:_KEPT_RUNS]:
            if (saved := self._store.read(path, _LARGEST_FILE)) is None:
                continue
            tests = saved.get("tests")
            if isinstance(tests, list) and all(map(_is_a_timing, tests)):
                yield list(map(Timing._make, tests))
            else:
                self._store.ignore(path, "it is damaged")

    def add(self, tests: Sequence[Timing]) -> None:
        slowest = sorted(tests, key=lambda test: -test.seconds)[:_MOST_TESTS]
        kept = [test for test in slowest if len(test.group + test.name + test.file) <= _LONGEST_NAME]
        name = f"{round(self._store.clock.time() * 1000):015}-{files.token()}-{self._step}.json"
        if kept and self._store.write(self._folder / name, {"tests": kept}):
            self._store.remove(
                *[path for path in self._files() if path.stem.endswith(self._step)][_KEPT_RUNS:]
            )

    def _files(self) -> list[Path]:
        """The newest first."""
        names = sorted(self._store.names(self._folder), reverse=True)
        return [self._folder / name for name in names if name.endswith(".json")]


def _is_a_timing(saved: object) -> bool:
    if not (isinstance(saved, list) and len(saved) == len(Timing._fields)):
        return False
    return all(isinstance(text, str) for text in saved[:-1]) and is_number(saved[-1], 365 * DAY)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
