"""Finds the files that a glob names without leaving its folder, and names them for upload."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import heapq
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..util import files

OUTSIDE = "_outside"
"""Stands before the absolute path of a file in one of evidence-roots, to make its name."""
_TO_REACH_IT = "To reach it, add its folder to evidence-roots."
_LONGEST_NAME = 200
_LONGEST_GLOB = 1000
"""For one name, which has 255 bytes at most. fnmatch takes seconds to read 10,000 open brackets."""
BY_HAND = "by-hand.txt"
FLAKY = "flaky.txt"
MOST_LOGS = 200

Found = tuple[dict[str, str], list[str]]


def of_attempt(evidence: Path, number: int) -> Path:
    return evidence / f"attempt-{number}"


def find(root: Path, patterns: Sequence[str], private: Path, other_roots: Sequence[str] = ()) -> Found:
    """Real paths by their names under `root`, and a note on each thing that was passed over.

    A folder stands for all that it holds. Wildcards match hidden files, but never .git. What a pattern
    with a leading ! matches is left out. So is `private`, the job folder, whose inline code has secrets.
    Patterns and links may also lead into `other_roots`. `place_of` says how those files are named.
    The paths are plain strings, which take a fifth of the memory where a glob matches 200,000 files.
    """
    if not patterns:
        return {}, []
    roots = [root, *map(Path, other_roots)]
    for each in roots:
        _revalidate(each)
    real_roots, real_private = [_as_folder(each) for each in roots], _as_folder(private)
    unwanted = {path for each in patterns if each.startswith("!") for path in _matches(roots, each[1:]) or ()}
    found: dict[str, str] = {}
    notes = []
    real_folder = functools.lru_cache(maxsize=64)(os.path.realpath)
    for pattern in [each for each in patterns if not each.startswith("!")]:
        matches = _matches(roots, pattern)
        if matches is None:
            notes.append(f"{pattern} is outside the working directory, so it was left out. {_TO_REACH_IT}")
        elif not matches:
            notes.append(note_on_missing(pattern))
        for path in sorted((matches or set()) - unwanted):
            folder = os.path.dirname(path)
            is_plain = real_folder(folder) == folder and not os.path.islink(path)
            is_inside, real = path.startswith(real_roots[0]), path if is_plain else os.path.realpath(path)
            name = path.removeprefix(real_roots[0]) if is_inside else f"{OUTSIDE}{path}"
            if not _is_within(real, real_roots):
                notes.append(
                    f"{name} is a link out of the working directory, so it was not followed. {_TO_REACH_IT}"
                )
            elif not _is_within(real, [real_private]):
                found[name] = real
    return found, list(dict.fromkeys(notes))


def note_on_missing(pattern: str) -> str:
    has_braces = "{" in pattern.replace("{shard}", "")
    return (
        f"{pattern} is missing: no file matches it."
        + " Braces are not expanded: list each pattern." * has_braces
    )


def parts_of_names(root: Path, pattern: str, other_roots: Sequence[str]) -> list[str]:
    """A pattern's parts, as they match the names that `find` gives. Empty if it leads out of every root."""
    real_root, parts = _start_of([root, *map(Path, other_roots)], pattern) or (_as_folder(root), [])
    return parts if real_root == _as_folder(root) else [OUTSIDE, *filter(None, real_root.split("/")), *parts]


def place_of(name: str, root: Path, other_roots: Sequence[str]) -> Path:
    """Where the file lies that `find` gave this name: _outside/scratch/a.log is /scratch/a.log."""
    outside = name.removeprefix(OUTSIDE)
    return Path(outside) if _is_within(outside, [_as_folder(each) for each in other_roots]) else root / name


def _as_folder(path: str | Path) -> str:
    """Its real path, with a slash at the end."""
    return os.path.join(os.path.realpath(path), "")


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return f"{path}/".startswith(tuple(folders))


def _matches(roots: Sequence[Path], pattern: str) -> set[str] | None:
    """None for a pattern that leads out of every root. A relative one starts at the first."""
    if not (start := _start_of(roots, pattern)):
        return None
    try:
        return set(_expand([_as_folder(root) for root in roots], *start))
    except re.error:  # Python 3.9, for a range such as [a-Z]; later ones match nothing
        return set()


def _start_of(roots: Sequence[Path], pattern: str) -> tuple[str, list[str]] | None:
    """The real path of the root that a pattern lies in, and the pattern's parts from there."""
    if pattern.startswith("~/"):
        pattern = os.path.expanduser(pattern)
    whole = os.path.normpath(roots[0] / pattern)
    for root in roots:
        ways = [os.path.relpath(whole, base).split("/") for base in (root, _as_folder(root))]
        if parts := next((way for way in ways if way[0] != ".."), None):
            # **/** matches what ** does, and each further ** would multiply the walks of the tree.
            single = [part for before, part in zip(["", *parts], parts) if not before == part == "**"]
            return _as_folder(root), [part for part in single if part != "."]
    return None


def _expand(roots: Sequence[str], path: str, parts: Sequence[str]) -> Iterator[str]:
    if os.path.islink(path):
        with contextlib.suppress(OSError):
            _revalidate(Path(path).parent / os.readlink(path))
    if not os.path.isdir(path):
        if not parts and os.path.lexists(path):
            yield path
        return
    if not _is_within(os.path.realpath(path), roots):
        yield path
        return
    part, *rest = parts or ["**"]
    if part != "**":
        for name in _names_matching(path, part):
            yield from _expand(roots, os.path.join(path, name), rest)
        return
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        if rest:
            yield from _expand(roots, folder, rest)
        else:
            yield from (os.path.join(folder, name) for name in names)


def _names_matching(folder: str, part: str) -> set[str]:
    """Only names that the folder lists, even for a part with no wildcard.

    NFS remembers a failed look-up of `build` for up to a minute, and so would hide what the job makes.
    Listing a folder also makes NFS check what it has cached of it.
    """
    try:
        listed = os.listdir(folder)
    except PermissionError:  # a folder may be entered though it cannot be listed
        return {part}
    except OSError:
        return set()
    wild = fnmatch.filter(listed, part) if len(part) <= _LONGEST_GLOB and re.search(r"[*?[]", part) else []
    return (set(wild) - {".git"}) | ({part} & set(listed))


def _revalidate(path: Path) -> None:
    """Opens each folder on the way, so that NFS notices one that a job has made, or removed and made anew."""
    for folder in reversed(path.parents):
        with contextlib.suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def stamp(path: str | Path) -> list[int]:
    """Differs whenever the file has changed, and sorts by age."""
    with contextlib.suppress(OSError):
        files.open_regular(path).close()  # makes NFS drop the attributes that it has cached
    with contextlib.suppress(OSError):
        found = os.stat(path)
        return [found.st_mtime_ns, found.st_ctime_ns, found.st_size]
    return []


def newest(found: Mapping[str, str], most: int) -> list[tuple[str, str]]:
    return heapq.nlargest(most, found.items(), key=lambda item: stamp(item[1]))


def uploadable(name: str) -> str:
    """upload-artifact fails whole on some characters, and skips hidden files."""
    parts = re.sub(r'["*:<>?|\\\x00-\x1f\ud800-\udfff]', "_", name).split("/")
    visible = [re.sub(r"^\.", "_.", part) for part in parts]
    short = [part.encode()[-_LONGEST_NAME:].decode(errors="ignore") for part in visible]
    return "/".join(re.sub(r"^\.", "_", part) for part in short)


def free_path(folder: Path, name: str) -> Path:
    """A path under `folder` that is not taken, even where two names come out alike."""
    *parents, last = uploadable(name).split("/")
    for parent in parents:
        folder /= parent
        while folder.is_file():
            folder = folder.with_name(f"_{folder.name}")
    folder.mkdir(parents=True, exist_ok=True)
    path, copy = folder / last, 1
    while path.exists():
        copy += 1
        path = folder / f"{copy}-{last}"
    return path
