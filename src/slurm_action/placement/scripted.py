"""The base of every placement: it writes an attempt's scripts for a site."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ..engine.context import RunContext
from ..engine.placement import Placement
from ..jobdir.folder import TaskFolder
from ..model.scheduler import Submission
from ..model.task import Attempt
from ..node import SOURCES, assignments
from . import scripts
from .site import Site
from .variables import Rank, Variables


class ScriptedPlacement(Placement):
    role_scripts: Sequence[str] = ()
    """Those of node/ that replace parts of own_job.sh."""
    part_of_history = ""
    odd_names: Rank | None = None
    """The rank of a variable such as my-flag, which bash hands on but cannot unset."""

    def __init__(self, run: RunContext, site: Site) -> None:
        super().__init__(run)
        self.site, self.scheduler, self.has_other_nodes = site, site.scheduler, site.has_other_nodes
        options, self.time_limit = run.plan.options, site.time_limit(run.plan)
        self.tick = max(1, min(5, int(min(options.orphan_timeout, options.scheduler_timeout) / 4)))

    def write_scripts(self, folder: TaskFolder, attempt: Attempt, restarts: int) -> None:
        plan, here, private = self.run.plan, folder.attempt(attempt.number), self._variables.private
        here.prepare(plan.github_files)
        if plan.options.teardown:
            here.teardown_log.touch()
        settings = {
            "gpus_were_told": False,
            **self.site.settings(plan, self.run.world.env),
            **self._settings(restarts),
        }
        head = [
            *assignments(**settings),
            *scripts.common(plan, folder, attempt),
            SOURCES[self.site.node_script],
        ]
        file = here.code / self.site.command_file(plan)
        stages = [*head, *scripts.preparation(self.run, folder, here.code, bool(private)), *self._work(file)]
        code = {**scripts.other_code(plan.options), file.name: plan.work.text, "stages.sh": "\n".join(stages)}
        for name, text in code.items():
            scripts.write(here.code / name, text)
        if private:
            entries = [f"{rank} {name}={value}" for rank, name, value in private]
            scripts.write_entries(here.private_variables, [*entries, "end"])
        submission = self.submission(folder, attempt)
        wrapper = [
            "#!/bin/bash",
            *submission.header,
            *head,
            *scripts.wrapper(plan, self.tick, self.role_scripts),
        ]
        for path in {here.path / f"{attempt.name}.sh", submission.script}:
            scripts.write(path, "\n".join(wrapper))

    def submission(self, folder: TaskFolder, attempt: Attempt) -> Submission:
        here, cwd = folder.attempt(attempt.number), self.run.plan.submit_dir
        return Submission(
            attempt.name, here.path / f"{attempt.name}.sh", here.log, cwd, self._variables.public
        )

    def add_to_history(self, attempt: Attempt) -> None:
        self.site.add_to_history(self.run, attempt, self.part_of_history)

    @cached_property
    def _variables(self) -> Variables:
        env = self.site.environment(self.run.plan, self.run.world.env)
        return Variables(self.run.plan, env, self._export(), self.odd_names, self.site.gpu_lists)

    def _export(self) -> str:
        return ""

    @abstractmethod
    def _settings(self, restarts: int) -> dict[str, object]:
        """For both scripts. They replace the site's."""

    @abstractmethod
    def _work(self, file: Path) -> list[str]:
        """What stages.sh does after the preflight. `file` has the command's text."""
