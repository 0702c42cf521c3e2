"""An allocation, its steps and its release on the fake clock."""

import json

import pytest

from slurm_action.cluster_state import history, outages, quarantine
from slurm_action.jobdir.folder import JobFolder
from slurm_action.util.errors import Detached, Interrupted
from tests.support.simulator import Fate, Fuse, Simulator, verdicts

LONG_STEP = Fate(runs=30)
# The allocations' fates, the steps' fates, and the seconds before the step. Then its verdicts and its jobs.
STORIES = {
    "pass": ([], [], 0, "success", "1"),
    "failure": ([], [Fate(code=3, runs=1)], 0, "failure", "1"),
    "bad node": ([], [Fate(code=77, runs=1)], 0, "node-fault success", "12"),
    "preempted": ([Fate(end="PREEMPTED", runs=8)], [LONG_STEP], 0, "preempted success", "12"),
    "node down": ([Fate(end="NODE_FAIL", runs=8)], [LONG_STEP], 0, "node-fault success", "12"),
    "time limit": ([Fate(end="TIMEOUT", runs=8)], [LONG_STEP], 0, "timeout", "1"),
    "lost before": ([Fate(end="PREEMPTED", runs=8)], [], 10, "preempted success", "12"),
    "lost reply": ([Fate(end="PREEMPTED", runs=8), Fate(reply="lost")], [], 10, "preempted success", "12"),
    "time used up": ([Fate(end="TIMEOUT", runs=8)], [], 10, "", ""),
    "idle": ([], [], 70, "success", "2"),
}


def allocated(folder, story, **options):
    fates, steps, pause, *_ = STORIES[story]
    cluster = Simulator(folder, fates, steps=steps)
    assert cluster.allocate(idle_timeout="1m", **options)["verdict"] == "success"
    cluster.pass_time(pause)
    return cluster


def is_all_over(cluster):
    return not any(job.alive or job.working for job in cluster.jobs) and not any(
        s.working for s in cluster.steps
    )


@pytest.mark.parametrize("story", STORIES)
def test_each_story_gets_its_verdicts(tmp_path, story):
    cluster = allocated(tmp_path, story)
    result = cluster.step()
    cluster.release()
    jobs = "".join(attempt["job_id"] for attempt in result["attempts"])
    assert (" ".join(verdicts(result)), jobs) == STORIES[story][3:]
    assert result["verdict"] == (verdicts(result) or ["timeout"])[-1]
    assert is_all_over(cluster)
    assert [entry.node for entry in quarantine.entries(cluster.store())] == ["n1"] * (story == "bad node")


def test_nodes_that_another_step_gave_up_in_their_grace_time_have_not_met_the_time_limit(tmp_path):
    class EndsAfterItsGraceTime(Simulator):
        def _stop(self, job, state, lines, code):
            if state == "TIMEOUT":
                saved = json.loads((path := self.folder / "held/progress.json").read_text())
                saved["attempts"][0]["given_up"] = ["unknown", ""]
                path.write_text(json.dumps(saved))
            super()._stop(job, state, lines, code)

        def _status(self, asked):
            status = super()._status(asked)
            return status._replace(preempting=asked.id == "1" and status.ended)

    only_accounting_answers = [(12, 50)]
    cluster = EndsAfterItsGraceTime(
        tmp_path, [Fate(end="TIMEOUT", runs=30)], steps=[LONG_STEP], silent=only_accounting_answers
    )
    cluster.allocate()
    assert verdicts(cluster.step()) == ["preempted", "success"]


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.many_cases
def test_wherever_a_steps_runner_dies_the_end_is_the_same(tmp_path, monkeypatch, story):
    fuse = Fuse(monkeypatch)

    def end(folder):
        fuse.is_lit = False
        cluster = allocated(folder, story)
        fuse.is_lit = True
        result = cluster.step()
        fuse.is_lit = False
        cluster.release()
        assert cluster.most_at_work <= 1
        assert is_all_over(cluster)
        return (
            result["verdict"],
            len(cluster.passed),
            len(cluster.jobs),
            bool(quarantine.entries(cluster.store())),
        )

    undisturbed, after_a_death = fuse.ends(end, tmp_path)
    assert after_a_death == {undisturbed}


@pytest.mark.parametrize(
    "first", [Fate(), Fate(reply="twin"), Fate(end="PROLOG")], ids=["plain", "twin", "prolog"]
)
@pytest.mark.many_cases
def test_wherever_the_runner_of_allocate_or_release_dies_the_end_is_the_same(tmp_path, monkeypatch, first):
    fuse = Fuse(monkeypatch)

    def end(folder):
        cluster = Simulator(folder, [first])
        ready = cluster.allocate()
        fuse.is_lit = False
        step = cluster.step()
        fuse.is_lit = True
        released = cluster.release()
        assert is_all_over(cluster)
        return ready["verdict"], *verdicts(step), verdicts(released)[-1], len(cluster.passed)

    undisturbed, after_a_death = fuse.ends(end, tmp_path)
    assert after_a_death == {undisturbed} == {("success", "success", "success", 1)}


def test_steps_share_one_job_and_each_hour_is_counted_once(tmp_path):
    cluster = allocated(tmp_path, "pass")
    assert [cluster.step()["verdict"] for _ in range(3)] == ["success"] * 3
    assert (verdicts(cluster.release()), len(cluster.jobs)) == (["success"], 1)
    assert [entry.part for entry in history.since(cluster.store(), 0)] == ["step"] * 3 + ["allocation"]


@pytest.mark.parametrize("story, verdict", [("lost before", "preempted"), ("idle", "infrastructure")])
def test_with_no_retries_nodes_are_never_replaced(tmp_path, story, verdict):
    cluster = allocated(tmp_path, story, retries=0, preempt_retries=0)
    assert (cluster.step()["verdict"], len(cluster.jobs)) == (verdict, 1)


def test_nodes_that_are_lost_with_a_server_on_them_are_not_replaced(tmp_path):
    cluster = Simulator(
        tmp_path, [Fate(end="PREEMPTED", runs=30)], steps=[Fate(runs=1, leaves_a_server=True)]
    )
    cluster.allocate()
    cluster.step()
    cluster.pass_time(30)
    result = cluster.step()
    assert (result["verdict"], len(cluster.jobs)) == ("infrastructure", 1)
    assert "left a process running" in result["reason"]


def test_a_cancelled_step_leaves_the_nodes_to_the_next(tmp_path):
    cluster = Simulator(tmp_path, [], steps=[Fate(runs=500)], interruptions=[(10, Interrupted)])
    cluster.allocate()
    assert [cluster.step()["verdict"] for _ in range(2)] == ["cancelled", "success"]
    assert (len(cluster.jobs), cluster.most_at_work) == (1, 1)


def test_a_step_that_is_cancelled_while_it_waits_for_new_nodes_leaves_no_job_in_the_queue(tmp_path):
    fates = [Fate(end="PREEMPTED", runs=8), Fate(queued=500)]
    cluster = Simulator(tmp_path, fates, steps=[LONG_STEP], interruptions=[(40, Interrupted)])
    cluster.allocate()
    assert (cluster.step()["verdict"], cluster.jobs[1].state) == ("cancelled", "CANCELLED")
    assert cluster.step()["verdict"] == "success"  # as one with `if: always()`


def test_after_a_persons_scancel_no_step_allocates_again(tmp_path):
    cluster = Simulator(tmp_path, [Fate(end="CANCELLED", runs=8)])
    cluster.allocate()
    cluster.pass_time(10)
    assert (cluster.step()["verdict"], len(cluster.jobs)) == ("cancelled", 1)


def test_an_allocation_that_waits_out_an_outage_has_kept_its_variables(tmp_path):
    cluster = Simulator(tmp_path, [], interruptions=[(5, Detached)])
    outages.report(cluster.store(), outages.Identity("a person", ""), "maintenance", 600, "trip")
    with pytest.raises(Detached):
        cluster.allocate(resumes_after=(), on_outage="wait")
    assert (cluster.jobs, JobFolder(tmp_path / "held").kept_environment()["HOME"]) == ([], str(tmp_path))
