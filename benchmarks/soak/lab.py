"""The cluster, the login nodes and the folders that all runs of a soak share."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial

from tests.support.cluster import Cluster, NfsCluster
from tests.support.logins import Site
from tests.support.step import ROOT, Step, until
from tests.support.stoppable import StoppableFolder

from .ledger import Ledger

GRACEFUL = "PartitionName=graceful Nodes=ALL MaxTime=120 PriorityTier=1 GraceTime=5 State=UP"


class Lab:
    def __init__(self, folder, nfs, edit_product=None):
        self.folder, self.nfs = folder, nfs
        self.marks = folder / "marks"
        """The jobs note here what they did. No fault touches it."""
        self.notice = folder / "notice"
        """While this file exists, squeue prints it and nothing else."""
        self.closing = threading.Event()
        self._starting, self._disk_is_sound = set(), threading.Lock()
        self.ledger = Ledger()
        self.marks.mkdir()
        (self.marks / "disk.lock").touch()
        with contextlib.ExitStack() as stack:
            (self._open_on_nfs if nfs else self._open)(stack)
            self._copy_product(edit_product)
            self._shim_squeue()
            self._open_logins(stack)
            self._stack = stack.pop_all()

    def _open(self, stack):
        self.cluster = Cluster(self.folder, accounting=True, conf=GRACEFUL, options=["--memory"])
        stack.callback(self.cluster.close)
        self.state = stack.enter_context(StoppableFolder(self.folder))
        self.state_files = self.folder / "source"  # the same files, which do not hang
        self.step = Step(self.folder, SLURM_ACTION_STATE_DIR=self.state.path, **self.cluster.env)
        self.disk = self.folder / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2G", "tmpfs", self.disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)

    def _open_on_nfs(self, stack):
        self.cluster = NfsCluster(self.folder)
        with open(self.cluster.env["SLURM_CONF"], "a") as conf:  # so that it outlasts a restart
            # With no cgroups, only the wrapper can end a daemon. In the slow guest it needs more than the
            # sandbox's 2 s between TERM and KILL, so it gets Slurm's default.
            print(GRACEFUL, "KillWait=30", sep="\n", file=conf)
        self.cluster("scontrol", "reconfigure")
        self.step = Step(self.folder, self.cluster.shared / "soak", **self.cluster.env)
        self.disk, self.state_files = self.cluster.shared / "soak/jobs", self.step.state
        self.disk.mkdir()

    def _copy_product(self, edit):
        """The checkout may change during a long soak."""
        self.product = copy = self.folder / "product"
        for name in ("src", "scripts"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        if edit:
            edit(copy / "src/slurm_action")
        self.step.program = ("/bin/bash", copy / "scripts/slurm-action")

    def _shim_squeue(self):
        shim, real = self.folder / "shims/squeue", shutil.which("squeue")
        shim.write_text(f'#!/bin/sh\n[ ! -e {self.notice} ] || exec cat {self.notice}\nexec {real} "$@"\n')
        shim.chmod(0o755)

    def _open_logins(self, stack):
        site = Site(self.folder / "site", self.cluster.env["SLURM_CONF"], python=sys.executable)
        stack.callback(site.close)
        site.profile.write_text(f"{site.profile.read_text()}PATH={self.folder}/shims:$PATH\n")
        self.site, self.logins = site, [site.login(), site.login()]
        self.ssh_env = {**site.env(*self.logins), "SLURM_CONF": os.devnull}

    def start(self, step, *words, has_begun, **options):
        """Starts a call while the disk is sound. One that cannot even make its folder refuses to begin."""
        with self._disk_is_sound:
            if self.closing.is_set():
                raise Closed
            call = step.start(*words, **options)
            self._starting.add(call)
        try:
            while call.process.poll() is None and not has_begun(call):
                self.closing.wait(0.5 if self.nfs else 0.1)
        finally:
            self._starting.remove(call)
        return call

    def sound_disk(self):
        """No fault of the disk begins inside this block."""
        return self._disk_is_sound

    @contextlib.contextmanager
    def during_a_disk_fault(self, fault):
        with self._disk_is_sound, open(self.marks / "disk.lock") as of_the_jobs:
            until(lambda: not self._starting, "the calls that are starting")
            fcntl.flock(of_the_jobs, fcntl.LOCK_EX)
            with self.ledger.during(fault):
                yield

    @contextlib.contextmanager
    def disk_full(self):
        if self.nfs:
            with self.cluster.disk_full():
                yield
            return
        resize = partial(subprocess.run, capture_output=True)
        filler = self.disk / "filler"
        for spare in (1 << 20, 1 << 23, 1 << 26):  # a tmpfs cannot shrink below what it holds
            size = shutil.disk_usage(self.disk).used + spare
            if resize(["mount", "-o", f"remount,size={size}", self.disk]).returncode == 0:
                break
        try:
            with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
                while file.write(bytes(1 << 16)):
                    pass
            yield
        finally:
            resize(["mount", "-o", "remount,size=2G", self.disk], check=True)
            filler.unlink()

    def end_calls(self):
        self.closing.set()
        with self._disk_is_sound:
            for call in self.step.calls:
                if call.process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        call.kill_for_good()

    def copy(self, paths, folder):
        """The job folders' disk does not outlast the soak."""
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-r", *paths, folder], check=False, stderr=subprocess.DEVNULL)

    def quarantined(self):
        """The nodes in the quarantine, each with its file and the time at which it was added."""
        for path in self.state_files.glob("clusters/*/quarantine/*.json"):
            with contextlib.suppress(OSError, ValueError, RecursionError):  # it is gone, or was damaged
                record = json.loads(path.read_text())
                yield record["node"], path, record["at"]

    def close(self):
        self._stack.close()


class Closed(Exception):
    """The soak was stopped before this run had ended."""
