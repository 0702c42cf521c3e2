import os
import time

import pytest

from slurm_action.evidence import paths
from slurm_action.evidence.junit import Tests, is_report
from slurm_action.runner.ssh.copy import without_credentials
from slurm_action.runner.ssh.link import BEGIN
from slurm_action.runner.ssh.wire import Frames
from slurm_action.util.redact import Redactor, last_bytes
from slurm_action.util.text import last_lines


@pytest.mark.parametrize(
    "name, hidden",
    [
        *[
            (name, True)
            for name in (
                "HF_TOKEN",
                "db_password",
                "AWS_SECRET_ACCESS_KEY",
                "API_KEY",
                "GH_PAT",
                "SLURM_JWT",
                "MYSQL_PWD",
            )
        ],
        *[
            (name, False)
            for name in (
                "PATH",
                "PWD",
                "OLDPWD",
                "SSH_AUTH_SOCK",
                "TOKEN_FILE",
                "GIT_AUTHOR_NAME",
                "TOKENIZERS_PARALLELISM",
            )
        ],
    ],
)
def test_which_variables_look_secret(name, hidden):
    assert Redactor({name: "the-value"}).text("the-value") == ("***" if hidden else "the-value")


def test_a_secret_is_hidden_in_its_usual_forms():
    redactor = Redactor({"A_KEY": 'p&ss "wd"\nsecond line'})
    text = "p&amp;ss &quot;wd&quot; p%26ss%20%22wd%22 second line https://me:pw@example.org/a@b"
    assert redactor.text(text) == "*** *** *** https://***@example.org/a@b"


TERMINAL_CODES = [
    "\x1b[01;31m\x1b[K",
    "\x1b[38:5:1m",
    "\x1b(B\x1b[m",
    "\x1b7",
    "\x1b]8;;x\x1b\\",
    "\x1b]0;t\x07",
]
CONTROLS = ["\r", "\b", "x\b", "xy\b\b", "x\b \b", "\0", "\x0f", "\u200b", "\u202e"]
COLOURS_IN_XML = ["#x1B[31m", "&#27;[31m", "\ufffd[31m", "[NON-XML-CHAR-0x1B][31m", "[31m", "]]><![CDATA["]
COLOURS_SPELLED_OUT = ["^[[31m", "\\u001b[31m", "\\x1b[31m", "\\033[31m"]


@pytest.mark.parametrize("noise", TERMINAL_CODES + CONTROLS + COLOURS_IN_XML + COLOURS_SPELLED_OUT)
@pytest.mark.parametrize("secret", ["hunter_two", "p%41ss\\_&amp;é", "ghp_" + "a" * 36])
def test_a_secret_is_hidden_whatever_stands_inside_it(secret, noise):
    for at in range(1, min(len(secret), 20)):
        data = f"\x1b[1m<{secret[:at]}{noise}{secret[at:]}>\x1b[0m".encode()
        assert Redactor({"A_KEY": secret}).bytes(data) == b"\x1b[1m<***>\x1b[0m"


@pytest.mark.parametrize(
    "underscore", ["&#95;", "&#x5F;", "&amp;#95;", "&lowbar;", "\\_", "%5f", "\\u005f", "_\b_"]
)
def test_an_escaped_secret_is_hidden(underscore):
    assert Redactor({"A_KEY": "hunter_two"}).text(f"a hunter{underscore}two b") == "a *** b"


def test_a_secret_that_joining_lines_would_put_together_is_hidden():
    assert Redactor({"A_KEY": "open sesame"}).text("say open\n  sesame") == "say ***"


def test_a_coloured_url_loses_its_login_and_its_query():
    assert Redactor({}).text("https:\x1b[m//me:pw@example.org/a\x1b[m?t=1") == "https://***@example.org/a?***"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_redacted_report_is_still_xml(tmp_path, encoding):
    report = "<testcase name='t'><failure message='&lt;a&apos;#x1B[31m&#95;secret&gt;'/></testcase>"
    (tmp_path / "r.xml").write_bytes(Redactor({"A_KEY": "a'_secret"}).bytes(report.encode(encoding)))
    tests = Tests()
    tests.read(tmp_path / "r.xml")
    assert tests.failed == {"t": "<***>"}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("<?xml version='1.0'?><!-- made by a tool --><testsuites/>", True),
        ("<testsuite><testcase name='cut short", True),
        ("<testrun><testsuite><testcase/></testsuite></testrun>", True),
        ("<project><!-- <testsuite> --></project>", False),
        ("<phpunit><testsuites><testsuite/></testsuites></phpunit>", False),
        ("<test-run><test-case/></test-run>", False),
        ("words", None),
        ("", None),
    ],
)
def test_what_is_a_report(tmp_path, text, expected):
    (tmp_path / "r.xml").write_text(text)
    assert is_report(tmp_path / "r.xml") is expected


@pytest.mark.parametrize("login", ["me:pw", "token", "me@example.org:pw", "me:p@ss"])
def test_all_of_a_urls_login_is_hidden(login):
    assert Redactor({}).text(f"https://{login}@example.org/x a@b") == "https://***@example.org/x a@b"


@pytest.mark.parametrize("limit", [30, 16 * 1024 + 30])
def test_a_secret_across_the_cut_is_hidden(tmp_path, limit):
    for padding in range(10, 40):
        (tmp_path / "log").write_bytes(b"x" * 50_000 + b"SECRETSECRET" + b"y" * (limit - 30 + padding))
        data, _ = last_bytes(tmp_path / "log", limit, Redactor({"A_KEY": "SECRETSECRET"}))
        assert b"T" not in data
        assert data.endswith(b"y" * 10)


def test_a_tail_reads_only_the_end(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.seek(1 << 40)
        file.write(b"\none\r\n10%\r\x1b[32m100%\x1b[0m\n\xff\n")
    data, _ = last_bytes(tmp_path / "log", 1000, Redactor({}))
    assert last_lines(data, 3) == "one\n100%\n\ufffd"


def test_globs_stay_inside(tmp_path):
    root = tmp_path / "work"
    for name in ("work/a.log", "work/b/.c/d.log", "work/.git/e.log", "work/[x].txt", "outside/secret.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for link, target in {
        "out": "../outside",
        "out.log": "../outside/secret.log",
        "in.log": "a.log",
        "loop": ".",
    }.items():
        os.symlink(target, root / link)
    (root / "job").mkdir()
    (root / "job/private.log").touch()
    patterns = ["**/*.log", "out/*.log", "../outside/*", f"{root}/[x].txt", "b", "none/*"]
    found, notes = paths.find(root, patterns, private=root / "job")
    assert sorted(found) == ["[x].txt", "a.log", "b/.c/d.log", "in.log"]
    assert [note.split(" is ")[0] for note in notes] == ["out.log", "out", "../outside/*", "none/*"]


def test_a_pattern_with_a_leading_bang_leaves_files_out(tmp_path):
    for name in ("a.log", "b.log", "c.log"):
        (tmp_path / name).touch()
    found, notes = paths.find(
        tmp_path, ["!a.*", "*.log", "!./b.log", "!none", "*.{x"], private=tmp_path / "job"
    )
    assert list(found) == ["c.log"]
    assert notes == ["*.{x is missing: no file matches it. Braces are not expanded: list each pattern."]


@pytest.mark.parametrize("end", ["*.log", "**"])
def test_repeated_double_stars_match_what_one_does(tmp_path, end):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/c.log").touch()
    found, notes = paths.find(tmp_path, ["**/" * 2000 + end], private=tmp_path / "job")
    assert (list(found), notes) == (["a/b/c.log"], [])


def test_a_glob_far_longer_than_any_name_is_missing_at_once(tmp_path):
    start = time.process_time()
    found, notes = paths.find(tmp_path, ["[" * 30_000], private=tmp_path / "job")
    assert time.process_time() - start < 2
    assert found == {}
    assert notes[0].endswith("is missing: no file matches it.")


def test_a_range_that_runs_backwards_matches_nothing(tmp_path):
    (tmp_path / "b.xml").touch()
    found, notes = paths.find(tmp_path, ["[a-Z].xml"], private=tmp_path / "job")
    assert (found, notes) == ({}, ["[a-Z].xml is missing: no file matches it."])


def test_a_broken_or_entity_laden_report_counts_for_nothing(tmp_path):
    tests = Tests()
    for text in (
        "<testsuite><testcase name='a'/>",
        '<!DOCTYPE a [<!ENTITY e "x">]><testcase name="&e;"/>',
        "",
    ):
        (tmp_path / "r.xml").write_text(text)
        assert tests.read(tmp_path / "r.xml")
    report = '<?xml version="1.0" encoding="UTF-16"?><s><testcase classname="c" name="a"><error message="m"/></testcase>'
    (tmp_path / "r.xml").write_text(
        report + '<testcase name="b"><skipped/></testcase><testcase name="c"/></s>', "utf-16"
    )
    assert tests.read(tmp_path / "r.xml") == ""
    assert (tests.counts(), tests.failed) == ("Tests: 1 passed, 1 failed, 1 skipped.", {"c.a": "m"})


def test_git_credentials_stay_behind():
    config = b'[http "https://example.org/"]\n\textraHeader = AUTHORIZATION: basic abc\n[remote "o"]\n\turl = https://x:t@example.org/a\n'
    assert (
        without_credentials(config)
        == b'[http "https://example.org/"]\n[remote "o"]\n\turl = https://example.org/a\n'
    )


def test_frames_come_whole_after_any_banner():
    frames, taken = Frames(), []
    for byte in (
        b'[0, "say", "banner"]\n'
        + BEGIN
        + b'[3, "log", 1, 3]\na\nblate banner\n[0, "say", "x"]\n[9, "log", 1, 12]\ncut'
    ):
        frames.feed(bytes([byte]))
        taken += filter(None, [frames.take()])
    assert taken == [(["log", 1, 3], b"a\nb"), (["say", "x"], b"")]
