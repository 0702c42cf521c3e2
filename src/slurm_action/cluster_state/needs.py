"""How much time a job's last runs needed, for fit-time. Each run writes a file of its own."""

from __future__ import annotations

from ..model.fit import REMEMBERED_RUNS, Need
from ..util import files
from .store import DAY, KEPT_DAYS, Store, is_number


def of(store: Store, key: str) -> list[Need]:
    needs = []
    for path, record in list(store.records(_kind(key), ()).items())[-REMEMBERED_RUNS:]:
        if is_number(record.get("seconds"), 365 * DAY):
            needs.append(
                Need(record["seconds"], bool(record.get("outgrew")), bool(record.get("left_running")))
            )
        else:
            store.ignore(path, "it is damaged")
    return needs


def add(store: Store, key: str, need: Need) -> None:
    record = {"at": store.clock.time(), "ttl": KEPT_DAYS * DAY, **need._asdict()}
    if store.write(store.folder(_kind(key)) / f"{files.token()}.json", record):
        store.remove(*list(store.records(_kind(key), ()))[:-REMEMBERED_RUNS])


def _kind(key: str) -> str:
    return f"needs/{key}"
