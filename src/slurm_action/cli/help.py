"""The text of --help: for the whole program, or for one subcommand with the options that it reads."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Sequence

from ..model.options import SPECS, Group, Secrecy
from .arguments import COMMANDS, help_topic

_WIDTH = 100
_FLAGS = {
    "dry-run": "Show what would be submitted, and submit nothing.",
    "resume": "Take up the step where a killed runner left it, with its log and its outputs.",
    "json": "Print JSON.",
    "reason": "Why. It is shown to whoever is affected.",
    "since": "How far back to look. [14d]",
    "format": "text, markdown or json. [text]",
    "submit": "Also run a small job, to check what the compute nodes see.",
}


def text(words: Sequence[str]) -> str:
    """`words` is a command line that asks for help, such as `outage --help`."""
    topic = help_topic(words)
    if not topic:
        return _overview()
    return _of_commands([name for name in COMMANDS if f"{name} ".startswith(f"{topic} ")])


def _overview() -> str:
    lines = ["usage: slurm-action COMMAND [options], or --version", ""]
    lines += ["  slurm-action run --partition gpu --gpus 2 --time 45m -- make test", ""]
    lines += ["Commands (slurm-action COMMAND --help shows one):"]
    for name, command in COMMANDS.items():
        lines += [f"  {name} {command.usage}".rstrip(), f"      {command.help}"]
    return "\n".join([*lines, *_options(SPECS)])


def _of_commands(names: Sequence[str]) -> str:
    lines: list[str] = []
    flags: dict[str, str] = {}
    options: set[str] = set()
    for name in names:
        command = COMMANDS[name]
        read = SPECS if command.options is None else command.options
        lines.append(f"usage: slurm-action {name}{' [options]' * bool(read)} {command.usage}".rstrip())
        lines.append(f"  {command.help}")
        flags |= {flag: _row(flag, _FLAGS.get(flag, "")) for flag in command.flags}
        options.update(read)
    return "\n".join([*lines, *(["", *flags.values()] if flags else []), *_options(options)])


def _options(wanted: Collection[str]) -> list[str]:
    rows: dict[str, list[str]] = {group.value: [] for group in Group}
    for name, spec in SPECS.items():
        if name in wanted and spec.secrecy is not Secrecy.SECRET:
            rows[spec.group.value].append(_row(name, spec.help + f" [{spec.default}]" * bool(spec.default)))
    lines = [line for title, group in rows.items() if group for line in ("", f"{title}:", *group)]
    if lines:
        lines += ["", "An option --foo-bar is also the variable SLURM_ACTION_FOO_BAR, and a profile key."]
    return lines


def _row(name: str, help: str) -> str:
    lines = textwrap.wrap(help, _WIDTH - 24, break_on_hyphens=False)
    return f"  --{name:19} " + f"\n{'':24}".join(lines)
