"""Checks what a run needs, and says how to fix what is missing."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ...cluster_state.store import Store
from ...cluster_state.sweep import lock
from ...config import command, images
from ...jobdir.folder import JobFolder
from ...jobdir.log import all_shown
from ...jobdir.owner import Owner
from ...model.options import SPECS, Group
from ...model.plan import Plan, Work
from ...model.result import Result
from ...model.task import Attempt
from ...model.verdict import Verdict
from ...placement import container
from ...slurm import checks
from ...slurm.checks import Check
from ...slurm.client import Slurm
from ...util import dependencies, files, process
from ...util.errors import Interrupted, Rejected
from ...util.text import one_line
from .. import session
from ..wiring import Wiring
from . import lag, surroundings

_NOT_TRIED = "That job ran no setup or preflight; run -- true tries them."
_TINY_JOBS_TIME = ("--time=5", "--time-min=2")
"""Measuring takes up to three times the allowed lag. A partition with a lower limit still takes the job."""
_OF_SETUP = ("setup", "login-shell")
_OF_A_CONTAINER = ("container", "container-mounts", "container-runtime", *_OF_SETUP)


def main(world: Wiring, plan: Plan, submit: bool, as_json: bool, certificate_ends: float | None) -> int:
    found = [
        *surroundings.certificate(certificate_ends, world.clock.time()),
        *([surroundings.servers_from_here(plan.options.requires)] if plan.options.requires else []),
        *_each_profile(world, plan, submit),
        surroundings.profile(world, any(each.options.login_shell for each in plan.racers)),
        *_state(world.store(plan)),
    ]
    found = [check._replace(detail=one_line(world.redactor.text(check.detail))) for check in found]
    healthy = all(check.status != "fail" for check in found)
    if as_json:
        text = json.dumps({"version": 1, "ok": healthy, "checks": [c._asdict() for c in found]}, indent=2)
    else:
        text = "\n".join(map(_as_text, found))
    world.console.result(text)
    return 0 if healthy else 1


def _as_text(check: Check) -> str:
    line = f"{check.status:5}{check.name:12}{check.detail}"
    return f"{line}\n{'':17}Fix: {check.fix}" if check.fix else line


def _each_profile(world: Wiring, plan: Plan, submit: bool) -> Iterator[Check]:
    """Each is checked by itself, with a job that keeps no place."""
    for racer in plan.racers:
        label = f"Profile {racer.profile}: " * bool(plan.rivals)
        for check in _cluster(world, racer._replace(place_key="", lane=0), submit):
            yield check._replace(detail=label + check.detail)


def _cluster(world: Wiring, plan: Plan, submit: bool) -> Iterator[Check]:
    notices: list[str] = []
    try:
        plan = world.plan_for_this_host(plan, notices.append)
    except Rejected as error:
        problem, _, fix = str(error).partition(". ")
        yield Check("slurm", "fail", f"{problem}.", fix)
        return
    scheduler = world.site(plan).scheduler
    slurm = scheduler if isinstance(scheduler, Slurm) else None
    if not slurm:
        yield Check("slurm", "ok", "Jobs run on this machine, with no Slurm.")
    else:
        yield checks.version(slurm)
        for notice in notices:
            problem, _, fix = notice.rpartition(". ")
            yield Check("account", "warn", f"{problem}.", fix)
        yield (controller := checks.controller(slurm))
        if controller.status == "fail":
            return
        yield checks.accounting(slurm)
        yield (request := _request(world, plan, slurm))
        if submit and request.fix == checks.WAIT_FOR_IT:
            yield Check(
                "folders", "warn", "Not checked, as no job can start now.", "Run doctor --submit later."
            )
            return
        submit = submit and request.status != "fail"
    if submit:
        yield from (found := list(_tiny_job(world, plan, scheduler.lag)))
        if plan.options.requires and found[0].status == "ok":  # or it would wait in vain too
            yield _network_job(world, plan)
    if plan.options.container:
        yield _container_job(world, plan) if submit else _container(world, plan, slurm)


def _request(world: Wiring, plan: Plan, slurm: Slurm) -> Check:
    with tempfile.TemporaryDirectory() as scratch:
        folder, attempt = JobFolder.at(scratch), Attempt(1, f"{plan.name}-{plan.id}")
        placement = world.placement(plan._replace(written={}), folder, Owner(folder.path))
        placement.write_scripts(folder.task(), attempt, restarts=0)
        return checks.trial(slurm, placement.submission(folder.task(), attempt), plan.request)


def _as_tiny(plan: Plan, work: Work, options: Sequence[str], time: Sequence[str]) -> Plan:
    """One attempt at `work`, with the plan's request and only these more of its options."""
    kept = {
        name: text
        for name, text in plan.written.items()
        if SPECS[name].group in (Group.WAITING, Group.SETTINGS) or name in options
    }
    return plan._replace(
        written={"queue-timeout": "10m", **kept, "retries": "0", "on-outage": "ignore"},
        work=work,
        request=plan.request._replace(arguments=[*plan.request.arguments, *time], emulated={}),
        script="",
        shards=(),
        array_step=0,
    )


def _tiny_job(world: Wiring, plan: Plan, allowed_lag: float) -> Iterator[Check]:
    """A folder of the same name on the node would prove nothing, so the job looks for a new file."""
    marker = Path(plan.workdir, f".slurm-action-{files.token()}")
    text = f"{surroundings.SHOW_LOCKED_MEMORY}; ls -a >/dev/null; test -e {marker.name}"
    tiny = _as_tiny(plan, command.from_run(text, "bash"), (), _TINY_JOBS_TIME)
    measurement = None
    try:
        marker.touch()
        run = session.new_job(world, tiny).run
        folder = run.folder
        if allowed_lag:
            measurement = lag.Measurement(folder.path / f"lag-{files.token()}", allowed_lag)
            measurement.start()
            tiny = tiny._replace(work=command.from_run(tiny.work.text + measurement.node_script, "bash"))
        result = world.runner(tiny, folder, run.owner).drive(run.logs(all_shown))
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
    log = _log_of(folder, result)
    if measurement:
        yield from _lag(measurement.finish(log), job_ran=folders.status == "ok")
    if folders.status == "ok":
        yield from surroundings.locked_memory(log, _node_of(result))


def _log_of(folder: JobFolder, result: Result) -> str:
    return files.peek(folder.task().attempt(len(result["attempts"])).log).decode(errors="replace")


def _node_of(result: Result) -> str:
    return result["attempts"][-1]["nodes"][0]


def _container(world: Wiring, plan: Plan, slurm: Slurm | None) -> Check:
    """With no job, only this host can be seen. The nodes may have more, and setup may load it."""
    fix = "Run doctor --submit, which starts the image on a node after setup."
    path = images.read(plan.options.container, plan.submit_dir).path
    if path and not os.path.exists(path):
        return Check("container", "warn", f"This host has no {path}.", fix)
    runtimes = container.runtimes(plan)
    for runtime in runtimes:
        if runtime == "apptainer":
            found = process.which("apptainer", world.env) or process.which("singularity", world.env)
        else:
            found = "pyxis" if slurm and checks.has_pyxis(slurm) else ""
        if found:
            return Check("container", "ok", f"This host has {found}. doctor --submit starts the image.")
    return Check("container", "warn", f"This host has no {' or '.join(runtimes)}.", fix)


def _container_job(world: Wiring, plan: Plan) -> Check:
    tiny = _as_tiny(plan, command.from_run(":", ""), _OF_A_CONTAINER, time=())  # a pull may take its time
    return _by_a_job(
        "container", world, tiny, lambda log, node: Check("container", "ok", f"The image starts on {node}.")
    )


def _network_job(world: Wiring, plan: Plan) -> Check:
    """It runs setup, where a site's proxy is often set."""
    urls = plan.options.requires
    tiny = _as_tiny(
        plan, command.from_run(surroundings.ask_servers(urls), "bash"), _OF_SETUP, _TINY_JOBS_TIME
    )
    return _by_a_job("network", world, tiny, partial(surroundings.servers_from_the_node, urls))


def _by_a_job(name: str, world: Wiring, tiny: Plan, if_it_passes: Callable[[str, str], Check]) -> Check:
    """`if_it_passes` gets the job's log and its first node."""
    try:
        runner = session.new_job(world, tiny)
        result = runner.drive(runner.run.logs(all_shown))
    except OSError as error:
        return Check(name, "fail", f"{error.filename}: {error.strerror}.", "Make it writable.")
    if result["verdict"] is Verdict.CANCELLED:
        raise Interrupted
    if result["verdict"] is Verdict.SUCCESS:
        return if_it_passes(_log_of(runner.run.folder, result), _node_of(result))
    return Check(name, "fail", result["reason"], f"See the job's log in {runner.run.folder.evidence}.")


def _folders(result: Result, workdir: str, folder: JobFolder) -> Check:
    # Only the measurement of the lag can use up the job's time, and it comes after the look at the folders.
    if result["verdict"] in (Verdict.SUCCESS, Verdict.TIMEOUT) and result["attempts"][-1]["nodes"]:
        detail = f"{_node_of(result)} sees the working directory and {folder.path.parent}. {_NOT_TRIED}"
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
        yield Check("locks", "ok", "This Python has no filelock yet, and no verdict needs a lock.")
        return
    with lock(store) as problem:
        if problem:
            fix = "Check the mount's flock option, or leave it: no verdict rests on one."
            yield Check("locks", "warn", str(problem) or type(problem).__name__, fix)
        else:
            yield Check("locks", "ok", "They work on this host.")
