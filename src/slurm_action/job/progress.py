"""Where a run stands, saved at every step so that another process can carry on; and its result."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any

from ..errors import Rejected
from ..scheduler import Job, JobId
from ..verdict import Cause, Judgement, got_past
from .folder import JobFolder
from .record import PHASES
from .result import AttemptResult, Result, result_of


@dataclass(repr=False, eq=False)
class Attempt:
    number: int
    name: str
    reports_before: dict[str, list[int]]
    """The JUnit files that were there already."""
    job_id: str = ""
    cluster: str = ""
    in_doubt: bool = False
    """Set before sbatch is called, and cleared by a plain answer: a job may exist under the name."""
    may_linger: bool = False
    """A twin, a late job, or one whose scancel was not heard. It is cancelled by name at the next chance."""
    excluded: list[str] = field(default_factory=list)
    submitted_at: float | None = None
    started_at: float | None = None
    given_up: list[str] = field(default_factory=list)
    """The cause and its words, if the runner has decided to end the job."""
    may_work_until: float = 0
    """When a job that is cut off from Slurm must have seen its order to end. No retry begins before."""
    judgement: Judgement | None = None
    unshared: bool = False
    """It is judged, and the cluster's other jobs have yet to learn from it."""
    state: str = ""
    phase: str = ""
    nodes: list[str] = field(default_factory=list)
    exit_code: int | None = None
    queue_seconds: float = 0
    run_seconds: float = 0
    rules: list[str] = field(default_factory=list)
    collected: bool = False

    @property
    def job(self) -> Job | None:
        return Job(JobId(self.job_id), self.name, self.cluster) if self.job_id else None

    @property
    def depth(self) -> int:
        return PHASES.index(self.phase)

    def got_past(self, earlier: Attempt) -> bool:
        return bool(self.judgement and got_past(earlier.phase, self.phase, self.judgement.verdict))


class Progress:
    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        saved = folder.load("progress.json") if folder.has("progress.json") else {"attempts": []}
        try:
            self.attempts = [_from_json(each) for each in saved["attempts"]]
        except (KeyError, TypeError):
            raise Rejected(f"{folder.path}/progress.json is damaged. End the job with scancel.") from None

    @property
    def unjudged(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].judgement else None

    @property
    def judgements(self) -> list[Judgement]:
        return [attempt.judgement for attempt in self.attempts if attempt.judgement]

    def save(self) -> None:
        self._folder.save("progress.json", {"attempts": [_to_json(each) for each in self.attempts]})

    def try_to_save(self) -> None:
        """For what another runner could find out again. A moment over quota must not cost the job."""
        with contextlib.suppress(OSError):
            self.save()

    def give_up(self, attempt: Attempt, cause: Cause, words: str = "") -> None:
        """Comes before our own scancel, which a later runner could not tell from a person's."""
        attempt.given_up = attempt.given_up or [cause.value, words]
        self.try_to_save()

    def is_superseded(self, attempt: Attempt) -> bool:
        """Only a retry that really ran, and got as far, can stand in for an attempt."""
        return any(later.depth >= max(attempt.depth, 1) for later in self.attempts[attempt.number :])

    def result(self, final: Judgement) -> Result:
        return result_of(final, *(self._result_of(each, each.judgement or final) for each in self.attempts))

    def _result_of(self, attempt: Attempt, found: Judgement) -> AttemptResult:
        return AttemptResult(
            number=attempt.number,
            job_id=attempt.job_id,
            state=attempt.state,
            nodes=attempt.nodes,
            exit_code=attempt.exit_code,
            verdict=found.verdict,
            reason=found.reason,
            superseded=self.is_superseded(attempt),
            queue_seconds=attempt.queue_seconds,
            run_seconds=attempt.run_seconds,
        )


def _to_json(attempt: Attempt) -> dict[str, Any]:
    return {**vars(attempt), "judgement": attempt.judgement and attempt.judgement._asdict()}


def _from_json(saved: dict[str, Any]) -> Attempt:
    return Attempt(**{**saved, "judgement": saved["judgement"] and Judgement(**saved["judgement"])})
