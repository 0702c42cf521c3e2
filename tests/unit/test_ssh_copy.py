"""When the runner copies the workspace or the evidence over SSH again."""

from types import SimpleNamespace

import pytest

from slurm_action.runner.ssh.client import OverSsh
from slurm_action.util.errors import Unavailable
from tests.support.simulator import Simulator


@pytest.mark.parametrize("is_away, tries", [(False, 2), (True, 121)])
def test_the_wait_for_a_filesystem_counts_from_the_end_of_a_long_copy(tmp_path, is_away, tries):
    clock, made = Simulator(tmp_path, []), []
    folder = SimpleNamespace(raise_if_removed=lambda: None, is_readable=lambda: not is_away)

    def copy():
        clock.pass_time(0 if made else 600)
        made.append(clock.now)
        raise Unavailable("Stale file handle")

    run = SimpleNamespace(_clock=clock, _folder=folder, _workspace=tmp_path)
    with pytest.raises(Unavailable):
        OverSsh._copy(run, copy, waits_for_room=False)
    assert len(made) == tries
