"""The shape of result.json, which is public. The job folder adds its `version`."""

from __future__ import annotations

from typing import TypedDict

from ..verdict import Judgement


class AttemptResult(TypedDict):
    number: int
    job_id: str
    state: str
    nodes: list[str]
    exit_code: int | None
    verdict: str
    reason: str
    superseded: bool
    queue_seconds: float
    run_seconds: float


class Result(TypedDict):
    verdict: str
    exit_code: int
    reason: str
    attempts: list[AttemptResult]


def result_of(final: Judgement, *attempts: AttemptResult) -> Result:
    return Result(verdict=final.verdict, exit_code=final.exit_code, reason=final.reason, attempts=[*attempts])


def is_result(content: dict[str, object]) -> bool:
    attempts = content.get("attempts")
    return (
        content.keys() >= Result.__required_keys__
        and isinstance(attempts, list)
        and all(
            isinstance(each, dict) and each.keys() >= AttemptResult.__required_keys__ for each in attempts
        )
    )
