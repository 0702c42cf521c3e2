"""How many real lines the built-in rules find, and how fast the scanner reads a build log.

scripts/benchmark rules
"""

import random
import time
from pathlib import Path

from slurm_action.model.rules import BUILT_IN
from slurm_action.model.scanner import Scanner

LINES = Path(__file__).parent.parent / "tests/lines"
BUILD_LOG = (
    "[ {n}%] \x1b[32mBuilding CUDA object src/CMakeFiles/{a}.dir/kernels/{b}_{c}.cu.o\x1b[0m",
    "/usr/bin/g++ -DUSE_GPU -DNDEBUG -I/opt/cuda/include -O3 -Werror -fPIC -o {a}/{b}.o -c /src/{a}/{b}.cpp",
    "/src/{a}/{b}.cpp:{n}:7: \x1b[01;35m\x1b[Kwarning: \x1b[m\x1b[Kunused variable '{c}' [-Wunused-variable]",
    "ptxas info    : Used {n} registers, 384 bytes cmem[0], 0 bytes spill stores",
    "tests/{a}/test_{b}.py::test_{c}_error[cuda-float32-{n}] \x1b[32mPASSED\x1b[0m [ {n}%]",
    "{n}/412 Test #{n}: {a}_{b}_gpu ..........................   Passed    0.{n} sec",
    "  Downloading {a}_{b}-1.{n}.0-cp312-cp312-manylinux_2_28_x86_64.whl ({n} kB)",
    "node{n}:4121:4188 [0] NCCL INFO Channel {n}/0 : 3[3] -> 4[0] [send] via NET/IB/0/GDRDMA",
    "step {n}: loss 0.{n}, relative error 1.{n}e-07, GPU memory {n} MiB, failed 0",
    "-- Performing Test HAVE_{a} - Failed",
)
WORDS = ("solver", "flux", "mesh", "halo", "device", "driver", "buffer", "Matrix", "io", "graph", "handle")


def build_log(size):
    rng, lines = random.Random(1), []
    while size > 0:
        a, b, c = rng.choices(WORDS, k=3)
        lines.append(rng.choice(BUILD_LOG).format(a=a, b=b, c=c, n=rng.randrange(100)) + "\n")
        size -= len(lines[-1])
    return "".join(lines).encode()


def matches(log):
    scanner = Scanner(BUILT_IN)
    for at in range(0, len(log), 1 << 18):
        scanner.feed(log[at : at + (1 << 18)])
    return scanner.finish()


def speed(title, log):
    seconds = []
    for _ in range(3):
        began = time.process_time()
        matches(log)
        seconds.append(time.process_time() - began)
    print(f"{title:24}{len(log) / 1e6 / min(seconds):5.0f} MB/s")


def accuracy(path):
    """Prints how many messages of each group match a rule, and how many of those blame nobody."""
    kinds = {"fault, shown in the message": [], "fault, not shown": [], "own fault or harmless": []}
    shown, unclear, others = kinds.values()
    for row in path.read_text(encoding="utf-8").splitlines():
        if not row.startswith("#"):
            label, text = row.split("\t")
            found = matches(text.replace(" ⏎ ", "\n").encode())
            group = {"unclear": unclear, "own": others, "harmless": others}.get(label, shown)
            group.append(found[0].rule.kind if found else None)
    print(path.stem)
    for title, group in kinds.items():
        matched = len(group) - group.count(None)
        print(f"  {title:30}{matched} of {len(group)} matched, {group.count('transient')} as transient")


if __name__ == "__main__":
    for path in sorted(LINES.glob("*.tsv")):
        accuracy(path)
    coloured = build_log(4 * 10**6) * 25
    speed("build log with colours", coloured)
    for code in (b"32m", b"0m", b"01;35m", b"m", b"K"):
        coloured = coloured.replace(b"\x1b[" + code, b"")
    speed("plain build log", coloured)
