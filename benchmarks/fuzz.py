"""Fuzzes each of the project's parsers, and prints one input for each kind of failure.

scripts/benchmark fuzz [SECONDS_EACH] [SEED]
"""

import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.support import fuzz

seconds, seed = map(int, [*sys.argv[1:], *["180", "1"][len(sys.argv) - 1 :]])
failures = {}
for target, good in fuzz.TARGETS.items():
    rng, deadline, runs, slowest = random.Random(seed), time.monotonic() + seconds, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        while (start := time.monotonic()) < deadline:
            data = fuzz.mutated(good, rng)
            try:
                target(data, Path(scratch))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                key = (
                    f"{target.__name__}: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
                )
                failures[key] = min(failures.get(key, data), data, key=len)
            runs, slowest = runs + 1, max(slowest, time.monotonic() - start)
    print(f"{target.__name__:15}{runs:10,} inputs, the slowest {slowest:.2f} s", flush=True)
for key, data in failures.items():
    print(key, data[:400])
sys.exit(bool(failures))
