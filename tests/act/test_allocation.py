"""A workflow's plain steps in one allocation, under act."""

import json
import re
import shutil

import pytest
import yaml

from tests.support.step import ROOT

PROJECT = ROOT / "examples/ring"
TEMPLATE = (ROOT / "workflows-templates/slurm-cmake.yml").read_text()
THEN_THE_QUEUE = """"$@"; code=$?; echo "just after act: $(squeue -h -o %T)."; sinfo -h -o '%R is %a'
    for _ in $(seq 200); do [ -n "$(squeue -h)" ] || break; sleep 0.2; done
    echo "in the end: $(squeue -h -o %T)."; exit $code"""


@pytest.fixture
def ring(repository):
    """The example project, on a cluster that closes its partition to new jobs once it has taken one."""
    shutil.copytree(PROJECT, repository.root, ignore=shutil.ignore_patterns(".github", "build"))
    repository.write(
        "stand-ins/sbatch",
        f"""#!/bin/sh
        echo called >>{repository.folder}/sbatch-calls
        /usr/bin/sbatch "$@" && scontrol update PartitionName=ci State=DRAIN""",
    )
    (repository.root / "stand-ins/sbatch").chmod(0o755)
    return repository


def steps_in(artifact):
    """Each step's only attempt, with its log."""
    steps = []
    for name in sorted(name for name in artifact if re.fullmatch(r"step-[^/]+/result.json", name)):
        [attempt] = json.loads(artifact[name])["attempts"]
        steps.append({**attempt, "log": artifact[name.replace("result.json", "attempt-1/slurm.log")]})
    return steps


def test_the_template_has_the_projects_own_steps():
    own = yaml.safe_load((PROJECT / ".github/workflows/tests.yml").read_text())["jobs"]["test"]["steps"]
    steps = yaml.safe_load(TEMPLATE)["jobs"]["test"]["steps"]
    assert [step for step in steps if step.get("uses") != "org/slurm-action@v1"] == own


def test_the_template_passes_on_two_nodes_with_one_sbatch_call(ring):
    code, out = ring.act(TEMPLATE, mpi=True, around=["bash", "-c", THEN_THE_QUEUE, "bash"], artifacts=True)
    assert code == 0
    assert (ring.folder / "sbatch-calls").read_text() == "called\n"
    assert "ci is drain" in out
    assert "all steps on the nodes passed" in out
    assert "just after act: RUNNING" not in out
    [artifact] = ring.artifacts().values()
    [report] = [text for name, text in artifact.items() if name.endswith("junit/build/report.xml")]
    ranks = sorted(re.findall(r"rank (\d) of 4 on (n\d)", report))
    assert ranks == [("0", "n1"), ("1", "n1"), ("2", "n2"), ("3", "n2")]


@pytest.mark.long
def test_after_a_failing_test_the_always_step_runs_on_the_same_nodes(ring):
    ring.write("src/ring.c", (PROJECT / "src/ring.c").read_text().replace("token += 1", "token += 2"))
    code, out = ring.act(TEMPLATE, mpi=True, artifacts=True)
    assert code == 1
    assert (ring.folder / "sbatch-calls").read_text() == "called\n"
    assert "1 of 2 tests failed" in out
    [artifact] = ring.artifacts().values()
    assert "step-3-Test/attempt-1/logs/build/Testing/Temporary/LastTest.log" in artifact
    steps = steps_in(artifact)
    assert [step["verdict"] for step in steps] == ["success", "success", "failure", "success"]
    assert [(step["job_id"], step["nodes"]) for step in steps] == [("1", ["n1", "n2"])] * 4
    said = ["Configuring done", "Built target test_token", "came back as 8, not 4", "Percentage Coverage"]
    for step, text in zip(steps, said):
        assert text in step["log"]


def test_plain_steps_feel_like_run_steps_and_a_failed_job_needs_no_release(repository):
    repository.write("tools/greet", '#!/bin/sh\necho "greetings from $SLURMD_NODENAME"')
    (repository.root / "tools/greet").chmod(0o755)
    workflow = """on: push
jobs:
  ci:
    runs-on: self-hosted
    defaults: {run: {shell: "slurm-shell {0}"}}
    steps:
      - uses: actions/checkout@v7
      - uses: org/slurm-action@v1
        with: {command: allocate, idle-timeout: 10s}
      - id: first
        working-directory: tools
        env: {MINE: mine}
        run: |
          echo "first has $MINE in ${PWD##*/}, and ${ACTIONS_RUNTIME_TOKEN-no token}"
          printf 'answer=42\\nverdict<<END\\nmy own\\nEND\\n' >>"$GITHUB_OUTPUT"
          echo PASSED_ON=yes >>"$GITHUB_ENV"; echo "$PWD" >>"$GITHUB_PATH"
      - shell: bash
        run: echo "the runner has $PASSED_ON on ${SLURMD_NODENAME-no node}"
      - run: |
          echo "second has $PASSED_ON, ${MINE-no more}, ${{ steps.first.outputs.answer }} and ${{ steps.first.outputs.verdict }}"
          greet; exit 3
      - run: echo "third ran on $SLURMD_NODENAME"
"""
    code, out = repository.act(workflow, around=["bash", "-c", THEN_THE_QUEUE, "bash"])
    assert code == 1
    assert "| first has mine in tools, and no token" in out
    assert "| the runner has yes on no node" in out
    assert "| second has yes, no more, 42 and my own" in out
    assert "| greetings from n1" in out
    assert "exit status 3" in out
    assert "third ran on n1" not in out
    assert "just after act: RUNNING." in out  # act leaves the folder, so only idle-timeout ends the job
    assert "in the end: ." in out


@pytest.mark.long
def test_plain_steps_run_over_ssh_with_one_login(repository):
    workflow = """
on: push
jobs:
  test:
    runs-on: self-hosted
    defaults:
      run:
        shell: slurm-shell {0}
    steps:
      - uses: actions/checkout@v7
      - uses: org/slurm-action@v1
        with:
          command: allocate
          ssh-host: root@127.0.0.1:2222
          ssh-key: ${{ secrets.CLUSTER_SSH_KEY }}
          ssh-known-hosts: ${{ vars.CLUSTER_KNOWN_HOSTS }}
      - id: build
        run: |
          mkdir build; echo 'echo "got $*"' >build/app; chmod +x build/app
          echo "$PWD/build" >>"$GITHUB_PATH"; echo A=1 >>"$GITHUB_ENV"; echo b=2 >>"$GITHUB_OUTPUT"
      - run: echo 3 >build/c
        shell: bash
      - run: app "$A" "$B" "$(cat c)" "on $SLURMD_NODENAME"
        working-directory: build
        env:
          B: ${{ steps.build.outputs.b }}
      - uses: org/slurm-action@v1
        with:
          run: app "$A" in an action step
          upload: never
      - uses: org/slurm-action@v1
        with:
          command: release
"""
    code, out = repository.act(workflow, ssh=True, artifacts=True)
    assert code == 0
    assert "got 1 2 3 on n1" in out
    assert "got 1 in an action step" in out
    [artifact] = repository.artifacts().values()
    assert len(steps_in(artifact)) == 2
    assert (repository.site.folder / "sshd-2222.log").read_text().count("Accepted publickey") == 1
