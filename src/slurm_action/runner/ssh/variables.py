"""Which of a step's variables go to the cluster, and what becomes of the runner's paths in them.

`pack` runs on the CI runner, and `unpack` on the login node.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...jobdir.shared_secrets import SharedSecrets, secrets_of
from ...model import environment
from ...model.plan import Plan
from ...util import files, secrets
from .copy import Remote

_LARGEST_EVENT = 32 << 20
_SET_FOR_THE_JOB = r"GITHUB_(OUTPUT|ENV|PATH|STEP_SUMMARY)|SLURM_\w+|TMPDIR|HOSTNAME|OLDPWD"
_NAMED_LIKE_GITHUBS = (
    r"GITHUB_(?!\w*REF|SHA$|REPOSITORY|RUN_|JOB$|WORKFLOW|EVENT_|\w*ACT(ION|OR))\w+|RUNNER_(?!NAME$)\w+"
)
"""A workflow can make up such a name. Those left out are GitHub's, whose values a cache's key may share."""
_STAY_ALWAYS = r"PATH|SSH_AUTH_SOCK|SSH_AGENT_PID"


class Paths:
    """The runner's folders that have a counterpart on the cluster."""

    def __init__(self, workspace: Path, env: Mapping[str, str], remote: Remote) -> None:
        named = {
            "RUNNER_WORKSPACE": remote.home,
            "RUNNER_TEMP": remote.temp,
            "GITHUB_WORKSPACE": remote.workspace,
        }
        self._there = {env.get(name, "").rstrip("/"): there for name, there in named.items()}
        self._there.update({str(workspace).rstrip("/"): remote.workspace, remote.home: remote.home})
        self._there.pop("", None)

    def moved(self, value: str) -> str:
        """Also inside a list or a flag, as in a:/work/lib or -I/work/include. The cluster's paths stay."""
        folders = "|".join(map(re.escape, sorted(self._there, key=len, reverse=True)))
        pattern = rf"(?:(?<![\w.-])|(?<=-[A-Za-z]))(?:{folders})(?![\w.-])"
        return re.sub(pattern, lambda match: self._there[match[0]], value)


def pack(plan: Plan, env: Mapping[str, str], paths: Paths, remote: Remote) -> dict[str, Any]:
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
    githubs, stand_ins = _githubs_variables({n: v for n, v in own.items() if n not in secret}, paths, remote)
    in_temp = {**{name: _as_paths(value) for name, value in chosen.items()}, "PATH": [*front, *end]}
    used = dict.fromkeys(re.findall(r"\$\{?(\w+)", plan.work.text))
    return {
        "values": {**{name: paths.moved(value) for name, value in chosen.items()}, **githubs},
        "checked": [name for name in chosen if name not in listed],
        "front": list(map(paths.moved, front)),
        "end": list(map(paths.moved, end)),
        "on_the_runner": [each for each in here if paths.moved(each) == each],
        "folders": [paths.moved(each) for each in here if _is_in_temp(each, env) and os.path.isdir(each)],
        "stand_ins": stand_ins,
        "in_temp": [name for name, found in in_temp.items() if any(_is_left_in_temp(p, env) for p in found)],
        "secret": secret,
        "told": [],  # These need no notice if they stay behind, unless the command uses them.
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


def _githubs_variables(
    env: Mapping[str, str], paths: Paths, remote: Remote
) -> tuple[dict[str, str], dict[str, str | None]]:
    """None of them is left empty, since `rm -rf $RUNNER_TEMP/*` would then remove all that the user has.

    Also returns what stands on the cluster for the runner's own places: a file's text, or None for a folder.
    """
    values: dict[str, str] = {"RUNNER_TEMP": remote.temp}
    stand_ins: dict[str, str | None] = {remote.temp: None}
    for name, value in env.items():
        if not re.fullmatch(r"CI|(GITHUB|RUNNER)_\w+", name) or secrets.is_secret_name(name):
            continue
        values[name] = paths.moved(value)
        has_moved = Path(values[name]).is_relative_to(remote.workspace) or values[name] in (
            remote.home,
            remote.temp,
        )
        if value.startswith("/") and not has_moved:
            values[name] = place = f"{remote.temp}/_runner/{name}"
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
    return plan._replace(workflow=plan.workflow._replace(names=names, path=front)), arrived


def _what_stayed(packed: Mapping[str, Any], with_a_path: list[str], arrived: Mapping[str, str]) -> str:
    def news(names: list[str]) -> list[str]:
        return [name for name in names if name not in packed["told"] or name in packed["used"]]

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


def make_stand_ins(packed: Mapping[str, Any]) -> None:
    """On the login node, before a run begins."""
    for place, text in {**dict.fromkeys(packed["folders"]), **packed["stand_ins"]}.items():
        os.makedirs(place if text is None else os.path.dirname(place), exist_ok=True)
        if text is not None:
            Path(place).write_bytes(os.fsencode(text))
