"""Asks Slurm itself what became of jobs, so that no check has to take the product's word for it."""

import re
import time

from tests.support.step import until

_CLUSTERS_ENDS = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")


class Witness:
    def __init__(self, lab):
        self._lab = lab
        self.patience = 90 if lab.nfs else 20
        """Seconds in which a job ends itself when its scancel was not heard. NFS can hide the order."""
        self._ended, self._seen_after_end = set(), {}

    def _squeue(self, *arguments):
        """The rows, once the controller answers."""

        def answer():
            reply = self._lab.cluster.call("squeue", "-h", *arguments)
            return reply if reply.returncode == 0 or "Invalid job id" in reply.stderr else time.sleep(1)

        return [line.split() for line in until(answer, "the controller").stdout.splitlines()]

    def cluster_ended(self, job_id):
        """Was the job preempted, even with grace time, requeued, or lost with its node or controller?"""
        if "Purged files for defunct batch" in self.logged_about([job_id]):  # it was never saved
            return True
        rows = self._squeue("-r", "-t", "all", "-j", job_id, "-O", "State:30,RestartCnt:10,PreemptTime:30")
        if not rows:  # Slurm forgets a job after five minutes
            return bool(re.search("(?i)preempt|requeue|failed node", self.logged_about([job_id])))
        [(state, restarts, preempted_at)] = rows
        return state in _CLUSTERS_ENDS or restarts != "0" or preempted_at[0].isdigit()

    def logged_about(self, job_ids):
        """The lines of the controller's log that name one of these jobs."""
        log = (self._lab.cluster.folder / "log/slurmctld.log").read_text(errors="replace")
        about = re.compile(rf"JobId=({'|'.join(job_ids)})\b")
        return "".join(line for line in log.splitlines(keepends=True) if job_ids and about.search(line))

    def note_end(self, run_name):
        self._ended.add(run_name)

    def holding_nodes(self):
        """Names each job, once, that has gone on running for too long after its run's end."""
        ended, asked_at = set(self._ended), time.monotonic()
        for (name,) in self._squeue("-t", "running", "-o", "%j"):
            if name.partition("-")[0] in ended:
                since = self._seen_after_end.setdefault(name, time.monotonic())
                if asked_at - since > self.patience:
                    self._seen_after_end[name] = float("inf")
                    yield f"job {name} held its nodes after its run's end"

    def left_in_the_queue(self):
        deadline = time.monotonic() + self.patience
        while True:
            rows = self._squeue("-r", "-t", "pending,running", "-o", "%j %i")
            left = [(name, job_id) for name, job_id in rows if name != "urgent"]
            if not left or time.monotonic() > deadline:
                return [f"job {name} was left in the queue\n{self.logged_about([at])}" for name, at in left]
            time.sleep(1)
