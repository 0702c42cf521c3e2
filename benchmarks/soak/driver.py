"""One soak, from the cluster's start to the list of what was wrong."""

import contextlib
import math
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from . import checks
from .chaos import FAULTS, Chaos
from .kinds import KINDS
from .lab import Lab
from .runs import Run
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
    events: Counter = field(default_factory=Counter)


def soak(folder, settings, edit_product=None, tell=print):
    """`tell` hears of the progress, and of each wrong run at once."""
    found = Findings()

    def add(problems):
        for problem in problems:
            found.wrong.append(problem)
            tell(problem)

    with contextlib.closing(Lab(folder, settings.nfs, edit_product)) as lab:
        chaos, witness = Chaos(lab, settings.seed), Witness(lab)
        weights = {kind: KINDS[kind][1] for kind in settings.possible(settings.kinds)}
        runs = [Run(lab, chaos, witness, number, weights) for number in range(settings.runs)]
        pool = ThreadPoolExecutor(settings.at_once)
        try:
            with chaos.raging(settings.possible(settings.faults), settings.longest_gap):
                waiting = {pool.submit(run.go, KINDS[run.kind][0]) for run in runs}
                while waiting and not (found.wrong and settings.first_wrong):
                    done, waiting = wait(waiting, timeout=10 if settings.nfs else 3)
                    for run in (each.result() for each in done):
                        found.kinds[run.kind] += 1
                        found.verdicts += run.verdicts
                        found.events += run.events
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
                    with lab.sound_disk() if settings.nfs else contextlib.nullcontext():
                        add(witness.healthy_nodes_in_quarantine())
                    while chaos.problems:
                        add([chaos.problems.pop()])
        finally:
            lab.end_calls()
            pool.shutdown(cancel_futures=True)
        found.faults = lab.ledger.counts()
        if not waiting:
            add(_of_what_is_left(lab, witness, {run.name: run for run in runs}))
        if found.wrong:
            lab.copy([lab.cluster.folder / "log"], folder / "wrong")
    return found


def _of_what_is_left(lab, witness, runs):
    for job_name in witness.left_in_the_queue():
        runs[job_name.partition("-")[0]].problems.append(left := f"job {job_name} was left in the queue")
        yield left
    for run in runs.values():
        for work in run.works:
            if os.path.exists(work.mark("late")):
                run.problems.append(late := f"{work.marks}: work began after its end")
                yield late
        if run.problems or run.name in witness.held_nodes:
            run.keep()
    yield from checks.of_secrets(lab.state_files.rglob("*"))
