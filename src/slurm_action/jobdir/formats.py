"""The formats of plan.json and progress.json. A key's name is fixed here, whatever its field is called.

A key that an earlier release did not write has a default, and a key that is not known is ignored.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model.plan import Plan, Role, Work, Workflow
from ..model.request import Request
from ..model.rules import stored_rule
from ..model.scheduler import SchedulerKind
from ..model.task import Allocation, Attempt, Cause, GivenUp, Stage, Task
from ..model.verdict import Judgement, Verdict

Json = dict[str, Any]
DAMAGE = (KeyError, TypeError, ValueError, AttributeError, IndexError)
"""What a reader raises for content of another shape."""


def write_plan(plan: Plan) -> Json:
    work, request = plan.work, plan.request
    return {
        "written": plan.written,
        "id": plan.id,
        "fence": plan.fence,
        "name": plan.name,
        "scheduler": plan.scheduler.value,
        "submit_dir": plan.submit_dir,
        "workdir": plan.workdir,
        "work": {"argv": work.argv, "text": work.text, "arguments": list(work.arguments)},
        "request": {
            "arguments": request.arguments,
            "header": request.header,
            "emulated": request.emulated,
            "above_site": list(request.above_site),
            "passed_on": list(request.passed_on),
        },
        "rules": plan.rules
        and [{"name": r.name, "kind": r.kind, "contains": r.contains} for r in plan.rules],
        "github_files": plan.github_files,
        "script": plan.script,
        "role": plan.role.value,
        "title": plan.title,
        "inherited": list(plan.inherited),
        "globs_from": plan.globs_from,
        "shards": list(plan.shards),
        "array_step": plan.array_step,
        "workflow": {
            "names": list(plan.workflow.names),
            "path": list(plan.workflow.path),
            "since_allocate": list(plan.workflow.since_allocate),
            "path_end": list(plan.workflow.path_end),
        },
    }


def read_plan(saved: Mapping[str, Any]) -> Plan:
    work, request, rules = saved["work"], saved["request"], saved["rules"]
    workflow = saved.get("workflow", {})
    return Plan(
        written=dict(saved["written"]),
        id=saved["id"],
        fence=saved["fence"],
        name=saved["name"],
        scheduler=SchedulerKind(saved["scheduler"] or "slurm"),  # it was empty on the runner's side of SSH
        submit_dir=saved["submit_dir"],
        workdir=saved["workdir"],
        work=Work(work["argv"], work["text"], work.get("arguments", [])),
        request=Request(
            arguments=request["arguments"],
            header=request["header"],
            emulated=request.get("emulated", {}),
            above_site=request.get("above_site", []),
            passed_on=request.get("passed_on", []),
        ),
        rules=None
        if rules is None
        else tuple(stored_rule(r["name"], r["kind"], r["contains"]) for r in rules),
        github_files=saved["github_files"],
        script=saved.get("script", ""),
        role=Role(saved.get("role", "job")),
        title=saved.get("title") or saved["name"],
        inherited=saved.get("inherited", []),
        globs_from=saved.get("globs_from", ""),
        shards=saved.get("shards", []),
        array_step=saved.get("array_step", 0),
        workflow=Workflow(
            *(workflow.get(key, []) for key in ("names", "path", "since_allocate", "path_end"))
        ),
    )


def write_task(task: Task) -> Json:
    return {
        "attempts": [_write_attempt(attempt) for attempt in task.attempts],
        "budgets_start": task.budgets_start,
        "budgets_of": task.budgets_of,
    }


def read_task(saved: Mapping[str, Any]) -> Task:
    task = Task()
    task.attempts = [_read_attempt(attempt) for attempt in saved["attempts"]]
    task.budgets_start, task.budgets_of = int(saved.get("budgets_start", 0)), saved.get("budgets_of", "")
    return task


def _write_attempt(attempt: Attempt) -> Json:
    allocation = attempt.allocation
    return {
        "number": attempt.number,
        "name": allocation.name,
        "job_id": allocation.job_id,
        "cluster": allocation.cluster,
        "excluded": allocation.excluded,
        "submitted_at": allocation.submitted_at,
        "started_at": allocation.started_at,
        "queue_seconds": allocation.queue_seconds,
        "state": allocation.state,
        "nodes": allocation.nodes,
        "partition": allocation.partition,
        "may_linger": allocation.may_linger,
        "may_work_until": allocation.may_work_until,
        "absent_for": allocation.absent_for,
        "reports_before": attempt.reports_before,
        "in_doubt": attempt.stage is Stage.SUBMITTING,
        "given_up": [attempt.given_up.cause.value, attempt.given_up.message] if attempt.given_up else [],
        "judgement": attempt.judgement and _write_judgement(attempt.judgement),
        "unshared": attempt.stage is Stage.JUDGED,
        "collected": attempt.stage is Stage.COLLECTED,
        "phase": attempt.phase,
        "exit_code": attempt.exit_code,
        "run_seconds": attempt.run_seconds,
        "rules": attempt.rules,
        "usage": attempt.usage,
        "held": attempt.held,
        "setup_seconds": attempt.setup_seconds,
        "idle_seconds": attempt.idle_seconds,
    }


def _read_attempt(saved: Mapping[str, Any]) -> Attempt:
    stage, given_up = _stage_of(saved), saved.get("given_up")
    allocation = Allocation(saved["name"])
    allocation.job_id = saved["job_id"]
    allocation.cluster = saved["cluster"]
    allocation.excluded = saved["excluded"]
    allocation.submitted_at = saved["submitted_at"]
    allocation.started_at = saved["started_at"]
    allocation.queue_seconds = saved["queue_seconds"]
    allocation.state = saved["state"]
    allocation.nodes = saved["nodes"]
    allocation.partition = saved.get("partition", "")
    allocation.may_linger = saved["may_linger"] or (saved["in_doubt"] and stage is not Stage.SUBMITTING)
    allocation.may_work_until = saved.get("may_work_until", 0)
    allocation.absent_for = saved.get("absent_for", 0)
    attempt = Attempt(saved["number"], allocation, stage)
    attempt.reports_before = saved["reports_before"]
    attempt.given_up = GivenUp(Cause(given_up[0]), given_up[1]) if given_up else None
    attempt.judgement = saved["judgement"] and _read_judgement(saved["judgement"])
    attempt.phase = saved["phase"]
    attempt.exit_code = saved["exit_code"]
    attempt.run_seconds = saved["run_seconds"]
    attempt.rules = saved["rules"]
    attempt.usage = saved.get("usage", {})
    attempt.held = saved.get("held", False)
    attempt.setup_seconds = saved.get("setup_seconds", 0)
    attempt.idle_seconds = saved.get("idle_seconds", 0)
    return attempt


def _stage_of(saved: Mapping[str, Any]) -> Stage:
    """Format 1 spreads the stage over several keys."""
    if saved["judgement"]:
        published = Stage.COLLECTED if saved["collected"] else Stage.PUBLISHED
        return Stage.JUDGED if saved.get("unshared") else published
    if saved.get("given_up"):
        return Stage.ENDING
    if saved["job_id"]:
        return Stage.SUBMITTED
    return Stage.SUBMITTING if saved["in_doubt"] else Stage.PREPARED


def _write_judgement(found: Judgement) -> Json:
    return {
        "verdict": found.verdict.value,
        "exit_code": found.exit_code,
        "reason": found.reason,
        "avoid": list(found.avoid),
        "blamed": list(found.blamed),
        "unstartable": list(found.unstartable),
        "rule": found.rule,
        "turned_away": found.turned_away,
        "sheds_exclusions": found.sheds_exclusions,
    }


def _read_judgement(saved: Mapping[str, Any]) -> Judgement:
    return Judgement(
        verdict=Verdict(saved["verdict"]),
        exit_code=saved["exit_code"],
        reason=saved["reason"],
        avoid=saved["avoid"],
        blamed=saved["blamed"],
        unstartable=saved["unstartable"],
        rule=saved["rule"],
        turned_away=saved["turned_away"],
        sheds_exclusions=saved.get("sheds_exclusions", False),
    )
