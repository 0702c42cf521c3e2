"""The main path, for a user who is not root."""

import signal

from tests.support.marks import with_accounting_as_a_long_case
from tests.support.user import USER


@with_accounting_as_a_long_case
def test_a_job_runs_as_the_user_on_every_node(user_step):
    call = user_step.run("srun id -un", nodes=2, preflight="true")
    assert call.verdict == ("success", 0)
    assert call.out.splitlines() == [USER, USER]


def test_a_failure_keeps_its_code_outputs_and_reports(user_step):
    text = """echo answer=42 >>"$GITHUB_OUTPUT"; echo built >build.log; echo '<testcase name="t"/>' >r.xml; exit 3"""
    call = user_step.run(text, logs="*.log", junit="*.xml")
    assert call.verdict == ("failure", 3)
    assert call.outputs["job-outputs"] == '{"answer": "42"}'
    assert "attempt-1/logs/build.log" in call.kept()
    assert "1 passed" in call.summary


def test_cancelling_the_step_ends_the_job(user_step, cluster):
    call = user_step.begin("echo working; sleep 300").wait_for("working")
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    cluster.await_empty()


def test_a_bad_node_is_retried_elsewhere_and_quarantined(user_step):
    call = user_step.run("true", preflight='[ "$SLURMD_NODENAME" != n1 ]', exclude="n[3-4]")
    assert call.verdicts == ["node-fault", "success"]
    assert user_step.quarantined() == ["n1"]


def test_export_none_for_an_account_with_no_login_shell_runs_or_names_the_cause(user_step, cluster):
    """With --export=NONE, Slurm logs in to get the environment. From 26.05 a failure of that stops the job."""
    call = user_step.run("true", sbatch_args="--export=NONE", retries=0)
    if call.verdict != ("success", 0):
        assert "--export" in call.reason
        assert "shell" in call.reason
