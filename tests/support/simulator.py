"""A cluster on a fake clock. Its jobs write the files that the real wrapper does, late if asked to."""

import math
import os
import random
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from slurm_action import cli
from slurm_action.cli import arguments
from slurm_action.cli.wiring import Wiring
from slurm_action.cluster_state.places import Places
from slurm_action.cluster_state.store import Store
from slurm_action.engine.state import TaskState
from slurm_action.github.console import Terminal
from slurm_action.github.reporter import Reporter
from slurm_action.jobdir.folder import AttemptFolder
from slurm_action.model.scheduler import Gone, Job, JobId, NoAnswer, NodeState, Refusal
from slurm_action.model.values import slurm_seconds
from slurm_action.placement.array import Array
from slurm_action.slurm.client import Slurm
from slurm_action.slurm.refusals import not_submitted
from slurm_action.slurm.replies import status_of
from slurm_action.slurm.sbatch_options import read_array
from slurm_action.util import files
from slurm_action.util.errors import Detached
from slurm_action.util.redact import Redactor

# tests/local/test_record.py holds these to what the real wrapper writes.
REVOKED, SIGNALLED = "lease=revoked\n", "signal=TERM\n"


def record_start(job_id, node, now, restarts=0):
    return f"job={job_id}\nnodes={node}\nrestarts={restarts}\nbegan={now:.1f}\nphase=run\n"


def record_end(lines, code, log_bytes, now):
    return f"{lines}command={code}\nlog_bytes={log_bytes}\nended={now:.1f}\nexit={code}\n"


def record_ready(token):
    return f"ready={token}\n"


def record_step_done(name, code, now):
    return f"step_done={name} {code}\nfree_at={now:.0f}\n"


@dataclass
class Fate:
    """What happens to one submission, or to one step. An allocation runs until `end`, or its release."""

    reply: str = "id"  # or: lost, lost-late, nothing, transient, permanent, twin
    queued: float = 1
    runs: float = 5
    code: int = 0
    end: str = ""  # a state with which Slurm ends it halfway; or KILLED, PROLOG, UNSEEN, REQUEUE, VANISH
    reason: str = "Priority"
    epilog: float = 0
    remembered: float = 300
    leaves_a_server: bool = False  # of a step


@dataclass
class SimJob:
    id: str
    name: str
    folder: object
    fate: Fate
    exists_from: float
    state: str = "PENDING"
    since: float = 0
    working: bool = False
    restarts: int = 0
    status: dict = field(default_factory=dict)
    idle_timeout: float = 0  # only an allocation has one
    last_order: str = ""
    heard_at: float = 0
    step: object = None
    link: object = None  # of an array's task: what leads to its attempt's folder
    at_once: int = 0
    may_restart_at: float = 0
    script: object = None
    workdir: str = ""
    limit: float = math.inf
    knocks_until: float = 0  # while it waits for a sign of its runner
    lease: bytes = b""
    idled: float = 0  # the seconds for which it held a node and did no work

    def setting(self, name):
        """From its wrapper, which a job that keeps its place finds through its working directory."""
        is_place = self.workdir.endswith(".place")
        text = files.peek(Path(self.workdir).with_suffix(".sh") if is_place else self.script).decode()
        return next(iter(re.findall(rf"(?m)^sa_{name}='?(.*?)'?$", text)), "")

    @property
    def node(self):
        return "n" + self.id.replace("_", "-")

    @property
    def alive(self):
        return self.state in ("PENDING", "RUNNING")


class SimWorld(Wiring):
    """The product's own wiring, with the simulator for its clock and its Slurm."""

    def plan_for_this_host(self, plan, notice):
        return plan

    def slurm(self, plan):
        return self.clock

    def store(self, plan):
        return self.clock.store(self.console.warn)


class KeepsTheResult(Reporter):
    def end(self, result, with_evidence):
        return result

    def end_release(self, released, steps):
        return released[2]


class Simulator(Slurm):
    """It is the clock, and it answers in place of Slurm's commands."""

    def __init__(self, folder, fates, accounting=True, file_lag=0, silent=(), interruptions=(), steps=()):
        """`fates` are for the jobs and array tasks that are submitted, and `steps` for allocations' steps."""
        self.folder, self.fates, self.accounting, self.file_lag = folder, list(fates), accounting, file_lag
        self.silent, self.interruptions = silent, sorted(interruptions, key=lambda each: each[0])
        self.now, self.jobs, self.writes, self.queries, self.sleeps = 0.0, [], [], [], []
        self.passed, self.most_at_work = [], 0
        self.step_fates, self.steps = list(steps), []
        self.submissions, self.ends_after_requeue = [], []

    def run(self, resumes_after=Detached, can_resubmit=True, job_dir="job", **options):
        words = ["run", "--run=work", f"--job-dir={self.folder}/{job_dir}"]
        return self._launch(words, options, resumes_after, can_resubmit)

    def allocate(self, resumes_after=Detached, **options):
        return self._launch(["allocate", f"--job-dir={self.folder}/held"], options, resumes_after)

    def attach(self, job_dir):
        return self._launch(["attach", f"{self.folder}/{job_dir}", "--resume"], {})

    def step(self, **options):
        return self._launch(["run", "--run=work", f"--allocation={self.folder}/held"], options)

    def release(self):
        return self._launch(["release", f"{self.folder}/held"], {})

    def _launch(self, words, options, resumes_after=Detached, can_resubmit=True):
        """Returns the result. As under the launcher, a new runner carries on from the folder when one dies."""
        words = [*words, *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())]
        self.folder.mkdir(exist_ok=True)
        note = self.folder / "note"
        note.write_bytes(b"")
        env = {"HOME": str(self.folder), "PATH": "", "_SLURM_ACTION_NOTE": str(note)}
        with open(self.folder / "out", "ab") as out, open(self.folder / "err", "ab") as err:
            while True:
                world = SimWorld(env, Terminal(env, out.fileno(), err.fileno()), Redactor({}), self)
                reporter = KeepsTheResult(env, world.console, world.redactor, self)
                try:
                    return cli.dispatch(world, reporter, arguments.scan(words)[0])
                except resumes_after:
                    if job_dir := note.read_text().partition("\0")[0]:
                        words = ["attach", job_dir, *["--resume"] * can_resubmit]

    out = property(lambda self: (self.folder / "out").read_text())
    err = property(lambda self: (self.folder / "err").read_text())

    def store(self, warn=print):
        return Store(self.folder / "state", lambda _: "sim", self, warn)

    def time(self):
        return 1.8e9 + self.now

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        assert self.now < 50_000, "the run never ends"
        self.sleeps.append((self.now, round(seconds, 6)))
        self.pass_time(seconds)
        if self.interruptions and self.interruptions[0][0] <= self.now:
            raise self.interruptions.pop(0)[1]

    def pass_time(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + 1)
            for job in self.jobs:
                self._advance(job)
                if job.idle_timeout:
                    self._serve(job)
            while self.writes and self.writes[0][0] <= self.now:
                _, path, text = self.writes.pop(0)
                with open(path, "a") as file:
                    file.write(text)

    def _write(self, job, name, text):
        self.writes.append(
            (self.now + self.file_lag * (name == "log") * 0.2 + self.file_lag * 0.8, job.folder / name, text)
        )
        self.writes.sort(key=lambda write: write[0])

    def _advance(self, job):
        fate, age = job.fate, self.now - job.since
        if job.state == "PENDING":
            if self._may_start(job):
                self._start(job)
        elif job.knocks_until and job.state == "RUNNING":
            self._knock(job)
        elif job.working and age >= job.limit:
            self._stop(job, "TIMEOUT", SIGNALLED, 143)
        elif job.working and int(self.now) % 5 == 0 and (job.folder / "revoked").read_text().strip():
            self._stop(job, "FAILED", REVOKED, 143)
        elif job.working and job.state == "RUNNING" and fate.end and age >= fate.runs / 2:
            if fate.end == "NODE_FAIL":  # cut off, and still at work
                job.state, job.since = "NODE_FAIL", self.now
            elif fate.end in ("KILLED", "VANISH"):
                job.working, job.since, job.status = False, self.now, {"signal": 9}
                job.state = "FAILED" if fate.end == "KILLED" else "VANISH"
            elif fate.end == "REQUEUE":
                self._stop(job, "PENDING", SIGNALLED, 0)
                job.restarts, job.may_restart_at = job.restarts + 1, self.now + 120 if job.link else math.inf
                job.fate = replace(
                    fate, end=self.ends_after_requeue.pop(0) if self.ends_after_requeue else ""
                )
            elif fate.end == "OUT_OF_MEMORY":  # a child was killed, and the command went on to its end
                self.passed += [job.id] * (fate.code == 0)
                self._stop(job, fate.end, "", fate.code)
            else:
                self._stop(job, fate.end, SIGNALLED, 0)
        elif (
            job.working and not job.idle_timeout and age >= fate.runs * (1 if job.state == "RUNNING" else 10)
        ):
            self.passed += [job.id] * (fate.code == 0)
            self._stop(job, "FAILED" if fate.code else "COMPLETED", "", fate.code)
        elif job.working and int(self.now) % 5 == 0:
            files.overwrite(job.folder / "pulse", b"%d" % self.now)

    def _may_start(self, job):
        if self.now < max(job.exists_from + job.fate.queued, job.may_restart_at):
            return False
        running = (each for each in self.jobs if each.name == job.name and each.state == "RUNNING")
        if job.at_once and len(list(running)) >= job.at_once:
            return False
        job.folder = job.link.resolve() if job.link else job.folder
        return not (job.link and files.peek(job.folder / "claim").decode() == job.id)  # node/array.sh waits

    def _serve(self, job):
        """What node/serve.sh does."""
        if step := job.step:
            if step.working and job.working:
                self._advance(step)
            elif step.working and "signal" in job.status:
                step.working = False
            elif step.working:
                self._stop(step, "FAILED", SIGNALLED, 143)
            if step.working or not job.working:
                return
            left = f"left_running={step.name}\n" * step.fate.leaves_a_server
            self._write(
                job, "record", left + record_step_done(step.name, step.status.get("exit_code", 1), self.now)
            )
            job.step, job.heard_at = None, self.now
        if not job.working:
            return
        order = (job.folder / "request").read_text().strip()
        kind, _, name = order.partition(" ")
        if order == job.last_order:
            if self.now - job.heard_at > job.idle_timeout:
                self._stop(job, "COMPLETED", "lease=idle\n", 0)
            return
        job.last_order, job.heard_at = order, self.now
        if kind == "ping":
            self._write(job, "record", record_ready(name))
        elif kind == "end":
            self._stop(job, "COMPLETED", REVOKED, 0)
        else:
            handed = job.folder / f"{name}.step"
            script = Path(os.fsdecode(handed.read_bytes().partition(b"\0")[0]))
            handed.unlink()
            fate = self.step_fates.pop(0) if self.step_fates else Fate(runs=2)
            job.step = SimJob(job.id, name, script.parent, fate, self.now)
            self.steps.append(job.step)
            if script != Path(os.devnull):  # which a withdrawn step names
                self._start(job.step)

    def _start(self, job):
        job.since = job.heard_at = self.now
        if job.fate.end in ("PROLOG", "UNSEEN", "BOOT_FAIL"):
            job.state = {"PROLOG": "CANCELLED", "UNSEEN": "FAILED"}.get(job.fate.end, job.fate.end)
        elif not job.folder.exists():
            job.state = "FAILED"
        elif seconds := job.script and int(job.setting("knock_seconds") or 0):
            job.state, job.knocks_until, job.lease = "RUNNING", self.now + seconds, self._lease(job)
            files.overwrite(job.folder / "knock", f"{job.id:20}".encode())
        else:
            self._claim(job)

    def _lease(self, job):
        return files.peek(job.folder.parent / "lease")

    def _knock(self, job):
        """What sa_await_runner does."""
        job.idled = self.now - job.since
        if not job.folder.exists():
            job.state = "FAILED"
        elif (job.folder / "claim").exists() or self._lease(job) != job.lease:
            job.knocks_until, job.since = 0, self.now
            self._claim(job)
        elif self.now > job.knocks_until:
            job.state, job.since = "FAILED", self.now
            files.overwrite(job.folder / "knock", b"unanswered")

    def _claim(self, job):
        if not files.create(job.folder / "claim", job.id.encode()):
            job.state = "FAILED"
        elif (job.folder / "stop").exists():
            job.state, job.status = "FAILED", {"exit_code": 78}
            self._write(job, "record", f"job={job.id}\nnodes={job.node}\nbegan=1\nstopped=1\nexit=78\n")
        else:
            job.state, job.working = "RUNNING", True
            at_work = sum(each.working and not each.idle_timeout for each in (*self.jobs, *self.steps))
            self.most_at_work = max(self.most_at_work, at_work)
            profile = f"profile={job.setting('profile')}\n" if job.script else ""
            self._write(job, "record", profile + record_start(job.id, job.node, self.now, job.restarts))
            self._write(job, "log", f"start {job.id}{'+' * job.restarts}\n")

    def _stop(self, job, state, lines, code):
        job.working, job.status = False, {"exit_code": code}
        if job.state == "RUNNING":
            job.state, job.since = state, self.now
        run = job.id + "+" * job.restarts
        self._write(job, "log", f"end {run}\n")
        size = len(f"start {run}\nend {run}\n")
        self._write(job, "record", record_end(lines, code, size, self.now))

    def _is_silent(self):
        return any(start <= self.now < end for start, end in self.silent)

    def submit(self, submission):
        self.pass_time(0.05)
        if self._is_silent():
            return not_submitted(Refusal.TRANSIENT, "(connect failure)")
        fate = self.fates.pop(0) if self.fates else Fate()
        if fate.reply in ("transient", "permanent"):
            return not_submitted(Refusal(fate.reply), f"a {fate.reply} refusal")
        array = read_array(submission.array) if submission.array else None
        more = array.indices[1:] if array else ()
        fates = [fate, *(self.fates.pop(0) if self.fates else Fate() for _ in more)]
        for delay in {"nothing": [], "lost-late": [16], "twin": [0, 0]}.get(fate.reply, [0]):
            self.submissions.append(submission)
            job = SimJob(
                str(len(self.submissions)), submission.name, submission.log.parent, fate, self.now + delay
            )
            self._give(job, submission)
            self.jobs += self._tasks(job, submission, array, fates) if array else [job]
        if fate.reply in ("id", "twin"):
            return Job(JobId(self.jobs[-1].id).whole, submission.name)
        return not_submitted(Refusal.UNSURE, "Socket timed out")

    def _give(self, job, submission):
        job.name, job.folder, job.workdir = submission.name, submission.log.parent, submission.cwd
        job.script = job.script or submission.script
        job.limit = slurm_seconds(submission.time_limit) or job.limit
        job.idle_timeout = int(job.setting("idle_timeout") or 0)

    def queued_in(self, folders):
        if self._is_silent():
            return NoAnswer("no controller")
        queued = [job for job in self._known() if job.state == "PENDING" and job.workdir in folders]
        return {job.workdir: Job(JobId(job.id), job.name) for job in queued}

    def take_over(self, asked, submission):
        for job in self._known():
            if (job.id, job.state) == (asked.id, "PENDING") and not self._is_silent():
                return self._give(job, submission) or ""
        return "Job is no longer pending execution"

    def cancel_twins(self, winner, timeout):
        return self._cancel(lambda job: job.name == winner.name and job.state != "RUNNING")

    def _tasks(self, whole, submission, array, fates):
        for index, fate in zip(array.indices, fates):
            link = submission.log / str(index)
            own = {"id": f"{whole.id}_{index}", "folder": link.resolve(), "link": link, "fate": fate}
            yield replace(whole, **own, at_once=array.at_once)

    def _known(self):
        return [
            job
            for job in self.jobs
            if job.exists_from <= self.now
            and job.state != "VANISH"
            and (job.alive or self.now < job.since + job.fate.epilog + job.fate.remembered)
        ]

    def find(self, name):
        if self._is_silent():
            return NoAnswer("no controller")
        return next((Job(JobId(job.id).whole, name) for job in self._known() if job.name == name), Gone())

    def _row(self, job, state):
        nodes = () if job.state == "PENDING" or not job.since else (job.node,)
        reason = job.fate.reason if state == "PENDING" else ""
        seen = {
            "nodes": nodes,
            "restarts": job.restarts,
            "expected_start": "2030-01-01T10:00:00",
            **job.status,
        }
        return status_of(state, reason)._replace(**seen)

    def statuses(self, asked, max_age=0):
        self.queries.append(self.now)
        if self._is_silent():
            for _ in range(10):
                self.pass_time(0.5)
                self.meanwhile()
            return [NoAnswer("<html>502</html>")] * len(asked)
        return [self._status(job) for job in asked]

    def _status(self, asked):
        for job in self._known():
            if (job.id, job.name) == (asked.id, asked.name):
                return self._row(
                    job,
                    "COMPLETING" if not job.alive and self.now < job.since + job.fate.epilog else job.state,
                )
        return Gone()

    def accounts(self, asked):
        return [self._account(job) for job in asked]

    def _account(self, asked):
        known = [job for job in self.jobs if job.id == asked.id and job.state != "VANISH"]
        return self._row(known[0], known[0].state) if known and self.accounting else Gone()

    def cancel(self, asked, timeout):
        return self._cancel(lambda job: job.id in [each.id for each in asked])

    def cancel_named(self, named, timeout):
        return self._cancel(lambda job: {(job.name, None), (job.name, JobId(job.id).task)} & set(named))

    def restart(self, asked, submission):
        queued = [job for job in self._known() if (job.id, job.state) == (asked.id, "PENDING")]
        for job in queued:
            job.may_restart_at = self.now + 2
        return bool(queued) and not self._is_silent()

    def _cancel(self, chosen):
        if self._is_silent():
            return False
        for job in filter(chosen, self._known()):
            if job.working and job.state == "RUNNING":
                self._stop(job, "CANCELLED", SIGNALLED, 143)
            elif job.alive:
                job.state = "CANCELLED"
        return True

    def could_place(self, submission):
        return True

    def set_exclusions(self, asked, submission):
        return True

    def node_states(self, cluster=""):
        return {job.node: NodeState.DRAINED for job in self.jobs if job.fate.end == "PROLOG"}

    def command_line(self, submission):
        return "sbatch"

    def describe(self, job):
        return "simulated"


class Limited(Simulator):
    """A site with a limit on submitted jobs, and with MaxArraySize."""

    limit, array_size, kind = 999, 1001, Refusal.TRANSIENT
    words = "Batch job submission failed: AssocMaxSubmitJobLimit"
    refusals = most_running = 0

    def submit(self, submission):
        indices = read_array(submission.array).indices if submission.array else []
        if indices and max(indices) >= self.array_size:
            refusal = Refusal.PERMANENT, "Batch job submission failed: Invalid job array specification"
        elif sum(job.alive for job in self.jobs) + max(1, len(indices)) > self.limit:
            refusal = self.kind, self.words
        else:
            return super().submit(submission)
        self.refusals += 1
        return not_submitted(*refusal)

    def _start(self, job):
        super()._start(job)
        self.most_running = max(self.most_running, sum(each.state == "RUNNING" for each in self.jobs))


class Fuse:
    """Counts the moments just before and after each call that has an effect, and kills the runner at one."""

    def __init__(self, monkeypatch):
        self.moments, self.fatal, self.is_lit = 0, None, True
        for owner, names in _EFFECTS.items():
            for name in names:
                monkeypatch.setattr(owner, name, self._around(getattr(owner, name)))

    def _around(self, call):
        def fused(*arguments, **keywords):
            self._burn()
            answer = call(*arguments, **keywords)
            self._burn()
            return answer

        return fused

    def _burn(self):
        self.moments += self.is_lit
        if self.is_lit and self.moments == self.fatal:
            raise Detached

    def ends(self, story, folder):
        """What `story(folder)` returns if the runner lives, and all that it returns if the runner dies once."""

        def end(fatal):
            random.seed(1)
            self.moments, self.fatal = 0, fatal
            return story(folder / str(fatal))

        undisturbed = end(None)
        return undisturbed, {end(moment + 1) for moment in range(self.moments)}


_EFFECTS = {
    Simulator: (
        *("submit", "find", "statuses", "cancel", "cancel_named", "restart"),
        *("queued_in", "take_over", "cancel_twins"),
    ),
    Places: ("take", "remove"),
    Array: ("rejoin",),
    TaskState: ("_save",),
    AttemptFolder: ("block_start", "revoke", "hand_over"),
}


def verdicts(result):
    return [attempt["verdict"] for attempt in result["attempts"]]
