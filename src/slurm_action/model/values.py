"""Readers of one option's text. Each raises ValueError with the fix."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable
from urllib.parse import urlsplit

from ..util.clock import parse_duration

_SLURM_TIME = r"([0-9]{1,10}-)?[0-9]{1,10}(:[0-9]{1,10}){0,2}|unlimited|infinite"


def code(text: str) -> str:
    """Shell text. A workflow saved on Windows brings CRLF into it."""
    return text.replace("\r\n", "\n")


def line(text: str) -> str:
    if len(text.splitlines()) > 1:
        raise ValueError("write it on one line")
    return text


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("write true or false")
    return text.lower() in ("true", "yes", "on", "1")


def exclusivity(text: str) -> str:
    if text.lower() in ("user", "mcs", "topo"):
        return text.lower()
    try:
        return "true" if boolean(text) else "false"
    except ValueError:
        raise ValueError("write true, false, user, mcs or topo") from None


def count(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text) or not least <= int(text) <= most:
            raise ValueError(f"write a whole number from {least} to {most}")
        return int(text)

    return read


def count_or(word: str, most: int) -> Callable[[str], int]:
    """A number from 1, or a word such as `all`, which is read as zero."""
    return lambda text: 0 if text.lower() == word else count(1, most)(text)


def choice(*words: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"choose from {', '.join(words)}")
        return text.lower()

    return read


def forks(text: str) -> str:
    word, _, label = (part.strip() for part in line(text).partition(":"))
    if word.lower() == "label" and label:
        return f"label:{label}"
    if text.lower() not in ("refuse", "allow"):
        raise ValueError("write refuse, allow, or label:NAME with the name of a label")
    return text.lower()


def duration(text: str) -> float:
    seconds = parse_duration(text)
    if seconds < 1:
        raise ValueError("write a duration of 1s or more")
    return seconds


def optional_duration(text: str) -> float:
    """Zero stands for none."""
    try:
        return 0 if text.lower() == "none" else parse_duration(text)
    except ValueError as fix:
        raise ValueError(f"{fix}, or none") from None


def time_limit(text: str) -> str:
    """In a form that sbatch takes."""
    if re.fullmatch(_SLURM_TIME, text.lower()):
        return text.upper()
    try:
        minutes, seconds = divmod(math.ceil(duration(text)), 60)
    except ValueError:
        raise ValueError("write a duration such as 45m or 1h30m, or Slurm's form, such as 1:30:00") from None
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def slurm_seconds(text: str) -> int | None:
    """A time in one of Slurm's forms, where 90 is minutes and 1:30 is a minute and a half."""
    if not re.fullmatch(_SLURM_TIME, text) or not text[0].isdigit():
        return None
    days, _, rest = text.rpartition("-")
    numbers = [int(number) for number in rest.split(":")]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(number * unit for number, unit in zip(numbers, units))


def items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in re.split(r"[,\r\n]", text) if item.strip())


def comma_list(text: str) -> str:
    return ",".join(items(text))


def words(text: str) -> tuple[str, ...]:
    """Split as a shell would, where only a word that starts with # starts a comment."""
    quoted_or_comment = r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#[^\n]*"""
    bare = re.sub(quoted_or_comment, lambda match: match[1] or "", code(text).replace("\\\n", ""))
    try:
        return tuple(shlex.split(bare))
    except ValueError:
        raise ValueError("close each quote, and do not end with a backslash") from None


def urls(text: str) -> tuple[str, ...]:
    for url in items(text):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc or len(url.split()) > 1:
            raise ValueError(
                "write whole URLs, such as https://example.org/simple/, with commas between them"
            )
    return items(text)


def variable_names(text: str) -> tuple[str, ...]:
    if not all(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) for name in items(text)):
        raise ValueError("list the variables' names, and set their values under env:")
    return items(text)


def ssh_hosts(text: str) -> tuple[str, ...]:
    host = r"(\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?"
    if not all(re.fullmatch(host, item, re.ASCII) for item in items(text)):
        raise ValueError("write user@host, user@host:port, or an alias from your SSH config")
    return items(text)


def image(text: str) -> str:
    """`none` is read as no image, so that a step can leave that of its allocation or profile."""
    if not text.startswith(("/", ".", "~")) and re.match(r"(\w+://)?[^/]*:[^/]*@(?!sha[0-9]+:)", text):
        raise ValueError(
            "leave the credentials out, and set APPTAINER_DOCKER_USERNAME and _PASSWORD under env:"
        )
    if text.startswith("-"):
        raise ValueError("write only the image, such as ./image.sif or example.org/team/image:1.2")
    return "" if text.lower() == "none" else line(text)


def mounts(text: str) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[/~][^:]*(:/[^:]*(:r[ow])?)?", item) for item in items(text)):
        raise ValueError("write absolute paths, as in /scratch or /projects/data:/data:ro")
    return items(text)


def folders(text: str) -> tuple[str, ...]:
    if not all(item.startswith(("/", "~")) and item.strip("/.") for item in items(text)):
        raise ValueError("write absolute paths other than /, such as /scratch/ci. Only ~ is expanded")
    return items(text)


LISTS = (items, comma_list, words, urls, variable_names, ssh_hosts, mounts, folders)
"""The readers of several values, which may be given as several flags, or as a list in the config file."""
