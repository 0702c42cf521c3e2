"""The plans of an allocation and of its steps. A step takes the allocation's options as its defaults."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from ..model.options import SPECS, Group, Options, Scope
from ..model.plan import GITHUBS_BASH, Plan, Request, Role, Work
from ..slurm import request
from ..util.errors import Rejected
from . import command, images, planning, settings, titles
from .settings import Settings

ALLOCATES = {"allocate": Role.ALLOCATION, "enter": Role.ENTERED}
"""The commands that make an allocation."""
_OWN_JOB = "Set allocation: none (--allocation none) to submit a job of its own."
_MOVED_STEP = "_SLURM_ACTION_MOVED_STEP"
"""The step's file, if the step has come through one of the shells that `enter` puts on the PATH."""


def plan_allocation(
    called: str, loaded: Settings, env: Mapping[str, str], notice: Callable[[str], None]
) -> Plan:
    """`called` is one of ALLOCATES."""
    if given := [name for name in ("run", "script") if name in loaded.layers[0]]:
        raise Rejected(f"{called} takes no {given[0]}. Put the command in a later step, or else in setup.")
    plan = planning.make(planning.without_work(loaded, read_script=False), [], env, notice)
    if plan.shards:
        raise Rejected(
            "An allocation is one job, so it has no shards. Give them to a step, with allocation: none."
        )
    if any(request.value(each.request, "signal", {}) for each in plan.racers):
        notice("--signal is dropped, since it has no meaning for an allocation's steps.")
    return plan.for_each_profile(
        lambda each: each._replace(
            role=ALLOCATES[called],
            request=request.without(each.request, "signal"),
            written={
                name: text for name, text in each.written.items() if name not in ("script", "allocation")
            },
            title=titles.title(loaded.options.name, "", env),
        )
    )


def plan_step(
    allocation: Plan,
    folder: str,
    flags: Mapping[str, str],
    argv: Sequence[str],
    env: Mapping[str, str],
    notice: Callable[[str], None],
    ignore_pbs: bool = False,
) -> Plan:
    """`folder` is the allocation's."""
    loaded, inherited = _settings_of_step(allocation, flags, env)
    plan = planning.make(loaded, argv, env, notice, ignore_pbs, ignore_pyxis=True)
    if plan.shards:
        raise Rejected(f"This step runs in an allocation, so its script cannot have --array. {_OWN_JOB}")
    if plan.request.header:
        notice(f"The #SBATCH lines of {loaded.options.script} do not count in an allocation. {_OWN_JOB}")
    has_own_globs = any(name in plan.written and name not in inherited for name in ("logs", "junit"))
    is_named = env.get("GITHUB_JOB") or loaded.options.name
    shares_container = "container" in inherited and plan.options.container_runtime != "apptainer"
    asked = allocation.request if shares_container else Request([], [])
    return plan._replace(
        title=plan.title
        if is_named
        else titles.step_title(os.path.basename(plan.script) or plan.work.text, env),
        written={**plan.written, "allocation": folder},
        role=Role.STEP,
        scheduler=allocation.scheduler,
        request=Request([], [], for_pyxis=asked.for_pyxis, withheld=asked.withheld),
        workdir=plan.submit_dir,
        inherited=inherited,
        globs_from="" if has_own_globs else allocation.workdir,
    )


def plan_plain_step(
    allocation: Plan, folder: str, words: Sequence[str], env: Mapping[str, str], notice: Callable[[str], None]
) -> Plan:
    """A workflow's run step, as `[PROGRAM ARG...] FILE`. The runner has entered its working directory."""
    moved = env.get(_MOVED_STEP)
    file = moved or _file_among(words)
    text = command.read_step(os.path.abspath(file))
    flags = {"working-directory": ".", "run": text[:10_000].strip() or "true"}  # enough for the notices
    if moved and "infra-codes" not in {**allocation.written, **settings.given(env)}:
        flags["infra-codes"] = "false"  # A step that was not written for us means something else by 77.
    plan = plan_step(allocation, folder, flags, [], env, notice)
    at = max(at for at, word in enumerate(words) if word == file or (moved and file in word))
    argv = [*words[:at], words[at].replace(file, "{0}")] if at else GITHUBS_BASH.split()
    suffix = os.path.splitext(file)[1]
    work = Work(argv, text, list(words[at + 1 :]), not at, suffix if suffix[1:].isalnum() else "")
    if moved and argv[:-1] == ["bash", "-e"]:  # the step names no `shell`, and GitHub too falls back on sh
        work = work._replace(has_default_shell=True)
    return plan._replace(title=titles.step_title(text, env), role=Role.PLAIN_STEP, work=work)


def _file_among(words: Sequence[str]) -> str:
    """GitHub gives the file's whole path, and allows words after it, as in `perl {0} --fast`."""
    paths = [word for word in words[1:] if os.path.isabs(word) and os.path.isfile(word)]
    # If other words are files too, the step's is the one that the runner has only just written.
    return max(paths, key=os.path.getmtime, default=words[-1])


def _settings_of_step(
    allocation: Plan, flags: Mapping[str, str], env: Mapping[str, str]
) -> tuple[Settings, list[str]]:
    """Also returns the names of the options that come from the allocation."""
    chosen = {**settings.given(env), **flags}
    has_own_config = any(
        chosen.get(name) not in (None, allocation.written.get(name)) for name in ("config", "profile")
    )
    loaded = settings.load(flags, env, read_config=has_own_config)
    if loaded.rivals:
        raise Rejected(f"This step runs in an allocation, so it cannot race several profiles. {_OWN_JOB}")
    inputs, variables, profile, _ = loaded.layers
    own = {**profile, **variables, **inputs}
    for name in [name for name, spec in SPECS.items() if spec.scope is Scope.REQUEST]:
        if name in inputs or own.get(name) not in (None, allocation.written.get(name)):
            of_a_profile = f", as profile {loaded.profile} has" * (name in profile and name not in chosen)
            fix = "Give it to enter or allocate." if SPECS[name].group is Group.WAITING else _OWN_JOB
            raise Rejected(
                f"This step runs in an allocation, so it cannot have its own {name}{of_a_profile}. {fix}"
            )
    own = {name: text for name, text in own.items() if SPECS[name].scope in (Scope.STEP, Scope.OWN)}
    defaults = {
        name: text
        for name, text in allocation.written.items()
        if name not in own and SPECS[name].scope in (Scope.STEP, Scope.ALLOCATION)
    }
    if "container" in defaults:
        folder = os.path.abspath({**defaults, **own}.get("working-directory", "").strip())
        defaults["container"] = images.seen_from(folder, defaults["container"].strip(), allocation.submit_dir)
    written = {**defaults, **own}
    rules = loaded.rules if has_own_config else allocation.rules
    layers, its_profile = [own, {}, {}, defaults], loaded.profile or allocation.profile
    return Settings(Options(written), written, layers, rules, profile=its_profile), list(defaults)
