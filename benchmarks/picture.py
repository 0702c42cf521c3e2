"""Draws docs/summary.png from the summary of a real run. It needs Debian's cmark-gfm and chromium.

scripts/benchmark picture [FOLDER]

With a folder, it also draws a failed build and a sanitizer's report there.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.failures import PROJECTS, check_out, cmake
from tests.support.step import ROOT, tool

from .common import on_slurm

TESTS = cmake(
    "enable_testing()",
    *(f"add_test(flux_{number} true)" for number in range(11)),
    'add_test(ring sh -c "echo rank 1 got 6, expected 7; exit 1")',
    languages="NONE",
)
STYLE = """<meta charset=utf-8><style>
body { font: 15px/1.5 "Liberation Sans", sans-serif; color: #1f2328; margin: 4px 20px }
table { border-collapse: collapse } td, th { border: 1px solid #d1d9e0; padding: 4px 12px }
pre { background: #f6f8fa; padding: 12px; border-radius: 6px; font-size: 13px; overflow: hidden }
</style>"""


def draw(step, picture, height, **inputs):
    inputs = {"UPLOAD": "", **inputs}
    call = step.cli("action", env={f"_SLURM_ACTION_INPUT_{name}": text for name, text in inputs.items()})
    html = subprocess.check_output(
        [tool("cmark-gfm"), "--unsafe", "-e", "table"], input=call.summary, text=True
    )
    browser = [tool("chromium"), "--headless", "--disable-gpu", "--disable-background-networking"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={step.folder}/browser"]
    shot = ["--hide-scrollbars", f"--window-size=860,{height}", f"--screenshot={picture}"]
    page = step.write("summary.html", STYLE + html)
    subprocess.run([*browser, *shot, page.as_uri()], check=True, capture_output=True)


with on_slurm() as (_, step):
    step.write("CMakeLists.txt", TESTS)
    draw(
        step,
        ROOT / "docs/summary.png",
        320,
        NAME="solver-tests",
        PREFLIGHT='[ "$SLURMD_NODENAME" != n1 ]',
        RUN="sleep 4; cmake -B build; ctest --test-dir build --output-junit report.xml",
        JUNIT="build/report.xml",
    )
    for name in ("gcc", "asan") if sys.argv[1:] else ():
        check_out(name, step.workspace / name)
        picture = Path(sys.argv[1], f"{name}.png").resolve()
        draw(step, picture, 440, NAME="build", RUN=PROJECTS[name].command, WORKING_DIRECTORY=name)
