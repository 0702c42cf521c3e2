"""Which jobs have passed on this cluster. Only in those is a failed download taken for an outage."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from .store import Store, is_number

_KIND = "passes"
_RENEW_AFTER = 86400
_KEPT = 90 * 86400


def note(store: Store, job: str) -> None:
    if _age(store, job) > _RENEW_AFTER:
        store.write(_path(store, job), {"at": store.clock.time()})


def has_passed(store: Store, job: str) -> bool:
    return _age(store, job) < _KEPT


def _age(store: Store, job: str) -> float:
    at = (store.read(_path(store, job)) or {}).get("at", 0)
    return store.clock.time() - (at if is_number(at, 1e11) else 0)


def _path(store: Store, job: str) -> Path:
    return store.folder(_KIND) / f"{hashlib.sha256(os.fsencode(job)).hexdigest()[:32]}.json"
