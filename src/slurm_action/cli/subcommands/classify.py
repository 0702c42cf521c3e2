"""`classify`: which rules match a log, and on which line."""

from __future__ import annotations

from collections.abc import Sequence

from ...engine.context import World
from ...model.marks import Marks
from ...model.rules import Rule
from ...model.scanner import Scanner
from ...util.errors import Rejected
from ...util.text import one_line


def main(world: World, logs: Sequence[str], rules: Sequence[Rule]) -> int:
    for log in logs:
        scanner, marks, is_text = Scanner(rules), Marks(), True
        try:
            with open(log, "rb") as file:
                while piece := file.read(1 << 18):
                    scanner.feed(piece)
                    marks.feed(piece)
                    is_text = is_text and b"\0" not in piece
        except OSError as error:
            raise Rejected(f"Cannot read the log {log}: {error.strerror}.") from None
        matches = scanner.finish()
        marks.finish()
        for mask in marks.masks:
            world.redactor.add(mask)
        lines = [f"{log}:{m.number}: {m.rule.name} ({_effect(m.rule)}): {m.line}" for m in matches]
        for line in lines or [f"{log}: no rule matches"]:
            world.console.result(one_line(world.redactor.text(line))[:1000])
        if not (matches or is_text):
            world.console.warn(f"{log} is not plain text. Unpack it, or save it as UTF-8.")
    return 0


def _effect(rule: Rule) -> str:
    return f"{rule.kind}, if the job was granted a GPU" if rule.needs_gpu else rule.kind
