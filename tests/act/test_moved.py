"""An ordinary workflow does the same after `enter` as on the runner. tests/support/parity.py runs it both ways."""

from concurrent.futures import ThreadPoolExecutor
from difflib import unified_diff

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

    steps = workflow.steps()
    for key, before in unmoved.steps.items():
        if before.places and not is_kept(steps[key[0], key[2]]):
            before.places = ["a node"]
        after = moved.steps.get(key)
        if after and after.outcome == "failure" and after.summary.startswith(("### ❌", "### ⏹️")):
            after.summary = after.summary[len(after.summary) - len(before.summary) :]  # ours comes first
    difference = "\n".join(
        unified_diff(as_lines(unmoved), as_lines(moved), "expected", "moved", n=1, lineterm="")
    )
    assert not difference, difference
    for job in moved.jobs:
        assert moved.added[(*job, "enter")].outcome == moved.added[(*job, "release")].outcome == "success"
    assert [line for line in moved.said if "got past" in line] == []


def as_lines(run):
    """One fact on each line, so that a difference is easy to read."""
    lines = [f"act exited with {run.code}", *(f"{job}: {result}" for job, result in sorted(run.jobs.items()))]
    for key in sorted(run.steps, key=lambda key: key[:2]):  # jobs run in any order, and their steps in one
        for name, value in vars(run.steps[key]).items():
            values = sorted(value.items()) if isinstance(value, dict) else value
            lines += [
                f"{'/'.join(key)} {name}: {each!r}"
                for each in ([value] if isinstance(value, str) else values)
            ]
    return lines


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
