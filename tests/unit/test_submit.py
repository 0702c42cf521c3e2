"""Submission on a fake clock: which refusals are waited for, and that no job runs twice."""

import pytest

from slurm_action.slurm import replies
from slurm_action.util.process import Finished
from tests.support.simulator import Simulator, verdicts

FAILED = "sbatch: error: Batch job submission failed: "
DISABLED = Finished(1, "", FAILED + "System submissions disabled")
STOPPED_WHILE_RETRYING = Finished(-9, "", "sbatch: error: Slurm job queue full, sleeping and retrying")
NOTICE = "Slurm is down for maintenance until noon."
WAITED_FOR = [DISABLED, STOPPED_WHILE_RETRYING, Finished(1, NOTICE, ""), Finished(0, NOTICE, "")]
NOT_UNDERSTOOD = [Finished(1, "Code 17 from the site's wrapper", ""), Finished(0, "Code 17", "")]


class Refusing(Simulator):
    """Until a given moment, sbatch gives one reply. It may submit the job all the same."""

    def __init__(self, folder, reply, until=1e9, submits=False):
        super().__init__(folder, [])
        self.reply, self.until, self.submits, self.refusals = reply, until, submits, 0

    def submit(self, submission):
        if self.now >= self.until:
            return super().submit(submission)
        if self.submits:
            super().submit(submission)
        self.refusals += 1
        return replies.submitted_job(self.reply, submission.name)


@pytest.mark.parametrize("reply", WAITED_FOR)
def test_a_closed_cluster_is_waited_for_at_no_cost_of_a_retry(tmp_path, reply):
    cluster = Refusing(tmp_path, reply, until=900)
    assert verdicts(cluster.run(scheduler_timeout="20m")) == ["success"]
    assert len(cluster.jobs) == 1


@pytest.mark.parametrize("reply", WAITED_FOR)
def test_after_scheduler_timeout_it_is_the_clusters_fault(tmp_path, reply):
    cluster = Refusing(tmp_path, reply)
    assert verdicts(cluster.run(scheduler_timeout="20m", retries=0)) == ["infrastructure"]
    assert 1200 <= cluster.now < 1260


@pytest.mark.parametrize("reply", NOT_UNDERSTOOD)
def test_what_is_not_understood_is_shown_and_asked_again(tmp_path, reply):
    cluster = Refusing(tmp_path, reply, until=3)
    assert cluster.run()["verdict"] == "success"
    assert "Code 17" in cluster.err


def test_a_refusal_that_is_not_understood_and_stays_is_rejected_in_its_own_words(tmp_path):
    cluster = Refusing(tmp_path, NOT_UNDERSTOOD[0])
    result = cluster.run()
    assert verdicts(result) == ["rejected"]
    assert "Code 17 from the site's wrapper" in result["reason"]
    assert cluster.refusals == 3


def test_a_bad_request_is_sent_once(tmp_path):
    cluster = Refusing(tmp_path, Finished(1, NOTICE, FAILED + "Invalid qos specification"))
    assert verdicts(cluster.run()) == ["rejected"]
    assert cluster.refusals == 1


@pytest.mark.parametrize("reply", [*WAITED_FOR[1:], *NOT_UNDERSTOOD])
def test_a_job_that_got_through_all_the_same_is_followed_and_not_sent_again(tmp_path, reply):
    cluster = Refusing(tmp_path, reply, submits=True)
    assert verdicts(cluster.run()) == ["success"]
    assert len(cluster.jobs) == 1
