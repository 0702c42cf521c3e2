"""The verdicts, and the one table of what each means: its exit code, its retries and its wording."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from ..util.errors import Interrupted
from ..util.text import Word


class Verdict(Word):
    SUCCESS = "success"
    FAILURE = "failure"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    NODE_FAULT = "node-fault"
    PREEMPTED = "preempted"
    INFRASTRUCTURE = "infrastructure"
    QUEUE_TIMEOUT = "queue-timeout"
    OUTAGE = "outage"

    @property
    def meaning(self) -> Meaning:
        return _MEANINGS[self]


class Party(Enum):
    """Who is answerable for a verdict."""

    NOBODY = "nobody"
    CODE = "code"
    PERSON = "person"
    CLUSTER = "cluster"


class Budget(Enum):
    """The option that limits the retries after a verdict."""

    NONE = ""
    RETRIES = "retries"
    PREEMPT_RETRIES = "preempt-retries"


class Meaning(NamedTuple):
    exit_code: int
    party: Party
    budget: Budget
    headline: str
    next_step: str
    costs_the_nodes: bool = False
    """A step is tried again in a new allocation."""


_MEANINGS = {
    Verdict.SUCCESS: Meaning(0, Party.NOBODY, Budget.NONE, "passed", ""),
    Verdict.FAILURE: Meaning(
        1,  # only if the job has no exit code of its own
        Party.CODE,
        Budget.NONE,
        "the job's own commands failed",
        "Fix what the tests or the logs below report.",
    ),
    Verdict.TIMEOUT: Meaning(
        124,
        Party.CODE,
        Budget.NONE,
        "the job ran out of time",
        "See in the log where it stood. If it was not stuck, raise the limit that it met.",
    ),
    Verdict.OUT_OF_MEMORY: Meaning(
        137, Party.CODE, Budget.NONE, "the job ran out of memory", "Raise mem, or run fewer things at once."
    ),
    Verdict.CANCELLED: Meaning(
        130, Party.PERSON, Budget.NONE, "the job was cancelled", "Run it again if that was not meant."
    ),
    Verdict.REJECTED: Meaning(
        64,
        Party.CODE,
        Budget.NONE,
        "the request cannot work",
        "Correct it as the message says. Running it again will not help.",
    ),
    Verdict.NODE_FAULT: Meaning(
        77,
        Party.CLUSTER,
        Budget.RETRIES,
        "a node failed",
        "Tell the cluster's administrators. If it fails on every node, suspect the check instead.",
        costs_the_nodes=True,
    ),
    Verdict.PREEMPTED: Meaning(
        75,
        Party.CLUSTER,
        Budget.PREEMPT_RETRIES,
        "the cluster took the nodes back",
        "Run it again, or raise preempt-retries.",
        costs_the_nodes=True,
    ),
    Verdict.INFRASTRUCTURE: Meaning(
        75,
        Party.CLUSTER,
        Budget.RETRIES,
        "the cluster failed",
        "Run it again. If it keeps happening, run doctor.",
    ),
    Verdict.QUEUE_TIMEOUT: Meaning(
        75,
        Party.CLUSTER,
        Budget.NONE,
        "the job never started",
        "Run it again, ask for less, or raise queue-timeout.",
    ),
    Verdict.OUTAGE: Meaning(
        78,
        Party.CLUSTER,
        Budget.NONE,
        "something that the job needs is down",
        "Run it again when the outage is over.",
    ),
}


class Judgement(NamedTuple):
    """A verdict, with its reason and what follows from it."""

    verdict: Verdict
    exit_code: int
    reason: str
    avoid: Sequence[str] = ()
    """Nodes that this run's retries stay away from."""
    blamed: Sequence[str] = ()
    """Nodes that enter the quarantine, if the same job then does better on other nodes."""
    unstartable: Sequence[str] = ()
    """Nodes on which the job could not begin. Two of them point at the request, not at the nodes."""
    rule: str = ""
    turned_away: bool = False
    """An outage was reported while the job was queued, so the job did no work when it started."""
    sheds_exclusions: bool = False
    """Avoiding bad nodes kept the job from starting. It is sent again avoiding fewer, on no budget."""
    outgrew_its_fit: bool = False
    """The job met the limit that fit-time had chosen."""
    lost_its_place: bool = False
    """While its runner was away, the job started and did no work, or another run took it."""

    @property
    def costs_no_retry(self) -> bool:
        return self.sheds_exclusions or self.outgrew_its_fit or self.lost_its_place


def judgement(verdict: Verdict, reason: str) -> Judgement:
    return Judgement(verdict, verdict.meaning.exit_code, reason)


CANCELLED = judgement(Verdict.CANCELLED, str(Interrupted()))
