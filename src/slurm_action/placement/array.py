"""Shards as the tasks of a Slurm array. Each task runs the wrapper of the attempt that its index leads to."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..jobdir.folder import FILESYSTEM_PATIENCE, TaskFolder
from ..model.scheduler import JobId, Submission
from ..model.task import Attempt
from ..node import SOURCES, assignments
from ..slurm import like_sbatch
from ..util import files
from . import scripts
from .own_job import OwnJob


class Array(OwnJob):
    """An attempt that is in no array, as at a site that allows none, is a plain job."""

    has_arrays = True
    _has_told_of_pieces = False

    def write_scripts(self, folder: TaskFolder, attempt: Attempt, restarts: int) -> None:
        super().write_scripts(folder, attempt, restarts)
        files.link(folder.attempt(attempt.number).path / "wrapper", f"{attempt.name}.sh")

    def join(self, members: Sequence[tuple[TaskFolder, Attempt]]) -> None:
        folder, first = members[0]
        scontrol = self._arrays / "bin" / "scontrol"
        if not scontrol.exists():
            scontrol.parent.mkdir(parents=True, exist_ok=True)
            files.replace(scontrol, SOURCES["scontrol.sh"].encode(), 0o700)
        if not first.array:
            return
        here = self._folder_of(first)
        here.mkdir(exist_ok=True)
        for member in members:
            self.rejoin(*member)
        submission = self.submission(folder, first)
        settings = assignments(
            folder=self.run.folder.path,
            array=here,
            script_link=submission.script.parent,
            patience=FILESYSTEM_PATIENCE,
        )
        lines = ["#!/bin/bash", *submission.header, *settings, SOURCES["common.sh"], SOURCES["array.sh"]]
        scripts.write_batch_script(here / f"{first.array}.sh", submission.script, "\n".join(lines))

    def rejoin(self, folder: TaskFolder, attempt: Attempt) -> None:
        here = self._folder_of(attempt)
        files.link(
            here / str(attempt.array_index), os.path.relpath(folder.attempt(attempt.number).path, here)
        )

    def leave(self, attempt: Attempt) -> None:
        (self._folder_of(attempt) / str(attempt.array_index)).unlink(missing_ok=True)

    def submission(self, folder: TaskFolder, attempt: Attempt) -> Submission:
        if not attempt.array:
            return super().submission(folder, attempt)
        plan, name, here = self.run.plan, attempt.array, self._folder_of(attempt)
        whole = Submission(name, here / f"{name}.sh", here, plan.submit_dir, self._variables.public)
        whole = self.site.submission(plan, attempt, whole, self._variables)
        whole = whole._replace(array=attempt.indices, may_requeue=plan.may_requeue)
        return whole if attempt.array_index == folder.shard else like_sbatch.with_other_indices(whole)

    def news_of_submission(self, how: str, attempt: Attempt) -> str:
        if not attempt.array:
            return super().news_of_submission(how, attempt)
        array = f"array {JobId(attempt.job_id).whole}_[{attempt.indices[:200]}]"
        return f"{how} {array} ({attempt.array}){self._avoiding(attempt)}. {self.fit(attempt).reason}".strip()

    def note_submitted(self, attempt: Attempt) -> None:
        """The first array's id is that of the whole. A node notes it too, if its task starts sooner."""
        own = JobId(attempt.job_id).whole
        with contextlib.suppress(OSError):
            files.create(self.run.folder.array_id, f"{own}\n".encode())
        whole = files.peek(self.run.folder.array_id).decode(errors="replace").strip()
        is_retry_of_a_shard = attempt.number > 1 and not like_sbatch.uses_array_ids(self.run.plan)
        if whole not in ("", own) and not (is_retry_of_a_shard or self._has_told_of_pieces):
            self._has_told_of_pieces = True
            self.run.world.console.notice(
                f"Job {own} is a later piece of array {whole}. Its tasks see SLURM_ARRAY_JOB_ID={whole}, "
                "but Slurm does not know them by that id, so dependencies on it will not wait for them. "
                "Requeueing by it works only through the scontrol on the job's PATH."
            )

    def _folder_of(self, attempt: Attempt) -> Path:
        return self._arrays / attempt.array

    @property
    def _arrays(self) -> Path:
        return self.run.folder.path / "arrays"
