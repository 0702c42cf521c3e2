"""A second run of a workflow takes over the job of one that was cancelled."""

import pytest

from tests.support.marks import long_case

JOB = (
    "on: push\njobs:\n  test:\n    runs-on: self-hosted\n    env: {WHICH: '${{ vars.WHICH }}'}\n    steps:\n"
)
ENTERED = """
      - uses: org/slurm-action@v1
        with: {command: enter, keep-place: 10m, nodes: 4, exclusive: true}
      - run: echo "the $WHICH run works in job $SLURM_JOB_ID"
      - if: always()
        uses: org/slurm-action@v1
        with: {command: release}
"""
SINGLE = """
      - uses: org/slurm-action@v1
        with:
          {keep-place: 10m, nodes: 4, exclusive: true, run: 'echo "the $WHICH run works in job $SLURM_JOB_ID"'}
"""
TWO_PUSHES = """fill() { sbatch -N4 --exclusive -o /dev/null --wrap 'sleep 600'; }
    await() { for _ in $(seq 600); do grep -q "$1" "$HOME/said" && break; sleep 0.1; done; }
    fill; : >"$HOME/said"
    "$@" --var WHICH=first >>"$HOME/said" 2>&1 & act=$!
    await 'Submitted job 2'; kill -INT $act; sleep 1; kill -INT $act; wait $act
    fill
    "$@" --var WHICH=second >>"$HOME/said" 2>&1 & act=$!
    await 'Took over job 2'; scancel 1; wait $act; code=$?
    cat "$HOME/said"; squeue -h -j 3 -o 'the rival is still there'; exit $code"""


@pytest.mark.parametrize("steps", [ENTERED, long_case(SINGLE)], ids=["enter", "a single job"])
def test_the_second_run_works_in_the_first_runs_job(repository, steps):
    code, out = repository.act(JOB + steps, around=["bash", "-m", "-c", TWO_PUSHES, "bash"])
    assert (code, "the first run works" in out) == (0, False)
    assert "the second run works in job 2" in out
    assert "the rival is still there" in out
