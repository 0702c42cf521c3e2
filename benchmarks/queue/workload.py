"""A seeded day on a busy cluster. All times are minutes of that day.

Two partitions of two 16-CPU nodes each have their own stream of other users' jobs. Most jobs are small and
short, and a few take a whole node or run for hours. A job's owner overestimates its run time, and asks for
the next round limit above that. Work arrives at a steady share of what the partition can do, on top of a
backlog that is there when the day begins.

Changes begin at random times of the day, and each is pushed one to three times. Every push asks for the
same CI job.

LOAD and BACKLOG were set so that a plain sbatch of the CI job waits one to three hours at the median, and
the queue stays level. Nothing here was chosen by measuring an option of slurm-action. Keep it so.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

PARTITIONS = {"a": "n1,n2", "b": "n3,n4"}
PARTITION_CPUS = 32
LOAD = 0.85  # of a partition's CPU time, before the CI jobs
BACKLOG = 240  # this many minutes' jobs are submitted at the start
OVERTIME = 8 * 60  # jobs keep coming after the day, while its last changes wait

SIZES = {1: 25, 2: 20, 4: 25, 8: 20, 16: 10}  # CPUs, and the percentage of jobs
RUN_TIME = {"median": 30, "sigma": 1.0, "least": 3, "most": 240}
OVERESTIMATE = (1.5, 3)
LIMITS = (60, 120, 240, 480, 720)

CHANGES_A_DAY = 40
PUSHES = (1, 2, 3)
PUSH_GAP = {"median": 25, "sigma": 1.0, "least": 3, "most": 240}  # from a forgotten file to a review's fixes
CI_CPUS, CI_RUN_TIME, CI_LIMIT = 4, 10, 120


@dataclass(frozen=True)
class Job:
    at: float
    partition: str
    cpus: int
    run_time: float
    limit: int


def _lognormal(rng, median, sigma, least, most):
    return min(max(rng.lognormvariate(math.log(median), sigma), least), most)


def _stream(seed, partition, end):
    rng = random.Random(f"{seed} {partition}")
    due = -BACKLOG
    while due < end:
        (cpus,) = rng.choices(list(SIZES), list(SIZES.values()))
        run_time = _lognormal(rng, **RUN_TIME)
        estimate = run_time * rng.uniform(*OVERESTIMATE)
        # Each job comes at a random time in a slot as long as its work. With independent arrivals, a few
        # large jobs would decide whether a partition this small is idle or swamped all day.
        slot = cpus * run_time / (PARTITION_CPUS * LOAD)
        at = max(due + rng.uniform(0, slot), 0)
        yield Job(at, partition, cpus, run_time, min(limit for limit in LIMITS if limit >= estimate))
        due += slot


def other_jobs(seed, hours=24):
    """The other users' jobs, in the order of their submission."""
    jobs = [job for name in PARTITIONS for job in _stream(seed, name, hours * 60 + OVERTIME)]
    return sorted(jobs, key=lambda job: job.at)


def changes(seed, hours=24):
    """The times of each change's pushes. Those that would come after the day's end are left out."""
    rng = random.Random(f"{seed} changes")
    found = []
    for _ in range(math.ceil(CHANGES_A_DAY * hours / 24)):
        pushes = [rng.uniform(0, hours * 60)]
        for _ in range(rng.choice(PUSHES) - 1):
            pushes.append(pushes[-1] + _lognormal(rng, **PUSH_GAP))
        found.append([at for at in pushes if at <= hours * 60])
    return sorted(found)
