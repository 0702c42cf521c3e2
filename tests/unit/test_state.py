import fcntl
import json
import os
import shutil

import pytest

from slurm_action.cli.subcommands import report
from slurm_action.cluster_state import history, outages, quarantine
from slurm_action.cluster_state.outages import Identity
from slurm_action.cluster_state.store import Store
from slurm_action.cluster_state.sweep import sweep
from slurm_action.cluster_state.totals import add_up
from slurm_action.jobdir import job_dirs
from slurm_action.model.task import Attempt
from slurm_action.model.verdict import Verdict, judgement
from slurm_action.slurm import cluster_name
from slurm_action.slurm.client import Slurm
from slurm_action.util import files
from slurm_action.util.clock import Clock

DAY = 86400


class Settable(Clock):
    now = 1.8e9

    def time(self):
        return self.now


@pytest.fixture
def store(tmp_path):
    warnings = []
    made = Store(tmp_path, lambda _: "../odd name", Settable(), warnings.append)
    made.warnings = warnings
    return made


def is_stopped(store, commit, witnesses=2, ttl=1200):
    return bool(outages.stopping(outages.current(store, ttl), commit, witnesses))


@pytest.mark.long
def test_a_trip_is_seen_among_any_number_of_expired_reports(store):
    outages.report(store, Identity("main", "a"), "expired", 60)
    [expired] = store.folder("outages").iterdir()
    for number in range(100_000):
        if number % 50_000 == 0:  # a file takes only so many links
            source = shutil.copy(expired, expired.with_name(f"copy-{number}.json"))
        os.link(source, expired.with_name(f"{number}.json"))
    outages.report(store, Identity("a person", "b"), "maintenance", DAY, "trip")
    store.clock.now += 3600
    assert (is_stopped(store, "c"), store.warnings) == (True, [])
    assert len(os.listdir(expired.parent)) == 1


def test_who_is_stopped(store):
    outages.report(store, Identity("main", "a"), "down", 1200)
    outages.report(store, Identity("main", "b"), "down", 1200)
    assert [is_stopped(store, commit) for commit in "abc"] == [True, True, False]
    assert is_stopped(store, "c", witnesses=1)
    store.clock.now += 600
    outages.report(store, Identity("other", "d"), "down", 1200)
    assert is_stopped(store, "c")
    assert outages.open_until(outages.current(store, 1200), "c", 2) == store.clock.now + 600
    store.clock.now += 601
    assert [is_stopped(store, commit) for commit in "acd"] == [False, False, True]


@pytest.mark.parametrize(
    "reports, witnesses",
    [
        ("main:a tag:a", 1),
        ("topic:a topic:merge", 1),
        ("main:a topic:b", 2),
        ("main:a main:b tag:a", 2),
        ("main:a tag:a other-tag:a topic:b", 2),
        ("main:a main:b main:c tag:a other-tag:a", 2),
        ("main:a main:b topic:b topic:c tag:a", 3),
    ],
)
def test_witnesses_differ_in_both_branch_and_commit(store, reports, witnesses):
    for each in reports.split():
        outages.report(store, Identity(*each.split(":")), "down", 1200)
    assert is_stopped(store, "another commit", witnesses)
    assert not is_stopped(store, "another commit", witnesses + 1)


def test_a_report_counts_for_the_shorter_ttl_and_a_trip_for_its_own(store):
    outages.report(store, Identity("w", "a"), "down", 100)
    store.clock.now += 50
    assert [is_stopped(store, "a", ttl=ttl) for ttl in (40, 9999)] == [False, True]
    outages.report(store, Identity("w", "a"), "work", 5000, "trip")
    store.clock.now += 4000
    assert is_stopped(store, "z", ttl=40)
    assert len(os.listdir(store.folder("outages"))) == 1


def test_the_quarantine_keeps_the_newest_sixteen(store):
    for number in [*range(20), 4]:
        store.clock.now += 1
        quarantine.add(store, [f"n{number}"], "bad", 999)
    assert [entry.node for entry in quarantine.entries(store)] == [
        f"n{number}" for number in [*range(5, 20), 4]
    ]
    assert len(os.listdir(store.folder("quarantine"))) == 16
    assert store.folder("quarantine").parent.parent == store.root / "clusters"


def rewritten(**changes):
    return lambda path: path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def replaced(make):
    return lambda path: (path.unlink(), make(path))


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "binary": lambda path: path.write_bytes(bytes(range(256))),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:30]),
    "nested": lambda path: path.write_bytes(b"[" * 100_000),
    "huge": lambda path: os.truncate(path, 50_000_000),
    "folder": replaced(os.mkdir),
    "fifo": replaced(os.mkfifo),
    "symlink": replaced(lambda path: path.symlink_to("/dev/zero")),
    "future": rewritten(at=2e9),
    "version": rewritten(version=2),
    "types": rewritten(at="now"),
    "nan": rewritten(at=float("nan")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_is_ignored_with_one_warning(store, damage):
    outages.report(store, Identity("w", "a"), "down", 100)
    DAMAGE[damage](next(store.folder("outages").iterdir()))
    assert not is_stopped(store, "a")
    outages.report(store, Identity("w", "b"), "down", 100)
    assert is_stopped(store, "b")
    assert len(store.warnings) == 1


@pytest.mark.parametrize(
    "damage, age, suffix",
    [("cut short", 3700, ".damaged"), ("cut short", 60, ".json"), ("version", DAY, ".json")],
)
def test_what_is_not_json_is_set_aside_after_an_hour_and_then_warns_nobody(store, damage, age, suffix):
    outages.report(store, Identity("w", "a"), "down", 100)
    (path,) = store.folder("outages").iterdir()
    DAMAGE[damage](path)
    content, next_jobs_warnings = path.read_bytes(), []
    os.utime(path, (0, store.clock.now - age))
    outages.current(store, 100)
    outages.current(Store(store.root, lambda _: store.cluster, store.clock, next_jobs_warnings.append), 100)
    assert path.with_suffix(suffix).read_bytes() == content
    assert str(path.with_suffix(suffix)) in store.warnings[0]
    assert bool(next_jobs_warnings) == (suffix == ".json")


def add_history(store, verdict="success", nodes=("n1",), ran=3600, queued=1, rules=()):
    found = judgement(Verdict(verdict), "")._replace(blamed=nodes[:1] * (verdict == "node-fault"))
    attempt = Attempt(
        1, "ci", nodes=nodes, queue_seconds=queued, run_seconds=ran, rules=rules, judgement=found
    )
    history.add(store, attempt, history.Source(name="ci"))


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_history_costs_only_itself(store, damage):
    add_history(store)
    DAMAGE[damage](next(store.folder("history").iterdir()))
    add_history(store, "failure")
    found = [entry.verdict for entry in history.since(store, 0) if entry.verdict == "failure"]
    assert found == ([] if damage in ("folder", "fifo", "symlink") else ["failure"])
    assert bool(store.warnings) == (damage != "empty")


def live(store, days):
    """A job on each day. The files get the times of the store's clock."""
    for _ in range(days):
        store.clock.now += DAY
        before = set(files.under(store.root))
        add_history(store)
        outages.note_pass(store, f"job of {store.clock.now}")
        for path in set(files.under(store.root)) - before:
            os.utime(path, (store.clock.now, store.clock.now))


def kept(store):
    return [len(os.listdir(store.folder(kind))) for kind in ("history", "passes")]


def test_a_sweep_leaves_90_days_and_the_next_comes_after_a_week(store):
    outages.report(store, Identity("a person", "a"), "closed for a year", 365 * DAY, "trip")
    os.utime(*store.folder("outages").iterdir(), (0, 0))
    live(store, 95)
    sweep(store)
    assert (kept(store), is_stopped(store, "b")) == ([91, 91], True)
    live(store, 6)
    sweep(store)
    assert kept(store) == [97, 97]
    live(store, 1)
    sweep(store)
    assert (kept(store), store.warnings) == ([91, 91], [])


def test_a_sweep_removes_only_the_actions_own_files(store):
    live(store, 1)
    names = ["README", "2020-archive.tar.gz", "a.damaged", ".a.tmp"]
    for name in names:
        (store.folder("history") / name).touch()
        os.utime(store.folder("history") / name, (0, 0))
    store.clock.now += 100 * DAY
    sweep(store)
    assert set(os.listdir(store.folder("history"))) == set(names[:2])


def test_a_job_leaves_the_sweep_to_the_one_that_holds_the_lock(store):
    live(store, 95)
    with open(store.folder("sweep.lock"), "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        sweep(store)
        assert kept(store) == [95, 95]
    sweep(store)
    assert kept(store) == [91, 91]


@pytest.mark.parametrize("damage", ["folder", "fifo", "symlink"])
def test_a_damaged_lock_is_done_without(store, damage):
    live(store, 95)
    store.folder("sweep.lock").touch()
    DAMAGE[damage](store.folder("sweep.lock"))
    sweep(store)
    assert kept(store) == [91, 91]


def test_the_report_adds_up(store):
    for queued in range(1, 19):
        add_history(store, queued=queued, rules=["noise"] * (queued < 10))
    add_history(store, "node-fault", ("n1", "n2"), queued=100, rules=["noise"])
    add_history(store, "failure", ran=1800, queued=200)
    totals = add_up(history.since(store, 0), "c", DAY)
    assert (totals["attempts"], totals["node_hours"], totals["lost_node_hours"]) == (20, 20.5, 2)
    assert totals["worst_nodes"] == [{"node": "n1", "faults": 1, "attempts": 20}]
    assert totals["queue_seconds"] == {"median": 10, "p95": 100}
    assert totals["rules"] == {"noise": {"passing": 9, "failing": 1}}
    assert [line.count("█") for line in report.as_text(totals).splitlines() if "█" in line] == [
        30,
        4,
        1,
    ]
    assert '"node-fault" : 2.0' in report.as_markdown(totals)


def test_an_allocations_hours_round_as_the_total_does():
    """8.55 s on four nodes is 0.0095 hours, which the order of adding can tip either way."""
    entries = [
        history.Entry(0, Verdict.SUCCESS, 4, [], [], 0, ran, [], part, idle)
        for part, ran, idle in [("step", 4.05, 0), ("step", 0.07, 4), ("allocation", 0, 0.43)]
    ]
    totals = add_up(entries, "c", DAY)
    assert totals["allocation_node_hours"] == totals["node_hours"] == pytest.approx(0.0095, abs=0.0006)


def test_the_clusters_name_is_remembered_for_a_dead_controller(store, tmp_path):
    for name in ("sbatch", "scontrol"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'ClusterName     = Big'")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": str(tmp_path)}

    def name_of(store, env):
        return cluster_name.name_of(store, env, Slurm(env).configuration)

    assert name_of(store, env) == "big"
    (tmp_path / "scontrol").write_text("#!/bin/sh\nexit 1")
    store.clock.now += 30 * DAY
    assert name_of(store, env) == "big"
    assert name_of(store, {"PATH": "/nowhere"}) == "local"


def test_only_old_idle_job_folders_are_pruned(tmp_path):
    ages = {"20200101-000000-aaaaaaaaaaaa": 8, "20200101-000000-bbbbbbbbbbbb": 0, "not-ours": 8}
    for name, days in ages.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "lease").touch()
        os.utime(tmp_path / name / "lease", (0, (100 - days) * DAY))
        os.utime(tmp_path / name, (0, 0))
    job_dirs.prune(tmp_path, job_dirs.JOB_FOLDER, "lease", 100 * DAY)
    assert sorted(os.listdir(tmp_path)) == list(ages)[1:]


def test_nobody_is_told_to_remove_a_folder_that_is_only_out_of_reach(store, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "listdir", refuse)
    assert outages.current(store, 100) == []
    assert [each.rpartition(", which ")[2] for each in store.warnings] == [
        "cannot be read: Permission denied."
    ]
