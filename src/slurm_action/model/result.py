"""The shape of result.json, which is public, and how the results of shards make one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, cast

from .verdict import Judgement, Party, Verdict

_DECIDES_FIRST = (Party.CODE, Party.CLUSTER, Party.PERSON, Party.NOBODY)


class _WhereKnown(TypedDict, total=False):
    shard: int
    partition: str
    usage: dict[str, int]
    profile: str
    waited_before_seconds: float
    fit: str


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


def ranked(shards: Mapping[int, Result]) -> list[int]:
    """The shards that the code failed, then those that the cluster did, then the cancelled, then the rest."""
    return sorted(
        shards, key=lambda shard: (_DECIDES_FIRST.index(shards[shard]["verdict"].meaning.party), shard)
    )


def combine(shards: Mapping[int, Result], was_cancelled: bool = False) -> Result:
    """The first of `ranked` decides, unless the whole run was cancelled before every shard had ended."""
    order = ranked(shards)
    cancelled = [shard for shard in order if was_cancelled and shards[shard]["verdict"] is Verdict.CANCELLED]
    first = (cancelled or order)[0]
    verdict, exit_code = shards[first]["verdict"], shards[first]["exit_code"]
    reason = _reason(shards, first, is_cancelled=bool(cancelled))
    attempts: list[AttemptResult] = [
        {**attempt, "shard": shard} for shard, each in shards.items() for attempt in each["attempts"]
    ]
    rows = [
        ShardResult(shard=shard, verdict=each["verdict"], exit_code=each["exit_code"], reason=each["reason"])
        for shard, each in shards.items()
    ]
    return Result(verdict=verdict, exit_code=exit_code, reason=reason, attempts=attempts, shards=rows)


def _reason(shards: Mapping[int, Result], first: int, is_cancelled: bool) -> str:
    counts, total = Counter(each["verdict"] for each in shards.values()), f"{len(shards):,}"
    if counts[Verdict.SUCCESS] == len(shards):
        return f"All {total} shards passed." if len(shards) > 1 else "The one shard passed."
    stopped = counts[Verdict.CANCELLED]
    failed = len(shards) - counts[Verdict.SUCCESS] - stopped
    if is_cancelled:
        return f"{shards[first]['reason']} Of {total} shards, {counts[Verdict.SUCCESS]:,} had passed."
    reason = f"Shard {first}: {shards[first]['reason']}"
    reason += f" {failed - 1:,} more of the {total} shards did not pass." * (failed > 1)
    were = "was" if stopped == 1 else "were"
    return reason + f" {stopped:,} of the {total} shards {were} cancelled." * bool(stopped and failed)


def split(result: Result) -> dict[int, Result]:
    """Empty for a run with no shards."""
    shards = {
        row["shard"]: Result(
            verdict=row["verdict"], exit_code=row["exit_code"], reason=row["reason"], attempts=[]
        )
        for row in result.get("shards", [])
    }
    for attempt in result["attempts"] if shards else ():
        shards[attempt["shard"]]["attempts"].append(attempt)
    return shards
