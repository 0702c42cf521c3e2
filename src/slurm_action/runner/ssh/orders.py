"""What the login node is told. It travels on stdin, never on a command line."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from ...jobdir import formats
from ...model.environment import for_job
from ...model.plan import Plan
from ...util import files
from ...util.errors import Rejected
from . import variables
from .copy import Remote
from .wire import Order


def workspace_of(env: Mapping[str, str]) -> Path:
    return Path(os.path.realpath(env.get("GITHUB_WORKSPACE") or "."))


def folder_key(plan: Plan, env: Mapping[str, str]) -> str:
    """One for all steps of a workflow job. RUNNER_TEMP tells a matrix's jobs apart, as no variable does."""
    if not env.get("RUNNER_TEMP"):
        return f"ws-{plan.id}"
    path = Path(env["RUNNER_TEMP"], "slurm-action-remote-folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    files.create(path, plan.id.encode())
    return f"ws-{path.read_text() or plan.id}"


def check(plan: Plan, workspace: Path, env: Mapping[str, str], key: str) -> None:
    if not Path(os.path.realpath(plan.submit_dir)).is_relative_to(workspace):
        raise Rejected(f"Over SSH only {workspace} is copied, so working-directory has to be inside it.")
    for name in plan.options.ssh_env:
        value = env.get(name, "").replace("\r\n", "\n")
        if name in env and (not for_job({name: value}) or (key.strip() and key.strip() in value)):
            raise must_stay(name)


def must_stay(name: str) -> Rejected:
    return Rejected(f"{name} must stay on this runner. Remove it from ssh-env.")


def make(plan: Plan, workspace: Path, remote: Remote, env: Mapping[str, str]) -> Order:
    paths = variables.Paths(workspace, env, remote)
    written = {name: text for name, text in plan.written.items() if name != "ssh-known-hosts"}
    written["job-dir"] = job_dir(plan, remote)
    for name in ("container", "container-mounts"):
        if written.get(name, "").lstrip().startswith(("/", "~")):
            written[name] = paths.moved(written[name])
    submit_dir, workdir = (path_there(path, workspace, remote) for path in (plan.submit_dir, plan.workdir))
    globs_from = plan.globs_from and path_there(plan.globs_from, workspace, remote)
    moved = plan._replace(
        written=written, submit_dir=submit_dir, workdir=workdir, globs_from=globs_from, fence=""
    )
    return Order(formats.write_plan(moved), variables.pack(plan, env, paths, remote), remote.home)


def path_there(path: str, workspace: Path, remote: Remote) -> str:
    """A path in the workspace has moved with it. Any other is taken to be the cluster's."""
    real = Path(os.path.realpath(path))
    return str(remote.workspace / real.relative_to(workspace)) if real.is_relative_to(workspace) else path


def job_dir(plan: Plan, remote: Remote) -> str:
    return f"{remote.home}/jobs/{plan.id}"
