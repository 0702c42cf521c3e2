"""Reads a batch script's directives as sbatch does: #SBATCH, #SLURM, #PBS, #BSUB and burst buffers."""

from __future__ import annotations

import getopt
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..util.errors import Rejected
from . import sbatch_options
from .request import quoted
from .sbatch_options import Option

_LONGEST_LINE = 10_000
_SPACES = " \t\r\v\f"
_FOREIGN_REACH = 100
"""sbatch looks for #PBS and #BSUB until it has passed this many lines that are no comments."""


class Directives(NamedTuple):
    options: list[Option]
    passed_on: list[str]
    """Whole lines for the head of the submitted script, which only Slurm itself can interpret."""


class _Dialect(NamedTuple):
    """Another scheduler's directives, which sbatch translates."""

    marker: str
    letters: str
    """As getopt takes them."""
    long_names: dict[str, str]
    same_as: dict[str, str]
    """The letters that are plainly one of sbatch's options."""
    passed_on: str
    """The letters whose translation differs between versions of sbatch, and is left to it."""


def _pairs(table: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in table.split())


_BSUB = _Dialect(
    marker="#BSUB",
    letters="c:e:J:m:M:n:o:q:W:x",
    long_names=_pairs(
        """cwd:c error_file:e job_name:J hostname:m memory_limit:M output_file:o queue_name:q time:W
        exclusive:x"""
    ),
    same_as=_pairs(
        "c:chdir e:error J:job-name m:nodelist M:mem-per-cpu n:ntasks o:output q:partition W:time x:exclusive"
    ),
    passed_on="M",
)
_PBS = _Dialect(
    marker="#PBS",
    letters="a:A:c:C:d:e:hIj:J:k:l:m:M:N:o:p:q:r:S:t:u:v:VW:w:z",
    long_names=_pairs(
        """start_time:a account:A checkpoint:c working_dir:C error:e hold:h interactive:I join:j job_array:J
        keep:k resource_list:l mail_options:m mail_user_list:M job_name:N out:o priority:p destination:q
        rerunable:r script_path:S array:t running_user:u variable_list:v all_env:V attributes:W no_std:z"""
    ),
    same_as=_pairs(
        """a:begin A:account d:chdir e:error h:hold J:array M:mail-user N:job-name o:output p:nice
        q:partition t:array v:export w:chdir"""
    ),
    passed_on="lmW",
)


def read(text: str, source: str, ignore_pbs: bool = False) -> Directives:
    """#PBS and #BSUB lines beat #SBATCH lines, and a script with both has its #PBS lines ignored."""
    options = sbatch_options.read(sbatch_words(text, source), source)
    lines = text.split("\n")
    passed_on = _burst_buffer_lines(lines)
    if not ignore_pbs and Option("ignore-pbs") not in options:
        for dialect in (_BSUB, _PBS):
            if found := list(_foreign_lines(lines, dialect.marker)):
                passed_on += _translate(dialect, found, source, options)
                break
    return Directives(options, passed_on)


def sbatch_words(text: str, source: str) -> list[str]:
    """The words of the #SBATCH lines, which end at the first command. #SLURM is their old spelling."""
    words: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip(_SPACES)[:1] not in ("", "#"):
            break
        for marker in ("#SBATCH", "#SLURM"):
            if line.startswith(marker):
                words += _split(line, marker, f"{source}, line {number}")
    return words


def _split(line: str, marker: str, where: str) -> list[str]:
    """Unlike a shell, sbatch starts a comment in mid-word, and takes a backslash inside any quotes."""
    if len(line) > _LONGEST_LINE:
        raise Rejected(f"{where}: over {_LONGEST_LINE:,} characters. Shorten it.")
    words, word, quote, begun = [], "", "", False
    characters = iter(line[len(marker) :])
    for character in characters:
        if character == "\\":
            word += next(characters, "")
        elif character == quote:
            quote = ""
        elif quote:
            word += character
        elif character in "'\"":
            quote, begun = character, True
        elif character == "#" or (character in _SPACES and begun and not word):
            break  # sbatch also stops reading the line at an empty word, such as ""
        elif character not in _SPACES:
            word += character
        elif word:
            words.append(word)
            word, begun = "", False
    if quote:
        raise Rejected(f"{where}: close the quote on this {marker} line.")
    return [*words, word] if word else words


def _burst_buffer_lines(lines: list[str]) -> list[str]:
    """The controller reads #BB, #BB_LUA and #DW, up to the first line that does not start with #."""
    comments = itertools.takewhile(lambda line: line.startswith("#"), filter(None, lines))
    return [line for line in comments if line.startswith(("#BB", "#DW"))]


def _foreign_lines(lines: list[str], marker: str) -> Iterator[tuple[int, str]]:
    others = 0
    for number, line in enumerate(lines, 1):
        others += not line.startswith("#")
        if others > _FOREIGN_REACH:
            return
        if line.startswith(marker):
            yield number, line


def _translate(
    dialect: _Dialect, lines: Iterable[tuple[int, str]], source: str, options: list[Option]
) -> list[str]:
    """Adds to `options` what the lines mean, and returns the lines that are left to sbatch."""
    marker, passed_on = dialect.marker, []
    words = [word for number, line in lines for word in _split(line, marker, f"{source}, line {number}")]
    for letter, value in _letters(dialect, words, source):
        name = dialect.same_as.get(letter, "")
        if dialect is _BSUB and name == "job-name" and re.search(r"\[[0-9]", value):
            raise Rejected(
                f"{source}: remove the array in {marker} -{letter}: sbatch does not read it. Use --array."
            )
        if letter in dialect.passed_on:
            passed_on.append(f"{marker} -{letter} {quoted(value)}")
        if letter == "l":
            options += _pbs_resources(value)
        elif name:
            takes_value = f"{letter}:" in dialect.letters
            options.append(Option(name, _for_sbatch(name, value, options) if takes_value else None))
    return passed_on


def _letters(dialect: _Dialect, words: list[str], source: str) -> list[tuple[str, str]]:
    long_names = [
        name + "=" * (f"{letter}:" in dialect.letters) for name, letter in dialect.long_names.items()
    ]
    words = ["-c" if word == "-cwd" and dialect is _BSUB else word for word in words]
    try:
        pairs, strays = getopt.getopt(words, dialect.letters, long_names)
        if strays:
            raise getopt.GetoptError(f"'{strays[0]}' is no option")
    except getopt.GetoptError as error:
        raise Rejected(
            f"{source}: sbatch cannot read the {dialect.marker} lines: {error.msg}. "
            "Correct them, or put --ignore-pbs in sbatch-args."
        ) from None
    return [(dialect.long_names.get(flag[2:], flag[1]), value) for flag, value in pairs]


def _for_sbatch(name: str, value: str, earlier: list[Option]) -> str:
    if name == "nodelist":
        return value.replace(" ", ",")
    if name == "ntasks":  # LSF takes MIN,MAX
        return value.partition(",")[2] or value
    if name == "export":  # each -v adds to the list
        exported = [option.value for option in earlier if option.name == "export" and option.value]
        return ",".join([*exported[-1:], value])
    return value


def _pbs_resources(resources: str) -> list[Option]:
    """The two resources that are also needed here: mem has rivals, and the time limit is checked."""
    found = re.findall(r"(?:^|[,:])(mem|walltime)=([0-9:]+|[0-9]+[kmgtKMGT])[bB]?(?=,|$)", resources)
    return [Option("time" if name == "walltime" else name, value) for name, value in found]
