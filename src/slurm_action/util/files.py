"""Small files on a shared filesystem, where a read can fail for a moment and a writer can die."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO


def token() -> str:
    return os.urandom(6).hex()


def peek(
    path: Path, offset: int = 0, limit: int = 1 << 20, on_error: Callable[[OSError], None] | None = None
) -> bytes:
    """What can be read of a file right now, which is nothing if it is hidden or stale.

    NFS promises fresh data only to a fresh open, and forgets a miss when the folder is listed.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.pread(descriptor, limit, offset)
        finally:
            os.close(descriptor)
    except OSError as error:
        if on_error:
            on_error(error)
        names_in(path.parent)
        return b""


def device_of(path: Path) -> int | None:
    """The filesystem that holds a path, or would hold it. None if that cannot be told."""
    for place in (path, *path.parents):
        try:
            return place.stat().st_dev
        except FileNotFoundError:
            continue
        except OSError:
            break
    return None


def is_removed(path: Path, device: int | None) -> bool:
    """Only the filesystem that held a file can say so: not an error, and not an empty mount point."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError) and device is not None and device_of(path) == device
    return False


def read_at_most(path: str, limit: int) -> bytes | None:
    """A user's file, or None if it is larger than the limit."""
    with open(path, "rb") as file:
        content = file.read(limit + 1)
    return content if len(content) <= limit else None


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def under(folder: Path) -> list[Path]:
    """Every file in a tree, in order."""
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def open_regular(path: str | Path) -> BinaryIO:
    """Opens for reading. Raises OSError for a symlink, a folder or a FIFO, and never blocks."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file")
    return os.fdopen(descriptor, "rb")


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader sees the old content or the new, never a part."""
    temporary = path.with_name(f".{token()}.tmp")
    try:
        with open(temporary, "xb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def link(path: Path, target: str) -> None:
    """Makes a symbolic link, or changes one so that it is never missing."""
    try:
        path.symlink_to(target)
    except FileExistsError:
        temporary = path.with_name(f".{token()}.tmp")
        temporary.symlink_to(target)
        temporary.replace(path)


def overwrite(path: Path, content: bytes) -> None:
    """Writes a fixed-width value in place: cheaper than a rename, and never stale for NFS."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, content)
    finally:
        os.close(descriptor)


def create(path: Path, content: bytes) -> bool:
    """True for the one process, on any host, that makes this file. It needs no working locks."""
    try:
        file = open(path, "xb")  # noqa: SIM115
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:  # A full disk leaves an empty file, which would pass for another process's.
        with contextlib.suppress(OSError):
            path.unlink()
        raise
    return True


def own_folder_name(parent: Path) -> Path:
    return parent / f"slurm-action-{os.getuid()}"


def own_folder_in(parent: Path) -> Path:
    """This user's folder in a place such as /tmp. Another user could have made it, to forge its files."""
    folder = own_folder_name(parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(folder)
    return folder


def user_folder(kind: str, env: Mapping[str, str]) -> Path:
    """This program's XDG folder, where `kind` is STATE or CACHE."""
    base = env.get(f"XDG_{kind}_HOME", "")
    if not os.path.isabs(base):
        home = env.get("HOME") or os.path.expanduser("~")
        base = os.path.join(home, ".local/state" if kind == "STATE" else ".cache")
    return Path(base, "slurm-action")


def state_dir(option: str, env: Mapping[str, str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(option))) if option else user_folder("STATE", env)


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
    temporary = path.with_name(f".{token()}.tmp")  # so that nobody finds it closed, even for a moment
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


def try_to_lock(lock: int) -> bool:
    """False while another process holds the lock."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
