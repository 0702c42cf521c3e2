"""Secrets that a step has from somewhere else than a variable of its own."""

import pytest

from tests.support.allocation import Held
from tests.support.as_action import started_by_a_runner

TOKEN = "k3J9xQ2mZ8pLw4Rt7vBn5YcH1sDf6GaU"


def all_kept(call):
    return call.summary + "".join((call.evidence / name).read_text() for name in call.kept())


def test_no_secret_of_any_step_is_in_a_later_steps_evidence_or_in_releases(local):
    held = Held(local, env={"FIRST_KEY": "of-allocate"}, setup="echo $FIRST_KEY >>file")
    local.write("early", "of-a-later-step\n")
    held.shell("cat early")
    server = "(until [ -e go ]; do sleep 0.05; done; echo $API_TOKEN >>file; touch done) &>/dev/null &"
    held.shell(
        f"echo $DB_PASSWORD {TOKEN} >>file; {server}",
        env={"API_TOKEN": "of-a-server", "DB_PASSWORD": "of-a-file"},
    )
    text = "touch go; until [ -e done ]; do sleep 0.05; done; cat file; exit 1"
    calls = [held.run(text), held.run(text, allocation="none")]
    held.shell(text, env={"LAST_TOKEN": "of-a-later-step"})
    assert all(secret in calls[0].out for secret in ("of-allocate", "of-a-server", "of-a-file", TOKEN))
    for call in (*calls, held.release()):
        assert ("***" in all_kept(call), "of-a" in all_kept(call), TOKEN in all_kept(call)) == (
            True,
            False,
            False,
        )
    assert not (held.folder / "masks").exists()


def test_a_job_hides_the_secrets_of_its_workflow_jobs_earlier_jobs(local):
    local.env["RUNNER_TEMP"] = local.folder / "temp"
    local.run(
        "echo $API_TOKEN mask$((1))ed | tee file; echo ::add-mask::mask$((1))ed", env={"API_TOKEN": "earlier"}
    )
    assert (local.run("cat file").evidence / "attempt-1/slurm.log").read_text() == "*** ***\n"


@pytest.mark.parametrize("where", ["run", "setup", "an ordinary variable"])
def test_a_token_that_was_expanded_into_the_step_is_hidden(local, where):
    commit = "3d3c42e5aac5ba805825da76410c181273ba90b1"
    text = f"set -x; : {commit} {'$PLAIN' if 'variable' in where else TOKEN}; exit 1"
    program = started_by_a_runner(local, {"PLAIN": TOKEN} if "variable" in where else {})
    call = local.run("true", setup=text) if where == "setup" else local.run(text, program=program)
    assert TOKEN in call.out
    assert (f"{commit} ***" in all_kept(call), TOKEN in all_kept(call)) == (True, False)


def test_a_password_that_is_part_of_a_files_name_does_not_cost_the_annotation_its_file(local):
    local.write("src/postgres.c", "int main(void) {\n  return rigth;\n}\n")
    local.write("src/other.c", "")
    env = {"POSTGRES_PASSWORD": "postgres", "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": local.workspace}
    call = local.run("gcc -c src/postgres.c", env=env)
    assert ",file=src/postgres.c,line=2::" in call.out
    assert "postgres" not in all_kept(call)
