import os
import subprocess
import sys

from slurm_action.runner.ssh.wire import Frames
from tests.support.step import ROOT

CANCELLED_WHILE_BLOCKED = """
import select, sys, threading, time
from slurm_action.util import errors, signals
from slurm_action.runner.ssh.wire import Relay

def cancel_when_the_pipe_is_full():
    while select.select([], [1], [], 0)[1]:
        time.sleep(0.01)
    signals.interrupt()

signals.arm()
relay = Relay()
threading.Thread(target=cancel_when_the_pipe_is_full).start()
try:
    relay.log(bytes(1 << 20), (1, 1 << 20))
except errors.Interrupted:
    print("cancelled", file=sys.stderr, flush=True)
    relay.send("end")
"""


def test_a_cancellation_gets_past_a_full_pipe_and_cuts_no_frame():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {**os.environ, "PYTHONPATH": str(ROOT / "src")}
    with subprocess.Popen([sys.executable, "-c", CANCELLED_WHILE_BLOCKED], env=env, **pipes) as server:
        assert server.stderr.readline() == b"cancelled\n"
        frames = Frames()
        frames.feed(server.stdout.read())
    assert frames.take() == (["log", 1, 1 << 20], bytes(1 << 20))
    assert frames.take() == (["end"], b"")
