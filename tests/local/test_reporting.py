"""The last moment of a run, after its verdict."""

import contextlib

from slurm_action.github.console import Terminal
from slurm_action.github.reporter import Reporter
from slurm_action.jobdir.folder import JobFolder
from slurm_action.util.clock import Clock
from slurm_action.util.redact import Redactor
from tests.support.small_disk import away


def test_a_jobs_outputs_are_not_lost_while_its_folder_is_away(local, tmp_path):
    folder = JobFolder.at(str(local.run('echo a=1 >>"$GITHUB_OUTPUT"').job_dir))
    env, outage = {"GITHUB_OUTPUT": str(tmp_path / "output")}, contextlib.ExitStack()

    class EndsTheOutage(Clock):
        def sleep(self, seconds):
            outage.close()
            super().sleep(seconds)

    reporter, result = Reporter(env, Terminal(env), Redactor({}), EndsTheOutage()), folder.result()
    reporter.begin(folder, folder.plan(), resumed=True)
    with outage:
        outage.enter_context(away(folder.path))
        assert reporter.end(result, with_evidence=True) == 0
    assert "a=1" in (tmp_path / "output").read_text().splitlines()
