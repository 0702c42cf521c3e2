"""Asks the servers that a job needs whether they are up, before it queues for them."""

from __future__ import annotations

import os
import re
import ssl
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

TIME_LIMIT = 10
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)
"""Those of Debian, Red Hat and SUSE. A Python from conda knows only its own."""


def _session(url: str) -> Any:
    """By itself, requests trusts only the list that it ships, which lacks a site's own authority."""
    import requests  # noqa: PLC0415 (it is installed only for a run with `requires`)

    session: Any = requests.Session()
    if url.lower().startswith("https:"):
        trust, adapter = ssl.create_default_context(), session.get_adapter(url)
        for bundle in filter(os.path.isfile, _SYSTEM_BUNDLES):
            trust.load_verify_locations(bundle)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 refuses what curl and pip accept
        adapter.init_poolmanager(1, 1, ssl_context=trust)
        adapter.proxy_manager_for = partial(adapter.proxy_manager_for, ssl_context=trust)
    return session


def unanswered(urls: Sequence[str], time_limit: float = TIME_LIMIT) -> tuple[list[str], list[str]]:
    """Each URL that is down, with why; and those of them whose certificate is not trusted.

    It uses threads, because a server that drips bytes defeats a timeout.
    """
    problems, untrusted = dict.fromkeys(urls, f"no answer in {time_limit:g}s"), set()

    def ask(url: str) -> None:
        try:
            session = _session(url)
            with session, session.get(url, timeout=time_limit, stream=True, allow_redirects=False) as answer:
                down = answer.status_code >= 500 or answer.status_code == 429
                problems[url] = f"HTTP {answer.status_code}" if down else ""
        except (OSError, ValueError) as error:  # requests' own errors are OSErrors
            refusal = re.search(r"certificate verify failed: ([^(]+)", str(error))
            untrusted.update([url] if refusal else [])
            problems[url] = refusal[1].strip(" .") if refusal else type(error).__name__

    deadline = time.monotonic() + time_limit - 0.2
    threads = [threading.Thread(target=ask, args=(url,), daemon=True) for url in problems]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    down = {url: f"{url.partition('?')[0]} ({problem})" for url, problem in problems.items() if problem}
    return list(down.values()), [said for url, said in down.items() if url in untrusted]
