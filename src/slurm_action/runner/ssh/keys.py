"""The option `ssh-key`: a private key, and perhaps the certificate that a site has issued for it."""

from __future__ import annotations

import calendar
import math
import os
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from ...util import process
from ...util.errors import Rejected

NOT_A_KEY = "ssh-key is not a private key that ssh can read. Paste the whole file, with no passphrase."
_CERTIFICATE = re.compile(r"\b(?:ssh|ecdsa|sk)-[a-z0-9-]+-cert-v01@openssh\.com.*")
_ENCRYPTED = rb"\bENCRYPTED\b|b3BlbnNzaC1rZXktdjEAAAAACm"
"""PEM says so. OpenSSH's own format begins with the cipher, here in base64: an AES, and not `none`."""
_ISO = "%Y-%m-%dT%H:%M:%S"


class Certificate(NamedTuple):
    starts: float
    ends: float
    users: list[str]
    fingerprint: str
    """That of the key which it is for."""


class Key:
    """Empty if none is given."""

    def __init__(self, text: str, env: Mapping[str, str]) -> None:
        self._env = env
        lines = _CERTIFICATE.findall(text)
        if text and "PRIVATE KEY-----" not in text:
            raise Rejected(
                "ssh-key has a certificate, but no key. Put the key before it." if lines else NOT_A_KEY
            )
        if len(lines) > 1:
            raise Rejected("ssh-key holds several certificates. Keep only the newest.")
        self.private, self.certificate = as_file(_CERTIFICATE.sub("", text)), as_file("".join(lines))

    def read_certificate(self) -> Certificate | None:
        found = self.certificate and read_certificate(self.certificate, self._env)
        if found is None:
            raise Rejected(
                "The certificate in ssh-key cannot be read. Paste the whole of the -cert.pub file after the "
                "key, as one line."
            )
        return found or None

    def problem(self) -> str:
        """What makes it useless on any host. ssh reports a key with a passphrase as merely refused."""
        if re.search(_ENCRYPTED, self.private):
            return "ssh-key has a passphrase, which nobody can type. Remove it with ssh-keygen -p."
        public = _keygen(["-y", "-P", "", "-f", "/dev/stdin"], self.private, self._env)
        if public.code:
            return NOT_A_KEY
        certificate = self.read_certificate()
        fingerprint = _keygen(["-l", "-f", "-"], public.out.encode(), self._env).out
        if certificate and certificate.fingerprint not in fingerprint:
            return "The certificate in ssh-key is for another key. Store the two files that belong together."
        return ""


def read_certificate(content: bytes, env: Mapping[str, str]) -> Certificate | None:
    said = _keygen(["-L", "-f", "-"], content, env).out
    found = re.search(r"(?ms)^ +Public key: \S+ (\S+).*^ +Valid: (.*?)$\n +Principals:(.*?)^ +Critical", said)
    if not found:
        return None
    fingerprint, valid, users = found.groups()

    def moment(after: str, otherwise: float) -> float:
        written = re.search(rf"(?:{after}) ([0-9]{{4}}-\S+)", valid)  # a later year is as good as never
        return calendar.timegm(time.strptime(written[1], _ISO)) if written else otherwise

    return Certificate(moment("from|after", 0), moment("to|before", math.inf), users.split(), fingerprint)


def _keygen(words: list[str], stdin: bytes, env: Mapping[str, str]) -> process.Finished:
    own = {**process.to_find_programs(env), "TZ": "UTC"}
    return process.run(["ssh-keygen", *words], timeout=30, env=own, stdin=stdin)


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))


def as_file(text: str) -> bytes:
    """ssh refuses a key with CRLF, indented, or without its last newline."""
    return os.fsencode("".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").strip().splitlines()))
