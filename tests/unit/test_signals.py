"""Python prints and drops an exception from a finalizer, and a signal can arrive in one."""

import subprocess
import sys

import pytest

from tests.support.step import ROOT

PROGRAM = """
import os, signal, time
from slurm_action.util import signals

class Garbage:
    def __del__(self):
        %s

signals.arm()
try:
    Garbage()
    time.sleep(%d)
except BaseException as error:
    print(type(error).__name__)
    time.sleep(0.1)  # it is raised only once
"""


def run(finalizer, seconds):
    program = PROGRAM % (finalizer, seconds)
    return subprocess.run([sys.executable, "-c", program], cwd=ROOT / "src", capture_output=True, text=True)


@pytest.mark.parametrize("name, raised", [("SIGTERM", "Interrupted"), ("SIGUSR1", "Detached")])
def test_a_signal_that_arrives_in_a_finalizer_is_not_lost(name, raised):
    done = run(f"os.kill(os.getpid(), signal.{name}); time.sleep(1)", 20)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{raised}\n", "")


def test_any_other_error_in_a_finalizer_is_still_shown():
    done = run("1 / 0", 0)
    assert (done.stdout, "ZeroDivisionError" in done.stderr) == ("", True)


def test_a_signal_that_arrives_while_such_an_error_is_shown_is_not_lost():
    text = "lambda _: os.kill(os.getpid(), signal.SIGTERM) or time.sleep(0.05) or 'broken'"
    done = run(f"raise type('Odd', (Exception,), dict(__str__={text}))", 20)
    assert (done.stdout, "Odd: broken" in done.stderr) == ("Interrupted\n", True)
