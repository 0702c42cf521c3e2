"""A host remembers that a name was missing, and a name that it knows follows a file that is renamed."""

from pathlib import Path

ONE_NODE = "--nodelist=n1"


def test_reports_and_logs_in_a_folder_that_the_job_makes_are_found(step):
    text = """mkdir build; echo '<testcase name="t"/>' >build/report.xml; echo built >build/build.log"""
    call = step.run(text, junit="build/*.xml", logs="build/*.log")
    assert call.verdict == ("success", 0)
    assert "1 passed" in call.summary
    assert "attempt-1/logs/build/build.log" in call.kept()


def test_two_runs_with_one_job_dir_on_one_node_each_have_their_log(step, shared):
    for word in ("first", "second"):
        text = f'echo {word}; echo word={word} >>"$GITHUB_OUTPUT"'
        call = step.run(text, job_dir=shared / "job", sbatch_args=ONE_NODE, retries=0)
        assert call.verdict == ("success", 0)
        assert call.out == f"{word}\n"
        assert call.outputs["job-outputs"] == f'{{"word": "{word}"}}'


def test_a_retry_on_the_same_node_has_its_own_report(step):
    step.write(".github/slurm.yml", "rules: {flaky: {kind: transient, contains: [flaky]}}")
    text = """
        if [ "$SLURM_ACTION_ATTEMPT" = 1 ]; then
          echo '<testcase name="first"><failure message="no"/></testcase>' >report.xml; echo flaky; exit 1
        fi
        echo '<testcase name="second"/>' >report.xml"""
    call = step.run(text, junit="report.xml", sbatch_args=ONE_NODE)
    assert call.verdicts == ["infrastructure", "success"]
    assert "1 passed" in call.summary
    reports = [path.read_text() for path in Path(call.outputs["junit-dir"]).rglob("*.xml")]
    assert reports == ['<testcase name="second"/>\n']
