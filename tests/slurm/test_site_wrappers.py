"""Sites put a script of their own in front of sbatch."""

import json

import pytest

from tests.support.marks import long_case, with_accounting

LOSES_THE_CODE = '"$real" "$@" | cat; exit'
NEEDS_AN_ACCOUNT = '[[ $* == *--account* ]] || { echo "ERROR: give an account with -A"; exit %d; }'


def request_check(step, **options):
    checks = json.loads(step.cli("doctor", "--json", **options).out)["checks"]
    return next(check for check in checks if check["name"] == "request")


@pytest.mark.parametrize(
    "wrapper",
    [
        'echo Welcome; echo "error: no account is specified" >&2; shift; "$real" "$@"; echo Bye; exit',
        long_case('cat >/dev/null; : "${SITE_PROJECT:?}"'),
        long_case('"$real" --comment=site "${@:1:$#-1}" <"${@: -1}"; exit'),
    ],
)
def test_a_wrapper_that_submits_costs_no_warning(step, wrapper):
    """`shift` drops --parsable."""
    sbatch = step.shim("sbatch", wrapper)
    call = step.run("echo hello", env={"SITE_PROJECT": "ci"})
    assert (call.verdict, call.out, len(sbatch())) == (("success", 0), "hello\n", 1)
    assert "warning" not in call.err


@pytest.mark.long
@with_accounting
def test_nor_does_one_that_drops_parsable_and_chooses_the_cluster(step):
    step.shim("sbatch", 'shift; set -- --clusters=sandbox "$@"')
    call = step.run("true")
    assert (call.verdict, "warning" in call.err) == (("success", 0), False)


def test_slurms_refusal_counts_though_the_wrapper_exits_0(step):
    sbatch = step.shim("sbatch", LOSES_THE_CODE)
    call = step.run("true", partition="none-such")
    assert (call.verdict, len(sbatch())) == (("rejected", 64), 1)
    assert "Invalid partition name" in call.reason
    assert request_check(step, partition="none-such")["status"] == "fail"


@pytest.mark.long
@pytest.mark.parametrize(
    "wrapper", [NEEDS_AN_ACCOUNT % 0, f"echo Maintenance on 5 May; {NEEDS_AN_ACCOUNT % 1}"]
)
def test_a_wrapper_that_demands_an_account_rejects_the_job(step, wrapper):
    sbatch = step.shim("sbatch", wrapper)
    call = step.run("true")
    assert (call.verdict, len(sbatch())) == (("rejected", 64), 3)
    assert "give an account with -A" in call.reason
    assert request_check(step)["status"] == "fail"
    assert step.run("true", account="mine").code == 0


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"shards": 2}])
def test_a_job_behind_words_that_read_as_a_refusal_runs_once(step, options):
    sbatch = step.shim("sbatch", '"$real" "$@" >/dev/null; echo "error: no account is specified"; exit')
    call = step.run("echo ran >>runs", **options)
    assert (call.code, len(sbatch()), len(step.lines("runs"))) == (0, 1, options.get("shards", 1))


def test_doctor_does_not_blame_the_request_where_a_wrapper_allows_no_trial(step):
    step.shim(
        "sbatch", """[[ $* != *--test-only* ]] || { echo "sbatch: unknown option --test-only"; exit 2; }"""
    )
    check = request_check(step)
    assert (check["status"], check["fix"]) == ("warn", "doctor --submit tries a real job.")
