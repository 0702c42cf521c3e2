"""Which runs are the same job, and which are for the same change, from GitHub's variables and event."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ..model.plan import Origin
from ..util.text import digest
from .event import Event

_OF_ITS_REF = ("", "push", "schedule", "workflow_dispatch", "merge_group", "release")
"""For these events GITHUB_REF says all. For pull_request_target, say, it is the base branch."""
_CALL = "_SLURM_ACTION_CALL"
"""The inputs of one of our reusable workflows. Nothing else tells two calls with no `name` apart."""
_IN_THE_EVENT = (
    *("pull_request.number", "pull_request.head.repo.id", "pull_request.head.repo.full_name", "issue.number"),
    *("workflow_run.event", "workflow_run.head_branch"),
    *("workflow_run.head_repository.id", "workflow_run.head_repository.full_name"),
)


def of(env: Mapping[str, str], name: str, submit_dir: str) -> Origin:
    """`name` is the option. Outside GitHub, the working directory stands for the repository."""
    repository, workflow = env.get("GITHUB_REPOSITORY", ""), env.get("GITHUB_WORKFLOW", "")
    where = env.get("GITHUB_SERVER_URL"), repository or submit_dir
    job = digest(where, workflow, env.get("GITHUB_JOB"), matrix(env), name)
    return Origin(repository, workflow, job, digest(env.get("GITHUB_ACTION"), env.get(_CALL)))


def change(env: Mapping[str, str]) -> str:
    """A digest of the event, the branch or pull request, and the head repository. Empty if unknown."""
    kind, ref = env.get("GITHUB_EVENT_NAME", ""), env.get("GITHUB_REF", "")
    found = list(map(Event({} if kind in _OF_ITS_REF else env).at, _IN_THE_EVENT))
    is_known = kind in _OF_ITS_REF or ref.startswith("refs/pull/") or any(found)
    return digest(kind, ref, env.get("GITHUB_HEAD_REF"), found) if is_known else ""


def matrix(env: Mapping[str, str]) -> object:
    """The workflow job's matrix values, which action.yml passes on."""
    try:
        return json.loads(env.get("_SLURM_ACTION_MATRIX") or "null")
    except ValueError:
        return None
