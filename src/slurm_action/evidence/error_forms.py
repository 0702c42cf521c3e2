"""How compilers, linkers, interpreters and test runners word an error. Nothing here affects a verdict.

A form is found by its sign: plain text, which is fast to search for. Only then does its reader look at the
lines around the sign. The text has no colours, and only \\n ends its lines.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

REACH = 32 * 1024
"""A reader sees this far on each side of the sign."""
_LONGEST_LINE = 2000
_PATH = r"(?<![\w./+@~*-])([\w./+@~*-]+)"
"""The stars are those of a secret that was taken out."""
_LABEL = r" *\d+: |\[rank\d+\]: ?|\[\d+,\d+\]<std\w+>: ?|\[\d+\] "
"""What srun --label, torchrun and mpirun put before each line of a rank."""
_PROBE = r"conftest\.[cCfF]|CMakeTmp|CMakeScratch|cmTC_|meson-private"
"""Programs that a configure step compiles to see whether they fail."""


class Place(NamedTuple):
    path: str
    line: int


class Error(NamedTuple):
    message: str
    places: Sequence[Place] = ()
    """The source lines that it names, the likeliest first."""
    lines_above: int = 0
    lines_below: int = 4
    """How many lines around the sign's are worth showing."""


class Spot:
    """A sign's place in a text."""

    def __init__(self, text: str, at: int) -> None:
        self._text, earliest = text, max(0, at - _LONGEST_LINE)
        self._start = text.rfind("\n", earliest, at) + 1 or earliest
        end = text.find("\n", at, at + _LONGEST_LINE)
        self._end = end if end >= 0 else at + _LONGEST_LINE
        self._whole = text[self._start : self._end]
        label = re.match(_LABEL, self._whole)
        self._label = label[0] if label else ""
        self.line = self._whole[len(self._label) :]
        self.rest = text[at : self._end]

    def above(self, count: int) -> list[str]:
        text = self._text[max(0, self._start - min(REACH, count * _LONGEST_LINE)) : self._start]
        return self._own(text.split("\n")[:-1])[-count:]

    def below(self, count: int) -> list[str]:
        text = self._text[self._end + 1 : self._end + min(REACH, count * _LONGEST_LINE)]
        return self._own(text.split("\n"))[:count]

    def _own(self, lines: list[str]) -> list[str]:
        """Ranks write at once, so only the lines with this line's label belong to it."""
        return [line[len(self._label) :][:_LONGEST_LINE] for line in lines if line.startswith(self._label)]


Reader = Callable[[Spot], "Error | None"]


def places_in(text: str, pattern: str = rf"{_PATH}:(\d{{1,9}})\b") -> list[Place]:
    return [Place(path, int(line)) for path, line in re.findall(pattern, text)]


def _line(pattern: str = ".+") -> Reader:
    """For an error that is one line, or the part of it that the pattern matches."""

    def read(spot: Spot) -> Error | None:
        found = re.search(pattern, spot.line)
        return Error(found[0], lines_above=2) if found else None

    return read


def _paragraph(lines: Sequence[str]) -> str:
    """Up to the first empty line, or to the next one after a colon."""
    words = ""
    for line in lines:
        if words and not line.strip() and not words.endswith(":"):
            break
        words = f"{words} {line.strip()}".strip()
    return words


def _compiler(spot: Spot) -> Error | None:
    """GCC, Clang and flang write `a.c:3:17: error:`; nvcc and Intel write `a.cu(3): error:`."""
    line = spot.line
    if re.search(_PROBE, line):
        return None
    kind = r"(?:fatal |catastrophic |runtime |internal compiler )?error(?: #[\w-]+)?: .+"
    if found := re.search(rf"{_PATH}(?::(\d{{1,9}})(?::\d+)?|\((\d{{1,9}})\)): ({kind})", line):
        is_time = found[1].isdigit()  # as in `12:30:01: error:`
        return None if is_time else Error(found[4], [Place(found[1], int(found[2] or found[3]))])
    if re.search(r"ld returned \d+ exit|linker command failed", line):
        return _linker(spot)
    driver = r"\b(?:cc1\w*|f951|g?cc|[gc]\+\+|clang\+*|gfortran|ld\.lld|ld\.gold|mold)(?:-\d+)?"
    found = re.search(rf"{driver}: (?:fatal )?error: .+", line)
    return Error(found[0]) if found else None


def _linker(spot: Spot) -> Error | None:
    """The compiler only says that the linker failed. The linker has said why, further up."""
    above = spot.above(400)
    if re.search(_PROBE, "\n".join(above[-4:])):
        return None
    why = r"(?:undefined reference to|multiple definition of|cannot find -l|relocation \w+ (?:against|to)).*"
    for index, line in enumerate(above):
        if found := re.search(why, line):
            places = places_in(line[: found.start()])
            return Error(found[0] if places else f"ld: {found[0]}", places, len(above) - index + 1, 0)
    said = [line for line in above[-5:] if re.search(r"\bld(?:\.\w+)?: (?!warning)", line)]
    return Error(said[0] if said else spot.line, lines_above=5)


def _gfortran(spot: Spot) -> Error | None:
    """The place stands alone on a line, above the quoted source."""
    found = re.match(r"(?:Fatal )?Error: .+", spot.line)
    above = "\n".join(spot.above(8)) if found else ""
    places = places_in(above, rf"(?m){_PATH}:(\d{{1,9}}):[\d-]+:$") if ":" in above else []
    if not found or not places or re.search(_PROBE, places[-1].path):
        return None
    return Error(found[0], places[-1:], 4, 0)


def _fortran_runtime(spot: Spot) -> Error:
    found = re.search(r"At line (\d{1,9}) of file (\S+)", "\n".join(spot.above(2)))
    return Error(spot.rest, [Place(found[2], int(found[1]))] if found else [], 1, 0)


def _rustc(spot: Spot) -> Error:
    return Error(spot.rest, places_in("".join(spot.below(1))))


def _cmake(spot: Spot) -> Error | None:
    below = spot.below(30)
    if spot.rest.startswith("CMake Error: "):
        return Error(spot.rest)
    if not spot.rest.endswith(":"):
        return None
    indented = next((index for index, line in enumerate(below) if line[:1].strip()), len(below))
    callers = "\n".join(below[indented:]).partition("\n\n")[0]
    places = places_in(spot.rest) + (places_in(callers) if callers.startswith("Call Stack") else [])
    return Error(f"CMake Error: {_paragraph(below[:indented])}", places, 0, min(indented + 4, 12))


def _traceback(spot: Spot) -> Error | None:
    """Of chained exceptions, the last is the one that ended the program."""
    if re.search("Exception ignored|--- Logging error", "".join(spot.above(1))):
        return None
    below, found, begin = spot.below(400), None, 0
    for index, line in enumerate(below):
        if index >= begin and re.match(r"[A-Za-z_][\w.]*(?::|$)", line):
            frames = places_in("\n".join(below[begin:index]), r'File "([^"\n]+)", line (\d{1,9})')
            found = Error(line, frames[::-1], 0, index + 1)
            if not re.search("During handling of|The above exception", "".join(below[index + 1 : index + 3])):
                break
            begin = index + 2
    return found


def _syntax_error(spot: Spot) -> Error | None:
    """Python prints no traceback for the script that it was given."""
    places = places_in("\n".join(spot.above(3)), r'File "([^"\n]+)", line (\d{1,9})')
    return Error(spot.line, places[-1:], 3, 0) if places else None


def _sanitizer(spot: Spot) -> Error | None:
    found = re.search(
        r"(?:ERROR|WARNING): (\w+Sanitizer: .+?)(?: on (?:unknown )?address| \(pid|$)", spot.line
    )
    frames = [line for line in spot.below(40) if re.match(r" +#\d", line)] if found else []
    own = [place for place in places_in("\n".join(frames)) if "sanitizer" not in place.path]
    return Error(found[1], own, 0, 8) if found else None


def _assertion(spot: Spot) -> Error | None:
    found = re.search(r"Assertion .+ failed", spot.rest)
    return Error(found[0], places_in(spot.line)[:1]) if found else None


def _uncaught(spot: Spot) -> Error:
    what = [line.strip() for line in spot.below(2) if "what():" in line]
    kind = spot.rest.replace("terminate called after throwing an instance of", "uncaught")
    return Error(": ".join([kind, *(line.partition("what():")[2].strip() for line in what)]), (), 2)


def _mpi_abort(spot: Spot) -> Error | None:
    """Open MPI and MPICH. A program usually says why just before it aborts."""
    text = " ".join([spot.line, *spot.below(3)])
    found = re.search(r"MPI_ABORT was invoked on (rank \d+)|called MPI_Abort\(.*- (process \d+)", spot.line)
    if not found:
        return None
    code = re.search(r"(?:[Ee]rrorcode:? |MPI_Abort\([^,]*, )(-?\d+)", text)
    message = f"MPI_Abort on {found[1] or found[2]}" + (f" with code {code[1]}" if code else "")
    said = [line.strip() for line in spot.above(4) if re.search(COMPLAINT, line)]
    return Error(f"{message}, after: {said[-1]}" if said else message, (), 4, 1)


def _mpi_error(spot: Spot) -> Error:
    why = re.findall(r"MPI_ERR_.+", "\n".join(spot.below(6)))
    return Error(": ".join([spot.rest, *why[:1]]))


def _lmod(spot: Spot) -> Error:
    return Error(f"Lmod: {_paragraph([spot.rest.partition('error:')[2], *spot.below(6)])}", (), 0, 2)


def _googletest(spot: Spot) -> Error | None:
    if not spot.line.endswith(": Failure"):
        return None
    lines = re.split(r"\n\[|\n\S+: Failure", "\n".join(spot.below(6)))[0].split("\n")
    return Error(_paragraph(lines), places_in(spot.line), 1, 6)


def _panic(spot: Spot) -> Error:
    lines = "\n".join(spot.below(4)).partition("\nnote: ")[0].partition("\nstack backtrace")[0].split("\n")
    return Error(_paragraph(lines) if spot.rest.endswith(":") else spot.rest, places_in(spot.rest))


def _ctest_list(spot: Spot) -> Error | None:
    listed = re.findall(r"(?m)^\s+\d+ - (.+? \(.+?\))", "\n".join(spot.below(100)))
    count = re.search(r"(\d+) tests failed out of (\d+)", "\n".join(spot.above(100)))
    if not listed:
        return None
    start = f"{count[1]} of {count[2]} tests failed" if count else "Tests failed"
    return Error(f"{start}: {listed[0]}", (), 0, min(len(listed), 10))


def _pytest_list(spot: Spot) -> Error | None:
    listed = [line for line in spot.below(100) if re.match(r"FAILED |ERROR .* - ", line)]
    return Error(listed[0], (), 0, min(len(listed), 10)) if listed else None


_FROM_A_COMPILER = (
    r"(?:: | #)(?![-+\d.e]+\s)"  # not a number
    r"(?<!\d\d:\d\d:\d\d: error: )"  # not after a time
    r"(?:(?<=[\d)+]: error..)|(?<=(?:cc|us|ng|an|ld): error..))"  # after a line number, or gcc, clang, lld...
)
COMPLAINT = r"(?i)\b(?:error|fatal|fail(?:ed|ure|s)?|abort\w*|mismatch|invalid|cannot|could not)\b"


class Form(NamedTuple):
    sign: str
    read: Reader
    only_if: str = ""
    """A pattern for what follows the sign. It spares the reader a solver's `step 7: error: 1e-9`."""


TEST_LISTS = (
    Form("The following tests FAILED:", _ctest_list),
    Form("= short test summary info =", _pytest_list),
)
"""What a test runner prints last. They beat any error above, which a passing test may have printed."""

ERRORS = (
    Form(": error", _compiler, _FROM_A_COMPILER),
    Form(": fatal error: ", _compiler),
    Form(": runtime error: ", _compiler),
    Form(": catastrophic error: ", _compiler),
    Form(": internal compiler error: ", _compiler),
    Form("\nError: ", _gfortran, r"\D.{0,500}\(1\)"),
    Form("Fatal Error: ", _gfortran),
    Form("Fortran runtime error: ", _fortran_runtime),
    Form("error[E", _rustc),
    Form("error   : ", _line(r"\b(?:nvlink|ptxas)\b.+"), "[A-Za-z]"),
    Form("fatal   : ", _line(r"\b(?:nvcc|nvlink|ptxas)\b.+")),
    Form("CMake Error", _cmake),
    Form("Traceback (most recent call last):", _traceback),
    Form("\nSyntaxError: ", _syntax_error),
    Form("\nIndentationError: ", _syntax_error),
    Form("Sanitizer: ", _sanitizer),
    Form("Assertion `", _assertion),
    Form("terminate called after throwing", _uncaught),
    Form("MPI_A", _mpi_abort, "(?:BORT|bort)"),
    Form("An error occurred in MPI_", _mpi_error),
    Form("Lmod has detected the following error:", _lmod),
    Form("error while loading shared libraries: ", _line(r"\S*: error while .+")),
    Form(": Failure\n", _googletest),
    Form(" panicked at ", _panic),
)
"""Sought in the whole log, where the first one wins: what follows an error is mostly its consequence."""

LAST_WORDS = (
    Form("Unable to locate a modulefile", _line("Unable to .+")),
    Form("noticed that process rank", _line("process rank .+")),
    Form("Segmentation fault", _line("Segmentation fault.*")),
    Form("Illegal instruction", _line("Illegal instruction.*")),
    Form("Floating point exception", _line("Floating point exception.*")),
    Form("Bus error", _line("Bus error.*")),
    Form(": command not found", _line(r"\S+: command not found")),
    Form("No rule to make target", _line("No rule .+")),
    Form("ninja: error: ", _line()),
    Form("No tests were found", _line()),
    Form("\nE   ", _line(r"(?<=^E   )\S.*")),
    *(Form(sign, _line(r"^(?!.*(?:srun|slurmstepd|Ignoring)).*[A-Za-z].*")) for sign in ("ERROR", "FATAL")),
    *(
        Form(
            sign, _line(r"^(?:[\w./+-]+: )?(?<!srun: )(?<!stepd: )\w*(?:[Ee]rror|[Ff]atal): .*[A-Za-z]{2}.*")
        )
        for sign in ("rror: ", "atal: ")
    ),
    Form(": No such file or directory", _line()),
    Form(": Permission denied", _line()),
    Form(": *** [", _line(r"^(?!.*\(ignored\)).+")),
)
"""A job can print these and go on. So they count only near the log's end, in this order, as a last resort."""
