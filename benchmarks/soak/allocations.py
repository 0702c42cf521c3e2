"""The beginning and the end of a run's allocation, called as action.yml calls the product."""

import contextlib
import time

from . import checks
from .work import PASSES


def _as_inputs(run, command, **inputs):
    inputs = {"command": command, "upload": "never", **inputs}
    named = {f"_SLURM_ACTION_INPUT_{name.upper()}": value for name, value in inputs.items()}
    return {"GITHUB_ACTION_PATH": run.lab.product, **named}


@contextlib.contextmanager
def held(run, command, **options):
    """Gives the calls of `enter` or `allocate`, or None if the cluster has used up its retries."""
    folder, since = run.lab.disk / run.name, time.time()
    inputs = _as_inputs(run, command, **{**run.settings, **run.request, **options})
    calls = run.call(["action"], folder, {}, inputs)
    if calls[-1].verdict != PASSES[:2]:
        with run.lab.sound_disk():
            attempts = run.attempts_in(folder)
        ended = checks.Ended(run, run.work(PASSES), calls, attempts, {}, since, time.time())
        run.problems += checks.of_an_allocation_that_never_began(ended)
        yield None
        return
    run.env["SLURM_ACTION_ALLOCATION"] = folder
    yield calls
    run.insist("action", env=_as_inputs(run, "release"))
