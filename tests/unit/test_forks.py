"""The table of events: which checkout may go to the cluster, with real Git."""

import json
import os
import shutil

import pytest

from slurm_action.config import forks
from slurm_action.model.options import read_value
from slurm_action.util.errors import Rejected
from tests.support.forks import BASE, LABEL, GitHub, git

TARGET, RUN, BY_LABEL = "pull_request_target", "workflow_run", f"label:{LABEL}"
RUNS, NOT_THE_BASES, NOT_APPROVED, OTHER_COMMIT = (
    "runs",
    "not known to be the base's",
    "nobody has approved",
    "but the label approved",
)
EVENTS = {
    "opened": (TARGET, lambda hub: hub.pull_request()),
    "own branch": (TARGET, lambda hub: hub.pull_request(source=BASE)),
    "labeled": (TARGET, lambda hub: hub.labeled()),
    "labeled, with its merge": (TARGET, lambda hub: hub.labeled(merge="merge")),
    "labeled in capitals": (TARGET, lambda hub: hub.labeled(LABEL.upper())),
    "another label": (TARGET, lambda hub: hub.labeled("bug")),
    "unlabeled": (TARGET, lambda hub: hub.pull_request("unlabeled", label=LABEL)),
    "push after the label": (TARGET, lambda hub: hub.pull_request("synchronize", head="pushed")),
    "labeled again": (TARGET, lambda hub: hub.labeled(head="pushed", merge="merge")),  # a stale merge
    "deleted fork": (TARGET, lambda hub: hub.pull_request(source=None)),
    "deleted fork, labeled": (TARGET, lambda hub: hub.labeled(source=None)),
    "fork's run": (RUN, lambda hub: hub.workflow_run()),
    "deleted fork's run": (RUN, lambda hub: hub.workflow_run(None)),
    "own run": (RUN, lambda hub: hub.workflow_run(BASE)),
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return GitHub(tmp_path_factory.mktemp("hub"))


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def decide(hub, workspace):
    def decide(event, policy="refuse", workdir=workspace, saved=None, **env):
        trigger, make = EVENTS[event]
        file = workspace.parent / "event.json"
        file.write_bytes(json.dumps(make(hub)).encode() if saved is None else saved)
        env = {
            "PATH": os.environ["PATH"],
            "GITHUB_EVENT_NAME": trigger,
            "GITHUB_EVENT_PATH": str(file),
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_SHA": hub.commits["base"],
            **env,
        }
        try:
            forks.check(policy, str(workdir), env)
        except Rejected as refusal:
            return str(refusal)
        return RUNS

    return decide


@pytest.mark.parametrize(
    "event, policy, commit, expected",
    [
        ("opened", "refuse", "base", RUNS),
        ("opened", "refuse", "head", NOT_THE_BASES),
        ("opened", "refuse", "merge", NOT_THE_BASES),
        ("opened", "refuse", "pushed", NOT_THE_BASES),
        ("opened", "allow", "head", RUNS),
        ("opened", BY_LABEL, "base", RUNS),
        ("opened", BY_LABEL, "head", NOT_APPROVED),
        ("own branch", "refuse", "head", RUNS),
        ("own branch", BY_LABEL, "head", RUNS),
        ("labeled", "refuse", "head", NOT_THE_BASES),
        ("labeled", BY_LABEL, "head", RUNS),
        ("labeled", BY_LABEL, "pushed", OTHER_COMMIT),
        ("labeled", BY_LABEL, "forged", OTHER_COMMIT),
        ("labeled, with its merge", BY_LABEL, "merge", RUNS),
        ("labeled, with its merge", BY_LABEL, "forged", OTHER_COMMIT),
        ("labeled in capitals", BY_LABEL, "head", RUNS),
        ("another label", BY_LABEL, "head", NOT_APPROVED),
        ("unlabeled", BY_LABEL, "head", NOT_APPROVED),
        ("push after the label", BY_LABEL, "pushed", NOT_APPROVED),
        ("labeled again", BY_LABEL, "pushed", RUNS),
        ("labeled again", BY_LABEL, "merge", OTHER_COMMIT),
        ("deleted fork", "refuse", "head", "a fork that has been deleted"),
        ("deleted fork", "refuse", "base", RUNS),
        ("deleted fork, labeled", BY_LABEL, "head", RUNS),
        ("fork's run", "refuse", "base", RUNS),
        ("fork's run", "refuse", "head", NOT_THE_BASES),
        ("fork's run", "refuse", "merge", NOT_THE_BASES),
        ("fork's run", BY_LABEL, "head", "No label counts"),
        ("fork's run", "allow", "head", RUNS),
        ("deleted fork's run", "refuse", "head", NOT_THE_BASES),
        ("own run", "refuse", "head", RUNS),
    ],
)
def test_the_table(hub, workspace, decide, event, policy, commit, expected):
    hub.check_out(workspace, commit)
    assert expected in decide(event, policy)


@pytest.mark.parametrize(
    "trigger", ["pull_request", "push", "schedule", "issue_comment", "workflow_dispatch"]
)
def test_other_triggers_are_left_to_github(trigger):
    assert not forks.is_checked({"GITHUB_EVENT_NAME": trigger})


@pytest.mark.parametrize("commit, expected", [("head", RUNS), ("pushed", OTHER_COMMIT)])
def test_a_rerun_has_the_labels_event_and_so_only_its_commit(hub, workspace, decide, commit, expected):
    hub.check_out(workspace, commit)
    assert expected in decide("labeled", BY_LABEL, GITHUB_RUN_ATTEMPT="2")


@pytest.mark.parametrize(
    "commit, ref, origin, expected",
    [
        ("merge", "pull/7/merge", "org/code", RUNS),
        ("merge-of-pushed", "pull/7/merge", "org/code", OTHER_COMMIT),
        ("forged", "pull/7/head", "org/code", OTHER_COMMIT),
        ("forged", "pull/7/merge", "stranger/code", OTHER_COMMIT),
        ("newer", "origin/main", "Org/Code.git", RUNS),
        ("pushed", "origin/main", "stranger/code", OTHER_COMMIT),
    ],
)
def test_a_checkout_by_ref(hub, workspace, decide, commit, ref, origin, expected):
    hub.check_out(workspace, commit, f"refs/remotes/{ref}", origin)
    assert expected in decide("labeled", BY_LABEL)


@pytest.mark.parametrize(
    "then, policy, expected",
    [
        ("checkout {old}", "refuse", RUNS),
        ("merge -m m {head}", "refuse", NOT_THE_BASES),
        ("merge -m m {head}", BY_LABEL, RUNS),
        ("merge -m m {pushed}", BY_LABEL, OTHER_COMMIT),
        ("checkout {forged}", BY_LABEL, OTHER_COMMIT),
        ("merge --no-commit {head}", "refuse", "staged changes"),
        ("merge --squash {head}", "refuse", "staged changes"),
        ("checkout {head} -- who", "refuse", "staged changes"),
        ("worktree add pr {head}", "refuse", NOT_THE_BASES),
    ],
)
def test_a_workflow_that_calls_git_itself(hub, workspace, decide, then, policy, expected):
    hub.check_out(workspace, "base", whole=True)
    for name in ("pushed", "forged"):
        hub.fetch(workspace, name)
    git(workspace, *then.format(**hub.commits).split())
    assert expected in decide("labeled", policy)


@pytest.mark.parametrize("origin", ["org/code", "stranger/code"])
def test_a_second_checkout_counts_at_any_depth(hub, workspace, decide, origin):
    hub.check_out(workspace / "base", "base")
    assert decide("opened") == RUNS
    hub.check_out(workspace / "a/b/pr", "pushed", origin=origin)
    assert f"{workspace}/a/b/pr has the commit" in decide("opened")


def test_the_base_merged_into_the_approved_commit(hub, workspace, decide):
    hub.check_out(workspace, "head", whole=True)
    hub.fetch(workspace, "base")
    git(workspace, "merge", "-m", "m", hub.commits["base"])
    assert decide("labeled", BY_LABEL) == RUNS


def test_a_clone_with_no_remote_counts_by_what_it_has_fetched(hub, workspace, decide):
    hub.check_out(workspace, "base")
    hub.check_out(workspace / "pr", "pushed")
    git(workspace / "pr", "remote", "remove", "origin")
    assert decide("opened") == RUNS
    (workspace / "pr/.git/FETCH_HEAD").write_text("0\t\t'refs/pull/7/head' of https://example.org/org/code\n")
    assert NOT_THE_BASES in decide("opened")


def test_another_repository_may_be_at_the_top(hub, workspace, decide):
    hub.check_out(workspace, "old", origin="org/scripts")
    assert "no Git checkout" in decide("opened")
    hub.check_out(workspace / "code", "base")
    assert decide("opened") == RUNS


def test_a_working_directory_outside_the_workspace_counts(hub, workspace, decide):
    hub.check_out(workspace, "base")
    hub.check_out(workspace.parent / "temp", "head")
    assert NOT_THE_BASES in decide("opened", workdir=workspace.parent / "temp/build")


def test_a_builds_files_and_dependencies_do_not_count(hub, workspace, decide):
    hub.check_out(workspace, "base")
    (workspace / "who").write_text("generated")
    hub.check_out(workspace / "build/_deps/lib", "newer", origin="others/lib")
    assert decide("opened") == RUNS


def test_files_with_no_checkout_are_refused_and_an_empty_workspace_is_not(hub, workspace, decide):
    assert decide("opened") == RUNS
    hub.check_out(workspace, "head")
    assert "needs git" in decide("labeled", BY_LABEL, PATH="/nowhere")
    (workspace / ".git/HEAD").write_text("broken")
    assert "no commit" in decide("labeled", BY_LABEL)
    shutil.rmtree(workspace / ".git")
    assert "no Git checkout" in decide("labeled", BY_LABEL)


@pytest.mark.parametrize("event", ["labeled", "own run"])
@pytest.mark.parametrize(
    "saved", [b"", b'{"action": "lab', b"[]", b"{}", b'{"pull_request": 1}', b"\xff", b"[" * 100_000], ids=len
)
def test_a_broken_event_is_refused(hub, workspace, decide, event, saved):
    assert "missing or names no commit" in decide(event, BY_LABEL, saved=saved)


def test_a_branch_name_that_is_not_unicode_names_no_branch(hub, workspace, decide):
    hub.check_out(workspace, "head")
    saved = json.dumps(hub.workflow_run() | {"repository": BASE | {"default_branch": "\ud800"}}).encode()
    assert "not known to be the base's" in decide("fork's run", saved=saved)


@pytest.mark.parametrize("path", ["", "/nowhere"])
def test_a_missing_event_is_refused_even_with_the_base(hub, workspace, decide, path):
    hub.check_out(workspace, "base")
    assert "missing or names no commit" in decide("opened", GITHUB_EVENT_PATH=path)


def test_how_the_option_is_read():
    written = ["", "Allow", "Label: CI: run it "]
    assert [read_value("forks", each) for each in written] == ["refuse", "allow", "label:CI: run it"]
    for each in ("label", "label:", "true", "allow:me"):
        with pytest.raises(Rejected, match="refuse, allow, or label:NAME"):
            read_value("forks", each)
