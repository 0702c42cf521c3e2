"""Runs on the login node as a program of its own, since importing the package takes ten times as long.

    listing.py FILE FOLDER...

It prints what the folders hold, as JSON in zlib in base64, on a line after a mark. Each name has
[mode, time, size] for a file, [mode] for a folder, [mode, target] for a link, or [] if it cannot be read.
A file that has changed since FILE was written also has TOUCHED, as `mv` and `tar` can keep its time and size.
"""

from __future__ import annotations

import base64
import json
import os
import stat
import sys
import time
import zlib
from typing import Any

MARK = "\nslurm-action-listing="
TOUCHED = None
Listing = dict[str, list[Any]]


def listing_of(top: str, since: float) -> Listing:
    found: Listing = {}
    folders, is_recent = [""], False
    while folders:
        folder = folders.pop()
        try:
            names = os.listdir(os.path.join(top, folder))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            if not folder:
                raise
            found[folder], names = [], []
        for name in (os.path.join(folder, each) for each in names):
            found[name] = entry = _entry(os.path.join(top, name), since)
            if len(entry) == 1 and stat.S_ISDIR(entry[0]):
                folders.append(name)
            elif len(entry) > 2 and entry[1] % 10**9 == 0:
                is_recent |= abs(time.time() - entry[1] / 1e9) < 2
    if is_recent:  # Lustre keeps whole seconds. The next step's write must not get the same time.
        time.sleep(1)
    return found


def _entry(path: str, since: float) -> list[Any]:
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return [found.st_mode, os.readlink(path)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # another step may be at work
        return []
    if not stat.S_ISREG(found.st_mode):
        return [found.st_mode]
    touched = [TOUCHED] if found.st_ctime > since else []
    return [found.st_mode, found.st_mtime_ns, found.st_size, *touched] if os.access(path, os.R_OK) else []


def read(printed: str) -> list[Listing]:
    return list(json.loads(zlib.decompress(base64.b64decode(printed.partition(MARK)[2].partition("\n")[0]))))


def main(file: str, *folders: str) -> None:
    try:
        since = os.path.getmtime(file) if os.path.exists(file) else time.time()
        text = json.dumps([listing_of(folder, since) for folder in folders])
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}.")
    print(MARK + base64.b64encode(zlib.compress(text.encode(), 1)).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
