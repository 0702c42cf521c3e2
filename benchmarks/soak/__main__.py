"""The soak. Its seed fixes the runs and the order of the faults, not where each lands."""

import argparse
import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.support.cluster import SANDBOX
from tests.support.step import ROOT

from .chaos import FAULTS
from .driver import Settings, soak
from .kinds import KINDS
from .reversals import REVERSALS

tell = partial(print, flush=True)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for flag in ("--seed", "--runs", "--at-once"):
        add(flag, type=int)
    add("--kinds", nargs="+", choices=KINDS, metavar="KIND", help=f"only these runs: {', '.join(KINDS)}")
    add("--faults", nargs="*", choices=FAULTS, metavar="FAULT", help=f"only these: {', '.join(FAULTS)}")
    add("--longest-gap", type=float, metavar="SECONDS", help="between two faults of a group")
    add("--first-wrong", action="store_true", help="stop at the first wrong run")
    add("--nfs", action="store_true", help="run in scripts/sandbox --nfs, with the export going away")
    add("--keep", type=Path, help="a new folder for all files, which stays even if no run is wrong")
    add("--without", nargs="+", choices=REVERSALS, help="take out each fix in turn, and expect a wrong run")
    parser.set_defaults(**dataclasses.asdict(Settings()))
    return parser.parse_args()


def new_folder_for_wrong_runs():
    """It is in the checkout, since /tmp does not outlast scripts/with-slurm or the NFS guest."""
    return Path(tempfile.mkdtemp(prefix="soak-", dir=ROOT))


def in_the_nfs_guest():
    out = new_folder_for_wrong_runs()
    argv = [SANDBOX, "--nfs", sys.executable, "-m", __package__, *sys.argv[1:]]
    code = subprocess.call(argv, env={**os.environ, "SANDBOX_OUT": str(out)})
    if any(out.iterdir()):
        tell(f"The files of each wrong run are in {out}.")
    else:
        out.rmdir()
    return code


def run(settings, keep, edit_product=None):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        if keep:
            keep.mkdir(parents=True)
        folder = (keep or Path(scratch)).resolve()
        wrong = folder / "wrong"
        if "SANDBOX_OUT" in os.environ and not edit_product:  # an interrupted guest copies nothing
            wrong.symlink_to(os.environ["SANDBOX_OUT"])
        try:
            found = soak(folder, settings, edit_product, tell)
        finally:
            if wrong.exists() and not (wrong.is_symlink() or edit_product):
                subprocess.run(["cp", "-rT", wrong, out := new_folder_for_wrong_runs()], check=False)
                tell(f"The files of each wrong run are in {out}.")
    tell(", ".join(f"{count} {name}" for name, count in found.events.most_common()))
    for title, counts in (("runs", found.kinds), ("attempts", found.verdicts), ("faults", found.faults)):
        tell(f"{counts.total()} {title}: {', '.join(f'{n} {name}' for name, n in counts.most_common())}")
    tell(f"seed {settings.seed}: {time.monotonic() - began:.0f} s, {len(found.wrong)} wrong")
    return found.wrong


def is_found(name, settings, keep):
    reversal = REVERSALS[name]
    narrow = {"kinds": reversal.kinds, "faults": reversal.faults, "longest_gap": 2, "first_wrong": True}
    settings = dataclasses.replace(settings, runs=40, at_once=6, **narrow)
    wrong = run(settings, keep and keep / name, reversal.apply)
    tell(f"without {name}: {wrong[0].splitlines()[0] if wrong else 'NOTHING WAS FOUND'}\n")
    return bool(wrong)


def main():
    asked = arguments()
    if asked.nfs and "SANDBOX_SHARED" not in os.environ:
        return in_the_nfs_guest()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the mounts are removed
    settings = Settings(**{each.name: getattr(asked, each.name) for each in dataclasses.fields(Settings)})
    if asked.without:
        return [is_found(name, settings, asked.keep) for name in asked.without].count(False)
    return bool(run(settings, asked.keep))


sys.exit(main())
