"""The launcher's cold and warm starts, and installs outside the checkout. No test reaches an index."""

import hashlib
import io
import os
import re
import shutil
import socket
import subprocess
import tarfile

import pytest

from tests.support.marks import long_case
from tests.support.small_disk import fill, small_disk
from tests.support.step import ROOT, TOOLS, bare_python, tool

WHEELS = TOOLS / "wheels"


@pytest.fixture
def cold(local):
    """Its index accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as index:
        local.env.update(
            SLURM_ACTION_PYTHON=bare_python(local.folder / "bare"),
            PIP_CONFIG_FILE=os.devnull,
            PIP_INDEX_URL=f"http://127.0.0.1:{index.getsockname()[1]}/simple",
        )
        local.write(".github/slurm.yml", "defaults: {name: needs-yaml}")
        local.index = index
        yield local


def test_twenty_cold_starts_at_once_then_a_warm_one(cold):
    cold.write("json.py", "raise SystemExit('the workspace was imported')")
    env = {"PYTHONPATH": cold.workspace, "PIP_FIND_LINKS": WHEELS}
    calls = [cold.begin("echo $PYTHONPATH", env=env) for _ in range(20)]
    assert {(call.finish().code, call.out) for call in calls} == {(0, f"{cold.workspace}\n")}
    assert len([path for path in (cold.env["HOME"] / ".cache/slurm-action").iterdir() if path.is_dir()]) == 1
    shutil.rmtree(next(cold.folder.glob("bare/lib/*/site-packages/pip")))
    assert cold.run("true").verdict == ("success", 0)


def test_a_cold_start_with_no_index_is_an_outage_that_names_the_fixes(cold):
    call = cold.run("true")
    assert call.verdict == ("outage", 78)
    assert all(fix in call.reason for fix in ("python input", "PIP_FIND_LINKS"))


@pytest.mark.parametrize("blocks_left", [100, long_case(0)])
def test_a_home_with_no_room_for_a_library_is_no_outage(cold, blocks_left):
    with small_disk(cold.folder / "full") as home:
        fill(home, blocks_left)
        env = {"HOME": home, "PIP_FIND_LINKS": WHEELS}
        call = cold.run("true", env=env)
        assert call.verdict == ("rejected", 64)
        assert all(words in call.reason for words in ("No space left on device", "XDG_CACHE_HOME"))
        if not blocks_left:
            assert cold.run("true", env={**env, "XDG_CACHE_HOME": cold.folder / "cache"}).code == 0


def test_a_start_that_no_index_answers_uses_what_another_job_installed_meanwhile(cold):
    assert cold.run("true", env={"PIP_FIND_LINKS": WHEELS}).code == 0
    [cache] = [path for path in (cold.env["HOME"] / ".cache/slurm-action").iterdir() if path.is_dir()]
    aside = cache.rename(cold.folder / "aside")
    call = cold.begin("true")
    cold.index.settimeout(60)
    with cold.index.accept()[0]:
        aside.rename(cache)
    assert call.finish().verdict == ("success", 0)


def test_an_install_says_that_it_is_happening(cold):
    assert "Installing PyYAML" in cold.run("true", env={"PIP_FIND_LINKS": WHEELS}).err
    assert "Installing" not in cold.run("true").err


def test_only_the_library_that_a_run_needs_is_installed(cold):
    def installed_after(**options):
        assert cold.run("true", env={"PIP_FIND_LINKS": WHEELS}, **options).verdict == ("success", 0)
        return {path.parent.name for path in cold.env["HOME"].glob(".cache/slurm-action/*/*/__init__.py")}

    assert installed_after() == {"yaml", "_yaml"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        assert installed_after(requires=url, on_outage="ignore") & {"requests", "filelock"} == {"requests"}
    [note] = cold.state.glob("clusters/*/swept.json")
    note.unlink()
    old = note.parent / "history/2020-01-01-host-0.jsonl"
    old.parent.mkdir()
    old.touch()
    assert ("filelock" in installed_after(), old.exists()) == (True, False)


def test_a_run_that_needs_no_library_needs_no_index(cold):
    (cold.workspace / ".github/slurm.yml").unlink()
    assert cold.run("true").verdict == ("success", 0)
    assert cold.cli("nodes", "add", "n1", reason="fan").code == 0
    assert not (cold.env["HOME"] / ".cache").exists()


def test_cancel_and_attach_need_no_index(cold):
    call = cold.begin("echo working; sleep 300", env={"PIP_FIND_LINKS": WHEELS}).wait_for("working")
    shutil.rmtree(cold.env["HOME"] / ".cache")
    assert cold.cli("cancel", call.job_dir).code == 0
    assert call.finish().verdict == ("cancelled", 130)
    assert cold.cli("attach", call.job_dir).verdict == ("cancelled", 130)


@pytest.mark.parametrize("on_outage, code", [("fail", 78), ("ignore", 0)])
def test_requires_with_no_index_is_an_outage_like_any_other(cold, on_outage, code):
    (cold.workspace / ".github/slurm.yml").unlink()
    call = cold.run(
        "true", requires=cold.env["PIP_INDEX_URL"], on_outage=on_outage, env={"PIP_NO_INDEX": "1"}
    )
    assert call.code == code
    assert "PIP_FIND_LINKS" in call.err


@pytest.mark.long
def test_a_python_with_no_wheel_of_pyyaml_builds_it(cold):
    """The source is a stand-in, whose build outlasts the 26 s that an index gets, and yields the real wheel."""
    wheels = shutil.copytree(WHEELS, cold.folder / "wheels", ignore=shutil.ignore_patterns("pyyaml*"))
    wheel = next(WHEELS.glob("pyyaml*cp39*"))
    source = {
        "pyproject.toml": 'build-system = {requires = [], build-backend = "build", backend-path = ["."]}',
        "build.py": "import shutil, time\n"
        f"def build_wheel(to, *_, **__): time.sleep(27); shutil.copy('{wheel}', to); return '{wheel.name}'",
    }
    archive = wheels / f"pyyaml-{wheel.name.split('-')[1]}.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name, text in source.items():
            member = tarfile.TarInfo(f"pyyaml/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, cold.folder / "copy" / name)
    pins = cold.folder / "copy/src/slurm_action/requirements.txt"
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    pins.write_text(re.sub(r"(pyyaml==\S+)", rf"\1 --hash=sha256:{digest}", pins.read_text()))
    launcher = ("bash", cold.folder / "copy/scripts/slurm-action")
    call = cold.run("true", env={"PIP_FIND_LINKS": wheels}, program=launcher)
    assert call.verdict == ("success", 0)
    assert "built from source" in call.err


def test_a_wheel_with_another_hash_is_refused(cold):
    wheels = shutil.copytree(WHEELS, cold.folder / "wheels")
    with open(next(wheels.glob("pyyaml*cp39*")), "ab") as wheel:
        wheel.write(b"\0")
    assert cold.run("true", env={"PIP_FIND_LINKS": wheels, "PIP_NO_INDEX": "1"}).code == 78


def test_a_purged_cache_is_rebuilt(cold):
    assert cold.run("true", env={"PIP_FIND_LINKS": WHEELS}).code == 0
    next(cold.env["HOME"].glob(".cache/slurm-action/*/yaml/__init__.py")).unlink()
    assert cold.run("true", env={"PIP_FIND_LINKS": WHEELS}).code == 0


def test_a_python_with_no_pip_installs_a_library(cold):
    subprocess.run([tool("python3.13"), "-m", "venv", "--without-pip", cold.folder / "no-pip"], check=True)
    env = {"SLURM_ACTION_PYTHON": cold.folder / "no-pip/bin/python", "PIP_FIND_LINKS": WHEELS}
    assert cold.run("true", env=env).code == 0
    assert list(cold.env["HOME"].glob(".cache/slurm-action/*/yaml/__init__.py"))


def test_an_old_python3_gives_way_to_a_newer_one(cold):
    programs = cold.folder / "bin"
    programs.mkdir()
    for name in ("bash", "cat", "sleep", "wc", "true"):
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python3").symlink_to(tool("python3.6"))
    env = {"PATH": programs, "SLURM_ACTION_PYTHON": None, "PIP_FIND_LINKS": WHEELS}
    call = cold.run("true", env=env)
    assert (call.verdict, "no Python 3.9 or newer" in call.err) == (("rejected", 64), True)
    (programs / "python3.9").symlink_to(cold.env["SLURM_ACTION_PYTHON"].with_name("python3.9"))
    assert cold.run("true", env=env).code == 0
    assert list(cold.env["HOME"].glob(".cache/slurm-action/cpython-39-*/yaml"))
    assert cold.run("true", env={**env, "_SLURM_ACTION_INPUT_PYTHON": "python3"}).code == 64


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_installed_outside_the_checkout(cold, source):
    copy = cold.folder / "copy"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    python = cold.env["SLURM_ACTION_PYTHON"]
    env = {
        "PATH": os.environ["PATH"],
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(WHEELS),
    }

    def call(*argv):
        subprocess.run(argv, cwd=copy, env=env, check=True)

    if source == "git":
        call(
            "sh",
            "-c",
            "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm t",
        )
        call(python, "-m", "pip", "install", "-q", f"git+{copy.as_uri()}")
    else:
        call(python, "-m", "pip", "wheel", "-q", "--no-deps", ".")
        call(python, "-m", "pip", "install", "-q", next(copy.glob("*.whl")))
    shutil.rmtree(copy)
    done = cold.run("echo hi; exit 3", preflight="builtin:gpu", program=[python.with_name("slurm-action")])
    assert (done.code, done.out.splitlines()[-1]) == (3, "hi")


def test_a_run_outlasts_the_removal_of_the_actions_folder(local):
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, local.folder / "copy" / name)
    text = f"""rm -rf {local.folder}/copy; [ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77
    echo '<testsuite><testcase name="ring"><failure/></testcase></testsuite>' >r.xml; exit 3"""
    launcher = ("bash", local.folder / "copy/scripts/slurm-action")
    call = local.run(text, junit="r.xml", env={"API_TOKEN": "hush-hush-hush"}, program=launcher)
    assert (call.verdicts, "1 of 1 test failed: ring" in call.summary) == (["node-fault", "failure"], True)
