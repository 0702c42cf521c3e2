"""Splits a job's variables between the scheduler and a private file.

node/environment.sh puts the parts together again, in the order that docs/reference.md gives.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..jobdir.shared_secrets import SharedSecrets, secrets_of
from ..model import environment
from ..model.plan import Plan
from ..slurm import request
from ..util import secrets
from ..util.text import Word


class Rank(Word):
    """How the node treats a variable of the private file."""

    MACHINE = "machine"  # Slurm's prolog and setup can change it
    WORKFLOW = "workflow"
    GPUS = "gpus"  # the workflow's, unless Slurm has granted GPUs
    FEWER_GPUS = "fewer-gpus"  # a step's choice among those that Slurm has granted
    FRONT_OF_PATH = "front-of-path"
    ODD_NAME = "odd-name"  # bash cannot hold a name such as my-flag


class Variables:
    """Some sites store each job's environment for good, so no secret is among what the scheduler carries."""

    def __init__(
        self,
        plan: Plan,
        env: Mapping[str, str],
        export: str,
        odd_names: Rank | None,
        gpu_lists: Sequence[str],
    ) -> None:
        """`export` is the user's --export. `odd_names` is the rank of odd names that are no secret."""
        self._workflow, self._odd_names = plan.workflow, odd_names
        self._secrets = [*secrets_of(plan, env), *SharedSecrets(None, env).read()]
        self._export, self._gpu_lists = export, gpu_lists
        self.public: dict[str, str] = {}
        self.private: list[tuple[Rank, str, str]] = []
        """These reach the node in a file that only the user can read."""
        assigned = dict(request.assigned_in(export))
        for name, value in environment.for_own_tools(environment.for_job(env)).items():
            is_secret = self.is_secret(name, value)
            rank = self._rank(name, is_secret)
            if rank and name not in assigned and request.lets_through(export, name):
                self.private.append((rank, name, value))
            # The workflow's BASH_ENV goes only to the command, unless there is a setup that may need it.
            is_the_commands = name == "BASH_ENV" and rank is Rank.WORKFLOW and not plan.options.setup
            if not (is_secret or is_the_commands) and rank in (None, Rank.MACHINE, Rank.WORKFLOW):
                self.public[name] = request.without_secrets_in(name, value, self.is_secret)
        self.private += [(Rank.MACHINE, *pair) for pair in assigned.items() if self.is_secret(*pair)]
        if request.lets_through(export, "PATH"):
            self.private += [(Rank.FRONT_OF_PATH, "PATH", folder) for folder in plan.workflow.path]

    def is_secret(self, name: str, value: str) -> bool:
        is_needed = re.fullmatch(request.NEEDED_BY_SBATCH, name)
        return not is_needed and (secrets.is_secret_name(name) or secrets.is_in(value, self._secrets))

    def as_sent(self) -> list[str]:
        """A name stands alone if the user's --export holds it back. Its absence is not Slurm's doing."""
        return [
            f"{name}={value}" if request.lets_through(self._export, name) else name
            for name, value in self.public.items()
        ]

    def _rank(self, name: str, is_secret: bool) -> Rank | None:
        """None for a variable that the scheduler alone carries."""
        if not re.fullmatch(r"[A-Za-z_]\w*|BASH_FUNC_.+", name, re.ASCII):
            return Rank.ODD_NAME if is_secret else self._odd_names
        if name not in self._workflow.names:
            return Rank.MACHINE if is_secret or name == "ENVIRONMENT" else None
        if name in self._gpu_lists:
            return Rank.FEWER_GPUS if name in self._workflow.since_allocate else Rank.GPUS
        return Rank.WORKFLOW
