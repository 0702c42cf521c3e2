"""Input that is valid, and most likely not what was meant. Each costs a notice."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .. import files
from ..options import Options

_PATHS = ("state-dir", "job-dir", "remote-dir")
_SCRIPT_ALONE = r"\s*(?:(?:ba)?sh\s+)?([\w./-]+)\s*"
_SBATCH_WITH_NO_WAIT = r"(?m)^\s*sbatch\s(?!.*(--wait|-W|--test-only|--version)(\s|$))"


def notices(options: Options, argv: Sequence[str], folder: str, env: Mapping[str, str]) -> Iterator[str]:
    text = "" if argv else options.run
    if re.search(r"(?m)^#SBATCH\b", text):
        yield "#SBATCH lines count only in a script. Those in run are comments."
    called = re.fullmatch(_SCRIPT_ALONE, text)
    program = argv[0] if argv else called[1] if called else ""
    if program and re.search(rb"(?m)^#SBATCH\b", files.peek(Path(folder, program), limit=8192)):
        yield f"The #SBATCH lines of {program} do not count when it is run as a command. Give it as script."
    if re.search(_SBATCH_WITH_NO_WAIT, " ".join(argv) or text.replace("\\\n", " ")):
        yield "Nothing follows a job that the command submits with sbatch. Give its batch script as script."
    for name in _PATHS:
        if "$" in getattr(options, name.replace("-", "_")):
            yield f"No variable is expanded in {name}, so the folder's name will hold the $. Only ~ is."
    for variable in options.ssh_env if options.ssh_host else ():
        if variable not in env:
            yield f"{variable} is in ssh-env, but is not set. Set it under the step's env."
