"""scripts/release, and the job that stops a workflow which it has not released."""

import re
import subprocess

import pytest
import yaml

from tests.support.release import Clone
from tests.support.step import ROOT

WORKFLOWS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(".github/workflows/slurm-*.yml"))
OWNER = "test-owner"


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "clone")


def actions_used(clone, ref):
    return set(clone.git("grep", "-hoE", "[^ ]+/slurm-action@[^ ]+", ref, "--", *WORKFLOWS).split())


def test_a_release_uses_its_own_action(clone):
    assert clone.release(OWNER, "1.2.3").stderr == ""
    action = clone.git("rev-parse", "main")
    assert actions_used(clone, "v1.2.3") == {f"{OWNER}/slurm-action@{action}"}
    assert clone.git("rev-parse", "v1.2.3^") == action
    assert clone.git("diff", "--name-only", action, "v1.2.3").split() == WORKFLOWS
    assert clone.git("rev-parse", "v1") == clone.git("rev-parse", "v1.2.3^{}")
    assert '__version__ = "1.2.3"' in (clone.root / "src/slurm_action/__init__.py").read_text()
    assert clone.git("status", "--porcelain") == ""
    for file in WORKFLOWS:
        (job,) = yaml.safe_load(clone.git("show", f"v1.2.3:{file}"))["jobs"].values()
        assert "needs" not in job


def test_the_owner_is_set_everywhere(clone):
    (old,) = {used.split("@")[0] for used in actions_used(clone, "main")}
    clone.release(OWNER, "1.2.3")
    everything = clone.git("grep", "-hI", "", "v1.2.3")
    assert [line for line in everything.splitlines() if old in line or "`org`" in line] == []
    assert clone.git("diff", "--summary", "main^", "v1.2.3") == ""  # Scripts are still executable.


def test_later_releases_move_only_their_own_major_tag(clone):
    clone.release("scripts", "1.9.0")
    first = clone.git("rev-parse", "v1.9.0")
    assert clone.release(OWNER, "v1.10.0").stderr == ""
    assert clone.release(OWNER, "2.0.0").stderr == ""
    assert clone.git("rev-parse", "v1.9.0") == first
    assert actions_used(clone, "v1") == {f"{OWNER}/slurm-action@{clone.git('rev-parse', 'v1.10.0^')}"}
    assert actions_used(clone, "main") == {f"{OWNER}/slurm-action@v2"}
    assert "/scripts/slurm-action" in (clone.root / "action.yml").read_text()


def test_it_pushes_nothing_and_the_command_that_it_prints_does(clone, tmp_path):
    clone.git("init", "-q", "--bare", tmp_path / "origin")
    clone.git("remote", "add", "origin", tmp_path / "origin")
    for version in ("1.0.0", "1.0.1"):
        before = clone.git("ls-remote", "origin")
        command = clone.release(OWNER, version).stdout.splitlines()[-1]
        assert clone.git("ls-remote", "origin") == before
        clone.git(*command.split()[1:])
        assert clone.git("ls-remote", "origin", "v1").split()[0] == clone.git("rev-parse", f"v{version}^{{}}")


@pytest.mark.parametrize(
    "before, arguments, said",
    [
        ("", [OWNER], "required: version"),
        ("", ["Org", "1.0.0"], "only a placeholder"),
        ("", ["my-lab/repository", "1.0.0"], "Give the name alone"),
        ("", [OWNER, "1.02.3"], "Give three numbers"),
        ("git tag v1.0.0", [OWNER, "1.0.0"], "v1.0.0 exists already"),
        ("git tag v1.10.0", [OWNER, "1.9.0"], "v1.10.0 exists already"),
        ("echo >>README.md", [OWNER, "1.0.0"], "uncommitted changes"),
        ("git checkout -q --detach", [OWNER, "1.0.0"], "No branch is checked out"),
        ("git config user.name ''", [OWNER, "1.0.0"], "Set user.name"),
        ("sed -i /inputs.qos/d action.yml; git commit -qam t", [OWNER, "1.0.0"], "Out of date: action.yml"),
        (
            f"sed -i 's,[^ ]*/slurm-action@,other/slurm-action@,' {WORKFLOWS[0]}; git commit -qam t",
            [OWNER, "1.0.0"],
            "must all use one OWNER",
        ),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(clone, before, arguments, said):
    subprocess.run(before, shell=True, cwd=clone.root, check=True)
    state = clone.git("show-ref", "--head"), clone.git("diff", "HEAD")
    done = clone.release(*arguments)
    assert done.returncode != 0
    assert said in done.stderr
    assert (clone.git("show-ref", "--head"), clone.git("diff", "HEAD")) == state


@pytest.mark.parametrize("file", WORKFLOWS)
def test_an_unreleased_workflow_starts_no_job_that_has_the_action_or_the_key(file):
    jobs = yaml.safe_load((ROOT / file).read_text())["jobs"]
    check = jobs.pop("released")
    assert not re.search(r"secrets|'uses'|continue-on-error", str(check))
    (step,) = check["steps"]
    assert step["if"] == "${{ !env.ACT }}"
    done = subprocess.run(["bash", "-ec", step["run"]], capture_output=True, text=True)
    assert done.returncode == 1
    assert "scripts/release" in done.stdout
    for job in jobs.values():
        assert job["needs"] == "released"
        assert "if" not in job
