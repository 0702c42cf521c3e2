"""Which JUnit reports count: none from before the job, and none that a retry has superseded."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..util import files
from . import junit, paths

Stamps = Mapping[str, list[int]]


@dataclass
class Reports:
    """The files in the working directory and in evidence-roots that the `junit` globs match."""

    _workdir: Path
    _globs: Sequence[str]
    _private: Path
    _other_roots: Sequence[str] = ()

    def stamps(self) -> dict[str, list[int]]:
        return {name: paths.stamp(path) for name, path in self._find()[0].items()}

    def fresh(self, before: Stamps) -> tuple[dict[str, str], list[str]]:
        """Those that have changed since they were stamped, so no clocks are compared; and notes."""
        found, notes = self._find()
        changed = {name for name, path in found.items() if paths.stamp(path) != before.get(name)}
        other_xml = {name for name, path in found.items() if junit.is_report(Path(path)) is False}
        new = {name: path for name, path in found.items() if name in changed and name not in other_xml}
        if old := found.keys() - changed - other_xml:
            notes.append(f"{len(old)} JUnit report(s) from before the job were not counted.")
        if others := sorted(changed & other_xml):
            more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
            notes.append(f"{junit.OTHER_FORMAT}: {', '.join(others[:3])}{more}.")
        return new, notes

    def move_aside(self, before: Stamps, aside: Path) -> None:
        for name, path in self.fresh(before)[0].items():
            if junit.is_report(Path(path)):
                _move(Path(path), aside / f"{name}.aside")

    def put_back(self, aside: Path) -> None:
        for path in files.under(aside):
            name = str(path.relative_to(aside).with_suffix(""))
            _move(path, paths.place_of(name, self._workdir, self._other_roots))

    def _find(self) -> tuple[dict[str, str], list[str]]:
        return paths.find(self._workdir, self._globs, self._private, self._other_roots)


def mark_superseded(kept: Path) -> None:
    """Renames the reports in an attempt's evidence, so that a later step's `**/*.xml` passes them over."""
    for path in files.under(kept):
        is_report = path.is_relative_to(kept / "junit") or path.suffix.lower() == ".xml"
        if is_report and path.suffix != ".superseded":
            path.rename(f"{path}.superseded")


def _move(source: Path, target: Path) -> None:
    """Never by rename: on NFS a node's cached name would follow the file, and the retry would write there."""
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        source.unlink()
