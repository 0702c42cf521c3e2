"""Which requests make Slurm log in, and what an account with no login shell is told."""

import pwd
from types import SimpleNamespace

import pytest

from slurm_action.model.plan import Request
from slurm_action.slurm import checks
from slurm_action.util.errors import Rejected


@pytest.mark.parametrize(
    "arguments, header, env, option",
    [
        ([], [], {}, ""),
        (["--export=all"], [], {}, ""),
        (["--export=NIL"], [], {}, ""),
        (["--export=ALL"], ["--export=NONE"], {"SBATCH_EXPORT": "NONE"}, ""),
        (["--export=NONE"], [], {}, "--export"),
        ([], ["--export=ALL,A=b"], {}, "--export"),
        ([], [], {"SBATCH_EXPORT": "NONE"}, "--export"),
        ([], ["--get-user-env=10L"], {}, "--get-user-env"),
    ],
)
def test_what_makes_slurm_log_in(arguments, header, env, option):
    assert checks.option_that_logs_in(Request(arguments, header), env) == option


@pytest.fixture
def notices(tmp_path, monkeypatch):
    def check(shell, version):
        monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_shell=shell))
        (tmp_path / "sbatch").write_text(f"#!/bin/sh\necho '{version}'\n")
        (tmp_path / "sbatch").chmod(0o755)
        said = []
        checks.login_shell(Request(["--export=TOKEN=secret"], []), {"PATH": str(tmp_path)}, said.append)
        return said

    return check


@pytest.mark.parametrize("shell", ["/sbin/nologin", "/bin/false"])
def test_a_release_that_would_cancel_the_job_is_not_sent_it(notices, shell):
    with pytest.raises(Rejected, match=f"shell is {shell}"):
        notices(shell, "slurm-wlm 26.05.3")


@pytest.mark.parametrize("version", ["slurm 24.11.5", "a site's wrapper"])
def test_any_other_release_costs_a_notice_that_holds_no_value(notices, version):
    (notice,) = notices("/sbin/nologin", version)
    assert "Remove --export" in notice
    assert "secret" not in notice


def test_an_account_with_a_shell_is_left_alone(notices):
    assert notices("/bin/bash", "slurm 26.05.3") == []
