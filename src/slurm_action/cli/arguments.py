"""The command line, and its --help. argparse would take `--sbatch-args --exclusive` for two flags."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..model import values
from ..model.options import SPECS, Group, Secrecy, variable_of
from ..slurm.sbatch_options import SHORT, where_it_goes
from ..util.errors import Rejected, suggestion

_WIDTH = 100
_FLAGS = {
    "dry-run": "Show what would be submitted, and submit nothing.",
    "resume": "Take up the step where a killed runner left it, with its log and its outputs.",
    "json": "Print JSON.",
    "reason": "Why. It is shown to whoever is affected.",
    "since": "How far back to look. [14d]",
    "by": "Also show each repository, workflow or account.",
    "format": "text, markdown or json. [text]",
    "submit": "Also run a small job, to check what the compute nodes see.",
}


class Command(NamedTuple):
    usage: str
    help: str
    operands: range = range(1)
    flags: tuple[str, ...] = ()
    options: Sequence[str] | None = None
    """Those that it reads, for its --help. None stands for all."""


_ONE, _MANY = range(1, 2), range(1, 1 << 20)
_STATE = [name for name, spec in SPECS.items() if spec.finds_state]
COMMANDS = {
    "run": Command(
        "[--dry-run] (--run TEXT | --script FILE [-- ARG...] | -- COMMAND ARG...)",
        "Run a job, and exit as it did.",
        flags=("dry-run",),
    ),
    "allocate": Command("", "Queue once, hold the nodes for later steps, and print their folder."),
    "enter": Command("", "In a workflow: allocate, and run every later shell step on the nodes."),
    "shell": Command(
        "[PROGRAM ARG...] FILE",
        "Run a file as a step of the allocation. This is slurm-shell.",
        _MANY,
        options=["allocation"],
    ),
    "release": Command(
        "[FOLDER]", "End an allocation, and sum its steps up.", range(2), options=["allocation"]
    ),
    "attach": Command("JOB_DIR [--resume]", "Follow a run to its verdict.", _ONE, ("resume",), options=()),
    "cancel": Command("JOB_DIR", "End a run and its job.", _ONE, options=()),
    "outage status": Command(
        "[--json]",
        "Show reported outages. Exits 78 while open.",
        flags=("json",),
        options=[*_STATE, "outage-ttl", "outage-witnesses"],
    ),
    "outage trip": Command(
        "--reason TEXT",
        "Stop every job, for --outage-ttl.",
        flags=("reason",),
        options=[*_STATE, "outage-ttl"],
    ),
    "outage clear": Command("", "Forget every reported outage.", options=_STATE),
    "nodes list": Command("[--json]", "Show the quarantine.", flags=("json",), options=_STATE),
    "nodes add": Command(
        "NODE --reason TEXT",
        "Quarantine a node, for --quarantine-ttl.",
        _ONE,
        ("reason",),
        options=[*_STATE, "quarantine-ttl"],
    ),
    "nodes remove": Command("NODE", "Take a node out of quarantine.", _ONE, options=_STATE),
    "classify": Command("LOG...", "Say which rule matches, and on which line.", _MANY, options=["config"]),
    "report": Command(
        "[--since 14d] [--by repository|workflow|account] [--format text|markdown|json]",
        "Show where the hours went.",
        flags=("since", "by", "format"),
        options=_STATE,
    ),
    "doctor": Command("[--submit] [--json]", "Check the cluster and the request.", flags=("submit", "json")),
}
_SWITCHES = ("dry-run", "resume", "json", "submit")
_TRUE_WHEN_BARE = (values.boolean, values.exclusivity)


class Arguments(NamedTuple):
    command: str
    operands: list[str]
    flags: dict[str, str]
    """Those that belong to this command alone."""
    options: dict[str, str]
    argv: list[str]
    """What follows `--`."""


def help_topic(words: Sequence[str]) -> str:
    return " ".join(word for word in words if word not in ("help", "-h", "--help"))


def asks_for_help(words: Sequence[str]) -> bool:
    """Not in `run df -h`, which must not pass with nothing run."""
    rest = help_topic(words)
    names_a_command = any(f"{name} ".startswith(f"{rest} ") for name in COMMANDS)
    return not rest or (names_a_command and len(rest.split()) < len(words))


def scan(words: Sequence[str]) -> tuple[Arguments, Rejected | None]:
    """All that can be read, and the first mistake. A rejected run still needs to know its --job-dir."""
    try:
        command, rest = _command(list(words))
    except Rejected as error:
        return Arguments("", [], {}, {}, []), error
    found, problems = Arguments(command, [], {}, {}, []), []
    while rest:
        try:
            _take_next(rest, found)
        except Rejected as error:
            problems.append(error)
    spec = COMMANDS[command]
    if len(found.operands) not in spec.operands:
        extra = f"Unexpected '{found.operands[-1]}'. " if found.operands else ""
        problems.append(Rejected(f"{extra}Usage: slurm-action {command} [options] {spec.usage}"))
    if "reason" in spec.flags and not found.flags.get("reason", "").strip():
        problems.append(Rejected("Give --reason TEXT, which is shown to whoever is affected."))
    return found, problems[0] if problems else None


def _take_next(rest: list[str], found: Arguments) -> None:
    word, spec = rest.pop(0), COMMANDS[found.command]
    if word == "--":
        (found.argv if found.command == "run" else found.operands).extend(rest)
        rest.clear()
    elif not word.startswith("-"):
        found.operands.append(word)
        if found.command == "shell":  # the options that follow are that program's
            found.operands.extend(rest)
            rest.clear()
    else:
        name, value = _flag(word, rest, spec)
        if name in spec.flags:
            found.flags[name] = value
        elif name in found.options and SPECS[name].is_list:
            found.options[name] += "\n" + value
        elif value.strip():
            found.options[name] = value


def _command(words: list[str]) -> tuple[str, list[str]]:
    for length in (1, 2):
        if " ".join(words[:length]) in COMMANDS:
            return " ".join(words[:length]), words[length:]
    first = words[0] if words else ""
    verbs = [name.split()[1] for name in COMMANDS if name.startswith(f"{first} ")]
    if verbs:
        raise Rejected(f"'{first}' needs one of: {', '.join(verbs)}.")
    if first.startswith("-"):
        raise Rejected("Options follow the subcommand, as in: slurm-action run --partition gpu -- make test")
    names = dict.fromkeys(name.split()[0] for name in COMMANDS)
    raise Rejected(f"Unknown command '{first}'. {suggestion(first, names)} A job's command goes in run.")


def _flag(word: str, rest: list[str], spec: Command) -> tuple[str, str]:
    flag, has_value, value = word.partition("=")
    name = flag[2:] if flag.startswith("--") else ""
    if name in SPECS and SPECS[name].secrecy is Secrecy.SECRET:
        raise Rejected(f"Every user can read a command line: put the value in {variable_of(name)} instead.")
    if flag in ("-h", "--help"):
        raise Rejected("For help, give --help alone. A command's own words go after --.")
    if not name:
        meant = SHORT.get(flag[1:2], "")
        fix = (
            f"Write --{meant}." if meant in SPECS else "Use the long name, or pass it on with --sbatch-args."
        )
        raise Rejected(f"Unknown option '{flag}'. {fix}")
    if name not in SPECS and name not in spec.flags:
        hint = "Write --format json." if name == "json" and "format" in spec.flags else where_it_goes(name)
        known = [f"--{known}" for known in (*SPECS, *spec.flags)]
        raise Rejected(f"Unknown option '{flag}'. {hint or suggestion(flag, known)}")
    if name in _SWITCHES:
        if has_value:
            raise Rejected(f"{flag} takes no value.")
        return name, "true"
    if has_value:
        return name, value
    if name in SPECS and SPECS[name].read in _TRUE_WHEN_BARE and (not rest or rest[0].startswith("-")):
        return name, "true"
    takes_flags = name in SPECS and SPECS[name].read is values.words
    if not rest or (not takes_flags and re.fullmatch(r"--[a-z-]*(=.*)?", rest[0])):
        raise Rejected(f"{flag} needs a value.")
    return name, rest.pop(0)


def help_text(words: Sequence[str]) -> str:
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
