"""The kinds of run. Each is a function that takes a Run."""

import hashlib
import shutil
import time
from pathlib import Path

from tests.support.step import until

from . import moved
from .allocations import held
from .ledger import CONTROLLER, DISK, KILLS, STATE
from .work import (
    ENDED_BY_SLURM,
    EXITS,
    NEEDS_ITS_WHOLE_HOUR,
    OUT_OF_MEMORY,
    OUTAGE,
    PASSES,
    REJECTED,
    WORKFLOW_CANCELLED,
)

_PROFILES = """profiles:
  steady: {partition: ci, setup: export KIND=ci}
  graceful: {partition: graceful, setup: export KIND=graceful}
"""
# Each test takes as many seconds as its number says.
_RUN_THE_SHARE = """cp "$SLURM_ACTION_SHARD_FILE" $m.share-$SLURM_ACTION_ATTEMPT
sed 's|test\\(.*\\)|<testcase name="&" time="\\1"/>|; 1i<testsuite>' $m.share-$SLURM_ACTION_ATTEMPT |
  sed '$a</testsuite>' >report-$SLURM_ACTION_SHARD.xml"""
_QUEUE_SECONDS = 30
_CAN_COST_A_PLACE = {*CONTROLLER, *DISK, *KILLS, *STATE, "notice_for_status"}


def plain(run):
    rng, others = run.rng, [WORKFLOW_CANCELLED, *ENDED_BY_SLURM, REJECTED]
    outcome = rng.choice(others if rng.random() < 0.15 else [*EXITS, OUTAGE])
    if rng.random() > 0.1:
        run.job(run.work(outcome))
        return
    run.env["CUDA_VISIBLE_DEVICES"] = "7"  # the runner machine's own
    is_granted = "[[ $CUDA_VISIBLE_DEVICES == [01] && $CUDA_VISIBLE_DEVICES == $SLURM_JOB_GPUS ]]"
    run.job(run.work(outcome, [is_granted]), gpus_per_node=1)


def teardown(run):
    run.job(run.work(run.rng.choice([*EXITS, WORKFLOW_CANCELLED, *ENDED_BY_SLURM]), has_teardown=True))


def srun(run):
    """In a preemption's grace time, Slurm ends such a step and leaves its job running."""
    run.job(run.work(PASSES, in_srun=True), partition="graceful")


def memory(run):
    run.job(run.work(OUT_OF_MEMORY))


def queued(run):
    """It waits for long enough that a job which Slurm no longer showed would be given up."""
    run.job(run.work(run.rng.choice(EXITS)), sbatch_args="--begin=now+20")


def _tasks(run, indices, choices=(*EXITS, *[PASSES] * 12), **more):
    expects = [
        f"[ $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT = $SLURM_ACTION_SHARD/{len(indices)} ]",
        "echo $SLURM_ARRAY_JOB_ID >>${m%-*}.ids; [ $(sort -u ${m%-*}.ids | wc -l) = 1 ]",
    ]
    return run.work({index: run.rng.choice(choices) for index in indices}, expects, **more)


def shards(run):
    count = run.rng.randint(2, 4)
    if run.rng.random() < 0.15:
        run.job(_tasks(run, range(1, count + 1), [WORKFLOW_CANCELLED]), shards=count)
    else:
        run.job(_tasks(run, range(1, count + 1)), shards=count, max_parallel=3)


def array(run):
    first, stride = run.rng.randint(1, 50), run.rng.randint(1, 3)
    indices = range(first, first + stride * run.rng.randint(2, 4), stride)
    throttle = run.rng.choice(["", "%2"])
    run.job(_tasks(run, indices), sbatch_args=f"--array={first}-{indices[-1]}:{stride}{throttle}")


def split(run):
    """The first step splits by count, and the second by the times that the first has reported."""
    tests = [f"test{number}" for number in run.rng.sample(range(1, 100), run.rng.randint(6, 30))]
    run.write("tests.txt", "".join(f"{test}\n" for test in tests))
    for count in (2, 3):
        work = _tasks(run, range(1, count + 1), [PASSES], body=_RUN_THE_SHARE)
        if run.job(work, shards=count, split="tests.txt", junit="report-{shard}.xml").was_given_up:
            return
        shares = [
            {path.read_text() for path in run.lab.marks.glob(Path(work.mark("share-*", shard)).name)} - {""}
            for shard in work.outcomes
        ]
        if sorted(test for texts in shares for text in texts for test in text.split()) != sorted(tests):
            run.problems.append(
                f"not every test was in exactly one share, the same in each attempt: {shares}"
            )


def allocation(run):
    rng, choices = run.rng, [*EXITS, WORKFLOW_CANCELLED, *[OUT_OF_MEMORY] * (not run.lab.nfs)]
    outcomes = [*rng.choices(choices, k=rng.randint(1, 3)), rng.choice([*choices, *ENDED_BY_SLURM])]
    with held(run, "allocate", **(OUT_OF_MEMORY.options if OUT_OF_MEMORY in outcomes else {})) as calls:
        for outcome in outcomes if calls else ():
            work, shell = run.work(outcome, in_srun=outcome is PASSES and rng.random() < 0.3), None
            if rng.random() < 0.5:
                Path(work.mark("text")).write_text(work.text)
                shell = [*run.step.program, "shell", work.mark("text")]
            if run.command(work, shell=shell).was_given_up:
                return


def place(run):
    """A run is cancelled or killed while its job is queued, and the next push takes that job over."""
    since, old = time.time(), run.work(PASSES)
    begin = time.localtime(since + _QUEUE_SECONDS * (3 if run.lab.nfs else 1))
    options = {"keep_place": "10m", "sbatch_args": time.strftime("--begin=%FT%T", begin)}
    how = {**run.settings, **run.request, **options, **old.options}
    how["env"] = {**run.env, "SLURM_ACTION_JOB_DIR": run.folder_of(old)}
    first = run.begin(["run"], run.folder_of(old), False, how)
    until(lambda: "job-id" in first.outputs or first.process.poll() is not None, "a job", 900)
    if first.process.poll() is None:
        run.rng.choice([first.process.terminate, first.kill_for_good])()
    first.process.wait()
    if time.time() < time.mktime(begin):
        Path(old.mark("over")).touch()  # so its work must never begin
    with run.lab.sound_disk():
        if first.code > 0 and not DISK & run.met(since):  # as GitHub does when the workflow job ends
            shutil.rmtree(run.folder_of(old))
    ended = run.job(run.work(run.rng.choice(EXITS)), **options)
    is_taken = first.outputs.get("job-id") in [each["job_id"] for each in ended.attempts or ()]
    run.events["places taken over" if is_taken else "places lost to a fault"] += 1
    if not (is_taken or run.met(since, time.mktime(begin)) & _CAN_COST_A_PLACE):
        run.problems.append("the queued job was not taken over")


def race(run):
    run.write(".github/slurm.yml", _PROFILES)
    del run.request["partition"]
    work = run.work(run.rng.choice([*EXITS, WORKFLOW_CANCELLED]), ['[ "$KIND" = $SLURM_JOB_PARTITION ]'])
    run.job(work, profile="steady, graceful")


def fitted(run):
    """After a quick pass, the job outgrows its fitted limit, and then passes with its whole time."""
    for outcome in (PASSES, NEEDS_ITS_WHOLE_HOUR):
        work = run.work(outcome)
        run.job(work, fit_time="true", time="1h")
    run.events["fitted limits outgrown"] += bool(work.noted("outgrew"))


def fetch(run):
    size = run.rng.randint(2, 20)
    work = run.work(PASSES, body=f"head -c {size}M /dev/urandom >big.bin; sha256sum <big.bin >$m.digest")
    if not run.job(work, fetch="big.bin").was_given_up:
        path = run.step.workspace / "big.bin"
        digest = hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else "missing"
        if [f"{digest}  -"] != work.lines_of("digest"):
            run.problems.append(f"the {size} MB that were fetched are not those that the job wrote: {digest}")


KINDS = {
    "plain": (plain, 50),
    "teardown": (teardown, 4),
    "srun": (srun, 5),
    "memory": (memory, 2),
    "queued": (queued, 2),
    "shards": (shards, 3),
    "array": (array, 3),
    "split": (split, 2),
    "allocation": (allocation, 4),
    "enter": (moved.by_enter, 5),
    "slurm_shell": (moved.by_slurm_shell, 2),
    "place": (place, 3),
    "race": (race, 3),
    "fitted": (fitted, 2),
    "ssh": (plain, 3),
    "ssh_shards": (shards, 1),
    "ssh_allocation": (allocation, 1),
    "ssh_enter": (moved.by_enter, 2),
    "ssh_fetch": (fetch, 3),
}
"""The numbers say how many of 100 runs are of that kind. A name that begins with ssh runs over SSH."""
