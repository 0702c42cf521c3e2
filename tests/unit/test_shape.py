"""What docs/architecture.md says of the source, and import-linter cannot see."""

import re
from dataclasses import fields

import pytest

from slurm_action.engine import state
from slurm_action.model.task import Attempt
from tests.support.step import ROOT

PACKAGE = ROOT / "src/slurm_action"


def files_with(pattern, suffix):
    def code(path):
        return re.sub(r'(?s)""".*?"""|(?<!\S)#[^\n]*', "", path.read_text())

    return {
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob(f"*{suffix}")
        if re.search(pattern, code(path))
    }


@pytest.mark.parametrize(
    "pattern, allowed",
    [
        (r"\.role\b", {"cli/wiring.py", "github/reporter.py", "github/allocation.py", "jobdir/steps.py"}),
        (r"\.scheduler (is|==|!=|in) ", {"cli/wiring.py", "config/planning.py"}),
        (r"(if|not|and|or) \S*\.ssh_host", {"cli/wiring.py"}),
        (
            r"isinstance\(.*(Slurm|Cluster|ThisMachine|OwnJob|Allocation|Step|OverSsh|Here)\)",
            {"cli/subcommands/doctor.py"},
        ),
        (r"save\((PROGRESS|\"progress)|write_task\(self", {"engine/state.py"}),
    ],
    ids=["which placement", "which site", "which runner", "which class", "who writes progress.json"],
)
def test_only_these_modules_ask(pattern, allowed):
    assert files_with(pattern, ".py") == allowed


def test_only_the_sites_scripts_name_slurms_commands_and_variables():
    pattern = r"\bSLURM(?!_ACTION)|\b(srun|sbatch|scontrol|squeue|scancel|sa_slurm)\b"
    assert files_with(pattern, ".sh") == {
        "node/slurm.sh",
        "node/array.sh",
        "node/place.sh",
        "node/scontrol.sh",
        "node/local.sh",
    }


def test_an_event_has_only_fields_of_an_attempt():
    events = [
        each
        for each in vars(state).values()
        if hasattr(each, "_fields") and each.__module__ == state.__name__
    ]
    assert len(events) > 10
    assert {name for event in events for name in event._fields} <= {each.name for each in fields(Attempt)}
