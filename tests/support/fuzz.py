"""Mutates good input for each of the project's parsers. The tests do it briefly, benchmarks/fuzz.py at length."""

import contextlib
import io
import json
import math
import os
import re
import subprocess
import tempfile
import zlib
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import quote

from slurm_action.cli.subcommands import report
from slurm_action.cluster_state import history, needs, outages, quarantine
from slurm_action.cluster_state.places import Places
from slurm_action.cluster_state.store import Store
from slurm_action.cluster_state.timings import Timings
from slurm_action.cluster_state.totals import GROUPS, add_up
from slurm_action.config import command, forks, images, origin, split, titles
from slurm_action.config.config_file import read_config
from slurm_action.evidence import cause, first_error, hang, paths, repeats
from slurm_action.evidence.cause import Checkout
from slurm_action.evidence.error_forms import FORMS
from slurm_action.evidence.junit import Tests
from slurm_action.github import hang as hang_words
from slurm_action.github.step_names import StepNames
from slurm_action.github.summary import used
from slurm_action.model import fit, hostlist, indices, record, shares
from slurm_action.model.options import MOST_INDICES, read_value
from slurm_action.model.scheduler import Job, JobId
from slurm_action.model.timings import Timing, seconds_of
from slurm_action.runner.ssh import keys, listing
from slurm_action.slurm import directives, replies, request, sbatch_options, shared_queue
from slurm_action.util import secrets, workflow_commands
from slurm_action.util.clock import Clock
from slurm_action.util.errors import Rejected
from slurm_action.util.process import Finished
from slurm_action.util.redact import Redactor

from .forks import BASE, FORK, LABEL, GitHub

NOISE = [
    *(bytes([byte]) for byte in b"|[]{},:;-=\"'\\#\n\r\0\xff &*!<"),
    *(
        b"9" * 30,
        b"9" * 5000,
        b"1e999",
        b"NaN",
        b"null",
        b"true",
        b"[]",
        b"{}",
        b"\\ud800",
        b"\\0",
        "²٧".encode(),
        b"[0-99999]",
    ),
]


def slurm_output(data, _folder):
    job = Job(JobId("7"), "ci-abc")
    for code in (0, 1):
        reply = Finished(code, data.decode(errors="replace"))
        replies.queue_statuses(reply, [job])
        replies.accounted_statuses(reply, [job])
        named = replies.named_jobs(reply, "ci-abc")
        for found in (replies.submitted_job(reply, "ci-abc"), *named):
            assert not isinstance(found, Job) or (found.id.isascii() and found.id.isdigit())


def script_header(data, folder):
    (folder / "job.sh").write_bytes(data)
    with contextlib.suppress(Rejected):
        text = command.read_script(str(folder / "job.sh"))
        command.from_script(text)
        asked, _ = sbatch_options.rank([], [[directives.read(text, "job.sh").options]])
        assert directives.sbatch_words("\n".join(request.header_lines(asked)), "again") == asked.header


def host_ranges(data, _folder):
    names = hostlist.expand(os.fsdecode(data))
    assert len(names) <= hostlist.MOST_HOSTS
    assert all(map(hostlist.is_node_name, names[:50] + names[-50:]))


def job_files(data, _folder):
    assert record.parse(data).code in (None, *range(256))
    pairs, _ = workflow_commands.parse_pairs(os.fsdecode(data))
    assert workflow_commands.parse_pairs(workflow_commands.format_pairs(pairs))[1] == 0


class Then(Clock):
    def time(self):
        return 1800000000


def state_records(data, folder):
    store = Store(folder, lambda _: "c", Then(), lambda _: None)
    for kind in ("outages", "quarantine"):
        store.folder(kind).mkdir(parents=True, exist_ok=True)
        (store.folder(kind) / "a.json").write_bytes(data)
    if reports := outages.current(store, 600):
        os.fsencode(outages.explain(reports, reports[0].commit, 1))
    json.dumps(quarantine.entries(store), allow_nan=False)
    totals = add_up(filter(None, [history.parse(data)]), "c", 60)
    assert report.as_text(totals)
    assert report.as_markdown(totals)


def config(data, folder):
    (folder / "slurm.yml").write_bytes(data)
    with contextlib.suppress(Rejected):
        found = read_config(str(folder / "slurm.yml"))
        assert b"\0" not in b"".join(os.fsencode(text) for rule in found.rules for text in rule.contains)
        assert b"\0" not in b"".join(map(os.fsencode, found.defaults.values()))


def error_lines(data, folder):
    (folder / "log").write_bytes(data)
    first, line = first_error.in_log(folder / "log", Redactor({}), math.inf) or (None, 1)
    assert 1 <= line <= data.count(b"\n") + 1
    # Each paragraph is also read alone, or the first error would keep the rest from being read.
    others = map(first_error.in_text, data.decode(errors="replace").split("\n\n"))
    checkout = Checkout(str(folder / "empty"), "", Redactor({}))
    for found in filter(None, [first, *first_error.at_the_end(folder / "log", Redactor({})), *others]):
        assert "\x1b" not in found.excerpt
        assert checkout.locate(found.error.places) is None


def junit_report(data, folder):
    (folder / "report.xml").write_bytes(data)
    tests = Tests()
    tests.read(folder / "report.xml")
    assert tests.failures + tests.skipped <= tests.total
    assert not any("\n" in why for why in tests.failed.values())


def array_ranges(data, _folder):
    with contextlib.suppress(Rejected):
        found = sbatch_options.read_array(os.fsdecode(data))
        assert 1 <= len(found.indices) <= MOST_INDICES
        assert found.indices == sorted(set(found.indices))


def shared_status(data, _folder):
    _, text = shared_queue.parse(data, "key")
    assert text in ("", QUEUE)


def allocation_records(data, _folder):
    found = record.parse(data)
    assert all(0 <= done.exit_code <= 999 for done in found.steps_done.values())
    assert (
        used({"usage": found.usage, "run_seconds": found.seconds or 0, "nodes": ["a", "b"]}).count("\n") == 0
    )


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def workflow_steps(data, folder):
    """The same text is the workflow, and the composite action that the workflow uses."""
    write(folder / ".github/workflows/ci.yml", data)
    write(folder / "build/action.yml", data)
    env = {"GITHUB_WORKSPACE": str(folder), "GITHUB_JOB": "test", "RUNNER_TEMP": str(folder / "_temp")}
    texts = ["make -j 4 all", "ctest", "ctest", data.decode(errors="replace")]
    steps = [(text, titles.step_title(text, {})) for text in texts]
    names = StepNames(env, may_install=False).names_of(steps)
    assert len(names) == len(steps)
    assert all(len(name.encode().decode()) <= 120 and "\n" not in name for name in names)


def split_lists(data, folder):
    with contextlib.suppress(Rejected):
        lines = split._read(str(write(folder / "tests.txt", data)))
        named = [line.rpartition("::") for line in lines[::2]]
        own = [
            Timing(group, name, "", len(name) % 7 * 10.0 ** (len(group) % 7 - 3)) for group, _, name in named
        ]
        seconds = seconds_of(lines, [TIMED, own], Redactor({"A_TOKEN": "Solver"}).text)
        assert set(seconds) <= set(lines)
        divided = shares.divide(lines, seconds, 1 + len(data) % 9)
        assert sorted(line for share in divided for line in share) == sorted(lines)
        assert sum(map(bool, divided)) == min(len(lines), len(divided))


def array_replies(data, _folder):
    text = data.decode(errors="replace")
    jobs = [Job(JobId(each), "ci-abc") for each in ("7", "7_1", "7_2", "7_4")]
    for reply in (Finished(0, text), Finished(1, "", text)):
        assert len(replies.queue_statuses(reply, jobs)) == len(jobs)
        assert len(replies.accounted_statuses(reply, jobs)) == len(jobs)
        replies.named_jobs(reply, "ci-abc")
        replies.has_updated_all_queued(reply)
        replies.node_states(reply)
        replies.release(reply)
    replies.logged_end(data, "7", "7_1")
    with contextlib.suppress(Rejected):
        found = sbatch_options.read_array(text)
        assert sbatch_options.read_array(indices.as_array(found.indices, 2)).indices == found.indices


def stored_records(data, folder):
    """Each reader gets each kind of record."""
    store = Store(folder, lambda _: "c", Then(), lambda _: None)
    places, times = Places(store), Timings(store, SimpleNamespace(submit_dir="/", name="a", title="a"), {})
    if places._is_private():
        write(places._path("key-a", 0), data)
    for holder in filter(None, [place.holder for place in places.read()]):
        assert b"\0" not in os.fsencode(holder.folder + holder.lease)
    write(store.folder("needs/key") / "a.json", data)
    assert 0 <= fit.fitted("key", needs.of(store, "key"), 7200).seconds < 7200
    write(times._folder / "a.json", data)
    assert all(0 <= each < math.inf for each in seconds_of(["a.py", "B"], times.newest_first()).values())
    if entry := history.parse(data):
        plain = entry._replace(is_fitted=False, has_raced=False, queue_seconds=60)
        totals = add_up([entry, entry, entry, plain], "c", 60, list(GROUPS)[len(data) % len(GROUPS)])
        json.dumps(totals, allow_nan=False)
        assert (report.as_text(totals) + report.as_markdown(totals)).encode()
    write(folder / "cause.json", data)
    write(folder / "hang.json", data)
    cause.load(folder, Redactor({}))
    put_into_words(hang.load(folder, Redactor({})))


def put_into_words(stood):
    assert "\n" not in hang_words.headline(stood)
    assert list(map(type, hang_words.place(stood))) == [str, int]
    "".join(hang_words.parts(stood)).encode()


def checkup_answers(data, _folder):
    for loss in record.parse(data).losses:
        assert f"{loss.node} " in data.decode(errors="replace")
        assert loss.what.encode()


def failure_logs(data, folder):
    log, redactor = write(folder / "log", data), Redactor({"A_TOKEN": SECRET})
    write(folder / "work/src/a.c", b"")
    write(folder / "cause.json", b"")
    cause.find_and_save(folder, {"log": log}, Checkout(str(folder / "work"), "", redactor), redactor)
    found = cause.load(folder, Redactor({}))
    assert "\n" not in found.message
    assert SECRET not in found.message + found.excerpt
    assert found.file in ("", "src/a.c")
    assert found.log_line <= data.count(b"\n") + 1
    for name in (*hang.running_tests([log], redactor), *repeats.flaky_in(log, redactor)):
        assert "\n" not in name
        assert SECRET not in name


def stack_dumps(data, folder):
    write(folder / "work/src/a.c", b"")
    write(folder / "hang.json", b"")
    checkout = Checkout(str(folder / "work"), "", Redactor({}))
    found = hang.of_stacks(write(folder / "log", data), ["n1", "n2"], checkout)
    assert sum(group.size for group in found.groups) <= data.count(b" process ")
    hang.save(folder, found, Redactor({}))
    loaded = hang.load(folder, Redactor({}))
    assert (len(loaded.groups), len(loaded.gaps)) == (len(found.groups), len(found.gaps))
    put_into_words(loaded)


def images_and_globs(data, folder):
    """The same text is the option `container`, and the option `fetch`."""
    work = write(folder / "work/out/deep/a.txt", b"").parents[2]
    if not (work / "away").is_symlink():
        (work / "away").symlink_to(write(folder / "secret/b.txt", b"").parent)
    with contextlib.suppress(Rejected):
        if written := read_value("container", os.fsdecode(data)):
            image = images.read(written, str(work))
            assert bool(image.path) != bool(image.for_apptainer)
            assert re.fullmatch(r"[\w-]{9,89}", image.cache_name)
            assert image.runtimes
            assert not image.suits_pyxis or image.path or image.for_pyxis
            images.seen_from(str(work / "out"), written, str(work))
    with contextlib.suppress(Rejected):
        found, _ = paths.find(work, read_value("fetch", os.fsdecode(data)), folder / "job")
        assert set(found) <= {"out/deep/a.txt"}


def ssh_keys(data, folder):
    """The first three lines are what a site puts into a certificate, and the rest is the option's text."""
    env, key, certificate = {"PATH": os.environ["PATH"]}, folder / "key", folder / "key-cert.pub"

    def keygen(*words):
        return subprocess.run(
            ["ssh-keygen", "-q", *words], env=env, input=b"", capture_output=True
        ).returncode

    if not key.exists():
        keygen("-t", "ed25519", "-N", "", "-f", key)
    name, users, valid, text = [*os.fsdecode(data.replace(b"\0", b"")).split("\n", 3), "", "", ""][:4]
    is_signed = not keygen("-s", key, "-I", name, "-n", users, "-V", valid, f"{key}.pub")
    if is_signed and (found := keys.read_certificate(certificate.read_bytes(), env)):
        assert keys.date(found.starts)
        assert found.ends == math.inf or keys.date(found.ends)
    text = text.replace("<KEY>", key.read_text()).replace(
        "<CERT>", certificate.read_text() if is_signed else ""
    )
    with contextlib.suppress(Rejected):
        given = keys.Key(text, env)
        assert b"\r" not in given.private
        assert given.problem() or b"PRIVATE KEY" in given.private


def folder_listings(data, folder):
    """The text is what a login prints around the listing, and its words between bars name the files."""
    names = {os.fsdecode(name[:255]) for name in re.split(rb"[|/\0]", data)[:20]} - {"", ".", ".."}
    with tempfile.TemporaryDirectory(dir=folder) as top, contextlib.redirect_stdout(io.StringIO()) as printed:
        for name in names:
            os.symlink(name, os.path.join(top, name))
        listing.main(str(folder / "plan.json"), top)
    banner = data.decode(errors="replace")
    [found] = listing.read(banner + printed.getvalue() + banner)
    assert {name: entry[1] for name, entry in found.items()} == {name: name for name in names}


def secret_texts(data, _folder):
    """First the text is a log with a secret in it. Then its start is a secret itself."""
    text, redactor = os.fsdecode(data), Redactor({"A_TOKEN": SECRET})
    assert SECRET.encode() not in redactor.bytes(data)
    assert SECRET not in redactor.text(text)
    assert all(token in text for token in secrets.tokens_in(text))
    secrets.is_in(text, [SECRET, "postgres"])
    if len(own := text[:60].strip()) >= 16 and "*" not in own:
        redactor.add(own)
        assert os.fsencode(own) not in redactor.bytes(b"a " + data)


def fork_events(data, folder):
    """The checkout has a fork's commit that no event names. So it may pass only as a change of the base's own."""
    if not (folder / "github").exists():
        (folder / "github").mkdir()
        GitHub(folder / "github").check_out(folder / "work", "pushed")
    env = {
        "PATH": os.environ["PATH"],
        "GITHUB_WORKSPACE": str(folder / "work"),
        "GITHUB_EVENT_PATH": str(write(folder / "event.json", data)),
        "GITHUB_EVENT_NAME": "workflow_run" if b"workflow_run" in data else "pull_request_target",
    }
    assert re.fullmatch(r"[0-9a-f]*", origin.change(env))
    with contextlib.suppress(Rejected):
        forks.check(f"label:{LABEL}", str(folder / "work"), env)
        event = json.loads(data)
        run = event.get("workflow_run")
        source = run["head_repository"] if run else event["pull_request"]["head"]["repo"]
        assert source["full_name"].lower() == event["repository"]["full_name"].lower()


SECRET = "k7Qz/w9&Xv2+Lm4'Rt8p"
TIMED = [
    Timing("tests.test_io.Reader", "test_big[a.txt]", "tests/test_io.py", 90),
    Timing("org.SolverTest", "solves", "", 3.5),
    Timing("ring", "ring", "", 0),
]
QUEUE = "JOBID|STATE|\n"
TARGETS = {
    array_ranges: b"[1-5],7,10-20:5%2",
    shared_status: json.dumps(
        {"at": 1.5, "text": QUEUE, "check": zlib.crc32(f"key{QUEUE}".encode())}
    ).encode(),
    allocation_records: b"began=1\nready=ab\nready_after=3\nfree_at=4\nstep_done=ci-a 137 oom\nidle_before=2\nusage=cpus:4 cpu_seconds:2 peak_memory_bytes:9 memory_bytes:99\nended=5\n",
    error_lines: b"9%\r\x1b[1ma.c:3:1: error: b\n\na.f90:3:4:\nError: b (1)\n\na.c:2: undefined reference to b\ncc: error: ld returned 1 exit\n\n"
    b'0: Traceback (most recent call last):\n0:   File "a.py", line 1\n0: E: b\n\nCMake Error at a:1 (b):\n  c\nCall Stack\n  d:2\n\n'
    b"ERROR: LeakSanitizer: a\n #0 b.c:1\n\nMPI_ABORT was invoked on rank 1\nerrorcode 3\n\nThe following tests FAILED:\n\t1 - a (b)\n",
    junit_report: b'<testsuite><testcase name="a" status="fail"><failure message="a.c:1&#10;b">E   c</failure></testcase>'
    b'<testcase><failure message="Timeout"/><system-out>a.c:1: Failure\nb</system-out></testcase></testsuite>',
    slurm_output: b"CLUSTER: a\n7|FAILED|19712|n[1-2]|0|N/A|ci|None|ci-abc|/x|\n7|CANCELLED by 0|0:15|n1|ci-abc\n7;a\n",
    script_header: b"#!/bin/sh -e\n#SBATCH -N2 --time 5 --comment='a b' -Hs # c\n#SBATCH --mem=1G --gres=gpu:1\n#PBS -l mem=1gb -v A=b\ntrue\n",
    host_ranges: b"gpu[08-10,12],login1,r[1-2]n[1-2].ib",
    job_files: b"job=7\nnodes=n[1-2]\nbegan=1.5\nphase=run\nprobe=n1 0\ncommand=3\nended=2\nexit=3\na<<E\nb\nE\n",
    state_records: b'{"version":1,"at":1799999999,"ttl":60,"kind":"report","witness":"w","commit":"c","reason":"r",'
    b'"node":"n1","verdict":"failure","node_count":1,"nodes":["n1"],"blamed":["n1"],"queue_seconds":1,"run_seconds":2,"rules":["a"]}',
    config: b'defaults: &a {time: 1h, logs: [a], qos: "q"}\nprofiles:\n  p: {<<: *a}\nrules:\n  r: {kind: outage, contains: ["x"]}\n',
}

WORKFLOW = b"""name: CI
jobs:
  test:
    steps: &steps
      - {uses: "./build", name: "Build ${{ matrix.cc }}"}
      - uses: "team/action/inner@v1"
      - id: "make"
        run: |
          cd "$(pwd)" && make -j ${{ inputs.jobs }} ${{ inputs.goal }}
      - parallel: [{run: "ctest", name: &name "Test"}, {run: ctest, name: *name}]
runs: {steps: *steps}
"""
STACKS = b"""n1 node ptrace_scope=1 tools=gdb,eu-stack,py-spy
n1 10 process parent=1 python=0 PMI_RANK=0 PMI_SIZE=4 SLURM_STEP_ID=0 name=solver
n1 10 eu-stack | TID 10:
n1 10 eu-stack | #0  0x00007f02 PMPI_Barrier - /opt/lib/libmpi.so.40
n1 10 eu-stack | #1  0x00005501 main - /w/solver
n1 10 eu-stack |     src/a.c:9:3
n2 node ptrace_scope=0 tools=gdb
n2 11 process parent=1 python=0 PMI_RANK=1 PMI_SIZE=4 SLURM_STEP_ID=0 name=solver
n2 11 gdb | Thread 1 (Thread 0x7fe0 (LWP 11) "solver"):
n2 11 gdb | #0  0x01 in __libc_pause () from /lib/libc.so.6
n2 11 gdb | #1  0x02 in halo::swap<int>(int) (n=...) at src/a.c:4
n1 12 process parent=10 python=1 name=python3
n1 12 py-spy | Thread 12 (idle): "MainThread"
n1 12 py-spy |     wait (train.py:7)
n2 13 process parent=1 python=0 PMIX_RANK=2 PMIX_NAMESPACE=slurm.7 name=other
n2 13 gdb | ptrace: Operation not permitted.
"""
RECORDS = [
    {
        "step": "a",
        "request": "b",
        "time_limit": "5",
        "folder": "/a",
        "lease": "/a/lease",
        "keep": 600,
        "patience": 30,
        "queued_at": 1799999000,
        "seen_at": 1799999999,
        "host": "h",
        "processes": [[7, "9"]],
        "is_launched": True,
        "is_given_up": False,
    },
    {"at": 1799999999, "ttl": 600, "seconds": 90.5, "outgrew": False, "left_running": False},
    {"tests": [["a", "test_b[1]", "a.py", 1.5], ["B", "c", "", 0]]},
    {
        "at": 1799999999,
        "verdict": "success",
        "node_count": 1,
        "nodes": ["n1"],
        "blamed": ["n1"],
        "queue_seconds": 1,
        "run_seconds": 2,
        "rules": ["a"],
        "part": "",
        "idle_seconds": 3,
        "usage": {
            "gpus": 1,
            "cpus": 8,
            "cpu_seconds": 1,
            "time_limit_seconds": 7200,
            "memory_bytes": 8 << 30,
            "peak_memory_bytes": 9,
        },
        "repository": "a/b",
        "workflow": "CI",
        "name": "test",
        "account": "c",
        "held_seconds": 0,
        "waited_before": 5,
        "has_fit_time": False,
        "is_fitted": True,
        "outgrew_its_fit": False,
        "has_raced": True,
    },
]
SUMMARIES = [
    cause.Cause("a.c:3: b", "a.c:3:1: error: b", "log", 7, "a.c", 3)._asdict(),
    hang.Hang(
        ["a", "b.py"],
        [hang.Group(1, "solver", 2, "0-1", ["n1"], "n1 10", "a.c:9", "a.c", 9, ["main"])._asdict()],
        1,
        True,
        ["No stack."],
    )._asdict(),
]
EVENTS = [
    {
        "action": "labeled",
        "label": {"name": LABEL},
        "pull_request": {
            "number": 7,
            "head": {"sha": "a" * 40, "repo": FORK},
            "base": {"sha": "b" * 40, "ref": "main"},
            "merge_commit_sha": "c" * 40,
        },
    },
    {"workflow_run": {"event": "pull_request", "head_sha": "a" * 40, "head_repository": FORK}},
]
SAMPLES = {
    fork_events: [json.dumps({**each, "repository": BASE}).encode() for each in EVENTS],
    workflow_steps: [WORKFLOW],
    split_lists: [
        b"\xef\xbb\xbftests/test_io.py::Reader::test_big[a.txt]\r\ntests/test_io.py\n\nsrc/test/java/org/SolverTest.java\n"
        b"  Test  #3: ring (Disabled)\nSuite.*\na::b\na::b\npkg/c.go::TestD\n"
    ],
    array_replies: [
        b"JOBID|STATE|\n7_1|RUNNING|0:0|n[1-2]|0|2030-01-01T00:00:00|N/A|0:0|ci|None|ci-abc|/x|/y|1-02:00:00|\n"
        b"7_2|PENDING|0||1|N/A|N/A|0|ci|JobArrayTaskLimit|ci-abc|/x|/y|5:00|\n",
        b"JobID|State|\n7_1|CANCELLED by 0|0:15|0:125|n1|ci-abc\n7_[2-8:2%2]|PENDING|0:0|0:0|None assigned|ci-abc\n",
        b"slurm 24.11.5\nn1|drained\n7_1-2: Job is no longer pending execution\n",
        b"srun: error: n1: tasks 0-1: Exited with exit code 3\n*** JOB 7 ON n1 CANCELLED AT 1 DUE TO TIME LIMIT ***\n"
        b"Detected 1 oom_kill event in StepId=7.0\n7_[1]: Requested operation is presently disabled\n",
        b"1-8,20-40:10,41%2",
    ],
    stored_records: [
        json.dumps(each).encode() for each in (*({"version": 1, **each} for each in RECORDS), *SUMMARIES)
    ],
    checkup_answers: [
        b"check_before=n1 workspace a:/w writable\ncheck_after=n1 workspace a:/w Stale file handle\n"
        b"check_before=n1 workspace-mount a:/w /my\\040disk nfs\ncheck_after=n1 workspace-mount a:/w / ext4\n",
        b"check_before=n2 gpus nvidia:0 4\ncheck_after=n2 gpus nvidia:0 3\ncheck_before=n2 launch - in-touch\n"
        b"check_after=n2 launch - Socket timed out\ncheck_after=n2 service - drained: bad disk\n",
    ],
    failure_logs: [
        *(f"{SECRET}\n{form.example}\n".encode() for form in FORMS),
        *[
            b"Test project /w\n  Start 1: a\n1/2 Test #1: a ...***Failed\n    Test #1: a ...   Passed\n  Start 2: b\n",
            b"=== test session starts ===\nscheduling tests via a\nt.py::a[x y] \n[gw0] [ 33%] PASSED t.py::b \ns.py .. [ 66%]\n",
            b"0: [ RUN      ] A.b\n0: [       OK ] A.b (0 ms)\n1/2 p:a  RUNNING\nWARNING: Received SIGTERM\n2/2 p:c INTERRUPT 1.7s\n",
        ]
        * 10,  # about as often as a family of forms
    ],
    stack_dumps: [STACKS],
    images_and_globs: [
        b"docker://example.org:5000#team/image:1.2@sha256:0123abcd",
        b"index.docker.io/ubuntu:24.04",
        b"../images/a.sqsh",
        b"out/**/*.txt, !out/[a-c]?.log\n**/deep/, away/*, ../secret/b.txt",
    ],
    ssh_keys: [
        b"ci\nalice,bob\n20300101:20300102\n<KEY><CERT>",
        b"ci\nalice\nalways:99991231\n\xef\xbb\xbf  <KEY>\r\n<CERT>\r\n",
    ],
    folder_listings: [b"Welcome to login1\r\nQuota: 91%|a b.txt|caf\xe9\n|-rf|\xf0\x9f\x98\x80"],
    secret_texts: [
        f"curl -H 'Bearer {SECRET}' https://me:pw@example.org/a?key={quote(SECRET)}\n::add-mask::abc\n".encode(),
        f"<failure>{SECRET[:5]}\x1b[1m{SECRET[5:]} &amp;#95; \\u0041 %41 a\b#x1B[0m]]><![CDATA[</failure>".encode(),
        b"TOKEN=" + b64encode(SECRET.encode()) + b" ./TestFlux3D --key a8#Fk2!pQz9^Lw4&Xv7*Rt1",
        f"\ufeffpassword {SECRET}".encode("utf-16-le"),
    ],
}
"""These targets have several samples, and `reshaped` changes them too."""
ALL = {target.__name__: target for target in (*TARGETS, *SAMPLES)}


def input_for(target, rng):
    if target in TARGETS:
        return mutated(TARGETS[target], rng)
    data = rng.choice(SAMPLES[target])
    for change in rng.choice([[mutated], [reshaped], [reshaped, reshaped], [reshaped, mutated]]):
        data = change(data, rng)
    return data


def reshaped(seed, rng):
    """Swaps a whole value, which leaves JSON and YAML readable. Or repeats a piece, to show slow patterns."""
    values = list(re.finditer(rb'"[^"\n]*"|\[[^][\n]*\]|[\w.]+', seed))
    if values and rng.random() < 0.8:
        value = rng.choice(values)
        noise = rng.choice([*NOISE, b"0", b"-1", b"1e-320", b"[" * 900 + b"]" * 900])
        other = rng.choice([noise, noise, b'"%s"' % noise, b"[%s]" % noise, rng.choice(values)[0]])
        return (seed[: value.start()] + other + seed[value.end() :]) or seed
    at = rng.randrange(len(seed))
    piece = seed[at : at + rng.choice([1, 1, 2, 3, 8, 40])]
    return seed[:at] + piece * rng.choice([2, 30, 300, 10_000 // len(piece)]) + seed[at:]


def mutated(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(seed))
        piece = rng.choice(
            [rng.choice(NOISE), rng.choice(NOISE), b"", seed[other : other + 12], rng.randbytes(2)]
        )
        data[at : at + rng.choice([0, 0, 1, 3, 8])] = piece
    return bytes(data)


def in_brief(data):
    """An input for a report, with each long repetition counted."""
    return re.sub(
        rb"(?s)(.{1,40}?)\1{20,}", lambda run: b"<%d times %s>" % (len(run[0]) // len(run[1]), run[1]), data
    )[:1200]
