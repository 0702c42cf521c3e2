"""Asks the servers that a job needs whether they are up, before it queues for them."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

import requests

TIME_LIMIT = 10


def unanswered(urls: Sequence[str], time_limit: float = TIME_LIMIT) -> list[str]:
    """Each URL that is down, with why. Threads, because a server that drips bytes defeats a timeout."""
    problems = dict.fromkeys(urls, f"no answer in {time_limit:g}s")

    def ask(url: str) -> None:
        try:
            with requests.get(url, timeout=time_limit, stream=True, allow_redirects=False) as answer:
                down = answer.status_code >= 500 or answer.status_code == 429
                problems[url] = f"HTTP {answer.status_code}" if down else ""
        except (OSError, ValueError) as error:  # requests' own errors are OSErrors
            problems[url] = type(error).__name__

    deadline = time.monotonic() + time_limit - 0.2
    threads = [threading.Thread(target=ask, args=(url,), daemon=True) for url in problems]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return [f"{url.partition('?')[0]} ({problem})" for url, problem in problems.items() if problem]
