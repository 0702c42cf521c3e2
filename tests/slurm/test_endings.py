"""What is left when a command ends or is ended, and who is blamed when srun or a rank on another node fails."""

import os
import signal
import subprocess

import pytest

from tests.support.allocation import Held
from tests.support.marks import long_case, with_mpi
from tests.support.step import is_alive, until

# Three ways out of the command's process group, and an srun that holds all of the job's CPUs.
ESCAPES = """env -i setsid sh -c 'sleep 300 & echo $! >>pids' &>/dev/null
    timeout 300 srun sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 300' &
    timeout 300 sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 300'; echo done"""
HOG = """#include <mpi.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
  int rank;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  while (rank == 1) memset(malloc(1 << 22), 1, 1 << 22);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}"""


def slurm_steps(cluster):
    return [step for step in cluster("squeue", "-h", "-s", "-o", "%i").split() if step[-1].isdigit()]


@pytest.mark.parametrize("how", ["cancelled", long_case("timeout")])
def test_a_step_that_is_ended_leaves_no_process_and_no_slurm_step(step, cluster, how):
    held = Held(step)
    held.run("sleep 300 &>/dev/null & echo $! >server")
    call = held.begin(ESCAPES, silence_timeout="4s" if how == "timeout" else "none")
    until(lambda: len(step.lines("pids")) == 3 or call.process.poll() is not None)
    if how == "cancelled":
        call.process.send_signal(signal.SIGINT)
    assert call.finish().outputs["verdict"] == how
    assert held.run("srun --immediate=20 true").verdict == ("success", 0)
    assert [pid for pid in step.lines("pids") if is_alive(pid)] == slurm_steps(cluster) == []
    assert is_alive(step.lines("server")[0])
    held.release()


def test_a_job_that_is_cancelled_leaves_no_process(step, cluster):
    call = step.begin(ESCAPES)
    until(lambda: len(step.lines("pids")) == 3)
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    until(lambda: not any(map(is_alive, step.lines("pids"))), "their end", 20)


def test_the_tasks_of_an_srun_that_was_killed_do_not_block_the_next_step(step, cluster):
    held = Held(step)
    text = "srun sh -c 'touch begun; exec sleep 300' & until [ -e begun ]; do sleep 0.1; done"
    assert held.run(f"{text}; pkill -KILL -P $!; kill -KILL $!; exit 1").verdict == ("failure", 1)
    assert slurm_steps(cluster) == []
    held.release()


@pytest.mark.parametrize("fails, code", [("exit 3", 3), ("kill -SEGV $$", 139)])
def test_with_srun_the_first_task_that_fails_ends_the_others_and_gives_its_code(step, fails, code):
    call = step.run(f'[ "$SLURM_PROCID" = 0 ] || {fails}; sleep 300', srun="true", nodes=2)
    assert (call.verdict, call.attempts[0]["exit_code"]) == (("failure", code), code)


@with_mpi
@pytest.mark.parametrize("launcher", ["srun", long_case("mpiexec")])
def test_a_node_whose_daemon_has_died_unnoticed_is_at_fault(step, cluster, launcher):
    held = Held(step, nodes=2)
    second, pid_file = "n2", cluster.folder / "run/n2.pid"
    assert held.call.outputs["nodes"] == "n1,n2"
    os.kill(int(pid_file.read_text()), signal.SIGKILL)
    pid_file.unlink()
    if launcher == "mpiexec" and b"HYDRA" in subprocess.check_output(["mpiexec", "--version"]):
        launcher = "timeout 20 mpiexec"  # MPICH's would wait for ever
    call = held.run(f"{launcher} true")
    assert call.verdicts == ["node-fault", "success"]
    assert step.quarantined() == [second]
    cluster.set_node(second, "down")  # or the first job would be COMPLETING there for a minute
    held.release()


def test_an_srun_that_meets_a_paused_controller_is_retried(step, cluster):
    held = Held(step)
    call = held.begin("echo begun; until [ -e go ]; do sleep 0.1; done; srun true").wait_for("begun")
    with cluster.stalled():
        step.write("go", "")
        call.wait_for("srun: error")
    assert call.finish().verdicts == ["infrastructure", "success"]
    held.release()


@pytest.mark.memory
@pytest.mark.parametrize("cluster", ["memory+mpi"], indirect=True)
@pytest.mark.long
def test_a_rank_on_another_node_that_is_killed_for_memory_is_named_so_promptly(step):
    subprocess.run(["mpicc", "-o", "hog", step.write("hog.c", HOG)], cwd=step.workspace, check=True)
    request = {"nodes": 2, "mem": "100M", "time": "10m"}
    waits = """srun sh -c '[ "$SLURM_PROCID" = 0 ] || exec tail /dev/zero; sleep 600'"""
    assert step.run(waits, **request).verdict == ("out-of-memory", 137)
    held = Held(step, **request)
    steps = ["mpiexec ./hog", "exit 3", "true", "mpiexec ./hog", waits, "srun true"]
    verdicts = ["out-of-memory", "failure", "success", "out-of-memory", "out-of-memory", "success"]
    assert [held.run(text).outputs["verdict"] for text in steps] == verdicts
    held.release()
