"""Mutates good input for each of the project's parsers. The tests do it briefly, benchmarks/fuzz.py at length."""

import contextlib
import json
import math
import os
import zlib

from slurm_action.cli.subcommands import report
from slurm_action.cluster_state import history, outages, quarantine
from slurm_action.cluster_state.store import Store
from slurm_action.cluster_state.totals import add_up
from slurm_action.config import command
from slurm_action.config.config_file import read_config
from slurm_action.evidence import first_error
from slurm_action.evidence.cause import Checkout
from slurm_action.evidence.junit import Tests
from slurm_action.github.summary import used
from slurm_action.model import hostlist, record
from slurm_action.model.options import MOST_INDICES
from slurm_action.model.scheduler import Job, JobId
from slurm_action.slurm import directives, replies, request, sbatch_options, shared_queue
from slurm_action.util import workflow_commands
from slurm_action.util.clock import Clock
from slurm_action.util.errors import Rejected
from slurm_action.util.process import Finished
from slurm_action.util.redact import Redactor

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


def mutated(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(seed))
        piece = rng.choice(
            [rng.choice(NOISE), rng.choice(NOISE), b"", seed[other : other + 12], rng.randbytes(2)]
        )
        data[at : at + rng.choice([0, 0, 1, 3, 8])] = piece
    return bytes(data)
