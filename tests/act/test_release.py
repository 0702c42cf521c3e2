"""A release that scripts/release cut, called under act."""

from tests.support.release import Clone

OWNER = "test-owner"
CALLER = f"""on: push
jobs:
  call:
    uses: {OWNER}/slurm-action/.github/workflows/slurm-job.yml@v1.2.3
    with:
      script: job.sh
      script-args: one 'and two'
      exclusive: "true"
"""


def test_a_pinned_workflow_runs_the_action_of_its_own_release(repository, tmp_path):
    clone = Clone(tmp_path / "clone")
    assert clone.release(OWNER, "1.2.3").stderr == ""
    action = clone.git("rev-parse", "v1.2.3^")
    mappings = []
    for ref in ("v1.2.3", action):  # v1 is not mapped, and there is no network, so any use of it fails.
        clone.git("worktree", "add", "-q", "--detach", tmp_path / ref, ref)
        mappings.append(f"--local-repository={OWNER}/slurm-action@{ref}={tmp_path / ref}")
    repository.write("job.sh", 'echo "$2 on $SLURMD_NODENAME"')
    append_mappings = ["bash", "-c", 'exec "${@:3}" "$1" "$2"', "bash", *mappings]
    code, out = repository.act(CALLER, around=append_mappings)
    assert code == 0
    assert f"{OWNER}/slurm-action@{action}" in out
    assert "| and two on n1" in out
