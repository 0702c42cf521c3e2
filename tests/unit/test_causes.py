"""The summary names what broke. The logs and reports are real: see tests/support/failures.py."""

import math
import os

import pytest

from slurm_action.evidence import cause, first_error, keep, read
from slurm_action.evidence.cause import Checkout
from slurm_action.evidence.error_forms import REACH, Place
from slurm_action.github import summary
from slurm_action.github.console import Terminal
from slurm_action.model.result import result_of
from slurm_action.model.verdict import Verdict, judgement
from slurm_action.util.redact import Redactor
from tests.support.failures import CHECKOUT, PROJECTS, RECORDED, check_out

ATTEMPT = {
    "number": 1,
    "superseded": False,
    "job_id": "7",
    "nodes": ["n1"],
    "reason": "",
    "verdict": "failure",
}
ERROR = b"src/flux.c:3:17: error: no such name\n"
BUILDING = b"[ 50%] Building C object CMakeFiles/flux.dir/src/error.c.o\n"

NAMED = {
    "gcc": ("src/flux.c:3: error: ‘rigth’ undeclared", "src/flux.c,line=3"),
    "gcc-colour": ("src/flux.c:3: error: ‘rigth’ undeclared", "src/flux.c,line=3"),
    "gcc-header": ("fatal error: hdf6.h: No such file", "src/main.c,line=1"),
    "clang": ("use of undeclared identifier 'rigth'", "src/flux.c,line=3"),
    "gfortran": ("Symbol ‘dt’ at (1) has no IMPLICIT type", "src/heat.f90,line=3"),
    "gfortran-module": ("Cannot open module file ‘netcdf4.mod’", "src/heat.f90,line=2"),
    "gfortran-runtime": ("Index '4' of dimension 1 of array 't'", "src/heat.f90,line=4"),
    "nvcc": ('identifier "idx" is undefined', "src/saxpy.cu,line=2"),
    "nvcc-option": ("Unsupported gpu architecture 'sm_10'", ""),
    "linker": ("undefined reference to `flux'", "src/main.c,line=2"),
    "linker-library": ("ld: cannot find -lhdf6", ""),
    "loader": ("libflux.so: cannot open shared object file", ""),
    "cmake": ("CMake Error: Could NOT find GSL", "CMakeLists.txt,line=3"),
    "cmake-source": ("Cannot find source file: gone.c", "CMakeLists.txt,line=3"),
    "make": ("No rule to make target 'gone.c'", ""),
    "python": ("JSONDecodeError: Expecting value", "tools/plot.py,line=4"),
    "python-chained": ("ValueError: dt is not set", "run.py,line=4"),
    "python-import": ("No module named 'mpi5py'", "run.py,line=1"),
    "python-syntax": ("SyntaxError: expected ':'", "run.py,line=2"),
    "asan": ("AddressSanitizer: heap-buffer-overflow", "src/main.c,line=4"),
    "lsan": ("LeakSanitizer: detected memory leaks", "src/main.c,line=3"),
    "ubsan": ("signed integer overflow", "src/main.c,line=2"),
    "assert": ("Assertion `n == 2' failed", "src/main.c,line=3"),
    "segfault": ("Segmentation fault ./app", ""),
    "exception": ("uncaught 'std::runtime_error': no mesh", ""),
    "mpi-abort": ("MPI_Abort on rank 1 with code 3", ""),
    "mpi-error": ("MPI_Send: MPI_ERR_RANK: invalid rank", ""),
    "mpi-signal": ("exited on signal 11 (Segmentation fault)", ""),
    "lmod": ('module(s) are unknown: "cuda/99"', ""),
    "command": ("nvfortran: command not found", ""),
    "rustc": ("cannot find value `rigth`", "src/lib.rs,line=2"),
    "ctest": ("7 of 10 tests failed: ring, rank 1 got 6", ""),
    "ctest-empty": ("No tests were found", ""),
    "googletest": ("2 of 5 tests failed: Flux.IsConserved, Expected equality", "flux_test.cpp,line=3"),
    "pytest": ("3 of 6 tests failed: test_flow.test_speed, assert 1.74 == 1.75", "test_flow.py,line=7"),
    "pytest-import": ("test_flow, ModuleNotFoundError: No module named 'mpi5py'", "test_flow.py,line=1"),
    "jest": ("flux is conserved, Error: expect(received).toBe(expected), Expected: 7, Received: 6", "flux.test.js,line=3"),
    "nextest": ("flux.conserved, assertion `left == right` failed: mass is lost", "src/lib.rs,line=2"),
    "gfortran-file": ("Cannot open file 'mesh.dat'", "heat.f90,line=2"),
    "gfortran-stop": ("ERROR STOP the time step is too long", "heat.f90,line=2"),
    "gfortran-stop-code": ("STOP 3, after: Negative density in cell 7", ""),
    "gfortran-signal": ("SIGFPE: Floating-point exception", "heat.f90,line=3"),
    "ld": ("ld: undefined reference to `flux'", ""),
    "gold": ("undefined reference to 'flux'", "src/main.c,line=2"),
    "lld": ("undefined symbol: flux", ""),
    "mpi-slots": ("not enough slots available in the system to satisfy the 999 slots", ""),
    "mpi-program": ("could not access or execute an executable: Executable: ./ring", ""),
    "mpi-exit": ("cannot open mesh.h5", ""),
    "mpich-abort": ("MPI_Abort on process 1 with code 3", ""),
    "mpich-error": ("Invalid rank has value 9", ""),
    "mpich-signal": ("An MPI rank was killed by signal 9 (SIGKILL)", ""),
    "srun-program": ("ring: No such file or directory", ""),
    "srun-resources": ("More processors requested than permitted", ""),
    "srun-signal": ("n1: tasks 0-1: Segmentation fault", ""),
    "meson": ('Dependency "hdf6" not found', "meson.build,line=2"),
    "meson-test": ("app:ring (FAIL)", ""),
    "autoconf": ("configure: error: HDF6 is needed", ""),
    "automake-test": ("1 of 2 tests failed: ring.sh", ""),
    "julia": ("DomainError with -1.0: sqrt was called with a negative", "run.jl,line=1"),
    "julia-package": ("Package MPI5 not found", "run.jl,line=1"),
    "julia-test": ("mass == 7, Evaluated: 6 == 7", "run.jl,line=4"),
    "conda": ("nothing provides hdf6 >=2 needed by flux", ""),
    "conda-missing": ("conda cannot find: hdf6", ""),
    "micromamba": ("which does not exist", ""),
    "pip-build": ("OSError: mpicc was not found", ""),
    "pip-missing": ("satisfies the requirement mpi5py", ""),
    "torchrun": ("ValueError: the batch is empty", "train.py,line=3"),
    "torchrun-killed": ("rank 1 was killed by signal 9 (SIGKILL)", ""),
    "ctest-repeat": ("1 of 4 tests failed: mesh", ""),
    "pytest-rerun": ("1 of 3 tests failed: test_flow.test_mesh, assert 6 == 7", ""),
    "unittest": ("AssertionError: 6 != 7", "test_flow.py,line=3"),
}  # fmt: skip


class Failure:
    """Collects an attempt's evidence and reads it back, as a run does."""

    def __init__(self, folder, log, report=None, logs=(), env=(), verdict=Verdict.FAILURE):
        workspace, redactor = folder / "app", Redactor(dict(env))
        written = {"log": log, **dict(logs), **({"report.xml": report} if report else {})}
        for age, (name, data) in enumerate(written.items()):
            (folder / name).write_bytes(data.replace(CHECKOUT.encode(), bytes(workspace)))
            os.utime(folder / name, (age, age))
        collector = keep.Collector(folder / "evidence/attempt-1", 60, redactor)
        collector.keep("slurm.log", folder / "log")
        reports = {path.name: path for path in folder.glob("report.xml")}
        collector.keep_workspace_files(reports, {name: folder / name for name in dict(logs)})
        collector.find_cause(Checkout(str(workspace), "", Redactor({})))
        collector.write_notes()
        attempt = {**ATTEMPT, "queue_seconds": 1, "run_seconds": 2}
        result = result_of(judgement(verdict, "The job exited with code 2."), attempt)
        self.findings = read.findings(folder / "evidence", result, redactor)
        self.cause = summary.cause(result, self.findings)
        self.summary = summary.render("ci", result, self.findings, "")
        with open(folder / "console", "wb") as out:
            summary.tell(Terminal({"GITHUB_ACTIONS": "true"}, out.fileno()), result, self.findings, "")
        self.console = (folder / "console").read_text()
        (self.annotation,) = [line for line in self.console.splitlines() if line.startswith("::error")]


def recorded(name, suffix="log"):
    path = RECORDED / f"{name}.{suffix}"
    return path.read_bytes() if path.exists() else None


def replay(name, folder):
    check_out(name, folder / "app")
    return Failure(folder, recorded(name), recorded(name, "xml"))


@pytest.mark.parametrize("name", PROJECTS)
def test_the_heading_names_a_real_failures_cause_and_its_line_is_annotated(name, tmp_path):
    failure, (words, place) = replay(name, tmp_path), NAMED[name]
    assert words in failure.summary.splitlines()[0]
    assert words in failure.annotation
    assert failure.annotation.split("::")[1].partition(",file=")[2] == place


@pytest.mark.parametrize(
    "name, counts, others",
    [
        (
            "ctest",
            "1 passed, 7 failed, 2 skipped",
            {
                "hangs": "Timeout",
                "unbuilt": "Unable to find executable: no-such-program",
                "crashes": "SEGFAULT",
                "mesh": "",
                "refine": "Failed test dependencies: mesh",
                "golden": "Required regular expression not found: residual 0.3",
            },
        ),
        ("googletest", "1 passed, 2 failed, 2 skipped", {"Flux.Throws": 'C++ exception with description "no mesh" thrown in the test body.'}),
        ("pytest", "1 passed, 3 failed, 2 skipped", {"test_flow.test_restart": 'failed on setup with "OSError: no mesh"', "test_flow.test_twice": "assert 1 == 2"}),
        ("jest", "1 passed, 1 failed, 1 skipped", {}),
        ("nextest", "2 passed, 2 failed, 0 skipped", {"flux.crashes": "process aborted with signal 6 (SIGABRT)"}),
    ],
)  # fmt: skip
def test_whatever_the_producer_calls_failed_is_named_with_its_reason(name, counts, others, tmp_path):
    tests = replay(name, tmp_path).findings.tests
    assert tests.counts() == f"Tests: {counts}."
    assert dict(list(tests.failed.items())[1:]) == others


def test_a_test_that_nextest_repeated_until_it_passed_is_flaky(tmp_path):
    assert replay("nextest", tmp_path).findings.flaky == ["flux.flaky"]


def test_a_test_that_pytest_ran_again_is_counted_once_and_is_flaky_if_it_passed(tmp_path):
    findings = replay("pytest-rerun", tmp_path).findings
    assert findings.flaky == ["test_flow.test_ring"]
    assert findings.tests.counts() == "Tests: 2 passed, 1 failed, 0 skipped."


def test_two_tests_of_one_name_are_not_a_rerun(tmp_path):
    report = b'<testsuite tests="2"><testcase name="a"/><testcase name="a"/></testsuite>'
    findings = Failure(tmp_path, b"", report).findings
    assert (findings.tests.total, findings.flaky) == (2, [])


def test_a_report_with_no_tests_gets_a_warning(tmp_path):
    failure = replay("ctest-empty", tmp_path)
    assert "::warning title=slurm-action::No tests are in the JUnit report report.xml." in failure.console
    assert "No tests are in the JUnit report" in failure.summary


@pytest.mark.parametrize(
    "name, why",
    [("asan", "AddressSanitizer: heap-buffer-overflow"), ("googletest", "Expected equality of these values: mass Which is: 6 7")],
)  # fmt: skip
def test_under_ctest_the_reason_is_the_first_error_in_the_tests_output(name, why, tmp_path):
    report = (
        b'<testcase name="t"><failure message="Failed"/><system-out><![CDATA[%s]]></system-out></testcase>'
    )
    assert Failure(tmp_path, b"", report % recorded(name)).findings.tests.failed == {"t": why}


@pytest.mark.parametrize(
    "name, expected",
    [("ctest", "7 of 9 tests failed: ring (Failed)"), ("pytest", "FAILED test_flow.py::test_speed - assert 1.74 == 1.75")],
)  # fmt: skip
def test_with_no_report_the_runners_list_beats_an_error_that_a_passing_test_printed(name, expected, tmp_path):
    assert Failure(tmp_path, recorded("python") + recorded(name)).cause == expected


def test_the_first_error_is_found_far_above_the_end(tmp_path):
    failure = Failure(tmp_path, BUILDING * 30_000 + recorded("gcc") + BUILDING * 9000 + recorded("linker"))
    assert "‘rigth’ undeclared" in failure.cause
    assert "The first error, at line 30,008 of the job's log" in failure.summary
    assert "  |     3 |   return left + rigth;" in failure.console


def test_an_error_is_found_wherever_the_pieces_are_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(first_error, "_PIECE", 1000)
    for lines in (*range(20), *range(REACH // len(BUILDING) - 9, REACH // len(BUILDING) + 9), 3000):
        (tmp_path / "log").write_bytes(BUILDING * lines + recorded("gfortran") + BUILDING * 1200)
        found, line = first_error.in_log(tmp_path / "log", Redactor({}), math.inf)
        assert (found.error.places, line) == ([Place("src/heat.f90", 3)], lines + 5)


BAR = " 50%|█████     | 5/10 [00:01<00:01, 4.9it/s]".encode()


@pytest.mark.parametrize(
    "log",
    [
        (b"\r" + BAR) * 30_000 + ERROR,
        BAR + b"\r" + ERROR.replace(b"\n", b"\r") + (BAR + b"\r") * 3000,
        b"\x1b[K[1/9] Building\r\x1b[K" + ERROR.replace(b"\n", b"\r\n"),
        b"\xff\0\n12: " + ERROR.rstrip(),
    ],
    ids=["after a bar", "overwritten by a bar", "on a terminal", "labelled and unfinished"],
)
def test_an_error_is_found_in_an_untidy_log(log, tmp_path):
    assert Failure(tmp_path, log).cause == "flux.c:3: error: no such name"


def test_a_traceback_is_followed_through_the_lines_of_other_ranks(tmp_path):
    log = b"".join(b"1: %s\n0: Waiting: step 5\n" % line for line in recorded("python-chained").splitlines())
    assert Failure(tmp_path, log).cause.endswith("run.py:4: ValueError: dt is not set")


@pytest.mark.parametrize(
    "line, expected",
    [
        ("application called MPI_Abort(MPI_COMM_WORLD, 3) - process 1", "MPI_Abort on process 1 with code 3"),
        ("ERROR: Unable to locate a modulefile for 'cuda/99'", "Unable to locate a modulefile for 'cuda/99'"),
        ("a.f90(3): error #6404: This name does not have a type.", "a.f90:3: error #6404: This name does not have a type."),
        ("ld.lld: error: undefined symbol: flux", "ld.lld: error: undefined symbol: flux"),
        ("nvlink error   : Undefined reference to 'f' in 'a.o'", "nvlink error : Undefined reference to 'f' in 'a.o'"),
        ("solver: error: the mesh is folded", "solver: error: the mesh is folded"),
    ],
)  # fmt: skip
def test_forms_that_were_not_recorded_from_a_real_run(line, expected, tmp_path):
    assert Failure(tmp_path, f"{line}\ndone\n".encode()).cause == expected


def test_an_abort_comes_with_the_complaint_before_it(tmp_path):
    log = b"ERROR: negative density\n" + recorded("mpi-abort")
    assert Failure(tmp_path, log).cause == "MPI_Abort on rank 1 with code 3, after: ERROR: negative density"


@pytest.mark.parametrize(
    "harmless",
    [
        "step 7: error: 1.5e-09",
        "Error: 0.001",
        "12:30:01: error: trying again",
        "a.c:2:7: warning: unused variable 'error' [-Wunused-variable]",
        "conftest.c:9:1: error: unknown type name 'x'",
        "/b/CMakeFiles/CMakeScratch/TryCompile-1/src.c:1:1: error: no",
        'Exception ignored in: <function f>\nTraceback (most recent call last):\n  File "a.py", line 1\nOSError: x',
        "srun: error: n1: task 0: Exited with exit code 1",
        "make: [Makefile:2: clean] Error 1 (ignored)",
        "profile: line 3: tput: command not found" + "\nworking" * 50,
    ],
)
def test_what_is_no_cause(harmless, tmp_path):
    failure = Failure(tmp_path, f"{harmless}\nrank 1 got 6\n".encode())
    assert failure.cause == "The job exited with code 2. Its last line: rank 1 got 6"


def test_an_error_in_the_oldest_of_logs_beats_the_jobs_last_words(tmp_path):
    logs = {"quiet.log": BUILDING, "make.log": ERROR, "link.log": recorded("linker")}
    failure = Failure(tmp_path, recorded("command"), logs=logs)
    assert failure.cause == "flux.c:3: error: no such name"
    assert "at line 1 of make.log" in failure.summary


def test_another_verdict_keeps_its_heading_and_shows_the_error(tmp_path):
    failure = Failure(tmp_path, recorded("python"), verdict=Verdict.TIMEOUT)
    assert failure.summary.startswith("### ❌ ci: the job ran out of time")
    assert "Before that: " in failure.annotation


@pytest.mark.parametrize("secret", ["hunter_two", "two words/a.c:1: b", "x" * 3000 + "hunter_two"])
def test_no_part_of_a_secret_is_in_the_cause(secret, tmp_path):
    log = (
        f"{secret}: error: a\na.c:1:1: error: {secret[:4]}\x1b[1m{secret[4:]} https://example.org/a?t=hush\n"
    )
    failure = Failure(tmp_path, log.encode(), env={"A_KEY": secret})
    saved = (tmp_path / "evidence/attempt-1/cause.json").read_text()
    assert failure.cause == "a.c:1: error: *** https://example.org/a?***"
    for part in ("hunter", "words", "xxx", "hush"):
        assert part not in saved


def test_a_search_that_takes_too_long_stops_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(cause, "_SECONDS", -1)
    failure = Failure(tmp_path, recorded("command"))
    assert failure.cause == "nvfortran: command not found"
    assert "The search for the first error stopped" in failure.summary


@pytest.mark.parametrize(
    "content",
    [
        *["", "[]", "{}", '{"message": ', "null"],
        '{"message": "a", "excerpt": "", "log": "", "log_line": 1e999}',
        pytest.param("[" * 200_000, id="nested"),
    ],
)
def test_a_damaged_cause_is_none(content, tmp_path):
    (tmp_path / "cause.json").write_text(content)
    assert cause.load(tmp_path, Redactor({})) == cause.Cause()


@pytest.mark.parametrize(
    "printed, expected",
    [
        ("../src/a.c", "src/a.c"),
        ("../../src/a.c", "src/a.c"),
        ("a.c", "src/a.c"),
        ("{root}/build/../src/a.c", "src/a.c"),
        ("{root}/clone/sub/c.c", "sub/c.c"),
        ("code/d.c", "my code/d.c"),
        ("twice.c", None),
        ("gone.c", None),
        ("{root}/../outside.c", None),
        ("{root}/venv/site-packages/b.py", None),
    ],
)
def test_only_a_file_of_the_repository_is_annotated(printed, expected, tmp_path):
    root = tmp_path / "app"
    clone = ("clone/.git/HEAD", "clone/sub/.git", "clone/sub/c.c")
    for name in (
        "src/a.c",
        "my code/d.c",
        "src/twice.c",
        "lib/twice.c",
        "../outside.c",
        "venv/site-packages/b.py",
        *clone,
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    found = Checkout(str(root / "build"), str(root), Redactor({})).locate(
        [Place(printed.format(root=root), 3)]
    )
    assert found == (expected and Place(expected, 3))
