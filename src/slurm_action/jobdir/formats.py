"""The formats of plan.json and progress.json. Their keys are the fields' names, which a test holds still.

A key that an earlier release did not write has its field's default, and a key that is not known is ignored.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from ..model.fit import Fit
from ..model.plan import GITHUBS_BASH, Origin, Plan, Request, Role, Work, Workflow
from ..model.rules import stored_rule
from ..model.scheduler import SchedulerKind
from ..model.task import Attempt, Cause, Entry, GivenUp, Stage, Task
from ..model.verdict import Judgement, Verdict

_DEFAULT_SHELLS = (["bash", "-e", "{0}"], ["bash", "{0}"], GITHUBS_BASH.split())
"""For a plan that was stored without `has_default_shell`."""

Json = dict[str, Any]
DAMAGE = (KeyError, TypeError, ValueError, AttributeError, IndexError)
"""What a reader raises for content of another shape."""


def write_plan(plan: Plan) -> Json:
    return {
        **plan._asdict(),
        **{name: getattr(plan, name)._asdict() for name in ("work", "request", "workflow", "origin", "fit")},
        "rivals": list(map(write_plan, plan.rivals)),
        "rules": plan.rules
        and [{"name": r.name, "kind": r.kind, "contains": r.contains} for r in plan.rules],
        "shards": list(plan.shards),
    }


def read_plan(saved: Mapping[str, Any]) -> Plan:
    rules, work = saved["rules"], saved["work"]
    had_default_shell = work["argv"] in _DEFAULT_SHELLS and not saved["written"].get("shell")
    converted = {
        "written": dict(saved["written"]),
        "scheduler": SchedulerKind(saved["scheduler"] or "slurm"),  # it was empty on the runner's side of SSH
        "work": Work(**_known({"has_default_shell": had_default_shell, **work}, Work._fields)),
        "request": Request(**_known(saved["request"], Request._fields)),
        "rules": None
        if rules is None
        else tuple(stored_rule(r["name"], r["kind"], r["contains"]) for r in rules),
        "shares": {int(shard): list(lines) for shard, lines in saved.get("shares", {}).items()},
        "role": Role(saved.get("role", "job")),
        "title": saved.get("title") or saved["name"],
        "workflow": Workflow(**_known(saved.get("workflow", {}), Workflow._fields)),
        "origin": Origin(**_known(saved.get("origin", {}), Origin._fields)),
        "fit": Fit(**_known(saved.get("fit", {}), Fit._fields)),
        "rivals": tuple(map(read_plan, saved.get("rivals", ()))),
    }
    return Plan(**_known({**saved, **converted}, Plan._fields))


def write_task(task: Task) -> Json:
    return {**vars(task), "attempts": list(map(_write_attempt, task.attempts))}


def read_task(saved: Mapping[str, Any]) -> Task:
    attempts = tuple(map(_read_attempt, saved["attempts"]))
    return Task(attempts, int(saved.get("budgets_start", 0)), saved.get("budgets_of", ""))


def _write_attempt(attempt: Attempt) -> Json:
    return {
        **vars(attempt),
        "stage": attempt.stage.name.lower(),
        "given_up": attempt.given_up and [attempt.given_up.cause.value, attempt.given_up.message],
        "judgement": attempt.judgement and attempt.judgement._asdict(),
    }


def _read_attempt(saved: Mapping[str, Any]) -> Attempt:
    saved = saved if "stage" in saved else _from_format_1(saved)
    given_up, found = saved.get("given_up"), saved["judgement"]
    converted = {
        "stage": Stage[saved["stage"].upper()],
        "rivals": tuple(map(Entry._make, saved.get("rivals", ()))),
        "given_up": GivenUp(Cause(given_up[0]), given_up[1]) if given_up else None,
        "judgement": found
        and Judgement(**_known({**found, "verdict": Verdict(found["verdict"])}, Judgement._fields)),
    }
    return Attempt(**_known({**saved, **converted}, [each.name for each in fields(Attempt)]))


def _from_format_1(saved: Mapping[str, Any]) -> Json:
    """It spreads an attempt's stage over several keys."""
    if saved["judgement"]:
        stage = "judged" if saved.get("unshared") else "collected" if saved["collected"] else "published"
    elif saved.get("given_up"):
        stage = "ending"
    else:
        stage = "submitted" if saved["job_id"] else "submitting" if saved["in_doubt"] else "prepared"
    may_linger = saved["may_linger"] or (saved["in_doubt"] and stage != "submitting")
    return {**saved, "stage": stage, "may_linger": may_linger}


def _known(saved: Mapping[str, Any], keys: Iterable[str]) -> Json:
    return {key: saved[key] for key in keys if key in saved}
