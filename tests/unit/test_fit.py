"""fit-time: the rule, and what a limit that we chose means for the verdict."""

import shutil

import pytest

from slurm_action.cluster_state import history
from slurm_action.cluster_state.totals import add_up
from slurm_action.model.fit import Need, fitted
from slurm_action.model.scheduler import Refusal
from slurm_action.slurm.refusals import not_submitted
from tests.support.simulator import Fate, Simulator, verdicts

FIT = {"fit_time": "true", "time": "2h"}


@pytest.mark.parametrize(
    "needs, more, minutes, why",
    [
        ([], {}, 0, "the whole 2h, since it knows no earlier pass of this job"),
        ([Need(600)], {}, 20, "20m of 2h, since its last pass took 10m"),
        ([Need(500), Need(600), Need(10)], {}, 15, "since the longest of its last 3 passes took 10m"),
        ([Need(1)], {}, 1, ""),
        ([Need(40)] * 3, {}, 2, ""),
        ([Need(600)] * 3, {"reserve": 65}, 17, ""),
        ([Need(600)] * 3, {"least": 1800}, 30, ""),
        ([Need(600), Need(900, outgrew=True), Need(100)], {}, 30, "an earlier run needed more than 15m"),
        ([Need(4000)] * 3, {}, 0, "the whole 2h, since the longest of its last 3 passes took 1h"),
        ([Need(600, left_running=True), Need(600)], {}, 0, "left a process running"),
    ],
)
def test_the_limit_and_its_reason(needs, more, minutes, why):
    fit = fitted("key", needs, 7200, **more)
    assert (fit.seconds, why in fit.reason) == (minutes * 60, True), fit.reason


def limits(cluster):
    return [each.time_limit for each in cluster.submissions]


def test_work_that_outgrows_its_limit_runs_again_at_no_cost_and_the_next_fit_learns(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=20), *[Fate(runs=200)] * 3])
    results = [cluster.run(**FIT, retries=0) for _ in range(3)]
    assert list(map(verdicts, results)) == [["success"], ["infrastructure", "success"], ["success"]]
    assert limits(cluster) == ["2:00:00", "1", "2:00:00", "7"]
    totals = add_up(history.since(cluster.store(), 0), "sim", 1)
    assert list(totals["verdicts"]) == ["success", "outgrew-fit"]
    assert (totals["lost_node_hours"], totals["saved"]["fit-time"]["outgrown"]) == (0, 1)


def test_only_the_whole_of_time_gives_a_timeout_and_only_a_pass_is_learnt(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=20), Fate(runs=250, code=1), Fate(runs=999), Fate(runs=999)])
    cluster.run(fit_time="true", time="5m")
    cluster.fates[0].runs = 50
    assert verdicts(cluster.run(fit_time="true", time="5m")) == ["failure"]
    assert verdicts(cluster.run(fit_time="true", time="5m")) == ["infrastructure", "timeout"]
    assert limits(cluster) == ["0:05:00", "1", "1", "0:05:00"]


@pytest.mark.parametrize("shards", ["none", 3])
def test_a_site_that_refuses_the_fitted_limit_gets_the_whole_time(tmp_path, shards):
    cluster = Simulator(tmp_path, [])
    cluster.run(**FIT, shards=shards)
    refusal = not_submitted(Refusal.PERMANENT, "Jobs in this partition must ask for an hour or more")
    cluster.submit = lambda sent: refusal if sent.time_limit == "1" else Simulator.submit(cluster, sent)
    assert set(verdicts(cluster.run(**FIT, shards=shards))) == {"success"}
    assert limits(cluster) == ["2:00:00"] * 2


def test_a_retry_after_a_fault_is_fitted_too(tmp_path):
    cluster = Simulator(tmp_path, [Fate(), Fate(code=77), Fate()])
    cluster.run(**FIT)
    assert verdicts(cluster.run(**FIT)) == ["node-fault", "success"]
    assert limits(cluster) == ["2:00:00", "1", "1"]


def test_shards_are_fitted_to_the_slowest_and_only_one_that_outgrows_runs_again(tmp_path):
    cluster = Simulator(
        tmp_path, [Fate(), Fate(runs=50), Fate(code=77, runs=120), Fate(runs=200), Fate(), Fate()]
    )
    cluster.run(**FIT, shards=2)
    cluster.fates[0].runs = 119
    assert cluster.run(**FIT, shards=2)["verdict"] == "success"
    sent = [(each.array, each.time_limit) for each in cluster.submissions]
    assert (sent[1], sorted(sent[2:])) == (("1-2", "2"), [("1", "2"), ("2", "2:00:00")])


@pytest.mark.parametrize(
    "options, why",
    [
        ({"sbatch_args": "--signal=USR1@60"}, "--signal makes the time limit part of the work"),
        ({"partition": "other"}, "no earlier pass"),
        ({"run": "other work"}, "no earlier pass"),
    ],
)
def test_what_is_not_fitted_says_why(tmp_path, options, why):
    cluster = Simulator(tmp_path, [])
    cluster.run(**FIT)
    assert why in cluster.run(**FIT | options)["attempts"][0]["fit"]
    assert limits(cluster)[-1] != "1"


def allocation(cluster, *steps, pause=0, **options):
    cluster.step_fates, results = list(steps), []
    cluster.allocate(**FIT, **options)
    while cluster.step_fates:
        cluster.pass_time(pause)
        results.append(verdicts(cluster.step()))
    cluster.release()
    return results


def test_an_allocation_that_outgrows_its_limit_is_replaced_with_the_whole_time(tmp_path):
    cluster = Simulator(tmp_path, [])
    allocation(cluster, Fate(runs=10))
    steps = allocation(cluster, Fate(runs=10), Fate(runs=100), Fate(runs=100), retries=0)
    assert steps == [["success"], ["infrastructure", "success"]]
    allocation(cluster, Fate(runs=10))
    assert limits(cluster) == [
        "2:00:00",
        "1",
        "2:00:00",
        "4",
    ]  # twice 110 s, without the work that was cut off


def test_a_limit_that_is_met_between_steps_costs_no_retry_either(tmp_path):
    cluster = Simulator(tmp_path, [])
    allocation(cluster, Fate())
    assert allocation(cluster, Fate(), Fate(), pause=40, retries=0) == [["success"], ["success"]]
    assert limits(cluster) == ["2:00:00", "1", "2:00:00"]


@pytest.mark.parametrize(
    "first_step, options",
    [(Fate(leaves_a_server=True), {}), (Fate(code=1), {}), (Fate(), {"retries": 0, "preempt_retries": 0})],
    ids=["a process was left running", "it did not pass", "nodes are never replaced"],
)
def test_these_allocations_are_not_fitted(tmp_path, first_step, options):
    cluster = Simulator(tmp_path, [])
    allocation(cluster, first_step, Fate(), **options)
    allocation(cluster, Fate(), **options)
    assert limits(cluster) == ["2:00:00"] * 2


def test_an_allocation_that_is_never_released_has_still_taught_the_next_fit(tmp_path):
    cluster = Simulator(tmp_path, [])
    allocation(cluster, Fate())
    cluster.step_fates = [Fate(runs=100), Fate()]
    cluster.allocate(**FIT)
    cluster.step()
    shutil.rmtree(tmp_path / "held")
    cluster.jobs.clear()
    cluster.allocate(**FIT)
    assert limits(cluster)[-1] == "2"
