"""Which line gets which test's time, how the lines are divided, and that none is ever lost."""

import itertools
import json
import random

import pytest

from slurm_action.cluster_state.timings import Timings
from slurm_action.jobdir.folder import JobFolder
from slurm_action.model.shares import divide
from slurm_action.model.timings import Timing, seconds_of
from slurm_action.util.errors import Detached
from slurm_action.util.redact import Redactor
from tests.support.simulator import Fate, Simulator

PYTEST = [
    Timing("tests.test_io", "test_a[x.txt]", "", 1),
    Timing("tests.test_io", "test_a[y/z]", "", 2),
    Timing("tests.test_io.Reader", "test_b", "", 4),
    Timing("tests.test_mesh", "test_io", "", 8),
]
GOOGLETEST = [Timing("Ring", "Sum", "/src/ring_test.cc", 1), Timing("All/Heat", "Step/0", "/src/heat.cc", 2)]
CTEST = [
    Timing(name, name, "", seconds) for name, seconds in (("a.b", 1), ("a/b", 2), ("a", 4), ("mpi ring", 8))
]


@pytest.mark.parametrize(
    "run, expected",
    [
        (
            PYTEST,
            {
                "tests/test_io.py::test_a[x.txt]": 1,
                "tests/test_io.py::test_a[y/z]": 2,
                "tests/test_io.py::Reader::test_b": 4,
            },
        ),
        (PYTEST, {"tests/test_io.py": 7, "./tests/test_mesh.py": 8}),
        (PYTEST, {"test_io.py": 7, "test_mesh.py": 8}),
        (PYTEST, {"/work/tests/test_io.py": 7}),
        (PYTEST, {"tests/test_io.py::test_a": 3, "tests/test_io.py::Reader": 4}),
        (PYTEST, {"tests": 15}),
        (PYTEST, {"test_b": 4, "test_a[y/z]": 2}),
        (GOOGLETEST, {"Ring.Sum": 1, "All/Heat.Step/0": 2}),
        (GOOGLETEST, {"Ring.*": 1, "All/Heat.": 2}),
        (GOOGLETEST, {"src/ring_test.cc": 1, "heat.cc": 2}),
        (CTEST, {"a.b": 1, "a/b": 2, "a": 4, "mpi ring": 8}),
        (CTEST[::3], {"  Test  #9: a.b": 1, "  Test #10: mpi ring (Disabled)": 8}),
        ([Timing("org.x.SolverTest", "solves", "", 3)], {"src/test/java/org/x/SolverTest.java": 3}),
    ],
)
def test_a_line_names_a_test_a_class_or_a_file(run, expected):
    assert seconds_of([*expected, "unknown"], [run]) == expected


def test_a_line_has_the_time_of_the_newest_run_that_knows_it():
    older = [Timing("", "a", "", 5), Timing("", "b", "", 7)]
    assert seconds_of(["a", "b"], [[Timing("", "a", "", 1)], older]) == {"a": 1, "b": 7}


def test_an_unknown_line_counts_as_the_median_and_with_no_times_the_split_is_even():
    assert divide(["new", "a", "b", "c"], {"a": 1, "b": 9, "c": 19}, 2) == [["c"], ["new", "a", "b"]]
    assert divide(list("abcde"), {}, 2) == [["a", "c", "e"], ["b", "d"]]
    assert divide(list("abcd"), dict.fromkeys("abcd", 0), 2) == [["a", "c"], ["b", "d"]]


@pytest.mark.parametrize("seed", range(40))
def test_the_slowest_share_is_within_a_tenth_of_the_best(seed):
    rng = random.Random(seed)
    count, seconds = (
        rng.choice([2, 3]),
        {str(n): rng.choice([rng.randint(2, 5), rng.paretovariate(1)]) for n in range(7)},
    )
    best = min(
        max(sum(itertools.compress(seconds.values(), (n == share for n in places))) for share in range(count))
        for places in itertools.product(range(count), repeat=len(seconds))
    )
    assert max(sum(map(seconds.get, share)) for share in divide(list(seconds), seconds, count)) <= 1.1 * best


def any_history(rng, names):
    tests = [
        ["", name, "", rng.choice([0, 1e-9, 3e7, rng.expovariate(0.1)])]
        for name in names
        if rng.random() < 0.7
    ]
    whole = json.dumps({"version": 1, "tests": tests})
    odd = rng.choice([float("nan"), float("inf"), -1, "3", None, [], True, 10**400])
    with_odd_time = json.dumps({"version": 1, "tests": [*tests, ["", names[0], "", odd]]})
    damaged = [
        whole[: len(whole) // 2],
        "",
        "[]",
        '{"version": 9}',
        '{"version": 1, "tests": 7}',
        with_odd_time,
    ]
    return rng.choice([whole, rng.choice(damaged)])


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.many_cases
def test_every_line_is_in_exactly_one_share(tmp_path, seed):
    """Whatever the history, with retries, a killed runner, and another run that writes times all along."""
    rng = random.Random(seed)
    names = [
        rng.choice(["t{}", "a/t{}.py::x[$ y]", "é {}", "twice"]).format(n) for n in range(rng.randint(1, 25))
    ]
    listed, count = tmp_path / "tests.txt", rng.randint(1, 8)
    listed.write_text("".join(name + rng.choice(["\n", "\r\n", "\n \n"]) for name in names), "utf-8-sig")
    first = Simulator(tmp_path, [])
    first.run(shards=1, split=listed)
    plan = JobFolder(tmp_path / "job").plan()
    Timings(first.store(), plan, {}).add([Timing("", "t0", "", 1)])
    [folder] = tmp_path.glob("state/*/*/times/*")

    class BesideAnotherRun(Simulator):
        given = {}

        def _start(self, job):
            super()._start(job)
            self.given.setdefault(job.folder.parent.name, []).append(
                (job.folder / "share").read_text("utf-8")
            )
            Timings(self.store(), plan, {}).add(
                [Timing("", name, "", rng.expovariate(0.1)) for name in names]
            )
            listed.write_text("changed\n")

    for number in range(rng.randrange(4)):
        (folder / f"9{number}-{next(folder.iterdir()).name[-29:]}").write_text(any_history(rng, names))
    fates = [Fate(runs=2, end=rng.choice(["", "", "PREEMPTED", "REQUEUE"])) for _ in range(count)]
    cluster = BesideAnotherRun(tmp_path, fates, interruptions=[(rng.uniform(0, 6), Detached)])
    assert cluster.run(shards=count, split=listed, max_parallel=rng.choice([2, 8]))["verdict"] == "success"
    assert all(len(set(texts)) == 1 and texts[0] for texts in cluster.given.values())
    assert sorted(line for texts in cluster.given.values() for line in texts[0].splitlines()) == sorted(names)


def test_only_the_last_runs_of_a_step_are_kept_and_its_own_come_first(tmp_path):
    cluster = Simulator(tmp_path, [])
    cluster.run()
    plan = JobFolder(tmp_path / "job").plan()
    own, other = (Timings(cluster.store(), plan._replace(title=title), {}) for title in ("gcc", "clang"))
    for seconds, timings in enumerate([own] * 7 + [other]):
        cluster.pass_time(1)
        timings.add([Timing("", "a", "", seconds)])
    assert [run[0].seconds for run in own.newest_first()] == [6, 5, 4, 3, 2]
    assert [run[0].seconds for run in other.newest_first()] == [7, 6, 5, 4, 3]
    assert list(Timings(cluster.store(), plan, {"GITHUB_REPOSITORY": "org/other"}).newest_first()) == []


def test_a_line_matches_the_name_that_redaction_has_left_in_the_report():
    line, run = (
        "test_url[http://me:secret@example.org]",
        [Timing("", "test_url[http://***@example.org]", "", 2)],
    )
    assert seconds_of([line], [run], Redactor({}).text) == {line: 2}
