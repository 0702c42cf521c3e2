"""Asks Slurm itself what became of jobs, so that no check has to take the product's word for it."""

import re
import time
from datetime import datetime

from tests.support.step import until

_CLUSTERS_ENDS = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_FAULTY = {"n3", "n4"}
_REPAIR_SECONDS = 10


def _time_of(line):
    return datetime.fromisoformat(line[1 : line.index("]")]).timestamp()


class Witness:
    def __init__(self, lab):
        self._lab = lab
        self.patience = 90 if lab.nfs else 20
        """Seconds in which a job ends itself when its scancel was not heard. NFS can hide the order."""
        self._ended, self._seen_after_end = set(), {}
        self.held_nodes = set()
        """The names of the runs whose jobs have outlived them."""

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

    def timed_out(self, job_id):
        return "Time limit exhausted" in self.logged_about([job_id])

    def first_heard_of(self, job_id):
        logged = self.logged_about([job_id.partition("_")[0]]) if job_id else ""
        return _time_of(logged) if logged else None

    def taken_out(self, since, until):
        """The nodes that the controller drained or set down between two times."""
        found = [(line, re.search(r"node (n\d) state set to (DOWN|DRAIN)", line)) for line in self._log()]
        return {match[1] for line, match in found if match and since <= _time_of(line) <= until}

    def _log(self):
        log = (self._lab.cluster.folder / "log/slurmctld.log").read_text(errors="replace")
        return log.splitlines(keepends=True)

    def logged_about(self, job_ids):
        """The lines of the controller's log that name one of these jobs."""
        about = re.compile(rf"JobId=({'|'.join(job_ids)})\b")
        return "".join(line for line in self._log() if job_ids and about.search(line))

    def healthy_nodes_in_quarantine(self):
        """It also frees the others, as a site would after a repair. By default they stay out for 12 h."""
        for node, path, at in self._lab.quarantined():
            is_wrong = node not in _FAULTY and node not in self.taken_out(at - 900, at)
            if is_wrong:
                yield f"a healthy node was quarantined: {path.read_text()}"
            if is_wrong or time.time() - at > _REPAIR_SECONDS:
                path.unlink(missing_ok=True)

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
                    self.held_nodes.add(name.partition("-")[0])
                    yield f"job {name} held its nodes after its run's end"

    def left_in_the_queue(self):
        deadline = time.monotonic() + self.patience
        while True:
            left = [name for (name,) in self._squeue("-t", "pending,running", "-o", "%j") if name != "urgent"]
            if not left or time.monotonic() > deadline:
                return left
            time.sleep(1)
