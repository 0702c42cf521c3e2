"""Starts the product as GitHub's runner starts a step: from a process that has only the machine's variables."""

import json


def started_by_a_runner(step, workflow, path=(), is_action=True):
    """A `program` for Step.start. `workflow` is the `env` context, and `path` what GITHUB_PATH was given."""
    env = {**workflow, "PATH": ":".join([*map(str, path), str(workflow.get("PATH", step.env["PATH"]))])}
    if is_action:
        env["_SLURM_ACTION_ENV"] = json.dumps({name: str(value) for name, value in workflow.items()})
    assignments = [f"{name}={value}" for name, value in env.items()]
    *as_its_user, bash, launcher = step.program
    return (*as_its_user, "bash", "-c", 'env "$@"; exit', "runner", *assignments, bash, launcher)
