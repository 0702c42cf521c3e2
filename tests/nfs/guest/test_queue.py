"""keep-place and several profiles, where each node has a cache of its own."""

from tests.support.queue import Pushes, check_takeover


def test_a_second_push_takes_the_place(step, cluster, shared):
    check_takeover(step, cluster, shared)


def test_of_two_profiles_that_start_together_one_does_the_work(step, cluster, shared):
    pushes = Pushes(step, cluster, shared, profile="a100, h100")
    call = pushes.start("echo $KIND >>$LOCAL/worked").wait_for("for profile h100")
    pushes.free_the_nodes()
    assert call.finish().verdicts == ["success"]
    cluster.await_empty()
    assert (step.folder / "worked").read_text() == f"{call.outputs['profile']}\n"
