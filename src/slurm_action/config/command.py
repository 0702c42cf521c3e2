"""The user's work as one file and the program that runs it, and what in it is most likely not meant."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..model import values
from ..model.options import Options
from ..model.plan import GITHUBS_BASH, Work
from ..util import files
from ..util.errors import Rejected, suggestion

LARGEST_SCRIPT = 4 << 20
_SHELLS = {"": "bash -e {0}", "bash": GITHUBS_BASH, "sh": "sh -e {0}", "python": "python {0}"}
_PATHS = ("state-dir", "job-dir", "remote-dir")
_CALLERS = ("bash", "sh", "zsh", "ksh", "dash", "source", ".", "exec", "time", "env", "then", "else", "do")
_MOST_COMMANDS = 200
_SBATCH_WITH_NO_WAIT = r"(?m)^\s*sbatch\s(?!.*(--wait|-W|--test-only|--version)(\s|$))"


def from_run(text: str, shell: str) -> Work:
    template = _SHELLS.get(shell.lower(), shell)
    if "{0}" not in template:
        raise Rejected(
            f"Unknown shell '{shell}'. {suggestion(shell, filter(None, _SHELLS))} "
            "Any other needs {0} where the file goes, as in 'zsh -e {0}'."
        )
    try:
        argv = list(values.words(template))
    except ValueError as fix:
        raise Rejected(f"Bad value '{shell}' for shell: {fix}.") from None
    return Work(argv, text + "\n", has_default_shell=not shell)


def from_argv(argv: Sequence[str]) -> Work:
    start = "exec --" if argv[0].startswith("-") else "exec"  # the sh of an image with no bash takes no --
    return Work(["bash", "{0}"], f"{start} {shlex.join(argv)}\n", has_default_shell=True)


def read_script(path: str) -> str:
    text = read_step(path)
    if not text.strip():
        raise Rejected(f"The script {path} is empty, so it would pass having tested nothing. Check the path.")
    return text


def read_step(path: str) -> str:
    """A step's text may be empty, as `run: ${{ inputs.prepare }}` often is."""
    try:
        content = files.read_at_most(path, LARGEST_SCRIPT)
    except OSError as error:
        raise Rejected(
            f"Cannot read the script {path}: {error.strerror}. script is a path from the working directory, "
            "so check out the repository first. Shell text goes in run."
        ) from None
    if content is None:
        raise Rejected(f"The script {path} is over {LARGEST_SCRIPT >> 20} MiB. Call it from run instead.")
    if b"\0" in content:
        raise Rejected(f"The script {path} is not plain text. Save it as UTF-8, or call a program from run.")
    line_end = b"\r\n" if b"\n" in content else b"\r"
    return os.fsdecode(content.removeprefix(b"\xef\xbb\xbf").replace(line_end, b"\n"))


def from_script(text: str, arguments: Sequence[str] = ()) -> Work:
    """As the kernel would run it: all that follows the interpreter is one argument."""
    first = text.partition("\n")[0]
    interpreter = first[2:].strip().split(None, 1) if first.startswith("#!") else []
    return Work([*(interpreter or ["bash"]), "{0}"], text, list(arguments), interpreter in ([], ["bash"]))


def pitfalls(options: Options, argv: Sequence[str], folder: str) -> Iterator[str]:
    text = "" if argv else options.run
    if re.search(r"(?m)^#SBATCH\b", text):
        yield "#SBATCH lines count only in a script. Those in run are comments."
    for program in _programs([argv]) if argv else programs_in(text):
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


def programs_in(text: str) -> list[str]:
    """Roughly. One of them may be a piece of an argument, and so of a secret."""
    return _programs(_commands(text))


def _programs(commands: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_program, commands))))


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
