"""What a release stored opens whole. The folders in tests/stored are real runs', less their scripts."""

import json
import shutil

import pytest

from slurm_action.cluster_state import history, outages, quarantine
from slurm_action.cluster_state.store import Store
from slurm_action.util.clock import Clock
from tests.support.step import ROOT

STORED = ROOT / "tests/stored/v1"


def test_a_state_folder_of_format_1(tmp_path):
    class Then(Clock):
        def time(self):
            return max(json.loads(path.read_text())["at"] for path in STORED.glob("state/*/*/*/*.json"))

    store = Store(
        shutil.copytree(STORED / "state", tmp_path / "state"), lambda _: "sandbox", Then(), pytest.fail
    )
    assert [(each.witness, each.commit) for each in outages.current(store, 60)] == [("org/code@main", "abc")]
    assert [entry.node for entry in quarantine.entries(store)] == ["n1"]
    assert [(entry.verdict, entry.nodes) for entry in history.since(store, 0)] == [
        ("node-fault", ["n1"]),
        ("outage", ["n2"]),
    ]


@pytest.mark.parametrize("stage", ["finished", "judged", "running"])
def test_a_job_folder_of_format_1(local, stage):
    folder = shutil.copytree(STORED / "job", local.folder / "job")
    (folder / "plan.json").write_text(
        (folder / "plan.json").read_text().replace("/scratch/ci", str(local.folder))
    )
    stored = json.loads((folder / "result.json").read_text())
    if stage != "finished":
        (folder / "result.json").unlink()
    if stage == "running":
        progress = json.loads((folder / "progress.json").read_text())
        progress["attempts"][-1]["judgement"] = None
        (folder / "progress.json").write_text(json.dumps(progress))
        local.shim(
            "squeue", "echo 'Invalid job id specified' >&2; exit 1"
        )  # Slurm has long forgotten the job
    call = local.cli("attach", folder, "--resume")
    assert (call.verdict, call.verdicts, call.outputs["job-outputs"]) == (
        ("outage", 78),
        ["node-fault", "outage"],
        '{"a": "1"}',
    )
    assert stage == "running" or call.result == stored


def restored(local, name):
    """A folder of 0aa9388, as if it had been made here. Slurm has long forgotten its jobs."""
    folder = shutil.copytree(ROOT / "tests/stored/0aa9388" / name, local.folder / name)
    for plan in folder.rglob("plan.json"):
        plan.write_text(plan.read_text().replace("/scratch/ci", str(local.folder)))
    local.shim("squeue", "echo 'Invalid job id specified' >&2; exit 1")
    local.shim("scancel", "exit 0")
    return folder, json.loads((folder / "result.json").read_text())


def reopen(folder):
    """Takes a task back to the moment before its last attempt's verdict."""
    progress = json.loads((folder / "progress.json").read_text())
    progress["attempts"][-1].update(judgement=None, collected=False)
    (folder / "progress.json").write_text(json.dumps(progress))


@pytest.mark.parametrize("stage", ["finished", "judged", "running"])
def test_a_job_folder_with_shards(local, stage):
    folder, stored = restored(local, "shards")
    if stage != "finished":
        (folder / "result.json").unlink()
    if stage == "running":
        reopen(folder / "shard-2")
    call = local.cli("attach", folder, "--resume")
    assert (call.verdict, call.verdicts) == (("failure", 3), ["success", "node-fault", "success", "failure"])
    assert call.result["shards"] == stored["shards"]
    assert stage == "running" or call.result == stored
    assert json.loads(call.outputs["job-outputs"]) == {"s1": "1", "s2": "1", "s3": "1"}
    assert stage == "running" or "3 passed" in call.summary  # the workspace is not among the samples


@pytest.mark.parametrize("stage", ["released", "held"])
def test_an_allocations_folder(local, stage):
    folder, stored = restored(local, "allocation")
    (folder / "summed-up").unlink()
    if stage == "held":
        for name in ("result.json", "cancel"):
            (folder / name).unlink()
        reopen(folder)
        assert "held for steps" in local.cli("attach", folder).err
    call = local.cli("release", folder)
    assert (call.code, "2 steps ran in job 5 on n2; job 6 on n3" in call.err) == (0, True)
    assert "step 2, make: The job exited with code 3. (the nodes were replaced for step 1)" in call.summary
    assert json.loads((folder / "result.json").read_text())["reason"] == stored["reason"]
    step = local.cli("attach", folder / "steps/1", "--resume")
    assert (step.verdict, step.verdicts) == (("success", 0), ["node-fault", "success"])


def keys(content):
    if isinstance(content, list):
        return {key for each in content for key in keys(each)}
    nested = content.items() if isinstance(content, dict) else ()
    return {key for name, each in nested for key in (name, *(keys(each) if name not in FREE_FORM else ()))}


FREE_FORM = ("written", "emulated", "usage", "reports_before")


@pytest.mark.parametrize(
    "name, added, dropped",
    [
        (
            "plan.json",
            "workflow names path since_allocate path_end has_default_shell suffix shares "
            "origin repository job step place_key fit key seconds reason profile rivals lane "
            "for_pyxis withheld",
            "",
        ),
        (
            "progress.json",
            "stage budgets_start budgets_of array indices array_index restarts requeued account profile rivals "
            "waited_before left_in_queue is_patient has_whole_time fitted_seconds fit_reason outgrew_its_fit "
            "lost_its_place",
            "in_doubt unshared collected",
        ),
    ],
)
def test_the_keys_stand_still_although_they_are_the_names_of_fields(local, name, added, dropped):
    """A field that is renamed would silently get its default from every stored file."""
    stored = keys(json.loads((ROOT / "tests/stored/0aa9388/allocation" / name).read_text()))
    written = keys(json.loads((local.run("true").job_dir / name).read_text()))
    assert written == stored.union(added.split()).difference(dropped.split())


def test_a_damaged_result_is_named_and_never_green(local):
    job_dir = local.run("true").job_dir
    (job_dir / "result.json").write_text('{"version": 1, "verdict": "success"}')
    call = local.cli("attach", job_dir)
    assert call.code == 64
    assert "result.json is damaged" in call.err
