"""Arrays' ranges, how shards' verdicts make one, and many shards on the fake clock."""

import random
import shutil

import pytest

from slurm_action.cluster_state import outages
from slurm_action.cluster_state.store import Store
from slurm_action.model.result import combine, result_of, split
from slurm_action.model.scheduler import Refusal
from slurm_action.model.verdict import Verdict, judgement
from slurm_action.slurm import sbatch_options
from slurm_action.util.errors import Detached, Interrupted, Rejected
from tests.support.marks import long_case
from tests.support.simulator import Fate, Fuse, Limited, Simulator


@pytest.mark.parametrize(
    "text, expected",
    [
        ("1-3", ([1, 2, 3], 1, 0)),
        ("7,0,7", ([0, 7], 1, 0)),
        ("0-15:4%2", ([0, 4, 8, 12], 4, 2)),
        ("[1-2],10-14:2", ([1, 2, 10, 12, 14], 2, 0)),
        ("5%0", ([5], 1, 0)),
    ],
)
def test_an_arrays_indices(text, expected):
    assert sbatch_options.read_array(text) == expected


@pytest.mark.parametrize(
    "text", ["", "a", "3-1", "1-5:0", "1:2", "1-3%", "1,,2", "-1", "0-10001", "0-999999999"]
)
def test_a_bad_array_is_rejected(text):
    with pytest.raises(Rejected, match="--array"):
        sbatch_options.read_array(text)


@pytest.mark.parametrize(
    "verdicts, deciding",
    [
        (["success", "node-fault", "timeout", "failure"], 3),
        (["cancelled", "success", "preempted", "outage"], 3),
        (["success", "cancelled"], 2),
    ],
)
def test_the_codes_fault_decides_before_the_clusters(verdicts, deciding):
    results = {n: result_of(judgement(Verdict(each), "Why.")) for n, each in enumerate(verdicts, 1)}
    combined = combine(results)
    assert combined["verdict"] == verdicts[deciding - 1]
    assert combined["reason"].startswith(f"Shard {deciding}: Why.")
    assert split(combined) == results


def by_shard(result):
    return {shard: [each["verdict"] for each in own["attempts"]] for shard, own in split(result).items()}


def test_max_parallel_is_slurms_own_throttle(tmp_path):
    cluster = Simulator(tmp_path, [], interruptions=[(3, Detached), (9, Detached)])
    assert cluster.run(shards=7, max_parallel=2)["verdict"] == "success"
    assert [each.array for each in cluster.submissions] == ["1-7%2"]
    assert (cluster.most_at_work, len(cluster.passed)) == (2, 7)


def test_queue_timeout_counts_the_wait_for_the_cluster_and_not_that_for_max_parallel(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=100), Fate(runs=100), *[Fate(queued=5000)] * 10])
    result = cluster.run(shards=12, max_parallel=1, queue_timeout="30s")
    assert [each["verdict"] for each in result["shards"]] == ["success"] * 2 + ["queue-timeout"] * 10
    assert 230 < cluster.now < 240


def test_shards_ask_once_a_second_but_the_last_one_gets_its_verdict_at_once(tmp_path):
    ends = [5 + n / 10 for n in range(40)]
    cluster = Simulator(tmp_path, [Fate(runs=seconds, epilog=0.15) for seconds in [*ends, 20]])
    assert cluster.run(shards=41)["verdict"] == "success"
    early = [moment for moment in cluster.queries if moment < 12]
    assert min(later - earlier for earlier, later in zip(early, early[1:])) >= 0.999
    assert sum(12 <= moment < 15 for moment in cluster.queries) == 1  # the last shard's routine query
    assert cluster.now - cluster.jobs[-1].since < 0.6


def test_a_sites_limit_makes_the_rest_wait_for_longer_than_scheduler_timeout(tmp_path):
    cluster = Limited(tmp_path, [Fate(runs=100)] * 6)
    cluster.limit = 2
    result = cluster.run(shards=6, scheduler_timeout="30s", retries=0)
    assert by_shard(result) == {shard: ["success"] for shard in range(1, 7)}
    assert cluster.now < 320
    assert cluster.refusals < 25


@pytest.mark.parametrize("kind", [Refusal.PERMANENT, Refusal.UNCLEAR])
def test_a_refusal_is_not_final_while_another_shard_has_a_job(tmp_path, kind):
    cluster = Limited(tmp_path, [Fate(runs=100)] * 4)
    cluster.limit, cluster.kind = 2, kind
    assert by_shard(cluster.run(shards=4, retries=0)) == {shard: ["success"] for shard in range(1, 5)}


def test_a_closed_cluster_costs_scheduler_timeout_once_for_all_shards(tmp_path):
    cluster = Limited(tmp_path, [])
    cluster.limit = 0
    assert cluster.run(shards=20, scheduler_timeout="5m")["verdict"] == "infrastructure"
    assert cluster.now < 400


def test_shards_wait_out_queue_timeout_together_in_an_outage(tmp_path):
    cluster = Simulator(tmp_path, [])
    outages.report(cluster.store(), outages.identity({}), "down", 9999, "trip")
    assert cluster.run(shards=9, on_outage="wait", queue_timeout="1m")["verdict"] == "outage"
    assert cluster.now < 65


def test_shards_that_are_submitted_together_share_a_reading_of_the_state_folder(tmp_path, monkeypatch):
    read, records = [], Store.records
    monkeypatch.setattr(Store, "records", lambda *args: read.append(args[1]) or records(*args))
    assert Simulator(tmp_path, []).run(shards=50)["verdict"] == "success"
    assert len(read) < 10


@pytest.mark.parametrize("limit", [1, 99])
def test_no_shard_waits_for_nodes_after_an_outage_has_failed_another(tmp_path, limit):
    cluster = Limited(tmp_path, [Fate(code=78), *[Fate(queued=5000)] * 4])
    cluster.limit = limit
    result = cluster.run(shards=5, max_parallel=1)
    assert [each["verdict"] for each in result["shards"]] == ["outage"] * 5
    assert cluster.now < 20
    assert not any(job.alive for job in cluster.jobs)


def test_each_shard_that_waited_for_an_outage_and_meets_it_again_reports_it(tmp_path):
    cluster = Limited(tmp_path, [Fate(code=78)] * 99)
    cluster.limit = 1
    assert cluster.run(shards=6, on_outage="wait", outage_ttl="1m")["verdict"] == "outage"
    assert cluster.err.count("Reported an outage") == 6
    starts = [job.since for job in cluster.jobs if (job.folder / "log").read_text()]
    assert min(later - earlier for earlier, later in zip(starts, starts[1:])) >= 60


def test_a_shards_verdict_stands_when_the_job_folder_is_removed_later(tmp_path):
    class Removing(Simulator):
        def pass_time(self, seconds):
            if self.now < 30:
                super().pass_time(seconds)
            else:
                self.now += seconds
                shutil.rmtree(self.folder / "job", ignore_errors=True)

    result = Removing(tmp_path, [Fate(), Fate(code=3), Fate(runs=500)]).run(shards=3)
    assert [each["verdict"] for each in result["shards"]] == ["success", "failure", "infrastructure"]
    assert result["exit_code"] == 3


def test_a_bad_request_is_sent_once(tmp_path):
    cluster = Simulator(tmp_path, [Fate(reply="permanent")])
    assert cluster.run(shards=50)["verdict"] == "rejected"
    assert cluster.jobs == []


def test_fail_fast_cancels_the_rest(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=500), Fate(code=3), Fate(queued=500), Fate(runs=500)])
    result = cluster.run(shards=4, max_parallel=2, fail_fast=True)
    assert result["reason"] == "Shard 2: The job exited with code 3. 3 of the 4 shards were cancelled."
    assert result["exit_code"] == 3
    assert [each["verdict"] for each in result["shards"]] == [
        "cancelled",
        "failure",
        "cancelled",
        "cancelled",
    ]
    assert not any(job.alive for job in cluster.jobs)


def test_a_queued_shard_avoids_the_node_that_another_found_bad(tmp_path):
    cluster, changes = Simulator(tmp_path, [Fate(code=77), *[Fate(queued=60)] * 30]), []
    cluster.set_exclusions = lambda job, submission: not changes.append((job.id.whole, submission.exclusions))
    assert cluster.run(shards=31)["verdict"] == "success"
    assert changes == [("1", "n1-1")]


@pytest.mark.parametrize(
    "fates, options, expected",
    [
        ([Fate(reply="lost", code=77, runs=1), Fate(runs=1)], {}, ("success", "success")),
        ([Fate(end="REQUEUE", runs=2), Fate(runs=1)], {}, ("success", "success")),
        ([Fate(end="PREEMPTED", runs=2), Fate(code=3, runs=1)], {"max_parallel": 1}, ("failure", "success")),
        ([Fate(runs=500), Fate(code=3, runs=1)], {"fail_fast": True}, ("cancelled", "failure")),
    ],
    ids=["bad node and lost reply", "requeue", "one at a time", "fail-fast"],
)
@pytest.mark.parametrize("limit", [2, long_case(1)])
@pytest.mark.many_cases
def test_wherever_the_runner_dies_each_shard_ends_the_same(
    tmp_path, monkeypatch, fates, options, expected, limit
):
    if limit == 1 and "fail_fast" in options:
        fates = fates[::-1]

    def end(folder):
        cluster = Limited(folder, fates)
        cluster.limit = limit
        result = cluster.run(shards=2, **options)
        assert not any(job.alive or job.working for job in cluster.jobs)
        assert len(set(cluster.out.splitlines())) == len(cluster.out.splitlines())
        return tuple(sorted(each["verdict"] for each in result["shards"])), len(cluster.passed)

    undisturbed, after_a_death = Fuse(monkeypatch).ends(end, tmp_path)
    assert after_a_death == {undisturbed} == {(expected, expected.count("success"))}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.many_cases
def test_no_shard_passes_twice_or_is_left_over_random_faults(tmp_path, seed):
    rng = random.Random(seed)
    ends = ["", "", "", "PREEMPTED", "NODE_FAIL", "REQUEUE", "TIMEOUT"]
    fates = [Fate(reply=rng.choice(["id", "id", "lost"]), end=rng.choice(ends), runs=8) for _ in range(10)]
    stops = [(rng.uniform(0, 30), Detached) for _ in range(2)] + [(rng.uniform(31, 40), Interrupted)] * (
        seed % 3 == 0
    )
    cluster, at_once = Limited(tmp_path, fates, interruptions=stops), rng.choice([6, 2, 3])
    cluster.limit, cluster.array_size = rng.choice([99, 4, 2]), rng.choice([1001, 1001, 3, 0])
    result = cluster.run(shards=6, max_parallel=at_once)
    assert cluster.most_running <= at_once
    passed = [job.folder.parent.name for job in cluster.jobs for each in cluster.passed if each == job.id]
    green = [f"shard-{each['shard']}" for each in result["shards"] if each["verdict"] == "success"]
    assert len(passed) == len(set(passed))
    assert set(green) <= set(passed)
    assert (result["exit_code"] == 0) == (len(green) == 6)
    assert len(set(cluster.out.splitlines())) == len(cluster.out.splitlines())
    assert not any(job.alive for job in cluster.jobs)
