"""Real CTest and pytest suites with skewed times, split by count and by times, beside the best possible.

scripts/benchmark split

It runs the steps of the template slurm-shards.yml twice. The first run has no times, so it splits by count.
"""

import random
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import yaml

from tests.support.step import ROOT, github, tool

from .common import on_slurm

SHARDS = 4


def skewed(count, seed):
    """Seconds that each test sleeps: most are quick, and a few take up to a hundred times as long."""
    rng = random.Random(seed)
    return [round(min(0.1 * rng.paretovariate(0.8), 10), 2) for _ in range(count)]


def write_project(step):
    tests = [f"add_test(NAME case{n} COMMAND sleep {seconds})" for n, seconds in enumerate(skewed(60, 1))]
    head = ["cmake_minimum_required(VERSION 3.21)", "project(a NONE)", "include(CTest)"]
    step.write("CMakeLists.txt", "\n".join([*head, *tests, ""]))
    for number in range(6):
        cases = f"@pytest.mark.parametrize('n, seconds', list(enumerate({skewed(15, 10 + number)})))"
        test = "def test_it(self, n, seconds): time.sleep(seconds)"
        step.write(f"tests/test_{number}.py", f"import time, pytest\nclass TestIt:\n  {cases}\n  {test}\n")


def measure(step, inputs):
    """The slowest shard by its tests' times, the least that any split could reach, and the slowest job."""
    call = step.run(inputs["run"], shell="bash", shards=SHARDS, split=inputs["split"], junit=inputs["junit"])
    assert call.code == 0, call.text
    shards = [
        [float(case.get("time")) for case in ET.parse(path).iter("testcase")]
        for path in Path(call.outputs["junit-dir"]).rglob("*.xml")
    ]
    assert sum(map(len, shards)) == len(step.lines(inputs["split"]))
    best = max(sum(map(sum, shards)) / SHARDS, *map(max, shards))
    return max(map(sum, shards)), best, max(attempt["run_seconds"] for attempt in call.attempts)


if __name__ == "__main__":
    template = yaml.safe_load((ROOT / "workflows-templates/slurm-shards.yml").read_text())
    steps = {each["id"]: each["with"] for each in template["jobs"]["test"]["steps"] if "id" in each}
    with on_slurm() as (_, step):
        step.env |= github(GITHUB_JOB="test")
        step.env["PATH"] += f":{Path(sys.executable).parent}:{Path(tool('ctest')).parent}"
        write_project(step)
        assert step.run(steps["build"]["run"], shell="bash").code == 0
        for suite in ("ctest", "pytest"):
            for how in ("by count", "by times"):
                slowest, best, job = measure(step, steps[suite])
                print(
                    f"{suite}, {how}: the slowest shard's tests take {slowest:.1f} s, {slowest / best:.2f} x "
                    f"the best possible {best:.1f} s (bar 1.1); its job takes {job:.1f} s",
                    flush=True,
                )
