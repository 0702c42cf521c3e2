"""Reads the file that `split` names, and puts each shard's share of it into the plan."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable, Sequence

from ..model import shares
from ..model.plan import Plan
from ..model.timings import Timing, seconds_of
from ..model.world import World
from ..util import files
from ..util.errors import Rejected

_LARGEST_FILE = 32 << 20


def with_shares(plan: Plan, runs: Iterable[Sequence[Timing]], world: World) -> Plan:
    """On the host that submits. The plan is saved once, so a retry or a later runner finds the same."""
    lines = _read(os.path.join(plan.submit_dir, os.path.expanduser(plan.options.split)))
    seconds, say = seconds_of(lines, runs, world.redactor.text), world.console.say
    divided = shares.divide(lines, seconds, len(plan.shards))
    what = f"The {len(lines):,} lines of {plan.options.split} are split"
    if seconds:
        say(f"{what} by earlier runs' times, which are known for {sum(line in seconds for line in lines):,}.")
    elif plan.options.junit:
        say(f"{what} by count, since no earlier run's report has a time for any of them.")
    else:
        say(f"{what} by count. To balance them by their times, name the tests' reports in junit.")
    return plan._replace(shares={shard: share for shard, share in zip(plan.shards, divided) if share})


def _read(path: str) -> list[str]:
    try:
        content = files.read_at_most(path, _LARGEST_FILE)
    except OSError as error:
        raise Rejected(
            f"Cannot read {path}, which split names: {error.strerror}. Write it in an earlier step."
        ) from None
    if content is None:
        raise Rejected(
            f"{path} is over {_LARGEST_FILE >> 20} MiB. For split, list files in place of single tests."
        )
    if b"\0" in content:
        raise Rejected(f"{path} is not plain text. For split, save it as UTF-8, with one test on each line.")
    lines = [os.fsdecode(line) for line in content.removeprefix(codecs.BOM_UTF8).splitlines() if line.strip()]
    if not lines:
        raise Rejected(f"{path} lists no test, so split would run nothing. Check the step that writes it.")
    return lines
