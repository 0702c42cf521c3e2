"""Writes what a node runs. The action's own folder is gone by the next CI job, so all of it is copied."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..containers import mounts
from ..containers import settings as containers
from ..model import environment, like_sbatch, teardown
from ..model.plan import Plan, Role
from ..model.request import header_lines
from ..model.scheduler import Submission
from ..model.task import Attempt
from ..node import assignments, source
from ..util import files, process
from .folder import FILESYSTEM_PATIENCE, AttemptFolder, JobFolder, TaskFolder
from .shared_secrets import SharedSecrets

GRACE = 10
"""Seconds between TERM and KILL when a job ends itself."""
_OUTAGE_PAUSE = 2
_PARTS_OF_ROLE = {Role.ALLOCATION: ["serve.sh"], Role.STEP: ["step.sh"], Role.PLAIN_STEP: ["step.sh"]}


def tick(plan: Plan) -> int:
    """Seconds between the job's looks at its lease. A step looks often, as that is how it is cancelled."""
    options = plan.options
    return (
        1 if plan.is_step else max(1, min(5, int(min(options.orphan_timeout, options.scheduler_timeout) / 4)))
    )


def write(
    folder: TaskFolder, plan: Plan, attempt: Attempt, env: Mapping[str, str], restarts: int = 0
) -> None:
    """`restarts` counts the earlier attempts that Slurm would have requeued."""
    here = folder.attempt(attempt.number)
    here.prepare(plan.github_files)
    sbatch, parts = process.which("sbatch", env), _parts(plan, env)
    common = [
        *assignments(folder=folder.job.path, attempt=here.path, scheduler=plan.scheduler),
        *assignments(role="step" if plan.is_step else plan.role),
        *assignments(slurm_bin=os.path.dirname(sbatch) if sbatch else "/usr/bin"),
        *assignments(mark=int(plan.id, 16) + (folder.shard or 0), number=attempt.number),
        *map(source, ("common.sh", "processes.sh")),
    ]
    stages = [
        *_stage_settings(here, plan, env, restarts, folder.shard),
        *common,
        *assignments(has_private_variables=bool(parts.private)),
        source("environment.sh"),
        *([source("node_checks.sh")] if plan.options.preflight else []),
        *_own_files_part(plan),
        *_launcher_part(folder.job, plan, env),
        *_teardown_part(plan, env),
        source("stages.sh"),
    ]
    if plan.options.teardown:
        here.teardown_log.touch()
    for name, text in {**_users_code(plan), "stages.sh": "\n".join(stages)}.items():
        _write(here.code / name, text)
    if parts.private:
        entries = [f"{rank} {name}={value}" for rank, name, value in parts.private]
        _write_entries(here.private_variables, [*entries, "end"])
    if plan.role is Role.ALLOCATION:
        _write_entries(here.sent_variables, _as_sent(plan, env, parts.for_slurm))
    wrapper = [
        *(
            "#!/bin/bash",
            *header_lines(parts.request),
            *_wrapper_settings(plan, attempt, env),
            *(
                assignments(idle_timeout=math.ceil(plan.options.idle_timeout))
                if plan.role is Role.ALLOCATION
                else ()
            ),
            *common,
        ),
        *map(source, ("output.sh", "lease.sh", "usage.sh", *_PARTS_OF_ROLE.get(plan.role, ()), "wrapper.sh")),
    ]
    for path in {here.path / f"{attempt.allocation.name}.sh", _submitted_path(here, plan, attempt)}:
        _write(path, "\n".join(wrapper))


def _wrapper_settings(plan: Plan, attempt: Attempt, env: Mapping[str, str]) -> list[str]:
    options, on_slurm = plan.options, plan.on_cluster and plan.role is Role.JOB
    warning = like_sbatch.time_warning(plan, env)
    return assignments(
        name=attempt.allocation.name,
        bash_options=["--login"] if options.login_shell else [],
        tick=tick(plan),
        orphan_timeout=math.ceil(options.orphan_timeout),
        grace=GRACE,
        patience=FILESYSTEM_PATIENCE,
        outage_pause=_OUTAGE_PAUSE if on_slurm and options.infra_codes else 0,
        may_requeue=on_slurm and plan.may_requeue,
        script_folder=os.path.dirname(plan.script) if like_sbatch.looks_itself_up(plan) and on_slurm else "",
        warning=warning.signal if warning else "",
        warns_script=bool(warning and warning.for_script),
    )


def _as_sent(plan: Plan, env: Mapping[str, str], for_slurm: Mapping[str, str]) -> list[str]:
    """A name stands alone where the user's --export holds it back. Its absence is then not Slurm's doing."""
    return [
        f"{name}={value}" if environment.is_exported(plan, env, name) else name
        for name, value in for_slurm.items()
    ]


def _stage_settings(
    here: AttemptFolder,
    plan: Plan,
    env: Mapping[str, str],
    restarts: int,
    shard: int | None,
) -> list[str]:
    shell_options = [f"{name}={env[name]}" for name in environment.FOR_THE_COMMAND_ALONE if name in env]
    variables = {**like_sbatch.variables(plan, restarts), **like_sbatch.shard_variables(plan, shard)}
    return assignments(
        workdir=plan.workdir,
        github_files=plan.github_files,
        preflight=_preflight(here.code, plan),
        preflight_timeout=math.ceil(plan.options.preflight_timeout),
        probes_first=bool(plan.options.preflight) and "preflight" not in plan.inherited,
        probes_again=plan.options.probes_gpus and plan.on_cluster,
        command=[
            *(["/usr/bin/env", *shell_options] if shell_options else []),
            *(
                word.replace("{0}", str(here.code / like_sbatch.command_file(plan)))
                for word in plan.work.argv
            ),
        ],
        arguments=list(plan.work.arguments),
        runs_from_copy=like_sbatch.can_run_from_a_copy(plan),
        exports=[f"{name}={value}" for name, value in variables.items()],
        is_array=bool(plan.array_step),
        login_shell=plan.options.login_shell,
        is_watched=teardown.is_watched(plan),
    )


def _own_files_part(plan: Plan) -> list[str]:
    own = plan.request.emulated
    output, error = like_sbatch.output_file(plan), own.get("error", "")
    open_mode = "append" if own.get("open-mode", "").lower().startswith("a") else "truncate"
    lines = assignments(output=output, error=error, open_mode=open_mode)
    if output or error:
        lines.append(source("own_files.sh"))
    return lines


def _launcher_part(folder: JobFolder, plan: Plan, env: Mapping[str, str]) -> list[str]:
    uses_srun, uses_container = plan.options.srun and plan.on_cluster, containers.is_used(plan)
    lines = assignments(
        binds=mounts.needed(plan, folder.path, env),
        evidence_roots=plan.evidence_roots,
        uses_srun=uses_srun,
        uses_container=uses_container,
    )
    if plan.on_cluster or uses_container:
        lines.append(source("srun.sh"))
    if uses_srun or uses_container:
        lines.append(source("carry.sh"))
    if uses_container:
        cache = (JobFolder.at(plan.options.allocation) if plan.is_step else folder).images
        lines += assignments(**containers.for_node(plan, cache), patience=FILESYSTEM_PATIENCE)
        lines += [source("pull.sh"), source("container.sh")]
    return lines


def _teardown_part(plan: Plan, env: Mapping[str, str]) -> list[str]:
    if not teardown.is_watched(plan):
        return []
    settings = assignments(
        silence_timeout=math.ceil(plan.options.silence_timeout),
        teardown_timeout=math.ceil(plan.options.teardown_timeout),
        reserve=teardown.reserve(plan, env),
        margin=teardown.MARGIN,
        grace=GRACE,
    )
    return [*settings, source("teardown.sh")]


def _submitted_path(here: AttemptFolder, plan: Plan, attempt: Attempt) -> Path:
    """Slurm shows this path as the job's Command. It holds the attempt's name, by which the job is known."""
    if like_sbatch.looks_itself_up(plan) and plan.on_cluster:
        return here.path / attempt.allocation.name / os.path.basename(plan.script)
    return here.path / f"{attempt.allocation.name}.sh"


def _parts(plan: Plan, env: Mapping[str, str]) -> environment.Parts:
    return environment.split(plan, env, SharedSecrets(None, env).read())


def submission(folder: TaskFolder, plan: Plan, attempt: Attempt, env: Mapping[str, str]) -> Submission:
    here, parts = folder.attempt(attempt.number), _parts(plan, env)
    arguments = parts.request.arguments
    if attempt.allocation.excluded:
        others = [word for word in arguments if not word.startswith("--exclude=")]
        arguments = [*others, f"--exclude={all_exclusions(plan, env, attempt.allocation.excluded)}"]
    if warning := like_sbatch.time_warning(plan, env):
        others = [word for word in arguments if not word.startswith("--signal=")]
        arguments = [*others, f"--signal={warning.for_wrapper}"]
    return Submission(
        name=attempt.allocation.name,
        script=_submitted_path(here, plan, attempt),
        log=here.log,
        cwd=plan.submit_dir,
        arguments=arguments,
        env=parts.for_slurm,
        shown_name=like_sbatch.name_in_slurm(plan),
        header=header_lines(parts.request),
    )


def all_exclusions(plan: Plan, env: Mapping[str, str], learned: Sequence[str]) -> str:
    """The user's own and the learned ones, as one host list."""
    own = plan.request.value("exclude", env)
    if "/" in own:  # sbatch takes that for a file of names
        own = ",".join(os.fsdecode(files.peek(Path(plan.submit_dir, own))).split())
    return ",".join(filter(None, [own, *learned]))


def _users_code(plan: Plan) -> dict[str, str]:
    texts = {like_sbatch.command_file(plan): plan.work.text}
    if plan.options.srun or plan.options.container:
        texts["unpack.sh"] = source("unpack.sh")
    if plan.options.setup:
        texts["setup.sh"] = plan.options.setup + "\n"
    if plan.options.teardown:
        texts["user-teardown.sh"] = plan.options.teardown + "\n"
    if plan.options.preflight:
        texts["probe.sh"] = source("probe.sh")
        if plan.options.probes_gpus:
            texts["gpu_probe.py"] = source("gpu_probe.py")
        else:
            texts["preflight.sh"] = plan.options.preflight + "\n"
    return texts


def _preflight(code: Path, plan: Plan) -> Sequence[str]:
    if plan.options.probes_gpus:
        return ["python", str(code / "gpu_probe.py"), *([] if plan.on_cluster else ["--optional"])]
    return ["bash", "-eo", "pipefail", str(code / "preflight.sh")] if plan.options.preflight else []


def _write_entries(path: Path, entries: Sequence[str]) -> None:
    files.replace(path, os.fsencode("".join(f"{entry}\0" for entry in entries)))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode(text))
    path.chmod(0o700)
