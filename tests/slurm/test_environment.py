"""A command's environment: the machine's, then Slurm's, then setup's, then the workflow's, in every way to run."""

import itertools
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.allocation import Held
from tests.support.as_action import started_by_a_runner
from tests.support.cluster import Cluster
from tests.support.containers import copy_apptainer, make_image
from tests.support.logins import Site
from tests.support.step import Step

# Each row is one variable, and says what each layer does to it. None leaves it alone.
TABLE = {
    f"V{number}{suffix}": dict(zip(("image", "machine", "prolog", "setup", "workflow"), row))
    for suffix in ("", "_TOKEN")  # a secret takes another way to the node
    for number, row in enumerate(
        itertools.product(
            (None, "image"),
            (None, "machine"),
            (None, "prolog", "unset"),
            (None, "setup", "unset"),
            (None, "workflow"),
        )
    )
    if not (suffix and row[2] == "unset")  # the prolog never sees a secret
}
PRINT = "".join(f'echo "{name}=${{{name}-unset}}"\n' for name in TABLE)


def layer(name):
    """A secret's values are in capitals, or the other variables would hold it too."""
    values = {variable: row[name] for variable, row in TABLE.items() if row[name]}
    return {n: v.upper() if "TOKEN" in n and v != "unset" else v for n, v in values.items()}


def as_shell(name):
    return "".join(f"unset {n}\n" if v == "unset" else f"export {n}={v}\n" for n, v in layer(name).items())


def winners(order=("machine", "prolog", "setup", "workflow")):
    won = dict.fromkeys(TABLE, "unset")
    for name in order:
        won.update(layer(name))
    return won


def seen(call):
    assert call.code == 0, call.text
    return dict(line.removeprefix("[1] ").split("=") for line in call.out.splitlines())


@pytest.fixture(scope="session")
def site_folder():
    with tempfile.TemporaryDirectory(prefix="slurm-action-site-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def with_prolog(site_folder):
    prolog = site_folder / "task-prolog"
    prolog.write_text(f"#!/bin/sh\ncat <<END\n{as_shell('prolog')}END\n")
    prolog.chmod(0o755)
    made = Cluster(site_folder, accounting=False, conf=f"TaskProlog={prolog}")
    yield made
    made.close()


@pytest.fixture
def cluster(with_prolog):
    yield with_prolog
    with_prolog.reset()


def run(step, text, workflow=(), path=(), **options):
    return step.run(text, program=started_by_a_runner(step, dict(workflow), path), **options)


def plain_step(step, held, text, workflow=(), path=()):
    program = started_by_a_runner(step, dict(workflow), path, is_action=False)
    return step.cli("shell", step.write("../text", text), program=program, env=held.env)


@pytest.mark.parametrize("way", [{}, {"shards": 1}, {"srun": "true"}], ids=["job", "shards", "srun"])
def test_the_strongest_layer_wins_in_a_job(step, way):
    step.env |= layer("machine")
    assert seen(run(step, PRINT, layer("workflow"), setup=as_shell("setup"), **way)) == winners()


@pytest.mark.parametrize("set_in", ["the job", "the step"])
def test_the_strongest_layer_wins_in_an_allocations_step(step, set_in):
    step.env |= layer("machine")
    of_the_job = layer("workflow") if set_in == "the job" else {}
    held = Held(step, program=started_by_a_runner(step, of_the_job), setup=as_shell("setup"))
    assert seen(plain_step(step, held, PRINT, layer("workflow"))) == winners()
    assert seen(run(step, PRINT, layer("workflow"), env=held.env)) == winners()
    assert seen(plain_step(step, held, PRINT)) == winners(("machine", "prolog", "setup"))
    held.release()


def test_the_strongest_layer_wins_over_ssh(tmp_path, cluster, no_slurm_path):
    """The machine is then the login node."""
    site = Site(tmp_path / "site", cluster.env["SLURM_CONF"], python=sys.executable)
    site.profile.write_text(site.profile.read_text() + as_shell("machine"))
    runner = Step(tmp_path, PATH=no_slurm_path, **site.env(site.login()), **dict.fromkeys(TABLE, "stays"))
    secrets = ",".join(name for name in layer("workflow") if "TOKEN" in name)
    workflow = layer("workflow")
    try:
        assert seen(run(runner, PRINT, workflow, setup=as_shell("setup"), ssh_env=secrets)) == winners()
        program = started_by_a_runner(runner, workflow)
        held = Held(runner, program=program, setup=as_shell("setup"), ssh_env=secrets)
        assert seen(plain_step(runner, held, PRINT, workflow)) == winners()
        held.release()
    finally:
        runner.close()
        site.close()


def test_the_strongest_layer_wins_in_a_container(user_step, site_folder):
    image = make_image(site_folder / "image")
    (image / ".singularity.d/env").mkdir(parents=True)
    own = "export PATH=/image/bin:/bin LD_LIBRARY_PATH=/image/lib SLURM_ACTION_ATTEMPT=image\n"
    (image / ".singularity.d/env/90-environment.sh").write_text(as_shell("image") + own)
    step, tool = user_step, site_folder / "tools/bin/tool"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho tool=found\n")
    tool.chmod(0o755)
    step.env |= {**layer("machine"), "TMPDIR": step.folder / "home"}
    setup = f"PATH={copy_apptainer(site_folder / 'apptainer')}:$PATH; export LD_LIBRARY_PATH=/module/lib\n"
    more = 'tool; echo "PATH=$PATH"; echo "LD=$LD_LIBRARY_PATH"; echo "ATTEMPT=$SLURM_ACTION_ATTEMPT"'
    call = run(
        step, PRINT + more, layer("workflow"), [tool.parent], setup=setup + as_shell("setup"), container=image
    )
    found, expected = seen(call), winners(("machine", "prolog", "image", "setup", "workflow"))
    for name, row in TABLE.items():  # setup changes nothing by unsetting what the job does not have
        if row["image"] and expected[name] == winners(("machine", "prolog"))[name] == "unset":
            expected[name] = layer("image")[name]
    assert found.pop("PATH").startswith(f"{tool.parent}:{site_folder}/apptainer/bin:/image/bin:/bin")
    assert found.pop("LD").startswith("/module/lib:/image/lib")
    assert found == {**expected, "tool": "found", "ATTEMPT": "1"}


@pytest.mark.parametrize(
    "name, workflows, setup, expected",
    [
        ("CC", "clang", "export CC=/opt/clang", "clang"),
        ("CC", "", "export CC=gcc", ""),
        ("CFLAGS", "-O2 -g", 'CFLAGS="-I/m $CFLAGS"', "-I/m -O2 -g"),
        ("CFLAGS", "-O0", 'CFLAGS="-O0 -g -O3"', "-O0"),
        ("ARCHS", "8.0", 'export ARCHS="7.0 8.0 9.0"', "8.0"),
        ("ARCHS", "8.0", 'ARCHS+=" 9.0"', "8.0 9.0"),
        ("ARCHS", "8.0", 'n=ARCHS; export "$n=7.0 8.0"', "8.0"),
        ("CFLAGS", "-O0", 'n=CFLAGS; export "$n=${!n} -I/m"', "-O0 -I/m"),
        ("MOUNTS", "/data", "MOUNTS=${MOUNTS},/site", "/data,/site"),
        ("CMAKE_PREFIX_PATH", "/a", 'CMAKE_PREFIX_PATH="/m;$CMAKE_PREFIX_PATH"', "/m;/a"),
        ("CPATH", "/a:/b", "CPATH=/m:$CPATH", "/m:/a:/b"),
        ("CPATH", "/a:/b", "CPATH=/b:/m:/a", "/b:/m:/a"),
        ("CPATH", "/a:/old", "CPATH=/new:/a", "/a:/old:/new"),
        ("CPATH", "/a", "CPATH=/m", "/a"),
        ("CPATH", "", "CPATH=/m", "/m"),
        ("ODD", "a*\n$(b) 'c", "set -f; IFS=,; ODD=x", "a*\n$(b) 'c"),
    ],
)
def test_what_setup_only_adds_to_a_workflows_value_stays(local, name, workflows, setup, expected):
    assert run(local, f'printf %s "${name}"', {name: workflows}, setup=setup).out == expected


def test_github_path_stays_in_front_of_setups_path(step):
    options = {"setup": "PATH=/module/bin:$PATH", "login_shell": "true"}
    assert run(step, "echo $PATH", path=["/venv/bin"], **options).out.startswith("/venv/bin:/module/bin:")
    held = Held(step, program=started_by_a_runner(step, {}, ["/venv/bin"]), **options)
    call = plain_step(step, held, "echo $PATH", path=["/later/bin", "/venv/bin"])
    assert call.out.startswith("/later/bin:/venv/bin:/module/bin:")
    held.release()


def test_environment_survives_slurm_and_granted_gpus_can_only_be_narrowed(step, cluster):
    text, mine = 'echo "$ENVIRONMENT $CUDA_VISIBLE_DEVICES"', {"CUDA_VISIBLE_DEVICES": "7"}
    assert step.run(text, env={"ENVIRONMENT": "on the command line"}).out == "on the command line \n"
    call = run(step, text, {"ENVIRONMENT": "staging", **mine}, gpus=2)
    assert (call.out, "CUDA_VISIBLE_DEVICES=0,1" in call.err) == ("staging 0,1\n", True)
    held = Held(step, program=started_by_a_runner(step, mine), gpus=2)
    assert "CUDA_VISIBLE_DEVICES=0,1" in held.call.err
    for wanted, got in {"7": "0,1", "1": "1", "1,0": "1,0", "": "", "2": "0,1"}.items():
        call = plain_step(step, held, text, {"ENVIRONMENT": "staging", "CUDA_VISIBLE_DEVICES": wanted})
        assert (call.out, "is not used" in call.err) == (f"staging {got}\n", wanted == "2")
    held.release()


def test_a_step_counts_among_the_gpus_that_were_granted(step, cluster):
    cluster("sbatch", "-w", "n1", "--gpus=1", "-o", "/dev/null", "--wrap", "sleep 300")
    held = Held(step, gpus=1, sbatch_args="-w n1")
    assert held.shell("echo $CUDA_VISIBLE_DEVICES", env={"CUDA_VISIBLE_DEVICES": "0"}).out == "1\n"
    held.release()


def test_variables_that_bend_programs_reach_only_the_command(step):
    bending = {"POSIXLY_CORRECT": "1", "SECONDS": "9999", "FUNCNEST": "3"}
    call = run(step, "echo $POSIXLY_CORRECT $FUNCNEST", bending)
    assert (call.out, call.verdict, call.outputs["state"]) == ("1 3\n", ("success", 0), "COMPLETED")
    assert "no usable answer" not in call.err
    held = Held(step, env=bending)
    assert held.shell("echo ${POSIXLY_CORRECT-unset}").out == "unset\n"
    held.release()


def test_export_holds_back_the_workflows_variables_and_secrets_too(step):
    workflow = {"A": "a", "B": "b", "A_TOKEN": "secret-a", "B_TOKEN": "secret-b"}
    call = run(step, 'echo "$A,$B,$A_TOKEN,$B_TOKEN"', workflow, sbatch_args="--export=A,A_TOKEN,B=flag")
    assert call.out == "a,flag,secret-a,\n"
