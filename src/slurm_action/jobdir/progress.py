"""A task's attempts, saved at every step so that another process can carry the task on."""

from __future__ import annotations

import contextlib

from ..model.task import Task
from ..util.errors import Rejected, Unavailable
from . import formats
from .folder import TaskFolder


class Progress:
    def __init__(self, folder: TaskFolder) -> None:
        self.folder = folder
        has_begun = folder.has("progress.json")
        if not (has_begun or folder.job.is_readable()):  # an empty listing would pass for a new task
            raise Unavailable(f"Cannot read the job folder {folder.job.path}. Check its filesystem.")
        try:
            self.task = formats.read_task(folder.load("progress.json")) if has_begun else Task()
        except formats.DAMAGE:
            raise Rejected(f"{folder.path}/progress.json is damaged. End the job with scancel.") from None

    def save(self) -> None:
        self.folder.save("progress.json", formats.write_task(self.task))

    def try_to_save(self) -> None:
        """For what another runner could find out again. A moment over quota must not cost the job."""
        with contextlib.suppress(OSError):
            self.save()
