"""What a job's log declares outright: secrets with ::add-mask::, and bad nodes with FAULT_NODE=."""

from __future__ import annotations

import os
import re

from ..util.workflow_commands import unescape

_LONGEST_LINE = 16 * 1024
_MOST_NODES = 10_000


class Marks:
    """Reads one log in pieces of any size."""

    def __init__(self) -> None:
        self.masks: list[str] = []
        self.named_nodes: set[str] = set()
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        text = self._unfinished + data
        end = text.rfind(b"\n") + 1
        if len(text) - end > 2 * _LONGEST_LINE:  # a long line is read in overlapping pieces
            end, self._unfinished = len(text), text[-_LONGEST_LINE:]
        else:
            self._unfinished = text[end:]
        if text.find(b"FAULT_NODE=", 0, end) >= 0 and len(self.named_nodes) < _MOST_NODES:
            self.named_nodes.update(
                name.decode() for name in re.findall(rb"FAULT_NODE=([\w.-]*\w)", text[:end])
            )
        if text.find(b"add-mask", 0, end) >= 0:
            found = re.findall(rb"(?:::add-mask::|##\[add-mask\])([^\r\n]+)", text[:end])
            self.masks += [unescape(os.fsdecode(value)) for value in dict.fromkeys(found)]

    def finish(self) -> None:
        """The log has ended, so a last line with no newline counts too."""
        self.feed(b"\n")
