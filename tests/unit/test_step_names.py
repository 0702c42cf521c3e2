"""A step keeps its name, whatever else the workflow's files hold."""

import time

import pytest

from slurm_action.github.step_names import StepNames


def name_of_make(workspace, uses="./none", other_workflow=""):
    folder = workspace / ".github/workflows"
    folder.mkdir(parents=True)
    (folder / "ci.yml").write_text(
        f'jobs: {{test: {{steps: [{{uses: "{uses}"}}, {{run: make, name: Build}}]}}}}'
    )
    (folder / "other.yml").write_text(other_workflow)
    names = StepNames({"GITHUB_WORKSPACE": str(workspace), "GITHUB_JOB": "test"}, may_install=False)
    return names.names_of([("make", "make")])[0]


@pytest.mark.parametrize(
    "uses", [r"./a\0", r"team/action/a\0@v1", "./" + "a" * 300], ids=["NUL", "remote", "long"]
)
def test_an_action_that_can_have_no_folder_is_passed_over(tmp_path, uses):
    assert name_of_make(tmp_path, uses) == "Build"


def test_a_file_that_is_nested_too_deeply_is_passed_over(tmp_path):
    assert name_of_make(tmp_path, other_workflow="a: " + "[" * 900 + "]" * 900) == "Build"


def test_expressions_that_are_never_closed_take_no_time(tmp_path):
    start = time.process_time()
    assert (
        name_of_make(tmp_path, other_workflow="jobs: {test: {steps: [run: 'a %s']}}" % ("${{ " * 30_000))
        == "Build"
    )
    assert time.process_time() - start < 2
