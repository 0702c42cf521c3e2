"""Slurm's answers, replayed through the code that asks for them."""

import errno
import json
import os
import subprocess
from pathlib import Path

import pytest

from slurm_action.cli.wiring import Wiring
from slurm_action.config import planning, settings
from slurm_action.engine.end_conditions import with_log_lines
from slurm_action.github.console import Terminal
from slurm_action.model.judge import Facts, judge
from slurm_action.model.record import Record
from slurm_action.model.scheduler import Gone, Job, JobId, JobState, NoAnswer, Status, Submission
from slurm_action.model.task import Cause
from slurm_action.slurm import replies
from slurm_action.slurm.client import Slurm
from slurm_action.util.clock import Clock
from slurm_action.util.redact import Redactor

RECORDED = {
    path.stem: json.loads(path.read_text())
    for path in (Path(__file__).parent.parent / "recorded").glob("*.json")
}
JOB = Job(JobId("7"), "ci-abc")
SUBMISSION = Submission("ci-abc", Path("/j/ci-abc.sh"), Path("/j/log"), "/", {}, ["--time=5"])


@pytest.fixture
def ask(fp, monkeypatch):
    monkeypatch.delattr(os, "killpg")  # a fake's pid is some real process's

    def ask(command, code, out="", err="", job=JOB):
        fp.register([command, fp.any()], returncode=code, stdout=out.encode(), stderr=err.encode())
        slurm = Slurm({})
        return (
            slurm.submit(SUBMISSION)
            if command == "sbatch"
            else {"squeue": slurm.statuses, "sacct": slurm.accounts}[command]([job])[0]
        )

    return ask


@pytest.fixture(params=["22.05", "24.11"])
def replay(request, ask):
    def replay(case, command):
        recorded = RECORDED[request.param][case]
        return ask(command, *recorded[command], job=Job(JobId(recorded["id"]), "ci-abc"))

    return replay


@pytest.mark.parametrize("code", [0, 1, 77, 128, 143, 205])
def test_only_squeues_exit_code_is_believed(replay, code):
    assert replay(f"exit {code}", "squeue").exit_code == code
    assert replay(f"exit {code}", "sacct").exit_code is None


@pytest.mark.parametrize("command", ["squeue", "sacct"])
@pytest.mark.parametrize(
    "case, record, verdict",
    [
        ("exit 0", Record(phase="run", command=0, exit=0), ("success", 0)),
        ("exit 128", Record(phase="run", command=128, exit=128), ("failure", 128)),
        ("exit 205", Record(phase="run", command=205, exit=205), ("failure", 205)),
        ("exit 0", Record(phase="run"), ("infrastructure", 75)),
        ("killed", Record(phase="run"), ("infrastructure", 75)),
        ("time limit", Record(phase="run", command=0, exit=0), ("timeout", 124)),
        ("preempted", Record(phase="run", command=0, exit=0), ("preempted", 75)),
        ("node down", Record(phase="run", command=0, exit=0), ("node-fault", 77)),
        ("cancelled while queued", Record(), ("cancelled", 130)),
    ],
)
def test_recorded_endings_get_their_verdict(replay, command, case, record, verdict):
    assert judge(Facts(Cause.ENDED, replay(case, command), record, claimed=record.started))[:2] == verdict


@pytest.mark.parametrize(
    "command, verdicts", [("squeue", ["preempted"]), ("sacct", ["preempted", "infrastructure"])]
)
def test_a_job_that_ends_in_its_grace_time_is_retried(replay, command, verdicts):
    facts = Facts(Cause.ENDED, replay("grace time", command), Record(phase="run", command=0, exit=0), True)
    logged = replies.logged_end(
        b"slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2030-01-01T10:00 ***\n", "7"
    )
    assert judge(with_log_lines(facts, logged, had_ended=True)).verdict in verdicts


def test_a_jobs_own_line_is_found_behind_those_of_other_jobs():
    line = "slurmstepd: error: *** JOB {} ON n1 CANCELLED AT 2030-01-01T10:00 DUE TO {} ***\n"
    log = (line.format(77, "PREEMPTION") + line.format(7, "TIME LIMIT")).encode()
    assert [replies.logged_end(log, job).state for job in ("7", "77", "777")] == [
        JobState.TIMEOUT,
        JobState.PREEMPTED,
        None,
    ]


@pytest.mark.parametrize("command", ["squeue", "sacct"])
def test_a_query_has_three_answers(replay, command):
    assert replay("two nodes", command).nodes == ("n1", "n2")
    assert (replay("requeued", command).restarts, replay("running", command).ended) == (1, False)
    assert isinstance(replay("unknown id", command), Gone)
    assert isinstance(replay("daemons down", command), NoAnswer)


def test_completing_hides_what_sacct_has(replay):
    assert (replay("slow epilog", "squeue").ended, replay("slow epilog", "sacct").state) == (False, "FAILED")


def row(state="RUNNING", code="0", name="ci-abc", command="/j/ci-abc.sh", job_id="7"):
    return f"{job_id}|{state}|{code}|n1|0|N/A|N/A|0:0|ci|None|{name}|{command}|\n"


@pytest.mark.parametrize(
    "state, code, signal",
    [
        ("OUT_OF_MEMORY", "253", 125),
        ("OUT_OF_MEMORY", "0:125", 125),
        ("FAILED", "4021", 53),
        ("FAILED", "0:53", 53),
    ],
)
def test_both_forms_of_a_signal(ask, state, code, signal):
    status = ask("squeue", 0, row(state, code))
    assert (status.state, status.exit_code, status.signal) == (state, 0, signal)


@pytest.mark.parametrize(
    "state", ["CONFIGURING", "SUSPENDED", "SIGNALING", "STAGE_OUT", "REQUEUED", "EXPEDITING", "BRAND_NEW"]
)
def test_any_other_state_is_alive(ask, state):
    assert not ask("squeue", 0, row(state)).ended


@pytest.mark.parametrize(
    "command, code, out, err, kind",
    [
        ("squeue", 0, f"*** Welcome ***\n{row()}", "error: quota is nearly full", Status),
        ("squeue", 0, row(name="renamed-by-the-site"), "", Status),
        ("squeue", 0, row(name="another", command="/x.sh"), "", Gone),
        ("squeue", 0, "JOBID|STATE|EXIT_CODE|\n", "", Gone),
        ("squeue", 0, "", "", NoAnswer),
        ("squeue", 0, "The cluster is down for maintenance until Monday.\n", "", NoAnswer),
        ("sacct", 0, "The cluster is down for maintenance until Monday.\n", "", NoAnswer),
        ("squeue", 0, "7|RUNN", "", NoAnswer),
        ("squeue", 0, "", "squeue: error: Rate limit exceeded", NoAnswer),
        ("squeue", 1, "", "slurm_load_jobs error: Socket timed out on send/recv operation", NoAnswer),
        ("sacct", 1, "", "Slurm accounting storage is disabled", Gone),
        ("sacct", 0, "7|COMPLETED|0:0|0:0|n1|last-years-job\n", "", Gone),
        ("sacct", 0, "7|COMPLETED|0:0|0:0|n1|allocation\n", "", NoAnswer),
        ("sacct", 0, "JobID|State|ExitCode\n7.batch|COMPLETED|0:0||n1|ci-abc\n", "", Gone),
    ],
)
def test_only_this_jobs_row_is_trusted(ask, command, code, out, err, kind):
    assert isinstance(ask(command, code, out, err), kind)


@pytest.mark.parametrize(
    "command, clues, verdict, blamed",
    [
        ("squeue", {"drained": ("n3",)}, "node-fault", ("n3",)),
        ("squeue", {}, "node-fault", ()),
        ("sacct", {}, "node-fault", ()),
        ("sacct", {"drained": ("n3",), "cancelled_by": 1234}, "cancelled", ()),
    ],
)
def test_a_failed_prolog_is_told_from_a_persons_scancel(replay, command, clues, verdict, blamed):
    status = replay("failed prolog", command)._replace(**clues)
    found = judge(Facts(Cause.ENDED, status, Record(), claimed=False))
    assert (found.verdict, found.blamed) == (verdict, blamed)


@pytest.mark.parametrize(
    "out, cluster",
    [
        ("7\n", ""),
        ("7;west\n", "west"),
        ("Welcome\r\n7\r\n12 jobs left\n", ""),
        ("Submitted batch job 7\n", ""),
    ],
)
def test_an_id_stands_alone_on_its_line(ask, out, cluster):
    assert ask("sbatch", 0, out, "sbatch: error: a site's remark") == JOB._replace(cluster=cluster)


def test_later_commands_name_the_cluster(ask, fp):
    ask("squeue", 0, "CLUSTER: west\n" + row(), job=JOB._replace(cluster="west"))
    assert "-j 7 -M west" in " ".join(fp.calls[0])


@pytest.mark.parametrize("text", ["", "1.5", "null", "0", "-1", "7\n", "٧", "7_", "7_[1]"])
def test_a_job_id_is_digits(text):
    with pytest.raises(ValueError, match="not a job id"):
        JobId(text)


def test_sacct_is_asked_again_after_a_fork_has_failed(ask, fp, monkeypatch):
    def no_fork(*_, **__):
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    slurm = Slurm({})
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", no_fork)
        assert isinstance(slurm.accounts([JOB])[0], NoAnswer)
    fp.register(["sacct", fp.any()], stdout="7|TIMEOUT|0:0|0:0|n1|ci-abc\n")
    assert slurm.accounts([JOB])[0].state is JobState.TIMEOUT


def test_nodes_are_looked_up_and_remembered_on_the_cluster_that_the_job_goes_to(ask, fp):
    fp.register(["sinfo", fp.any()], stdout="CLUSTER: west\nn1|down\n", occurrences=2)
    slurm = Slurm({}, clusters="east,west")
    assert list(slurm.node_states("west")) == list(slurm.node_states()) == ["n1"]
    assert [list(call)[-2:] for call in fp.calls] == [["-M", "west"], ["-M", "east,west"]]
    plan = planning.make(settings.load({"run": "a", "sbatch-args": "-M West"}, {}), [], {}, print)
    assert Wiring({}, Terminal({}), Redactor({}), Clock()).store(plan).cluster == "west"
