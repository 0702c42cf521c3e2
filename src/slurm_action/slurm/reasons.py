"""Why a job is still queued: in plain words, and whether waiting can help.

The reasons are those of Slurm 20.11 to 26.05. Some are whole sentences, which squeue prints with
spaces or with underscores, so the patterns here are matched with spaces for both.
"""

from __future__ import annotations

import functools
import re

from ..model.scheduler import Obstacle

_RESERVATION_DELETED = "RESV_DEL_HOLD"
_QUEUED = ("PENDING", _RESERVATION_DELETED, "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT")

_HOPELESS_ANYWHERE = {
    "DependencyNeverSatisfied": "a job that it depends on has failed. Check --dependency",
    "Reservation.*[Dd]eleted|ResvDeleted": "its reservation was deleted. Check reservation",
    "ReservationInvalid|Reservation .* (is invalid|has ended)": (
        "its reservation has ended, or is closed to it. Check reservation"
    ),
    "user env retrieval failed.*": (
        "Slurm could not load the account's login environment, which --get-user-env and an --export "
        "other than ALL ask for. Remove that option, or give the account a working login shell, not nologin"
    ),
    "DeadLine": "it cannot finish by its deadline. Check --deadline",
    ".*Invalid burst buffer spec.*": "its burst buffer request is not valid. Check the #BB or #DW lines",
}
_HOPELESS_IN_THIS_PARTITION = {
    "PartitionTimeLimit": "its time is above the partition's limit. Lower time, or choose another partition",
    "PartitionConfig": "the partition cannot give what it asks for. Ask for less, or choose another",
    "BadConstraints": "no node meets its constraints. Check constraint and the resources",
    "MaxMemPerLimit": "it asks for more memory than the limit. Lower mem",
    "AccountNotAllowed|Job's account not (permitted|known).*": (
        "its account may not use the partition. Check account and partition"
    ),
    "QOSNotAllowed|Job's QOS not (permitted|known).*": (
        "its QOS may not use the partition. Check qos and partition"
    ),
    ".*not in group permitted to use this partition.*": (
        "the user is in no group that may use the partition. Choose another partition"
    ),
    "InvalidQOS": "its QOS is not valid. Check qos",
    r"(QOS|Assoc)Max\w*PerJob\w*": "it asks for more than one job may have. Ask for less",
    r"(QOS|Assoc)Max\w*PerNode": "it asks for more than a job may have on one node. Ask for less on each",
    r"QOSMin\w*": "it asks for less than its QOS demands. Ask for more, or choose another qos",
}
_UNPLACEABLE = {
    "ReqNodeNotAvail.*": "nodes that it needs are down, drained or reserved, perhaps for maintenance",
    "Nodes required for job are DOWN.*": "nodes that it needs are down, drained or promised to other jobs",
    "PartitionNodeLimit": "the partition lacks that many working nodes; if it always will, lower nodes",
}
_TRANSIENT = {
    "|None|SchedDefer": "Slurm has not looked at it yet",
    "Priority": "other jobs are ahead of it",
    "Resources": "it is next, and waits for nodes to become free",
    "Constraints": "no node with the features that it asks for is free",
    "BeginTime": "its start time has not come",
    "Dependency": "it waits for another job",
    "Reservation": "its reservation has not begun",
    "Licenses": "it waits for a licence",
    "Prolog": "its nodes are being prepared",
    "Cleaning": "Slurm is still cleaning up after its last run",
    "PartitionDown|PartitionInactive": "the partition is closed at present",
    "NodeDown|FrontEndDown": "a node that it needs is down",
    "SystemFailure": "Slurm, a filesystem or the network has failed",
    "JobHeldAdmin": "an administrator holds it",
    "JobHeldUser|job requeued in (held|special exit) state": "it is on hold, until scontrol release",
    "InvalidAccount": "Slurm doubts its account, which some versions say when there is no accounting",
    r"BurstBuffer\w*|.*[Bb]urst buffer.*": "it waits for its burst buffer",
    "Power(NotAvail|Reserved)|MaxPoweredUpNodes": "the cluster is at its limit of power",
    "MpiPortsBusy|NvidiaImexChannels": "it waits for network ports or channels to become free",
    "FedJobLock": "another cluster of the federation is trying to start it",
    r"(QOS|Assoc)Grp(Wall|[A-Za-z]+(?<!Run)Minutes)(Limit)?": (
        "your group's allowance of time is used up, until it decays or an administrator adds to it"
    ),
    "JobArrayTaskLimit": "as many tasks of its array are running as may run at a time",
    r"(QOS|Assoc|Max)\w*|AccountingPolicy": "a limit on your jobs or your group's is reached for now",
}
_FAILED_LAUNCH = ".*fail(ed|ure limit exceeded) requeued held|JobHoldMaxRequeue"


def _look_up(table: dict[str, str], reason: str) -> str:
    spaced = reason.replace("_", " ")
    return next((words for pattern, words in table.items() if re.fullmatch(pattern, spaced)), "")


@functools.lru_cache
def explain(reason: str) -> str:
    words = _look_up(
        {**_HOPELESS_ANYWHERE, **_HOPELESS_IN_THIS_PARTITION, **_UNPLACEABLE, **_TRANSIENT}, reason
    )
    return f"{words} ({reason})" if words and reason else words or f"Slurm says {reason}"


def is_queued(state: str) -> bool:
    """A job on hold is pending too, but squeue shows the hold in place of PENDING."""
    return state in _QUEUED


@functools.lru_cache  # a thousand shards wait for the same reason
def obstacle(state: str, reason: str, partition: str) -> Obstacle:
    """With several partitions, the reason speaks only of the one that Slurm tried last."""
    found = hold(reason)
    if state == _RESERVATION_DELETED or _look_up(_HOPELESS_ANYWHERE, reason):
        return Obstacle.HOPELESS
    if _look_up(_HOPELESS_IN_THIS_PARTITION, reason) and "," not in partition:
        found |= Obstacle.HOPELESS
    if reason in ("PartitionConfig", "BadConstraints") or _look_up(_UNPLACEABLE, reason):
        found |= Obstacle.TOO_FEW_NODES
    if re.fullmatch(_FAILED_LAUNCH, reason.replace("_", " ")):
        found |= Obstacle.FAILED_LAUNCH
    return found


def hold(reason: str) -> Obstacle:
    """A job that was requeued has the reason already while it is COMPLETING."""
    return Obstacle.HELD if re.search("(?i)held|hold|special.exit", reason) else Obstacle.NONE
