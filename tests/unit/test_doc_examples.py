"""Each fenced block of the manual goes to a parser for its kind. A block of an unknown kind fails."""

import configparser
import json
import re
import shlex
import shutil
import subprocess
import textwrap
from types import SimpleNamespace

import pytest
import yaml

from slurm_action.cli import arguments
from slurm_action.config import config_file, planning, settings
from slurm_action.github import hang
from slurm_action.model import fit
from slurm_action.model.options import ACTION_SPECS, SPECS, read_value, variable_of
from slurm_action.model.result import read_result
from slurm_action.util.errors import Rejected
from tests.support.step import ROOT, Step, tool

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
FENCED = re.compile(r"(?ms)^ *(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$")
CONFIG = "# .github/slurm.yml\n"
JOB = """\
on: push
jobs:
  example:
    runs-on: self-hosted
    strategy:
      matrix: ${{ fromJSON(vars.ANY_MATRIX) }}
    steps:
"""
STEP = "- uses: org/slurm-action@v1\n  with:\n"
VARIABLES = {variable_of(name): name for name in SPECS}
UNIT_KEYS = {
    "Service": {"ExecStart", "Restart", "RestartSec", "RestartPreventExitStatus", "SuccessExitStatus"},
    "Install": {"WantedBy"},
}


def blocks(page):
    """The line, language and text of each."""
    for found in FENCED.finditer(page):
        yield page.count("\n", 0, found.start()) + 1, found["language"], textwrap.dedent(found["text"])


def accepts(program, *words, text=""):
    done = subprocess.run([tool(program), *words], input=text, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, ""), f"{program}: {done.stdout}{done.stderr}"
    return done.stdout


def check_command(words, env, step):
    """Goes as far as the plan, and submits nothing."""
    parsed, problem = arguments.scan(words)
    assert not problem, problem
    loaded = settings.load(parsed.options, env)
    if loaded.options.script:
        step.write(loaded.options.script, "#!/bin/sh\ntrue\n")
    for each in (loaded, *loaded.rivals):
        for name in {"run", "setup", "preflight", "teardown"} & set(each.written):
            check_sh(each.written[name], step)
    if parsed.command in ("run", "enter", "allocate", "doctor"):
        to_plan = loaded if parsed.command == "run" else planning.without_work(loaded, read_script=False)
        planning.make(to_plan, parsed.argv, {}, print)
    if parsed.command == "report":  # it checks its flags' values only when it runs
        assert (call := step.cli(*words)).code == 0, call.text


def check_sh(text, step):
    accepts("bash", "-n", text=text)
    for script in re.findall(r"\bscripts/[\w./-]+", text):
        assert (ROOT / script).exists(), f"there is no {script}"
    text = re.sub(r"(?m)(^| )#.*|\\\n| \d(?=>)", " ", text)  # comments, continuations, the 2 of 2>&1
    for call in re.finditer(r'(?:scripts/|(?<![\w/.-]))slurm-action"? +(?=[\w-])', text):
        lexer = shlex.shlex(text[call.end() :] + "\n", posix=True, punctuation_chars="();<>|&\n")
        lexer.whitespace, lexer.whitespace_split, words = " ", True, []
        while (word := lexer.get_token()).strip(lexer.punctuation_chars):
            words.append(word)
        check_command(words, {}, step)


def check_variables(variables):
    for variable, value in variables.items():
        if variable.startswith("SLURM_ACTION_"):
            assert variable in VARIABLES, f"{variable} is no option"
            read_value(VARIABLES[variable], value)


def as_workflow(text):
    """Completes the text, not its parsed form, so that actionlint sees a key that is given twice."""
    parsed = yaml.load(text, yaml.BaseLoader)
    if isinstance(parsed, list):
        return JOB + textwrap.indent(text, " " * 6)
    if "jobs" in parsed:
        return text if "on" in parsed else f"on: push\n{text}"
    assert set(parsed) <= set(SPECS), "this YAML is no workflow, steps, inputs or config"
    work = "" if {"run", "script"} & set(parsed) else "run: make\n"
    return as_workflow(STEP + textwrap.indent(work + text, " " * 4))


def check_workflow(text, step):
    # actionlint checks inputs and outputs only for an action or a workflow of the same repository.
    (step.workspace / ".git").mkdir()
    shutil.copytree(ROOT / ".github/workflows", ".github/workflows")
    shutil.copy(ROOT / "action.yml", ".")
    text = re.sub(r"[\w-]+/slurm-action/?(\S*)@[\w.]+", r"./\1", as_workflow(text))
    accepts("actionlint", "-shellcheck=", "-pyflakes=", step.write(".github/workflows/example.yml", text))
    workflow = yaml.load(re.sub(r"\$\{\{.*?\}\}", "1", text), yaml.BaseLoader)
    jobs = list(workflow["jobs"].values())
    for part in [workflow, *jobs, *(each for job in jobs for each in job.get("steps", []))]:
        check_variables(part.get("env", {}))
        uses, inputs = part.get("uses", ""), part.get("with", {})
        if "run" in part:
            check_sh(part["run"], step)
        elif uses == "./":
            env = {variable_of(name, settings.INPUT_PREFIX): value for name, value in inputs.items()}
            settings.check_inputs(env)
            check_command(settings.action_input("command", env), env, step)
        elif uses.startswith("./.github/workflows/"):
            for given, value in inputs.items():
                name = "run" if given in ("build", "test") else re.sub(r"^(build|test)-", "", given)
                if name in SPECS or name in ACTION_SPECS:
                    read_value(name, value)
                if name in ("run", "setup", "preflight", "teardown"):
                    check_sh(value, step)


def check_yaml(text, step):
    if not text.startswith(CONFIG):
        check_workflow(text, step)
        return
    for profile in ["", *config_file.read_config(str(step.write(".github/slurm.yml", text))).profiles]:
        check_command(["allocate", f"--profile={profile}"], {}, step)


def check_json(text, step):
    shown, written = json.loads(text), step.run("true").result
    read_result(shown)
    assert shown["version"] == written["version"]
    for example, real in [(shown, written), *((each, written["attempts"][0]) for each in shown["attempts"])]:
        assert set(example) <= set(real), "result.json has no such key"


def check_ini(text, _step):
    if not text.startswith("["):  # the .env file of GitHub's runner
        for line in text.splitlines():
            assert re.fullmatch(r"""\w+=[^"'$]*""", line), "a line of .env is a plain NAME=VALUE"
            check_variables(dict([line.split("=", 1)]))
        return
    unit = configparser.ConfigParser(delimiters="=", interpolation=None)
    unit.optionxform = str
    unit.read_string(text)
    for section in unit.sections():
        assert set(unit[section]) <= UNIT_KEYS[section], "check the key with systemd-analyze, and list it"


def check_cron(text, step):
    for line in text.splitlines():
        *fields, command = line.split(None, 5)
        assert len(fields) == 5, "cron needs five fields"
        for field, most in zip(fields, (59, 23, 31, 12, 7)):
            assert re.fullmatch(r"(\*|\d+(-\d+)?)(/\d+)?", field), f"bad cron field {field}"
            assert all(int(number) <= most for number in re.findall(r"\d+", field)), f"bad cron field {field}"
        assert "%" not in command, "cron reads % as a new line"
        check_sh(command, step)


def check_text(text, step):
    """An ssh config, or else output of the product."""
    if text.startswith("Host "):
        accepts("ssh", "-G", "-T", "-F", step.write("ssh_config", text), text.split()[1])
    elif text.startswith("result.json\n"):
        source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
        for name in re.findall(r"[\w-]+\.\w+|[a-z]+(?=/)", text):
            assert re.search(rf'["/]{re.escape(name)}["/]', source), f"the source names no {name}"
    elif text.startswith("❌"):
        failed = '<testcase name="ring"><failure message="rank 1 got 6, expected 7"/></testcase>'
        passed = "".join(f'<testcase name="case{number}"/>' for number in range(11))
        step.write("made", f"<testsuite>{failed}{passed}</testsuite>")
        call = step.run("cp made report.xml; false", name="solver-tests", junit="report.xml")
        assert f"# {text}" in call.summary.replace("\\", "")
    else:
        rank = SimpleNamespace(launch=1, size=1, ranks="2", where="src/deadlock.c:8, in MPI_Recv")
        assert text.strip() in (
            hang.headline(SimpleNamespace(tests=["halo"], groups=[rank], has_every_rank=False)),
            fit.fitted("key", [fit.Need(600)] * 3, 7200).reason,
        ), "no check produces this text"


CHECKS = {
    "yaml": check_yaml,
    "sh": check_sh,
    "json": check_json,
    "ini": check_ini,
    "cron": check_cron,
    "text": check_text,
}


@pytest.fixture
def check(tmp_path, monkeypatch, no_slurm_path):
    step = Step(tmp_path, PATH=no_slurm_path, SLURM_ACTION_SCHEDULER="local")
    monkeypatch.chdir(step.workspace)

    def check(language, text, page=""):
        assert language in CHECKS, f"no check for the language '{language}'"
        for _, _, other in blocks(page):  # a step may name the profiles that its page defines
            if other.startswith(CONFIG) and re.search(r"\bprofile\b", text):
                step.write(".github/slurm.yml", other)
        CHECKS[language](text, step)

    yield check
    step.close()


@pytest.mark.parametrize(
    "page, language, text",
    [
        pytest.param(name, language, text, id=f"{name}:{line}-{language}")
        for name, page in PAGES.items()
        for line, language, text in blocks(page)
    ],
)
def test_an_example_is_right(check, page, language, text):
    check(language, text, PAGES[page])


def test_no_block_is_missed():
    assert list(blocks("1. Run:\n\n   ~~~sh\n   true\n   ~~~\n")) == [(3, "sh", "true\n")]
    for name, page in PAGES.items():
        assert not re.findall(r".*(?:```|~~~|<pre).*|\n\n {4}.*", FENCED.sub("block", page)), name


@pytest.mark.parametrize(
    "language, text, said",
    [
        ("", "true", "no check for the language"),
        ("yaml", "colour: red", "no workflow, steps"),
        ("yaml", "- run: make\n  iff: always()", 'unexpected key "iff"'),
        ("yaml", "- run: make\n  env: {SLURM_ACTION_RETRY: 0}", "is no option"),
        ("yaml", STEP + "    colour: red", 'input "colour" is not defined'),
        ("yaml", "time: 1x", "Bad value '1x' for time"),
        ("yaml", "setup: if true", "syntax error"),
        ("yaml", "profile: absent", "Cannot read the config"),
        ("yaml", "jobs: {a: {uses: org/slurm-action/.github/workflows/slurm-job.yml@v1, with: {b: c}}}", '"b" is not defined'),
        ("yaml", CONFIG + "profiles: {a: {preflight: 'builtin:cpu'}}", "Unknown preflight"),
        ("sh", "scripts/absent", "there is no scripts/absent"),
        ("sh", 'a="$(slurm-action allocate --node 2)"', "Unknown option '--node'"),
        ("sh", "scripts/sandbox scripts/slurm-action run \\\n  --time 1x -- true", "Bad value '1x'"),
        ("json", '{"version": 1, "verdict": "success", "exit_code": 0, "reason": "", "attempts": [], "a": 1}', "no such key"),
        ("ini", "SLURM_ACTION_TIME=1x", "Bad value '1x'"),
        ("ini", "[Service]\nRestrat=always", "systemd-analyze"),
        ("cron", "* 24 * * * true", "bad cron field"),
        ("text", "Host a\n  Colour red", "Bad configuration option"),
        ("text", "Something new", "no check produces"),
    ],
)  # fmt: skip
def test_a_wrong_example_fails(check, language, text, said):
    with pytest.raises((AssertionError, Rejected), match=said):
        check(language, text)
