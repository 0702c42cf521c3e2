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


def fill(disk, blocks_left=0):
    room = os.statvfs(disk)
    with open(disk / "filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, (room.f_bavail - blocks_left) * room.f_frsize)
