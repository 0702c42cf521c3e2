"""The limits that a job really gets: on locked memory, and on time."""

import json
import resource

import pytest

from slurm_action.model.values import slurm_seconds
from tests.support.allocation import Held
from tests.support.marks import long_case, with_slurm_conf
from tests.support.queue import Pushes
from tests.support.step import LAUNCHER, until

_MOST = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]  # the sandbox's nodes have this process's
NODES_OWN = "unlimited" if _MOST == resource.RLIM_INFINITY else str(_MOST >> 10)
LOCKED = "ulimit -l; srun bash -c 'ulimit -l'"


def under(step, limits):
    step.program = ("bash", "-c", f'ulimit {limits} && exec bash "$@"', "-", LAUNCHER)


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"nodes": 2}, [NODES_OWN] * 3),
        long_case({"shards": 2}, [NODES_OWN] * 4),
        ({"setup": "ulimit -l 32"}, ["32"] * 2),
        long_case({"sbatch_args": "--propagate"}, ["16"] * 2),
        long_case({"sbatch_args": "--prop=MEMLOCK,NOFILE"}, ["16"] * 2),
    ],
)
def test_a_job_and_its_tasks_can_lock_what_the_node_allows_unless_the_user_chooses(step, options, limits):
    under(step, "-l 16 -n 777")
    call = step.run(f"{{ {LOCKED}; }} >>locked; ulimit -n >files", **options)
    assert (call.code, step.lines("locked"), step.lines("files")) == (0, limits, ["777"])


@pytest.mark.long
def test_a_script_may_ask_for_the_runners_limit(step):
    under(step, "-l 16")
    script = step.write("job.sh", f"#!/bin/bash\n#SBATCH --propagate=MEMLOCK\n{LOCKED}")
    assert step.cli("run", script=script).out == "16\n16\n"


@pytest.mark.parametrize(
    ("options", "limit"), [({}, NODES_OWN), long_case({"sbatch_args": "--propagate"}, "16")]
)
def test_a_step_can_lock_what_its_allocation_can(step, options, limit):
    under(step, "-l 16")
    held = Held(step, **options)
    assert held.run(LOCKED).out.split() == [limit] * 2
    held.release()


@pytest.mark.long
@pytest.mark.parametrize(("options", "limit"), [({}, NODES_OWN), ({"sbatch_args": "--propagate"}, "32")])
def test_a_place_passes_to_a_runner_that_can_lock_more_unless_the_job_would_show_it(
    step, cluster, options, limit
):
    pushes = Pushes(step, cluster, **options)
    under(step, "-l 16")
    job_id = pushes.cancelled("true")
    under(step, "-l 32")
    call = pushes.start(LOCKED)
    assert (call.job_id == job_id) == (not options)
    pushes.free_the_nodes()
    assert call.finish().out.split() == [limit] * 2


@pytest.mark.long
@with_slurm_conf("PropagateResourceLimitsExcept=NOFILE")
def test_a_limit_that_the_site_holds_back_stays_behind(step):
    under(step, "-l 16 -n 777 -s 4096")
    locked, in_task, stack, files = step.run(f"{LOCKED}; ulimit -s; ulimit -n").out.split()
    assert (locked, in_task, stack, files != "777") == (NODES_OWN, NODES_OWN, "4096", True)


@pytest.fixture
def in_a_gap(cluster):
    """Options that ask for an hour, where one node is free for 20 minutes. 22.05 grants 3, and 26.05 19."""
    sleep = ("--exclusive", "-o", "/dev/null", "--wrap", "sleep 600")
    running = cluster("sbatch", "--parsable", "--nodes=3", "--time=20", *sleep)
    until(lambda: cluster.state(running) == "RUNNING", "three nodes to be taken")
    cluster("sbatch", "--nodes=4", "--time=60", *sleep)
    return {"time": "1h", "sbatch_args": "--time-min=3"}


def check_time_limits(cluster, *job_dirs):
    for job_dir in job_dirs:
        for attempt in json.loads((job_dir / "result.json").read_text())["attempts"]:
            granted = cluster("squeue", "-h", "-t", "all", "-j", attempt["job_id"], "-o", "%l").split()[0]
            assert attempt["usage"].get("time_limit_seconds") == slurm_seconds(granted) < 3600


def test_the_result_has_the_time_that_was_granted_to_a_short_job_and_an_unused_allocation(
    step, cluster, in_a_gap
):
    short, held = step.begin("true", **in_a_gap), Held(step, **in_a_gap)
    held.release()
    check_time_limits(cluster, short.finish().job_dir, held.folder)


@pytest.mark.long
def test_so_it_has_for_shards_and_an_allocation_with_a_step(step, cluster, in_a_gap):
    shards, held = step.begin("true", shards=2, **in_a_gap), Held(step, **in_a_gap)
    held.run("true")
    held.release()
    check_time_limits(cluster, shards.finish().job_dir, held.folder)


@pytest.mark.long
@pytest.mark.parametrize("by", ["backfill", "the site's wrapper"])
def test_so_it_has_for_a_job_that_is_cancelled(step, cluster, in_a_gap, by):
    if by != "backfill":
        step.shim("sbatch", 'set -- "${@:1:$#-1}" --time=3 "${@: -1}"')
    call = step.begin("sleep 300", **(in_a_gap if by == "backfill" else {"time": "1h"}))
    until((call.job_dir / "attempt-1/time-limit").exists, "Slurm's answer")
    call.process.terminate()
    assert call.finish().verdict == ("cancelled", 130)
    check_time_limits(cluster, call.job_dir)


@pytest.mark.long
def test_a_limit_that_slurm_chose_and_never_told_is_left_out(step, in_a_gap):
    step.shim("squeue", 'echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1')
    call = step.run("true", **in_a_gap)
    assert (call.code, "time_limit_seconds" in call.attempts[0]["usage"]) == (0, False)
