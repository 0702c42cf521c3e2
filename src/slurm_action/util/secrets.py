"""Tells a secret by its variable's name, or by its looks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

SHORTEST = 6
"""A shorter value, such as that of USE_AUTH=true, is no secret."""
_NAME = (
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(TOKEN|APIKEY|ACCESSKEY|PRIVATEKEY)S?(_|$)"
    r"|(^|_)(KEY|PASS|PAT|JWT|AUTH|COOKIE|WEBHOOK)(_|$)|_PWD$"
)
_NAMES_A_SETTING = r"_(FILE|PATH|DIR|SOCK|MODE|TYPE|METHOD|REGEX|PATTERN)$|(^|_)(MAX|MIN|NUM)_(\w+_)?TOKENS$"
GITHUB_TOKENS = (r"gh[pousr]_[A-Za-z0-9]{30,}", r"github_pat_\w{30,}")
_CREDENTIAL = "|".join([*GITHUB_TOKENS, r"https?://[^\s/]{1,2000}@", r"://[^\s/:@]{0,200}:[^\s/]{1,2000}@"])
_SHORTEST_TOKEN = 20
_WORD = r"[\w+/.~:@$-]+"
_PUNCTUATION = r"[!#%*^&?]"
_PASSWORD = r"[\w!#%*^&?$@+-]{20,}"
"""As a password manager makes one."""
_PART = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+"
"""TestFlux3D has the parts Test, Flux, 3 and D."""
_COMMIT_OR_DIGEST = r"[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{128}"
_UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_COMMON_PAIRS = """
    ab ac ad ag ai ak al am an ap ar as at au av ay ba be bl bo bu ca cc ce ch ck cl co cr ct da de di do ds
    du ea ec ed ee ef el em en ep eq er es et eu ev ex fa fe fi fl fo fr ft fu ge gi gr gs ha he hi ho ib ic
    id ie ig il im in io ip ir is it iv jo ke ki ks la ld le li ll lo ls lt lu ly ma mb me mi mm mo mp na nc
    nd ne nf ng ni nl nn no ns nt nu nv oa ob oc od og ok ol om on oo op or os ot ou ov ow pa pe pi pl po pp
    pr ps pt pu py qu ra rc rd re rg ri rk rm rn ro rr rs rt ru ry sa sc se sh si sk sl so sp ss st su sw ta
    tc te th ti to tr ts tt tu ty ub uc ue ui ul um un up ur us ut va ve vi wa we wh wi wn wo wr xi xt ys yt
"""
"""Nine in ten pairs of letters in an English name are among these, and three in ten in a random word."""


def is_secret_name(name: str) -> bool:
    name = re.sub(r"[.-]", "_", name.upper())
    return bool(re.search(_NAME, name)) and not re.search(_NAMES_A_SETTING, name)


def named(variables: Iterable[tuple[str, str]]) -> list[str]:
    """The values of the variables that have a secret's name."""
    return [value for name, value in variables if is_secret_name(name) and len(value.strip()) >= SHORTEST]


def is_in(value: str, known: Iterable[str]) -> bool:
    """Whether a variable's value holds one of these secrets, a GitHub token or a URL with a password."""
    if re.search(_CREDENTIAL, value):
        return True
    return any(
        secret in value and (len(secret) >= 16 or not secret.isalpha() or _stands_alone(secret, value))
        for secret in map(str.strip, known)
    )


def _stands_alone(word: str, value: str) -> bool:
    """A password such as `postgres` is in /usr/lib/postgres and in postgres://db only by chance."""
    return bool(re.search(rf"(?<![\w./-]){word}(?![\w./-]|://)", value))


def tokens_in(text: str) -> Iterator[str]:
    """The words of shell text that look random, as one from `${{ secrets.NAME }}` does.

    Paths are left out. So are commit ids and digests, unless the word before calls one a token or a key.
    """
    before = ""
    for word in re.findall(_WORD, text, re.ASCII):
        for candidate in _candidates(word) if len(word) >= _SHORTEST_TOKEN else ():
            if re.fullmatch(_COMMIT_OR_DIGEST, candidate):
                if is_secret_name(before) or before.lower() == "bearer":
                    yield candidate
            elif _looks_random(candidate):
                yield candidate
        before = word.strip("-:")
    for word in re.findall(_PASSWORD, text, re.ASCII):
        plain = re.sub(_PUNCTUATION, "", word)
        is_mixed = plain != word and not (plain.islower() or plain.isupper())
        if is_mixed and not word.startswith("-") and _looks_random(plain):
            yield word


def _candidates(word: str) -> list[str]:
    if "://" in word:  # a webhook has its secret in the path
        return re.split(r"[/:@.]", word)
    parts = [part for part in re.split(r"[:@]", word) if not _is_path(part)]
    return [piece for part in parts for piece in part.split(".")]


def _is_path(word: str) -> bool:
    """Base64 has slashes too, but no dots, and rarely a lower-case word beside a slash at either end."""
    return word.startswith("$") or (
        "/" in word and bool(re.search(r"[._~-]|^/?[a-z]{3,}/[^+]*$|^[^+]*/[a-z]{3,}/?$", word))
    )


def _looks_random(word: str) -> bool:
    """A token has a long run or many switches between digits and cases, and cannot be read as words."""
    if len(word) < _SHORTEST_TOKEN or not re.search("[A-Za-z]", word):
        return False
    if re.fullmatch(_UUID, word):
        return True
    runs, parts = re.findall(r"[a-z0-9]+", word.lower()), re.findall(_PART, word)
    if len(set(word)) < 8 or any(re.fullmatch(_COMMIT_OR_DIGEST, run) for run in runs):
        return False
    words = [part for part in parts if len(part) > 3 and part[1:].islower() and _is_readable([part.lower()])]
    if runs != [word] and len(words) > 1 and len("".join(words)) >= 0.45 * len(word):  # Conv2DFp16Stride2Test
        return False
    keeps_switching = 5 * (len(parts) - len(runs)) >= len(word) and not word.islower()
    longest = max(map(len, runs))
    return (longest >= _SHORTEST_TOKEN or (keeps_switching and longest > 6)) and not _is_readable(runs)


def _is_readable(runs: list[str]) -> bool:
    pairs = [run[at : at + 2] for run in runs for at in range(len(run) - 1)]
    return sum(pair in _COMMON_PAIRS for pair in pairs) >= 0.6 * len(pairs)
