"""A 1 GB log through a whole run, logs from 200,000 files, and report over 100,000 attempts.

scripts/benchmark volume
"""

import json
import os
import random
import subprocess
import time
import zlib

from tests.support.step import LAUNCHER

from .common import on_slurm, plain_env

LINE = (
    b"[ 42%] Building CUDA object src/CMakeFiles/solver.dir/kernels/flux_%05d.cu.o: no error, GPU is fine\n"
)


def stream(step, title, block):
    source, expected = step.workspace / "source", 0
    with open(source, "wb") as file:
        while file.tell() < 10**9:
            file.write(block)
            expected = zlib.crc32(block, expected)
    argv, size, checksum = [LAUNCHER, "run", "--run", "cat source"], 0, 0
    began = time.monotonic()
    child = subprocess.Popen(
        argv, env=plain_env(step), cwd=step.workspace, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    while piece := child.stdout.read1(1 << 20):
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
    _, status, usage = os.wait4(child.pid, 0)
    rate = size / 1e6 / (time.monotonic() - began)
    assert (status, size, checksum) == (0, source.stat().st_size, expected)
    print(
        f"{title:22}{rate:5.0f} MB/s from start to exit, whole, in {usage.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )


def many_logs(step):
    for folder in range(200):
        (step.workspace / f"build/part-{folder}").mkdir(parents=True)
        for number in range(1000):
            (step.workspace / f"build/part-{folder}/unit-{number}.log").touch()
    argv, began = [LAUNCHER, "run", "--logs=build/**/*.log", "--run", "true"], time.monotonic()
    child = subprocess.Popen(argv, env=plain_env(step), cwd=step.workspace, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    print(f"logs from 200,000 files: {time.monotonic() - began:.0f} s, in {usage.ru_maxrss / 1024:.0f} MB")


def report(step):
    rng, folder = random.Random(1), step.state / "clusters/sandbox/history"
    (sample,) = {line for path in folder.iterdir() for line in path.read_text().splitlines()[:1]}
    for day in range(1, 81):
        at = time.time() - day * 86400
        with open(folder / f"{time.strftime('%Y-%m-%d', time.gmtime(at))}-host-1.jsonl", "w") as file:
            for _ in range(1250):
                verdict, node = (
                    rng.choice(["success"] * 8 + ["failure", "node-fault"]),
                    [f"n{rng.randrange(500)}"],
                )
                entry = {
                    "at": at,
                    "verdict": verdict,
                    "nodes": node,
                    "blamed": node * (verdict == "node-fault"),
                }
                times = {"queue_seconds": rng.expovariate(1 / 300), "run_seconds": rng.expovariate(1 / 900)}
                print(json.dumps({**json.loads(sample), **entry, **times}), file=file)
    began = time.monotonic()
    attempts = json.loads(step.cli("report", since="90d", format="json").out)["attempts"]
    print(f"report over {attempts:,} attempts: {time.monotonic() - began:.2f} s")


with on_slurm() as (_, step):
    lines = b"".join(LINE.replace(b"%05d", b"%05d" % number) for number in range(10_000))
    stream(step, "1 GB in lines", lines)
    stream(step, "1 GB as one line", lines.replace(b"\n", b" "))
    many_logs(step)
    report(step)
