"""Records what real Slurm answers to the runner's own commands, into VERSION.json beside this file.

scripts/with-slurm 24.11 env PYTHONPATH=src python3 -m tests.recorded.record
"""

import json
import os
import tempfile
from pathlib import Path

from slurm_action.model.scheduler import Job, JobId
from slurm_action.slurm.client import Slurm
from tests.support.cluster import Cluster
from tests.support.step import until

recorded = {}


class Recorder(Slurm):
    def ask(self, *argv, **how):
        self.last = super().ask(*argv, **how)
        return self.last


def main(cluster):
    slurm = Recorder({**os.environ, **cluster.env})

    def submit(script, *options):
        return cluster(
            "sbatch",
            "--parsable",
            "-J",
            "ci-abc",
            "-o",
            "/dev/null",
            "--no-requeue",
            *options,
            "--wrap",
            script,
        )

    def record(case, job_id, state=None):
        job = Job(JobId(job_id), "ci-abc")
        recorded[case] = {"id": job_id}
        for command, ask in (("squeue", slurm.statuses), ("sacct", slurm.accounts)):
            wanted = state and state.split("/")[-1 if command == "sacct" else 0]
            until(lambda: getattr(ask([job])[0], "own_word", None) == wanted, f"{case} in {command}")  # noqa: B023
            recorded[case][command] = slurm.last

    def running(script, *options):
        job_id = submit(script, *options)
        until(lambda: cluster.state(job_id) == "RUNNING")
        cluster("sleep", "1")
        return job_id

    version = cluster("sbatch", "--version").split()[1].rpartition(".")[0]
    plays_dead = "trap 'exit 0' TERM; sleep 300 & wait"
    timed = running(plays_dead, "-t", "10", "-w", "n4")
    record("running", timed, "RUNNING")
    cluster("scontrol", "update", f"job={timed}", "EndTime=now+1")
    for code in (0, 1, 77, 128, 143, 205):
        record(f"exit {code}", submit(f"exit {code}", "-w", "n1"), "FAILED" if code else "COMPLETED")
    record("killed", submit("kill -9 $$", "-w", "n1"), "FAILED")
    record("two nodes", submit("true", "-w", "n[1-2]"), "COMPLETED")
    record("over the limit", job_id := submit("true", "-t", "300"), "PENDING")
    cluster("scancel", job_id)
    record("cancelled while queued", job_id, "CANCELLED")
    job_id = running(plays_dead, "-w", "n1")
    cluster.occupy("n1", 1, "urgent")
    record("preempted", job_id, "PREEMPTED")
    cluster.add_partition("graceful", "GraceTime=20", "PriorityTier=1", "PreemptMode=CANCEL")
    job_id = running("srun sh -c \"trap 'exit 0' TERM; sleep 300 & wait\"", "-w", "n1", "-p", "graceful")
    cluster.occupy("n1", 1, "urgent")
    record("grace time", job_id, "COMPLETED" if version < "23" else "PREEMPTED")
    job_id = running(plays_dead, "-w", "n2")
    cluster.set_node("n2", "down")
    record("node down", job_id, "NODE_FAIL")
    job_id = running(plays_dead, "-w", "n1", "--requeue")
    cluster("scontrol", "requeue", job_id)
    record("requeued", job_id, "PENDING")
    (cluster.switches / "prolog-fails-n3").touch()
    record("failed prolog", submit("true", "-w", "n3"), "CANCELLED")
    record("time limit", timed, "TIMEOUT")
    (cluster.switches / "epilog-hangs").touch()
    record("slow epilog", submit("exit 3", "-w", "n1"), "COMPLETING/FAILED")
    (cluster.switches / "epilog-hangs").unlink()
    record("unknown id", "99999")
    cluster.stop("slurmdbd")
    cluster.stop("slurmctld")
    record("daemons down", "1")
    lines = [f"  {json.dumps(case)}: {json.dumps(replies)}" for case, replies in recorded.items()]
    Path(__file__).with_name(f"{version}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Cluster(Path(scratch), accounting=True)
        try:
            main(sandbox)
        finally:
            sandbox.close()
