"""Makes a library importable at the moment when a run needs it, and installs no other.

PyYAML reads a config file, requests asks the servers of `requires`, and filelock guards the sweep of state.
"""

from __future__ import annotations

import contextlib
import errno
import importlib.machinery
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from . import files, process
from .errors import NoIndex, Rejected

_LIBRARIES = {
    "yaml": ["yaml"],
    "requests": ["requests", "certifi", "charset_normalizer", "idna", "urllib3"],
    "filelock": ["filelock"],
}
"""The modules that each library takes. Their packages have the same names, but for PyYAML."""
_PINS = Path(__file__).parent.with_name("requirements.txt")
_PINNED = _PINS.read_text(encoding="utf-8")
_FETCH_WITHIN = 26
_BUILD_WITHIN = 600
_WAIT_FOR_OTHERS = 12
_FIXES = (
    "Set the python input (SLURM_ACTION_PYTHON) to a Python that has pyyaml and requests, "
    f"or PIP_FIND_LINKS to a folder with the wheels from: pip download -r {_PINS}"
)
say: Callable[[str], None] = print
"""An install takes seconds, so it says that it is happening. cli/ puts its console here."""


def find(module: str) -> bool:
    """Makes a module importable if this Python or the cache has it. It installs nothing."""
    if not _is_importable(module) and _is_whole(cache := _cache(), module):
        sys.path.insert(1, str(cache))
    return _is_importable(module)


def need(module: str) -> None:
    """Makes a module importable. If it is nowhere, it is installed into the cache."""
    if find(module):
        return
    cache = _cache()
    say(f"Installing {_package(module)} into {cache}. Later runs will not wait for this.")
    try:
        _install(cache, module)
    except OSError as error:
        raise Rejected(
            f"Cannot install {_package(module)} into {cache.parent}: {error.strerror}. That takes room there "
            "and in the temporary folder. XDG_CACHE_HOME and TMPDIR choose other places."
        ) from None
    importlib.invalidate_caches()
    sys.path.insert(1, str(cache))


def _package(module: str) -> str:
    return "PyYAML" if module == "yaml" else module.replace("_", "-")


def _cache() -> Path:
    build = f"{sys.implementation.cache_tag}-{os.uname().machine}-{zlib.crc32(_PINNED.encode()):08x}"
    return files.user_folder("CACHE", os.environ) / build


def _is_importable(module: str) -> bool:
    spec = importlib.machinery.PathFinder.find_spec(module)
    return bool(spec and spec.origin)  # a mere folder of that name has no origin


def _is_whole(target: Path, module: str) -> bool:
    """Sites purge old files and leave the folders."""
    return all((target / each / "__init__.py").exists() for each in _LIBRARIES[module])


def _install(target: Path, module: str) -> None:
    """Builds aside and renames, so that any number of jobs can start together."""
    deadline = time.monotonic() + _FETCH_WITHIN
    target.mkdir(parents=True, exist_ok=True)
    with _turn(target), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if _is_whole(target, module):
            return
        pins, packages = (
            Path(scratch, "requirements.txt"),
            [_package(each).lower() for each in _LIBRARIES[module]],
        )
        lines = _PINNED.replace("\\\n", " ").splitlines(keepends=True)
        pins.write_text("".join(line for line in lines if line.partition("==")[0] in packages), "utf-8")
        pip, wheels, built = _pip(scratch), f"{scratch}/wheels", f"{scratch}/built"
        fetch = [*pip, "wheel", "--require-hashes", "-r", str(pins), "--retries=1", "--timeout=5"]
        fetch += ["-w", wheels]
        # Wheels in a folder need no index, so a busy machine may take its time over them.
        patiently = time.monotonic() + _BUILD_WITHIN
        offline = os.environ.get("PIP_FIND_LINKS") and _fetch([*fetch, "--no-index"], patiently).code == 0
        if not offline and (reply := _fetch(fetch, deadline)).code != 0:
            if _is_whole(target, module):  # another job has installed it meanwhile
                return
            said = reply.message.splitlines()[-1]
            raise NoIndex(f"Could not fetch this action's dependencies ({said}). {_FIXES}")
        unpack = [*pip, "install", "--no-index", "--no-deps", "--no-user", "--target", built]
        unpack += map(str, Path(wheels).iterdir())
        if (reply := _run(unpack, time.monotonic() + _BUILD_WITHIN)).code != 0:
            raise Rejected(f"Could not install this action's dependencies: {reply.message} {_FIXES}")
        for name in sorted(os.listdir(built), key=lambda name: name == module):
            with contextlib.suppress(OSError):  # as when another job was quicker
                if (target / name).is_dir() and not (target / name / "__init__.py").exists():
                    (target / name).rename(f"{scratch}/purged-{name}")
                os.rename(f"{built}/{name}", target / name)


def _fetch(pip_wheel: list[str], deadline: float) -> process.Finished:
    """The deadline is for an index that does not answer. Building PyYAML has a far longer one."""
    reply = _run([*pip_wheel, "--only-binary=:all:"], deadline)
    said = reply.message.lower()
    if "no matching distribution found for pyyaml" not in said or "retrying" in said:  # as with no index
        return reply
    say("PyYAML has no wheel here for this Python, so it is built from source, if that can be found.")
    return _run([*pip_wheel, "--prefer-binary"], time.monotonic() + _BUILD_WITHIN)


@contextlib.contextmanager
def _turn(target: Path) -> Iterator[None]:
    """Lets one job do the work for all, where locks work. The others wait only for a while."""
    with open(f"{target}.lock", "a") as lock:
        deadline = time.monotonic() + _WAIT_FOR_OTHERS
        with contextlib.suppress(OSError):
            while not files.try_to_lock(lock.fileno()) and time.monotonic() < deadline:
                time.sleep(0.1)
        yield


def _pip(scratch: str) -> list[str]:
    python = sys.executable
    if not importlib.machinery.PathFinder.find_spec("pip"):
        if _run([python, "-I", "-m", "venv", f"{scratch}/venv"], time.monotonic() + 60).code != 0:
            raise Rejected(f"{python} has neither pip nor ensurepip. {_FIXES}")
        python = f"{scratch}/venv/bin/python"
    # With -m, a json.py in the workspace would be imported.
    start = (
        "import sys; sys.path[:] = filter(None, sys.path); "
        "import runpy; runpy.run_module('pip', run_name='__main__')"
    )
    return [python, "-E", "-c", start, "--disable-pip-version-check", "--no-input", "-q"]


def _run(argv: list[str], deadline: float) -> process.Finished:
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "PIP_REQUIRE_VIRTUALENV")
    }
    env["PYYAML_FORCE_LIBYAML"] = "0"  # a build from source then needs no compiler
    reply = process.run(argv, timeout=max(1, deadline - time.monotonic()), env=env)
    for number in (errno.ENOSPC, errno.EDQUOT):  # or a full disk would pass for an index that is down
        if reply.code != 0 and os.strerror(number) in reply.message:
            raise OSError(number, os.strerror(number))
    return reply
