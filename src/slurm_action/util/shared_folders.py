"""Where state-dir is, and how its folders are named and made so that a Unix group can share them."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from . import files


def state_dir(option: str, env: Mapping[str, str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(option))) if option else files.user_folder("STATE", env)


def safe_name(text: str) -> str:
    """One component of a path, and a different one for each text."""
    escaped = re.sub(rb"[^\w-]", lambda match: b"%%%02x" % match[0][0], os.fsencode(text))
    return escaped.decode()[:200]


def make_shared_folder(path: Path) -> None:
    """Makes a folder that a group may write to if it may write to its parent, whatever the umask."""
    if path.is_dir():
        return
    make_shared_folder(path.parent)
    parent = path.parent.stat()
    like_tmp = parent.st_mode & stat.S_ISVTX and parent.st_mode & stat.S_IWOTH
    if like_tmp or not parent.st_mode & stat.S_IWGRP:
        path.mkdir(mode=0o755, exist_ok=True)
        return
    temporary = path.with_name(f".{files.token()}.tmp")  # so that nobody finds it closed, even for a moment
    temporary.mkdir()
    with contextlib.suppress(OSError):
        os.chown(temporary, -1, parent.st_gid)
    temporary.chmod(parent.st_mode & 0o777 | stat.S_ISGID)
    try:
        if not path.is_dir():
            temporary.rename(path)
    except OSError:
        if not path.is_dir():
            raise
    finally:
        with contextlib.suppress(OSError):
            temporary.rmdir()


def file_mode(folder: Path) -> int:
    return folder.stat().st_mode & 0o664
