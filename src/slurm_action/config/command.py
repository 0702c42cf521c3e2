"""The user's work, whichever way it was given, as one file and the program that runs it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from ..model import values
from ..model.plan import GITHUBS_BASH, Work
from ..util import files
from ..util.errors import Rejected, suggestion

LARGEST_SCRIPT = 4 << 20
_SHELLS = {
    "": "bash -e {0}",
    "bash": GITHUBS_BASH,
    "sh": "sh -e {0}",
    "python": "python {0}",
}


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
    try:
        content = files.read_at_most(path, LARGEST_SCRIPT)
    except OSError as error:
        raise Rejected(
            f"Cannot read the script {path}: {error.strerror}. script is a path from the working directory, "
            "so check out the repository first. Shell text goes in run."
        ) from None
    if content is None:
        raise Rejected(f"The script {path} is over {LARGEST_SCRIPT >> 20} MiB. Call it from run instead.")
    if not content.strip():
        raise Rejected(f"The script {path} is empty, so it would pass having tested nothing. Check the path.")
    if b"\0" in content:
        raise Rejected(f"The script {path} is not plain text. Save it as UTF-8, or call a program from run.")
    line_end = b"\r\n" if b"\n" in content else b"\r"
    return os.fsdecode(content.removeprefix(b"\xef\xbb\xbf").replace(line_end, b"\n"))


def from_script(text: str, arguments: Sequence[str] = ()) -> Work:
    """As the kernel would run it: all that follows the interpreter is one argument."""
    first = text.partition("\n")[0]
    interpreter = first[2:].strip().split(None, 1) if first.startswith("#!") else []
    return Work([*(interpreter or ["bash"]), "{0}"], text, list(arguments), interpreter in ([], ["bash"]))
