"""The cluster's name, which is the key of its shared state."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ..cluster_state.store import Store, is_number
from ..util import files, process

UNKNOWN = "unknown"
_ASK_AGAIN_AFTER = 86400


def name_of(store: Store, env: Mapping[str, str], ask_for_config: Callable[[], str]) -> str:
    """Remembered per host, so that a dead controller neither changes it nor delays an open breaker."""
    if not process.which("sbatch", env):
        return "local"
    conf = env.get("SLURM_CONF", "")
    if conf and (named := _named_in(os.fsdecode(files.peek(Path(conf))))):
        return named
    path = store.root / "hosts" / f"{files.safe_name(os.uname().nodename)}.json"
    record, now = store.read(path) or {}, store.clock.time()
    remembered = record.get("cluster") if record.get("conf") == conf else None
    if not isinstance(remembered, str) or not _named_in(f"ClusterName={remembered}"):
        remembered = ""
    if remembered and is_number(record.get("at"), most=now) and now - record["at"] < _ASK_AGAIN_AFTER:
        return remembered
    if asked := _named_in(ask_for_config()):
        store.write(path, {"cluster": asked, "conf": conf, "at": store.clock.time()})
    return asked or remembered or UNKNOWN


def _named_in(config: str) -> str:
    match = re.search(r"(?mi)^[ \t]*ClusterName[ \t]*=[ \t]*\"?([\w.-]+)", config)
    return match[1].lower() if match else ""  # as Slurm does
