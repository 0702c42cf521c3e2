"""An ordinary workflow does the same after `enter` as on the runner. tests/support/parity.py runs it both ways."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from tests.support.act import Repository
from tests.support.marks import long_case
from tests.support.parity import CORPUS, LOGIN_NODE, RUNNER, SSH, Workflow, has_text, is_kept

WORKFLOWS = {path.stem: Workflow(path.stem) for path in sorted(CORPUS.glob("*.yml"))}
# Those about files and paths go over SSH, where the two sides share no folder.
IN_CI = {
    "bash-and-sh": LOGIN_NODE,
    "custom-shells": LOGIN_NODE,
    "exit-codes": LOGIN_NODE,
    "matrix-and-needs": LOGIN_NODE,
    "server-and-downloads": LOGIN_NODE,
    "timeout": LOGIN_NODE,
    "variables": LOGIN_NODE,
    "build-and-venv": SSH,
    "composite-actions": SSH,
    "files-on-both-sides": SSH,
    "paths": SSH,
}
CASES = [
    (name, way) if IN_CI.get(name) == way else long_case(name, way)
    for name in WORKFLOWS
    for way in (LOGIN_NODE, SSH)
]


def test_ci_covers_every_pattern_of_many_ordinary_workflows():
    assert len(WORKFLOWS) >= 30
    covered = {pattern for name in IN_CI for pattern in WORKFLOWS[name].patterns}
    for name, workflow in WORKFLOWS.items():
        assert workflow.patterns, name
        assert workflow.patterns <= covered, name
        assert workflow.shows, name
        assert "slurm-action" not in workflow.text, name


@pytest.mark.parametrize("name, way", CASES)
def test_a_workflow_does_the_same_with_the_two_steps_added(tmp_path, shipped, name, way):
    workflow = WORKFLOWS[name]
    with ThreadPoolExecutor() as pool:  # at once, since one workflow waits for a minute
        started = pool.submit(workflow.run, Repository(tmp_path / "unmoved", shipped), RUNNER)
        moved = workflow.run(Repository(tmp_path / "moved", shipped), way)
    unmoved = started.result()
    check_against_its_comments(workflow, unmoved)

    for job in unmoved.jobs:
        for added in ("enter", "release"):
            assert [each["stepResult"] for each in moved.added[(*job, added)] if "stepResult" in each] == [
                "success"
            ]
    assert "got past" not in str(moved.added)
    assert moved.steps.keys() == unmoved.steps.keys()
    steps = workflow.steps()
    for key, before in unmoved.steps.items():
        expected, found = asdict(before), asdict(moved.steps[key])
        if before.places and not is_kept(steps[key[0], key[2]]):
            expected["places"] = ["a node"]
        if before.outcome == "failure" and found["summary"].startswith("### ❌"):
            found["summary"] = found["summary"][len(found["summary"]) - len(before.summary) :]
        assert found == expected, key
    assert (moved.code, moved.jobs) == (unmoved.code, unmoved.jobs)


def check_against_its_comments(workflow, run):
    """Two runs that broke in the same way must not pass for two that agree."""
    steps = workflow.steps()
    assert {job for job, _ in run.jobs} == {job for job, _ in steps}
    for job in run.jobs:
        listing = run.steps[(*job, "listing")]
        assert listing.outcome == "success"
        assert "folder .github" in listing.lines
    ran = [
        (key[0], key[2], record) for key, record in run.steps.items() if len(key) == 3 and key[2] != "listing"
    ]
    assert {name for _, name in steps.keys() - {(job, name) for job, name, _ in ran}} == workflow.skips
    assert {name for _, name, record in ran if record.outcome != "success"} == workflow.fails
    for job, name, record in ran:
        assert record.places == [RUNNER] * has_text(steps[job, name]), name
    printed = [line for record in run.steps.values() for line in record.lines]
    assert [line for line in workflow.shows if line not in printed] == []
