"""The outage breaker: who reported what, and whom that stops; and which jobs have passed here before."""

from __future__ import annotations

import hashlib
import os
import pwd
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..util.clock import format_moment
from ..util.text import one_line, shorten
from .store import DAY, KEPT_DAYS, Store, is_number

_KIND = "outages"
_MOST_REPORTS = 2000
_TEXTS = ("kind", "witness", "commit", "reason")


class Identity(NamedTuple):
    witness: str
    commit: str
    repository: str = ""


class Report(NamedTuple):
    kind: str
    """`report` from a job, or `trip` from a person."""
    witness: str
    commit: str
    reason: str
    at: float
    expires: float
    only_for: str = ""
    """The one repository that it counts for, if it rests on a line of a log."""


def identity(env: Mapping[str, str]) -> Identity:
    """A push and its pull request are one witness."""
    if not env.get("GITHUB_REPOSITORY"):
        return Identity(unix_user(), unix_user(), unix_user())
    branch = env.get("GITHUB_HEAD_REF") or re.sub("^refs/heads/", "", env.get("GITHUB_REF", ""))
    witness = f"{env['GITHUB_REPOSITORY']}@{branch}"
    return Identity(witness, env.get("GITHUB_SHA") or witness, env["GITHUB_REPOSITORY"])


def unix_user() -> str:
    try:
        return f"user {pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:
        return f"user {os.getuid()}"


def report(
    store: Store, who: Identity, reason: str, ttl: float, kind: str = "report", only_for: str = ""
) -> bool:
    """Takes no lock to write, so that nothing delays the news."""
    texts = {"kind": kind, "witness": who.witness, "commit": who.commit, "reason": reason}
    return store.add(_KIND, ttl, {**texts, "only_for": only_for} if only_for else texts)


def current(store: Store, reader_ttl: float) -> list[Report]:
    reports = []
    for record in store.records(_KIND, _TEXTS).values():
        ttl = record["ttl"] if record["kind"] == "trip" else min(record["ttl"], reader_ttl)
        texts, at = (record[key] for key in _TEXTS), record["at"]
        reports.append(Report._make([*texts, at, at + ttl, str(record.get("only_for", ""))]))
    live = [each for each in reports if each.expires > store.clock.time()]
    return [each for each in live[:-_MOST_REPORTS] if each.kind == "trip"] + live[-_MOST_REPORTS:]


def counting_for(who: Identity, reports: Sequence[Report]) -> list[Report]:
    return [each for each in reports if each.only_for in ("", who.repository)]


def stopping(reports: Sequence[Report], commit: str, witnesses: int) -> list[Report]:
    """The reports that stop a job of this commit."""
    if _has_witnesses([each for each in reports if each.kind != "trip"], witnesses):
        return list(reports)
    return [each for each in reports if each.kind == "trip" or each.commit == commit]


def _has_witnesses(reports: Sequence[Report], wanted: int) -> bool:
    """Whether this many reports all differ from each other in both branch and commit.

    One commit that is pushed as a branch and as a tag is one witness. This is a bipartite matching.
    """
    commits: dict[str, set[str]] = {}
    for each in reports:
        commits.setdefault(each.witness, set()).add(each.commit)
    speaker: dict[str, str] = {}

    def give_a_commit(witness: str, tried: set[str]) -> bool:
        for commit in commits[witness]:
            if commit not in tried:
                tried.add(commit)
                if commit not in speaker or give_a_commit(speaker[commit], tried):
                    speaker[commit] = witness
                    return True
        return False

    return any(give_a_commit(witness, set()) and len(speaker) >= wanted for witness in commits)


def open_until(reports: Sequence[Report], commit: str, witnesses: int) -> float:
    """The first expiry after which the rest no longer stop this commit."""

    def left_at(moment: float) -> list[Report]:
        return [each for each in reports if each.expires > moment]

    return min(each.expires for each in reports if not stopping(left_at(each.expires), commit, witnesses))


def explain(reports: Sequence[Report], commit: str, witnesses: int) -> str:
    latest = list({each.witness: each for each in reports}.values())[-2:]
    said = " ".join(
        f"{r.witness} reported at {format_moment(r.at)}: {shorten(r.reason, 250).rstrip('.')}."
        for r in latest
    )
    until = format_moment(open_until(reports, commit, witnesses))
    how = "'slurm-action outage clear' closes it sooner"
    return one_line(f"The outage breaker is open until {until}; {how}. {said}")


def clear(store: Store) -> bool:
    return store.remove(*store.records(_KIND, _TEXTS))


def note_pass(store: Store, job: str) -> None:
    if _since_pass(store, job) > DAY:
        store.write(_pass_of(store, job), {"at": store.clock.time()})


def has_passed(store: Store, job: str) -> bool:
    """Only in a job that has is a failed download taken for an outage."""
    return _since_pass(store, job) < KEPT_DAYS * DAY


def _since_pass(store: Store, job: str) -> float:
    at = (store.read(_pass_of(store, job)) or {}).get("at", 0)
    return store.clock.time() - (at if is_number(at, 1e11) else 0)


def _pass_of(store: Store, job: str) -> Path:
    return store.folder("passes") / f"{hashlib.sha256(os.fsencode(job)).hexdigest()[:32]}.json"
