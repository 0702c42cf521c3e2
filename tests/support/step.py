"""Runs the product as a workflow step would: through the launcher, in a workspace, with GitHub's files."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from slurm_action.util.workflow_commands import parse_pairs

ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = ROOT / "scripts" / "slurm-action"
TOOLS = Path(os.environ.get("TEST_TOOLS") or Path.home() / ".cache" / "slurm-action-tests")
GITHUB_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
PATIENCE = 150
_LOOK_EVERY = 0.25 if "SANDBOX_SHARED" in os.environ else 0.05  # system calls are costly in the NFS guest
# Shell text that defines `nap SECONDS`. A loop of hundreds of sleeps would cost seconds of CPU.
NAP = 'exec 4<> <(:); nap() { read -rt "$1" -u 4 || :; }'


def until(condition, what="the condition", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(_LOOK_EVERY)
    return found


def tool(name):
    """A missing program fails the test. It never skips it."""
    found = shutil.which(name, path=f"{TOOLS}/bin:{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is missing; scripts/test installs it"
    return found


def _stat(pid):
    """The fields after the program's name: the state, the parent's id, and so on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def _children_by_parent():
    found = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            found[int(_stat(pid)[1])].append(pid)
    return found


def children(pid):
    return _children_by_parent()[pid]


def descendants(pid):
    """Each comes before its own children."""
    tree = _children_by_parent()

    def below(parent):
        return [each for child in tree[parent] for each in (child, *below(child))]

    return below(pid)


def is_alive(pid):
    try:
        return _stat(pid)[0] != b"Z"
    except OSError:
        return False


def path_without_slurm(folder):
    """A PATH on which Slurm's clients cannot be found."""
    folder.mkdir(exist_ok=True)
    for program in Path("/usr/bin").iterdir():
        if program.name not in ("sbatch", "squeue", "sacct", "scancel", "scontrol", "sinfo", "srun"):
            (folder / program.name).symlink_to(program)
    return str(folder)


def bare_python(folder):
    """A Python 3.9 with pip and no other library. pip is copied, since ensurepip takes 5 s of CPU."""
    subprocess.run([tool("python3.9"), "-m", "venv", "--without-pip", folder], check=True)
    packages = "lib/python3.9/site-packages"
    shutil.copytree(TOOLS / "venv-3.9" / packages / "pip", folder / packages / "pip")
    return folder / "bin/python"


class Call:
    """One call of the launcher, running or finished."""

    def __init__(self, argv, folder, cwd, env):
        self.files = {name: folder / name for name in GITHUB_FILES}
        self._out, self._err = folder / "out", folder / "err"
        with open(self._out, "wb") as out, open(self._err, "wb") as err:
            env = {**self.files, **env}
            self.process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={name: str(value) for name, value in env.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def finish(self):
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.err, self.text
        return self

    def wait_for(self, text):
        until(lambda: text in self.text or self.process.poll() is not None, repr(text))
        assert text in self.text
        return self

    def pythons(self):
        def is_python(pid):
            try:
                return b"boot.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
            except OSError:
                return False

        return list(filter(is_python, children(self.process.pid)))

    def python(self):
        return until(self.pythons, "the launcher's child")[0]

    def kill_for_good(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    code = property(lambda self: self.process.returncode)
    raw = property(lambda self: self._out.read_bytes())
    out = property(lambda self: self.raw.decode(errors="replace"))
    err = property(lambda self: self._err.read_text(errors="replace"))
    text = property(lambda self: self.out + self.err)
    outputs = property(lambda self: parse_pairs(self.files["GITHUB_OUTPUT"].read_text())[0])
    summary = property(lambda self: self.files["GITHUB_STEP_SUMMARY"].read_text())
    verdict = property(lambda self: (self.outputs.get("verdict"), self.code))
    reason = property(lambda self: self.outputs["reason"])
    job_id = property(lambda self: until(lambda: self.outputs.get("job-id"), "a job id"))
    job_dir = property(lambda self: Path(until(lambda: self.outputs.get("job-dir"), "a job folder")))
    evidence = property(lambda self: Path(self.outputs["evidence-dir"]))
    result = property(lambda self: json.loads((self.job_dir / "result.json").read_text()))
    attempts = property(lambda self: self.result["attempts"])
    verdicts = property(lambda self: [attempt["verdict"] for attempt in self.attempts])

    def kept(self):
        return sorted(
            str(path.relative_to(self.evidence)) for path in self.evidence.rglob("*") if path.is_file()
        )


class Step:
    def __init__(self, folder, shared=None, **env):
        """The home, the workspace and the state go in `shared`, which is `folder` by default."""
        shared = shared or folder
        self.folder, self.workspace, self.state = folder, shared / "workspace", shared / "state"
        for made in (self.workspace, shared / "home", folder / "shims"):
            made.mkdir(parents=True)
        self.calls, self.program = [], ("bash", LAUNCHER)
        self.env = {
            "HOME": shared / "home",
            "LANG": "C.UTF-8",
            "SLURM_ACTION_PYTHON": sys.executable,
            "SLURM_ACTION_STATE_DIR": self.state,
            "TMPDIR": folder,
            **env,
            "PATH": f"{folder}/shims:{env.get('PATH', '/usr/bin:/bin')}",
        }

    def new_call_folder(self):
        """A folder with GitHub's files, empty, as a step finds them."""
        folder = self.folder / f"call-{os.urandom(4).hex()}"
        folder.mkdir()
        for name in GITHUB_FILES:
            (folder / name).touch()
        return folder

    def start(self, *words, env=None, program=None, **options):
        """Keywords are flags: preempt_retries=0 is --preempt-retries=0."""
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        split = words.index("--") if "--" in words else len(words)
        argv = [*map(str, (*(program or self.program), *words[:split], *flags, *words[split:]))]
        call = Call(argv, self.new_call_folder(), self.workspace, {**self.env, **(env or {})})
        self.calls.append(call)
        return call

    def cancel_while_resuming(self, job_dir):
        """A pipe in the plan's place holds the new runner at its first read, until it has the signal."""
        plan, aside = job_dir / "plan.json", job_dir / "aside"
        plan.rename(aside)
        os.mkfifo(plan)
        call = self.start("attach", job_dir, "--resume")
        with open(plan, "w"):
            aside.rename(plan)
            # Python handles a signal that comes between its open and its read only once the read returns.
            until(lambda: _stat(call.python())[0] == b"S", "the read to block")
            call.process.terminate()
            return call.finish()

    def cli(self, *words, **options):
        return self.start(*words, **options).finish()

    def begin(self, text, **options):
        return self.start("run", run=text, **options)

    def run(self, text, **options):
        return self.begin(text, **options).finish()

    def write(self, name, content):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def lines(self, name):
        path = self.workspace / name
        return path.read_text().splitlines() if path.exists() else []

    def shim(self, program, body=""):
        """Puts shell text in front of a program, which it can call as $real. Returns a reader of the calls."""
        calls, path = self.folder / f"{program}.calls", self.folder / "shims" / program
        calls.touch()
        path.write_text(
            f'#!/bin/bash\nreal={shutil.which(program)}\necho "$*" >>{calls}\ncall=$(wc -l <{calls})\n'
            f'{body}\nexec "$real" "$@"\n'
        )
        path.chmod(0o755)
        return lambda: calls.read_text().splitlines()

    def quarantined(self):
        return [entry["node"] for entry in json.loads(self.cli("nodes", "list", "--json").out)]

    def close(self):
        for call in self.calls:
            if call.process.poll() is None:
                call.kill_for_good()
            print(call.process.args[2:], call.text[-4000:], sep="\n")  # pytest shows it on failure


def github(branch="main", commit="a" * 40, **more):
    return {
        "GITHUB_REPOSITORY": "org/code",
        "GITHUB_REF": f"refs/heads/{branch}",
        "GITHUB_SHA": commit,
        **more,
    }
