"""The limits that a job really gets: on locked memory, and on time."""

import resource

import pytest

from tests.support.allocation import Held
from tests.support.marks import with_slurm_conf
from tests.support.queue import Pushes
from tests.support.step import LAUNCHER

_MOST = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]  # the sandbox's nodes have this process's
NODES_OWN = "unlimited" if _MOST == resource.RLIM_INFINITY else str(_MOST >> 10)
LOCKED = "ulimit -l; srun bash -c 'ulimit -l'"


def under(step, limits):
    step.program = ("bash", "-c", f'ulimit {limits} && exec bash "$@"', "-", LAUNCHER)


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"nodes": 2}, [NODES_OWN] * 3),
        ({"shards": 2}, [NODES_OWN] * 4),
        ({"setup": "ulimit -l 32"}, ["32"] * 2),
        ({"sbatch_args": "--propagate"}, ["16"] * 2),
        ({"sbatch_args": "--prop=MEMLOCK,NOFILE"}, ["16"] * 2),
    ],
)
def test_a_job_and_its_tasks_can_lock_what_the_node_allows_unless_the_user_chooses(step, options, limits):
    under(step, "-l 16 -n 777")
    words = step.run(f"{{ {LOCKED}; ulimit -n; }} >>seen", **options).code, step.lines("seen")
    assert (words[0], [word for word in words[1] if word != "777"]) == (0, limits)
    assert "777" in words[1]


def test_a_script_may_ask_for_the_runners_limit(step):
    under(step, "-l 16")
    script = step.write("job.sh", f"#!/bin/bash\n#SBATCH --propagate=MEMLOCK\n{LOCKED}")
    assert step.cli("run", script=script).out == "16\n16\n"


@pytest.mark.parametrize(("options", "limit"), [({}, NODES_OWN), ({"sbatch_args": "--propagate"}, "16")])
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
