"""Fixes to take out of a copy of the product, to show that the soak finds the fault that each one mended."""

from typing import NamedTuple


class Reversal(NamedTuple):
    file: str
    fixed: str
    broken: str
    kinds: tuple
    faults: tuple

    def apply(self, package):
        text = (package / self.file).read_text()
        assert text.count(self.fixed) == 1, f"{self.file} has changed, so this reversal must change too"
        (package / self.file).write_text(text.replace(self.fixed, self.broken))


REVERSALS = {
    # Work that a preemption ended in its grace time passes, if it exits 0.
    "grace-time": Reversal(
        "model/judge.py", "if status.preempting:", "if False:", ("srun",), ("preemption_with_grace",)
    ),
    # A job passes although one of its steps was killed for memory.
    "step-memory": Reversal("model/judge.py", "if status.step_out_of_memory:", "if False:", ("memory",), ()),
    # A notice from squeue is taken for an empty queue.
    "notice": Reversal(
        "slurm/replies.py",
        "and has_heading(reply) and not has_error",
        "and not has_error",
        ("queued",),
        ("notice_for_status",),
    ),
    # A call waits for as long as state-dir hangs.
    "hung-state": Reversal(
        "util/deadline.py", "SECONDS = 3", "SECONDS = 3000", ("queued",), ("state_hangs",)
    ),
    # The runner gives up at the first write that fails.
    "full-disk": Reversal(
        "engine/calls.py", "or loop.now() >= deadline:", "or True:", ("plain",), ("disk_fills",)
    ),
    # A moved step passes although a command in its pipe has failed.
    "pipefail": Reversal("model/plan.py", "--norc -eo pipefail", "--norc -e", ("slurm_shell",), ()),
    # What setup exports beats the workflow's own variables.
    "workflow-wins": Reversal(
        "node/environment.sh", '  export "$1=$sa_value"\n', "  :\n", ("enter", "ssh_enter"), ()
    ),
    # A step that chooses one of the allocation's GPUs gets all of them.
    "fewer-gpus": Reversal(
        "placement/variables.py", "return Rank.FEWER_GPUS if", "return Rank.GPUS if", ("enter",), ()
    ),
    # A later step's evidence shows the secret that an earlier step left in a file.
    "earlier-secrets": Reversal(
        "jobdir/shared_secrets.py",
        "for path in self._paths() if content else ():",
        "for path in ():",
        ("enter",),
        (),
    ),
    # What `timeout` or `setsid` has started outlives a cancelled step.
    "stragglers": Reversal("node/processes.sh", "[ ${#sa_marked[@]} -gt 0 ]", "false", ("allocation",), ()),
    # A large file does not fit into the socket that rsync hands over.
    "large-fetch": Reversal(
        "runner/ssh/rsh.py", "os.set_blocking(sys.stdout.fileno(), True)", "pass", ("ssh_fetch",), ()
    ),
}
