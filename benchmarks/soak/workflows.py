"""Seeded workflows, and what each of their steps gives when plain bash runs it on one machine."""

import os
import re
import shlex
import subprocess
from typing import NamedTuple

from slurm_action.util.workflow_commands import parse_pairs

from .checks import new_secret

PLAIN_BASH, STRICT_BASH = "bash -e", "bash --noprofile --norc -eo pipefail"
SETUP = "export CC=gcc TOOLCHAIN=modules"
_MACHINE = {"CC": "gcc", "TOOLCHAIN": "modules", "ENVIRONMENT": "BATCH", "SLURM_ACTION_ATTEMPT": "1"}
"""What a node has after SETUP, before the workflow sets anything."""
_NAMES = ("CC", "TOOLCHAIN", "ENVIRONMENT", "FLAGS")
_FILES = ("a.txt", "b c.txt", "é.log", "-d", ".e")
_WORDS = ("clang", "-O2 -g", "it's", '"quoted"', "$(false)", "two\nlines", "größe", "a=b", "*", "back\\slash")
_ENDINGS = (*[""] * 6, "false | cat", "false | cat", "false", "exit 3", "sh -c 'kill -KILL $$'", "exit 200")
_SAY = "say() { LC_ALL=C printf 'saw %s %q\\n' $SLURM_ACTION_ATTEMPT \"$*\"; }"


class Step(NamedTuple):
    text: str
    """It can run again from its start, as a retry does, with the same result."""
    shell: str = PLAIN_BASH
    env: dict = {}
    is_on_the_runner: bool = False


class Result(NamedTuple):
    code: int
    saw: list
    """Its variables, files and GPUs, as its last attempt printed them."""
    outputs: dict
    variables: dict
    path: list


def generate(rng, shells, has_gpus):
    """Groups of steps. Those of one group run side by side, so each writes a file that the others leave."""
    groups = []
    for _ in range(rng.randint(2, 4)):
        if rng.random() < 0.4:
            groups.append([Step(_change_to(rng.choice(_FILES), rng), is_on_the_runner=True)])
        owned = rng.sample(_FILES, rng.choice([1, 1, 2, 3]))
        groups.append([_step(rng, rng.choice(shells), own, owned, has_gpus) for own in owned])
    return groups


def _value(rng):
    return f"{rng.choice(_WORDS)} {rng.randrange(1000)}"


def _change_to(name, rng):
    path = shlex.quote(f"./{name}")
    return rng.choice([f"rm -f {path}", *[f"printf %s {shlex.quote(_value(rng))} >{path}"] * 3])


def _step(rng, shell, own, owned, has_gpus):
    def setting(name, file):
        return f"printf '{name}<<END\\n%s\\nEND\\n' {shlex.quote(_value(rng))} >>\"${file}\""

    env = {name: _value(rng) for name in rng.sample(_NAMES, rng.randint(0, 2))}
    if has_gpus and rng.random() < 0.4:
        env["CUDA_VISIBLE_DEVICES"] = rng.choice(["0", "1", "1,0"])
    change, tools = _change_to(own, rng), f"tools-{rng.getrandbits(24)}"
    if rng.random() < 0.4:  # a later step, which lacks the variable, prints this file
        env["API_TOKEN"], change = new_secret(rng), f"echo $API_TOKEN >{shlex.quote(f'./{own}')}"
    new_tool = (
        f"mkdir -p {tools}; printf '#!/bin/sh\\necho {tools}' >{tools}/soak-tool\n"
        f'chmod +x {tools}/soak-tool; echo "$PWD/{tools}" >>"$GITHUB_PATH"'
    )
    lines = [
        _SAY,
        *(f'say {name} "${{{name}-unset}}"' for name in (*_NAMES, "CUDA_VISIBLE_DEVICES", "API_TOKEN")),
        *(f"say \"$(cat './{name}' 2>/dev/null || echo none)\"" for name in _FILES if name not in owned),
        'say "$(soak-tool 2>/dev/null || echo no tool)"',
        change,
        *rng.sample([setting(rng.choice(_NAMES), "GITHUB_ENV"), setting("n", "GITHUB_OUTPUT"), new_tool], 2),
        rng.choice(_ENDINGS),
        "say the end",
    ]
    return Step("\n".join(lines), shell, env)


class Job:
    """What GitHub's runner carries from one step to the next."""

    def __init__(self, workspace, path):
        self._workspace, self._path, self._variables = workspace, path.split(":"), {}

    def env_of(self, step):
        return {**self._variables, "PATH": ":".join(self._path), **step.env}

    def result_of(self, code, printed, files):
        saw = [(int(attempt), text) for attempt, text in re.findall(r"(?m)^saw (\d+) (.*)", printed)]
        outputs, variables = (
            parse_pairs(files[name].read_text())[0] for name in ("GITHUB_OUTPUT", "GITHUB_ENV")
        )
        # As with a variable, GitHub's runner counts only the last line that names a folder.
        last_first = dict.fromkeys(reversed(files["GITHUB_PATH"].read_text().splitlines()))
        path = [line.removeprefix(f"{self._workspace}/") for line in reversed(last_first)]
        return Result(
            code, [text for attempt, text in saw if attempt == saw[-1][0]], outputs, variables, path
        )

    def take(self, result):
        self._variables |= result.variables
        for folder in result.path:
            self._path.insert(0, os.path.join(self._workspace, folder))

    def files(self):
        paths = [path for path in self._workspace.rglob("*") if path.is_file()]
        return {
            str(path.relative_to(self._workspace)): (path.read_bytes(), os.access(path, os.X_OK))
            for path in paths
        }


def with_plain_bash(groups, folder, has_gpus):
    """The results of each group's steps, and the files that are left in the workspace."""
    workspace, results = folder / "work", []
    workspace.mkdir(parents=True)
    job, gpus = Job(workspace, "/usr/bin:/bin"), {"CUDA_VISIBLE_DEVICES": "0,1"} if has_gpus else {}
    for group in groups:
        results.append([])
        for step in group:
            files = {name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "text")}
            for name, path in files.items():
                path.write_text(step.text if name == "text" else "")
            env = {**_MACHINE, **gpus, **files, **job.env_of(step)}
            argv = [*step.shell.split(), files["text"]]
            done = subprocess.run(argv, cwd=workspace, env=env, capture_output=True, text=True)
            results[-1].append(job.result_of(done.returncode, done.stdout, files))
        for result in results[-1]:
            job.take(result)
    return results, job.files()
