"""The whole loop on a fake clock: faults that take minutes, or that the sandbox cannot produce."""

import random

import pytest

from slurm_action.cluster_state import quarantine
from slurm_action.model.scheduler import NoAnswer
from slurm_action.util.errors import Detached, Interrupted
from tests.support.simulator import Fate, Simulator, verdicts


@pytest.mark.parametrize("accounting", [True, False])
@pytest.mark.parametrize(
    "fate, expected",
    [
        (Fate(end="OUT_OF_MEMORY"), ["out-of-memory"]),
        (Fate(end="DEADLINE"), ["timeout"]),
        (Fate(end="BOOT_FAIL"), ["node-fault", "success"]),
        (Fate(end="PROLOG"), ["node-fault", "success"]),
        (Fate(end="UNSEEN"), ["node-fault", "success"]),
        (Fate(end="KILLED"), ["infrastructure", "success"]),
        (Fate(end="VANISH"), ["infrastructure", "success"]),
        (Fate(end="REQUEUE"), ["preempted", "success"]),
        (Fate(reply="twin", code=3), ["failure"]),
        (Fate(reply="lost", remembered=0, runs=1), ["success"]),
        (Fate(reply="lost-late"), ["infrastructure", "success"]),
        (Fate(reply="transient"), ["success"]),
        (Fate(queued=9999, reason="launch failed requeued held"), ["node-fault", "success"]),
        (Fate(queued=900, reason="ReqNodeNotAvail, Reserved for maintenance"), ["success"]),
        (Fate(queued=900, reason="InvalidAccount"), ["success"]),
        (Fate(epilog=9999), ["success"]),
    ],
)
def test_each_fate_gets_its_verdict(tmp_path, fate, expected, accounting):
    assert verdicts(Simulator(tmp_path, [fate], accounting).run()) == expected


def test_a_job_that_can_never_start_is_rejected_within_45_seconds(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=9999, reason="QOSMaxWallDurationPerJobLimit")])
    assert (cluster.run()["verdict"], cluster.now < 45, cluster.jobs[0].state) == (
        "rejected",
        True,
        "CANCELLED",
    )


@pytest.mark.parametrize(
    "fate, verdict", [(Fate(code=205), "failure"), (Fate(), "success"), (Fate(end="TIMEOUT"), "timeout")]
)
def test_on_a_lagging_filesystem_nothing_is_cut(tmp_path, fate, verdict):
    cluster = Simulator(tmp_path, [fate], file_lag=80)
    result = cluster.run()
    assert (verdicts(result), result["attempts"][0]["exit_code"]) == ([verdict], fate.code)
    assert cluster.out == (tmp_path / "job/evidence/attempt-1/slurm.log").read_text() == "start 1\nend 1\n"


def test_a_clean_record_decides_alone_after_two_minutes(tmp_path):
    cluster = Simulator(tmp_path, [Fate()], accounting=False, silent=[(1, 9999)])
    assert cluster.run()["verdict"] == "success"
    assert 120 < cluster.now < 140
    assert "its own record decides" in cluster.err
    assert cluster.err.count("<html>502</html>") == 1


@pytest.mark.parametrize("how", [{"silent": [(1, 9999)]}, {}], ids=["silent", "forgotten"])
def test_a_record_that_is_not_clean_never_decides(tmp_path, how):
    result = Simulator(tmp_path, [Fate(end="TIMEOUT", remembered=0)], accounting=False, **how).run(retries=0)
    assert (result["verdict"], result["exit_code"]) == ("infrastructure", 75)
    assert "Slurm's last words" in result["reason"]


@pytest.mark.parametrize("end, verdict", [("TIMEOUT", "timeout"), ("CANCELLED", "cancelled")])
@pytest.mark.parametrize("epilog, silent", [(900, []), (0, [(8, 240)])], ids=["slow epilog", "no controller"])
def test_a_signalled_job_waits_for_slurms_word_and_is_not_run_again(tmp_path, end, verdict, epilog, silent):
    cluster = Simulator(tmp_path, [Fate(end=end, runs=20, epilog=epilog)], accounting=False, silent=silent)
    assert verdicts(cluster.run()) == [verdict]


@pytest.mark.parametrize("how", [{"silent": [(1, 9999)]}, {}], ids=["silent", "forgotten"])
def test_slurms_line_in_the_log_shows_a_scancel_that_killed_the_wrapper(tmp_path, how):
    class KillsAtOnce(Simulator):
        def _start(self, job):
            super()._start(job)
            self._write(
                job, "log", "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2030-01-01T10:00:00 ***\n"
            )

    cluster = KillsAtOnce(tmp_path, [Fate(end="VANISH")], accounting=False, **how)
    assert verdicts(cluster.run()) == ["cancelled"]


@pytest.mark.parametrize("away, expected", [(30, ["preempted", "success"]), (9999, ["timeout"])])
def test_accountings_timeout_of_a_job_that_was_never_signalled_waits_for_the_controller(
    tmp_path, away, expected
):
    class OutlastsItsGraceTime(Simulator):
        def _stop(self, job, state, lines, code):
            super()._stop(job, "TIMEOUT" if job.id == "1" else state, lines, code)

        def _status(self, asked):
            return super()._status(asked)._replace(preempting=asked.id == "1")

    assert verdicts(OutlastsItsGraceTime(tmp_path, [], silent=[(1, away)]).run()) == expected


class WillNotChangeAJob(Simulator):
    """A job that excludes any node stays queued, and scontrol update is refused."""

    reason, answers = "", True

    def submit(self, submission):
        if not self._fits(submission):
            self.fates.insert(0, Fate(queued=1e9, reason=self.reason))
        return super().submit(submission)

    def _fits(self, submission):
        return not any(word.startswith("--exclude") for word in submission.arguments)

    def could_place(self, submission):
        return self._fits(submission) if self.answers else None

    def set_exclusions(self, asked, nodes):
        return False


@pytest.mark.parametrize(
    "reason, answers", [("BadConstraints", True), ("BadConstraints", False), ("ReqNodeNotAvail", True)]
)
def test_a_job_that_the_quarantine_blocks_goes_again_without_it_on_no_budget(tmp_path, reason, answers):
    cluster = WillNotChangeAJob(tmp_path, [])
    cluster.reason, cluster.answers = reason, answers
    quarantine.add(cluster.store(), ["n9"], "bad", 9999)
    assert verdicts(cluster.run(retries=0)) == ["infrastructure", "success"]
    assert cluster.jobs[0].state == "CANCELLED"


def test_the_quarantine_is_shed_before_the_runs_own_bad_node(tmp_path):
    class NeedsN9(WillNotChangeAJob):
        reason = "ReqNodeNotAvail"

        def submit(self, submission):
            quarantine.add(self.store(), ["n9"], "bad", 9999)
            self.last_arguments = submission.arguments
            return super().submit(submission)

        def _fits(self, submission):
            return "n9" not in str(submission.arguments)

    cluster = NeedsN9(tmp_path, [Fate(code=77)])
    assert verdicts(cluster.run(retries=1)) == ["node-fault", "infrastructure", "success"]
    assert cluster.last_arguments == ["--exclude=n1"]


def test_a_job_that_is_hopeless_without_the_quarantine_too_is_rejected(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=1e9, reason="BadConstraints")])
    quarantine.add(cluster.store(), ["n9"], "bad", 9999)
    assert (verdicts(cluster.run()), cluster.now < 45) == (["rejected"], True)


def test_a_retry_that_is_not_seen_to_get_further_quarantines_nobody(tmp_path):
    fates = [Fate(end="UNSEEN"), Fate(runs=600)]
    cluster = Simulator(tmp_path, fates, file_lag=80, interruptions=[(20, Interrupted)])
    assert verdicts(cluster.run(logs="build.log")) == ["node-fault", "cancelled"]
    assert quarantine.entries(cluster.store()) == []
    assert "build.log" in (tmp_path / "job/evidence/attempt-2/notes.txt").read_text()  # it was looked for


@pytest.mark.parametrize(
    "between, expected",
    [([], ["rejected"]), ([Fate(end="PREEMPTED")], ["preempted", "node-fault", "success"])],
)
def test_two_blind_nodes_reject_a_job_unless_another_has_seen_its_folder(tmp_path, between, expected):
    cluster = Simulator(tmp_path, [Fate(end="UNSEEN"), *between, Fate(end="UNSEEN")])
    assert verdicts(cluster.run()) == ["node-fault", *expected]


def test_cancelling_between_attempts_ends_a_job_that_turned_up_late(tmp_path):
    cluster = Simulator(tmp_path, [Fate(reply="lost-late", queued=500)], interruptions=[(15.5, Interrupted)])
    assert (cluster.run()["verdict"], [job.state for job in cluster.jobs]) == ("cancelled", ["CANCELLED"])


@pytest.mark.parametrize("floor", ["none", "10m"])
def test_slurm_is_asked_once_more_before_the_record_decides(tmp_path, floor):
    cluster = Simulator(tmp_path, [Fate(end="OUT_OF_MEMORY", epilog=115)], accounting=False)
    assert cluster.run(min_query_interval=floor)["verdict"] == "out-of-memory"


def test_a_silent_job_outlasts_a_silent_scheduler(tmp_path):
    cluster = Simulator(tmp_path, [Fate(runs=900)], silent=[(3, 800)])
    assert verdicts(cluster.run(scheduler_timeout="1m")) == ["success"]


def test_a_queued_job_is_given_up_when_the_scheduler_stays_away(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=500)], silent=[(3, 9999)])
    assert cluster.run(scheduler_timeout="1m", retries=0)["verdict"] == "infrastructure"
    cluster.pass_time(600)
    assert cluster.most_at_work == 0


@pytest.mark.parametrize("seconds", [1, 20, 59, 61, 600, 3600])
def test_slurm_is_asked_at_most_six_times_plus_once_a_minute(tmp_path, seconds):
    cluster = Simulator(tmp_path, [Fate(runs=seconds, epilog=0.15)])
    cluster.run()
    assert cluster.queries[0] <= 3
    assert len(cluster.queries) <= 6 + cluster.now // 60


def test_the_wait_for_accounting_slows_to_a_question_a_minute(tmp_path):
    cluster = Simulator(tmp_path, [Fate(end="TIMEOUT", remembered=0)])
    cluster.accounts = lambda jobs: [NoAnswer("slurmdbd is down")]
    assert cluster.run(retries=0)["verdict"] == "infrastructure"
    assert len(cluster.queries) <= 8 + cluster.now // 60


def test_a_sites_floor_holds_between_routine_queries(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=100, runs=300)])
    cluster.run(min_query_interval="90s")
    routine = cluster.queries[:-1]
    assert min(round(later - earlier, 3) for earlier, later in zip([0, *routine], routine)) >= 90


def test_a_quiet_job_gets_a_heartbeat_and_a_look_each_second(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=130, runs=200)])
    cluster.run()
    assert (
        "has waited 1m2s: other jobs are ahead of it (Priority). Slurm expects it to start at 2030-01-01T10:00:00"
        in cluster.err
    )
    assert cluster.err.count("of silence") == 3
    assert len([at for at, _ in cluster.sleeps if 200 <= at < 300]) <= 103


def test_the_budgets_are_separate_and_the_pauses_double(tmp_path):
    fates = [Fate(end="PREEMPTED")] * 7 + [Fate(code=77), Fate(reply="nothing"), Fate(code=77)]
    cluster = Simulator(tmp_path, fates)
    assert verdicts(cluster.run()) == ["preempted"] * 7 + ["node-fault", "infrastructure", "node-fault"]
    pauses = [seconds for _, seconds in cluster.sleeps if seconds > 1 and seconds != 3][:7]
    assert all(0.75 * most <= pause <= most for pause, most in zip(pauses, [2, 4, 8, 16, 32, 60, 60]))


def random_fate(rng):
    return Fate(
        reply=rng.choice(
            ["id"] * 6
            + ["lost", "lost-late", "nothing", "transient", "twin", "twin"]
            + ["permanent"] * (rng.random() < 0.2)
        ),
        queued=rng.choice([0.1, 1, 14, 40]),
        runs=rng.choice([0.2, 3, 30]),
        code=rng.choice([0, 0, 0, 1, 77, 77, 78, 205]),
        end=rng.choice(
            [""] * 8
            + ["PREEMPTED", "NODE_FAIL", "PROLOG", "REQUEUE", "VANISH"] * 2
            + ["TIMEOUT", "CANCELLED", "KILLED", "UNSEEN", "OUT_OF_MEMORY"]
        ),
        epilog=rng.choice([0, 0, 0.3, 200]),
        remembered=rng.choice([0, 2, 300, 300]),
    )


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.many_cases
def test_the_promises_hold_over_random_faults(tmp_path, seed):
    rng = random.Random(seed)
    random.seed(seed)
    silent = [
        (start := rng.uniform(0, 60), start + rng.choice([5, 50, 200])) for _ in range(rng.randrange(3))
    ]
    interruptions = [(rng.uniform(0, 80), Detached) for _ in range(rng.randrange(3))]
    if rng.random() < 0.15:
        interruptions = [(rng.uniform(0, 40), Interrupted)]
    fates = [random_fate(rng) for _ in range(6)]
    cluster = Simulator(tmp_path, fates, rng.random() < 0.5, rng.choice([0, 0, 20]), silent, interruptions)
    result = cluster.run(
        retries=2, preempt_retries=1, scheduler_timeout="2m", queue_timeout=rng.choice(["none", "14s"])
    )
    found = verdicts(result)
    cancelled = result["verdict"] == "cancelled"

    if result["verdict"] == "success":
        assert result["attempts"][-1]["job_id"] in cluster.passed
    assert (result["exit_code"] == 0) == (result["verdict"] == "success")
    assert found[:-1].count("preempted") <= 1
    assert found[:-1].count("node-fault") + found[:-1].count("infrastructure") <= 2
    assert set(found[:-1]) <= {"preempted", "node-fault", "infrastructure"}
    assert len(set(cluster.out.splitlines())) == len(cluster.out.splitlines())
    assert cancelled or not any(job.working for job in cluster.jobs)
    if not silent and not any(fate.reply in ("lost-late", "twin") for fate in fates):
        assert not any(job.alive for job in cluster.jobs)
    passed = list(cluster.passed)
    cluster.pass_time(250)  # what Slurm could not be told to cancel does no work, and goes
    assert cluster.most_at_work <= 1
    assert cancelled or cluster.passed == passed
    assert not any(job.working for job in cluster.jobs)


@pytest.mark.parametrize("away", [3, 10, 40, 100])
def test_the_verdict_follows_within_ten_seconds_of_the_controllers_return(tmp_path, away):
    cluster = Simulator(tmp_path, [Fate(runs=20)], accounting=False, silent=[(19, 19 + away)])
    assert verdicts(cluster.run()) == ["success"]
    assert cluster.now <= 19 + away + 10
