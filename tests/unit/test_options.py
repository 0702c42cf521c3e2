"""Options, from each source to the sbatch request."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from slurm_action.cli import arguments
from slurm_action.cli.wiring import Wiring
from slurm_action.config import planning, settings
from slurm_action.github.console import Terminal
from slurm_action.jobdir.formats import read_plan, write_plan
from slurm_action.model import hostlist
from slurm_action.model.options import ACTION_SPECS, SPECS, read_value, variable_of
from slurm_action.slurm.request import at_site, header_lines, less_overruled, value
from slurm_action.util.clock import Clock
from slurm_action.util.errors import Rejected
from slurm_action.util.redact import Redactor
from tests.support.step import ROOT

CONFIG = """\
# our cluster
defaults: &base
  time: 12:00:00
  account: 010
profiles:
  gpu:
    <<: *base
    qos: no
    scheduler: LOCAL
    login-shell: Yes
    logs: [a.log, "b/*.log"]
    setup: |
      module load a
      module load b
rules:
  linker: {kind: Transient, contains: ["ld.lld", Stale file handle]}
  gpu-ecc: False
"""


def parse(words):
    parsed, problem = arguments.scan(words)
    if problem:
        raise problem
    return parsed


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".github").mkdir()

    def load(*words, config=None, script=None, env=()):
        if config is not None:
            (tmp_path / ".github/slurm.yml").write_bytes(
                config if isinstance(config, bytes) else config.encode()
            )
        if script is not None:
            (tmp_path / "job.sh").write_text(script)
        parsed = parse(["run", *words, *(["--run=true"] if script is None else ["--script=job.sh"])])
        return planning.make(settings.load(parsed.options, dict(env)), parsed.argv, {}, print)

    return load


def test_action_yml_and_the_reference_follow_the_table():
    subprocess.run([sys.executable, ROOT / "scripts/sync-options", "--check"], check=True)
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert list(action["inputs"]) == [*SPECS, *ACTION_SPECS]
    for name, declared in action["inputs"].items():
        assert "default" not in declared
        assert (
            action["runs"]["steps"][0]["env"][variable_of(name, settings.INPUT_PREFIX)]
            == f"${{{{ inputs.{name} }}}}"
        )
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in (*action["outputs"], *arguments.COMMANDS) if f"`{name}" not in reference] == []


def test_the_ranks(load):
    config = "defaults: {qos: d, account: d, mem: 1G, gres: d, constraint: d}\nprofiles: {p: {qos: p, account: p, gres: p}}"
    env = {"SLURM_ACTION_QOS": "v", "SLURM_ACTION_ACCOUNT": "v", "_SLURM_ACTION_INPUT_ACCOUNT": " "}
    script = "#SBATCH -q s -A s --gres s -Cs"
    request = load("--qos", "f", "--profile", "p", config=config, env=env, script=script).request
    assert sorted(request.arguments) == ["--account=v", "--gres=p", "--qos=f"]
    assert sorted(request.header) == ["--constraint=s", "--mem=1G"]


@pytest.mark.parametrize(
    "words, profile, expected",
    [
        (["--mem=1G"], "{sbatch-args: --mem-per-cpu 5 --exclusive}", ["--exclusive", "--mem=1G"]),
        (["--sbatch-args", "--mem-per-cpu=5"], "{mem: 1G}", ["--mem-per-cpu=5"]),
        (["--gpus=1"], "{gres: 'gpu:4'}", ["--gpus=1"]),
        (["--gpus=8", "--sbatch-args=--gpus-per-node=4"], "{}", ["--gpus-per-node=4", "--gpus=8"]),
        (["--mem=1G", "--sbatch-args=--mem-per-cpu=4"], "{}", ["--mem=1G"]),
        (["--gpus=1"], "{gres: 'nvme:4'}", ["--gres=nvme:4", "--gpus=1"]),
        (
            ["--time=1h30m", "--sbatch-args=-t5 --part x -Hs"],
            "{}",
            ["--partition=x", "--hold", "--oversubscribe", "--time=1:30:00"],
        ),
        (
            ["--sbatch-args", "--comment 'a $(b) # c' \\\r\n --wckey=d#e # why\n--site-flag"],
            "{}",
            ["--comment=a $(b) # c", "--wckey=d#e", "--site-flag"],
        ),
    ],
)
def test_rivals_and_sbatch_args(load, words, profile, expected):
    assert load(*words, "--profile=p", config=f"profiles: {{p: {profile}}}").request.arguments == expected


@pytest.mark.parametrize(
    "text, named",
    [
        *[
            ("-Ha3-1", "--array"),
            ("--test", "--test-only"),
            ("--wrap=x", "--wrap"),
            ("-ax", "--array"),
        ],
        *[("--arr 1-99999", "--array"), ("-N1 : -N2", "heterogeneous"), ("hetjob", "heterogeneous")],
        *[
            ("--hold other.sh", "'other.sh' is not an sbatch option"),
            ("--time", "needs a value"),
            ("-J 'x", "quote"),
        ],
    ],
)
def test_what_breaks_the_protocol_is_refused_by_name(load, text, named):
    for how in ({"script": f"#SBATCH {text}"}, {"env": {"SLURM_ACTION_SBATCH_ARGS": text}}):
        with pytest.raises(Rejected, match=re.escape(named)):
            load(**how)


@pytest.mark.parametrize(
    "name, text, value",
    [
        *[
            ("time", "45m", "0:45:00"),
            ("time", "2d", "48:00:00"),
            ("time", "90", "90"),
            ("time", "1-12", "1-12"),
        ],
        *[("time", "Unlimited", "UNLIMITED"), ("outage-ttl", "1H 30M", 5400), ("queue-timeout", "None", 0)],
        *[
            ("logs", " a, b\r\nc,\n", ("a", "b", "c")),
            ("exclude", "n[1,3]\nm1", "n[1,3],m1"),
            ("retries", "", 2),
        ],
    ],
)
def test_values(name, text, value):
    assert read_value(name, text) == value


@pytest.mark.parametrize(
    "words, message",
    [
        (["--retries=-1"], "whole number"),
        (["--login-shell=ture"], "true or false"),
        (["--outage-ttl=20"], "with its unit"),
        (["--time=0s"], "such as 45m"),
        (["--requires=example.org"], "whole URLs"),
        (["--ssh-host=-oProxyCommand=x"], "user@host"),
        (["--ssh-key=k"], "SLURM_ACTION_SSH_KEY"),
        (["--shell=zsh"], "{0}"),
        (["--preflight=builtin:cpu"], "builtin:gpu"),
        (["--script=job.sh"], "only one of"),
        (["--partition"], "needs a value"),
        (["-p", "gpu"], "Write --partition"),
        (["--mem-per-gpu=1G"], "put --mem-per-gpu in sbatch-args"),
        (["--script-args=a"], "script-args is given with no script"),
        (["--exclusive=node"], "true, false, user, mcs or topo"),
        (["make"], "Unexpected 'make'"),
        (["--profile=gpu"], "Cannot read the config file"),
        (["--setup=" + "x" * 100_001], "100,000"),
    ],
)
def test_bad_input_names_the_fix(load, words, message):
    with pytest.raises(Rejected, match=re.escape(message)):
        load(*words)


def test_a_misspelt_variable_is_refused_and_a_foreign_one_is_not(load):
    assert load(env={"SLURM_ACTION_OUR_SITE": "1"}).name == "ci"
    with pytest.raises(Rejected, match="SLURM_ACTION_PARTITION"):
        load(env={"SLURM_ACTION_PARTITON": "x"})


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG,
        CONFIG.replace("\n", "\r\n"),
        "\ufeff" + CONFIG,
        CONFIG.encode("utf-16"),
        f"---\n{CONFIG}".rstrip(),
    ],
    ids=["plain", "crlf", "bom", "utf-16", "marker"],
)
def test_a_config_reads_the_same_however_it_was_saved(load, saved):
    made = load("--profile=gpu", config=saved)
    assert sorted(made.request.arguments) == ["--account=010", "--qos=no", "--time=12:00:00"]
    options = made.options
    assert (options.scheduler, options.login_shell, options.logs) == ("local", True, ("a.log", "b/*.log"))
    assert options.setup == "module load a\nmodule load b\n"
    assert made.rules[0][:3] == ("linker", "transient", ("ld.lld", "Stale file handle"))
    assert "gpu-ecc" not in [rule.name for rule in made.rules]


BOMB = "profiles:\n  p0: &p0 {qos: x}\n" + "".join(
    f"  p{n + 1}: &p{n + 1} {{<<: [{f'*p{n}, ' * 9}]}}\n" for n in range(12)
)


@pytest.mark.parametrize(
    "config, message",
    [
        (
            "defaults:\n  qos: a\n  partiton: b",
            "slurm.yml, line 3: Unknown key 'partiton'. Did you mean 'partition'?",
        ),
        ("defaults: {contiguous: true}", "put --contiguous in sbatch-args"),
        ("partition: gpu", "Put it under defaults"),
        ("defaults: {upload: never}", "an input of the action only"),
        ("Profiles: {}", "line 1: Unknown key 'Profiles'. Did you mean 'profiles'?"),
        ("defaults:\n  cpus_per_task: 1", "Did you mean 'cpus-per-task'?"),
        ("defaults:\n  qos: a\n  qos: b", "line 3: 'qos' is given twice"),
        ("profiles:\n  unused:\n    retries: many", "line 3: Bad value 'many' for retries"),
        ("defaults:\n\tqos: a", "line 2: not valid YAML"),
        ('defaults: {qos: "\\ud800"}', "no character"),
        ('rules: {a: {kind: outage, contains: ["\\0"]}}', "no character"),
        ("defaults: [a]", "Expected lines of 'key: value'"),
        ("defaults: {time: [1]}", "Expected one value"),
        ("defaults: {ssh-key: k}", "must not be committed"),
        ("rules: {gpu-eec: false}", "Did you mean 'gpu-ecc'?"),
        ("rules: {a: {kind: outage}}", "needs both"),
        ("rules: {a: {kind: outage, contains: ['']}}", "one-line texts"),
        ("rules: {a: {kind: node, contains: x}}", "Unknown kind"),
        ("defaults: &a {<<: *a}", "an anchor holds itself"),
        pytest.param("[" * 2000, "nested too deeply", id="deep"),
        pytest.param(BOMB, "with aliases expanded", id="bomb"),
        pytest.param("#" * 200_000, "over 128 KiB", id="huge"),
        ("# caf\xe9".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_config_names_the_line_and_the_fix(load, config, message):
    with pytest.raises(Rejected, match=re.escape(message)):
        load(config=config)


def test_a_script_with_bare_cr_line_ends_keeps_its_header(load):
    assert load(script="#!/bin/sh\r#SBATCH -N2\rtrue\r").request.header == ["--nodes=2"]


def test_a_plan_survives_being_saved(load):
    made = load("--profile=gpu", config=CONFIG, script="#!/bin/sh -e\n#SBATCH -N2\ntrue")
    assert write_plan(read_plan(write_plan(made))) == write_plan(made)
    assert made.work.argv == ["/bin/sh", "-e", "{0}"]


@pytest.mark.parametrize(
    "text, names",
    [
        ("gpu[08-10,12],login1", "gpu08 gpu09 gpu10 gpu12 login1"),
        ("r[1-2]n[1-2].ib", "r1n1.ib r1n2.ib r2n1.ib r2n2.ib"),
        *[(bad, "") for bad in ("None assigned", "(null)", "n[3-1]", "n[1", "n[1-999999999]", "-x", "")],
    ],
)
def test_host_ranges(text, names):
    assert hostlist.expand(text) == tuple(names.split())


@pytest.mark.parametrize(
    "words, said",
    [
        (["--run=#SBATCH -N2\nmake"], "Those in run are comments"),
        (["--run=./a.sh"], "#SBATCH lines of ./a.sh do not count"),
        (["--run=bash a.sh\n"], "#SBATCH lines of a.sh do not count"),
        (["--", "./a.sh", "x"], "#SBATCH lines of ./a.sh do not count"),
        (["--run=make\nA=1 bash -eo pipefail a.sh fast | tee log"], "its arguments as script-args"),
        (["--run=make && source 'a.sh'"], "#SBATCH lines of a.sh do not count"),
        (["--", "/bin/bash", "a.sh"], "#SBATCH lines of a.sh do not count"),
        (["--run=bash -n a.sh; cat a.sh # ./a.sh"], ""),
        (["--script=a.sh", "--", "a.sh"], ""),
        (["--run=make\nsbatch a.sh"], "Nothing follows a job"),
        (["--", "sbatch", "a.sh"], "Nothing follows a job"),
        (["--run=true", "--state-dir=$HOME/state"], "No variable is expanded in state-dir"),
        (["--run=sbatch \\\n  --wait a.sh"], ""),
        (["--run=echo sbatch a.sh"], ""),
        (["--script=a.sh"], ""),
    ],
)
def test_what_is_valid_but_hardly_meant_costs_a_notice(tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.sh").write_text("#!/bin/sh\n#SBATCH -N2\nmake\n")
    parsed, notices = parse(["run", *words]), []
    planning.make(settings.load(parsed.options, {}), parsed.argv, {}, notices.append)
    assert [said in notice for notice in notices] == ([True] if said else [])


@pytest.mark.parametrize(
    "words, fix",
    [
        (["report", "--json"], "Write --format json"),
        (["run", "--python=x"], "SLURM_ACTION_PYTHON"),
        (["run", "--upload=never"], "an input of the action only"),
        (["make", "test"], "goes in run"),
    ],
)
def test_a_word_in_the_wrong_place_is_told_where_it_goes(words, fix):
    with pytest.raises(Rejected, match=fix):
        parse(words)


def planned(*words, env=()):
    """The plan and its notices."""
    parsed, notices = parse(["run", *words]), []
    return planning.make(
        settings.load(parsed.options, dict(env)), parsed.argv, dict(env), notices.append
    ), notices


@pytest.mark.parametrize(
    "lines, header",
    [
        ("#SBATCH -W -HQ --parsable", ["--hold"]),
        ("#SBATCH --extra=x --extra-n 2", ["--extra=x", "--extra-node-info=2"]),
        ("#SBATCH --ext x --tasks 2", ["--ext=x", "--ntasks-per-node=2"]),
        ("#SBATCH --priority -5 --site-option a", ["--priority=-5", "--site-option=a"]),
        ("#SBATCH--nodes=2\n#SLURM -n3", ["--nodes=2", "--ntasks=3"]),
        ("#SBATCH --comment=a#b -N2", ["--comment=a"]),
        ("#SBATCH --comment='a\\'#b' --wckey=c\\#d", ["--comment=a'#b", "--wckey=c#d"]),
        ('#SBATCH -N2 "" -n3', ["--nodes=2"]),
        ("#SBATCH -N2 # it's two", ["--nodes=2"]),
        ("\n  # note\n #SBATCH -n3\n##SBATCH -n4\n#SBATCH -N2\ntrue\n#SBATCH -n5", ["--nodes=2"]),
        ("#PBS -q b -V -j oe\n#SBATCH -p a", ["--partition=a", "--partition=b"]),
        ("true\n#PBS -v A=1\n#PBS -v B=2", ["--export=A=1", "--export=A=1,B=2"]),
        ("true\n" * 101 + "#PBS -q b", []),
        ("#PBS -q a\n#BSUB -n 2,4 -m 'n1 n2' -x", ["--ntasks=4", "--nodelist=n1,n2", "--exclusive"]),
        ("#SBATCH --ignore-pbs\n#PBS -t 1-3", ["--ignore-pbs"]),
    ],
)
def test_directives_are_read_as_sbatch_reads_them(load, lines, header):
    assert load(script=f"#!/bin/sh\n{lines}\n").request.header == header


@pytest.mark.parametrize("line", ["#SBATCH -a 1-3%2", "#PBS -J 1-3%2", "#PBS -t 1-3%2"])
def test_an_array_becomes_shards(load, line):
    made = load(script=f"#!/bin/sh\n{line}\n")
    assert made.shards == [1, 2, 3]
    assert made.options.max_parallel == 2
    assert made.request.header == []


@pytest.mark.parametrize(
    "lines, message",
    [
        ("#BSUB -J 'a[1-3]'", "remove the array in #BSUB -J"),
        ("#BSUB -R span", "sbatch cannot read the #BSUB lines"),
        ("#SBATCH --stepmgr yes", "'yes' is not an sbatch option"),
        ("#SBATCH --exclusive user", "'user' is not an sbatch option"),
        ("#SBATCH --site-flag\n#SBATCH HetJob", "heterogeneous"),
    ],
)
def test_a_directive_that_cannot_work_is_named(load, lines, message):
    with pytest.raises(Rejected, match=re.escape(message)):
        load(script=lines)


def test_what_only_slurm_can_interpret_is_passed_on(load):
    script = "#!/bin/sh\n#DW jobdw a=1\n#BB_LUA b\n#PBS -l mem=1gb -e err\ntrue\n#BB late\n"
    assert header_lines(load(script=script, config="defaults: {mem-per-cpu: 2G}").request) == [
        '#SBATCH "--mem=1g"',
        "#DW jobdw a=1",
        "#BB_LUA b",
        '#PBS -l "mem=1gb"',
    ]


def test_options_that_the_action_honours_itself_are_ranked_and_cost_no_notice(load, tmp_path):
    (tmp_path / "a.sh").write_text("#SBATCH -o s -e s -J first -J s --requeue --open-mode=append\ntrue")
    site = {"SBATCH_OUTPUT": "site", "SBATCH_ERROR": "site", "SBATCH_NO_REQUEUE": "1"}
    made, notices = planned("--script=a.sh", "--sbatch-args=-o step", env=site)
    assert at_site(made.request, site).emulated == {
        "output": "step",
        "error": "site",
        "job-name": "s",
        "requeue": "no",
        "open-mode": "append",
    }
    assert made.request.arguments + made.request.header == []
    assert notices == []


def test_over_ssh_the_login_nodes_variables_count(load, tmp_path):
    (tmp_path / "a.sh").write_text("#SBATCH -o s -e s\ntrue")
    words = ("--script=a.sh", "--ssh-host=example.org", "--scheduler=local")
    made, _ = planned(*words, env={"SBATCH_OUTPUT": "runner"})
    login_node = Wiring({"SBATCH_ERROR": "login"}, Terminal({}), Redactor({}), Clock())
    arrived = login_node.plan_for_this_host(read_plan(write_plan(made)), print)
    assert arrived.request.emulated == {"output": "s", "error": "login"}


@pytest.mark.parametrize(
    "name, variable, expected",
    [("time", "SBATCH_TIMELIMIT", "site"), ("time", "SBATCH_TIME", "5"), ("exclude", "SBATCH_EXCLUDE", "n1")],
)
def test_only_the_variables_that_sbatch_reads_count(load, name, variable, expected):
    assert value(load(script="#SBATCH -t5 -xn1").request, name, {variable: "site"}) == expected


@pytest.mark.parametrize(
    "words, config, expected",
    [
        (["--script-args", "--fast 'a b' {0} $HOME"], "", ["--fast", "a b", "{0}", "$HOME"]),
        (["--", "a b", "--help"], "defaults: {script-args: x}", ["a b", "--help"]),
        ([], "defaults: {script-args: x}", ["x"]),
        ([], "defaults: {script: other.sh, script-args: x}", []),
    ],
)
def test_a_scripts_arguments_survive_being_saved(load, tmp_path, words, config, expected):
    (tmp_path / "a.sh").write_text("true")
    (tmp_path / ".github/slurm.yml").write_text(config)
    made, _ = planned("--script=a.sh", *words)
    saved = read_plan(json.loads(json.dumps(write_plan(made))))
    assert saved.work.arguments == expected
    assert saved.script == str(tmp_path / "a.sh")


def test_script_args_in_the_defaults_leave_run_alone(load):
    assert list(load(config="defaults: {script-args: x}").work.arguments) == []


@pytest.mark.parametrize(
    "words, expected",
    [
        (["--exclusive"], ["--mem=1G", "--exclusive"]),
        (["--exclusive", "User"], ["--mem=1G", "--exclusive=user"]),
        (["--exclusive=false", "--mem-per-cpu=2G"], ["--mem-per-cpu=2G"]),
        (
            ["--exclusive=no", "--gpus-per-node=2", "--reservation=r"],
            ["--mem=1G", "--gpus-per-node=2", "--reservation=r"],
        ),
    ],
)
def test_named_inputs_beat_the_script(load, words, expected):
    request = load(*words, script="#SBATCH --exclusive --mem=1G").request
    assert request.header + request.arguments == expected


def test_exclusive_false_beats_the_sites_variable(load):
    assert less_overruled(load("--exclusive=false").request, {"SBATCH_EXCLUSIVE": "", "A": "b"}) == {"A": "b"}


def test_replaced_sbatch_args_are_named(load, tmp_path):
    config = "profiles: {p: {sbatch-args: --gres=gpu:1 --mem=1G --nice --export=A=secret}}"
    (tmp_path / ".github/slurm.yml").write_text(config)
    _, notices = planned("--run=true", "--profile=p", "--mem=2G", "--sbatch-args=--nice=5")
    assert "that of the profile whole, which drops --gres, --export." in notices[0]
