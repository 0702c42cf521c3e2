"""Draws docs/summary.png from the summary of a real run. It needs Debian's cmark-gfm and chromium.

scripts/benchmark picture
"""

import os
import subprocess

from tests.support.step import ROOT, tool

from .common import on_slurm

TESTS = """
def test_mass_is_conserved(): pass
def test_restart_is_exact(): pass
def test_shock_speed():
    speed = 1.7431
    assert abs(speed - 1.7522) < 1e-3, "shock speed is off by 0.5%"
"""
STYLE = """<meta charset=utf-8><style>
body { font: 15px/1.5 "Liberation Sans", sans-serif; color: #1f2328; margin: 4px 20px }
table { border-collapse: collapse } td, th { border: 1px solid #d1d9e0; padding: 4px 12px }
pre { background: #f6f8fa; padding: 12px; border-radius: 6px; font-size: 13px }
</style>"""

with on_slurm() as (_, step):
    step.write("test_flow.py", TESTS)
    inputs = {
        "NAME": "solver-tests",
        "PREFLIGHT": '[ "$SLURMD_NODENAME" != n1 ]',
        "RUN": f"sleep 4; {tool('pytest')} -q --tb=no --junit-xml=report.xml",
        "JUNIT": "report.xml",
        "UPLOAD": "",
        "TAIL_LINES": "4",
    }
    call = step.cli("action", env={f"_SLURM_ACTION_INPUT_{name}": text for name, text in inputs.items()})
    html = subprocess.check_output(
        [tool("cmark-gfm"), "--unsafe", "-e", "table"], input=call.summary, text=True
    )
    browser = [tool("chromium"), "--headless", "--disable-gpu", "--disable-background-networking"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={step.folder}/browser"]
    shot = ["--hide-scrollbars", "--window-size=860,490", f"--screenshot={ROOT}/docs/summary.png"]
    page = step.write("summary.html", STYLE + html)
    subprocess.run([*browser, *shot, page.as_uri()], check=True, capture_output=True)
