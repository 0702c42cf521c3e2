"""Takes secrets out of whatever is uploaded, summarised or shared. GitHub masks only its console."""

from __future__ import annotations

import builtins
import json
import os
import re
from collections.abc import Mapping

SHORTEST_SECRET = 6
_HIDDEN = b"***"
_SECRET_NAME = (
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(TOKEN|APIKEY|ACCESSKEY|PRIVATEKEY)S?(_|$)"
    r"|(^|_)(KEY|PASS|PAT|JWT|AUTH|COOKIE|WEBHOOK)(_|$)|_PWD$"
)
_NAMES_A_PLACE = r"_(FILE|PATH|DIR|SOCK)$"
# Each starts with plain text, which keeps a search of a large log fast.
_SHAPES = (
    (rb"://[^\s/'\"]{1,2000}@", b"://***@"),  # to the last @, since a user's name can be an address
    (rb"gh[pousr]_[A-Za-z0-9]{30,}", _HIDDEN),
    (rb"github_pat_\w{30,}", _HIDDEN),
    (rb"::add-mask::[^\r\n]+", b"::add-mask::***"),
)


class Redactor:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: set[builtins.bytes] = set()
        self.learn(env)

    def learn(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            secret = re.search(_SECRET_NAME, name.upper()) and not re.search(_NAMES_A_PLACE, name.upper())
            if secret and len(value.strip()) >= SHORTEST_SECRET:
                self.add(value)

    def add(self, value: str) -> None:
        """Also hides its longer lines, and its forms in JSON, XML and a URL."""
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_SECRET]
        for text in filter(None, {value.strip(), *lines}):
            xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            url = re.sub(rb"[^\w.~-]", lambda match: b"%%%02X" % match[0][0], os.fsencode(text))
            forms = (text, json.dumps(text)[1:-1], xml, xml.replace('"', "&quot;"))
            self._secrets.update(map(os.fsencode, forms), [url])

    def bytes(self, data: builtins.bytes) -> builtins.bytes:
        for secret in sorted(self._secrets, key=len, reverse=True):
            data = data.replace(secret, _HIDDEN)
        for shape, hidden in _SHAPES:
            data = re.sub(shape, hidden, data)
        return data

    def text(self, text: str) -> str:
        """For a message, which other repositories may see. It loses its URLs' queries too."""
        return re.sub(r"(?<=[\w/])\?[\w.-]+=[^\s'\")]*", "?***", os.fsdecode(self.bytes(os.fsencode(text))))
