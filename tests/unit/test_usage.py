"""What a job used against what it asked for, in a summary and in `report`."""

import pytest

from slurm_action.cli.subcommands import report
from slurm_action.cluster_state.history import Entry, Source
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
    return Entry(0, verdict, 1, ["n1"], [], 60, seconds, [], job=Source(name=job), usage=LARGE)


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


def waited(seconds, verdict=Verdict.SUCCESS, job=Source("org/a", "CI", "test", "physics"), **more):  # noqa: B008
    nodes = 0 if verdict in (Verdict.CANCELLED, Verdict.QUEUE_TIMEOUT) else 1
    return Entry(0, verdict, nodes, [], [], seconds, 3600 * nodes, [], job=job, **more)


@pytest.mark.parametrize(
    "by, names",
    [
        ("repository", ["org/a", "org/b"]),
        ("workflow", ["org/a CI", "org/b Nightly"]),
        ("account", ["physics", ""]),
    ],
)
def test_report_groups_hours_and_waits_and_counts_those_that_were_given_up(by, names):
    other = Source("org/b", "Nightly", "test")
    entries = [waited(60), waited(600, Verdict.CANCELLED), waited(7200, Verdict.QUEUE_TIMEOUT), waited(90)]
    totals = add_up([waited(5, job=other), *entries], "c", 60, by)
    assert [group["name"] for group in totals["groups"]] == names
    assert totals["groups"][0] | {"name": ""} == {
        "name": "",
        "attempts": 4,
        "node_hours": 2,
        "gpu_hours": 0,
        "lost_node_hours": 0,
        "queue_seconds": {"median": 90, "p95": 7200},
        "given_up": {"waits": 2, "seconds": 7800},
    }
    assert "2 of the waits were given up, after 2h10m in all." in report.as_text(totals)
    assert f"| {names[0]} | 4 | 2.00 | 0.00 | 1m30s | 2h | 2 |" in report.as_markdown(totals)


def test_report_measures_what_places_saved_and_estimates_the_rest():
    twice = [waited(50, Verdict.CANCELLED, waited_before=100), waited(850, waited_before=150)]
    fitted = [waited(200, is_fitted=True)] * 6
    outgrown = waited(100, Verdict.INFRASTRUCTURE, is_fitted=True, outgrew_its_fit=True)
    raced = waited(10, job=Source("org/b"), has_raced=True)
    totals = add_up([*twice, *fitted, outgrown, raced], "c", 60)
    assert totals["saved"] == {
        "keep-place": {"attempts": 1, "seconds": 150},
        "fit-time": {"attempts": 7, "seconds": 6 * 800 - 3700, "outgrown": 1, "outgrown_node_hours": 1},
        "profiles": {"attempts": 1, "seconds": None},
    }
    assert "| fit-time | 7 | about 18m20s |" in report.as_markdown(totals)


def test_an_allocation_is_oversized_by_all_the_time_that_it_was_held():
    def held(seconds):
        return Entry(0, Verdict.SUCCESS, 1, [], [], 0, 5, [], "allocation", usage=LARGE, held_seconds=seconds)

    def too_large(*entries):
        return [(row["resource"], row["most_used"]) for row in add_up(entries, "c", 60)["oversized"]]

    assert too_large(*[held(900)] * 3) == [("time", 900), ("cpus", 1)]
    assert too_large(*[held(0)] * 3) == []  # a step had failed
