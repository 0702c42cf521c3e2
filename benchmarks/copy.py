"""What the copy over SSH costs, against plain rsync over the same sshd.

scripts/benchmark copy [--quick]

A copy's time is that of a step with the files, less that of an empty step. Plain rsync is `rsync -a` over a
login that is already open, as the step's is. It exits 1 if a copy takes more than 1.5 times as long.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tests.support.allocation import SHELL
from tests.support.logins import Site, SlowLink
from tests.support.step import LAUNCHER, until

from .common import on_slurm, plain_env

REPEATS = 1 if "--quick" in sys.argv else 5
AIM = 1.5
LINKS = {"fast": None, "100 Mbit/s": 12.5e6}
SIZES = [1000, 1_000_000, 100_000_000, *[100] * 20_000]


def seconds(argv, **options):
    began = time.monotonic()
    subprocess.run(argv, check=True, capture_output=True, **options)
    return time.monotonic() - began


def make_files(folder):
    folder.mkdir()
    for number, size in enumerate(SIZES):
        (folder / str(number)).write_bytes(os.urandom(size))


def check_same(one, other):
    subprocess.run(["diff", "-r", one, other], check=True)


@contextlib.contextmanager
def plain_rsync(site, login):
    (hosts := site.folder / "hosts").write_text(site.env(login)["SLURM_ACTION_SSH_KNOWN_HOSTS"])
    socket = site.folder / f"socket-{login.port}"
    ssh = ["ssh", "-F", "none", "-S", str(socket), "-p", str(login.port)]
    key = ["-i", site.folder / "user", "-o", f"UserKnownHostsFile={hosts}"]
    master = subprocess.Popen([*ssh, *key, "-M", "-N", "127.0.0.1"])
    try:
        until(socket.exists, "the login")
        yield lambda source, target: seconds(["rsync", "-a", "-e", " ".join(ssh), f"{source}/", f"{target}/"])
    finally:
        master.terminate()
        master.wait()


def one_round(step, env, there, rsync):
    """Seconds there and back, for a step and then for plain rsync."""
    here, plain = step.workspace, step.folder / "plain"

    def a_step(text):
        return seconds([*SHELL, step.write("../text", text)], env=env, cwd=here)

    empty = a_step("true")
    make_files(here / "sent")
    ours = [a_step("true") - empty]
    check_same(here / "sent", there / "sent")
    theirs = [rsync(here / "sent", f"127.0.0.1:{plain}")]
    shutil.rmtree(plain)
    theirs.append(rsync(f"127.0.0.1:{there}/sent", plain))
    (here / "sent").rename(step.folder / "sent")
    (there / "sent").rename(there / "made")
    a_step("true")
    ours.append(a_step("mv made fetched") - empty)
    check_same(step.folder / "sent", here / "fetched")
    for folder in (plain, step.folder / "sent", here / "fetched", there / "fetched"):
        shutil.rmtree(folder)
    a_step("true")
    return *ours, *theirs


def measure(step, site, login):
    env = {**plain_env(step), **site.env(login)}
    allocate = [LAUNCHER, "allocate", "--fetch", "fetched", "--remote-dir", f"~/{login.port}"]
    folder = subprocess.run(allocate, env=env, cwd=step.workspace, capture_output=True, text=True, check=True)
    env["SLURM_ACTION_ALLOCATION"] = folder.stdout.strip()
    [there] = Path(site.home, str(login.port)).glob("*/workspace")
    try:
        with plain_rsync(site, login) as rsync:
            return list(map(median, zip(*(one_round(step, env, there, rsync) for _ in range(REPEATS)))))
    finally:
        seconds([LAUNCHER, "release"], env=env)


def main():
    worst = 0
    with on_slurm() as (cluster, step):
        site = Site(step.folder / "site", cluster.env["SLURM_CONF"], python=step.env["SLURM_ACTION_PYTHON"])
        (site.home / ".bashrc").write_text("")  # plain rsync cannot stand a banner
        with contextlib.closing(site):
            sshd = site.login()
            for link, rate in LINKS.items():
                times = measure(step, site, SlowLink(site, sshd, rate) if rate else sshd)
                for way, ours, plain in zip(("to the cluster", "back"), times, times[2:]):
                    print(f"{link:12}{way:16}{ours:6.2f} s, plain rsync {plain:6.2f} s: {ours / plain:.2f} x")
                    worst = max(worst, ours / plain)
    sys.exit(worst > AIM)


if __name__ == "__main__":
    main()
