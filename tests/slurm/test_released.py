"""`v1` moves under running jobs. Here each release's own code starts a run, and today's code carries it on."""

import json

import pytest

from tests.support.allocation import Held
from tests.support.marks import long_case
from tests.support.released import RELEASES, WAITS, launcher_of, left_running
from tests.support.step import github


@pytest.fixture(params=[*map(long_case, RELEASES[:-1]), RELEASES[-1]], scope="session")
def released(request, tmp_path_factory):
    return launcher_of(request.param, tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_a_job_that_it_left_running_is_followed_to_its_end(step, released, resume):
    old = left_running(step, released, f"{WAITS}; exit 3")
    new = step.start("attach", old.job_dir, *resume)
    step.write("go", "")
    assert new.finish().verdict == ("failure", 3)
    assert new.out.splitlines() == (["after"] if resume else ["before", "after"])
    assert step.lines("runs") == ["ran"]


def test_a_resumed_run_is_retried_with_todays_wrapper(step, released):
    old = left_running(step, released, f'{WAITS}; [ "$SLURM_ACTION_ATTEMPT" = 2 ] || exit 77')
    step.write("go", "")
    new = step.cli("attach", old.job_dir, "--resume")
    assert new.verdicts == ["node-fault", "success"]
    assert new.outputs["a"] == "1"


def test_a_job_that_it_left_running_is_cancelled(step, cluster, released):
    old = left_running(step, released, WAITS)
    assert step.cli("cancel", old.job_dir).code == 0
    cluster.await_empty()
    assert old.result["verdict"] == "cancelled"


def test_a_run_that_it_still_drives_is_watched_and_cancelled(step, cluster, released):
    old = step.begin(WAITS, program=released).wait_for("before")
    watcher = step.start("attach", old.job_dir).wait_for("before")
    step.cli("cancel", old.job_dir)
    assert old.finish().verdict == ("cancelled", 130)
    assert watcher.finish().verdict == ("cancelled", 130)
    cluster.await_empty()


@pytest.mark.parametrize("released", RELEASES[1:], indirect=True)
def test_an_allocation_that_it_left_takes_a_step_and_is_released(step, cluster, released):
    held = Held(step, program=released)
    assert held.run("echo ::add-mask::hunter2", program=released).code == 0
    call = held.run('echo "$A hunter2"', env={"A": "new"})
    assert (call.verdict, call.out, call.job_id) == (("success", 0), "new hunter2\n", held.job_id)
    assert (call.job_dir / "evidence/attempt-1/slurm.log").read_text() == "new ***\n"
    assert "2 steps ran" in held.release().text
    cluster.await_empty()


def test_its_finished_folder_and_its_state_open_whole(step, released):
    step.write("r.xml", "")
    report = "echo '<testsuite><testcase name=\"a\"/></testsuite>' >r.xml"
    text = f'[ "$SLURM_ACTION_ATTEMPT" = 2 ] || exit 77; {report}'
    old = step.run(text, program=released, junit="r.xml")
    step.cli("outage", "trip", reason="a test", program=released, env=github())
    stored = old.result
    new = step.cli("attach", old.job_dir, "--resume")
    assert new.verdict == ("success", 0)
    assert new.result == stored
    assert "1 passed" in new.summary
    for words in (("nodes", "list", "--json"), ("outage", "status", "--json"), ("report", "--format=json")):
        before, now = (json.loads(step.cli(*words, program=each).out) for each in (released, None))
        assert before
        assert before == (now if isinstance(now, list) else {key: now[key] for key in before})


def test_every_flag_that_it_offered_is_still_there(step, released):
    before, now = ({*step.cli("--help", program=each).out.split()} for each in (released, None))
    assert {word for word in before - now if word.startswith("--")} == set()


@pytest.mark.parametrize("released", RELEASES[1:], indirect=True)
def test_shards_that_it_left_as_single_jobs_are_followed_and_the_rest_join_them(step, released):
    text = f'{WAITS}; echo "$SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_COUNT" >>seen'
    old = left_running(step, released, text, sbatch_args="--array=1-4%2")
    new = step.start("attach", old.job_dir, "--resume")
    step.write("go", "")
    assert new.finish().verdicts == ["success"] * 4
    assert (len(step.lines("runs")), len(set(step.lines("seen")))) == (4, 1)
