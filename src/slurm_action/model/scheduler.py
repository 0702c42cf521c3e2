"""What a run needs from a scheduler, and the answers that it can get."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, Flag, auto
from pathlib import Path
from typing import NamedTuple

from ..util.text import Word
from .record import Record


class SchedulerKind(Word):
    SLURM = "slurm"
    LOCAL = "local"


class JobState(Word):
    """The values are what the `state` output shows where the scheduler gave no word of its own."""

    UNKNOWN = ""
    QUEUED = "PENDING"
    RUNNING = "RUNNING"
    OTHERWISE_ALIVE = "ALIVE"  # such as suspended, or any state that a later Slurm adds
    COMPLETING = "COMPLETING"
    REQUEUED = "REQUEUED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMEOUT = "TIMEOUT"
    DEADLINE = "DEADLINE"
    OUT_OF_MEMORY = "OUT_OF_MEMORY"
    NODE_FAIL = "NODE_FAIL"
    BOOT_FAIL = "BOOT_FAIL"
    PREEMPTED = "PREEMPTED"


NODE_FAILURES = (JobState.NODE_FAIL, JobState.BOOT_FAIL)
_ENDED = (
    *(JobState.COMPLETED, JobState.FAILED, JobState.CANCELLED, JobState.TIMEOUT, JobState.DEADLINE),
    *(JobState.OUT_OF_MEMORY, JobState.PREEMPTED, *NODE_FAILURES),
)


class Obstacle(Flag):
    """What keeps a queued job from starting, other than its turn."""

    NONE = 0
    HOPELESS = auto()  # no wait can help, as with a time above the partition's limit
    TOO_FEW_NODES = auto()  # avoiding fewer nodes might help
    FAILED_LAUNCH = auto()  # a node could not start the job, and it is now held for good
    HELD = auto()  # it waits until someone releases it


class NodeState(Enum):
    IN_SERVICE = auto()
    DRAINED = auto()
    DOWN = auto()


class JobId(str):
    """Such as 4711, or 4711_3 for a task of an array. Given an empty id, sacct would print every job."""

    def __new__(cls, text: str) -> JobId:
        if not cls.is_valid(text):
            raise ValueError(f"not a job id: {text!r}")
        return super().__new__(cls, text)

    @staticmethod
    def is_valid(text: str) -> bool:
        return bool(re.fullmatch("[1-9][0-9]{0,9}(_[0-9]{1,10})?", text))

    @property
    def whole(self) -> JobId:
        """That of the array, or else this one."""
        return JobId(self.partition("_")[0])

    @property
    def task(self) -> int | None:
        """The index in the array."""
        return int(self.partition("_")[2]) if "_" in self else None


class Job(NamedTuple):
    id: JobId
    name: str
    """Unique to the attempt, or to its array. Ids are reused, so only this proves that a row is this job's.

    It is in the path of the submitted script. It is also the name in Slurm, unless the user has chosen one.
    """
    cluster: str = ""
    restarts: int = 0
    """How often Slurm had requeued the job before this attempt."""
    number: str = ""
    """Of an array's task that has started: its own SLURM_JOB_ID, which Slurm's lines in the log bear."""


class Named(NamedTuple):
    """A job whose id may not be known."""

    name: str
    task: int | None = None
    """Its index, if it is one task of the array of this name."""


class Status(NamedTuple):
    state: JobState = JobState.UNKNOWN
    reason: str = ""
    """The scheduler's own text, such as Priority. It is only shown, and compared with the one before."""
    nodes: tuple[str, ...] = ()
    exit_code: int | None = None
    signal: int = 0
    restarts: int = 0
    expected_start: str = ""
    own_word: str = ""
    """The scheduler's word for the state, where that says more, such as SUSPENDED."""
    obstacle: Obstacle = Obstacle.NONE
    explanation: str = "Slurm has not looked at it yet"
    """Why the job is queued, in plain words."""
    cancelled_by: int | None = None
    drained: tuple[str, ...] = ()
    """Those of its nodes that Slurm has taken out of service. Asked only after a node or launch failure."""
    preempting: bool = False
    """Slurm has chosen the job for preemption. In the grace time only its steps are signalled."""
    step_out_of_memory: bool = False
    given_up_by_another: bool = False
    """Of a step: another step has ended the allocation, to have its nodes replaced."""
    from_accounting: bool = False
    """Only accounting gave this end. It does not record a preemption that the job ended within."""
    left_its_array: bool = False
    """Slurm knows the array, but not this task. One that is cancelled while queued leaves no other trace."""
    time_limit: int = 0
    """The seconds that Slurm has granted to a job that has started, if they are known."""

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def queued(self) -> bool:
        return self.state is JobState.QUEUED

    @property
    def label(self) -> str:
        """The state, for a person."""
        is_vague = self.state in (JobState.QUEUED, JobState.OTHERWISE_ALIVE, JobState.UNKNOWN)
        return (self.own_word if is_vague else "") or self.state.value


def status_from_label(label: str) -> Status:
    """For a state that was stored."""
    known = {state.value: state for state in JobState}
    return Status(known.get(label, JobState.OTHERWISE_ALIVE), own_word=label)


class Gone(NamedTuple):
    """The scheduler answered, and knows no such job."""

    knows_its_array: bool = False


class NoAnswer(NamedTuple):
    """The scheduler failed, hung, or said something unintelligible. This changes nothing."""

    message: str


class Question(NamedTuple):
    """How does this job stand?"""

    job: Job
    record: Callable[[], Record]
    """What the job has written so far, which may grow while the scheduler takes its time."""
    max_age: float = 0
    """An answer that is this many seconds old will do, such as one that another run got."""
    is_hasty: bool = False
    """The question is put again in a moment, so a job that is only just ending needs no closer look."""
    is_overdue: bool = False
    """The job has seemed to be ending for minutes, so a second-best answer will do."""


class Listing(Enum):
    LISTED = auto()
    UNLISTED = auto()  # the job has left the queue, and its end may yet be learnt
    FORGOTTEN = auto()  # nothing knows the job
    NO_ANSWER = auto()


class Observation(NamedTuple):
    listing: Listing
    status: Status = Status()
    """For a job that is not LISTED, only an ended state can be trusted."""
    doubt: str = ""
    """Why this says nothing of whether the job lives. Empty if it does."""


class LoggedEnd(NamedTuple):
    """What the scheduler wrote into a job's log. It is still there when the controller has forgotten it."""

    state: JobState | None = None
    """Why the job was ended, if the log says so."""
    requeued: bool = False
    cancelled: bool = False
    """The job was ended for none of the reasons above, as after scancel."""
    step_cancelled: bool = False
    step_out_of_memory: bool = False
    steps_out_of_memory: tuple[str, ...] = ()
    """The numbers of the srun steps in which that happened."""
    requeue_refused: bool = False
    unreachable_nodes: tuple[str, ...] = ()
    """Those on which srun could not start a task, as their daemon did not answer."""
    controller_unreachable: bool = False
    """srun started nothing, as the controller did not answer."""
    first_failed_task: int | None = None
    """The exit code of the first task that srun reported, before it ended any itself."""


class Refusal(Word):
    UNSURE = "unsure"  # the request may have arrived, and only the reply been lost
    TRANSIENT = "transient"  # a later try may work
    PERMANENT = "permanent"  # the request is at fault
    UNCLEAR = "unclear"  # the text is not understood, such as that of a site's submit filter


class Limit(Enum):
    """The kind of limit that may be behind the refusal of an array."""

    NONE = auto()
    JOBS = auto()  # fewer tasks may be taken
    ARRAYS = auto()  # lower indices may be taken, or no array at all


class NotSubmitted(NamedTuple):
    kind: Refusal
    message: str
    may_exist: bool = False
    """The scheduler itself did not conclude the refusal, so a job may have been made all the same."""
    lacks_nodes: bool = False
    in_maintenance: bool = False
    limit: Limit = Limit.NONE


class Submission(NamedTuple):
    name: str
    script: Path
    log: Path
    """For an array, the folder in which INDEX/log is each task's."""
    cwd: str
    env: Mapping[str, str]
    arguments: Sequence[str] = ()
    exclusions: str = ""
    """All the nodes that the job stays away from, the user's and the learned, as a host list."""
    shown_name: str = ""
    """The user's own name for the job."""
    header: Sequence[str] = ()
    """The directives at the head of the script."""
    array: str = ""
    """The indices, such as 1-200%10."""
    may_requeue: bool = False
    """From the start. A plain job allows that itself, once it has begun."""
    time_limit: str = ""
    comment: str = ""
    """The values that count among `arguments` and `header`, for a job that is taken over."""
    request: str = ""
    """With keep-place, a digest of all that a takeover cannot change."""


class Scheduler(ABC):
    """Each call may take until its timeout. Those that take several jobs cost one command for all.

    The defaults are for a scheduler with one machine, which writes nothing into a job's log.
    """

    lag: float = 0
    """How long a file that the job wrote may stay hidden from the runner."""
    query_gap: float = 0
    """For how long shards' questions gather, so that they share a command."""
    can_avoid_nodes = False
    meanwhile: Callable[[], None] | None = None
    """Called ten times a second while a command runs, so that logs keep flowing. The engine sets it."""

    @abstractmethod
    def submit(self, submission: Submission) -> Job | NotSubmitted: ...

    @abstractmethod
    def find(self, name: str) -> Job | Gone | NoAnswer:
        """The job or the whole array of this name, whose id was never learnt."""

    @abstractmethod
    def observe(self, questions: Sequence[Question]) -> list[Observation]: ...

    def cancel(self, jobs: Sequence[Job], timeout: float) -> bool:
        """True if nothing more has to be done. The job also ends itself, since its attempt is revoked."""
        return True

    def cancel_named(self, jobs: Sequence[Named], timeout: float) -> bool:
        return True

    def cancel_twins(self, job: Job, timeout: float) -> bool:
        """Cancels the other jobs of this one's name. Those that run already end by themselves."""
        return True

    def queued_in(self, folders: Sequence[str]) -> dict[str, Job] | NoAnswer:
        """This user's queued jobs that have these working directories, whose last parts are unique."""
        return NoAnswer("There is no queue.")

    def take_over(self, job: Job, submission: Submission) -> str:
        """Makes a queued job this submission's, with its name, log and directory. Returns any refusal."""
        return "There is no queue."

    def could_place(self, submission: Submission) -> bool | None:
        """Whether the nodes that are up could ever run this. None if there is no answer."""
        return True

    def set_exclusions(self, job: Job, submission: Submission) -> bool:
        """Gives a queued job, or all of its array, this submission's exclusions. They keep their places."""
        return False

    def restart(self, job: Job, submission: Submission) -> bool:
        """Lets a job that was requeued start soon, with these exclusions. False if it is not queued."""
        return False

    def end_steps(self, job: Job, steps: Sequence[str]) -> bool:
        """Kills these srun steps, and lets the job go on. True if the scheduler took the order."""
        return True

    def node_states(self, cluster: str = "") -> dict[str, NodeState]:
        """Those of a job's cluster, or else of the clusters that the request names."""
        return {}

    def read_log(self, log_end: bytes, job: Job) -> LoggedEnd:
        return LoggedEnd()

    def command_line(self, submission: Submission) -> str:
        """How the job is submitted, as evidence."""
        return ""

    def describe(self, job: Job) -> str:
        """The scheduler's own account of the job, as evidence. It is never parsed."""
        return ""
