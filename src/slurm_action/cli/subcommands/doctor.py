"""Checks what a run needs, and says how to fix what is missing."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...cluster_state.store import Store
from ...config import command
from ...containers import images
from ...containers import settings as containers
from ...jobdir import batch, job_dirs
from ...jobdir.folder import JobFolder
from ...jobdir.log import all_shown
from ...model import values
from ...model.plan import Plan, Work
from ...model.result import Result
from ...model.scheduler import Refusal
from ...model.task import Allocation, Attempt
from ...model.verdict import Verdict
from ...schedulers.slurm import refusals, replies
from ...schedulers.slurm.client import Slurm
from ...util import dependencies, files, process
from ...util.errors import Interrupted, Rejected
from ...util.text import one_line
from .. import session
from ..wiring import World
from . import lag

_OLDEST_SLURM = (20, 11)
_TIMEOUT = 15
_NOT_TRIED = "setup and preflight were not run; run -- true tries them."
_WAIT_FOR_IT = "Wait, ask the administrators, or choose another partition. A run would wait too."
_TINY_JOBS_TIME = ("--time=5", "--time-min=2")
"""Measuring takes up to three times the allowed lag. A partition with a lower limit still takes the job."""
_KEPT_FOR_THE_TINY_JOB = (
    "queue-timeout",
    "scheduler-timeout",
    "min-query-interval",
    "state-dir",
    "cluster",
    "job-dir",
)
_OF_A_CONTAINER = ("container", "container-mounts", "container-runtime", "setup", "login-shell")


class Check(NamedTuple):
    name: str
    status: str
    """ok, warn or fail."""
    detail: str
    fix: str = ""


def main(world: World, plan: Plan, submit: bool, as_json: bool) -> int:
    checks = [
        check._replace(detail=one_line(world.redactor.text(check.detail)))
        for check in (*_cluster(world, plan, submit), *_state(world.store(plan)))
    ]
    healthy = all(check.status != "fail" for check in checks)
    if as_json:
        text = json.dumps({"version": 1, "ok": healthy, "checks": [c._asdict() for c in checks]}, indent=2)
    else:
        text = "\n".join(map(_as_text, checks))
    world.console.result(text)
    return 0 if healthy else 1


def _as_text(check: Check) -> str:
    line = f"{check.status:5}{check.name:12}{check.detail}"
    return f"{line}\n{'':17}Fix: {check.fix}" if check.fix else line


def _cluster(world: World, plan: Plan, submit: bool) -> Iterator[Check]:
    notices: list[str] = []
    try:
        plan = world.plan_for_this_host(plan, notices.append)
    except Rejected as error:
        problem, _, fix = str(error).partition(". ")
        yield Check("slurm", "fail", f"{problem}.", fix)
        return
    if not plan.on_cluster:
        yield Check("slurm", "ok", "Jobs run on this machine, with no Slurm.")
    else:
        slurm = Slurm(world.env)
        yield _version(slurm)
        for notice in notices:
            problem, _, fix = notice.rpartition(". ")
            yield Check("account", "warn", f"{problem}.", fix)
        queue = slurm.ask("squeue", "-h", "--me", "-o", "%i", timeout=_TIMEOUT)
        if queue.code != 0:
            yield Check("controller", "fail", queue.message, "Check SLURM_CONF, or ask the administrators.")
            return
        yield Check("controller", "ok", "It answers.")
        yield _accounting(slurm)
        request = _request(world, plan, slurm)
        yield request
        if submit and request.fix == _WAIT_FOR_IT:
            yield Check(
                "folders", "warn", "Not checked, as no job can start now.", "Run doctor --submit later."
            )
            return
        submit = submit and request.status != "fail"
    if submit:
        yield from _tiny_job(world, plan)
    if plan.options.container:
        yield _container_job(world, plan) if submit else _container(world, plan)


def _version(slurm: Slurm) -> Check:
    reply = slurm.ask("sbatch", "--version", timeout=_TIMEOUT)
    found = re.search(r"slurm\S* (([0-9]+)\.([0-9]+)\S*)", reply.out)
    if not found:
        return Check(
            "slurm", "warn", f"Unknown version: {reply.message}", "Check that sbatch is Slurm's own."
        )
    if (int(found[2]), int(found[3])) < _OLDEST_SLURM:
        return Check("slurm", "fail", f"Version {found[1]} is too old.", "Use Slurm 20.11 or newer.")
    return Check("slurm", "ok", f"Version {found[1]}.")


def _accounting(slurm: Slurm) -> Check:
    reply = slurm.ask("sacct", "-n", "-X", "-S", "now-1minutes", "-o", "JobID", timeout=_TIMEOUT)
    if reply.code == 0:
        return Check("accounting", "ok", "sacct answers.")
    if replies.has_no_accounting(reply):
        return Check("accounting", "ok", "There is none, and none is needed.")
    return Check(
        "accounting", "warn", reply.message, "Tell the administrators. Jobs still get their verdicts."
    )


def _request(world: World, plan: Plan, slurm: Slurm) -> Check:
    with tempfile.TemporaryDirectory() as scratch:
        folder, attempt = JobFolder.at(scratch).task(), Attempt(1, Allocation(f"{plan.name}-{plan.id}"))
        batch.write(folder, plan._replace(written={}), attempt, world.env)
        reply = slurm.sbatch(
            batch.submission(folder, plan, attempt, plan.request.environment(world.env)), "--test-only"
        )
    # A closed partition explains most refusals, but not that of an invalid account, say.
    is_invalid = reply.code != 0 and "invalid" in reply.message.lower()
    closed = _closed_partitions(slurm, plan.request.value("partition", world.env))
    if closed and not is_invalid:
        return Check("request", "warn", f"No job starts now: {closed}.", _WAIT_FOR_IT)
    if reply.code != 0 and (
        refusals.kind_of(reply) is Refusal.TRANSIENT or refusals.lacks_nodes(reply.message)
    ):
        return Check("request", "warn", reply.message, _WAIT_FOR_IT)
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
    asked, most = (values.slurm_seconds(text) for text in (plan.request.value("time", world.env), limit))
    if asked and most and asked > most:
        status = "warn" if plan.request.value("qos", world.env) else "fail"  # a QOS can lift the limit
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


def _as_tiny(plan: Plan, work: Work, options: Sequence[str], time: Sequence[str]) -> Plan:
    """One attempt at `work`, with the plan's request and only these more of its options."""
    kept = {name: text for name, text in plan.written.items() if name in (*_KEPT_FOR_THE_TINY_JOB, *options)}
    return plan._replace(
        written={"queue-timeout": "10m", **kept, "retries": "0", "on-outage": "ignore"},
        work=work,
        request=plan.request._replace(arguments=[*plan.request.arguments, *time], emulated={}),
        script="",
        shards=(),
        array_step=0,
    )


def _tiny_job(world: World, plan: Plan) -> Iterator[Check]:
    """A folder of the same name on the node would prove nothing, so the job looks for a new file."""
    marker = Path(plan.workdir, f".slurm-action-{files.token()}")
    tiny = _as_tiny(
        plan, command.from_run(f"ls -a >/dev/null; test -e {marker.name}", "bash"), (), _TINY_JOBS_TIME
    )
    measurement = None
    try:
        marker.touch()
        folder, owner = job_dirs.create_for(tiny, world.env, world.console.warn)
        if plan.on_cluster:
            measurement = lag.Measurement(folder.path / f"lag-{files.token()}", Slurm.lag)
            measurement.start()
            tiny = tiny._replace(work=command.from_run(tiny.work.text + measurement.node_script, "bash"))
        result = session.drive(world, folder, owner, tiny, world.logs(folder, tiny, all_shown))
    except OSError as error:
        yield Check("folders", "fail", f"{marker.parent}: {error.strerror}.", "Make it writable.")
        return
    finally:
        if os.path.exists(marker):
            marker.unlink()
    if result["verdict"] is Verdict.CANCELLED:
        raise Interrupted
    folders = _folders(result, plan.workdir, folder)
    yield folders
    if measurement:
        log = files.peek(folder.task().attempt(len(result["attempts"])).log).decode(errors="replace")
        yield from _lag(measurement.finish(log), job_ran=folders.status == "ok")


def _container(world: World, plan: Plan) -> Check:
    """With no job, only this host can be seen. The nodes may have more, and setup may load it."""
    fix = "Run doctor --submit, which starts the image on a node after setup."
    path = images.read(plan.options.container, plan.submit_dir).path
    if path and not os.path.exists(path):
        return Check("container", "warn", f"This host has no {path}.", fix)
    runtimes = containers.runtimes(plan)
    for runtime in runtimes:
        if runtime == "apptainer":
            found = process.which("apptainer", world.env) or process.which("singularity", world.env)
        else:
            usage = Slurm(world.env).ask("srun", "--help", timeout=_TIMEOUT).out if plan.on_cluster else ""
            found = "pyxis" if "--container-image" in usage else ""
        if found:
            return Check("container", "ok", f"This host has {found}. doctor --submit starts the image.")
    return Check("container", "warn", f"This host has no {' or '.join(runtimes)}.", fix)


def _container_job(world: World, plan: Plan) -> Check:
    tiny = _as_tiny(
        plan, command.from_run(":", ""), _OF_A_CONTAINER, time=()
    )  # a pull may need the job's own time
    try:
        folder, owner = job_dirs.create_for(tiny, world.env, world.console.warn)
        result = session.drive(world, folder, owner, tiny, world.logs(folder, tiny, all_shown))
    except OSError as error:
        return Check("container", "fail", f"{error.filename}: {error.strerror}.", "Make it writable.")
    if result["verdict"] is Verdict.CANCELLED:
        raise Interrupted
    if result["verdict"] is Verdict.SUCCESS:
        return Check("container", "ok", f"The image starts on {result['attempts'][-1]['nodes'][0]}.")
    return Check("container", "fail", result["reason"], f"See the job's log in {folder.evidence}.")


def _folders(result: Result, workdir: str, folder: JobFolder) -> Check:
    # Only the measurement of the lag can use up the job's time, and it comes after the look at the folders.
    if result["verdict"] in (Verdict.SUCCESS, Verdict.TIMEOUT) and result["attempts"][-1]["nodes"]:
        node = result["attempts"][-1]["nodes"][0]
        detail = f"{node} sees the working directory and {folder.path.parent}. {_NOT_TRIED}"
        return Check("folders", "ok", detail)
    if result["verdict"] is Verdict.FAILURE:
        return Check("folders", "fail", f"The node has another {workdir}.", "Work on a shared filesystem.")
    return Check("folders", "fail", result["reason"], "Mend that, then run doctor --submit again.")


def _lag(finding: lag.Finding, job_ran: bool) -> Iterator[Check]:
    if finding.outcome == "fine":
        yield Check("lag", "ok", finding.detail)
    elif finding.outcome == "too long":
        fix = (
            "Logs may be cut, and a job that passed may be run again. Put job-dir on a filesystem that "
            "caches for less time, or ask the administrators about the mount's cache options."
        )
        yield Check("lag", "warn", finding.detail, fix)
    elif job_ran:
        yield Check("lag", "warn", finding.detail, "Run doctor --submit again.")


def _state(store: Store) -> Iterator[Check]:
    probe = store.folder(f".{files.token()}.tmp")
    if not store.write(probe, {}):
        fix = "Set state-dir to a writable folder."
        yield Check("state", "fail", f"{store.root} cannot be written.", fix)
        return
    store.remove(probe)
    yield Check("state", "ok", f"{store.root} can be written; the cluster's key is {store.cluster}.")
    if not dependencies.find("filelock"):
        yield Check("locks", "ok", "This Python has no filelock, so none is taken, and none is needed.")
        return
    with store.locked("quarantine") as problem:
        if problem:
            fix = "Check the mount's flock option, or leave it: no verdict rests on one."
            yield Check("locks", "warn", problem, fix)
        else:
            yield Check("locks", "ok", "They work on this host.")
