"""What a job used against what it asked for, in a summary and in `report`."""

import pytest

from slurm_action.cli.subcommands import report
from slurm_action.cluster_state.history import Entry, Job
from slurm_action.cluster_state.totals import add_up
from slurm_action.github.summary import used
from slurm_action.model.verdict import Verdict

GB = 1 << 30
LARGE = {
    "time_limit_seconds": 7200,
    "gpus": 2,
    "cpus": 16,
    "cpu_seconds": 900,
    "memory_bytes": 64 * GB,
    "peak_memory_bytes": 40 * GB,
}


@pytest.mark.parametrize(
    "known, nodes, said",
    [
        (LARGE, 1, "It used 15m of 2h, 40.0 GB of 64.0 GB, 1.0 of 16 CPUs."),
        ({"peak_memory_bytes": 5 << 20}, 2, "It used 5 MB of memory on its first node."),
        ({"time_limit_seconds": 3600, "cpus": 4}, 2, "It used 15m of 1h."),
        ({"cpus": 4, "memory_bytes": GB}, 1, ""),
    ],
)
def test_only_what_is_known_is_said(known, nodes, said):
    assert used({"usage": known, "run_seconds": 900, "nodes": ["n"] * nodes}) == said


def entry(job, seconds, verdict=Verdict.SUCCESS):
    return Entry(0, verdict, 1, ["n1"], [], 60, seconds, [], job=Job(name=job), usage=LARGE)


def test_report_gives_gpu_hours_and_the_requests_that_are_far_too_large():
    steady = [entry("steady", 900)] * 3 + [entry("steady", 7200, Verdict.TIMEOUT)]
    at_times_long = [entry("at times long", seconds) for seconds in (90, 90, 3420)]
    totals = add_up([*steady, *at_times_long, entry("rare", 900)], "c", 60)
    assert totals["gpu_hours"] == 8
    assert [(row["job"], row["resource"]) for row in totals["oversized"]] == [
        ("steady", "time"),
        ("steady", "cpus"),
    ]
    assert "8.00 GPU-hours" in report.as_text(totals)
    assert "| steady | 2h | 15m |" in report.as_markdown(totals)
