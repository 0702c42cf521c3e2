"""All that a run needs from its options and files. config/ makes it, and the job folder keeps it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..util.text import Word
from .fit import Fit
from .options import Options
from .rules import Rule
from .scheduler import SchedulerKind

GITHUBS_BASH = "bash --noprofile --norc -eo pipefail {0}"
"""What `shell: bash` stands for."""


class Role(Word):
    """cli/wiring.py chooses the placement by it."""

    JOB = "job"  # a command in a Slurm job of its own
    ALLOCATION = "allocation"  # a Slurm job that is held for steps
    ENTERED = "entered"  # the same from `enter`, so that every later shell step goes to it
    STEP = "step"  # a command in a held allocation
    PLAIN_STEP = "plain-step"  # the same from a workflow's run step, whose evidence `release` uploads

    @property
    def is_held(self) -> bool:
        return self in (Role.ALLOCATION, Role.ENTERED)


class Work(NamedTuple):
    """The user's command, as one file and the program that runs it."""

    argv: list[str]
    """{0} stands for the file."""
    text: str
    arguments: Sequence[str] = ()
    """A script's arguments. They follow `argv`, and a {0} in them stays as it is."""
    has_default_shell: bool = False
    """The user named no shell, so sh may stand in for bash in an image that has none."""
    suffix: str = ""
    """The file's, such as .ps1, without which pwsh does not run it."""


class Request(NamedTuple):
    """What is asked of sbatch. slurm/request.py reads it.

    Slurm ranks a site's SBATCH_* variables between `arguments` and `header`, and so it must stay.
    """

    arguments: list[str]
    header: list[str]
    emulated: dict[str, str] = {}
    """output, error, open-mode, job-name and requeue (yes or no), which sbatch is not given."""
    above_site: Sequence[str] = ()
    """Options that are not in `arguments`, and yet beat the site's variables."""
    passed_on: Sequence[str] = ()
    """A script's #PBS, #BSUB and burst buffer lines that Slurm interprets itself."""
    for_pyxis: Sequence[str] = ()
    """pyxis's options, which go to the command's srun. With an empty value, --container-image has given way
    to `container`, and --container-workdir is the image's own."""
    withheld: Sequence[str] = ()
    """The variables that stood for such options. The job does not get them."""


class Workflow(NamedTuple):
    """The part of a step's environment that the workflow has set. It beats Slurm's, and setup's."""

    names: Sequence[str] = ()
    path: Sequence[str] = ()
    """The folders that it has put at the front of PATH."""
    since_allocate: Sequence[str] = ()
    """Those of `names` that are new, or have changed, since the step's allocation began."""
    path_end: Sequence[str] = ()
    """The folders that it has added further back, as with PATH=$PATH:/tools."""


class Origin(NamedTuple):
    """Where a run comes from."""

    repository: str = ""
    workflow: str = ""
    job: str = ""
    """A digest of these two, the workflow's job, its matrix values and the option `name`."""
    step: str = ""
    """A digest of the step's id, and of the inputs if it is in one of our reusable workflows."""


class Plan(NamedTuple):
    written: dict[str, str]
    """The text of each option that was given."""
    id: str
    fence: str
    """The token that ends ::stop-commands::. Unlike the id, it is in no path that the job sees."""
    name: str
    scheduler: SchedulerKind
    """For `scheduler: auto`, the host that submits makes the final choice."""
    submit_dir: str
    workdir: str
    """Where the command runs: the working directory, unless --chdir leads elsewhere."""
    work: Work
    request: Request
    rules: tuple[Rule, ...] | None
    """None stands for the built-in rules."""
    github_files: list[str]
    script: str = ""
    """The absolute path of the user's batch script, if the work is one."""
    role: Role = Role.JOB
    title: str = ""
    """What summaries and artifacts call it."""
    inherited: Sequence[str] = ()
    """The options that a step has from its allocation."""
    globs_from: str = ""
    """Where `logs` and `junit` are looked for, if not in `workdir`."""
    shards: Sequence[int] = ()
    """The shards' numbers: 1 to `shards`, or an array's indices. Empty for a run of one task."""
    array_step: int = 0
    """SLURM_ARRAY_TASK_STEP, if the shards come from --array."""
    workflow: Workflow = Workflow()
    shares: Mapping[int, Sequence[str]] = {}
    """The lines of `split` for each shard that has any."""
    origin: Origin = Origin()
    place_key: str = ""
    """With keep-place, a digest of the job and the change: runs that share it may share a place."""
    fit: Fit = Fit()
    profile: str = ""
    rivals: Sequence[Plan] = ()
    """The plans of the other profiles, if several race."""
    lane: int = 0
    """In a race, the profile's position in the list, from 1."""

    @property
    def racers(self) -> list[Plan]:
        return [self._replace(rivals=()), *self.rivals]

    def for_each_profile(self, change: Callable[[Plan], Plan]) -> Plan:
        first, *rivals = map(change, self.racers)
        return first._replace(rivals=tuple(rivals))

    @property
    def needs_its_runner(self) -> bool:
        """The job may outlast its run in the queue, so it begins only after a sign of life."""
        return bool(self.place_key or self.lane)

    @property
    def options(self) -> Options:
        return _options(tuple(self.written.items()))

    @property
    def may_requeue(self) -> bool:
        return self.request.emulated.get("requeue") != "no"

    @property
    def tasks(self) -> Sequence[int | None]:
        """The shards' numbers, or None for the one task of a run that has no shards."""
        return self.shards or [None]

    @property
    def evidence_roots(self) -> list[str]:
        """Call it on the host that submits, whose home ~ stands for."""
        return [os.path.normpath(os.path.expanduser(root)) for root in self.options.evidence_roots]


@lru_cache(maxsize=8)
def _options(written: tuple[tuple[str, str], ...]) -> Options:
    return Options(dict(written))
