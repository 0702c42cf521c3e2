"""Whose turn it is to pull an image, with a stand-in for Apptainer."""

from tests.support.allocation import Held
from tests.support.step import until


def test_a_cancelled_pull_does_not_hold_up_the_next_step(local):
    calls = local.shim(
        "apptainer", '[ "$call" != 1 ] || sleep 100; [ "$1" != pull ] || echo sif >"$2"; exit 0'
    )
    held = Held(local, container="example.org/team/image:1")
    first = held.begin("true")
    until(calls, "the pull")
    first.process.terminate()
    assert first.finish().verdict == ("cancelled", 130)
    second = held.begin("true")
    until(lambda: second.process.poll() is not None, "the second step", 30)
    assert second.verdict == ("success", 0)
    held.release()
