"""Reads what node/stacks.sh has printed: the frames of eu-stack, gdb and py-spy, for each process."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from . import ranks
from .ranks import Rank

_NODE = re.compile(r"(\S+) node ptrace_scope=(\d) tools=(\S*)")
_PROCESS = re.compile(r"(\S+) (\d{1,9}) process parent=(\d{1,9}) python=([01])((?: \w+=\S*)*?) name=(.*)")
_SAID = re.compile(r"(\S+) (\d+) (gdb|eu-stack|py-spy) \| (.*)")
_THREAD = re.compile(r"TID \d+:|Thread \w+ .*")
_FRAMES = {
    "eu-stack": re.compile(r"#\d+ +0x\w+(?: +(?!- )(?P<function>.*?))?(?: +- (?P<module>[/\[].*))?"),
    "gdb": re.compile(
        r"#\d+ +(?:0x\w+ in )?(?P<function>.+?)(?: \([^()]*\))?"
        r"(?: at (?P<file>.+):(?P<line>\d{1,9})| from (?P<module>.+))?"
    ),
    "py-spy": re.compile(r" {4}(?P<function>\S+) \((?P<file>.+?)(?::(?P<line>\d{1,9}))?\)"),
}
_EU_STACKS_SOURCE = re.compile(r" {4}(.+?):(\d{1,9})(?::\d+)?")
_TROUBLE = re.compile(r"(?i)not permitted|denied|error|fail|cannot|memory|did not finish|no such")
_EACH_END = 2000
"""What is read of a long line, such as a C++ template's frame. The patterns take the square of its length."""


class Frame(NamedTuple):
    function: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    """The program or library. gdb names it only for a library that has no debug info."""


@dataclass
class Process:
    node: str
    pid: int
    parent: int
    """Its nearest ancestor that is no launcher, if it has one."""
    name: str
    is_python: bool
    rank: Rank | None
    frames: list[Frame] = field(default_factory=list)
    """Of its main thread, the innermost first."""
    tool: str = ""
    """The one that gave the frames."""
    trouble: str = ""
    """A debugger's first complaint."""


class Node(NamedTuple):
    ptrace_scope: int
    tools: list[str]


class Dumps(NamedTuple):
    nodes: dict[str, Node]
    processes: list[Process]


def read(lines: Iterable[str]) -> Dumps:
    nodes: dict[str, Node] = {}
    readers: dict[tuple[str, str], _Reader] = {}
    for line in lines:
        if said := _SAID.fullmatch(line):
            if reader := readers.get((said[1], said[2])):
                reader.take(said[3], said[4].rstrip())
        elif found := _PROCESS.fullmatch(line):
            node, pid, parent, python, variables, name = found.groups()
            rank = ranks.of(dict(pair.split("=", 1) for pair in variables.split()))
            readers[node, pid] = _Reader(Process(node, int(pid), int(parent), name, python == "1", rank))
        elif found := _NODE.fullmatch(line):
            nodes[found[1]] = Node(int(found[2]), list(filter(None, found[3].split(","))))
    return Dumps(nodes, [reader.process for reader in readers.values()])


class _Reader:
    """Keeps the frames of one process's main thread."""

    def __init__(self, process: Process) -> None:
        self.process, self._is_reading = process, False

    def take(self, tool: str, text: str) -> None:
        process = self.process
        if len(text) > 2 * _EACH_END:
            text = text[:_EACH_END] + text[-_EACH_END:]
        if _THREAD.fullmatch(text):
            # Only py-spy may list another thread first.
            self._is_reading = not process.frames or text.endswith('"MainThread"')
            if self._is_reading:
                process.frames = []
        elif found := _FRAMES[tool].fullmatch(text):
            if self._is_reading:
                process.frames.append(_frame(found.groupdict("")))
                process.tool = tool
        elif tool == "eu-stack" and (source := _EU_STACKS_SOURCE.fullmatch(text)):
            if self._is_reading and process.frames:
                process.frames[-1] = process.frames[-1]._replace(file=source[1], line=int(source[2]))
        elif not process.trouble and _TROUBLE.search(text):
            process.trouble = text if text.startswith(tool) else f"{tool}: {text}"


def _frame(parts: dict[str, str]) -> Frame:
    function = parts["function"].partition("@")[0]  # a symbol's version, as in pause@@GLIBC_2.2.5
    module = re.sub(r"^(target:|/proc/\d+/root)", "", parts.get("module", ""))
    return Frame(function.strip("?"), parts.get("file", ""), int(parts.get("line") or 0), module)
