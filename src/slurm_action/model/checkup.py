"""What the nodes could do before the command, and no longer can after its failure. node/checkup.sh asks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_FOLDERS = {"workspace": "the workspace", "temporary": "its temporary folder"}
_FULL = "No space left on device"
# No command can bring these about. It can remove or lock its folder, which gives other errors.
_BROKEN_FILESYSTEM = re.compile(
    "Input/output error|Remote I/O error|Stale|Read-only file system|Structure needs cleaning|Host is down"
    "|(?i:transport endpoint|connection (?:abort|refused|reset|timed out))|No route to host|No such device"
)
NO_CONNECTION = (
    r"(?:Communication connection failure|Socket timed out|Connection (?:refused|timed out|reset)"
    r"|Zero Bytes|Unable to contact slurm controller|No route to host|Transport endpoint)"
)


class Answer(NamedTuple):
    node: str
    check: str
    subject: str
    """What was looked at, such as a folder's real path. Only answers about the same thing are compared."""
    state: str


class Loss(NamedTuple):
    node: str
    what: str
    """Follows the node's name, as in "n1 has lost the mount /scratch"."""
    is_full_disk: bool = False
    is_of_the_workspace: bool = False


def parse(lines: Iterable[str]) -> tuple[Answer, ...]:
    return tuple(Answer(*words) for line in lines if len(words := line.strip().split(" ", 3)) == 4)


def losses(before: Sequence[Answer], after: Sequence[Answer]) -> list[Loss]:
    """Those that say most come first: a lost mount also makes a write fail, and a drain may follow it."""
    states = {answer[:3]: answer.state for answer in before}
    found = [
        loss
        for compare in (_mount, _gpus, _launch, _write, _service)
        for answer in after
        if (loss := compare(answer, states.get(answer[:3], "")))
    ]
    return sorted(found, key=lambda loss: loss.is_full_disk)


def _mount(now: Answer, before: str) -> Loss | None:
    folder, _, kind = now.check.partition("-")
    if kind != "mount" or folder not in _FOLDERS or not before or now.state == before:
        return None
    point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), before.split()[0])
    what = f"had lost the mount {point}, which held {_FOLDERS[folder]}"
    return Loss(now.node, what, is_of_the_workspace=folder == "workspace")


def _write(now: Answer, before: str) -> Loss | None:
    is_full = now.state == _FULL
    if now.check not in _FOLDERS or not (is_full or _BROKEN_FILESYSTEM.search(now.state)):
        return None
    needs_writing = is_full or now.state.startswith("Read-only")
    if before != "writable" and (needs_writing or not before):
        return None
    what = f"could no longer {'write in' if needs_writing else 'use'} {_FOLDERS[now.check]} ({now.state})"
    return Loss(now.node, what, is_full, now.check == "workspace")


def _gpus(now: Answer, before: str) -> Loss | None:
    are_counts = all(re.fullmatch("[0-9]{1,9}", each) for each in (before, now.state))
    if now.check == "gpus" and are_counts and int(now.state) < int(before):
        return Loss(
            now.node, f"showed {now.state} of the {before} GPU{'s' * (before != '1')} that it had shown"
        )
    return None


def _launch(now: Answer, before: str) -> Loss | None:
    """Of a node that has started no task for us, it is known only that it was in touch."""
    if now.check != "launch" or now.state == "started":
        return None
    if before == "started" or (before == "in-touch" and re.match(NO_CONNECTION, now.state)):
        return Loss(now.node, f"could no longer start a task ({now.state})")
    return None


def _service(now: Answer, before: str) -> Loss | None:
    """A node gives this answer only if it was taken out after the command's start."""
    return Loss(now.node, f"had been taken out of service ({now.state})") if now.check == "service" else None
