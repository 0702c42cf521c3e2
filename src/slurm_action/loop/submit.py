"""Submission, exactly once: when sbatch leaves a doubt, the job is looked for before another is sent."""

from __future__ import annotations

import itertools
import re

from ..clock import format_duration, pause_before
from ..context import Context
from ..job import batch
from ..job.progress import Attempt
from ..scheduler import Gone, Job, JobId, NoAnswer, NotSubmitted, refusals
from ..scheduler.hostlist import in_brief
from ..verdict import Judgement, judgement
from . import exclusions

LOOK_FOR = 15
"""Seconds of answered queries after which a job that may exist is taken not to."""
_LOOK_EVERY = 3
_UNCLEAR_TRIES = 3
"""How often a job is sent while the refusal is not understood. It may well be final, so not for long."""


def submit(run: Context, attempt: Attempt, original_env: bool) -> Job | Judgement:
    if not attempt.job and run.folder.attempt(attempt.number).is_sealed():
        attempt.may_linger = True  # no job can work for this attempt now, and it would look like a bad node
        return judgement("infrastructure", "sbatch gave no job id, and an earlier runner gave the job up.")
    deadline = run.clock.monotonic() + run.options.scheduler_timeout
    # An earlier runner may have died around its sbatch.
    found = attempt.job or (_look_up(run, attempt, deadline) if attempt.in_doubt else None)
    if found:
        return found
    if not original_env:
        return judgement("infrastructure", "The runner went away before it had submitted the job.")
    for rounds in itertools.count(1):
        sent = _send(run, attempt, deadline)
        if isinstance(sent, Job):
            return adopt(run, attempt, sent, "Submitted")
        reply = sent
        if reply.kind != "unsure":
            break
        said = _in_one_line(reply.words)
        run.console.warn(
            f"sbatch gave no job id, but the job may exist. Looking for it by name. It said: {said}"
        )
        if found := _look_up(run, attempt, max(deadline, run.clock.monotonic() + 2 * LOOK_FOR)):
            return found
        # A site's wrapper may print its notice of maintenance and exit 0.
        if not (refusals.speaks_of_maintenance(reply.words) and _pause(run, reply, rounds, deadline)):
            break
    if attempt.may_linger and not run.folder.attempt(attempt.number).seal():  # it began this very moment
        found = _look_up(run, attempt, run.clock.monotonic() + run.scheduler.lag)
    return found or _without_a_job(run, reply)


def _without_a_job(run: Context, reply: NotSubmitted) -> Judgement:
    said = _in_one_line(reply.words)
    if reply.kind == "unsure":
        return judgement("infrastructure", f"sbatch gave no job id, and no such job was found: {said}")
    if reply.kind == "passing":
        waited = format_duration(run.options.scheduler_timeout)
        return judgement("infrastructure", f"Slurm took no job for {waited} (scheduler-timeout): {said}")
    if reply.kind == "unclear":
        return judgement(
            "rejected",
            f"sbatch kept refusing the job: {said} Correct what it names, or ask the administrators.",
        )
    return judgement(
        "rejected", f"Slurm refused the job: {said} Correct the options, and check them with doctor."
    )


def _send(run: Context, attempt: Attempt, deadline: float) -> Job | NotSubmitted:
    choices = exclusions.choices(run)
    wanted = attempt.excluded = next(choices)
    env = run.plan.request.environment(run.env)
    waits = unclear = 0
    while True:
        run.driver.check()
        attempt.in_doubt, attempt.submitted_at = True, run.clock.time()
        run.folder.persist(run.progress.save, run.clock)
        reply = run.scheduler.submit(batch.submission(run.folder, run.plan, attempt, env))
        if isinstance(reply, Job) or reply.kind == "unsure":
            if attempt.excluded != wanted:
                exclusions.announce_lifted(run, wanted, attempt.excluded)
            return reply
        attempt.in_doubt = False
        may_exist = reply.kind != "permanent" and refusals.may_have_got_through(reply.words)
        attempt.may_linger |= may_exist  # if one is missed, the claim lets only one of the two jobs work
        unclear += reply.kind == "unclear"
        is_final = reply.kind == "permanent" or (reply.kind == "unclear" and unclear >= _UNCLEAR_TRIES)
        if attempt.excluded and (is_final or refusals.lacks_nodes(reply.words)):
            attempt.excluded = next(choices)
            continue
        waits += 1
        tries_again = not is_final and _pause(run, reply, waits, deadline)
        if may_exist and isinstance(found := _find(run, attempt), Job):
            return found
        if not tries_again:
            return reply


def _pause(run: Context, reply: NotSubmitted, waits: int, deadline: float) -> bool:
    """Shows a refusal and waits before the next try. False if there is no time for one."""
    left = deadline - run.clock.monotonic()
    if left <= 0:
        return False
    pause = min(max(pause_before(waits), run.options.min_query_interval), left)
    run.console.say(f"Slurm takes no job now; again in {format_duration(pause)}. {_in_one_line(reply.words)}")
    run.clock.sleep(pause)
    return True


def _look_up(run: Context, attempt: Attempt, deadline: float) -> Job | None:
    attempt.may_linger = True
    every = max(_LOOK_EVERY, run.options.min_query_interval)
    absent_for = -every
    while True:
        answer = _find(run, attempt)
        if isinstance(answer, Job):
            return adopt(run, attempt, answer, "Found")
        absent_for += every if isinstance(answer, Gone) else 0
        if absent_for >= LOOK_FOR or run.clock.monotonic() >= deadline:
            return None
        run.clock.sleep(every)


def _find(run: Context, attempt: Attempt) -> Job | Gone | NoAnswer:
    answer = run.scheduler.find(attempt.name, run.clusters)
    claimant = run.folder.attempt(attempt.number).claimant()  # it may have run, and been forgotten
    if not isinstance(answer, Job) and JobId.is_valid(claimant):
        return Job(JobId(claimant), attempt.name)
    return answer


def adopt(run: Context, attempt: Attempt, job: Job, how: str) -> Job:
    attempt.job_id, attempt.cluster, attempt.in_doubt = job.id, job.cluster, False
    run.progress.try_to_save()
    run.console.output({"job-id": job.id})
    avoiding = f", avoiding {in_brief(attempt.excluded)}" if attempt.excluded else ""
    where = " as a process on this machine, with no Slurm" if run.plan.scheduler == "local" else ""
    run.console.say(f"{how} job {job.id} ({attempt.name}){avoiding}{where}.")
    return job


def _in_one_line(words: str) -> str:
    lines = [re.sub(r"^sbatch: (error: )?", "", line).strip(" .") for line in words.splitlines()]
    return "; ".join(filter(None, lines)) + "."
