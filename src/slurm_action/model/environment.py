"""A step's environment on its way to the job: what is left out, what Slurm carries, and what a file does.

node/environment.sh puts the parts together again, in the order that docs/reference.md gives.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..util import secrets
from ..util.text import Word
from .options import ACTION_SPECS, SPECS, variable_of
from .plan import Plan, Role
from .request import EXPORT_ASSIGNMENT, Request, assigned_in

GITHUB_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
"""Each attempt writes to its own copies, which the runner applies at the end."""
GPU_LISTS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")
FOR_THE_COMMAND_ALONE = (
    *("SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT", "POSIX_PEDANTIC", "BASH_COMPAT", "BASH_XTRACEFD"),
    *("FUNCNEST", "GLOBIGNORE", "EXECIGNORE", "IFS", "SECONDS", "TMOUT"),
)
"""They would change how the wrapper's bash works, or how squeue reads its options. So they go past both."""

# ACTIONS_* mints OIDC tokens. GitHub kills what carries RUNNER_TRACKING_ID when the CI job ends.
_WITHHELD = ("ACTIONS_", "RUNNER_TRACKING_ID", "_SLURM_ACTION_")
_SHARED_WITH_THE_JOB = ("state-dir", "cluster")  # so that it can call `slurm-action outage trip`

# What an allocation around the runner has set. It would size the new job's srun.
_OF_AN_ALLOCATION = ("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", *GPU_LISTS)
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE", "SLURM_ACTION_")
_NEEDED_BY_SBATCH = (
    r"PATH|LD_LIBRARY_PATH|HOME|USER|LOGNAME|SLURM_(CONF\w*|CLUSTERS|JWT)|SBATCH_\w+|BASH_FUNC_.+"
)
_NEVER_THE_WORKFLOWS = r"_|PWD|OLDPWD|SHLVL|CI|ACT|(GITHUB|RUNNER|SLURM_ACTION)_\w+|BASH_FUNC_.+"


class Rank(Word):
    """How the node treats a variable of the private file."""

    MACHINE = "machine"  # Slurm's prolog and setup can change it
    WORKFLOW = "workflow"
    GPUS = "gpus"  # the workflow's, unless Slurm has granted GPUs
    FEWER_GPUS = "fewer-gpus"  # a step's choice among those that Slurm has granted
    FRONT_OF_PATH = "front-of-path"
    ODD_NAME = "odd-name"  # bash cannot hold a name such as my-flag


class Parts(NamedTuple):
    for_slurm: dict[str, str]
    private: list[tuple[Rank, str, str]]
    """Names and values that reach the node in a file that only the user can read."""
    request: Request
    """The plan's, with no secret in its --export."""


@functools.cache
def _own_variables(under_act: bool) -> frozenset[str]:
    names = [*SPECS, *ACTION_SPECS]
    own = {variable_of(name) for name in names if name not in _SHARED_WITH_THE_JOB}
    if under_act:  # act, unlike GitHub, shows a composite's inputs to its steps
        own.update(
            spelt for name in names for spelt in (f"INPUT_{name.upper()}", variable_of(name, "INPUT_"))
        )
    return frozenset(own)


def for_job(env: Mapping[str, str], on_cluster: bool, workflows: Collection[str] = ()) -> dict[str, str]:
    """`workflows` names what the workflow has set, which cannot come from an allocation around the runner."""
    own = _own_variables("ACT" in env)
    nested = on_cluster and "SLURM_JOB_ID" in env
    spared = () if "SLURM_JOB_ID" in workflows else workflows  # as after `env >>$GITHUB_ENV` in a job
    return {
        name: value
        for name, value in env.items()
        if name not in own
        and name not in GITHUB_FILES
        and not name.startswith(_WITHHELD)
        and not (
            nested
            and name.startswith(_OF_AN_ALLOCATION)
            and not (name.startswith(_OF_THE_SITE) or name in spared)
        )
    }


def for_own_tools(env: Mapping[str, str]) -> dict[str, str]:
    """For the programs that the action itself calls, such as squeue and rsync."""
    return {name: value for name, value in env.items() if name not in FOR_THE_COMMAND_ALONE}


def can_be_the_workflows(name: str) -> bool:
    """Not what the runner or a shell sets anew for each step."""
    return secrets.is_secret_name(name) or not re.fullmatch(_NEVER_THE_WORKFLOWS, name)


def secrets_of(plan: Plan, env: Mapping[str, str]) -> list[str]:
    """Those that a job with this environment has: by their names, and by their looks."""
    options, work = plan.options, plan.work
    texts = ["" if plan.script else work.text, options.setup, options.preflight, options.teardown]
    tokens = [token for text in (*texts, *work.arguments) for token in secrets.tokens_in(text)]
    values = [env[name].strip() for name in plan.workflow.names if name in env]
    tokens += [value for value in values if value in secrets.tokens_in(value)]
    exported = [*plan.exported, *assigned_in(env.get("SBATCH_EXPORT", ""))]
    return list(dict.fromkeys([*secrets.named([*env.items(), *exported]), *tokens]))


def split(plan: Plan, env: Mapping[str, str], earlier_secrets: Collection[str]) -> Parts:
    """Some sites store each job's environment for good, so no secret is among what Slurm carries."""
    known, workflow = [*secrets_of(plan, env), *earlier_secrets], plan.workflow
    export = _export(plan, env)
    assigned = dict(assigned_in(export))

    def is_secret(name: str, value: str) -> bool:
        is_needed = re.fullmatch(_NEEDED_BY_SBATCH, name)
        return not is_needed and (secrets.is_secret_name(name) or secrets.is_in(value, known))

    def only_named(assignment: re.Match[str]) -> str:
        return assignment[1] if is_secret(*assigned_in(assignment[0])[0]) else assignment[0]

    def cleaned(word: str) -> str:
        option, _, value = word.partition("=")
        return f"{option}={re.sub(EXPORT_ASSIGNMENT, only_named, value)}" if option == "--export" else word

    for_slurm, private = {}, []
    for name, value in for_own_tools(for_job(env, plan.on_cluster, workflow.names)).items():
        is_hidden = is_secret(name, value)
        rank = _rank(plan, name, is_hidden)
        if rank and name not in assigned and is_exported(plan, env, name):
            private.append((rank, name, value))
        if not is_hidden and rank in (None, Rank.MACHINE, Rank.WORKFLOW):
            for_slurm[name] = value
    private += [(Rank.MACHINE, name, value) for name, value in assigned.items() if is_secret(name, value)]
    if is_exported(plan, env, "PATH"):
        private += [(Rank.FRONT_OF_PATH, "PATH", folder) for folder in workflow.path]
    if "SBATCH_EXPORT" in for_slurm:
        for_slurm["SBATCH_EXPORT"] = re.sub(EXPORT_ASSIGNMENT, only_named, for_slurm["SBATCH_EXPORT"])
    arguments, header = (list(map(cleaned, words)) for words in (plan.request.arguments, plan.request.header))
    return Parts(for_slurm, private, plan.request._replace(arguments=arguments, header=header))


def _rank(plan: Plan, name: str, is_secret: bool) -> Rank | None:
    """None for a variable that Slurm alone carries."""
    if not re.fullmatch(r"[A-Za-z_]\w*|BASH_FUNC_.+", name, re.ASCII):
        # Bash hands such a name on, but cannot unset it: from an allocation it would reach every step.
        return Rank.ODD_NAME if is_secret or plan.role is not Role.JOB else None
    if name not in plan.workflow.names:
        return Rank.MACHINE if is_secret or name == "ENVIRONMENT" else None
    if name in GPU_LISTS and plan.on_cluster:
        return Rank.FEWER_GPUS if name in plan.workflow.since_allocate else Rank.GPUS
    return Rank.WORKFLOW


def is_exported(plan: Plan, env: Mapping[str, str], name: str) -> bool:
    """Whether the user's --export lets a variable through."""
    export = _export(plan, env)
    return not export or "ALL" in export.upper().split(",") or name in export.split(",")


def _export(plan: Plan, env: Mapping[str, str]) -> str:
    return plan.request.value("export", env) if plan.on_cluster and not plan.is_step else ""
