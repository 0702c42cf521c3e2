"""fit-time, on Slurm with accounting and backfill."""

import json

import pytest

from tests.support.allocation import Held
from tests.support.marks import long_case, with_accounting
from tests.support.queue import Pushes
from tests.support.step import github, until

pytestmark = with_accounting
FIT = {"name": "test", "fit_time": "true", "time": "1h"}
LIMIT = "limit=$(squeue -h -j $SLURM_JOB_ID -o %l); echo $limit"
SOONER = {"teardown": "true", "teardown_timeout": "15s"}  # which ends the command 20 s before the limit


def test_a_fitted_job_starts_in_a_gap_that_the_whole_request_misses(step, cluster):
    assert step.run(LIMIT, **FIT).out == "1:00:00\n"
    sleep = ("--exclusive", "-o", "/dev/null", "--wrap", "sleep 600")
    running = cluster("sbatch", "--parsable", "--nodes=3", "--time=20", *sleep)
    until(lambda: cluster.state(running) == "RUNNING", "three nodes to be taken")
    cluster("sbatch", "--nodes=4", "--time=60", *sleep)
    whole = step.begin(LIMIT, time="1h")
    job_id, fitted = whole.job_id, step.run(LIMIT, **FIT)
    assert (fitted.out, cluster.state(job_id)) == ("1:00\n", "PENDING")
    assert "fit-time asked for 1m of 1h, since its last pass took" in fitted.summary


@pytest.mark.parametrize("more", [SOONER, long_case({}), long_case({"shards": 2})])
def test_work_that_outgrows_its_fitted_limit_passes(step, more):
    step.run("true", **FIT, **more)
    call = step.run(f"{LIMIT}; [ $limit != 1:00 ] || sleep 300", **FIT, **more, retries=0)
    assert call.verdict == ("success", 0)
    assert set(call.verdicts) == {"infrastructure", "success"}
    assert (
        "needed more than the 1m that fit-time had asked for. It is queued again with its whole" in call.err
    )
    assert "2:00" in step.run(LIMIT, **FIT, **more).out


@pytest.mark.long
@pytest.mark.parametrize("more", [SOONER, {}])
def test_so_does_a_step_of_an_allocation(step, more):
    def steps(*texts):
        held = Held(step, **FIT, **more, retries=0)
        calls = [held.run(text) for text in texts]
        return calls, held.release()

    steps("true")
    [call], released = steps(f"{LIMIT}; [ $limit != 1:00 ] || sleep 300")
    assert (call.verdicts, call.out.split()[0], call.out.split()[-1]) == (
        ["infrastructure", "success"],
        "1:00",
        "1:00:00",
    )
    assert "fit-time asked for 1m of 1h" in released.summary


def test_an_allocation_whose_step_left_a_server_is_not_fitted(step):
    for text in ("true", "sleep 300 &>/dev/null &", "true"):
        held = Held(step, **FIT)
        limit = held.run(f"{LIMIT}; {text}").out
        summary = held.release().summary
        assert (limit == "1:00\n") == ("&" in text)
    assert "left a process running" in summary


@pytest.mark.long
def test_a_place_that_is_taken_over_gets_the_new_limit(step, cluster):
    pushes = Pushes(step, cluster, **FIT)
    job_id = pushes.cancelled("true")
    urgent = {
        "sbatch_args": "",
        "branch": "other",
        "keep_place": "none",
        "env": {"SBATCH_PARTITION": "urgent"},
    }
    cluster("scontrol", "hold", job_id)
    pushes.free_the_nodes()
    assert pushes.start("true", **urgent).finish().code == 0
    call = pushes.start(LIMIT).wait_for("Took over")
    cluster("scontrol", "release", job_id)
    assert (call.finish().out, call.job_id) == ("1:00\n", job_id)


def test_report_has_the_limit_that_slurm_granted_for_jobs_and_allocations(step):
    """With no `time`, that is the partition's."""
    for _ in range(3):
        step.run("true", name="single")
        held = Held(step, name="held")
        held.run("true")
        held.release()
    totals = json.loads(step.cli("report", "--format=json", "--by=account").out)
    limits = {row["job"]: row["asked"] for row in totals["oversized"] if row["resource"] == "time"}
    assert limits == {"single": 7200, "held": 7200}
    assert sum(group["attempts"] for group in totals["groups"]) == 9


def test_two_steps_of_a_job_have_their_own_fits_and_one_with_no_time_gets_a_notice(step):
    def limit(step_id):
        env = github(GITHUB_JOB="test", GITHUB_ACTION=step_id)
        return step.run(LIMIT, fit_time="true", time="1h", env=env).out.strip()

    assert (
        list(map(limit, ["__org_slurm-action", "__org_slurm-action_2"] * 2)) == ["1:00:00"] * 2 + ["1:00"] * 2
    )
    assert "fit-time has no effect without time" in step.run("true", fit_time="true").err
