"""Fuzzes each of the project's parsers, and prints one input for each kind of failure.

scripts/benchmark fuzz [SECONDS_EACH] [SEED] [TARGET...]
"""

import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.support import fuzz

MOST_SECONDS = 2
"""For one input. Only the processor's time counts, so a busy machine causes no failure."""


class TooSlow(Exception):
    """Not a TimeoutError, which the parsers would catch as an OSError."""


def give_up(*_):
    raise TooSlow


numbers, names = sys.argv[1:3], sys.argv[3:] or list(fuzz.ALL)
seconds, seed = map(int, [*numbers, *["180", "1"][len(numbers) :]])
if unknown := [name for name in names if name not in fuzz.ALL]:
    sys.exit(f"There is no target {unknown[0]}. Choose from: {', '.join(fuzz.ALL)}.")
signal.signal(signal.SIGPROF, give_up)
failures = {}
for name in names:
    target = fuzz.ALL[name]
    rng, deadline, runs, slowest = random.Random(seed), time.monotonic() + seconds, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        while time.monotonic() < deadline:
            data, start = fuzz.input_for(target, rng), time.process_time()
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            try:
                target(data, Path(scratch))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [each for each in frames if "/slurm_action/" in each.filename]
                place = (ours or frames)[-1]
                key = f"{name}: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
                failures[key] = min(failures.get(key, data), data, key=len)
            signal.setitimer(signal.ITIMER_PROF, 0)
            runs, slowest = runs + 1, max(slowest, time.process_time() - start)
    print(f"{name:20}{runs:10,} inputs, the slowest {slowest:.2f} s", flush=True)
for key, data in failures.items():
    print(key, fuzz.in_brief(data))
sys.exit(bool(failures))
