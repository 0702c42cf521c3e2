"""The wrapper's wait for a child, which has to survive bash's races with trapped signals."""

import subprocess

import pytest

from slurm_action.node import SOURCES

# Like the wrapper, it has another child that lives on. Without one, a lost child could not make wait hang.
LOOP = """trap 'sa_woken=1' USR1
sleep 60 >/dev/null & other=$!
for _ in {1..200}; do (%s) & sa_wait_for $!; echo $sa_status; done
kill $other"""


@pytest.mark.parametrize(
    "child, codes",
    [
        ("exit 3", {3}),
        ("kill -USR1 $$; exit 3", {3, 143}),
        ("kill -USR1 $$ $BASHPID", {138, 143}),
    ],
)
def test_a_child_that_ends_as_a_signal_arrives_is_not_waited_for_for_ever(child, codes):
    script = SOURCES["common.sh"] + LOOP % child
    said = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, timeout=45).stdout.split()
    assert len(said) == 200
    assert set(map(int, said)) <= codes


def test_the_launcher_carries_on_when_bash_loses_the_code_of_a_killed_python(local):
    python = local.write(
        "python",
        """#!/bin/bash
        [ "$2" != -S ] || { echo "$0" && exit; }
        echo >>lives
        [ "$(wc -l <lives)" -lt 45 ] || exit 7
        kill -URG $PPID; kill -KILL $$""",
    )
    python.chmod(0o755)
    for _ in range(4):
        local.write("lives", "")
        assert local.run("true", env={"SLURM_ACTION_PYTHON": python}).code == 7
