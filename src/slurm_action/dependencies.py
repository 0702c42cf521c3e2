"""Makes PyYAML, requests and filelock importable. Only a cold start touches the network."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from . import files, process
from .errors import NoIndex, Rejected

_MODULES = ("yaml", "requests", "filelock")
_PINS = Path(__file__).with_name("requirements.txt")
_FETCH_WITHIN = 26
_WAIT_FOR_OTHERS = 12
_FIXES = (
    "Set the python input (SLURM_ACTION_PYTHON) to a Python that has pyyaml, requests and filelock, "
    f"or PIP_FIND_LINKS to a folder with the wheels from: pip download -r {_PINS}"
)


def provide() -> None:
    if _has_all():
        return
    build = f"{sys.implementation.cache_tag}-{os.uname().machine}-{zlib.crc32(_PINS.read_bytes()):08x}"
    target = files.user_folder("CACHE", os.environ) / build
    if not _is_whole(target):
        try:
            _install(target)
        except OSError as error:
            raise Rejected(
                f"Cannot write to {target.parent}: {error.strerror}. Set XDG_CACHE_HOME."
            ) from None
        importlib.invalidate_caches()
    sys.path.insert(1, str(target))


def _has_all() -> bool:
    found = [importlib.machinery.PathFinder.find_spec(module) for module in _MODULES]
    return all(spec and spec.origin for spec in found)


def _is_whole(target: Path) -> bool:
    """Sites purge old files and leave the folders."""
    return all((target / module / "__init__.py").exists() for module in _MODULES)


def _install(target: Path) -> None:
    """Builds aside and renames, so that any number of jobs can start together."""
    import tempfile

    deadline = time.monotonic() + _FETCH_WITHIN
    target.parent.mkdir(parents=True, exist_ok=True)
    with _turn(target), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if _is_whole(target):
            return
        pip, pins = _pip(scratch), ("--require-hashes", "-r", str(_PINS))
        wheels, built = f"{scratch}/wheels", f"{scratch}/built"
        fetch = [*pip, "wheel", *pins, "--prefer-binary", "--retries=1", "--timeout=5", "-w", wheels]
        offline = os.environ.get("PIP_FIND_LINKS") and _run([*fetch, "--no-index"], deadline).code == 0
        if not offline and (reply := _run(fetch, deadline)).code != 0:
            said = reply.words.splitlines()[-1]
            raise NoIndex(f"Could not fetch this action's dependencies ({said}). {_FIXES}")
        unpack = [*pip, "install", "--no-index", "--no-deps", "--no-user", "--target", built]
        if (reply := _run([*unpack, *map(str, Path(wheels).iterdir())], time.monotonic() + 600)).code != 0:
            raise Rejected(f"Could not install this action's dependencies: {reply.words} {_FIXES}")
        with contextlib.suppress(OSError):  # another job was quicker
            if target.exists() and not _is_whole(target):
                target.rename(f"{scratch}/purged")
            os.rename(built, target)


@contextlib.contextmanager
def _turn(target: Path) -> Iterator[None]:
    """Lets one job do the work for all, where locks work. The others wait only for a while."""
    import fcntl

    with open(f"{target}.lock", "a") as lock:
        for _ in range(_WAIT_FOR_OTHERS * 10):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
                continue
            except OSError:
                pass
            break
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
    return process.run(argv, timeout=max(1, deadline - time.monotonic()), env=env)
