"""A step sees the same on the cluster as it did on the runner: each workflow runs both ways, under act."""

import re

import pytest

WORKFLOW = """on: push
env: {OF_THE_WORKFLOW: workflow, CC: workflow}
jobs:
  ci:
    runs-on: self-hosted
    env: {OF_THE_JOB: job, ENVIRONMENT: staging}
    defaults: {run: {shell: "SHELL"}}
    steps:
      - uses: actions/checkout@v7
      - shell: bash
        run: echo FC=early >>"$GITHUB_ENV"; echo "$PWD/early" >>"$GITHUB_PATH"
      ALLOCATE
      - run: echo CXX=late >>"$GITHUB_ENV"; echo "$PWD/late" >>"$GITHUB_PATH"
      - env: {CC: step}
        run: |
          echo "saw $OF_THE_WORKFLOW $OF_THE_JOB $ENVIRONMENT $CC $CXX $FC, $(first) and $(second)"
          echo "saw $(test -d "$RUNNER_TEMP" && echo a folder), and $(wc -c <"$GITHUB_EVENT_PATH") bytes"
          echo "ran on ${SLURMD_NODENAME-the runner}"
      - id: pipe
        continue-on-error: true
        run: false | tee log
      - shell: bash
        run: rm old
      - run: echo "saw $CC, ${{ steps.pipe.outcome }}, and $(ls old 2>/dev/null || echo no file)"
      - shell: OTHER
        run: print "saw perl with $ENV{CXX}\\n"
      RELEASE
"""
ALLOCATE = """- uses: org/slurm-action@v1
        with:
          command: allocate
          setup: export CC=setup CXX=setup FC=setup PATH=$PWD/module:$PATH"""
OVER_SSH = """
          ssh-host: root@127.0.0.1:2222
          ssh-key: ${{ secrets.CLUSTER_SSH_KEY }}
          ssh-known-hosts: ${{ vars.CLUSTER_KNOWN_HOSTS }}"""
MOVED = {
    "SHELL": "slurm-shell {0}",
    "OTHER": "slurm-shell perl {0}",
    "RELEASE": "- {uses: org/slurm-action@v1, with: {command: release, upload: never}}",
}
WAYS = {
    "the runner": {"SHELL": "bash", "OTHER": "perl {0}", "ALLOCATE": "", "RELEASE": ""},
    "a login node": {**MOVED, "ALLOCATE": ALLOCATE},
    "ssh": {**MOVED, "ALLOCATE": ALLOCATE + OVER_SSH},
}


@pytest.mark.parametrize("way", WAYS)
def test_steps_have_the_workflows_variables_tools_shells_and_files(repository, way):
    for tool in ("early/first", "early/second", "late/second", "module/first", "module/second"):
        repository.write(tool, f"#!/bin/sh\necho {tool}")
        (repository.root / tool).chmod(0o755)
    repository.write("old", "")
    workflow = re.sub("|".join(WAYS[way]), lambda found: WAYS[way][found[0]], WORKFLOW)
    code, out = repository.act(workflow, ssh=way == "ssh")
    assert code == 0
    assert re.findall(r"\| saw (.*)", out) == [
        "workflow job staging step late early, early/first and late/second",
        "a folder, and 2 bytes",
        "workflow, failure, and no file",
        "perl with late",
    ]
    assert re.findall(r"\| ran on (.*)", out) == ["the runner" if way == "the runner" else "n1"]
