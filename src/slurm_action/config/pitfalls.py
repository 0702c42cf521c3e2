"""Input that is valid, and most likely not what was meant. Each costs a notice."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..model.options import Options
from ..util import files

_PATHS = ("state-dir", "job-dir", "remote-dir")
_CALLERS = ("bash", "sh", "zsh", "ksh", "dash", "source", ".", "exec", "time", "env", "then", "else", "do")
_MOST_COMMANDS = 200
_SBATCH_WITH_NO_WAIT = r"(?m)^\s*sbatch\s(?!.*(--wait|-W|--test-only|--version)(\s|$))"


def notices(options: Options, argv: Sequence[str], folder: str) -> Iterator[str]:
    text = "" if argv else options.run
    if re.search(r"(?m)^#SBATCH\b", text):
        yield "#SBATCH lines count only in a script. Those in run are comments."
    commands = [argv] if argv else _commands(text)
    for program in dict.fromkeys(filter(None, map(_program, commands))):
        if re.search(rb"(?m)^#SBATCH\b", files.peek(Path(folder, program), limit=8192)):
            yield (
                f"The #SBATCH lines of {program} do not count when it is run as a command. "
                "Give it as script, and its arguments as script-args."
            )
    if re.search(_SBATCH_WITH_NO_WAIT, " ".join(argv) or text.replace("\\\n", " ")):
        yield "Nothing follows a job that the command submits with sbatch. Give its batch script as script."
    for name in _PATHS:
        if "$" in getattr(options, name.replace("-", "_")):
            yield f"No variable is expanded in {name}, so the folder's name will hold the $. Only ~ is."


def _commands(text: str) -> list[list[str]]:
    """Roughly the simple commands of shell text, which is enough for a notice."""
    bare = re.sub(r"(?m)(^|\s)#.*|[\"']", "", text.replace("\\\n", " "))
    return [command.split() for command in re.split(r"[\n;&|(]+", bare)[:_MOST_COMMANDS]]


def _program(command: Sequence[str]) -> str:
    """The file that a command runs: job.sh in `A=1 bash -eo pipefail job.sh fast`."""
    previous = ""
    for word in command:
        is_option = word.startswith(("-", "+")) or re.fullmatch(r"[-+][a-z]*o", previous)
        if not (is_option or re.match(r"\w+=", word) or word.rpartition("/")[2] in _CALLERS):
            return word
        if word == "-n":  # bash only checks the syntax
            break
        previous = word
    return ""
