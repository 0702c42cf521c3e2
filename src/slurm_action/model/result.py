"""The shape of result.json, which is public. The job folder adds its `version`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, cast

from .verdict import Judgement, Verdict


class _WhereKnown(TypedDict, total=False):
    shard: int
    partition: str
    usage: dict[str, int]


class AttemptResult(_WhereKnown):
    number: int
    job_id: str
    state: str
    nodes: list[str]
    exit_code: int | None
    verdict: Verdict
    reason: str
    superseded: bool
    queue_seconds: float
    run_seconds: float


class ShardResult(TypedDict):
    shard: int
    verdict: Verdict
    exit_code: int
    reason: str


class _WithShards(TypedDict, total=False):
    shards: list[ShardResult]


class Result(_WithShards):
    verdict: Verdict
    exit_code: int
    reason: str
    attempts: list[AttemptResult]


def result_of(final: Judgement, *attempts: AttemptResult) -> Result:
    return Result(verdict=final.verdict, exit_code=final.exit_code, reason=final.reason, attempts=[*attempts])


def read_result(saved: Mapping[str, Any]) -> Result:
    """Raises KeyError, TypeError or ValueError for content of another shape."""
    attempts = [_checked(each, AttemptResult.__required_keys__) for each in saved["attempts"]]
    result = {**_checked(saved, Result.__required_keys__), "attempts": attempts}
    if "shards" in saved:
        result["shards"] = [_checked(each, ShardResult.__required_keys__) for each in saved["shards"]]
    return cast(Result, result)


def _checked(saved: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {**saved, **{key: saved[key] for key in keys}, "verdict": Verdict(saved["verdict"])}
