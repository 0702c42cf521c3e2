"""The nodes that all jobs stay away from, for a while."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..model.hostlist import is_node_name
from .store import Store

MOST_NODES = 16
_KIND = "quarantine"
_TEXTS = ("node", "reason")


class Entry(NamedTuple):
    node: str
    reason: str
    at: float
    expires: float


def entries(store: Store) -> list[Entry]:
    """The newest nodes, newest last. The limit is applied here, so it holds with no lock."""
    latest: dict[str, Entry] = {}
    for path, record in store.records(_KIND, _TEXTS).items():
        node, at = record["node"], record["at"]
        if is_node_name(node):
            latest.pop(node, None)  # so that it moves to the end
            latest[node] = Entry(node, record["reason"], at, at + record["ttl"])
        else:
            store.ignore(path, "it names no node")
    return list(latest.values())[-MOST_NODES:]


def add(store: Store, nodes: Sequence[str], reason: str, ttl: float) -> bool:
    """When it is full, the oldest make room."""
    added = all(store.add(_KIND, ttl, {"node": node, "reason": reason}) for node in nodes[:MOST_NODES])
    records = store.records(_KIND, _TEXTS)
    newest = {record["node"]: path for path, record in records.items()}
    kept = [path for path in records if path in newest.values()][-MOST_NODES:]
    store.remove(*(records.keys() - kept))
    return added


def remove(store: Store, nodes: Sequence[str]) -> bool:
    return store.remove(
        *(path for path, record in store.records(_KIND, _TEXTS).items() if record["node"] in nodes)
    )
