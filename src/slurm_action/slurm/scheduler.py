"""Slurm as the engine sees it: one answer about a job, from two sources that can disagree.

The controller says whether the job lives. Accounting can only end it, and is asked only when that may help.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..model.scheduler import (
    NODE_FAILURES,
    Gone,
    JobState,
    Listing,
    NoAnswer,
    NodeState,
    Observation,
    Question,
    Status,
)
from .client import Client
from .replies import Answer


class Slurm(Client):
    def observe(self, questions: Sequence[Question]) -> list[Observation]:
        answers = self.statuses([each.job for each in questions], min(each.max_age for each in questions))
        unclear = [each.job for each, answer in zip(questions, answers) if _needs_accounting(each, answer)]
        rows = dict(zip(unclear, self.accounts(unclear))) if unclear else {}
        node_states, observed = functools.cache(self.node_states), []
        for question, answer in zip(questions, answers):
            seen = _merged(question, answer, rows.get(question.job))
            if seen.status.state in NODE_FAILURES or _may_be_prolog(question, seen.status):
                states, out = node_states(question.job.cluster), (NodeState.DRAINED, NodeState.DOWN)
                drained = tuple(node for node in seen.status.nodes if states.get(node) in out)
                seen = seen._replace(status=seen.status._replace(drained=drained))
            observed.append(seen)
        return observed


def _needs_accounting(question: Question, answer: Answer) -> bool:
    if not isinstance(answer, Status):
        return True
    if answer.state is not JobState.COMPLETING:
        return _may_be_prolog(question, answer)
    # sacct knows the outcome during a slow epilog, but also while the job is still dying.
    is_dying = question.record().started and not question.record().ended
    return not question.is_hasty and (question.is_overdue or not is_dying)


def _may_be_prolog(question: Question, status: Status) -> bool:
    """A failed prolog shows as CANCELLED. Only accounting says whether a person did that."""
    return status.state is JobState.CANCELLED and bool(status.nodes) and not question.record().started


def _merged(question: Question, answer: Answer, row: Answer | None) -> Observation:
    accounted = row if isinstance(row, Status) else Status()
    if isinstance(answer, Gone):
        listing = Listing.FORGOTTEN if isinstance(row, Gone) else Listing.UNLISTED
        return Observation(listing, accounted, "it no longer knows the job.")
    if isinstance(answer, NoAnswer):
        # A job that ends in a preemption's grace time can be TIMEOUT too. Only the controller can tell.
        is_doubtful = (
            accounted.state is JobState.TIMEOUT and question.record().clean and not question.is_overdue
        )
        return Observation(Listing.NO_ANSWER, Status() if is_doubtful else accounted, answer.message)
    status = accounted if accounted.ended and not answer.ended else answer
    status = status._replace(
        cancelled_by=accounted.cancelled_by,
        from_accounting=False,
        preempting=answer.preempting,
        step_out_of_memory=answer.step_out_of_memory or accounted.step_out_of_memory,
    )
    is_completing = answer.state is JobState.COMPLETING
    return Observation(Listing.LISTED, status, "the job is still COMPLETING." * is_completing)
