"""Array scripts in the forms that sites' manuals and workflow tools use, and a way to run each both ways."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from .both_ways import Script
from .step import Step, until

SEES = "printenv | grep ^SLURM_ARRAY_ | sort"
GATE = "until [ -e {} ]; do sleep 0.2; done"


@dataclass
class ArrayScript:
    body: str
    shows: str
    """Text that plain sbatch must leave in the output or a file, so that two broken runs cannot agree."""
    options: str = ""
    """For sbatch's command line. {up} stands for what `before` has printed."""
    files: dict = field(default_factory=dict)
    before: str = ""
    after: str = ""
    """Bash that runs before the submission, and once the array has its id, which is then in $id."""
    verdicts: str = ""
    """Of all attempts, if they are not all success."""


def upstream(body, indices="1-3"):
    return f"sbatch --parsable -o /dev/null --array={indices} --wrap '{body}'"


def downstream(dependency, body, more=""):
    """The array is held until then, so that the dependency cannot come too late."""
    job = f"sbatch -Q -o /dev/null --kill-on-invalid-dep=yes -d {dependency}:$id {more} --wrap '{body}'"
    return f"{job}; scontrol release $id"


SCRIPTS = {
    "a range": ArrayScript(f"#SBATCH --array=0-2\n{SEES}", "SLURM_ARRAY_TASK_COUNT=3"),
    "a list with a step": ArrayScript(f"#SBATCH -a 1,10-14:4\n{SEES}", "SLURM_ARRAY_TASK_STEP=4"),
    "one high index": ArrayScript(SEES, "SLURM_ARRAY_TASK_MIN=1000", options="--array=1000"),
    "a PBS directive": ArrayScript(f"#PBS -t 3-4\n{SEES}", "SLURM_ARRAY_TASK_MAX=4"),
    "a line of a list for each task": ArrayScript(
        """#SBATCH --array=1-2
        #SBATCH --job-name=align
        #SBATCH --output=%x_%A_%3a.out
        #SBATCH --error=%x_%A_%a.err
        sample=$(sed -n "${SLURM_ARRAY_TASK_ID}p" samples.txt)
        echo "$sample"; echo "no $sample" >&2""",
        "no liver",
        files={"samples.txt": "heart\nliver\n"},
    ),
    "work divided by the count": ArrayScript(
        """#SBATCH --array=2-6:2
        place=$(((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN) / SLURM_ARRAY_TASK_STEP))
        seq $place $SLURM_ARRAY_TASK_COUNT 9 >part-$SLURM_ARRAY_TASK_ID""",
        "2\n5\n8\n",
    ),
    "each job's own id in its file's name": ArrayScript(
        '#SBATCH --array=1-2\n#SBATCH -o job-%j.log\n[ -e "job-$SLURM_JOB_ID.log" ] && echo "mine: $SLURM_ARRAY_TASK_ID"',
        "mine: 2",
    ),
    "all append to one file": ArrayScript(
        "#SBATCH --array=1-3%1\n#SBATCH -o all.log --open-mode=append\necho task $SLURM_ARRAY_TASK_ID",
        "old\ntask 1\ntask 2\ntask 3\n",
        files={"all.log": "old\n"},
    ),
    "each empties one file": ArrayScript(
        "#SBATCH --array=1-2%1\n#SBATCH -o all-%A.log -e all.err\necho task $SLURM_ARRAY_TASK_ID | tee /dev/stderr",
        "task 2",
    ),
    "the throttle": ArrayScript(
        """#SBATCH --array=1-3%1
        mkdir busy || echo overlap; sleep 0.3; echo $SLURM_ARRAY_TASK_ID >>order; rmdir busy
        scontrol show job $SLURM_ARRAY_JOB_ID | grep -o -m1 'ArrayTaskThrottle=[0-9]*'""",
        "ArrayTaskThrottle=1",
    ),
    "a task raises the throttle": ArrayScript(
        f"""#SBATCH --array=1-2%1
        touch began-$SLURM_ARRAY_TASK_ID
        scontrol update job=$SLURM_ARRAY_JOB_ID ArrayTaskThrottle=2 &>/dev/null
        {GATE.format("began-2")}; echo side by side""",
        "side by side",
    ),
    "a task finds and renames itself by its index": ArrayScript(
        """#SBATCH --array=1-2
        me=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
        scontrol update job=$me Comment=sample-$SLURM_ARRAY_TASK_ID
        squeue -h -j $me -o '%i %F %K %T %k'""",
        "ARRAY_2 ARRAY 2 RUNNING sample-2",
    ),
    "a task counts the others": ArrayScript(
        "#SBATCH --array=1-3%1\nsqueue -h -r -t pending -j $SLURM_ARRAY_JOB_ID -o %i | sort", "ARRAY_3"
    ),
    "a task looks its script up": ArrayScript(
        """#SBATCH --array=1-2
        path=$(scontrol show job ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID | sed -n 's/ *Command=//p')
        cat "$(dirname "$path")/beside.txt" """,
        "found it",
        files={"beside.txt": "found it\n"},
    ),
    "srun, as submitit writes it": ArrayScript(
        f"""#SBATCH --array=0-1%2
        #SBATCH --job-name=submitit --signal=USR2@90 --open-mode=append --wckey=submitit
        #SBATCH --output=%A_%a_0_log.out --error=%A_%a_0_log.err
        srun --unbuffered --output %A_%a_%t_task.out bash -c '{SEES}'""",
        "SLURM_ARRAY_JOB_ID=ARRAY",
    ),
    "a wrapper for each task, as Nextflow writes them": ArrayScript(
        """#SBATCH --array 0-1
        #SBATCH -J nf-ALIGN -o /dev/null --no-requeue --signal B:USR2@30
        declare -a array=(work/aa work/bb)
        bash ${array[SLURM_ARRAY_TASK_ID]}/.command.run &>${array[SLURM_ARRAY_TASK_ID]}/.command.log""",
        "ran bb 1",
        files={f"work/{name}/.command.run": f"echo ran {name} $SLURM_ARRAY_TASK_ID" for name in ("aa", "bb")},
    ),
    "a program saves, and requeues its index twice": ArrayScript(
        """#SBATCH --array=1-2 --requeue --open-mode=append
        me=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
        echo "$me ${SLURM_RESTART_COUNT:-0}" >>saved-$SLURM_ARRAY_TASK_ID
        [[ $SLURM_ARRAY_TASK_ID == 1 || $SLURM_RESTART_COUNT == 2 ]] || scontrol requeue $me
        exit 0""",
        "ARRAY_2 0\nARRAY_2 1\nARRAY_2 2\n",
        options="--hold",
        after=downstream("afterok", "cat saved-* >gathered"),
        verdicts="success preempted preempted success",
    ),
    "each task waits for its own of an earlier array": ArrayScript(
        "#SBATCH --array=1-2\necho down $SLURM_ARRAY_TASK_ID >>order; touch down-$SLURM_ARRAY_TASK_ID",
        "up 2\ndown 2\nup 1\ndown 1\n",
        options="--dependency=aftercorr:{up}",
        before=upstream(
            f"[ $SLURM_ARRAY_TASK_ID = 2 ] || {GATE.format('down-2')}; echo up $SLURM_ARRAY_TASK_ID >>order",
            "1-2",
        ),
    ),
    "all wait for a whole earlier array": ArrayScript(
        "#SBATCH --array=1-2\ncat up-*",
        "1\n2\n3\n",
        options="--dependency=afterok:{up}",
        before=upstream("sleep 1; echo $SLURM_ARRAY_TASK_ID >up-$SLURM_ARRAY_TASK_ID"),
    ),
    "a later array waits task by task": ArrayScript(
        f"""#SBATCH --array=1-2 --hold
        [ $SLURM_ARRAY_TASK_ID = 2 ] || {GATE.format("down-2")}; echo up $SLURM_ARRAY_TASK_ID >>order""",
        "up 2\ndown 2\nup 1\ndown 1\n",
        after=downstream(
            "aftercorr", "echo down $SLURM_ARRAY_TASK_ID >>order; touch down-$SLURM_ARRAY_TASK_ID", "-a 1-2"
        ),
    ),
    "the first task submits the job that gathers": ArrayScript(
        """#SBATCH --array=1-3%1
        [ $SLURM_ARRAY_TASK_ID != 1 ] ||
          sbatch -Q -o /dev/null -d afterok:$SLURM_ARRAY_JOB_ID --wrap 'cat part-* >gathered'
        echo part $SLURM_ARRAY_TASK_ID >part-$SLURM_ARRAY_TASK_ID""",
        "part 1\npart 2\npart 3\n",
    ),
    "one task fails, and only the job for that case follows": ArrayScript(
        "#SBATCH --array=1-2 --hold\nexit $((SLURM_ARRAY_TASK_ID == 2 ? 3 : 0))",
        "cleaned up",
        after=downstream("afterok", "echo published >published").partition(";")[0]
        + "; "
        + downstream("afternotok", "echo cleaned up >cleaned"),
        verdicts="success failure",
    ),
    "one mail for the array": ArrayScript(
        "#SBATCH --array=1-6 --mail-type=END --mail-user=TOP/mail\ntrue", "Array Summary"
    ),
    "a mail for each task": ArrayScript(
        "#SBATCH --array=1-2%1 --mail-type=END,ARRAY_TASKS --mail-user=TOP/mail\ntrue", "Array Task"
    ),
}

MAIL = """#!/bin/sh
for to; do :; done
echo "$2" | grep -Eo 'Array (Summary|Task)' >>"$to"
"""
"""A MailProg that takes the address for a file's name."""


class Seen(NamedTuple):
    """The array's id reads ARRAY, and any other job's JOB."""

    codes: dict
    outputs: dict
    """By index. The action shows as the log what sbatch leaves in its default file."""
    files: list


def run_both_ways(folder, cluster, scripts=SCRIPTS):
    """For each name: what plain sbatch has left, what the action has, and the action's call."""
    with ThreadPoolExecutor(16) as pool:
        runs = {
            name: [pool.submit(_run, script, folder / f"{number}-{way}", cluster, way) for way in _WAYS]
            for number, (name, script) in enumerate(scripts.items())
        }
    ended = {name: [each.result() for each in both] for name, both in runs.items()}
    cluster.await_empty()  # of the jobs that depend on them
    time.sleep(1)  # and of the mail
    return {name: (_seen(*plain), _seen(*ours), ours[-1]) for name, (plain, ours) in ended.items()}


def _run(script, folder, cluster, way):
    step = Step(folder, **cluster.env)
    body = re.sub(r"(?m)^ +", "", script.body).replace("TOP", str(step.workspace))
    for name, content in {"job.sh": Script(body, "").text, **script.files}.items():
        step.write(name, content)

    def bash(text, **variables):
        env = {name: str(value) for name, value in {**step.env, **variables}.items()}
        return subprocess.check_output(["bash", "-ec", text], cwd=step.workspace, env=env, text=True).strip()

    options = script.options.format(up=bash(script.before))
    call = None if way == "sbatch" else step.start("run", script="job.sh", sbatch_args=options)
    try:
        array = call.job_id.partition("_")[0] if call else bash(f"sbatch --parsable {options} job.sh")
        bash(script.after, id=array)
        codes = until(lambda: _codes_once_ended(cluster, array, is_plain=not call), f"the end of {folder}")
        return step, array, codes, call and call.finish()
    finally:
        step.close()


_WAYS = ("sbatch", "action")


def _codes_once_ended(cluster, array, is_plain):
    time.sleep(2)  # Many runs ask at once. And a node refuses a job that it has ended within the same second.
    listed = cluster(
        "squeue", "-h", "-r", "-t", "all", "-j", array, "-O", "ArrayTaskID,State,exit_code,Reason"
    )
    rows = [line.split() for line in listed.splitlines()]
    for index, state, _, reason, *_ in rows if is_plain else ():
        if (state, reason) == ("PENDING", "BeginTime"):  # after a requeue, Slurm would wait 2 minutes
            cluster("scontrol", "update", f"job={array}_{index}", "StartTime=now+2")
            time.sleep(2)
    has_ended = all(row[1] in ("COMPLETED", "FAILED", "CANCELLED") for row in rows)
    return has_ended and {int(row[0]): tuple(row[1:3]) for row in rows}


def _seen(step, array, codes, call):
    def neutral(text):
        text = re.sub(r"(?m)^.*(\*\*\* JOB .* CANCELLED AT|_handle_signal_container).*\n", "", text)
        return re.sub(
            r"\b7[0-9]{6}(?![0-9])", "JOB", text.replace(array, "ARRAY").replace(str(step.folder), "TOP")
        )

    paths = [path for path in step.workspace.rglob("*") if path.is_file() and path.name != "job.sh"]
    files = [(neutral(str(path.relative_to(step.workspace))), neutral(path.read_text())) for path in paths]
    default = {f"slurm-ARRAY_{index}.out": index for index in codes}
    outputs = {default[name]: text for name, text in files if name in default}
    if call:
        lines = re.findall(r"(?m)^\[([0-9]+)\] (.*\n)", call.out)
        outputs = {index: neutral("".join(text for n, text in lines if int(n) == index)) for index in codes}
    # The last task to start has the array's id as its own.
    others = [(name.replace("job-ARRAY", "job-JOB"), text) for name, text in files if name not in default]
    return Seen(codes, outputs, sorted(others))
