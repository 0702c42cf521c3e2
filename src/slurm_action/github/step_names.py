"""Finds a shell step in the workflow's files, by its text. GitHub does not tell a shell its step's name."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..config import workflow
from ..util import dependencies, files
from ..util.errors import NoIndex, Rejected
from ..util.text import one_line, shorten

_EXPRESSION = r"(?s)\$\{\{.*?(?:\}\}|\Z)"
"""One that is never closed takes the rest. Otherwise each further ${{ would search to the end again."""
_LONGEST_NAME = 100


class Written(NamedTuple):
    """A `run` step, as its author wrote it."""

    pieces: list[str]
    """Its text, cut at each expression."""
    id: str
    name: str
    caller: str
    """The name of the workflow's step that uses this step's composite action, if it has one."""
    action: str
    """That action's own name."""
    is_in_this_workflow: bool

    @property
    def first_line(self) -> str:
        return "Run " + "...".join(self.pieces).partition("\n")[0]

    @property
    def labels(self) -> list[str]:
        """From the one that says most to the one that most steps with this text share."""
        own = self.id or self.name or self.first_line
        within = [f"{each}: {own}" for each in (self.caller or self.action, self.action)]
        return [*(within if self.action else [own, own]), self.first_line]

    @property
    def weight(self) -> int:
        """How much of a step's text it has to match. `run: ${{ inputs.command }}` matches any."""
        return len("".join(self.pieces).strip())

    def matches(self, text: str) -> bool:
        if len(self.pieces) == 1:
            return text == self.pieces[0]
        first, *middle, last = self.pieces
        at = len(first.rstrip()) if text.startswith(first.rstrip()) else -1
        for piece in map(str.strip, middle):
            found = text.find(piece, at) if at >= 0 else -1
            at = found + len(piece) if found >= 0 else -1
        return at >= 0 and text[at:].endswith(last.lstrip())


class StepNames:
    """It knows no step if the files are not checked out, or if there is no PyYAML to read them."""

    def __init__(self, env: Mapping[str, str], may_install: bool) -> None:
        self._env, self._workspace = env, Path(env.get("GITHUB_WORKSPACE") or ".")
        self._may_install = may_install

    @cached_property
    def _jobs(self) -> list[tuple[Mapping[str, Any], bool]]:
        """Each job with this job's id, and whether it is in this workflow. PyYAML is asked for only now."""
        env, jobs = self._env, []
        paths = self._workflow_files() if env.get("GITHUB_JOB") else []
        for path in paths if paths and _has_yaml(self._may_install) else ():
            content = _mapping(_load(path))
            names = (content.get("name"), path.name, f".github/workflows/{path.name}")
            job = _mapping(_mapping(content.get("jobs")).get(env["GITHUB_JOB"]))
            jobs.append((job, env.get("GITHUB_WORKFLOW") in names))
        return jobs

    def _workflow_files(self) -> list[Path]:
        """The checkout's `path` may have put the repository one or two folders down."""
        patterns = (f"{'*/' * depth}.github/workflows/*.y*ml" for depth in range(3))
        return next(filter(None, (sorted(self._workspace.glob(each)) for each in patterns)), [])

    @property
    def knows_the_job(self) -> bool:
        return any("steps" in job for job, _ in self._jobs)

    @cached_property
    def _steps(self) -> list[Written]:
        return [
            step
            for job, is_in_this_workflow in self._jobs
            for step in self._read_steps(
                job.get("steps"), Written([], "", "", "", "", is_in_this_workflow), []
            )
        ]

    def matching(self, text: str) -> list[Written]:
        """The steps that have most in common with this text."""
        found = [step for step in self._steps if step.matches(text.strip())]
        best = max(((step.weight, step.is_in_this_workflow) for step in found), default=None)
        return [step for step in found if (step.weight, step.is_in_this_workflow) == best]

    def names_of(self, steps: Sequence[tuple[str, str]]) -> list[str]:
        """For steps in the order in which they ran. Each is its text, and its id or else its programs."""
        candidates = [self._candidates(*step) for step in steps]
        names = []
        for at, (found, (_, title)) in enumerate(zip(candidates, steps)):
            # Several steps can have one text. If all of them ran, their order tells them apart.
            is_known = candidates.count(found) == len(found)
            chosen = [found[candidates[:at].count(found)]] if is_known else found
            shared = [each[0] for each in zip(*(step.labels for step in chosen)) if len(set(each)) == 1]
            names.append(shorten(one_line(shared[0]), _LONGEST_NAME) if shared else title)
        return names

    def _candidates(self, text: str, title: str) -> list[Written]:
        found = self.matching(text)
        return [step for step in found if step.id == title] or found

    def _read_steps(self, steps: object, within: Written, actions: list[Path]) -> Iterator[Written]:
        """`within` has what these steps share. `actions` are those that lead to them."""
        for step in map(_mapping, steps if isinstance(steps, list) else ()):
            yield from self._read_steps(step.get("parallel"), within, actions)
            name = re.sub(_EXPRESSION, "...", str(step.get("name", "")))
            if "run" in step:
                pieces = re.split(_EXPRESSION, str(step["run"]).strip())
                yield within._replace(pieces=pieces, id=str(step.get("id", "")), name=name)
            for path in set(self._files_of(str(step.get("uses", "")))).difference(actions):
                content = _mapping(_load(path))
                action = str(content.get("name") or path.parent.name)
                inner = within._replace(caller=within.caller or name, action=action)
                yield from self._read_steps(
                    _mapping(content.get("runs")).get("steps"), inner, [*actions, path]
                )

    def _files_of(self, uses: str) -> Iterator[Path]:
        """Where the runner has an action's action.yml."""
        folders: Sequence[Path] = [self._workspace / uses] if uses.startswith("./") else []
        if used := re.fullmatch(r"(\w[\w.-]*/[\w.-]+)/?(.*)@(.+)", uses):
            repository, inside, ref = used.groups()
            top = uses.replace("/", "-") if self._env.get("ACT") else f"{repository}/{ref}"
            folders = [Path(workflow.actions_folder(self._env), top, inside)]
        for folder in folders if "\0" not in uses else ():
            names = fnmatch.filter(files.names_in(folder), "action.y*ml")
            yield from (Path(os.path.realpath(folder / name)) for name in names)


def _has_yaml(may_install: bool) -> bool:
    try:
        if may_install:
            dependencies.need("yaml")
    except (NoIndex, Rejected):
        return False
    return dependencies.find("yaml")


def _load(path: Path) -> object:
    """Every value stays text, so `run: true` is not a boolean."""
    import yaml  # noqa: PLC0415 (it may have been installed only now)

    try:
        return yaml.load(files.peek(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return None


def _mapping(node: object) -> Mapping[str, Any]:
    return node if isinstance(node, dict) else {}
