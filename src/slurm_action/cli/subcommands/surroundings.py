"""Those of doctor's checks that are not about Slurm: the login, and what a job finds on its node."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from ...engine.requires import TIME_LIMIT, unanswered
from ...model.world import World
from ...runner.ssh.keys import date
from ...runner.ssh.refusals import KEEP_BASH
from ...slurm.checks import Check
from ...util import dependencies, process
from ...util.errors import NoIndex

_ENDS_SOON = 3 * 86400
"""Long enough to hear of it before a weekend."""
_LOW_LOCKED_KIB = 1 << 20
SHOW_LOCKED_MEMORY = 'echo "locked memory: $(ulimit -l)"'
_ASK_FROM_THE_NODE = f"""
ask() {{
  if type curl; then
    curl --silent --head --max-time {TIME_LIMIT} "$2"
  elif type wget; then
    wget --quiet --spider --tries=1 --timeout={TIME_LIMIT} "$2" || [[ $? == [68] ]] # an error page counts
  else
    return 0
  fi && echo "server $1: yes" >&3 || echo "server $1: no" >&3
}} 3>&1 &>/dev/null
"""


def certificate(ends: float | None, now: float) -> Iterator[Check]:
    if ends is None:
        return
    if ends == math.inf:
        yield Check("certificate", "ok", "It has no end.")
    elif ends - now > _ENDS_SOON:
        yield Check("certificate", "ok", f"It ends on {date(ends)}.")
    else:
        fix = "See that it is renewed by then. Afterwards every run is rejected."
        yield Check("certificate", "warn", f"It ends on {date(ends)}.", fix)


def profile(world: World, is_needed: bool) -> Check:
    """`is_needed` is the option login-shell. A script or a step can ask for a login shell too."""
    reply = process.run(["bash", "-l", "-c", "echo bash is still here"], timeout=30, env=world.env)
    if "bash is still here" in reply.out:
        return Check("profile", "ok", "A bash login shell runs its command.")
    what = "does not finish in 30 s" if reply.code is None else "starts another shell, or exits"
    detail = f"The login profile {what}, so login-shell and bash -l would run nothing."
    return Check("profile", "fail" if is_needed else "warn", detail, KEEP_BASH)


def locked_memory(job_log: str, node: str) -> Iterator[Check]:
    """From a job that has run SHOW_LOCKED_MEMORY."""
    for limit in re.findall(r"locked memory: (\w{1,20})", job_log)[-1:]:
        if not limit.isdecimal():
            yield Check("memlock", "ok", f"A job on {node} can lock any amount of memory.")
        elif int(limit) >= _LOW_LOCKED_KIB:
            yield Check("memlock", "ok", f"A job on {node} can lock {int(limit):,} KiB of memory.")
        else:
            fix = (
                "That is too little for MPI over InfiniBand or RoCE. If you use those, ask the "
                "administrators to start slurmd with LimitMEMLOCK=infinity."
            )
            yield Check(
                "memlock", "warn", f"A job on {node} can lock only {int(limit):,} KiB of memory.", fix
            )


def servers_from_here(urls: Sequence[str]) -> Check:
    """As a run asks them, before it queues."""
    try:
        dependencies.need("requests")
    except NoIndex as error:
        return Check("requires", "warn", "Not checked, as the library requests is missing.", str(error))
    if down := unanswered(urls)[0]:
        fix = "Check the URLs, and this host's proxy and certificates. A run would not be queued."
        return Check("requires", "warn", f"This host gets no good answer from {'; '.join(down)}.", fix)
    return Check("requires", "ok", "This host gets an answer from every URL.")


def ask_servers(urls: Sequence[str]) -> str:
    """A job's text. Other users of the node can read its commands, so these hold no more than the host."""
    asks = [f"ask {number} {shlex.quote(server)} &" for number, server in enumerate(_servers(urls))]
    return "\n".join([_ASK_FROM_THE_NODE, *asks, "wait"])


def servers_from_the_node(urls: Sequence[str], job_log: str, node: str) -> Check:
    """From a job that has run `ask_servers`."""
    answers = dict(re.findall(r"server (\d+): (yes|no)", job_log))
    if not answers:
        return Check("network", "warn", f"Not checked: {node} has no curl or wget.", "Load one in setup.")
    if silent := [each for number, each in enumerate(_servers(urls)) if answers.get(str(number)) != "yes"]:
        fix = (
            "If this host reaches it, export the site's proxy in setup, or download on the runner: before "
            "enter, or in a step with env: {SLURM_ACTION_ALLOCATION: none}."
        )
        return Check("network", "warn", f"{node} cannot reach {', '.join(silent)}.", fix)
    return Check("network", "ok", f"{node} reaches every server in requires.")


def _servers(urls: Sequence[str]) -> list[str]:
    return list(
        dict.fromkeys(f"{url.scheme}://{url.netloc.rpartition('@')[2]}" for url in map(urlsplit, urls))
    )
