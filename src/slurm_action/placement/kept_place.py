"""Makes a job one that a later run can take over: Slurm gets no code, variable or secret of this run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..engine.context import RunContext
from ..jobdir.folder import FILESYSTEM_PATIENCE, SENT_VARIABLES, AttemptFolder
from ..model.scheduler import Submission
from ..model.task import Attempt
from ..node import SOURCES, assignments
from ..slurm import like_sbatch, request, takeover
from ..util.text import digest
from . import scripts
from .base import Site
from .variables import Variables


class KeptPlace:
    def __init__(self, run: RunContext, site: Site, variables: Variables) -> None:
        self._world, self._site, self._variables = run.world, site, variables
        self._folder = run.folder.path
        self._plan = run.plan._replace(request=request.without(run.plan.request, "chdir"))

    def submission(self, here: AttemptFolder, attempt: Attempt) -> Submission:
        """The attempt's name is not in the script's path, which Slurm shows even after a takeover."""
        plan, lane = self._plan, self._plan.lane
        script, folder = here.path / f"place-{lane}.sh", here.place_folder(attempt.name, lane)
        plain = Submission(attempt.name, script, here.log, str(folder), self._sent)
        whole = self._site.submission(plan, attempt, plain, self._variables)
        return whole._replace(
            arguments=request.replacing(whole.arguments, "exclude", whole.exclusions),  # not a file's name
            request=self._request,
        )

    def write(self, here: AttemptFolder, attempt: Attempt, lines_of_wrapper: Sequence[str]) -> None:
        plan, submission = self._plan, self.submission(here, attempt)
        wrapper = here.wrapper(attempt.name, plan.lane)
        scripts.write(wrapper, "\n".join(lines_of_wrapper))
        export = self._site.export(plan, self._world.env)
        sent, own = (_as_entries(env, export) for env in (submission.env, self._variables.public))
        first = assignments(sent_first=sent, owner=here.path.stat().st_uid)
        batch_script = ["#!/bin/bash", *submission.header, *first, SOURCES["place.sh"]]
        scripts.write(submission.script, "\n".join(batch_script))
        settings = assignments(
            folder=self._folder,
            patience=FILESYSTEM_PATIENCE,
            wrapper=wrapper,
            as_submitted=like_sbatch.submitters_variables(plan, attempt.name),
            umask=f"{_umask():04o}",
        )
        parts = ("common.sh", self._site.node_script, "handed_over.sh", "take_place.sh")
        scripts.write(
            Path(submission.cwd, "start"), "\n".join([*settings, *(SOURCES[name] for name in parts)])
        )
        scripts.write_entries(Path(submission.cwd, SENT_VARIABLES), own)

    @cached_property
    def _sent(self) -> dict[str, str]:
        env = self._world.env
        own = [self._plan.submit_dir, *filter(None, map(env.get, ("GITHUB_WORKSPACE", "RUNNER_TEMP")))]
        return takeover.variables(
            self._variables.public, self._world.machine, list(map(os.path.abspath, own))
        )

    @cached_property
    def _request(self) -> str:
        """The batch script counts too, as another release's may expect other files."""
        asked, is_secret = self._plan.request, self._variables.is_secret
        arguments, header = (request.without_secrets(words, is_secret) for words in asked[:2])
        asked = asked._replace(arguments=arguments, header=header)
        sent = request.less_overruled(asked, self._sent)
        options, warns = self._plan.options, request.value(asked, "signal", sent)
        earlier_by = warns and options.teardown and options.teardown_timeout  # see like_sbatch.time_warning
        return digest(
            takeover.request_digest(asked, sent, self._world.machine), earlier_by, SOURCES["place.sh"]
        )


def _as_entries(env: Mapping[str, str], export: str) -> list[str]:
    """Those that the user's --export lets reach the job. Slurm's own always do."""
    return [
        f"{name}={value}"
        for name, value in env.items()
        if request.lets_through(export, name) or name.startswith("SLURM_")
    ]


def _umask() -> int:
    """It can be read only by setting it. The moment's value is the stricter, for any other thread."""
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
