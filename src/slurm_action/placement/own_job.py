"""Placements that submit a job: one for a command, or one that is held for later steps."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..engine.calls import persist_now
from ..engine.gate import Gate
from ..engine.placement import LostNodes, Until
from ..jobdir.folder import AttemptFolder, JobFolder, TaskFolder
from ..model import environment
from ..model.hostlist import in_brief
from ..model.record import Record
from ..model.scheduler import Submission
from ..model.task import Attempt, Task
from ..model.verdict import Judgement
from ..util import files
from . import scripts
from .base import ScriptedPlacement
from .variables import Rank


class OwnJob(ScriptedPlacement):
    def submission(self, folder: TaskFolder, attempt: Attempt) -> Submission:
        return self.site.submission(
            self.run.plan, attempt, super().submission(folder, attempt), self._variables
        )

    def notices(self) -> Iterable[str]:
        return self.site.notices(self.run.plan, self.run.folder.path)

    def news_of_submission(self, how: str, attempt: Attempt) -> str:
        return f"{how} job {attempt.job_id} ({attempt.name}){self._avoiding(attempt)}{self.site.where}."

    def _avoiding(self, attempt: Attempt) -> str:
        return f", avoiding {in_brief(attempt.excluded)}" if attempt.excluded else ""

    def _export(self) -> str:
        return self.site.export(self.run.plan, self.run.world.env)

    def _settings(self, restarts: int) -> dict[str, object]:
        return self.site.job_settings(self.run.plan, self.run.world.env, restarts)

    def _work(self, file: Path) -> list[str]:
        return scripts.command(self.run, file, self.run.folder.images)


class Allocation(OwnJob):
    """It has no command. After setup and the preflight, node/serve.sh runs the steps that it is handed."""

    role_scripts = ("serve.sh",)
    odd_names = Rank.ODD_NAME  # or the variable would reach every step

    def allocation(self) -> JobFolder:
        return self.run.folder

    def close(self) -> None:
        self.run.folder.withdraw_steps()

    async def admit(self, gate: Gate, task: Task) -> Judgement | LostNodes | None:
        """The variables are kept before any wait, or a step that took over would send its own."""
        if not task.attempts:
            world, folder = self.run.world, self.run.folder
            env = environment.for_job(self.site.environment(self.run.plan, world.env))
            persist_now(world.clock, folder, lambda: folder.keep_environment(env))
        return await super().admit(gate, task)

    def write_scripts(self, folder: TaskFolder, attempt: Attempt, restarts: int) -> None:
        super().write_scripts(folder, attempt, restarts)
        scripts.write_entries(folder.attempt(attempt.number).sent_variables, self._variables.as_sent())

    def readiness(self) -> Until:
        """The node answers a ping once it is set up, and any step that has ended is gone."""
        token, pinged = files.token(), set()

        def has_answered(folder: AttemptFolder, record: Record) -> bool:
            if folder.path not in pinged and not folder.has_unread_step():
                with contextlib.suppress(OSError):  # the next look tries again
                    folder.ping(token)
                    pinged.add(folder.path)
            return record.ready == token and not record.ended

        return has_answered

    async def before_retry(self, task: Task) -> None:
        lost = task.attempts[-1]
        if lost.judgement and not task.judgements:
            gone = "A new one is queued, so files on the nodes' own disks and running processes are gone."
            self.run.world.console.warn(
                f"The allocation, job {lost.job_id}, has ended. {lost.judgement.reason} {gone}"
            )

    def report_globs(self) -> Sequence[str]:
        return ()  # it must never move its steps' reports aside

    def owns_workspace_files(self, attempt: Attempt) -> bool:
        return attempt.phase not in ("", "run")

    def add_to_history(self, attempt: Attempt) -> None:
        """Its steps count their own hours."""
        if attempt.held:
            self.site.add_to_history(
                self.run, replace(attempt, run_seconds=attempt.setup_seconds), "allocation"
            )
        else:
            super().add_to_history(attempt)

    def _settings(self, restarts: int) -> dict[str, object]:
        idle_timeout = math.ceil(self.run.plan.options.idle_timeout)
        return {
            **super()._settings(restarts),
            "may_requeue": False,
            "outage_pause": 0,
            "idle_timeout": idle_timeout,
        }

    def _work(self, file: Path) -> list[str]:
        return [': >"$sa_scratch/held"']
