"""A runner can die at any line. The next one must come to the same end."""

import errno
import os

import pytest

from slurm_action.cluster_state import outages, quarantine
from slurm_action.engine.state import TaskState
from slurm_action.jobdir.folder import AttemptFolder
from slurm_action.model.record import Record
from slurm_action.util import files
from slurm_action.util.errors import Detached
from tests.support.simulator import Fate, Fuse, Simulator, verdicts

STORIES = {
    "failure": Fate(code=3),
    "bad node": Fate(code=77),
    "no job": Fate(reply="nothing"),
    "late job": Fate(reply="lost-late"),
    "lost reply": Fate(reply="lost"),
    "twin": Fate(reply="twin"),
    "requeue": Fate(end="REQUEUE"),
    "node down": Fate(end="NODE_FAIL", runs=20),
    "prolog": Fate(end="PROLOG"),
    "failed launch": Fate(queued=1e9, reason="launch failed requeued held"),
    "hopeless": Fate(queued=1e9, reason="PartitionTimeLimit"),
    "queue timeout": Fate(queued=1e9),
}


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.many_cases
def test_wherever_the_runner_dies_the_end_is_the_same(tmp_path, monkeypatch, story):
    def end(folder):
        cluster = Simulator(folder, [STORIES[story]])
        result = cluster.run(queue_timeout="20s")
        assert cluster.most_at_work <= 1
        assert not any(job.working for job in cluster.jobs)
        return result["verdict"], len(cluster.passed), quarantine.entries(cluster.store()) != []

    undisturbed, after_a_death = Fuse(monkeypatch).ends(end, tmp_path)
    assert after_a_death == {undisturbed}


def test_runners_that_each_last_6_s_finish_the_search_for_a_job_that_was_never_sent(tmp_path):
    cluster, asked_at = Simulator(tmp_path, [Fate()]), []
    find = cluster.find

    def die_before_sbatch(submission):
        del cluster.submit
        raise Detached

    def die_at_every_third_question(name):
        asked_at.append(cluster.time())
        assert len(asked_at) < 50
        if len(asked_at) % 3 == 0:
            raise Detached
        return find(name)

    cluster.submit, cluster.find = die_before_sbatch, die_at_every_third_question
    assert verdicts(cluster.run()) == ["success"]
    assert asked_at[-1] - asked_at[0] >= 15


@pytest.mark.parametrize("code, verdict", [(0, "success"), (3, "failure")])
def test_a_record_that_had_decided_is_waited_for_again(tmp_path, monkeypatch, code, verdict):
    stale, read = [], AttemptFolder.record
    monkeypatch.setattr(AttemptFolder, "record", lambda folder: stale.pop() if stale else read(folder))

    def die(job, timeout):
        stale.extend([Record()] * 5)
        raise Detached

    cluster = Simulator(tmp_path, [Fate(epilog=500, code=code)], accounting=False)
    cluster.cancel = die
    assert verdicts(cluster.run()) == [verdict]


def test_a_runner_that_dies_while_it_opens_the_note_of_its_position_repeats_no_line(tmp_path, monkeypatch):
    deaths, real_open = [Detached], os.open

    def slow_open(path, flags, *mode, **keywords):
        if deaths and cluster.jobs and os.path.basename(path) == "shown" and flags & os.O_WRONLY:
            raise deaths.pop()
        return real_open(path, flags, *mode, **keywords)

    monkeypatch.setattr(os, "open", slow_open)
    cluster = Simulator(tmp_path, [Fate()])
    assert verdicts(cluster.run()) == ["success"]
    assert (deaths, cluster.out.count("start 1\n")) == ([], 1)


def test_the_scancel_of_a_runner_that_crashed_is_not_taken_for_a_persons(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=100)], interruptions=[(10, ZeroDivisionError)])
    assert verdicts(cluster.run(resumes_after=ZeroDivisionError)) == ["infrastructure", "success"]


@pytest.mark.parametrize("story", ["requeue", "failed launch", "hopeless", "queue timeout"])
def test_a_scancel_on_a_full_disk_is_not_taken_for_a_persons(tmp_path, monkeypatch, story):
    undisturbed = Simulator(tmp_path / "calm", [STORIES[story]]).run(queue_timeout="20s")
    cluster, save = Simulator(tmp_path / "full", [STORIES[story]]), TaskState._save

    def fail_once_given_up(progress):
        if progress.task.attempts[-1].given_up:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(progress)

    def cancel_and_die(jobs, timeout):
        monkeypatch.undo()
        cluster.cancel(jobs, timeout)
        raise Detached

    monkeypatch.setattr(TaskState, "_save", fail_once_given_up)
    monkeypatch.setattr(cluster, "cancel", cancel_and_die)
    result = cluster.run(queue_timeout="20s")
    assert (verdicts(result), result["reason"]) == (verdicts(undisturbed), undisturbed["reason"])


def test_the_scancel_of_a_requeued_job_that_only_accounting_showed_is_not_taken_for_a_persons(tmp_path):
    cluster = Simulator(tmp_path, [Fate(end="PREEMPTED")], silent=[(1, 9999)])

    def cancel_and_die(jobs, timeout):
        cluster.silent, cluster.jobs[0].state = [], "CANCELLED"
        del cluster.cancel
        raise Detached

    cluster.cancel = cancel_and_die
    assert verdicts(cluster.run()) == ["preempted", "success"]


@pytest.mark.parametrize("queued, verdict", [(1, "infrastructure"), (60, "node-fault")])
def test_a_failed_launch_blames_its_node_only_if_a_runner_saw_the_folder_meanwhile(tmp_path, queued, verdict):
    class AwayForAWhile(Simulator):
        def submit(self, submission):
            reply = super().submit(submission)
            self.pass_time(10 * (len(self.jobs) == 1))
            return reply

    cluster = AwayForAWhile(tmp_path, [Fate(end="UNSEEN", queued=queued)], interruptions=[(0, Detached)])
    assert verdicts(cluster.run()) == [verdict, "success"]
    assert bool(quarantine.entries(cluster.store())) == (verdict == "node-fault")


@pytest.mark.parametrize("setup, verdict", [(0, "infrastructure"), (60, "node-fault")])
def test_after_a_slow_sbatch_a_preflight_blames_its_node_if_the_runner_saw_it_begin(tmp_path, setup, verdict):
    class SlowOnNfs(Simulator):
        def submit(self, submission):
            reply = super().submit(submission)
            self.pass_time(10 * (len(self.jobs) == 1))
            return reply

        def _write(self, job, name, text):
            if (job.id, name) == ("1", "record"):
                text = text.replace("phase=run", "filesystem=nfs\nphase=setup")
                text = text.replace("command=1", "phase=preflight\nprobe=n1 1\nlauncher=1")
            super()._write(job, name, text)

    cluster = SlowOnNfs(tmp_path, [Fate(runs=setup + 1, code=1)])
    assert verdicts(cluster.run()) == [verdict, "success"]
    assert bool(quarantine.entries(cluster.store())) == (verdict == "node-fault")


def test_the_next_runner_learns_the_masks_before_it_keeps_the_evidence(tmp_path, monkeypatch):
    class Masks(Simulator):
        def _start(self, job):
            super()._start(job)
            self._write(job, "log", "::add-mask::hush-hush\nusing hush-hush\n")

    cluster, save = Masks(tmp_path, [Fate(code=77)]), TaskState._save

    def die_once_judged(progress):
        save(progress)
        if progress.task.judgements:
            monkeypatch.undo()
            outages.report(cluster.store(), outages.identity({}), "so that no retry begins", 999)
            raise Detached

    monkeypatch.setattr(TaskState, "_save", die_once_judged)
    assert verdicts(cluster.run()) == ["node-fault"]
    kept = b"".join(path.read_bytes() for path in files.under(tmp_path / "job/evidence"))
    assert (b"using ***" in kept, b"hush" in kept) == (True, False)
