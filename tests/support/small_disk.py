"""A small tmpfs that a test can fill up."""

import contextlib
import os
import subprocess

DISK_SIZE = 100 << 20


@contextlib.contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextlib.contextmanager
def away(folder):
    """An outage: the folder looks empty, and is on another device, as a mount point is with its mount gone."""
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, blocks_left=0):
    with open(disk / "filler", "wb") as filler:
        size = 0
        while (room := os.statvfs(disk)).f_bavail > blocks_left:
            more = (room.f_bavail - blocks_left) * room.f_frsize
            with contextlib.suppress(OSError):  # the job or its runner has just taken a block
                os.posix_fallocate(filler.fileno(), size, more)
                size += more
