"""The text of --help: for the whole program, or for one subcommand with the options that it reads."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Sequence

from ..model.options import SPECS
from .arguments import COMMANDS, help_topic

_WIDTH = 100
_SLURM, _OTHER = "What to ask Slurm for", "Other options"
_GROUPS = {
    "What to run": "run script script-args shell working-directory setup login-shell name allocation",
    "Containers and tasks": "container container-mounts container-runtime srun",
    _SLURM: "sbatch-args",  # and every option that goes to sbatch under its own name
    "Shards": "shards max-parallel fail-fast",
    "Retries and waiting": "retries preempt-retries infra-codes queue-timeout scheduler-timeout "
    "orphan-timeout idle-timeout min-query-interval",
    "Hangs and teardown": "silence-timeout teardown teardown-timeout",
    "Bad nodes and outages": "preflight preflight-timeout quarantine-ttl requires on-outage outage-ttl "
    "outage-witnesses",
    "Logs and test reports": "logs junit evidence-roots tail-lines workflow-commands",
    "Settings and folders": "config profile scheduler cluster state-dir job-dir",
    "Over SSH": "ssh-host ssh-known-hosts ssh-jump ssh-env remote-dir fetch",
    _OTHER: "",
}
_STATE = "config profile cluster state-dir ssh-host ssh-known-hosts ssh-jump remote-dir"
_READ_BY = {
    "attach": "",
    "cancel": "",
    "shell": "allocation",
    "release": "allocation",
    "classify": "config",
    "outage status": f"{_STATE} outage-ttl outage-witnesses",
    "outage trip": f"{_STATE} outage-ttl",
    "outage clear": _STATE,
    "nodes list": _STATE,
    "nodes add": f"{_STATE} quarantine-ttl",
    "nodes remove": _STATE,
    "report": _STATE,
}
"""A subcommand that is not listed here shows every option."""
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
        read = _READ_BY[name].split() if name in _READ_BY else list(SPECS)
        lines.append(f"usage: slurm-action {name}{' [options]' * bool(read)} {command.usage}".rstrip())
        lines.append(f"  {command.help}")
        flags |= {flag: _row(flag, _FLAGS.get(flag, "")) for flag in command.flags}
        options.update(read)
    return "\n".join([*lines, *(["", *flags.values()] if flags else []), *_options(options)])


def _options(wanted: Collection[str]) -> list[str]:
    rows: dict[str, list[str]] = {title: [] for title in _GROUPS}
    for name, spec in SPECS.items():
        if name in wanted and name != "ssh-key":  # it is never a flag
            rows[_group_of(name)].append(_row(name, spec.help + f" [{spec.default}]" * bool(spec.default)))
    lines = [line for title, group in rows.items() if group for line in ("", f"{title}:", *group)]
    if lines:
        lines += ["", "An option --foo-bar is also the variable SLURM_ACTION_FOO_BAR, and a profile key."]
    return lines


def _group_of(name: str) -> str:
    listed = (title for title, names in _GROUPS.items() if name in names.split())
    return next(listed, _SLURM if SPECS[name].slurm else _OTHER)


def _row(name: str, help: str) -> str:
    lines = textwrap.wrap(help, _WIDTH - 24, break_on_hyphens=False)
    return f"  --{name:19} " + f"\n{'':24}".join(lines)
