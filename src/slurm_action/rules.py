"""Rules, which give a failed job another verdict by a line of its log. job/scanner.py applies them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

KINDS = ("node-fault", "outage", "transient")


class Rule(NamedTuple):
    name: str
    kind: str
    contains: tuple[str, ...]
    needs_gpu: bool = False
    """Any node without a GPU prints the line, so it counts only in a job that was granted a GPU."""

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, "contains": self.contains}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Rule:
        """A stored rule with a built-in rule's name and texts is that rule, as it is defined today."""
        stored = cls(saved["name"], saved["kind"], tuple(saved["contains"]))
        same = (rule for rule in BUILT_IN if (rule.name, rule.contains) == (stored.name, stored.contains))
        return next(same, stored)


# An illegal memory access, a launch failure, GPU out of memory and PMIX_ERR_NO_PERMISSIONS look
# like hardware and are not. Outage rules match the client's words, whichever server it asked.
BUILT_IN: tuple[Rule, ...] = (
    Rule("gpu-ecc", "node-fault", ("uncorrectable ECC error",)),
    Rule("gpu-ecc-code", "node-fault", ("CUDA_ERROR_ECC_UNCORRECTABLE",)),
    Rule("gpu-lost", "node-fault", ("GPU is lost",)),
    Rule("gpu-off-the-bus", "node-fault", ("fallen off the bus",)),
    Rule("gpu-nvlink", "node-fault", ("uncorrectable NVLink error",)),
    Rule("gpu-fabric", "node-fault", ("CUDA", ": system not yet initialized")),
    Rule("gpu-driver", "node-fault", ("couldn't communicate with the NVIDIA driver",), needs_gpu=True),
    Rule("gpu-busy", "node-fault", ("CUDA-capable device", "busy or unavailable")),
    Rule("pip-connection", "outage", ("Retrying (Retry(total=0", "after connection broken by")),
    Rule("pip-download", "outage", ("Could not install packages due to an OSError", "ConnectionPool(")),
    Rule("pip-timeout", "outage", ("pip._vendor.urllib3.exceptions.ReadTimeoutError",)),
    Rule("pip-server", "outage", ("ERROR: HTTP error 5", "while getting")),
    Rule("uv-connection", "outage", ("Caused by: error sending request for url",)),
    Rule("uv-download", "outage", ("─▶ error sending request for url",)),
    Rule("uv-server", "outage", ("Caused by: HTTP status server error (5",)),
    Rule("conda-connection", "outage", ("CondaHTTPError: HTTP 000",)),
    Rule("conda-server", "outage", ("CondaHTTPError: HTTP 5",)),
    Rule("git-dns", "outage", ("fatal: unable to access", "Could not resolve")),
    Rule("git-connection", "outage", ("fatal: unable to access", "Failed to connect to")),
    Rule("git-server", "outage", ("fatal: unable to access", "The requested URL returned error: 5")),
)


class Match(NamedTuple):
    rule: Rule
    number: int
    line: str
