"""Redaction's time and memory, by the size of a log and the number of secrets.

scripts/benchmark redaction
"""

import multiprocessing
import random
import resource
import string
import tempfile
import time
from pathlib import Path

from slurm_action.evidence.keep import Collector
from slurm_action.util.redact import Redactor

COLOURED = '\x1b[32m[ 42%%]\x1b[0m Building \x1b[1msrc/kernels/flux_%05d.cu.o\x1b[0m with -DNAME=\\"x\\"\n'
LOGS = {
    "plain": lambda number: "[ 42] Building src/kernels/flux_%05d.cu.o\n" % number,  # noqa: UP031
    "coloured": lambda number: COLOURED % number,
    "A\\0 pairs": lambda number: "A\0" * 40,
}


def measure(path, secrets):
    """In a process of its own, so that the peak is this case's."""
    began, redactor = time.monotonic(), Redactor({})
    for secret in secrets:
        redactor.mask(secret)
    Collector(path.with_name("kept"), 60, redactor).keep("log", path)
    seconds, megabytes = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    kept = (path.with_name("kept") / "log").read_bytes()
    assert b"***" in kept
    assert not any(secret.encode() in kept for secret in secrets[:20])
    return seconds, megabytes


def main():
    rng, letters = random.Random(1), string.ascii_letters + string.digits
    every = ["".join(rng.choices(letters, k=(40, 12)[number % 2])) for number in range(2000)]
    for kind, line in LOGS.items():
        for count in (2, 2000):
            cells = []
            for mebibytes in (1.6, 16):
                with tempfile.TemporaryDirectory() as folder:
                    path, number = Path(folder, "log"), 0
                    with open(path, "wb") as log:
                        while log.tell() < mebibytes * 2**20 - 200:
                            number += 1
                            secret = "" if number % 1000 else f" {every[number // 1000 % count]} "
                            log.write((line(number) + secret).encode())
                    with multiprocessing.get_context("spawn").Pool(1) as pool:
                        seconds, megabytes = pool.apply(measure, (path, every[:count]))
                cells.append(f"{mebibytes:4} MiB: {seconds:5.2f} s, {megabytes:3} MB")
            print(f"{kind:10} {count:5,} secrets   " + "   ".join(cells), flush=True)


if __name__ == "__main__":
    main()
