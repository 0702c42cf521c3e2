"""`uses: org/slurm-action@v1`, under act."""

import re

import pytest

from tests.support.marks import long_case
from tests.support.step import ROOT

JOB = "on: push\njobs:\n  ci:\n    runs-on: self-hosted\n"
SSH = """
          ssh-host: root@127.0.0.1:2222
          ssh-key: ${{ secrets.CLUSTER_SSH_KEY }}
          ssh-known-hosts: ${{ vars.CLUSTER_KNOWN_HOSTS }}"""


@pytest.mark.parametrize("accounting", [False, long_case(True)])
def test_a_passing_and_a_failing_step_both_upload(repository, accounting):
    code, out = repository.act(
        JOB
        + """    steps:
      - id: first
        uses: org/slurm-action@v1
        with:
          retention-days: 3
          run: |
            echo "on $SLURMD_NODENAME with $MINE and ${ACTIONS_RUNTIME_TOKEN-no token}${INPUT_RUN-}"
            echo answer=42 >>$GITHUB_OUTPUT; echo PASSED_ON=yes >>$GITHUB_ENV; echo /from/the/job >>$GITHUB_PATH
        env: {MINE: mine}
      - id: second
        uses: org/slurm-action@v1
        with:
          run: echo "second sees $PASSED_ON ${PATH%%:*}"; seq 100 >build.log; exit 205
          logs: '*.log'
      - if: always()
        run: echo "got ${{ fromJSON(steps.first.outputs.job-outputs).answer }} ${{ steps.second.outputs.exit-code }} ${{ steps.second.outputs.verdict }}"
""",
        accounting=accounting,
        artifacts=True,
    )
    assert code == 1
    for said in (
        "on n1 with mine and no token\n",
        "second sees yes /from/the/job",
        "got 42 205 failure",
        "retention-days: 3",
    ):
        assert said in out.replace("\r", "")
    passed, failed = sorted(repository.artifacts().values(), key=len)
    assert passed["attempt-1/slurm.log"] == "on n1 with mine and no token\n"
    assert failed["attempt-1/logs/build.log"].split() == [str(n) for n in range(1, 101)]
    assert failed["attempt-1/tails/logs/build.log.txt"].split() == [str(n) for n in range(41, 101)]


@pytest.mark.parametrize(
    "ssh, codes",
    [
        (False, (0, 3, 77, 143, 255)),
        long_case(False, (1, 78, 128, 205)),
        long_case(True, (0, 3, 77, 78, 255)),
    ],
)
def test_exit_codes_come_out_unchanged(repository, ssh, codes):
    steps = "".join(
        f"""
      - id: s{code}
        uses: org/slurm-action@v1
        continue-on-error: true
        with:{SSH * ssh}
          run: echo "on $SLURMD_NODENAME"; exit {code}
          retries: 0
          on-outage: ignore
      - run: echo "got ${{{{ steps.s{code}.outputs.exit-code }}}} ${{{{ steps.s{code}.outcome }}}}."
"""
        for code in codes
    )
    _, out = repository.act(f"{JOB}    steps:{steps}", ssh=ssh, artifacts=ssh)
    assert re.findall(r"\| got (\d+) (\w+)\.", out) == [
        (str(code), "failure" if code else "success") for code in codes
    ]
    assert len(re.findall(r"\| on n\d", out)) == len(codes)
    assert len(repository.artifacts()) == ssh * len(codes)
    assert ("The evidence is in /" in out) != ssh


def test_cancelling_act_cancels_the_job(repository):
    script = """"$@" & act=$!
        until [ -n "$(squeue -h -t running)" ]; do sleep 0.2; done; sleep 2
        kill -INT $act; sleep 1; kill -INT $act; wait $act
        for _ in $(seq 100); do [ -n "$(squeue -h)" ] || break; sleep 0.2; done
        squeue -h -t all -o 'job is %T'"""
    steps = "    steps:\n      - uses: org/slurm-action@v1\n        with: {run: sleep 600}\n"
    assert "job is CANCELLED" in repository.act(JOB + steps, around=["bash", "-m", "-c", script, "bash"])[1]


def test_the_readmes_first_example(repository):
    example = (ROOT / "docs/example.yml").read_text()
    assert f"```yaml\n{example}```" in (ROOT / "README.md").read_text()
    project = "project(small NONE)\nenable_testing()\nadd_test(NAME gpus COMMAND printenv SLURM_GPUS)"
    repository.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.21)\n{project}\n")
    code, out = repository.act(example, conf="PartitionName=gpu Nodes=ALL")
    assert code == 0
    assert "3 steps ran in job 1" in out
    assert "1 passed" in out


def test_the_readmes_single_step(repository, gpu_libraries):
    """The sandbox has no GPU: the driver is a stand-in."""
    example = (ROOT / "docs/example-step.yml").read_text()
    step = example[example.index("      - uses: org/") :]
    assert f"```yaml\n{step}```" in (ROOT / "README.md").read_text()
    repository.write("Makefile", "test:\n\tmkdir build; echo tested | tee build/test.log\n")
    env = {"LD_LIBRARY_PATH": str(gpu_libraries["cuda"]), "STAND_IN_DEVICES": "2"}
    code, out = repository.act(example, conf="PartitionName=gpu Nodes=ALL", env=env, artifacts=True)
    assert (code, "2 GPU(s) passed" in out) == (0, True)
    assert [files["attempt-1/logs/build/test.log"] for files in repository.artifacts().values()] == [
        "tested\n"
    ]
