"""Two live processes want one run. Only one of them may act, and only on what it can know."""

import pytest

from slurm_action.cluster_state import outages
from slurm_action.jobdir import owner as owners
from slurm_action.jobdir.owner import Owner
from slurm_action.util.errors import Detached
from tests.support.simulator import Fate, Simulator, verdicts


class TakenOver(Simulator):
    """Another process takes the folder, and this one is given no signal."""

    at = 0

    def sleep(self, seconds):
        if self.now <= self.at < self.now + seconds:
            Owner(self.folder / "job").take(force=True)
        super().sleep(seconds)


def test_a_runner_that_was_taken_over_gives_no_verdict(tmp_path):
    cluster = TakenOver(tmp_path, [Fate(code=77)])
    cluster.at = 3
    with pytest.raises(Detached):
        cluster.run(resumes_after=())
    assert '"verdict"' not in (tmp_path / "job/progress.json").read_text()


def test_a_runner_that_was_taken_over_submits_nothing(tmp_path):
    cluster = TakenOver(tmp_path, [Fate(reply="transient")])
    cluster.at = 1
    with pytest.raises(Detached):
        cluster.run(resumes_after=())
    assert cluster.jobs == []


def test_an_owner_on_another_host_counts_until_its_lease_stands_still(tmp_path, monkeypatch):
    clock = Simulator(tmp_path, [])
    monkeypatch.setattr(owners, "time", clock)
    (tmp_path / "driver.1").write_text("another-host 4194305 1")  # no process here has that id
    second = Owner(tmp_path)
    for beat in range(10):
        (tmp_path / "lease").write_text(str(beat))
        assert not second.take()
        clock.sleep(10)
    clock.sleep(20)
    assert not second.take()
    clock.sleep(10)
    assert second.take()


def test_a_step_does_not_wait_for_the_turn_of_its_own_process_on_a_lost_login_node(tmp_path):
    step, allocation = tmp_path / "step", tmp_path / "allocation"
    for folder in (step, allocation):
        folder.mkdir()
        (folder / "driver.1").write_text("another-host 7 1")
    owner = Owner(step)
    assert owner.take(force=True)
    assert Owner(allocation).take(replaced=owner.predecessors())
    (allocation / "driver.3").write_text("another-host 8 1")  # a step beside it
    assert not Owner(allocation).take(replaced=owner.predecessors())


def test_a_late_answer_about_a_twin_says_nothing_of_the_job_that_works(tmp_path):
    class SlowToAnswer(Simulator):
        def statuses(self, asked, max_age=0):
            while self.now < 10:  # the twin that took the claim shows up meanwhile
                self.pass_time(0.1)
                self.meanwhile()
            return super().statuses(asked)

    # The controller has forgotten the twin that lost, so accounting is asked next, and says FAILED.
    cluster = SlowToAnswer(tmp_path, [Fate(reply="twin", queued=4, runs=300, remembered=0)])
    assert verdicts(cluster.run()) == ["success"]
    assert cluster.passed == ["1"]


@pytest.mark.parametrize("knows_the_secrets", [True, False])
def test_only_a_process_that_knows_the_secrets_publishes_a_line_of_the_log(tmp_path, knows_the_secrets):
    class Offline(Simulator):
        def _start(self, job):
            super()._start(job)
            self._write(job, "log", "CondaHTTPError: HTTP 000 CONNECTION FAILED for hush-hush\n")

    assert verdicts(Simulator(tmp_path, []).run()) == ["success"]  # only then can it be an outage
    cluster = Offline(tmp_path, [Fate(code=1)], interruptions=[(3, Detached)])
    assert verdicts(cluster.run(can_resubmit=knows_the_secrets)) == ["outage"]
    [report] = outages.current(cluster.store(), 999)
    assert ("hush-hush" in report.reason) == knows_the_secrets
