"""The loop that takes turns between tasks, and the calls that they share."""

import pytest

from slurm_action.engine.calls import Calls
from slurm_action.engine.loop import Loop
from slurm_action.engine.state import GivingUp, Submitted, applied
from slurm_action.model.record import Record
from slurm_action.model.scheduler import Job, JobId, Question
from slurm_action.model.task import Attempt, Cause, GivenUp, Stage
from tests.support.simulator import Simulator


@pytest.fixture
def cluster(tmp_path):
    return Simulator(tmp_path, [], silent=[(100, 200)])


def test_sleeps_overlap(cluster):
    loop = Loop(cluster)

    async def nap(seconds):
        await loop.sleep(seconds)
        return cluster.now

    assert loop.run(loop.gather(map(nap, [5, 1, 3]))) == [5, 1, 3]


def test_the_first_error_ends_the_others(cluster):
    loop = Loop(cluster)

    async def fail_after(seconds):
        await loop.sleep(seconds)
        raise OSError(seconds)

    with pytest.raises(OSError, match="^2$"):
        loop.run(loop.gather(map(fail_after, [50, 2])))
    assert cluster.now == 2


def test_questions_that_coincide_cost_one_query(cluster):
    loop = Loop(cluster)
    calls = Calls(loop, cluster)
    answers = loop.run(
        loop.gather(calls.observe(Question(Job(JobId(str(n)), "ci"), Record)) for n in range(1, 101))
    )
    assert len(answers) == 100
    assert len(cluster.queries) == 1


@pytest.mark.parametrize(
    "tasks, third_ends_at, second_query_at", [(2, None, 0.4), (3, None, 1), (3, 0.1, 0.4), (3, 0.7, 0.7)]
)
def test_a_query_waits_only_while_another_task_could_join_it(cluster, tasks, third_ends_at, second_query_at):
    loop = Loop(cluster)
    calls = Calls(loop, cluster, lambda: tasks)

    async def ask_at(moment):
        await loop.sleep(moment)
        await calls.observe(Question(Job(JobId("1"), "ci"), Record))

    async def third():
        nonlocal tasks
        if third_ends_at:
            await loop.sleep(third_ends_at)
            tasks -= 1
            calls.task_ended()

    loop.run(loop.gather([ask_at(0), ask_at(0.2), ask_at(0.4), third()]))
    assert cluster.queries == pytest.approx([0, second_query_at])


def test_a_slow_query_holds_up_no_other_task(cluster):
    loop, turns = Loop(cluster), []
    calls, cluster.now = Calls(loop, cluster), 100

    async def tick():
        for _ in range(3):
            await loop.sleep(1)
            turns.append(cluster.now)

    loop.run(loop.gather([calls.observe(Question(Job(JobId("1"), "ci"), Record)), tick()]))
    assert turns == [101, 102, 103]
    assert cluster.now == 105


def test_a_twin_that_turns_up_late_does_not_take_an_attempt_back():
    ending = applied(GivingUp(GivenUp(Cause.REQUEUED), "PENDING", ()), Attempt(1, "ci", Stage.SUBMITTED, "1"))
    later = applied(GivingUp(GivenUp(Cause.UNKNOWN), "CANCELLED", ()), applied(Submitted("2", ""), ending))
    assert (later.job_id, later.stage, later.given_up.cause) == ("2", Stage.ENDING, Cause.REQUEUED)
