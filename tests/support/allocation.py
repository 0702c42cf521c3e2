"""An allocation and its steps, as a workflow would run them."""

from pathlib import Path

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
