"""What a release stored opens whole. tests/stored/v1 is a real run's, less its scripts and evidence."""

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


def test_a_damaged_result_is_named_and_never_green(local):
    job_dir = local.run("true").job_dir
    (job_dir / "result.json").write_text('{"version": 1, "verdict": "success"}')
    call = local.cli("attach", job_dir)
    assert call.code == 64
    assert "result.json is damaged" in call.err
