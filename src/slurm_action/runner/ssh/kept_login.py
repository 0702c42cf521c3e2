"""What lets an allocation's later steps in with no key of their own: an agent, and a login that stays open.

Their sockets are in a private folder. Both live as long as keep_login.sh does, and the key is never on disk.
"""

from __future__ import annotations

import json
import math
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from ...engine.calls import persist_now
from ...jobdir.folder import JobFolder
from ...model.options import Options
from ...model.plan import Plan
from ...node import SOURCES, assignments
from ...util import files, process
from ...util.clock import Clock
from ...util.errors import Rejected, Unavailable
from . import orders
from .copy import Remote
from .keys import NOT_A_KEY, Key
from .link import CERTIFICATE, Link, private_folder

_KEY_LIFETIME = 7 * 86400  # longer than GitHub lets any job run
_KEEPER = SOURCES["common.sh"] + Path(__file__).with_name("keep_login.sh").read_text(encoding="utf-8")
_NEEDED_BY_SSH = ("PATH", "HOME", "USER", "SSH_AUTH_SOCK", "KRB5CCNAME")


class KeptLogin:
    def __init__(self, allocation: JobFolder, plan: Plan, env: Mapping[str, str], clock: Clock) -> None:
        """`plan` is the allocation's."""
        self._allocation, self._plan, self._env, self._clock = allocation, plan, env, clock
        self._env_for_ssh = {name: env[name] for name in _NEEDED_BY_SSH if name in env}
        self._saved = allocation.load_if_saved("login.json")

    @property
    def _folder(self) -> Path:
        return Path(self._saved["folder"])

    @property
    def has_key(self) -> bool:
        return bool(self._saved.get("has_key"))

    def resume(self, options: Options) -> tuple[Link, Remote] | None:
        """The login that an earlier step left, if it is still open."""
        if not (self._is_alive() and (text := files.peek(self._folder / "current"))):
            return None
        self._renew(Key(options.ssh_key, self._env))
        left = json.loads(text)
        link = Link(left["host"], options, self._env, Path(left["folder"]))
        if not link.is_open():
            link.close()
            return None
        link.rsync_program = left["rsync"]
        return link, Remote(*left["site"])

    def new_link(self, host: str, options: Options) -> Link:
        if not self._is_alive():
            self._start(Key(options.ssh_key, self._env))
        return Link(host, options, self._env, Path(tempfile.mkdtemp(dir=self._folder)))

    def open(self, link: Link, timeout: float) -> None:
        lifeline = os.open(self._folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.set_blocking(lifeline, True)
            link.open(timeout, lifeline, self._folder if self.has_key else None)
        finally:
            os.close(lifeline)

    def keep(self, link: Link, remote: Remote) -> None:
        """Leaves this login for the next step, and for a release that nobody asks for."""
        release = link.command_line([*remote.program, "release", orders.job_dir(self._plan, remote)])
        files.replace(self._folder / "release.sh", os.fsencode(f"exec {shlex.join(release)}\n"))
        left = {"host": link.host, "folder": str(link.folder), "rsync": link.rsync_program, "site": remote}
        files.replace(self._folder / "current", json.dumps(left).encode())

    def end(self) -> None:
        """Without their sockets the agent and the login are out of reach, and they end within a second."""
        if self._is_ours():
            shutil.rmtree(self._folder, ignore_errors=True)

    def _is_ours(self) -> bool:
        """Once the folder is gone, any user can make another of that name."""
        try:
            found = self._folder.lstat()
        except (KeyError, OSError):
            return False
        return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()

    def _is_alive(self) -> bool:
        has_what_it_needs = self._is_ours() and (self._folder / "key.pub").exists()
        return has_what_it_needs and self._holds_lifeline()

    def _holds_lifeline(self) -> bool:
        try:
            os.close(os.open(self._folder / "lifeline", os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def _start(self, key: Key) -> None:
        if self.has_key and not key.private:
            raise Rejected(
                "The login that allocate kept has ended, as it does when no step comes for idle-timeout plus "
                "orphan-timeout. Raise idle-timeout, or give this step the key in SLURM_ACTION_SSH_KEY."
            )
        if key.private and not all(process.which(program, self._env) for program in ("ssh-agent", "ssh-add")):
            raise Rejected("allocate with ssh-key needs ssh-agent and ssh-add. Install OpenSSH's client.")
        self.end()
        self._saved = {"folder": str(private_folder()), "has_key": bool(key.private)}
        persist_now(self._clock, self._allocation, lambda: self._allocation.save("login.json", self._saved))
        self._start_keeper()
        self._take(key)

    def _renew(self, key: Key) -> None:
        """A step may bring a newer certificate, for whichever step has to log in again."""
        if self.has_key and key.certificate not in (b"", files.peek(self._folder / CERTIFICATE)):
            if problem := key.problem():
                raise Rejected(problem)
            self._take(key)

    def _take(self, key: Key) -> None:
        files.replace(self._folder / CERTIFICATE, key.certificate)
        files.replace(self._folder / "key.pub", self._add_to_agent(key) if key.private else b"")

    def _start_keeper(self) -> None:
        folder, options, env = self._folder, self._plan.options, self._env_for_ssh
        os.mkfifo(folder / "lifeline", 0o600)
        # After a killed runner the step ends with its lease, and the job after idle-timeout more.
        patience = math.ceil(options.orphan_timeout + options.idle_timeout)
        held = self._allocation.path
        lines = assignments(login=folder, allocation=held, device=files.device_of(held), patience=patience)
        (folder / "keep_login.sh").write_bytes(os.fsencode("\n".join([*lines, _KEEPER])))
        # GitHub kills what carries this variable when the job ends. Without it the keeper outlives the job
        # for long enough to release the nodes, but it learns of the end only if its folder is wiped.
        if options.job_dir and "RUNNER_TRACKING_ID" in self._env:
            env = {**env, "RUNNER_TRACKING_ID": self._env["RUNNER_TRACKING_ID"]}
        agent = ["ssh-agent", "-a", str(folder / "agent")] if self.has_key else []
        keeper = subprocess.Popen(
            [*agent, "bash", str(folder / "keep_login.sh")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=env,
            cwd="/",
            start_new_session=True,
        )
        deadline = time.monotonic() + 30
        while not self._holds_lifeline():
            if keeper.poll() is not None or time.monotonic() >= deadline:
                process.end(keeper)
                self.end()
                raise Unavailable("Could not start ssh-agent or bash, which keep the login between steps.")
            time.sleep(0.01)

    def _add_to_agent(self, key: Key) -> bytes:
        """Returns the key's public half."""
        env = {**self._env_for_ssh, "SSH_AUTH_SOCK": str(self._folder / "agent")}
        process.run(["ssh-add", "-D"], timeout=30, env=env)
        added = process.run(
            ["ssh-add", "-t", str(_KEY_LIFETIME), "-"], timeout=30, env=env, stdin=key.private
        )
        if added.code != 0:
            self.end()
            raise Rejected(key.problem() or NOT_A_KEY)
        return process.run(["ssh-add", "-L"], timeout=30, env=env).out.encode()
