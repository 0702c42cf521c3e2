"""A site is the machines behind a placement: a Slurm cluster (cluster.py), or this machine (local.py)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ..engine.context import RunContext
from ..model.plan import Plan
from ..model.scheduler import Scheduler, Submission
from ..model.task import Attempt
from .variables import Variables


class Site(ABC):
    scheduler: Scheduler
    node_script: str
    """The one of node/ that gives the other scripts all that they need from the site."""
    has_other_nodes: bool
    ends_processes: bool
    """When a job ends, the site ends all that the job has started."""
    gpu_lists: Sequence[str] = ()
    """The variables in which it names the GPUs that it grants."""
    where = ""
    """What follows "Submitted job 12"."""

    # For any command that runs there

    def environment(self, plan: Plan, env: Mapping[str, str]) -> Mapping[str, str]:
        """The runner's, less what must not reach the site's jobs."""
        return env

    def settings(self, plan: Plan, env: Mapping[str, str]) -> dict[str, object]:
        """For `node_script`."""
        return {}

    def command_file(self, plan: Plan) -> str:
        """The last part of the command's $0."""
        return "command"

    def time_limit(self, plan: Plan) -> int | None:
        return None

    def add_to_history(self, run: RunContext, attempt: Attempt, part: str) -> None:
        """History counts a cluster's hours. `part` is that of history.Entry."""

    # For a job that is submitted to it

    @abstractmethod
    def accept(self, plan: Plan, env: Mapping[str, str], notice: Callable[[str], None]) -> Plan:
        """Checks the request on the host that will submit it, and finishes it."""

    def notices(self, plan: Plan, folder: Path) -> Iterable[str]:
        return ()

    def export(self, plan: Plan, env: Mapping[str, str]) -> str:
        """Which variables the user lets through, as in sbatch's --export. Empty for all."""
        return ""

    def job_settings(self, plan: Plan, env: Mapping[str, str], restarts: int) -> dict[str, object]:
        """They replace some of `settings`."""
        return {}

    def submission(self, plan: Plan, attempt: Attempt, plain: Submission, variables: Variables) -> Submission:
        """Adds the request to a submission that has only a script, a log and an environment."""
        return plain
