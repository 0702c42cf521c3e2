"""From what the debuggers print to a summary's words. The frames have the forms of the real tools."""

import json
import time

import pytest

from slurm_action.evidence import hang, ranks, stack_dumps
from slurm_action.evidence.cause import Checkout
from slurm_action.github import hang as words
from slurm_action.util.redact import Redactor

SPINS = (["opal_progress"], ["__poll", "event_base_loop", "opal_progress"], [])
NO_SECRETS = Redactor({})


def eu_stack(call, line, spin=()):
    frames = [f"#0  0x00007f01 {name} - /usr/lib/libopen-pal.so.40" for name in spin]
    frames += [f"#1  0x00007f02 P{call} - /opt/mpi/lib/libmpi.so.40", "#2  0x00005501 main - ROOT/solver"]
    frames += [f"    ROOT/src/a.c:{line}:3", "#3  0x00007f03 __libc_start_call_main - /usr/lib/libc.so.6"]
    frames += ["    ../sysdeps/nptl/libc_start_call_main.h:58:16", "#4  0x00005502 _start - ROOT/solver"]
    return [f"eu-stack | {each}" for each in ["TID 1:", *frames, "TID 2:", "#0  0x00007f04 poll - /lib/c.so"]]


def gdb(*frames):
    return ['gdb | Thread 1 (Thread 0x7fe0 (LWP 1) "solver"):', *(f"gdb | #0  {each}" for each in frames)]


def process(pid, said, rank=None, size=4, node="n1", name="solver", parent=1, python=0, launch="7"):
    variables = f" OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE={size} PMIX_NAMESPACE={launch}"
    head = f"process parent={parent} python={python}{variables * (rank is not None)} name={name}"
    return [f"{node} {pid} {line}" for line in (head, *said)]


def at_lines(*lines):
    """A rank in MPI_Barrier for each line."""
    return [
        process(100 + rank, eu_stack("MPI_Barrier", line, SPINS[rank % 3]), rank, len(lines))
        for rank, line in enumerate(lines)
    ]


@pytest.fixture
def found(tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("a.c", "a.py"):
        (tmp_path / "src" / name).touch()

    def find(processes, tools="gdb,eu-stack", scope=0, nodes=("n1",), redactor=NO_SECRETS):
        lines = [f"n1 node ptrace_scope={scope} tools={tools}", "srun: a remark"]
        lines += [line for each in processes for line in each]
        (tmp_path / "log").write_text("\n".join(lines).replace("ROOT", str(tmp_path)))
        checkout = Checkout(str(tmp_path), "", redactor)
        hang.save(tmp_path, hang.of_stacks(tmp_path / "log", nodes, checkout), redactor)
        return hang.load(tmp_path, redactor)

    return find


@pytest.mark.parametrize(
    "lines, said, line",
    [
        ((9, 9, 5, 9), "rank 2 stood at @5", 5),
        ((9, 9, 9, 9), "all 4 ranks stood at @9", 9),
        ((5, 5, 9, 9), "ranks 0-1 stood at @5; ranks 2-3 at @9", 0),
        ((9, 5, 9, 6, 9), "rank 1 stood at @5; rank 3 at @6; others stood elsewhere", 0),
        ((5, 9, 5, 9, 9), "ranks 0,2 stood at @5", 5),
    ],
)
def test_ranks_that_spin_in_one_call_are_one_group(found, lines, said, line):
    for each in set(lines):
        said = said.replace(f"@{each}", f"src/a.c:{each}, in MPI_Barrier")
    stood = found(at_lines(*lines))
    assert words.headline(stood) == f"time ran out: {said}"
    assert words.place(stood) == ("src/a.c" * bool(line), line)


def test_both_debuggers_give_one_group_even_if_their_lines_interleave(found):
    frames = ("0x01 in PMPI_Barrier () from /lib/libmpi.so.40", "0x02 in main (argc=...) at ROOT/src/a.c:9")
    one, other = at_lines(9, 9)[0], process(101, gdb("0x03 in ?? () from /lib/a.so", *frames), 1, 2)
    mixed = [[line for pair in zip(one, other) for line in pair], one[len(other) :]]
    assert [group.ranks for group in found(mixed).groups] == ["0-1"]


@pytest.mark.parametrize(
    "frames, where",
    [
        (["0x01 in pause () from /lib/libc.so.6", "0x02 in relax ()", "0x03 in main ()"], "relax, in pause"),
        (["relax (n=...) at ROOT/src/a.c:4", "0x03 in main () at ROOT/src/a.c:9"], "src/a.c:4, in relax"),
        (["0x01 in __libc_pause () at ../sysdeps/pause.c:29", "0x02 in f () at /b/c.c:3"], "c.c:3, in pause"),
        (["0x01 in x () from /opt/b.so", "0x02 in dgemm_ ()", "f () at src/a.c:3"], "src/a.c:3, in dgemm_"),
        (
            [
                "0x01 in PMPI_Recv () from /opt/libmpi.so.40",
                "0x02 in pmpi_recv__ () from /opt/libmpi_mpifh.so.40",
                "0x03 in VecNorm (x=...) at /build/petsc/rvector.c:1",
                "0x04 in mpi_halo () at ROOT/src/a.c:4",
            ],
            "src/a.c:4, in MPI_Recv",
        ),
        (["0x01 in ?? ()"], "unnamed code"),
    ],
    ids=["no debug info", "a loop", "outside the repository", "a library", "Fortran and PETSc", "stripped"],
)
def test_the_users_innermost_frame_is_named(found, frames, where):
    assert words.headline(found([process(9, gdb(*frames))])) == f"time ran out: solver stood at {where}"


def test_pythons_main_thread_counts_wherever_it_is_listed(found):
    said = ['Thread 11 (idle): "Thread-1"', "    other (ROOT/src/a.py:1)", 'Thread 9 (idle): "MainThread"']
    said += ["    Event.wait (/usr/lib/python3.11/threading.py:622)", "    test_a (ROOT/src/a.py:7)"]
    [group] = found([process(9, [f"py-spy | {each}" for each in said], python=1)]).groups
    assert group.where == "src/a.py:7, in Event.wait"


def test_a_ranks_wrapper_and_helper_are_no_ranks(found):
    waiting = gdb("0x01 in __GI___wait4 () from /lib/libc.so.6", "0x02 in main ()")
    helper = gdb("0x01 in read () from /lib/libc.so.6", "0x02 in main ()")
    others = [process(50, waiting, 0, 2, name="wrapper"), process(200, helper, 1, 2, parent=101)]
    stood = found([others[0], *at_lines(9, 9), others[1]])
    assert [(group.program, group.ranks) for group in stood.groups] == [("solver", "0-1")]


def test_two_programs_ranks_are_kept_apart(found):
    second = [process(200 + rank, eu_stack("MPI_Recv", 5), rank, 2, launch="8") for rank in (0, 1)]
    stood = found([*at_lines(9, 9), *second])
    assert [(group.launch, group.ranks) for group in stood.groups] == [(1, "0-1"), (2, "0-1")]


@pytest.mark.parametrize(
    "variables, number",
    [
        ("SLURM_PROCID=0", None),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", None),
        ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 RANK=7", 3),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", 3),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 PMI_RANK=3 PMI_SIZE=4", 3),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=3 PMIX_NAMESPACE=prterun@1", 3),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.0", None),
        ("PMIX_RANK=1 RANK=5 WORLD_SIZE=8", 5),
        ("PMI_RANK=x PMI_SIZE=4", None),
    ],
)
def test_the_innermost_launcher_gives_the_rank(variables, number):
    rank = ranks.of(dict(pair.split("=") for pair in variables.split()))
    assert (rank and rank.number) == number


@pytest.mark.parametrize(
    "said, how, fix",
    [
        ([], {"tools": ""}, "Install eu-stack (elfutils) or gdb"),
        ([], {"tools": "py-spy"}, "Install eu-stack (elfutils) or gdb"),
        (["gdb | ptrace: Operation not permitted."], {"scope": 1}, "PR_SET_PTRACER"),
        (["gdb | ptrace: Operation not permitted."], {"scope": 2}, "ptrace_scope is 2 there. Ask the site"),
        (["gdb | It did not finish in 5 s."], {}, "Raise teardown-timeout"),
        ([], {}, "Raise teardown-timeout"),
        (["gdb | virtual memory exhausted"], {}, "gdb: virtual memory exhausted"),
    ],
)
def test_a_missing_stack_is_explained_and_nothing_is_said_of_all_ranks(found, said, how, fix):
    stood = found([*at_lines(9, 9, 9)[:2], process(9, said, 2, 3)], **how)
    assert [fix in gap for gap in stood.gaps] == [True]
    assert "ranks 0-1 stood" in words.headline(stood)


def test_a_silent_node_an_ended_rank_and_a_missing_py_spy_are_told(found):
    assert "No stacks came from n2" in found(at_lines(9, 9), nodes=("n1", "n2")).gaps[0]
    assert "as ranks 2-3 of 4" in found(at_lines(9, 9, 9, 9)[:2]).gaps[0]
    assert "pip install py-spy" in found([process(9, gdb("0x01 in Py_RunMain ()"), python=1)]).gaps[0]


def test_the_summary_is_bounded_redacted_and_only_text(found):
    name = "```<img>hunter2222" + "x" * 1900
    many = [process(n, gdb(*[f"{name} () at ROOT/src/a.c:{n}"] * 30), n - 2, 200) for n in range(2, 202)]
    stood = found(many, redactor=Redactor({"MY_TOKEN": "hunter2222"}))
    [block] = words.parts(stood)
    assert len(block) < 60_000
    assert "hunter2222" not in block + words.headline(stood)
    assert block.startswith("````text\n")
    assert "192 more stacks" in block


@pytest.mark.parametrize("text", ["", "[]", '{"groups": [{}]}', '{"groups": 1}'])
def test_a_damaged_file_shows_nothing(tmp_path, text):
    (tmp_path / "hang.json").write_text(text)
    assert hang.load(tmp_path, NO_SECRETS) == hang.Hang()


@pytest.mark.parametrize(
    "key, value",
    [
        *[("line", "null"), ("size", '"2"'), ("where", "1"), ("nodes", "{}"), ("frames", "[0]")],
        *[("tests", "[[]]"), ("gaps", "1"), ("group_count", "NaN")],
        pytest.param("tests", "[" * 20_000 + "]" * 20_000, id="nested"),
    ],
)
def test_a_file_with_a_value_of_the_wrong_type_shows_nothing(found, tmp_path, key, value):
    assert found(at_lines(9, 9)).groups
    saved = json.loads((tmp_path / "hang.json").read_text())
    (saved if key in saved else saved["groups"][0])[key] = "WRONG"
    (tmp_path / "hang.json").write_text(json.dumps(saved).replace('"WRONG"', value))
    assert hang.load(tmp_path, NO_SECRETS) == hang.Hang()


@pytest.mark.parametrize(
    "tool, filling, end, place",
    [
        ("eu-stack", " ", " - /a.so", ("", 0, "/a.so")),
        ("gdb", "T<int, ", " () at a.c:3", ("a.c", 3, "")),
        ("gdb", " at ", " ()", ("", 0, "")),
    ],
)
def test_a_very_long_frame_is_read_at_once_and_keeps_its_place(tool, filling, end, place):
    said = [f"{tool} | {line}" for line in ("TID 1:", f"#0  0x01 solve{filling * 100_000}x{end}")]
    start = time.process_time()
    (frame,) = stack_dumps.read(process(100, said)).processes[0].frames
    assert time.process_time() - start < 2
    assert "solve" in frame.function
    assert frame[1:] == place
