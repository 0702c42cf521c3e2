"""The template that splits two suites, and test-shards in slurm-build-test.yml."""

import re
import sys

from tests.support.step import ROOT

CMAKE = """cmake_minimum_required(VERSION 3.21)
project(a NONE)
include(CTest)
foreach(number 1 2 3)
  add_test(NAME c${number} COMMAND true)
endforeach()
add_test(NAME off COMMAND false)
set_tests_properties(off PROPERTIES DISABLED ON)
"""
PYTEST = "import pytest\n@pytest.mark.parametrize('n', ['a b', 1, 2, 3])\ndef test_it(n): assert n != 2\n"


def test_the_shards_template_runs_each_test_once(repository):
    repository.write("CMakeLists.txt", CMAKE)
    repository.write("test_a.py", PYTEST + "import warnings; warnings.warn('use ns::thing')\n")
    repository.write("pytest.ini", "[pytest]\naddopts = -v\n")
    repository.write("stand-ins/pytest", f'#!/bin/sh\nexec {sys.executable} -m pytest "$@"\n')
    (repository.root / "stand-ins/pytest").chmod(0o755)
    code, out = repository.act((ROOT / "workflows-templates/slurm-shards.yml").read_text(), artifacts=True)
    assert code == 1
    assert re.findall(r"(?m)Tests: (\d+) passed, (\d+) failed.*artifact", out) == [("3", "0"), ("3", "1")]
    assert "test_it[2]" in re.search("::error.*", out)[0]
    [kept] = [files for name, files in repository.artifacts().items() if "pytest" in name]
    assert {name.partition("/")[0] for name in kept} == {"shard-1", "shard-2", "shard-3", "result.json"}


def test_test_shards_share_one_build(repository):
    workflow = """on: push
jobs:
  call:
    uses: org/slurm-action/.github/workflows/slurm-build-test.yml@v1
    with: {build: "echo built >>app", test: "cat app", test-shards: "3"}
"""
    code, out = repository.act(workflow)
    assert code == 0
    assert sorted(re.findall(r"\| (\[\d\] built)", out)) == ["[1] built", "[2] built", "[3] built"]
