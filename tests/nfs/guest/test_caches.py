"""A host remembers that a name was missing, and a name that it knows follows a file that is renamed."""

from pathlib import Path

import pytest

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


@pytest.mark.long
def test_a_requeued_shard_finds_its_next_attempt_on_the_node_that_has_cached_the_last(step):
    step.write("tests.txt", "a\nb\n")
    text = """cat "$SLURM_ACTION_SHARD_FILE"; mkdir -p out; echo '<testcase name="t"/>' >out/r-$SLURM_ACTION_SHARD.xml
        [ $SLURM_ACTION_SHARD/$SLURM_ACTION_ATTEMPT != 1/1 ] || { scontrol requeue ${SLURM_ARRAY_JOB_ID}_1; sleep 60; }"""
    call = step.run(text, shards=2, split="tests.txt", junit="**/r-{shard}.xml", sbatch_args="-w n1")
    assert (call.verdicts, call.err.count("Submitted")) == (["preempted", "success", "success"], 1)
    assert sorted(line for line in call.out.splitlines() if len(line) == 5) == ["[1] a", "[1] a", "[2] b"]
    assert "2 passed" in call.summary
