"""Slurm as the engine's scheduler: it builds and runs the commands. replies.py reads what they print."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from ..model import environment
from ..model.indices import in_ranges
from ..model.scheduler import (
    NODE_FAILURES,
    Gone,
    Job,
    JobState,
    Listing,
    LoggedEnd,
    Named,
    NoAnswer,
    NodeState,
    NotSubmitted,
    Observation,
    Obstacle,
    Question,
    Refusal,
    Scheduler,
    Status,
    Submission,
)
from ..util import process
from ..util.process import Finished
from . import reasons, refusals, replies
from .replies import Answer
from .shared_queue import SharedQueue

SUBMIT_TIMEOUT = 90
QUERY_TIMEOUT = 30
_EVIDENCE_TIMEOUT = 5
_MOST_DESCRIBED = 20

# With SCANCEL_STATE=PENDING, say, scancel exits 0 and cancels nothing.
_BENDS_QUERIES = (
    *("SQUEUE_", "SACCT_", "SCANCEL_", "SCONTROL_", "SINFO_"),
    *("SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN", "SLURM_JSON", "SLURM_YAML"),
)
_CHOOSE_A_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")
_BREAKS_PROTOCOL = {
    f"SBATCH_{name}"
    for name in (
        *("WAIT", "QUIET", "TEST_ONLY", "ARRAY", "ARRAY_INX"),
        *("OUTPUT", "ERROR", "OPEN_MODE", "JOB_NAME", "REQUEUE"),
    )
}


def _output(submission: Submission) -> str:
    """Slurm's releases disagree about a backslash.

    The wrapper copies the job's output in any case, so only Slurm's own last lines are lost.
    """
    log = str(submission.log)
    return "/dev/null" if "\\" in log else log.replace("%", "%%") + "/%a/log" * bool(submission.array)


def sbatch_command(submission: Submission) -> list[str]:
    name, log = submission.shown_name or submission.name, _output(submission)
    return [
        *("sbatch", "--parsable", f"--job-name={name}", f"--output={log}", "--open-mode=append"),
        "--requeue" if submission.may_requeue else "--no-requeue",
        *[f"--array={submission.array}"] * bool(submission.array),
        *(*submission.arguments, str(submission.script)),
    ]


class Slurm(Scheduler):
    lag: float = 90  # NFS can hide a file's end for 80 s
    query_gap = 1
    can_avoid_nodes = True

    def __init__(self, env: Mapping[str, str], shown_name: str = "", clusters: str = "") -> None:
        """`shown_name` is the user's own name for the jobs, which other jobs may bear too.

        `clusters` is the value of --clusters, where a job whose id is not known may be.
        """
        self._shown_name, self._clusters = shown_name, clusters
        usable = environment.for_own_tools(env)
        self._env = {name: value for name, value in usable.items() if not name.startswith(_BENDS_QUERIES)}
        self._env["SLURM_BITSTR_LEN"] = "0"  # or a long list of an array's indices is cut short
        self._has_accounting, self._described = True, 0
        self._shared: dict[Sequence[str], SharedQueue] = {}

    def ask(self, *argv: str, timeout: float = QUERY_TIMEOUT) -> Finished:
        return process.run(argv, timeout=timeout, env=self._env, cwd="/", meanwhile=self.meanwhile)

    def configuration(self) -> str:
        return self.ask("scontrol", "show", "config", timeout=_EVIDENCE_TIMEOUT).out

    def sbatch(self, submission: Submission, *more: str) -> Finished:
        return process.run(
            sbatch_command(submission._replace(arguments=[*submission.arguments, *more])),
            timeout=SUBMIT_TIMEOUT,
            env={name: value for name, value in submission.env.items() if name not in _BREAKS_PROTOCOL},
            cwd=submission.cwd,
            meanwhile=self.meanwhile,
            stop_at=refusals.is_retrying,
        )

    def trial(self, submission: Submission) -> Finished:
        """It submits nothing. A refusal has failed, even if a site's wrapper has exited 0."""
        reply = self.sbatch(submission, "--test-only")
        is_refused = " to start at " not in reply.message and refusals.is_refusal_in_words(reply)
        return reply._replace(code=1) if reply.code == 0 and is_refused else reply

    def submit(self, submission: Submission) -> Job | NotSubmitted:
        return replies.submitted_job(self.sbatch(submission), submission.name)

    def find(self, name: str) -> Job | Gone | NoAnswer:
        jobs = self._jobs_named([name], QUERY_TIMEOUT)
        if isinstance(jobs, NoAnswer):
            return jobs
        return jobs[0]._replace(id=jobs[0].id.whole) if jobs else Gone()

    def _jobs_named(
        self, names: Sequence[str], timeout: float, wanted: Callable[[str], bool] = bool
    ) -> list[Job] | NoAnswer:
        shown = self._shown_name or ",".join(names)
        by_name = [] if "," in shown else [f"--name={shown}"]  # squeue would split the user's name there
        reply = self.ask(*_squeue("--array", "--me", *by_name, *_on(self._clusters)), timeout=timeout)
        return replies.named_jobs(reply, *names, wanted=wanted)

    def queued_in(self, folders: Sequence[str]) -> dict[str, Job] | NoAnswer:
        """Slurm shows a directory with its links resolved, so only the last part is compared."""
        by_end = {f"/{os.path.basename(folder)}|": folder for folder in folders}
        reply = self.ask(*_squeue("--me", *_on(self._clusters)))
        jobs = replies.named_jobs(reply, *by_end, wanted=reasons.is_queued)
        return jobs if isinstance(jobs, NoAnswer) else {by_end[job.name]: job for job in jobs}

    def take_over(self, job: Job, submission: Submission) -> str:
        """Slurm changes the directory only while the job is queued, so no job starts with half of this."""
        changes = [
            f"WorkDir={submission.cwd}",
            f"StdOut={_output(submission)}",
            f"JobName={submission.shown_name or submission.name}",
            f"Comment={submission.comment}",
            *[f"TimeLimit={submission.time_limit}"] * bool(submission.time_limit),
        ]
        reply = self._update(job, submission, *changes)
        return "" if reply.code == 0 else reply.message

    def observe(self, questions: Sequence[Question]) -> list[Observation]:
        """The controller says if a job lives. Accounting can only end it, and is asked when it may."""
        answers = self.statuses([each.job for each in questions], min(each.max_age for each in questions))
        unclear = [each.job for each, answer in zip(questions, answers) if _needs_accounting(each, answer)]
        rows = dict(zip(unclear, self.accounts(unclear))) if unclear else {}
        node_states, observed = functools.cache(self.node_states), []
        for question, answer in zip(questions, answers):
            seen = _merged(question, answer, rows.get(question.job))
            if answer == Gone(knows_its_array=True) and self._remembers_ended_jobs:
                seen = seen._replace(status=seen.status._replace(left_its_array=True))
            if seen.status.state in NODE_FAILURES or _may_be_prolog(question, seen.status):
                states, out = node_states(question.job.cluster), (NodeState.DRAINED, NodeState.DOWN)
                drained = tuple(node for node in seen.status.nodes if states.get(node) in out)
                seen = seen._replace(status=seen.status._replace(drained=drained))
            observed.append(seen)
        return observed

    @functools.cached_property
    def _remembers_ended_jobs(self) -> bool:
        """From one query to the next. Otherwise a task that is gone may have failed, and been forgotten."""
        age = re.search(r"(?m)^MinJobAge\s*= ([0-9]{1,9})", self.configuration())
        return age is not None and not 0 < int(age[1]) < 120  # 0 is for ever

    def statuses(self, jobs: Sequence[Job], max_age: float = 0) -> list[Answer]:
        """What the controller says."""
        answers: dict[Job, Answer] = {}
        for cluster, there in _by_cluster(jobs).items():
            answers.update(self._shared_statuses(cluster, there, max_age) if max_age else {})
            if rest := [job for job in there if job not in answers]:
                # Given several ids and no user, squeue would fetch every user's jobs.
                ids = _whole_ids(rest)
                reply = self.ask(
                    *_squeue(*_by_task(rest), *["--me"] * ("," in ids), "-j", ids, *_on(cluster))
                )
                answers.update(zip(rest, replies.queue_statuses(reply, rest)))
        return [answers[job] for job in jobs]

    def _shared_statuses(self, cluster: str, jobs: Sequence[Job], max_age: float) -> dict[Job, Status]:
        """Only a job's own row counts. The answer may be older than the job, so it never says Gone."""
        argv = _squeue(*_by_task(jobs), "--me", *_on(cluster))
        if argv not in self._shared:
            which_slurm = [self._env.get(name) for name in _CHOOSE_A_SLURM]
            self._shared[argv] = SharedQueue(repr([process.which("squeue", self._env), argv, which_slurm]))

        def ask() -> str:
            reply = self.ask(*argv)
            return reply.out if reply.code == 0 and replies.has_heading(reply) else ""

        text = self._shared[argv].answer(max_age, ask, self.meanwhile)
        answers = zip(jobs, replies.queue_statuses(Finished(0, text), jobs))
        return {job: answer for job, answer in answers if isinstance(answer, Status)}

    def accounts(self, jobs: Sequence[Job]) -> list[Answer]:
        """What accounting says. Gone if there is no accounting."""
        answers = {}
        for cluster, there in _by_cluster(jobs if self._has_accounting else ()).items():
            # -X: a preempted job's steps can say COMPLETED.
            reply = self.ask(
                "sacct", "-P", "-X", "-D", "-j", _whole_ids(there), "-o", replies.SACCT_FORMAT, *_on(cluster)
            )
            self._has_accounting = not replies.has_no_accounting(reply)
            as_shown = [job._replace(name=self._shown_name or job.name) for job in there]
            answers.update(dict(zip(there, replies.accounted_statuses(reply, as_shown))))
        return [answers.get(job, Gone()) for job in jobs]

    def cancel(self, jobs: Sequence[Job], timeout: float) -> bool:
        heard = [
            self._scancel(*_in_few_words(there), *_on(cluster), timeout=timeout)
            for cluster, there in _by_cluster(jobs).items()
        ]
        return all(heard)

    def cancel_named(self, jobs: Sequence[Named], timeout: float) -> bool:
        """scancel takes one name, and ends all that bear it: in 22.05, even if it is given one task's id."""
        wanted, names = set(jobs), sorted({job.name for job in jobs})
        needs_ids = self._shown_name or any(job.task is not None for job in wanted)
        if needs_ids or len(names) > 1:
            found = self._jobs_named(names, timeout / 2)
            if isinstance(found, list):
                chosen = [job for job in found if wanted & {Named(job.name), Named(job.name, job.id.task)}]
                return self.cancel(chosen, timeout / 2)
            if needs_ids:
                return False
        return all(self._scancel_by_name(name, timeout) for name in names)

    def cancel_twins(self, job: Job, timeout: float) -> bool:
        """For one that runs, Slurm would write of the cancellation into the log that they all share."""
        found = self._jobs_named([job.name], timeout / 2, lambda word: word != "RUNNING")
        if isinstance(found, NoAnswer):
            return False
        return self.cancel([each for each in found if each.id != job.id], timeout / 2)

    def _scancel_by_name(self, name: str, timeout: float) -> bool:
        mine = (f"--user={os.getuid()}", f"--name={name}")
        heard = [self._scancel(*mine, *_on(each), timeout=timeout) for each in self._clusters.split(",")]
        return all(heard)

    def _scancel(self, *arguments: str, timeout: float) -> bool:
        reply = self.ask("scancel", *arguments, timeout=timeout)
        return reply.code == 0 or "already completing" in reply.err or "Invalid job id" in reply.err

    def could_place(self, submission: Submission) -> bool | None:
        reply = self.trial(submission)
        if reply.code == 0:
            return True
        is_final = refusals.kind_of(reply) is Refusal.PERMANENT and not refusals.refuses_trials(reply)
        return False if is_final else None

    def set_exclusions(self, job: Job, submission: Submission) -> bool:
        return replies.has_updated_all_queued(self._update(job._replace(id=job.id.whole), submission))

    def restart(self, job: Job, submission: Submission) -> bool:
        """Slurm would let it wait for two minutes. A node takes it again from the second after its end."""
        return self._update(job, submission, "StartTime=now+2").code == 0

    def _update(self, job: Job, submission: Submission, *more: str) -> Finished:
        changes = (f"ExcNodeList={submission.exclusions}", *more)
        return self.ask("scontrol", *_on(job.cluster), "update", f"job={job.id}", *changes)

    def end_steps(self, job: Job, steps: Sequence[str]) -> bool:
        ids = [f"{job.id}.{step}" for step in steps]
        return self._scancel("--signal=KILL", *ids, *_on(job.cluster), timeout=QUERY_TIMEOUT)

    def node_states(self, cluster: str = "") -> dict[str, NodeState]:
        where = _on(cluster or self._clusters)
        return replies.node_states(self.ask("sinfo", "-a", "-h", "-N", "-o", "%N|%T", *where))

    def read_log(self, log_end: bytes, job: Job) -> LoggedEnd:
        return replies.logged_end(log_end, job.id, job.number)

    def command_line(self, submission: Submission) -> str:
        return "\n".join([shlex.join(sbatch_command(submission)), *submission.header])

    def describe(self, job: Job) -> str:
        self._described += 1
        if self._described > _MOST_DESCRIBED:
            return f"Slurm is asked about the first {_MOST_DESCRIBED} jobs of a run that do not pass."
        fields = "JobID,JobName,State,ExitCode,NodeList,Submit,Start,End,Timelimit,ReqMem,MaxRSS"
        commands = [("scontrol", *_on(job.cluster), "show", "job", job.id)]
        if self._has_accounting:
            commands.append(("sacct", "-P", "-D", "-j", job.id, "-o", fields, *_on(job.cluster)))
        replied = [(argv, self.ask(*argv, timeout=_EVIDENCE_TIMEOUT)) for argv in commands]
        return "\n".join(f"$ {' '.join(argv)}\n{reply.out or reply.message}\n" for argv, reply in replied)


def _squeue(*selection: str) -> Sequence[str]:
    """With its heading, which is how an empty answer is told from no answer."""
    return ("squeue", "-a", "-t", "all", *selection, "-O", replies.SQUEUE_FORMAT)


def _by_cluster(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.cluster, []).append(job)
    return groups


def _whole_ids(jobs: Sequence[Job]) -> str:
    return ",".join(dict.fromkeys(job.id.whole for job in jobs))


def _by_task(jobs: Sequence[Job]) -> Sequence[str]:
    """Otherwise squeue joins an array's queued tasks in one row, even one that it has requeued."""
    return ["--array"] * any(job.id.task is not None for job in jobs)


def _in_few_words(jobs: Sequence[Job]) -> list[str]:
    """For scancel, which sends a message for each word. An array's tasks make one, such as 4711_[1-200]."""
    indices: dict[str, list[int]] = {}
    for job in jobs:
        indices.setdefault(job.id.whole, []).extend([] if job.id.task is None else [job.id.task])
    return [f"{whole}_[{in_ranges(own, steps=False)}]" if own else whole for whole, own in indices.items()]


def _on(clusters: str) -> Sequence[str]:
    return ("-M", clusters) if clusters else ()


def _needs_accounting(question: Question, answer: Answer) -> bool:
    if not isinstance(answer, Status):
        return True
    if answer.state is not JobState.COMPLETING:
        return _may_be_prolog(question, answer) or Obstacle.FAILED_LAUNCH in answer.obstacle
    # sacct knows the outcome during a slow epilog, but also while the job is still dying.
    is_dying = question.record().started and not question.record().ended
    return not question.is_hasty and (question.is_overdue or not is_dying)


def _may_be_prolog(question: Question, status: Status) -> bool:
    """A failed prolog shows as CANCELLED. Only accounting says whether a person did that."""
    return status.state is JobState.CANCELLED and bool(status.nodes) and not question.record().started


def _merged(question: Question, answer: Answer, row: Answer | None) -> Observation:
    accounted = row if isinstance(row, Status) else Status()
    if isinstance(answer, Gone):
        listing = Listing.FORGOTTEN if isinstance(row, Gone) else Listing.UNLISTED
        return Observation(listing, accounted, "it no longer knows the job.")
    if isinstance(answer, NoAnswer):
        # A job that ends in a preemption's grace time can be TIMEOUT too. Only the controller can tell.
        is_doubtful = (
            accounted.state is JobState.TIMEOUT and question.record().clean and not question.is_overdue
        )
        return Observation(Listing.NO_ANSWER, Status() if is_doubtful else accounted, answer.message)
    status = accounted if accounted.ended and not answer.ended else answer
    status = status._replace(
        nodes=status.nodes or (accounted.nodes if Obstacle.FAILED_LAUNCH in answer.obstacle else ()),
        cancelled_by=accounted.cancelled_by,
        from_accounting=False,
        preempting=answer.preempting,
        time_limit=answer.time_limit,
        step_out_of_memory=answer.step_out_of_memory or accounted.step_out_of_memory,
    )
    is_completing = answer.state is JobState.COMPLETING
    return Observation(Listing.LISTED, status, "the job is still COMPLETING." * is_completing)
