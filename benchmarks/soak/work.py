"""What the soak's jobs do, and the end that each must come to."""

import shlex
from typing import NamedTuple

# The lock is held by whatever is left of an attempt.
_BEGINNING = """export m={marks}${{SLURM_ACTION_SHARD:+-$SLURM_ACTION_SHARD}}
piece=$(sed -zn s/^SLURM_ARRAY_JOB_ID=//p /proc/$PPID/environ | tr -dc 0-9) # as Slurm has set it
export job=${{piece:-$SLURM_JOB_ID}}${{piece:+_$SLURM_ACTION_SHARD}}
exec 9>$m.lock; flock -n 9 || touch $m.overlap
[ ! -e {marks}.over ] || touch {marks}.late
echo $SLURM_ACTION_ATTEMPT $job >>$m.began
trap 'exit 0' TERM
echo "Logging in with $SOAK_TOKEN" """
# Work that is ended exits 0, to tempt a false green.
_COUNTING = """trap 'exit 0' TERM
for ((i = 1; i <= {lines}; i++)); do echo "$SLURM_ACTION_ATTEMPT $i"; sleep 0.3 & wait $!; done
echo $SLURM_ACTION_ATTEMPT $job >>$m.finished"""
# No product can save a command whose own write fails, so a fault of the disk waits for these few lines.
_ON_A_SOUND_DISK = "exec 8<${{m%/*}}/disk.lock; flock -s 8\n{text}\nexec 8<&-"
# Two of the three leave the command's process group.
_HANG = "timeout 3000 sleep 3000 & setsid sleep 3000 & sleep 3000 & wait"
_MEET_THE_LIMIT = f"until scontrol update job=$job EndTime=now+5; do :; done; {_HANG}"
# It fails, which must change no verdict.
_TEARDOWN = "echo $SLURM_ACTION_ATTEMPT $SLURM_JOB_ID >>{marks}.teardown; exit 9"


def through_srun(text):
    """Runs text once as a Slurm step, and ignores its exit code.

    srun fails while the controller is away. A request that timed out can leave a step that holds the CPU.
    """
    mark = "$m.srun-$SLURM_ACTION_ATTEMPT"
    step = shlex.quote(f"touch {mark}; {text}")
    return f"until [ -e {mark} ]; do srun --overlap -N1 -n1 bash -c {step} || sleep 1; done"


class Outcome(NamedTuple):
    verdict: str
    code: int
    ending: str = ""
    options: dict = {}


PASSES = Outcome("success", 0, "exit 0")
EXITS = [*[PASSES] * 6, *(Outcome("failure", code, f"exit {code}") for code in (1, 3, 143, 205, 255))]
OUTAGE = Outcome("outage", 78, "exit 78")
WORKFLOW_CANCELLED = Outcome("cancelled", 130, _HANG)
ENDED_BY_SLURM = [
    Outcome("cancelled", 130, f"until scancel $job; do sleep 1; done; {_HANG}"),
    Outcome("timeout", 124, _MEET_THE_LIMIT),
]
REJECTED = Outcome("rejected", 64, options={"partition": "none"})
OUT_OF_MEMORY = Outcome("out-of-memory", 137, through_srun("exec tail /dev/zero"), {"mem": "100M"})
NEEDS_ITS_WHOLE_HOUR = Outcome(
    "success",
    0,
    f"""until shown=$(scontrol show job $job); do sleep 1; done
[[ $shown == *TimeLimit=00:* ]] || exit 0
echo $SLURM_ACTION_ATTEMPT $job >>$m.outgrew; {_MEET_THE_LIMIT}""",
)


class Work(NamedTuple):
    """One command, for a plain run, a step or all shards of a run."""

    marks: str
    """The start of the paths at which it notes what it did."""
    lines: int
    outcomes: dict
    """By shard. With no shards, the one key is None."""
    expects: tuple = ()
    """Shell conditions on its variables and GPUs. It notes each that does not hold."""
    meets: tuple = ()
    """The marks of the steps that must run beside it."""
    body: str = ""
    """Shell text that uses the workspace, after the counting."""
    in_srun: bool = False
    has_teardown: bool = False

    @property
    def expected(self):
        """The lowest shard that fails decides."""
        return next((each for each in self.outcomes.values() if each is not PASSES), PASSES)

    @property
    def text(self):
        counting = _COUNTING.format(lines=self.lines)
        endings = "".join(f"{shard or '*'}) {each.ending} ;;\n" for shard, each in self.outcomes.items())
        return "\n".join(
            [
                _BEGINNING.format(marks=self.marks),
                *(f"{{ {each}; }} || echo {shlex.quote(each)} >>$m.unmet" for each in self.expects),
                *(f"until [[ -e {of}.began || -e {of}.over ]]; do sleep 0.3; done" for of in self.meets),
                through_srun(counting) if self.in_srun else counting,
                _ON_A_SOUND_DISK.format(text=self.body) if self.body else "",
                f"case $SLURM_ACTION_SHARD in\n{endings}esac",
            ]
        )

    @property
    def options(self):
        teardown = {"teardown": _TEARDOWN.format(marks=self.marks)} if self.has_teardown else {}
        return {"run": self.text, **teardown}

    def mark(self, name, shard=None):
        return f"{self.marks}{f'-{shard}' if shard else ''}.{name}"

    def lines_of(self, name, shard=None):
        try:
            with open(self.mark(name, shard)) as file:
                return file.read().splitlines()
        except FileNotFoundError:
            return []

    def noted(self, name, shard=None):
        """The attempts, each as its number and job id, that got as far as this mark."""
        return [(int(number), job_id) for number, job_id in map(str.split, self.lines_of(name, shard))]
