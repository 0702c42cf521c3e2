"""keep-place and racing profiles on the simulator, with the runner killed at each point."""

import json
import re
import shutil

import pytest

from slurm_action.cluster_state import quarantine
from slurm_action.cluster_state.places import Places
from slurm_action.config import origin
from slurm_action.placement.scripts import KNOCK_SECONDS
from slurm_action.util.errors import Detached, Interrupted, Rejected
from tests.support.marks import long_case
from tests.support.simulator import Fate, Fuse, Simulator, verdicts

NEVER = 1e9


class Killed(Exception):
    """Stands for no exception of the product's, and so ends the simulator's launcher."""


def cancel_after(cluster, seconds, **options):
    cluster.interruptions = [(cluster.now + seconds, Interrupted)]
    result = cluster.run(**{"job_dir": "old", "keep_place": "10m", **options})
    assert result["verdict"] == "cancelled"


def kill_after(cluster, seconds, **options):
    cluster.interruptions = [(cluster.now + seconds, Detached)]
    with pytest.raises(Detached):
        cluster.run(resumes_after=Killed, **{"job_dir": "old", "keep_place": "10m", **options})
    forget_real_time(cluster)


def forget_real_time(cluster):
    """A lease bears the real clock's time, and the simulator's is another."""
    for lease in cluster.folder.glob("*/lease"):
        lease.unlink()


def profiles(folder, **texts):
    folder.mkdir(exist_ok=True)
    named = texts or {name: f"partition: {name}" for name in "abc"}
    (folder / "slurm.yml").write_text("profiles:\n" + "".join(f"  {n}: {{{t}}}\n" for n, t in named.items()))
    return {"config": folder / "slurm.yml", "profile": ", ".join(named)}


def check_the_rest(cluster, most_passes=1):
    """Lets every job that is left in the queue start."""
    for job in cluster.jobs:
        job.fate.queued = 0
    cluster.pass_time(KNOCK_SECONDS + 3 + 20)
    assert len(cluster.passed) <= most_passes
    assert cluster.most_at_work <= 1
    assert [job.id for job in cluster.jobs if job.alive or job.idled > KNOCK_SECONDS + 2] == []
    assert quarantine.entries(cluster.store()) == []


@pytest.mark.parametrize("end", [cancel_after, kill_after])
def test_the_next_run_takes_the_job_over_and_says_how_long_it_has_waited(tmp_path, end):
    cluster = Simulator(tmp_path, [Fate(queued=200)])
    end(cluster, 60)
    shutil.rmtree(tmp_path / "old")
    cluster.pass_time(60)
    [attempt] = cluster.run(keep_place="10m")["attempts"]
    assert (attempt["job_id"], attempt["waited_before_seconds"], cluster.passed) == ("1", 120, ["1"])
    assert "Its place in the queue has already waited 2m." in cluster.err
    assert Places(cluster.store()).read() == []


def test_a_wait_goes_on_through_any_number_of_queue_timeouts(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=250)])
    results = [cluster.run(keep_place="10m", queue_timeout="100s") for _ in range(3)]
    assert [result["verdict"] for result in results] == ["queue-timeout", "queue-timeout", "success"]
    assert len(cluster.jobs) == 1
    assert re.search(
        r"[^ .]\. A run that begins within 10m takes over its place in the queue.$", results[0]["reason"]
    )


@pytest.mark.parametrize("end", [cancel_after, kill_after])
def test_a_place_that_nobody_took_does_no_work(tmp_path, end):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER)])
    end(cluster, 20)
    check_the_rest(cluster, most_passes=0)
    assert cluster.most_at_work == 0


@pytest.mark.parametrize("end", [cancel_after, kill_after])
@pytest.mark.parametrize("later, state", [(500, "PENDING"), (700, "CANCELLED")])
def test_any_run_removes_a_place_once_it_has_expired(tmp_path, end, later, state):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER)])
    end(cluster, 300)
    cluster.pass_time(later)
    cluster.run(name="other")
    assert cluster.jobs[0].state == state
    assert len(Places(cluster.store()).read()) == (state == "PENDING")


@pytest.mark.parametrize("change", [{"time": "2h"}, {"mem": "1G"}, {"sbatch_args": "--nice=5"}])
def test_a_changed_request_queues_anew_and_cancels_the_place(tmp_path, change):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER)])
    cancel_after(cluster, 20, time="1h")
    cluster.run(**{"keep_place": "10m", "time": "1h", **change})
    assert [job.state for job in cluster.jobs] == ["CANCELLED", "COMPLETED"]


def test_a_matrix_that_the_action_cannot_see_keeps_all_of_its_places(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=100), Fate(queued=100)])
    cancel_after(cluster, 5, partition="a")
    [place] = (tmp_path / "state").rglob("*.0.json")
    hidden = place.rename(tmp_path / "aside")  # as if the two had run side by side
    cancel_after(cluster, 5, partition="b")
    hidden.rename(place)
    cancel_after(cluster, 5, partition="a")
    assert [job.state for job in cluster.jobs] == ["PENDING", "PENDING"]


@pytest.mark.parametrize("what", ["taken", "started", "expired"])
def test_a_run_that_was_taken_for_dead_queues_again_at_no_cost(tmp_path, what):
    cluster = Simulator(tmp_path, [Fate(queued=100 if what == "started" else 2000)])
    kill_after(cluster, 20, retries=0)
    cluster.pass_time(700 if what == "expired" else 200)
    cancel_after(cluster, 5, job_dir="new", name="" if what == "taken" else "other", keep_place="1h")
    assert verdicts(cluster.attach("old"))[-1] == "success"
    assert "which costs no retry" in cluster.err
    # The run that had taken the job has given it up again, so the first run gets it back.
    assert cluster.jobs[0].state == {"taken": "COMPLETED", "started": "FAILED", "expired": "CANCELLED"}[what]
    check_the_rest(cluster)


@pytest.mark.parametrize(
    "damage", ["", "{", "[]", '{"version": 1}', "processes", "seen_at", "lease", "request"]
)
def test_a_damaged_place_costs_only_the_saving(tmp_path, damage):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER)])
    cancel_after(cluster, 20)
    [path] = (tmp_path / "state").rglob("*.0.json")
    path.write_text(
        json.dumps({**json.loads(path.read_text()), damage: [1]}) if damage[:1].isalpha() else damage
    )
    assert cluster.run(keep_place="10m")["attempts"][0]["job_id"] == "2"
    check_the_rest(cluster)


def test_a_folder_of_places_that_others_can_write_to_is_not_trusted(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER), Fate(queued=NEVER)])
    cancel_after(cluster, 20)
    next((tmp_path / "state").rglob("*.0.json")).parent.chmod(0o777)
    cancel_after(cluster, 20)
    assert [job.state for job in cluster.jobs] == ["PENDING", "CANCELLED"]
    assert "is not private" in cluster.err


def test_a_job_that_starts_during_the_takeover_is_cancelled_and_another_is_queued(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=30)])
    cancel_after(cluster, 20)
    cluster.take_over = lambda *asked: cluster.pass_time(11) or Simulator.take_over(cluster, *asked)
    assert verdicts(cluster.run(keep_place="10m")) == ["success"]
    assert cluster.passed == ["2"]


@pytest.mark.parametrize(
    "first, said",
    [
        (Fate(queued=NEVER), ""),
        (Fate(reply="permanent"), "Profile a drops out, since Slurm gave it no job"),
        (Fate(reply="transient"), "Profile a drops out, since Slurm gave it no job"),
        (Fate(queued=NEVER, reason="PartitionTimeLimit"), "Profile a drops out. Its job can never start"),
        (Fate(end="BOOT_FAIL"), "Profile a drops out. Its job has ended (BOOT_FAIL)"),
    ],
)
def test_a_profile_that_is_slow_refused_or_hopeless_only_loses(tmp_path, first, said):
    refused_again = [first] * (first.reply != "id")
    cluster = Simulator(tmp_path, [first, Fate(queued=100), *refused_again, Fate(queued=NEVER)])
    [attempt] = cluster.run(**profiles(tmp_path), retries=0)["attempts"]
    assert (attempt["verdict"], attempt["profile"]) == ("success", "b")
    assert said in cluster.err
    assert not any(job.alive for job in cluster.jobs)


def test_when_every_profile_is_refused_each_refusal_is_shown(tmp_path):
    result = Simulator(tmp_path, [Fate(reply="permanent")] * 3).run(**profiles(tmp_path))
    assert result["verdict"] == "rejected"
    assert all(f"For profile {name}: a permanent refusal" in result["reason"] for name in "abc")


def test_a_retry_races_again_under_the_losers_own_options(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER), Fate(code=77), Fate(), Fate(queued=NEVER)])
    result = cluster.run(**profiles(tmp_path, a="retries: 0", b="retries: 1"))
    assert [(each["profile"], each["verdict"]) for each in result["attempts"]] == [
        ("b", "node-fault"),
        ("a", "success"),
    ]


def test_an_allocations_steps_and_its_replacement_have_the_winners_profile(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=NEVER), Fate(end="NODE_FAIL", runs=40), Fate()])
    cluster.allocate(**profiles(tmp_path, a="partition: a", b="partition: b"))
    cluster.pass_time(30)
    assert cluster.step()["attempts"][-1]["profile"] == "b"
    assert [each.arguments[0] for each in cluster.submissions] == [f"--partition={name}" for name in "abb"]


@pytest.mark.parametrize(
    "texts, said",
    [
        ({"a": "junit: a.xml", "b": "ssh-host: b"}, "a and b differ in junit, ssh-host"),
        ({"a": "sbatch-args: --chdir=/", "b": ""}, "differ in --chdir"),
        ({"a": "shards: 2", "b": "shards: 2"}, "Shards cannot race"),
        (dict.fromkeys("abcdefghi", ""), "At most 8 profiles"),
    ],
)
def test_profiles_that_cannot_race_are_refused_before_anything_is_sent(tmp_path, texts, said):
    with pytest.raises(Rejected, match=said):
        Simulator(tmp_path, []).run(**profiles(tmp_path, **texts))


def test_a_comma_can_still_be_part_of_a_profiles_name(tmp_path):
    result = Simulator(tmp_path, []).run(**profiles(tmp_path, a="", **{"'a, b'": ""}) | {"profile": "a, b"})
    assert result["attempts"][0]["profile"] == "a, b"


@pytest.mark.parametrize("first", [Fate(end="BOOT_FAIL"), Fate(end="PROLOG"), Fate(reply="transient")])
def test_a_hopeless_profile_does_not_cost_an_unlucky_one_its_retry(tmp_path, first):
    hopeless, both = Fate(queued=NEVER, reason="PartitionTimeLimit"), {"a": "mem: 1G", "b": "time: 9h"}
    cluster = Simulator(tmp_path, [first, hopeless, *[first] * (first.reply != "id"), Fate(), hopeless])
    assert verdicts(cluster.run(**profiles(tmp_path, **both))) == ["infrastructure", "success"]
    assert (
        Simulator(tmp_path / "b", [hopeless] * 2).run(**profiles(tmp_path, **both))["verdict"] == "rejected"
    )


@pytest.mark.parametrize("seconds", [2, 300])
def test_a_controller_that_is_away_at_the_start_does_not_cost_the_place(tmp_path, seconds):
    cluster = Simulator(tmp_path, [Fate(queued=500)])
    cancel_after(cluster, 20)
    cluster.silent = [(cluster.now, cluster.now + seconds)]
    assert cluster.run(keep_place="10m")["attempts"][0]["job_id"] == "1"
    assert Places(cluster.store()).read() == []


def test_a_later_run_removes_a_job_whose_takeover_slurm_did_not_hear(tmp_path):
    def unheard(*asked):
        cluster.silent = [(cluster.now, cluster.now + 20)]
        del cluster.take_over
        return cluster.take_over(*asked)

    cluster = Simulator(tmp_path, [Fate(queued=NEVER)])
    cancel_after(cluster, 20)
    cluster.take_over = unheard
    assert verdicts(cluster.run(keep_place="10m")) == verdicts(cluster.run(name="other")) == ["success"]
    assert not any(job.alive for job in cluster.jobs)


def test_a_turn_that_a_killed_run_left_empty_does_not_block_the_place_for_long(tmp_path):
    cluster = Simulator(tmp_path, [Fate(queued=300)])
    cancel_after(cluster, 20)
    [path] = (tmp_path / "state").rglob("*.0.json")
    path.with_name(path.name.replace(".0.", ".1.")).touch()
    assert cluster.run(keep_place="10m")["attempts"][0]["job_id"] == "1"


def test_profiles_that_the_step_has_made_alike_get_a_notice(tmp_path):
    cluster = Simulator(tmp_path, [])
    cluster.run(**profiles(tmp_path), partition="a")
    assert "The profiles all ask Slurm for the same" in cluster.err


def takeover(cluster, fuse, **how):
    fuse.is_lit = False
    cancel_after(cluster, 5)
    fuse.is_lit = True
    return cluster.run(keep_place="10m", **how)


def giving_up(cluster, fuse, **how):
    return cluster.run(keep_place="10m", queue_timeout="5s", **how)


def race(cluster, fuse, **how):
    return cluster.run(**profiles(cluster.folder), **how)


def takeover_of_a_race(cluster, fuse, **how):
    fuse.is_lit = False
    cancel_after(cluster, 5, **profiles(cluster.folder))
    fuse.is_lit = True
    return cluster.run(**profiles(cluster.folder), keep_place="10m", **how)


STORIES = {
    "takeover": (takeover, [40]),
    "giving up": (giving_up, [60]),
    "race": (race, [NEVER, 25, NEVER]),
    "dead heat": (race, [25, 25, 25]),
    "takeover of a race": (takeover_of_a_race, [NEVER, 40, 40]),
}


@pytest.mark.parametrize("story", [*list(STORIES)[:-1], long_case("takeover of a race")])
@pytest.mark.parametrize("for_good", [False, True], ids=["resumed", "for good"])
@pytest.mark.many_cases
def test_wherever_the_runner_dies_no_work_is_done_twice_and_no_node_is_held(
    tmp_path, monkeypatch, story, for_good
):
    fuse, (tell, waits) = Fuse(monkeypatch), STORIES[story]

    def end(folder):
        cluster = Simulator(folder, [Fate(queued=wait, runs=2) for wait in [*waits, *[60] * 3]])
        try:
            verdict = tell(cluster, fuse, resumes_after=Killed if for_good else Detached)["verdict"]
        except Detached:
            verdict = None
        left_behind = {job.id for job in cluster.jobs if job.state == "PENDING"}
        check_the_rest(cluster)
        assert left_behind.isdisjoint(cluster.passed)
        return verdict, verdict and len(cluster.passed)

    undisturbed, after_a_death = fuse.ends(end, tmp_path)
    assert after_a_death == ({(None, None)} if for_good else {undisturbed})


def event(tmp_path, kind, ref="refs/heads/main", **content):
    path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
    path.write_text(json.dumps(content))
    return {"GITHUB_EVENT_NAME": kind, "GITHUB_REF": ref, "GITHUB_EVENT_PATH": str(path)}


def test_no_two_changes_share_a_place_but_two_pushes_of_one_do(tmp_path):
    def events(sha):
        def pull(number, repository):
            return {"number": number, "head": {"sha": sha, "repo": repository and {"full_name": repository}}}

        def run(branch, repository):
            return {"head_sha": sha, "head_branch": branch, "head_repository": {"full_name": repository}}

        return [
            event(tmp_path, "push", after=sha),
            event(tmp_path, "push", "refs/heads/other"),
            event(tmp_path, "push", "refs/tags/main"),
            event(tmp_path, "schedule"),
            event(tmp_path, "pull_request", "refs/pull/1/merge", pull_request=pull(1, "org/code")),
            event(tmp_path, "pull_request_target", pull_request=pull(1, "org/code")),
            event(tmp_path, "pull_request_target", pull_request=pull(1, "fork/code")),
            event(tmp_path, "pull_request_target", pull_request=pull(2, "fork/code")),
            event(tmp_path, "pull_request_target", pull_request=pull(2, None)),
            event(tmp_path, "workflow_run", workflow_run=run("main", "org/code")),
            event(tmp_path, "workflow_run", workflow_run=run("main", "fork/code")),
            event(tmp_path, "workflow_run", workflow_run=run("other", "org/code")),
            event(tmp_path, "issue_comment", issue={"number": 1}),
            event(tmp_path, "issue_comment", issue={"number": 2}),
        ]

    first, second = ([origin.change(each) for each in events(sha)] for sha in "ab")
    assert first == second
    assert len(set(filter(None, first))) == len(first)


def test_an_event_that_does_not_say_whose_it_is_gets_no_place(tmp_path):
    empty = event(tmp_path, "pull_request_target")
    assert origin.change(event(tmp_path, "check_suite", check_suite={"head_branch": "a"})) == ""
    assert origin.change(empty) == origin.change({**empty, "GITHUB_EVENT_PATH": "/no/such/file"}) == ""


def test_jobs_differ_by_repository_workflow_job_and_every_matrix_value():
    differences = [{}, {"GITHUB_REPOSITORY": "b/b"}, {"GITHUB_WORKFLOW": "b"}, {"GITHUB_JOB": "b"}]
    differences += [{"_SLURM_ACTION_MATRIX": json.dumps({"gpu": {"kind": kind}})} for kind in "ab"]
    jobs = [origin.of({"GITHUB_REPOSITORY": "a/a", **each}, "", "/one").job for each in differences]
    assert len(set(jobs)) == len(jobs)
    assert origin.of({"GITHUB_REPOSITORY": "a/a"}, "", "/another/runner").job == jobs[0]
