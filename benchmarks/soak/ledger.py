"""The faults that were injected, and when. Only these and the controller's account can excuse a retry."""

import contextlib
import math
import time
from collections import Counter
from dataclasses import dataclass

CONTROLLER = {"controller_stalls", "controller_restarts"}
DISK = {"disk_fills", "export_goes_away"}
KILLS = {"python_is_killed", "runner_is_killed"}
SSH = {"connections_break", "login_node_restarts", "remote_python_is_killed"}
STATE = {"state_is_damaged", "state_hangs"}


@dataclass
class Entry:
    fault: str
    began: float
    ended: float = math.inf
    victim: str | None = None
    """The name of the one run that it hit. Most faults can hit any run."""


class Ledger:
    def __init__(self):
        self._entries = []

    @contextlib.contextmanager
    def during(self, fault, victim=None):
        entry = Entry(fault, time.time(), victim=victim)
        self._entries.append(entry)
        try:
            yield
        finally:
            entry.ended = time.time()

    def met(self, run_name, since, until):
        """The faults that this run was exposed to between two times."""
        return {
            each.fault
            for each in [*self._entries]
            if each.began <= until and each.ended >= since and each.victim in (None, run_name)
        }

    def counts(self):
        return Counter(each.fault for each in self._entries)
