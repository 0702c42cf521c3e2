"""Runs a user's workflow under act, beside its own Slurm, in a loopback-only network namespace."""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from py_compile import PycInvalidationMode

from .cluster import SANDBOX
from .logins import Site
from .step import ROOT, TOOLS, tool

ACTION = "org/slurm-action@v1"
# The namespaces of `scripts/sandbox --isolated`, with no cluster in them.
WITHOUT_SLURM = [
    *("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
    *("--map-current-user", "--keep-caps") * (os.getuid() != 0),
    *("sh", "-ec", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up; "$@"', "sh"),
]


def ship(folder):
    """Copies only what is shipped, since act copies a mapped action whole.

    act's copies get new times, so only bytecode that is checked by its hash saves compiling each again.
    """
    for name in ("src", "scripts", ".github"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "action.yml", folder)
    compileall.compile_dir(folder / "src", quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    return folder


class Repository:
    def __init__(self, folder, shipped):
        self.folder, self.root = folder, folder / "repository"
        self.site = Site(folder / "site")
        self._action = shutil.copytree(shipped, folder / "action")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def command(
        self,
        workflow,
        *,
        labels=(),
        artifacts=False,
        event=None,
        trigger="pull_request",
        ssh=False,
        accounting=False,
        mpi=False,
        slurm=True,
        flags=(),
    ):
        """With `artifacts`, act has a server for them and the action uploads, at a second of CPU each."""
        self.write(".github/workflows/ci.yml", workflow.replace("$default-branch", "main"))
        git = "git init -qb main && git add . && git -c user.name=t -c user.email=t@example.org commit -qm t"
        subprocess.run(
            f"{git} && git remote add origin https://github.com/org/code",
            shell=True,
            cwd=self.root,
            check=True,
        )
        argv = [
            tool("act"),
            trigger if event else "push",
            "-C",
            self.root,
            "--container-daemon-socket",
            "-",
        ]
        argv += ["--no-cache-server", "--action-offline-mode", "--action-cache-path", self.folder / "cache"]
        argv += ["-s", "GITHUB_TOKEN=dummy", "--local-repository", f"{ACTION}={self._action}", *flags]
        argv += [
            "--artifact-server-addr",
            "127.0.0.1",
            *["--artifact-server-path", self.folder / "artifacts"] * artifacts,
        ]
        for label in ("self-hosted", *labels):
            argv += ["-P", f"{label}=-self-hosted"]
        for used in re.findall(r"actions/upload-artifact@\w+", (ROOT / "action.yml").read_text()):
            argv += ["--local-repository", f"{used}={ROOT}/tests/act/upload-artifact"]
        if event:
            (self.folder / "event.json").write_text(json.dumps(event))
            argv += ["-e", self.folder / "event.json"]
        if ssh:
            argv += [
                "-s",
                f"CLUSTER_SSH_KEY={self.site.key}",
                "--var",
                f"CLUSTER_KNOWN_HOSTS=[127.0.0.1]:2222 {self.site.host_key}",
            ]
            argv = [sys.executable, "-m", "tests.support.logins", self.site.folder, *argv]
        if not slurm:
            return [*WITHOUT_SLURM, *argv]
        return [SANDBOX, "--isolated", *["--accounting"] * accounting, *["--mpi"] * mpi, *argv]

    def act(self, workflow, *, conf="", env=(), around=(), **how):
        env = {
            "PATH": f"{self.root}/stand-ins:{os.path.dirname(tool('node'))}:/usr/bin:/bin",
            "HOME": str(self.folder),
            "TEST_TOOLS": str(TOOLS),
            "PYTHONPATH": f"{ROOT}/src",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "SLURM_ACTION_PYTHON": sys.executable,
            "STAND_IN_MODULES": str(TOOLS / "npm/node_modules"),
            "SANDBOX_CONF": conf,
            "SLURM_CONF": os.devnull,  # the sandbox sets its own
            **dict(env),
        }
        argv = self.command(workflow, **how)
        at = argv.index(tool("act"))
        argv[at:at] = around
        done = subprocess.run(
            argv, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
        )
        print(done.stdout)
        return done.returncode, done.stdout

    def artifacts(self):
        """Each artifact's files, by name."""
        found = {}
        for path in (self.folder / "artifacts").rglob("*.zip"):
            with zipfile.ZipFile(path) as archive:
                found[path.stem] = {name: archive.read(name).decode() for name in archive.namelist()}
        return found
