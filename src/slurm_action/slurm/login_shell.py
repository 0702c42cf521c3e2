"""A request that makes Slurm log in on the node, from an account that cannot log in."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable, Mapping

from ..model.plan import Request
from ..util import process
from ..util.errors import Rejected
from . import replies
from .request import value

_NO_SHELLS = ("nologin", "false", "true")
_FATAL_FROM = (26, 5)
"""This release cancels the job with no word, as if its node had failed. 24.11 still runs it."""
_TIMEOUT = 15


def check(request: Request, env: Mapping[str, str], notice: Callable[[str], None]) -> None:
    option = option_that_logs_in(request, env)
    shell = _own_shell() if option else ""
    if os.path.basename(shell) not in _NO_SHELLS:
        return
    cause = f"This {option} makes Slurm log in on the node, and the account's shell is {shell}"
    fix = f"Remove {option}, or give the account a login shell."
    if _release(env) >= _FATAL_FROM:
        raise Rejected(f"{cause}, so Slurm would cancel the job. {fix}")
    notice(f"{cause}. The job gets no login environment, and Slurm releases after 24.11 may cancel it. {fix}")


def option_that_logs_in(request: Request, env: Mapping[str, str]) -> str:
    """Any --export but a bare ALL or NIL does, even ALL,NAME=value. Its value is left out, as a secret."""
    if value(request, "export", env).upper() not in ("", "ALL", "NIL"):
        return "--export"
    names = {word.partition("=")[0] for word in (*request.header, *request.arguments)}
    return "--get-user-env" if "--get-user-env" in names or "SBATCH_GET_USER_ENV" in env else ""


def _own_shell() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        return ""


def _release(env: Mapping[str, str]) -> tuple[int, ...]:
    return replies.release(process.run(["sbatch", "--version"], timeout=_TIMEOUT, env=env))[1]
