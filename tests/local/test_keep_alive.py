"""The lines of docs/setup.md that keep GitHub's runner alive, with a stand-in for its run.sh."""

import contextlib
import os
import re
import signal
import socket
import subprocess

from tests.support.step import ROOT, is_alive, until

BLOCKS = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs/setup.md").read_text(encoding="utf-8"))
RUN_SH = """#!/bin/bash
[ -z "$RUNNER_MANUALLY_TRAP_SIG" ] || trap 'echo told >>events; exit' TERM
sleep 60 & # as a job leaves a server behind
echo started >>events
wait
"""


def block_with(words):
    [found] = [block for block in BLOCKS if words in block]
    return found


def test_a_runner_starts_once_on_its_own_host_comes_back_and_can_be_stopped(tmp_path):
    folder, start, calls = tmp_path / "runners/ci-1", tmp_path / "runners/start", []
    folder.mkdir(parents=True)
    for path, text in {
        start: block_with("./run.sh"),
        folder / "run.sh": RUN_SH,
        folder / "events": "",
    }.items():
        path.write_text(text)
        path.chmod(0o755)

    def events():
        return (folder / "events").read_text().split()

    def shell(text):
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        calls.append(subprocess.Popen(["sh", "-c", text], env=env, cwd=folder, start_new_session=True))
        return calls[-1]

    def cron():
        return shell(block_with("*/5").split(maxsplit=5)[5])

    try:
        assert cron().wait(30) == 3  # this is another login node
        start.write_text(start.read_text().replace("login1", socket.gethostname().partition(".")[0]))
        first = cron()
        until(events, "the runner")
        assert (cron().wait(30), events()) == (1, ["started"])
        os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
        first.wait(30)
        second = cron()
        until(lambda: events() == ["started"] * 2, "the runner to come back")
        shell(block_with("touch stopped"))
        second.wait(30)
        assert (cron().wait(30), events()) == (3, ["started", "started", "told"])
        assert not is_alive(int((folder / "pid").read_text()))
    finally:
        for call in calls:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(call.pid, signal.SIGKILL)
