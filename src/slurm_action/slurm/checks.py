"""Asks Slurm whether a request can work: before each run, and at length for `doctor`."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..model import values
from ..model.plan import Request
from ..model.scheduler import Refusal, Submission
from ..util.errors import Rejected
from . import refusals, replies, request
from .client import Slurm

_OLDEST_SLURM = (20, 11)
_TIMEOUT = 15
WAIT_FOR_IT = "Wait, ask the administrators, or choose another partition. A run would wait too."
_NO_SHELLS = ("nologin", "false", "true")
_FATAL_FROM = (26, 5)
"""This release cancels the job with no word, as if its node had failed. 24.11 still runs it."""


class Check(NamedTuple):
    name: str
    status: str
    """ok, warn or fail."""
    detail: str
    fix: str = ""


def version(slurm: Slurm) -> Check:
    reply = slurm.ask("sbatch", "--version", timeout=_TIMEOUT)
    name, release = replies.release(reply)
    if not release:
        return Check(
            "slurm", "warn", f"Unknown version: {reply.message}", "Check that sbatch is Slurm's own."
        )
    if release < _OLDEST_SLURM:
        return Check("slurm", "fail", f"Version {name} is too old.", "Use Slurm 20.11 or newer.")
    return Check("slurm", "ok", f"Version {name}.")


def controller(slurm: Slurm) -> Check:
    queue = slurm.ask("squeue", "-h", "--me", "-o", "%i", timeout=_TIMEOUT)
    if queue.code != 0:
        return Check("controller", "fail", queue.message, "Check SLURM_CONF, or ask the administrators.")
    return Check("controller", "ok", "It answers.")


def has_pyxis(slurm: Slurm) -> bool:
    return "--container-image" in slurm.ask("srun", "--help", timeout=_TIMEOUT).out


def accounting(slurm: Slurm) -> Check:
    reply = slurm.ask("sacct", "-n", "-X", "-S", "now-1minutes", "-o", "JobID", timeout=_TIMEOUT)
    if reply.code == 0:
        return Check("accounting", "ok", "sacct answers.")
    if replies.has_no_accounting(reply):
        return Check("accounting", "ok", "There is none, and none is needed.")
    return Check(
        "accounting", "warn", reply.message, "Tell the administrators. Jobs still get their verdicts."
    )


def trial(slurm: Slurm, submission: Submission, asked_for: Request) -> Check:
    reply = slurm.trial(submission)
    if refusals.refuses_trials(reply):
        return Check("request", "warn", f"Not checked: {reply.message}", "doctor --submit tries a real job.")
    time, partition, qos = (
        request.value(asked_for, name, submission.env) for name in ("time", "partition", "qos")
    )
    # A closed partition explains most refusals, but not that of an invalid account, say.
    is_invalid = reply.code != 0 and "invalid" in reply.message.lower()
    closed = _closed_partitions(slurm, partition)
    if closed and not is_invalid:
        return Check("request", "warn", f"No job starts now: {closed}.", WAIT_FOR_IT)
    if reply.code != 0 and (
        refusals.kind_of(reply) is Refusal.TRANSIENT or refusals.lacks_nodes(reply.message)
    ):
        return Check("request", "warn", reply.message, WAIT_FOR_IT)
    if reply.code != 0:
        partitions = ", ".join(slurm.ask("sinfo", "-h", "-o", "%R", timeout=_TIMEOUT).out.split())
        return Check(
            "request", "fail", reply.message, f"Correct the Slurm options. Partitions: {partitions}."
        )
    # sbatch takes a time above the partition's limit, and the job then waits for ever.
    placed = re.search(r"in partition (\S+)", reply.message)
    if not placed:
        return Check("request", "ok", reply.message)
    limit = slurm.ask("sinfo", "-h", "-p", placed[1], "-o", "%l", timeout=_TIMEOUT).out.strip()
    asked, most = (values.slurm_seconds(text) for text in (time, limit))
    if asked and most and asked > most:
        status = "warn" if qos else "fail"  # a QOS can lift the limit
        detail = f"The time is above the limit of partition {placed[1]}, which is {limit}."
        return Check("request", status, detail, "Lower time, or choose another partition.")
    return Check("request", "ok", reply.message)


def _closed_partitions(slurm: Slurm, asked: str) -> str:
    """Empty if any of the job's partitions is up. sbatch takes a job for one that is down, with no word."""
    listing = slurm.ask("sinfo", "-a", "-h", "-o", "%P|%a", timeout=_TIMEOUT).out
    states = {
        name: state
        for name, is_default, state in re.findall(r"(?m)^([^\s|*]+)(\*?)\|(\w+)", listing)
        if (name in asked.split(",") if asked else is_default)
    }
    if "up" in states.values():
        return ""
    words = {"drain": "drained", "inact": "inactive"}
    return ", ".join(f"partition {name} is {words.get(state, state)}" for name, state in states.items())


def login_shell(asked: Request, env: Mapping[str, str], notice: Callable[[str], None]) -> None:
    """For a request that makes Slurm log in on the node, from an account that cannot log in."""
    option = option_that_logs_in(asked, env)
    shell = _own_shell() if option else ""
    if os.path.basename(shell) not in _NO_SHELLS:
        return
    cause = f"This {option} makes Slurm log in on the node, and the account's shell is {shell}"
    fix = f"Remove {option}, or give the account a login shell."
    if replies.release(Slurm(env).ask("sbatch", "--version", timeout=_TIMEOUT))[1] >= _FATAL_FROM:
        raise Rejected(f"{cause}, so Slurm would cancel the job. {fix}")
    notice(f"{cause}. The job gets no login environment, and Slurm releases after 24.11 may cancel it. {fix}")


def option_that_logs_in(asked: Request, env: Mapping[str, str]) -> str:
    """Any --export but a bare ALL or NIL does, even ALL,NAME=value. Its value is left out, as a secret."""
    if request.value(asked, "export", env).upper() not in ("", "ALL", "NIL"):
        return "--export"
    names = {word.partition("=")[0] for word in (*asked.header, *asked.arguments)}
    return "--get-user-env" if "--get-user-env" in names or "SBATCH_GET_USER_ENV" in env else ""


def _own_shell() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        return ""
