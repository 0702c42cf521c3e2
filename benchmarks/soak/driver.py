"""One soak, from the cluster's start to the list of what was wrong."""

import contextlib
import math
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from .chaos import FAULTS, Chaos
from .lab import Lab
from .runs import KINDS, Run
from .witness import Witness

_ONLY_ON_NFS = {"export_goes_away"}
_SLOW = 400
_NOT_ON_NFS = {"memory", "accounting_stops", "state_hangs"}


@dataclass
class Settings:
    seed: int = 1
    runs: int = 500
    at_once: int = 40
    kinds: tuple = tuple(KINDS)
    faults: tuple = tuple(FAULTS)
    longest_gap: float = math.inf
    retries: int = 30
    nfs: bool = False
    first_wrong: bool = False

    def possible(self, names):
        return [name for name in names if name not in (_NOT_ON_NFS if self.nfs else _ONLY_ON_NFS)]


@dataclass
class Findings:
    wrong: list = field(default_factory=list)
    kinds: Counter = field(default_factory=Counter)
    verdicts: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)


def soak(folder, settings, edit_product=None, tell=print):
    """`tell` hears of the progress, and of each wrong run at once."""
    found = Findings()

    def add(problems):
        for problem in problems:
            found.wrong.append(problem)
            tell(problem)

    with contextlib.closing(Lab(folder, settings.nfs, edit_product)) as lab:
        chaos, witness, kinds = Chaos(lab, settings.seed), Witness(lab), settings.possible(settings.kinds)
        runs = [Run(lab, chaos, witness, number, kinds, settings.retries) for number in range(settings.runs)]
        found.faults = chaos.faults
        pool = ThreadPoolExecutor(settings.at_once)
        try:
            with chaos.raging(settings.possible(settings.faults), settings.longest_gap):
                waiting = {pool.submit(run.go) for run in runs}
                while waiting and not (found.wrong and settings.first_wrong):
                    done, waiting = wait(waiting, timeout=10 if settings.nfs else 3)
                    for run in (each.result() for each in done):
                        found.kinds[run.kind] += 1
                        found.verdicts += run.verdicts
                        if run.problems:
                            add([run.account])
                        elif run.seconds > _SLOW:
                            tell(f"This run was right, but took {run.seconds:.0f} s. {run.account}")
                        if found.kinds.total() % (10 if settings.nfs else 100) == 0:
                            tell(f"{found.kinds.total()} runs have ended, {len(found.wrong)} wrong")
                    if (
                        len(waiting) <= settings.at_once // 3
                    ):  # or every fault would land on the last few runs
                        chaos.calm_down()
                    add(witness.holding_nodes())
                    while chaos.problems:
                        add([chaos.problems.pop()])
        finally:
            lab.end_calls()
            pool.shutdown(cancel_futures=True)
        if not waiting:
            said = {run.name: run.said for run in runs}
            add(f"{each}{said[each.split()[1].partition('-')[0]]}" for each in witness.left_in_the_queue())
            late = [work for run in runs for work in run.works if os.path.exists(work.mark("late"))]
            add(f"{work.marks}: work began after its end" for work in late)
        if found.wrong and not settings.nfs:
            lab.keep_job_folders()
    return found
