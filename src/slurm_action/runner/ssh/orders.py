"""What the login node is told: the plan, and those of a step's variables that travel, with their paths moved.

It goes on stdin, never on a command line. `unpack` and what follows it run on the login node.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...jobdir import formats
from ...jobdir.shared_secrets import SharedSecrets, secrets_of
from ...model import environment
from ...model.plan import Plan
from ...util import files, secrets
from ...util.errors import Rejected
from .copy import Remote
from .paths import Paths
from .wire import Order

_LARGEST_EVENT = 32 << 20
_SET_FOR_THE_JOB = r"GITHUB_(OUTPUT|ENV|PATH|STEP_SUMMARY)|SLURM_\w+|TMPDIR|HOSTNAME|OLDPWD"
_NAMED_LIKE_GITHUBS = (
    r"GITHUB_(?!\w*REF|SHA$|REPOSITORY|RUN_|JOB$|WORKFLOW|EVENT_|\w*ACT(ION|OR))\w+|RUNNER_(?!NAME$)\w+"
)
"""A workflow can make up such a name. Those left out are GitHub's, whose values a cache's key may share."""
_STAY_ALWAYS = r"PATH|SSH_AUTH_SOCK|SSH_AGENT_PID"


def folder_key(plan: Plan, env: Mapping[str, str]) -> str:
    """One for all steps of a workflow job. RUNNER_TEMP tells a matrix's jobs apart, as no variable does."""
    if not env.get("RUNNER_TEMP"):
        return f"ws-{plan.id}"
    path = Path(env["RUNNER_TEMP"], "slurm-action-remote-folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    files.create(path, plan.id.encode())
    return f"ws-{path.read_text() or plan.id}"


def check(plan: Plan, copied: Sequence[Path], env: Mapping[str, str], key: str) -> None:
    """The first of `copied` is the workspace."""
    if not any(map(Path(os.path.realpath(plan.submit_dir)).is_relative_to, copied)):
        raise Rejected(f"Over SSH only {copied[0]} is copied, so working-directory has to be inside it.")
    for name in plan.options.ssh_env:
        value = env.get(name, "").replace("\r\n", "\n")
        if name in env and (not environment.for_job({name: value}) or (key.strip() and key.strip() in value)):
            raise must_stay(name)


def must_stay(name: str) -> Rejected:
    return Rejected(f"{name} must stay on this runner. Remove it from ssh-env.")


def make(plan: Plan, paths: Paths, env: Mapping[str, str]) -> Order:
    moved = plan.for_each_profile(lambda each: _moved(each, paths))
    return Order(formats.write_plan(moved), _pack(plan, env, paths), paths.remote.home)


def _moved(plan: Plan, paths: Paths) -> Plan:
    written = {name: text for name, text in plan.written.items() if name != "ssh-known-hosts"}
    written["job-dir"] = job_dir(plan, paths.remote)
    for name in ("container", "container-mounts", "split"):
        if written.get(name, "").lstrip().startswith(("/", "~")):
            written[name] = paths.moved(written[name])
    submit_dir, workdir = map(paths.place_of, (plan.submit_dir, plan.workdir))
    globs_from = plan.globs_from and paths.place_of(plan.globs_from)
    return plan._replace(
        written=written, submit_dir=submit_dir, workdir=workdir, globs_from=globs_from, fence=""
    )


def job_dir(plan: Plan, remote: Remote) -> str:
    return f"{remote.home}/jobs/{plan.id}"


def _pack(plan: Plan, env: Mapping[str, str], paths: Paths) -> dict[str, Any]:
    workflow, listed = plan.workflow, plan.options.ssh_env
    own = environment.for_job(env)
    sent_anyway = {name: own[name] for name in (*listed, *workflow.since_allocate) if name in own}
    known = [*secrets_of(plan, env), *SharedSecrets(None, env).read()]
    staying = [each for each in known if each not in sent_anyway.values()]
    secret, chosen = [], {name: own[name] for name in listed if name in own}
    for name in workflow.names:
        if name not in own or name in listed or re.fullmatch(_STAY_ALWAYS, name):
            continue
        if name not in sent_anyway and secrets.is_in(own[name], staying):
            secret.append(name)
        else:
            chosen[name] = own[name]
    front, end = (
        [folder for folder in part if not os.path.exists(f"{folder}/slurm-shell")]
        for part in (workflow.path, workflow.path_end)
    )
    unlisted = [value for name, value in chosen.items() if name not in listed]
    here = {each for value in (*unlisted, *front, *end) for each in _as_paths(value) if os.path.exists(each)}
    secret += [
        name
        for name, value in own.items()
        if name not in (*secret, *sent_anyway)
        and _only_looks_like_githubs(name, value)
        and secrets.is_in(value, staying)
    ]
    githubs, stand_ins = _githubs_variables({n: v for n, v in own.items() if n not in secret}, paths)
    in_temp = {**{name: _as_paths(value) for name, value in chosen.items()}, "PATH": [*front, *end]}
    used = dict.fromkeys(re.findall(r"\$\{?(\w+)", "\n".join(each.work.text for each in plan.racers)))
    return {
        "values": {**{name: paths.moved(value) for name, value in chosen.items()}, **githubs},
        "checked": [name for name in chosen if name not in listed],
        "front": list(map(paths.moved, front)),
        "end": list(map(paths.moved, end)),
        "on_the_runner": [each for each in here if paths.moved(each) == each],
        "folders": [paths.moved(each) for each in here if _is_in_temp(each, env) and os.path.isdir(each)],
        "stand_ins": stand_ins,
        "in_temp": [
            name
            for name, found in in_temp.items()
            if any(_is_left_in_temp(p, env) and not paths.is_sent(p) for p in found)
        ],
        "secret": secret,
        "news": [*workflow.names, *secret, "PATH"],  # These get a notice if they stay behind.
        "used": [name for name in used if name in own and not re.fullmatch(_SET_FOR_THE_JOB, name)],
    }


def _as_paths(value: str) -> list[str]:
    """The entries of a value that is a path, or a list of them."""
    return [each for each in value.split(":") if each.startswith("/") and not each.startswith("//")]


def _only_looks_like_githubs(name: str, value: str) -> bool:
    """Secret names and paths are not among these: `_githubs_variables` drops or replaces them."""
    return bool(re.fullmatch(_NAMED_LIKE_GITHUBS, name)) and not (
        secrets.is_secret_name(name) or value.startswith("/")
    )


def _is_in_temp(path: str, env: Mapping[str, str]) -> bool:
    return bool(env.get("RUNNER_TEMP")) and Path(env["RUNNER_TEMP"]) in Path(path).parents


def _is_left_in_temp(path: str, env: Mapping[str, str]) -> bool:
    """A file in the runner's RUNNER_TEMP, or a folder there that holds any."""
    return _is_in_temp(path, env) and (os.path.isfile(path) or any(Path(path).glob("*")))


def _githubs_variables(env: Mapping[str, str], paths: Paths) -> tuple[dict[str, str], dict[str, str | None]]:
    """None of them is left empty, since `rm -rf $RUNNER_TEMP/*` would then remove all that the user has.

    Also returns what stands on the cluster for the runner's own places: a file's text, or None for a folder.
    """
    remote = paths.remote
    values: dict[str, str] = {"RUNNER_TEMP": remote.temp}
    stand_ins: dict[str, str | None] = {remote.temp: None}
    for name, value in env.items():
        if not re.fullmatch(r"CI|(GITHUB|RUNNER)_\w+", name) or secrets.is_secret_name(name):
            continue
        values[name] = paths.moved(value)
        is_copied = Path(values[name]).is_relative_to(remote.workspace) or (
            value[:1] == "/" and paths.is_sent(value)
        )
        has_moved = is_copied or values[name] in (remote.home, remote.temp)
        if value.startswith("/") and not has_moved:
            values[name] = place = f"{remote.stand_ins}/{name}"
            text = files.peek(Path(value), limit=_LARGEST_EVENT) if name == "GITHUB_EVENT_PATH" else b""
            is_folder = os.path.isdir(value) or name == "RUNNER_TOOL_CACHE"
            stand_ins[place] = None if is_folder else os.fsdecode(text)
    return values, stand_ins


def unpack(
    packed: Mapping[str, Any], plan: Plan, env: Mapping[str, str], notice: Callable[[str], None]
) -> tuple[Plan, dict[str, str]]:
    """The plan and the environment of the job. `env` is the login node's own."""
    missing = {path for path in packed["on_the_runner"] if not os.path.exists(path)}
    values, with_a_path = dict(packed["values"]), []
    for name in packed["checked"]:
        entries = values[name].split(":")
        if missing.isdisjoint(entries):
            continue
        rest = ":".join(each for each in entries if each not in missing)
        if rest.strip(":"):
            values[name] = rest
        elif name in packed["used"] and name not in env:
            continue  # It keeps its value: unset, it would turn $OUT/* into /*.
        else:
            del values[name]
        with_a_path.append(name)
    front, end = ([each for each in packed[part] if each not in missing] for part in ("front", "end"))
    with_a_path += ["PATH"] * (len(front + end) < len(packed["front"] + packed["end"]))
    arrived = {**env, **values}
    arrived["PATH"] = ":".join([*front, arrived.get("PATH", os.defpath), *end])
    if said := _what_stayed(packed, with_a_path, arrived):
        notice(said)
    names = [name for name in plan.workflow.names if name in values]
    workflow = plan.workflow._replace(names=names, path=front)
    return plan.for_each_profile(lambda each: each._replace(workflow=workflow)), arrived


def _what_stayed(packed: Mapping[str, Any], with_a_path: list[str], arrived: Mapping[str, str]) -> str:
    def news(names: list[str]) -> list[str]:
        return [name for name in names if name in packed["news"] or name in packed["used"]]

    secret, with_a_path = news(packed["secret"]), news(with_a_path)
    unset = [name for name in packed["used"] if name not in (*arrived, *secret, *with_a_path)]
    sentences = {
        "{} stayed on the runner, since the name or the value looks like a secret's.": secret,
        "Paths that exist only on the runner stayed there, from {}.": with_a_path,
        "The command uses {}, which the runner has and the cluster does not.": unset,
    }
    said = [sentence.format(", ".join(names)) for sentence, names in sentences.items() if names]
    if said:
        said.append("To send a variable along as it is, name it in ssh-env.")
    if in_temp := ", ".join(news(packed["in_temp"])):
        said.append(f"The cluster lacks the files in the runner's RUNNER_TEMP to which {in_temp} points.")
        said.append("To send them along, put them in the workspace.")
    return " ".join(said)


def check_tools(tools: Mapping[str, str]) -> None:
    """On the login node. Without this, a matrix of Python versions would pass on the cluster's one Python."""
    for name, file in tools.items():
        if not os.path.exists(file):
            raise Rejected(
                f"This step's {name} is {file}, which only the runner has. Load one of the cluster's in the "
                "setup of enter, or keep this step on the runner, with env: {SLURM_ACTION_ALLOCATION: none}."
            )


def make_stand_ins(packed: Mapping[str, Any]) -> None:
    """On the login node, before a run begins."""
    for place, text in {**dict.fromkeys(packed["folders"]), **packed["stand_ins"]}.items():
        os.makedirs(place if text is None else os.path.dirname(place), exist_ok=True)
        if text is not None:
            Path(place).write_bytes(os.fsencode(text))
