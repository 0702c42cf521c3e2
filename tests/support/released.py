"""The code of earlier releases, to start runs that today's code then carries on."""

import subprocess

from .step import ROOT, until

RELEASES = ["2718aeb", "0aa9388"]
WAITS = 'echo before; until [ -e go ]; do sleep 0.1; done; echo after; echo a=1 >>"$GITHUB_OUTPUT"; echo ran >>runs'


def launcher_of(commit, folder):
    """It needs this repository's history."""
    archive = ["git", "-c", "safe.directory=*", "archive", commit, "src", "scripts"]
    subprocess.run(["tar", "-x"], cwd=folder, input=subprocess.check_output(archive, cwd=ROOT), check=True)
    return "bash", folder / "scripts/slurm-action"


def left_running(step, released, text, **options):
    call = step.begin(text, program=released, **options).wait_for("before")
    until(lambda: list(call.job_dir.glob("shown*")), "the note of what was shown")
    call.kill_for_good()
    return call
