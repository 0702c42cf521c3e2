"""Tells whose file it is. All shards write into one workspace, and {shard} in a glob sets theirs apart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from . import paths
from .paths import Found

_SHARD = "{shard}"
_ANY_NUMBER = "[0-9]*"
_LONGEST_NUMBER = 9
_WHOLE = _LONGEST_NUMBER + 1
"""How well a number fits a name if no other digit touches it. Otherwise its length counts."""


class _Search(NamedTuple):
    files: dict[int | None, dict[str, str]]
    """By their shard. Those under None could be several shards'."""
    matched: set[tuple[str, int]]
    """Each glob, with each shard that it has found a file of."""
    notes: list[str]


class ShardFiles:
    def __init__(
        self, root: Path, private: Path, other_roots: Sequence[str], shards: Collection[int]
    ) -> None:
        """As for `paths.find`. `shards` is empty for a run of one task."""
        self.root, self._private, self._other_roots, self._shards = root, private, other_roots, set(shards)
        self._searches: dict[Sequence[str], _Search] = {}
        self._has_changed = False

    def of(self, shard: int | None, globs: Sequence[str]) -> Found:
        if shard is None:
            return self._find(globs)
        search = self._of_all_shards(globs) if self.walks_the_tree(globs) else self._search(globs, str(shard))
        missing = [glob for glob in _own(globs) if (glob, shard) not in search.matched and self._parts(glob)]
        notes = [paths.note_on_missing(glob.replace(_SHARD, str(shard))) for glob in missing]
        return dict(search.files.get(shard, {})), [*search.notes, *notes]

    def of_no_shard(self, globs: Sequence[str]) -> Found:
        """What the globs without {shard} match, unless it is a shard's; and what could be several shards'."""
        by_shard = self._of_all_shards(globs).files
        owned = {name for shard, found in by_shard.items() if shard is not None for name in found}
        common = [glob for glob in globs if _SHARD not in glob and not glob.startswith("!")]
        found, notes = self._find([*common, *_unwanted(globs, _ANY_NUMBER)] if common else [])
        return {**by_shard.get(None, {}), **{name: found[name] for name in found if name not in owned}}, notes

    def of_the_run(self, globs: Sequence[str]) -> Found:
        if not self._shards:
            return self._find(globs)
        found, notes = self.of_no_shard(globs)
        search = self._of_all_shards(globs)
        for own in search.files.values():
            found |= own
        matched = {glob for glob, _ in search.matched}
        return found, [
            *notes,
            *search.notes,
            *(paths.note_on_missing(g) for g in _own(globs) if g not in matched),
        ]

    def walks_the_tree(self, globs: Sequence[str]) -> bool:
        """True of globs such as **/r-{shard}.xml, for which each shard would search the same folders."""
        searched = [*_own(globs), *_unwanted(globs, _SHARD)] if self._shards and _own(globs) else []
        return any("**" in glob.partition(_SHARD)[0] for glob in searched)

    def note_change(self) -> None:
        """A job has ended, so a search that all shards share may lack its files."""
        self._has_changed = True

    def refresh(self) -> None:
        if self._has_changed:
            self._searches, self._has_changed = {}, False

    def _of_all_shards(self, globs: Sequence[str]) -> _Search:
        if (key := tuple(globs)) not in self._searches:
            self._searches[key] = self._search(globs, _ANY_NUMBER)
        return self._searches[key]

    def _search(self, globs: Sequence[str], number: str) -> _Search:
        """`number` stands in for {shard}."""
        parts = {glob: self._parts(glob) for glob in _own(globs)}
        patterns = [glob.replace(_SHARD, number) for glob in parts]
        found, notes = self._find([*patterns, *_unwanted(globs, number)] if parts else [])
        missing = set(map(paths.note_on_missing, patterns))
        search = _Search(defaultdict(dict), set(), [note for note in notes if note not in missing])
        for name, path in found.items():
            fits = [
                (fit, shard, g) for g in parts for shard, fit in self._fits(parts[g], name.split("/")) if fit
            ]
            best = [(glob, shard) for fit, shard, glob in fits if fit == max(fits)[0]]
            if owners := {shard for _, shard in best}:
                search.files[owners.pop() if len(owners) == 1 else None][name] = path
                search.matched.update(best)
        return search

    def _fits(
        self, parts: Sequence[str], names: Sequence[str], shard: int = -1, fit: int = 0
    ) -> Iterator[tuple[int, int]]:
        """Each shard for which a glob's parts match a file's, and how well its number fits."""
        if not parts:  # a folder stands for all that it holds
            yield shard, fit
        elif parts[0] == "**":
            for skipped in range(len(names)):
                yield from self._fits(parts[1:], names[skipped:], shard, fit)
        elif names and _SHARD in parts[0] and not fit:
            for number, how_well in self._numbers(parts[0], names[0]):
                yield from self._fits(parts[1:], names[1:], number, how_well)
        elif names and _matches(names[0], parts[0].replace(_SHARD, str(shard))):
            yield from self._fits(parts[1:], names[1:], shard, fit)

    def _numbers(self, part: str, name: str) -> Iterator[tuple[int, int]]:
        """For r-{shard}*.xml, r-12.xml could be shard 1's, but it fits shard 12 better."""
        for run in re.finditer("[0-9]+", name):
            for start in range(*run.span()):
                for end in range(start + 1, min(run.end(), start + _LONGEST_NUMBER) + 1):
                    text = name[start:end]
                    if int(text) not in self._shards or text != str(int(text)):
                        continue
                    marked = part.replace(_SHARD, "\0", 1).replace(_SHARD, text)
                    if _matches(f"{name[:start]}\0{name[end:]}", marked):
                        yield int(text), _WHOLE if (start, end) == run.span() else len(text)

    def _parts(self, glob: str) -> Sequence[str]:
        return paths.parts_of_names(self.root, glob, self._other_roots)

    def _find(self, globs: Sequence[str]) -> Found:
        return paths.find(self.root, globs, self._private, self._other_roots)


def _matches(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)


def _own(globs: Sequence[str]) -> list[str]:
    return [glob for glob in globs if _SHARD in glob and not glob.startswith("!")]


def _unwanted(globs: Sequence[str], number: str) -> list[str]:
    return [glob.replace(_SHARD, number) for glob in globs if glob.startswith("!")]
