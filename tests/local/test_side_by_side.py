"""Steps of one allocation that run at the same time, as GitHub's background and parallel steps do."""

import os
import signal

from tests.support.allocation import table_in, waiting_for
from tests.support.step import is_alive, until

UNTIL_GO = "echo begun; until [ -e go ]; do sleep 0.05; done"


def test_two_steps_that_wait_for_each_other_have_their_own_logs_verdicts_and_outputs(hold):
    held = hold()
    first = held.begin(f"{waiting_for('a', 'b')}; echo who=a >>$GITHUB_OUTPUT")
    second = held.begin(f"{waiting_for('b', 'a')}; echo who=b >>$GITHUB_OUTPUT; exit 3")
    seen = [(call.finish().verdict, call.out, call.outputs["who"]) for call in (first, second)]
    assert seen == [(("success", 0), "a has met b\n", "a"), (("failure", 3), "b has met a\n", "b")]
    assert (first.evidence / "attempt-1/slurm.log").read_text() == "a has met b\n"
    assert first.job_id == second.job_id == held.job_id


def test_steps_that_begin_at_one_moment_each_run_once(hold, local):
    held = hold()
    text = 'echo {} >>ran; until [ "$(wc -l <ran)" -ge 5 ]; do sleep 0.1; done'
    calls = [held.begin(text.format(number)) for number in range(5)]
    assert [call.finish().verdicts for call in calls] == [["success"]] * 5
    assert sorted(local.lines("ran")) == list("01234")


def test_ending_one_step_ends_no_other_and_the_allocation_is_not_idle_meanwhile(hold, local):
    held = hold(idle_timeout="3s", silence_timeout="10m")
    lasting = held.begin(UNTIL_GO).wait_for("begun")
    cancelled = held.begin("echo $$ >pid; echo begun; sleep 300").wait_for("begun")
    cancelled.process.send_signal(signal.SIGINT)
    assert cancelled.finish().verdict == ("cancelled", 130)
    held.begin("echo $$ >>pid; echo begun; sleep 300").wait_for("begun").kill_for_good()
    hung = held.run(
        'for pid in $(cat pid); do ! kill -0 "$pid" || exit; done; sleep 300', silence_timeout="4s"
    )
    assert hung.verdict == ("timeout", 124)
    local.write("go", "")
    assert (lasting.finish().verdicts, lasting.job_id) == (["success"], held.job_id)


def test_a_step_whose_python_is_killed_as_another_begins_runs_once(hold, local):
    held = hold()
    first = held.begin(f"echo ran >>runs; {UNTIL_GO}").wait_for("begun")
    first.process.send_signal(signal.SIGSTOP)  # so the launcher is late with the next Python
    os.kill(first.python(), signal.SIGKILL)
    second = held.run("true")
    local.write("go", "")
    first.process.send_signal(signal.SIGCONT)
    assert [first.finish().verdicts, second.verdicts] == [["success"]] * 2
    assert local.lines("runs") == ["ran"]


def test_a_cancelled_step_that_is_slow_to_end_is_gone_before_the_next_begins(hold, local):
    held = hold()
    slow = held.begin("trap 'sleep 4; exit' TERM; echo $$ >pid; echo begun; sleep 300 & wait").wait_for(
        "begun"
    )
    slow.process.send_signal(signal.SIGINT)
    assert slow.finish().verdict == ("cancelled", 130)
    assert is_alive(local.lines("pid")[0])
    assert held.run('! kill -0 "$(cat pid)"').verdict == ("success", 0)


def test_a_background_step_keeps_neither_the_report_nor_the_secret_of_a_step_beside_it(hold, local):
    held = hold(junit="*.xml")
    server = held.begin(f"{UNTIL_GO}; cat said").wait_for("begun")
    report = "echo '<testsuite><testcase name=\"a\"/></testsuite>' >r.xml"
    tests = held.run(f'{report}; echo "$API_TOKEN" >said', env={"API_TOKEN": "hush-hush-now"})
    local.write("go", "")
    assert ("1 passed" in tests.summary, "1 passed" in server.finish().summary) == (True, False)
    assert (server.evidence / "attempt-1/slurm.log").read_text() == "begun\n***\n"


def test_release_after_enter_waits_for_background_steps_as_the_job_would(job, local):
    job.enter()
    server = job.begin("echo begun; sleep 300").wait_for("begun")
    server.process.send_signal(signal.SIGINT)
    server.finish()
    first = job.begin(UNTIL_GO)
    until(first.pythons, "the step's shell to be called")
    release = job.begin_action("release").wait_for("Waiting for a background step")
    local.write("go", "")
    assert [first.finish().code, job.run("true").code] == [0, 0]  # as two steps of one composite action
    summary = job.finish(release).summary
    assert [row["verdict"] for row in table_in(summary)] == ["cancelled", "success", "success"]
    assert summary.startswith("### ⏹️ ci: step 1, echo, sleep, was cancelled, and none failed")
