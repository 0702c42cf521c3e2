"""What a person sees of a sharded run: its lines, its summary, its outputs and its evidence."""

import json
from pathlib import Path

import pytest

REPORT = """report() { echo "<testsuite><testcase name='case$SLURM_ACTION_SHARD'>$2</testcase></testsuite>" >"$1"; }"""
FAILED = "\"<failure message='got 6'/>\""


def test_lines_are_whole_and_commands_and_outputs_still_work(local):
    text = """n=$SLURM_ACTION_SHARD; printf 'half '; sleep 0.5; echo "of $n/$SLURM_ACTION_SHARD_COUNT"
        echo "::warning::from $n"; printf 'no newline'; printf '%s\\n' same=$n own$n=1 >>"$GITHUB_OUTPUT" """
    call = local.run(text, shards=2)
    assert sorted(call.out.splitlines()) == [
        "::warning::from 1",
        "::warning::from 2",
        "[1] half of 1/2",
        "[1] no newline",
        "[2] half of 2/2",
        "[2] no newline",
    ]
    assert json.loads(call.outputs["job-outputs"]) == {"same": "2", "own1": "1", "own2": "1"}
    assert call.summary.startswith("### ✅ ci: All 2 shards passed.")


def test_each_shard_keeps_its_own_report_through_anothers_retry(local):
    text = f"""{REPORT}
        case $SLURM_ACTION_SHARD/$SLURM_ACTION_ATTEMPT in
          1/1) report r-1.xml {FAILED}; sleep 1; exit 77 ;;
          3/*) report r-3.xml {FAILED}; exit 5 ;;
          *) report r-$SLURM_ACTION_SHARD.xml ;;
        esac"""
    call = local.run(text, shards=3, junit="r-{shard}.xml")
    assert call.verdict == ("failure", 5)
    assert "Shard 3: 1 of 1 test failed: case3, got 6" in call.summary.splitlines()[0]
    assert "Tests: 2 passed, 1 failed, 0 skipped." in call.summary
    rows = [line for line in call.summary.split("####")[0].splitlines() if line[:3] in ("| 1", "| 2", "| 3")]
    assert [(row[2], "got 6" in row) for row in rows] == [("3", True), ("1", False), ("2", False)]
    assert sorted(path.name for path in local.workspace.iterdir()) == ["r-1.xml", "r-2.xml", "r-3.xml"]
    assert len(list(Path(call.outputs["junit-dir"]).rglob("*.xml"))) == 3
    assert [each["shard"] for each in call.attempts] == [1, 1, 2, 3]


def test_reports_of_a_glob_with_no_shard_are_counted_once_and_never_moved(local):
    local.write("old.xml", "<testsuite><testcase name='old'/></testsuite>")
    text = f"""{REPORT}
        case $SLURM_ACTION_SHARD/$SLURM_ACTION_ATTEMPT in
          1/1) sleep 1; exit 77 ;;
          2/*) report r-2.xml {FAILED}; exit 1 ;;
          *) report r-1.xml ;;
        esac"""
    call = local.run(text, shards=2, junit="*.xml")
    assert "Tests: 1 passed, 1 failed, 0 skipped." in call.summary
    assert "case2, got 6" in call.summary.splitlines()[0]
    assert [name for name in call.kept() if name.endswith(".xml")] == [
        "all-shards/attempt-1/junit/r-1.xml",
        "all-shards/attempt-1/junit/r-2.xml",
    ]


def test_a_secret_that_one_shard_masks_is_in_no_shards_evidence(local):
    text = 'if [ $SLURM_ACTION_SHARD = 1 ]; then echo "hush""-hush"; else echo "::add-mask::hush""-hush"; fi'
    call = local.run(text, shards=2, max_parallel=1)
    assert (call.evidence / "shard-1/attempt-1/slurm.log").read_text() == "***\n"


def test_shards_are_refused_where_they_cannot_work(local):
    script = local.write("job.sh", "#!/bin/sh\n#SBATCH --array=1-2\ntrue\n")
    assert "both given" in local.cli("run", script=script, shards=2).reason
    assert "from 1 to 1000" in local.run("true", shards=1001).reason
    assert "has no shards" in local.cli("allocate", shards=2).reason


def test_a_report_that_only_looks_like_a_shards_is_counted(local):
    text = f"{REPORT}\nreport $SLURM_ACTION_SHARD.xml; report 3d-solver.xml {FAILED}"
    assert "2 passed, 1 failed" in local.run(text, shards=2, junit="{shard}.xml, *.xml").summary


def test_a_failure_in_a_common_report_is_not_given_to_the_shard_that_decides(local):
    text = f"""{REPORT}
        [ $SLURM_ACTION_SHARD = 2 ] || {{ echo 'a.c:1:2: error: boom'; exit 3; }}
        report all.xml {FAILED}; exit 4"""
    call = local.run(text, shards=2, junit="*.xml")
    assert "boom" in call.summary.splitlines()[0]
    assert not [line for line in call.text.splitlines() if "case2" in line and "Shard 1" in line]


def test_twelve_shards_count_each_report_once_and_one_report_for_all_is_named(local):
    text = f"{REPORT}\nreport r-$SLURM_ACTION_SHARD-a.xml; report all.xml"
    assert "Tests: 12 passed" in local.run(text, shards=12, junit="r-{shard}*.xml").summary
    call = local.run(text, shards=3, junit="all.xml")
    assert "Shards that write the same file overwrite each other's" in call.err
    assert "3 shards ran, but junit matches only 1 report" in call.summary


def test_split_learns_the_times_and_gives_the_slow_test_a_shard_of_its_own(local):
    local.write("tests.txt", "\ufeffa\r\nb\r\n\r\nslow one\r\nc")
    text = """while read -r name; do echo "<testcase name='$name' time='${#name}'/>"; done <"$SLURM_ACTION_SHARD_FILE" |
        { echo '<testsuite>'; cat; echo '</testsuite>'; } >r-$SLURM_ACTION_SHARD.xml; paste -sd, "$SLURM_ACTION_SHARD_FILE" """
    first, second = (local.run(text, shards=2, split="tests.txt", junit="r-{shard}.xml") for _ in range(2))
    assert sorted(first.out.splitlines()) == ["[1] a,slow one", "[2] b,c"]
    assert sorted(second.out.splitlines()) == ["[1] slow one", "[2] a,b,c"]
    assert (second.evidence / "shard-2/attempt-1/share.txt").read_text() == "a\nb\nc\n"
    assert "warning" not in second.err


def test_a_command_that_ignores_its_share_is_warned_of(local):
    local.write("tests.txt", "a\nb\n")
    text = """echo '<testsuite><testcase name="a" time="1"/></testsuite>' >r-$SLURM_ACTION_SHARD.xml"""
    call = local.run(text, shards=2, split="tests.txt", junit="r-{shard}.xml")
    assert "no test for 1 of the 2 lines of tests.txt, such as 'b'" in call.err
    assert "Every shard ran the same tests" in call.err


def test_a_shard_with_an_empty_share_runs_nothing(local):
    local.write("tests.txt", "a\n")
    call = local.run("echo $SLURM_ACTION_SHARD of $SLURM_ACTION_SHARD_COUNT", shards=3, split="tests.txt")
    assert (call.verdict, call.out, len(call.attempts)) == (("success", 0), "[1] 1 of 3\n", 1)
    assert call.summary.count("Its share of split is empty") == 2


@pytest.mark.parametrize(
    "content, shards, why",
    [
        (None, 2, "Cannot read"),
        (b" \n", 2, "lists no test"),
        ("a\n".encode("utf-16"), 2, "save it as UTF-8"),
        (b"a\n", "none", "Set shards"),
    ],
)
def test_a_list_that_cannot_be_split_is_rejected(local, content, shards, why):
    if content:
        local.write("tests.txt", content)
    call = local.run("true", shards=shards, split="tests.txt")
    assert (call.verdict, why in call.reason) == (("rejected", 64), True)
    assert local.cli("run", "--dry-run", run="true", shards=shards, split="tests.txt").code == 64
