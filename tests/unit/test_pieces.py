"""An array's indices, Slurm's words for its tasks, and how it is cut down to what a site takes."""

import random

import pytest

from slurm_action.model.indices import as_array
from slurm_action.model.scheduler import Gone, Job, JobId, JobState, Limit
from slurm_action.slurm import refusals, replies
from slurm_action.slurm.sbatch_options import read_array
from slurm_action.util.process import Finished
from tests.support.simulator import Fate, Fuse, Limited, Simulator, verdicts


@pytest.mark.parametrize("seed", range(20))
def test_indices_read_back_as_they_were_written(seed):
    rng = random.Random(seed)
    indices = sorted({*range(rng.randrange(9), 40, rng.randrange(1, 5)), *rng.sample(range(99), 9)})
    assert read_array(as_array(indices, 3))[::2] == (indices, 3)


def test_a_long_regular_array_stays_short():
    assert as_array(range(0, 10001, 2), 0) == "0-10000:2"


@pytest.mark.parametrize(
    "said, limit",
    [
        ("error: Batch job submission failed: Invalid job array specification", Limit.ARRAYS),
        (
            "error: Job arrays are not allowed\nsbatch: error: Batch job submission failed: Unspecified error",
            Limit.ARRAYS,
        ),
        (
            "error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: Job violates",
            Limit.JOBS,
        ),
        ("error: Slurm job queue full, sleeping and retrying", Limit.JOBS),
        ("error: At most 50 each\nsbatch: error: Batch job submission failed: Unspecified error", Limit.JOBS),
        ("error: Batch job submission failed: Invalid partition name specified", Limit.NONE),
        ("error: Batch job submission failed: Invalid qos specification\nTip: use job arrays", Limit.NONE),
        (
            "error: Batch job submission failed: Unable to contact slurm controller (connect failure)",
            Limit.NONE,
        ),
    ],
)
def test_which_refusals_a_smaller_piece_may_get_past(said, limit):
    reply = Finished(1, "", f"sbatch: {said}")
    assert refusals.not_submitted(refusals.kind_of(reply), reply.message).limit is limit


def test_accounting_has_one_row_for_the_tasks_that_never_started():
    rows = ["1_1|REQUEUED|0:0|0:0|n1|ci-a", "1_[4,6-9%2]|CANCELLED by 0|0:0|0:0|None assigned|ci-a"]
    reply = Finished(0, "\n".join(["JobID|State|ExitCode", *rows, ""]))
    jobs = [Job(JobId("1_7"), "ci-a"), Job(JobId("1_5"), "ci-a"), Job(JobId("1_1"), "ci-a", restarts=1)]
    cancelled, *unknown = replies.accounted_statuses(reply, jobs)
    assert (cancelled.state, unknown) == (JobState.CANCELLED, [Gone(), Gone()])


@pytest.mark.parametrize("task", ["12_3", "12_[3]"], ids=["22.05", "26.05"])
def test_a_refused_requeue_counts_only_for_its_own_task(task):
    log = f"{task}: Requested operation is presently disabled\n".encode()
    assert [replies.logged_end(log, job).requeue_refused for job in ("12_3", "12_4")] == [
        True,
        False,
    ]


def test_pieces_fill_the_sites_limit_in_few_calls(tmp_path):
    cluster = Limited(tmp_path, [Fate(runs=30)] * 100)
    cluster.limit = 10
    assert verdicts(cluster.run(shards=100)) == ["success"] * 100
    assert cluster.now < 10 * 35
    assert len(cluster.submissions) + cluster.refusals < 40


def test_pieces_grow_when_the_users_other_jobs_have_ended(tmp_path):
    class Freed(Limited):
        limit = property(lambda self: 2 if self.now < 30 else 99)

    cluster = Freed(tmp_path, [Fate(runs=100)] * 20)
    assert cluster.run(shards=20)["verdict"] == "success"
    assert cluster.now < 180


def test_a_piece_that_waited_for_slurm_avoids_the_node_that_was_found_bad_meanwhile(tmp_path):
    fates = [Fate(runs=10, code=77), Fate(runs=2, end="PREEMPTED"), *[Fate(reply="transient")] * 4]
    cluster = Simulator(tmp_path, fates)
    assert cluster.run(shards=2)["verdict"] == "success"
    assert [each.exclusions for each in cluster.submissions] == ["", "n1-1"]


def test_aftercorr_waits_for_all_where_a_piece_has_other_indices(tmp_path):
    cluster = Limited(tmp_path, [])
    cluster.array_size = 4
    cluster.run(sbatch_args="--array=1,2,7 -d aftercorr:9")
    assert [(each.array, *each.arguments) for each in cluster.submissions] == [
        ("1-2", "--dependency=aftercorr:9"),
        ("0", "--dependency=afterok:9"),
    ]


def test_an_array_that_was_never_made_is_sent_again_whole(tmp_path):
    cluster = Simulator(tmp_path, [Fate(reply="nothing")])
    assert cluster.run(shards=9)["verdict"] == "success"
    assert [each.array for each in cluster.submissions] == ["1-9"]


def test_a_task_that_is_requeued_again_and_again_keeps_its_job(tmp_path):
    cluster = Simulator(tmp_path, [Fate(end="REQUEUE")])
    cluster.ends_after_requeue = ["REQUEUE", "REQUEUE"]
    result = cluster.run(shards=2)
    assert [each["job_id"] for each in result["attempts"]] == ["1_1"] * 4 + ["1_2"]
    assert (result["verdict"], len(cluster.submissions)) == ("success", 1)
    assert "another id" not in cluster.err
    assert cluster.now < 60


@pytest.mark.long
def test_wherever_the_runner_dies_after_a_refusal_that_leaves_a_doubt_each_shard_runs_once(
    tmp_path, monkeypatch
):
    def end(folder):
        cluster = Limited(folder, [Fate(runs=1)] * 3)
        cluster.limit, cluster.words = 2, "Slurm job queue full, sleeping and retrying"
        return tuple(verdicts(cluster.run(shards=3))), len(cluster.passed)

    undisturbed, after_a_death = Fuse(monkeypatch).ends(end, tmp_path)
    assert after_a_death == {undisturbed} == {(("success",) * 3, 3)}
