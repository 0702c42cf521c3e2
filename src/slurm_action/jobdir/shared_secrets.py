"""Lets later steps hide an earlier step's secrets, which it may have left in a file or with a server."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..model.plan import Plan
from ..slurm import request
from ..util import files, secrets
from ..util.redact import Redactor
from .folder import SECRETS, JobFolder

_LARGEST = 64 << 20


class SharedSecrets:
    """Private files that last as long as the allocation does, or the workflow job."""

    def __init__(self, allocation: JobFolder | None, env: Mapping[str, str]) -> None:
        self._allocation = allocation
        temporary = env.get("RUNNER_TEMP")
        self._of_the_workflow_job = [Path(temporary, "slurm-action-secrets")] if temporary else []

    def teach(self, redactor: Redactor) -> None:
        for value in self.read():
            redactor.add(value)

    def join(self, redactor: Redactor, own: Sequence[str]) -> None:
        """Shares a job's secrets before it can use them, and from now on each that it masks."""
        self.teach(redactor)
        shared = self.read()
        for value in own:
            redactor.add(value)
        self._add(value for value in own if value not in shared)

        def on_mask(value: str) -> None:
            if value not in shared:
                shared.add(value)
                with contextlib.suppress(OSError):  # the job could not write it to a file just then either
                    self._add([value])

        redactor.on_mask = on_mask

    def _paths(self) -> list[Path]:
        held = self._allocation
        return [*self._of_the_workflow_job, *([held.path / SECRETS] if held and not held.finished else [])]

    def read(self) -> set[str]:
        contents = [files.peek(path, limit=_LARGEST) for path in self._paths()]
        return {os.fsdecode(value) for content in contents for value in content.split(b"\0") if value}

    def _add(self, values: Iterable[str]) -> None:
        """It appends, since steps can run at once."""
        content = b"".join(b"\0" + os.fsencode(value) for value in values)
        for path in self._paths() if content else ():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                file.write(content)


def secrets_of(plan: Plan, env: Mapping[str, str]) -> list[str]:
    """Those that a job with this environment has: by their names, and by their looks."""
    options, work = plan.options, plan.work
    texts = ["" if plan.script else work.text, options.setup, options.preflight, options.teardown]
    tokens = [token for text in (*texts, *work.arguments) for token in secrets.tokens_in(text)]
    values = [env[name].strip() for name in plan.workflow.names if name in env]
    tokens += [value for value in values if value in secrets.tokens_in(value)]
    exported = request.assigned_by(plan.request, env)
    of_rivals = [value for rival in plan.rivals for value in secrets_of(rival, env)]
    return list(dict.fromkeys([*secrets.named([*env.items(), *exported]), *tokens, *of_rivals]))
