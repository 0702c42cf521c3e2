"""How the results of a run's shards make one, and how that is taken apart again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .result import AttemptResult, Result, ShardResult
from .verdict import Party, Verdict

_DECIDES_FIRST = (Party.CODE, Party.CLUSTER, Party.PERSON, Party.NOBODY)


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
    others = sum(each["verdict"] is not Verdict.SUCCESS for each in shards.values()) - 1
    if verdict is Verdict.SUCCESS:
        reason = f"All {len(shards):,} shards passed."
    else:
        more = f" {others:,} more of the {len(shards):,} shards did not pass." if others else ""
        reason = f"Shard {first}: {shards[first]['reason']}{more}"
    attempts: list[AttemptResult] = [
        {**attempt, "shard": shard} for shard, each in shards.items() for attempt in each["attempts"]
    ]
    rows = [
        ShardResult(shard=shard, verdict=each["verdict"], exit_code=each["exit_code"], reason=each["reason"])
        for shard, each in shards.items()
    ]
    return Result(verdict=verdict, exit_code=exit_code, reason=reason, attempts=attempts, shards=rows)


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


def own_globs(globs: Iterable[str], shard: int | None) -> list[str]:
    """A shard's files are those of the globs with {shard}. What the others match could be any shard's."""
    if shard is None:
        return list(globs)
    mine = [
        glob.replace("{shard}", str(shard)) for glob in globs if "{shard}" in glob or glob.startswith("!")
    ]
    return mine if any(not glob.startswith("!") for glob in mine) else []


def common_globs(globs: Iterable[str], shards: Iterable[int]) -> list[str]:
    """The globs with no {shard}. They leave out what those with one match, which is kept already."""
    common = [glob for glob in globs if "{shard}" not in glob]
    own = all_globs(["!" + glob.lstrip("!") for glob in globs if "{shard}" in glob], shards)
    return [*common, *own] if any(not glob.startswith("!") for glob in common) else []


def all_globs(globs: Iterable[str], shards: Iterable[int]) -> list[str]:
    expanded = [glob.replace("{shard}", str(shard)) for shard in shards for glob in globs]
    return list(dict.fromkeys(expanded or globs))
