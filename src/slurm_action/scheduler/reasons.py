"""Why a job is still queued: in plain words, and whether waiting can help."""

from __future__ import annotations

import re

from . import Status

_HOPELESS = {
    "PartitionTimeLimit": "its time is above the partition's limit. Lower time, or choose another partition",
    "PartitionConfig": "the partition cannot give what it asks for. Ask for less, or choose another",
    "BadConstraints": "no node meets its constraints. Check constraint and the resources",
    "DependencyNeverSatisfied": "a job that it depends on has failed. Check --dependency",
    "MaxMemPerLimit": "it asks for more memory than the limit. Lower mem",
    "AccountNotAllowed": "its account may not use the partition. Check account and partition",
    "QOSNotAllowed": "its QOS may not use the partition. Check qos and partition",
    "InvalidQOS": "its QOS is not valid. Check qos",
    r"(QOS|Assoc)Max\w*PerJob\w*": "it asks for more than one job may have. Ask for less",
    r"QOSMin\w*": "it asks for less than its QOS demands. Ask for more, or choose another qos",
    r"Reservation.*Deleted|ResvDeleted": "its reservation was deleted. Check --reservation",
}
_UNPLACEABLE = {
    "ReqNodeNotAvail.*": "nodes that it needs are down, drained or reserved, perhaps for maintenance",
    "Nodes.required.for.job.are.DOWN.*": "nodes that it needs are down, drained or promised to other jobs",
    "PartitionNodeLimit": "the partition lacks that many working nodes; if it always will, lower nodes",
}
_PASSING = {
    "": "Slurm has not looked at it yet",
    "Priority": "other jobs are ahead of it",
    "Resources": "it is next, and waits for nodes to become free",
    "BeginTime": "its start time has not come",
    "Dependency": "it waits for another job",
    "Reservation": "its reservation has not begun",
    "Licenses": "it waits for a licence",
    "Prolog": "its nodes are being prepared",
    "PartitionDown|PartitionInactive": "the partition is closed at present",
    "JobHeldAdmin": "an administrator holds it",
    "JobHeldUser": "it is on hold, until scontrol release",
    "InvalidAccount": "Slurm doubts its account, which some versions say when there is no accounting",
    r"(QOS|Assoc|Max)\w*": "a limit on your jobs or your group's is reached for now",
}


def _look_up(table: dict[str, str], reason: str) -> str:
    return next((words for pattern, words in table.items() if re.fullmatch(pattern, reason)), "")


def explain(reason: str) -> str:
    words = _look_up({**_HOPELESS, **_UNPLACEABLE, **_PASSING}, reason)
    return f"{words} ({reason})" if words and reason else words or f"Slurm says {reason}"


def is_hopeless(status: Status) -> bool:
    """With several partitions, the reason speaks only of the one that Slurm tried last."""
    return bool(_look_up(_HOPELESS, status.reason)) and "," not in status.partition


def may_be_exclusions(reason: str) -> bool:
    return reason in ("PartitionConfig", "BadConstraints") or bool(_look_up(_UNPLACEABLE, reason))


def is_failed_launch(reason: str) -> bool:
    return reason.replace("_", " ").endswith("failed requeued held")
