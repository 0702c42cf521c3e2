"""Whose file a glob with {shard} finds, and how often the tree is searched for that."""

import os

import pytest

from slurm_action.evidence.shard_files import ShardFiles
from tests.support.simulator import Fate, Simulator


@pytest.mark.parametrize("above", ["", "**/"])
@pytest.mark.parametrize(
    "glob, owners",
    [
        ("r-{shard}*.xml", {"r-1.xml": 1, "r-1a.xml": 1, "r-12.xml": 12, "r-10-1.xml": 10, "r-50.xml": 5}),
        ("*{shard}.xml", {"r-2.xml": 2, "r-12.xml": 12, "r-011.xml": 11}),
        ("r-0{shard}.xml", {"r-01.xml": 1, "r-012.xml": 12}),
        ("out/{shard}", {"out/3/step/7/log": 3, "out/11/log": 11}),
        ("s{shard}/r{shard}?.xml", {"s1/r12.xml": 1, "s12/r12a.xml": 12}),
        ("*{shard}*.xml", {"py3-shard5.xml": None, "shard5.xml": 5}),
    ],
)
def test_each_file_is_one_shards_or_nobodys(tmp_path, above, glob, owners):
    for name in owners:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    files, globs = ShardFiles(tmp_path, tmp_path / "job", [], range(1, 13)), [above + glob]
    found = [(name, shard) for shard in range(1, 13) for name in files.of(shard, globs)[0]]
    assert sorted([*found, *((name, None) for name in files.of_no_shard(globs)[0])]) == sorted(owners.items())
    assert files.of(9, globs)[1] == [f"{above}{glob.replace('{shard}', '9')} is missing: no file matches it."]
    assert files.of_the_run(globs)[0].keys() == owners.keys()


def test_a_shards_file_may_lie_in_another_root(tmp_path):
    for folder in ("work", "scratch7"):
        (tmp_path / folder).mkdir()
    (tmp_path / "scratch7/2.log").touch()
    files = ShardFiles(tmp_path / "work", tmp_path / "job", [str(tmp_path / "scratch7")], range(1, 9))
    assert [len(files.of(shard, ["../scratch7/{shard}.log"])[0]) for shard in (2, 7)] == [1, 0]


def test_the_tree_is_searched_once_before_the_shards_and_once_after(tmp_path, monkeypatch):
    work, walked, walk = tmp_path / "work", [], os.walk
    work.mkdir()
    monkeypatch.setattr(os, "walk", lambda top: walked.append(str(top).rstrip("/")) or walk(top))

    class Reporting(Simulator):
        def _start(self, job):
            super()._start(job)
            (work / f"r-{job.id.partition('_')[2]}.xml").write_text(
                "<testsuite><testcase name='a'/></testsuite>"
            )

    cluster = Reporting(tmp_path, [Fate(runs=n, code=n % 2) for n in range(1, 21)])
    cluster.run(shards=20, junit="**/r-{shard}.xml", working_directory=work)
    assert walked.count(str(work)) == 2
    assert len(list(tmp_path.glob("job/evidence/shard-*/attempt-1/junit/r-*.xml"))) == 20
