"""What `enter` moves, as GitHub's own runner calls a shell. tests/act/test_moved.py compares whole workflows."""

import os
import subprocess
import sys
import uuid

import pytest

from slurm_action.config import titles
from slurm_action.github.step_names import StepNames
from slurm_action.util import dependencies
from tests.support.allocation import check_endings, table_in

WHERE = 'echo "${SLURM_ACTION_ATTEMPT:+node}"'
KEEP = {"SLURM_ACTION_ALLOCATION": "none"}
WORKFLOW = """name: CI
jobs:
  other:
    steps: [{name: Of another job, run: true}]
  ci:
    steps:
      - name: Download
        run: echo downloading
      - run: |
          ls
          echo "built with ${{ matrix.cc }}"
      - id: tests
        name: Run the tests
        run: exit 3
      - uses: ./.github/actions/outer
      - name: Lint
        shell: /bin/bash {0}
        run: echo linted
"""


def test_every_shell_moves_with_its_own_flags(job, local):
    (local.folder / "shims/pwsh").write_text('#!/bin/sh\n[ "${2%.ps1\\\'}" != "$2" ] && eval "$2"\n')
    (local.folder / "shims/pwsh").chmod(0o755)
    (local.folder / "shims/python").symlink_to(sys.executable)
    job.enter()
    pipe = f"false | true; {WHERE}"
    cases = [
        ("bash -e {0}", ".sh", pipe, 0, "node\n"),
        ("bash --noprofile --norc -e -o pipefail {0}", ".sh", pipe, 1, ""),
        ("sh -e {0}", ".sh", f"{WHERE}; false; echo after", 1, "node\n"),
        ("bash -c 'source {0}' own words", ".sh", f'false; {WHERE} "$0 $1"', 0, "node own words\n"),
        ("python {0}", ".py", "import os; print(os.environ['SLURM_ACTION_ATTEMPT'])", 0, "1\n"),
        ("perl {0} --fast", "", 'print "$ENV{SLURM_ACTION_ATTEMPT} @ARGV"', 0, "1 --fast"),
        ("pwsh -command \". '{0}'\"", ".ps1", WHERE, 0, "node\n"),
        ("bash -e {0}", ".sh", "", 0, ""),
    ]
    for shell, suffix, text, code, out in cases:
        call = job.run(text, shell=shell, suffix=suffix)
        assert (shell, call.code, call.out.removesuffix("\n")) == (shell, code, out.removesuffix("\n"))
    assert len(table_in(job.action("release").summary)) == len(cases)
    assert job.run(WHERE).out == "\n"


def test_a_moved_steps_output_ends_as_it_was_written(job):
    job.enter()
    check_endings(job)


def test_any_other_call_of_a_shell_gets_what_it_would_have_got(job, local):
    job.enter()
    download = job.temp / f"{uuid.uuid4()}.sh"
    download.write_text('env | sort; echo "$0 $# $1 $SHELLOPTS"; cat; greet; exit 7')
    odd = {"my-flag": "a b", "BASH_FUNC_greet%%": "() { echo hello; }", "SHELLOPTS": "pipefail:nounset"}
    odd["BASH_ENV"] = str(local.write("startup", "echo started"))

    def through_an_action(path):
        call = "import subprocess, sys; sys.exit(subprocess.call(['bash', *sys.argv[1:]]))"
        argv, env = [sys.executable, "-c", call, download, "a b"], {**job.variables, **odd, "PATH": path}
        done = subprocess.run(argv, env=env, input="its input\n", capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    with_shells, without = job.env["PATH"], job.env["PATH"].partition(":")[2]
    assert with_shells.partition(":")[0].endswith("/shells")
    assert through_an_action(with_shells) == through_an_action(without)
    assert through_an_action(with_shells)[1].endswith("its input\nhello\n")
    hook = local.write("../hook.sh", WHERE)  # the runner itself calls a job's hook
    assert job.run("", shell=f"bash -e {hook}").out == "\n"


def test_a_moved_step_has_the_variables_that_only_bash_understands(job, local):
    job.enter()
    env = {"my-flag": "a b", "BASH_FUNC_greet%%": "() { echo hello; }", "SHELLOPTS": "errexit"}
    env["BASH_ENV"] = local.write("startup", "echo started; export FLAGS+=-g")
    call = job.run(
        "printenv my-flag FLAGS; greet; type -P bash; false; echo after", shell="bash {0}", env=env
    )
    assert (call.code, call.out) == (1, f"started\na b\n-g\nhello\n{local.env['PATH'].split(':')[1]}/bash\n")


@pytest.mark.parametrize("code, inputs, runs", [(77, {}, 1), (78, {}, 1), (77, {"infra_codes": "true"}, 2)])
def test_a_moved_steps_77_and_78_are_its_own_unless_the_workflow_says_otherwise(
    job, local, code, inputs, runs
):
    job.enter(retries=1, **inputs)
    assert job.run(f"echo >>runs; exit {code}").code == code
    assert (len(local.lines("runs")), local.cli("outage", "status").code) == (runs, 0)


def test_a_python_that_a_step_puts_on_the_path_moves_too(job, local):
    job.enter()
    job.run(f'mkdir venv; ln -s {sys.executable} venv/python; echo "$PWD/venv" >>"$GITHUB_PATH"')
    call = job.run(
        "import os, sys; print(os.environ['SLURM_ACTION_ATTEMPT'], sys.executable)", shell="python {0}"
    )
    assert call.out == f"1 {local.workspace}/venv/python\n"


def test_release_names_each_step_says_where_it_ran_and_counts_those_that_got_past(job, local):
    local.write(".github/workflows/ci.yml", "\ufeff" + WORKFLOW.replace("\n", "\r\n"))
    local.write(".github/workflows/broken.yaml", "jobs: [")
    local.write(".github/actions/outer/action.yml", "runs: {steps: [{uses: org/tools/inner@v1}]}")
    inner = "{name: Tools, runs: {steps: [{name: Check, run: '${{ inputs.command }}'}]}}"
    local.write("../_actions/org/tools/v1/inner/action.yaml", inner)
    job.run("echo before")
    job.enter()
    assert job.run("echo downloading", env=KEEP).out == "downloading\n"
    job.run('ls\necho "built with gcc"')
    assert job.run("exit 3", env={"GITHUB_ACTION": "tests"}).code == 3
    assert job.run("false").summary.startswith("### ❌ Tools: Check:")
    job.run("echo linted", shell="/bin/bash {0}", suffix="")
    for download in ("#!/bin/sh\necho installing", "-----BEGIN KEY", "\x1f\x8b\0"):
        (job.temp / str(uuid.uuid4())).write_text(download)
    done = job.action("release")
    node = os.uname().nodename
    assert [(row["step"], row["name"], row["on"]) for row in table_in(done.summary)] == [
        ("", "Download", "the runner"),
        ("1", "Run ls", node),
        ("2", "tests", node),
        ("3", "Tools: Check", node),
        ("", "Lint", "the runner"),
    ]
    assert "(1 shell step got past enter and ran on the runner)" in done.summary.splitlines()[0]
    assert "Lint. Put slurm-shell before such a step's shell" in done.err
    assert (done.code, "step-3-Tools-Check/result.json" in done.kept()) == (0, True)


def test_steps_with_one_text_are_told_apart_by_their_order_only_if_all_of_them_ran(local):
    uses = "[{name: Library, uses: ./build}, {name: Tests, uses: ./build}, {name: A, run: ls}, {name: B, run: ls}]"
    local.write(".github/workflows/ci.yml", f"jobs: {{ci: {{steps: {uses}}}}}")
    local.write(
        "build/action.yml", "{name: Build, runs: {steps: [{run: 'make ${{ inputs.a }}'}, {uses: ./build}]}}"
    )
    names = StepNames({"GITHUB_WORKSPACE": str(local.workspace), "GITHUB_JOB": "ci"}, may_install=False)
    both = [("make lib", "make"), ("make tests", "make")]
    assert names.names_of(both) == ["Library: Run make ...", "Tests: Run make ..."]
    assert names.names_of([both[1], ("ls", "ls"), ("cc", "cc")]) == ["Build: Run make ...", "Run ls", "cc"]


@pytest.mark.parametrize("path", ["code", "src/code"])
def test_steps_keep_their_names_when_the_checkout_has_a_path(local, path):
    local.write(f"{path}/.github/workflows/ci.yml", WORKFLOW)
    names = StepNames({"GITHUB_WORKSPACE": str(local.workspace), "GITHUB_JOB": "ci"}, may_install=False)
    assert names.names_of([("echo linted", "echo")]) == ["Lint"]


@pytest.mark.parametrize(
    "text, is_warned", [("true", True), ("echo '<testsuite/>' >r.xml", False), ("false", False)]
)
def test_release_warns_if_all_steps_passed_and_none_wrote_a_report(job, text, is_warned):
    job.enter(junit="$BUILD/*.xml, r.xml")
    job.run(text)
    assert (
        "No step wrote a report that matches junit: $BUILD/*.xml" in job.action("release").err
    ) == is_warned


def test_a_long_path_leaves_room_in_the_heading_for_why_a_test_failed(job, local):
    why = f"Test {'/some-long-folder' * 12}/examples/ring produced a result that differs"
    local.write("r", f'<testsuite><testcase name="ring"><failure message="{why}"/></testcase></testsuite>')
    job.enter(junit="r.xml")
    heading = job.run("cp r r.xml; false").summary.splitlines()[0]
    assert "ring, Test .../examples/ring produced a result that differs" in heading


def test_pyyaml_is_asked_for_only_when_a_step_needs_a_name(local, monkeypatch):
    asked = []
    monkeypatch.setattr(dependencies, "need", asked.append)
    local.write(".github/workflows/ci.yml", WORKFLOW)
    names = StepNames({"GITHUB_WORKSPACE": str(local.workspace), "GITHUB_JOB": "ci"}, may_install=True)
    assert (names.names_of([]), asked) == ([], [])
    assert (names.names_of([("echo linted", "echo")]), asked) == (["Lint"], ["yaml"])


def test_with_no_workflow_to_read_a_step_is_known_by_its_programs(job):
    job.enter()
    job.run('ls; printf "%s\\n" x\nfor a in b; do CC=gcc env true; done\nif ! make --version; then sort; fi')
    job.run("echo linted | sort", shell="/bin/bash {0}")
    done = job.action("release")
    assert [row["name"] for row in table_in(done.summary)] == ["make, sort", "a shell step"]
    assert done.summary.startswith("### ⚠️ ci: all steps on the nodes passed (1 shell step got past")


@pytest.mark.parametrize("command, verdict", [("enter", ("rejected", 64)), ("allocate", ("success", 0))])
def test_if_no_step_reached_the_nodes_release_fails_after_enter_and_warns_after_allocate(
    job, command, verdict
):
    job.action(command)
    job.run("echo tested", shell="/bin/bash {0}")
    done = job.action("release")
    assert (done.verdict, "No step ran on the nodes" in done.err) == (verdict, True)
    assert "no step ran on the nodes" in done.summary.splitlines()[0]


def test_slurm_shell_moves_any_shell_and_obeys_none(job):
    job.enter()
    assert job.run(WHERE, shell="slurm-shell /bin/bash {0}").out == "node\n"
    assert job.run(f"{WHERE}; false | true", shell="slurm-shell {0}", env=KEEP).verdict == (None, 1)
    done = job.action("release")
    assert [row["on"] == "the runner" for row in table_in(done.summary)] == [False, True]
    assert "got past" not in done.summary + done.text


def test_after_a_failed_enter_no_step_runs_on_the_runner_unasked(job, local):
    assert job.action("enter", setup="exit 4").code == 4
    call = job.run("touch ran", env={"GITHUB_ACTIONS": "true"})
    assert (call.code, "SLURM_ACTION_ALLOCATION: none" in call.out) == (64, True)
    assert (job.action("release").code, (local.workspace / "ran").exists()) == (0, False)


def test_enter_fails_if_it_cannot_reach_later_steps_and_is_not_for_the_command_line(job, local):
    assert job.action("enter", env={"GITHUB_PATH": "/dev/full"}).verdict == ("infrastructure", 75)
    assert "On the command line, use allocate" in local.cli("enter").reason


@pytest.mark.parametrize(
    "download",
    [
        "curl -fsS https://downloads.example.org/a.tgz",
        "git clone https://git.example.org/a/b",
        f"{sys.executable} -m pip download -q --retries 1 -i https://index.example.org/simple absent",
        "python3 -c \"import urllib.request as r; r.urlopen('https://downloads.example.org/a.tgz')\"",
    ],
    ids=lambda text: text.split()[0].rpartition("/")[2],
)
def test_a_step_that_fails_for_want_of_a_network_names_the_line_that_keeps_it_on_the_runner(job, download):
    job.enter(retries=0)
    assert job.run("true").code == 0
    call = job.run(f"unshare --net {download}")  # a node with no network at all
    assert call.code not in (0, 78)
    assert (
        "no network: if so, keep this step on the runner, with env: {SLURM_ACTION_ALLOCATION: none}"
        in call.err
    )


@pytest.mark.parametrize(
    "text",
    [
        'AUTH="$(printf %s "hunter2" | base64)"; make',
        'login "a";hunter2;b"',
        'echo "$(echo "a\nhunter2\nb")"',
        "cat >key <<END\nhunter2\nEND",
        "login --password \\\nhunter2",
    ],
)
def test_no_argument_is_taken_for_a_program(text):
    assert "hunter2" not in titles.step_title(text, {}) + titles.title("", text, {"GITHUB_JOB": "ci"})
