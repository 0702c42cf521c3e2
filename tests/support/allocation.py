"""An allocation and its steps, as a workflow would run them."""

import json
import shlex
import shutil
import uuid
from pathlib import Path

from slurm_action.util.workflow_commands import parse_pairs

from .step import LAUNCHER

SHELL = ("bash", LAUNCHER.with_name("slurm-shell"))


class Held:
    def __init__(self, step, env=None, **options):
        self._step = step
        self.call = step.cli("allocate", env=env, **options)
        assert self.call.verdict == ("success", 0), self.call.text
        self.folder, self.job_id = Path(self.call.outputs["allocation"]), self.call.job_id
        self.env = {"SLURM_ACTION_ALLOCATION": self.folder}

    def begin(self, text, env=(), **options):
        """A step through `run`, which has the action's outputs."""
        return self._step.begin(text, env={**self.env, **dict(env)}, **options)

    def run(self, text, **options):
        return self.begin(text, **options).finish()

    def shell(self, text, env=()):
        """A plain step, through slurm-shell."""
        file = self._step.new_call_folder() / "text"
        file.write_text(text)
        return self._step.cli(file, program=SHELL, env={**self.env, **dict(env)})

    def release(self, env=()):
        return self._step.cli("release", env={**self.env, **dict(env)})

    def holds(self, text):
        """The files in the allocation's folder that hold this text."""
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return [path for path in files if text.encode() in path.read_bytes()]


class WorkflowJob:
    """Calls steps as GitHub's runner does, which act does not in every way. This process is the runner."""

    def __init__(self, step):
        self._step, self.temp = step, step.folder / "_temp"
        self.temp.mkdir()
        self.added_path, self.variables = [], {}
        step.env |= {"RUNNER_TEMP": self.temp, "GITHUB_WORKSPACE": step.workspace, "GITHUB_JOB": "ci"}

    @property
    def env(self):
        return {**self.variables, "PATH": ":".join([*self.added_path, self._step.env["PATH"]])}

    def begin(self, text, shell="bash -e {0}", env=(), suffix=".sh"):
        file = self.temp / f"{uuid.uuid4()}{suffix}"
        file.write_text(text)
        program, *words = shlex.split(shell.format(file))
        found = shutil.which(program, path=self.env["PATH"])
        return self._step.start(program=[found, *words], env={**self.env, **dict(env)})

    def finish(self, call):
        call.finish()
        self.variables |= parse_pairs(call.files["GITHUB_ENV"].read_text())[0]
        for folder in call.files["GITHUB_PATH"].read_text().splitlines():
            self.added_path = [folder, *(each for each in self.added_path if each != folder)]
        return call

    def run(self, text, **how):
        return self.finish(self.begin(text, **how))

    def begin_action(self, command, env=(), **inputs):
        inputs = {"command": command, "upload": "never", "python": "", **inputs}
        env = {
            "GITHUB_ACTION_PATH": LAUNCHER.parent.parent,
            "_SLURM_ACTION_ENV": json.dumps(self.variables),
            **{f"_SLURM_ACTION_INPUT_{name.upper()}": value for name, value in inputs.items()},
            **dict(env),
        }
        return self.begin('exec bash "$GITHUB_ACTION_PATH/scripts/slurm-action" action', env=env)

    def action(self, command, **inputs):
        return self.finish(self.begin_action(command, **inputs))

    def enter(self, **inputs):
        call = self.action("enter", **inputs)
        assert call.verdict == ("success", 0), call.text
        return call

    def close(self):
        if folder := self.variables.get("SLURM_ACTION_ALLOCATION"):
            self._step.cli("release", folder)


def table_in(summary):
    """The rows that release shows, each as a dict by the columns' names."""
    lines = [line for line in summary.splitlines() if line.startswith("| ")]
    head, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(head, row)) for row in rows]


def check_endings(job):
    """A moved step's output neither gains nor loses an empty line at its end."""
    for text, out in {"printf text; sleep 0.3; echo": "text\n", "echo text; echo": "text\n\n"}.items():
        assert job.run(text).out == out


def waiting_for(mine, other):
    """Shell text for one of two steps, neither of which can end before the other has begun."""
    return f"echo >{mine}; until ls | grep -qx {other}; do sleep 0.1; done; echo {mine} has met {other}"
