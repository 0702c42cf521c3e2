"""The reusable workflows' inputs, which scripts/sync-options writes from the table of options."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.step import ROOT

FIRST_RELEASE = "2718aeb"
WORKFLOWS = ["slurm-job", "slurm-build-test", "slurm-health"]


def text_of(name, root=ROOT):
    return (root / f".github/workflows/{name}.yml").read_text()


def interface(text):
    return yaml.safe_load(text)[True]["workflow_call"]  # YAML reads the key `on` as true.


def passed_to_action(text):
    """The `with:` of each step that uses the action, by the step's id or name."""
    return {
        step.get("id") or step["name"]: step["with"]
        for job in yaml.safe_load(text)["jobs"].values()
        for step in job["steps"]
        if "/slurm-action@" in step.get("uses", "")
    }


def first_released(name):
    shown = subprocess.run(
        ["git", "show", f"{FIRST_RELEASE}:.github/workflows/{name}.yml"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if shown.returncode:
        pytest.skip(f"This copy's history lacks {FIRST_RELEASE}.")
    return shown.stdout


@pytest.mark.parametrize("kind", ["inputs", "secrets", "outputs"])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_what_was_released_keeps_its_type_and_default(name, kind):
    def contracts(text):
        return {key: {**each, "description": ""} for key, each in interface(text)[kind].items()}

    then, now = contracts(first_released(name)), contracts(text_of(name))
    assert {key: now.get(key) for key in then} == then
    assert [key for key in now if key not in then and now[key].get("required")] == []


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_released_input_reaches_the_same_option_of_the_same_step(name):
    released, now = first_released(name), passed_to_action(text_of(name))
    added = interface(text_of(name))["inputs"].keys() - interface(released)["inputs"].keys()

    def without_added_inputs(value):
        return re.sub(r"inputs\.([\w-]+) \|\| ", lambda found: "" if found[1] in added else found[0], value)

    for step, passed in passed_to_action(released).items():
        assert {option: without_added_inputs(now[step][option]) for option in passed} == passed


@pytest.mark.parametrize("name", WORKFLOWS)
def test_every_input_is_declared_once_and_used(name):
    text = text_of(name)
    declared = re.findall(r"(?m)^      ([\w-]+):$", text[: text.index("    secrets:")])
    assert sorted(declared) == sorted(set(re.findall(r"\binputs\.([\w-]+)", text)))


@pytest.fixture
def copy(tmp_path):
    for folder in ("src", "scripts", ".github", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "action.yml", tmp_path)
    return tmp_path


def sync(root, *arguments):
    return subprocess.run(
        [sys.executable, root / "scripts/sync-options", *arguments], capture_output=True, text=True
    )


def test_a_new_option_is_offered_unless_it_is_an_exception(copy):
    with (copy / "src/slurm_action/model/options.py").open("a") as table:
        table.write("SPECS.update(dict.fromkeys(['novel', 'allocation', 'shards'], Spec(v.line, 'New.')))\n")
        table.write("SPECS['licenses'] = Spec(v.line, 'New.', slurm=True)\n")
    assert "slurm-job.yml" in sync(copy, "--check").stderr
    assert sync(copy).returncode == 0
    assert sync(copy, "--check").returncode == 0

    job = passed_to_action(text_of("slurm-job", copy))["slurm"]
    assert job["novel"] == "${{ inputs.novel }}"
    assert "novel" in interface(text_of("slurm-job", copy))["inputs"]
    assert "allocation" not in job

    steps = passed_to_action(text_of("slurm-build-test", copy))
    assert steps["build"]["novel"] == steps["test"]["novel"] == "${{ inputs.novel }}"
    assert steps["build"]["licenses"] == "${{ inputs.build-licenses }}"
    assert steps["test"]["shards"] == "${{ inputs.test-shards }}"
    assert "shards" not in steps["build"]
    assert "novel" not in text_of("slurm-health", copy)


@pytest.mark.parametrize(
    "old, new, said",
    [
        (
            "cluster: ${{ inputs.cluster }}",
            "cluster: mine",
            "Out of date: .github/workflows/slurm-health.yml",
        ),
        ("# generated: with-doctor", "# by hand", "missing or unknown marker: with-doctor"),
    ],
)
def test_check_finds_an_edit_and_leaves_it(copy, old, new, said):
    edited = text_of("slurm-health").replace(old, new, 1)
    (copy / ".github/workflows/slurm-health.yml").write_text(edited)
    assert said in sync(copy, "--check").stderr
    assert text_of("slurm-health", copy) == edited
