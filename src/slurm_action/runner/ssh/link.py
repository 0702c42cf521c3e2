"""One SSH login to one host. Every command and copy shares it, since sites limit logins."""

from __future__ import annotations

import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from ...model import environment
from ...model.options import Options
from ...util import files, process
from ...util.errors import Rejected, Unavailable
from . import refusals
from .keys import Certificate, Key, as_file, read_certificate

BEGIN = b"--- slurm-action begins ---\n"
"""Whatever comes before this is the login's banner."""
CERTIFICATE = "key-cert.pub"
"""ssh pairs a PEM key with its certificate only by their names."""
_RSH = Path(__file__).with_name("rsh.py").read_text(encoding="utf-8")
_NO_NEW_LOGIN = ("-o", "ProxyCommand=false")  # with the shared login gone, ssh then fails
LONGEST_COPY = 6 * 3600
_SHORTEST_STALL, _LONGEST_STALL = 10, 300
"""A copy in which nothing moves ends after orphan-timeout, within these bounds."""
_RSYNC_LOST_ITS_PEER = (None, 10, 12, 20, 30, 35, 255)

# ssh takes the first value of each setting, so these hold over the user's own, and on a bastion too.
_SETTINGS = """\
BatchMode yes
StrictHostKeyChecking yes
NoHostAuthenticationForLocalhost no
UpdateHostKeys no
ForwardAgent no
ForwardX11 no
ClearAllForwardings yes
RequestTTY no
RemoteCommand none
ControlMaster no
ControlPersist no
ConnectTimeout 10
ServerAliveInterval 5
ServerAliveCountMax 3
LogLevel INFO
"""
_UNTIL_INPUT_ENDS = '{ cat >/dev/null; kill 0; } <&0 & "$@" </dev/null; kill 0'
"""For the login itself. A command on the cluster would use up a session, and some sites allow only one."""
_NO_SESSION = "Session open refused by peer"
T = TypeVar("T")


class DiskFull(Unavailable):
    """A copy found no room."""


class Broken(Exception):
    """The connection failed or was lost. Another try may do better."""

    after_progress = False


class Link:
    def __init__(
        self, host: str, options: Options, env: Mapping[str, str], folder: Path | None = None
    ) -> None:
        """`folder` is for the login's socket and settings, if other steps may use the login too.

        It outlasts the login, since those steps go on using its files until they notice the break.
        """
        for program in ("ssh", "rsync"):
            if not process.which(program, env):
                raise Rejected(
                    f"ssh-host needs {program} on this runner. Install OpenSSH's client and rsync."
                )
        self.host, self._options, self._key = host, options, Key(options.ssh_key, env)
        self._env = environment.for_own_tools(environment.for_job(env))
        self.folder, self._owns_folder = folder or private_folder(), not folder
        self._config, self._socket = self.folder / "config", self.folder / "socket"
        self._said, self._rsync_said = (self.folder / f"{each}-{os.getpid()}" for each in ("said", "rsync"))
        """Steps that run at the same time share the folder."""
        self._master: subprocess.Popen[bytes] | None = None
        self._commands: list[subprocess.Popen[bytes]] = []
        self._jump = ["-J", ",".join(options.ssh_jump)] if options.ssh_jump else []
        user, name, port = _parts(host)
        self._target = [*(["-l", user] if user else []), *(["-p", port] if port else []), name]
        self.rsync_program = "rsync"
        self._compress = ["--compress"]
        self.was_full = False
        """The login is open, but the host has refused it one more session."""

    def borrow(self) -> bool:
        """Takes the shared connection that the user has opened to this host, if there is one."""
        self._configure("")
        for path in self._users_settings("controlpath"):
            self._socket.symlink_to(os.path.abspath(path))
            if self.is_open():
                self._share()
                return True
            self._socket.unlink()
        return False

    @property
    def is_borrowed(self) -> bool:
        return self._socket.is_symlink()

    def _users_settings(self, *names: str) -> list[str]:
        """Those that hold for this host, with % filled in where ssh does so."""
        argv = ["ssh", "-G", "-F", str(self._config), *self._jump, *self._target]
        return re.findall(
            rf"(?m)^(?:{'|'.join(names)}) (.+)$", process.run(argv, timeout=10, env=self._env).out
        )

    def certificate(self) -> Certificate | None:
        """That of ssh-key. With no key, the one of the runner's own files that lasts longest."""
        if self._key.private or self.is_borrowed:
            return self._key.read_certificate()
        paths = self._users_settings("certificatefile", "identityfile")
        contents = [
            files.peek(Path(os.path.expanduser(each + end))) for each in paths for end in ("", "-cert.pub")
        ]
        found = [read_certificate(each, self._env) for each in contents if b"-cert-v01@" in each]
        return max(filter(None, found), key=lambda each: each.ends, default=None)

    def open(self, timeout: float, lifeline: int = subprocess.PIPE, agent: Path | None = None) -> None:
        """The login lasts until `lifeline` ends, by default with this process, even a killed one.

        `agent` is a folder that has an agent's socket and the public parts of its key. Without one, the key
        is on disk until the login is done.
        """
        key, errors = self.folder / "key", self.folder / "errors"
        certificate = read_certificate(files.peek(agent / CERTIFICATE), self._env) if agent else None
        certificate = certificate or self._key.read_certificate()
        if certificate and certificate.ends <= time.time():
            raise Rejected(refusals.expired(certificate, "in ssh-key"))
        try:
            self._configure(self._identity(key, agent))
            login = ["ssh", "-F", str(self._config), "-N", "-M", "-S", str(self._socket), *self._jump]
            argv = ["bash", "-p", "-c", _UNTIL_INPUT_ENDS, "bash", *login, *self._target]
            self._master = master = self._start(argv, lifeline, subprocess.DEVNULL, errors)
            deadline = time.monotonic() + timeout
            while not self._socket.exists():
                if master.poll() is not None or time.monotonic() >= deadline:
                    has_key = bool(agent or self._key.private)
                    raise self._failure(errors.read_text(errors="replace"), has_key, certificate)
                time.sleep(0.02)
        finally:
            key.unlink(missing_ok=True)
        self._share()

    def _share(self) -> None:
        (self.folder / "shared").write_text(f'ControlPath "{self._socket}"\nInclude "{self._config}"\n')

    def is_open(self) -> bool:
        return self._control("check")

    def _control(self, order: str) -> bool:
        argv = ["ssh", "-F", os.devnull, "-S", str(self._socket), "-O", order, *self._target]
        return self._socket.exists() and process.run(argv, timeout=2, env=self._env).code == 0

    def _identity(self, key: Path, agent: Path | None) -> str:
        """The settings that name the key. With none, ssh takes the runner's own."""
        if agent:
            settings = f'IdentityAgent "{agent}/agent"\nIdentityFile "{agent}/key.pub"\n'
        elif self._key.private:
            key.touch(0o600)
            key.write_bytes(self._key.private)
            (self.folder / CERTIFICATE).write_bytes(self._key.certificate)
            settings = f'IdentityFile "{key}"\n'
        else:
            return ""
        if files.peek(certificate := (agent or self.folder) / CERTIFICATE):
            settings += f'CertificateFile "{certificate}"\n'
        return f"{settings}IdentitiesOnly yes\n"

    def _configure(self, identity: str) -> None:
        settings = _SETTINGS + identity
        if self._options.ssh_known_hosts:
            (self.folder / "hosts").write_bytes(as_file(self._options.ssh_known_hosts))
            settings += f'UserKnownHostsFile "{self.folder}/hosts"\nGlobalKnownHostsFile /dev/null\n'
        home = self._env.get("HOME") or os.path.expanduser("~")
        self._config.write_bytes(os.fsencode(f'{settings}Include "{home}/.ssh/config" /etc/ssh/ssh_config\n'))

    def _failure(self, said: str, has_key: bool, certificate: Certificate | None) -> Exception:
        last = " ".join(said.strip().splitlines()[-2:]) or "no answer"
        host = f"{self.host} or its bastion" if self._options.ssh_jump else self.host
        refusal = refusals.of_the_host(said, host)
        if not refusal and (methods := refusals.methods_left(said)):
            if self._key.private and (problem := self._key.problem()):
                return Rejected(problem)
            certificate = certificate if has_key else self.certificate()
            can_share = bool(self._users_settings("controlpath"))
            refusal = refusals.of_the_user(host, methods, has_key, certificate, can_share)
        return Rejected(f"{refusal} ssh said: {last}") if refusal else Broken(last)

    def _start(self, argv: Sequence[str], stdin: int, out: int, errors: Path) -> subprocess.Popen[bytes]:
        """In its own session, so that it outlives a signal for long enough to pass a cancellation on."""
        with open(errors, "wb") as err:
            return subprocess.Popen(
                argv, bufsize=0, stdin=stdin, stdout=out, stderr=err, env=self._env, start_new_session=True
            )

    def _ssh(self, *more: str) -> list[str]:
        return ["ssh", "-F", str(self.folder / "shared"), "-o", "ControlMaster=no", *more]

    def _session(self, command: str) -> list[str]:
        return self._ssh(*_NO_NEW_LOGIN, *self._target, command)

    def _in_a_session(self, call: Callable[[], T], said: Callable[[T], str]) -> T:
        """The last command's session may be only just ending, so a refusal is not believed at once."""
        for pause in (0, 0.05, 0.15, 0.5, 1.3):
            time.sleep(pause)
            if _NO_SESSION not in said(outcome := call()):
                return outcome
        self.was_full = True
        raise Broken("the connection has all the sessions that the host allows (MaxSessions)")

    def _run(self, command: str, stdin: bytes, timeout: float) -> process.Finished:
        run = partial(process.run, self._session(command), timeout=timeout, env=self._env, stdin=stdin)
        return self._in_a_session(run, lambda reply: reply.err)

    def run_script(self, script: str, timeout: float) -> process.Finished:
        """In a login shell, which at many sites is the only one with Slurm on its PATH.

        A shell that the profile starts in bash's place would read the script too. Its first line stops that.
        """
        guarded = f'test -n "$BASH_EXECUTION_STRING" || exit\n{script}'
        return self._run("""bash -l -c 'eval "$(cat)"'""", os.fsencode(guarded), timeout)

    def write_file(self, path: str, content: bytes, timeout: float = 120) -> None:
        reply = self._run(f"cat >{shlex.quote(path)}", content, timeout)
        if reply.code in (None, 255):
            raise Broken(reply.message)
        if reply.code:
            raise _failed_copy(f"Cannot write {path} on {self.host}: {reply.message}")

    def start(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        session = self._session(f"echo; {_in_login_shell(argv)}")  # the line shows that there is a session

        def begin() -> subprocess.Popen[bytes]:
            self._commands.append(child := self._start(session, subprocess.PIPE, subprocess.PIPE, self._said))
            assert child.stdout
            select.select([child.stdout], [], [], 1)
            return child

        return self._in_a_session(begin, lambda child: self.said())

    def command_line(self, argv: Sequence[str]) -> list[str]:
        """For another process to run later. It logs in again if this login has ended by then."""
        return self._ssh(*self._jump, *self._target, _in_login_shell(argv))

    def said(self) -> str:
        """The end of what the last started command wrote to stderr."""
        return self._said.read_text(errors="replace").strip()[-1000:]

    def remote(self, path: str) -> str:
        name = self._target[-1]
        return f"[{name}]:{path}" if ":" in name else f"{name}:{path}"

    def rsync(self, *arguments: str, stdin: bytes = b"", timeout: float = LONGEST_COPY) -> None:
        marker = BEGIN.decode().strip()
        stall = int(min(max(self._options.orphan_timeout, _SHORTEST_STALL), _LONGEST_STALL))
        relay = [sys.executable, "-I", "-S", "-c", _RSH, marker, str(stall), *self._ssh(*_NO_NEW_LOGIN)]
        # --rsh has quoting rules of its own, so the words go into a file whose path needs none.
        files.replace(self.folder / "rsh.sh", os.fsencode(f'exec {shlex.join(relay)} "$@"\n'))
        argv = [
            *("rsync", "--protect-args", f"--timeout={stall}", f"--rsh=sh {self.folder}/rsh.sh"),
            f"--rsync-path=echo {shlex.quote(marker)}; {shlex.quote(self.rsync_program)}",
        ]
        reply = self._run_rsync([*argv, *self._compress, *arguments], stdin, timeout)
        # rsync 3.1 that was built with the system's zlib refuses to compress, which looks like a lost peer.
        if (
            reply.code
            and self._compress
            and re.search(r"--compress|compress(ion)? (choice|name)", reply.message)
        ):
            self._compress = []
            reply = self._run_rsync([*argv, *arguments], stdin, timeout)
        if reply.code in (0, 24):  # 24: a file vanished meanwhile
            return
        failure = _failed_copy(f"rsync with {self.host} failed: {reply.message}")
        if reply.code in _RSYNC_LOST_ITS_PEER and not isinstance(failure, DiskFull):
            raise Broken(reply.message)
        raise failure

    def _run_rsync(self, argv: Sequence[str], stdin: bytes, timeout: float) -> process.Finished:
        """Its messages go to a file. After a stall, the shared login would hold a pipe open for ever."""
        said = self._rsync_said
        with_file = ["bash", "-c", 'exec "$@" &>"$0"', str(said), *argv]

        def copy() -> process.Finished:
            reply = process.run(with_file, timeout=timeout, env=self._env, stdin=stdin)
            return reply._replace(out=files.peek(said).decode(errors="replace"))

        return self._in_a_session(copy, lambda reply: reply.out)

    def leave(self) -> None:
        """Ends this process's commands, and leaves the login open."""
        while self._commands:
            _end(self._commands.pop())

    def close(self) -> None:
        self.leave()
        if self._master:
            _end(self._master)
        elif not self.is_borrowed:  # An earlier step has made the login.
            self._control("exit")
        self._socket.unlink(missing_ok=True)
        if self._owns_folder:
            shutil.rmtree(self.folder, ignore_errors=True)


def private_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="slurm-action-", dir="/tmp"))  # a socket's path is short


def _end(child: subprocess.Popen[bytes]) -> None:
    process.end(child)
    for pipe in filter(None, (child.stdin, child.stdout)):
        pipe.close()


def _failed_copy(message: str) -> Unavailable:
    return DiskFull(message) if re.search("No space left|quota exceeded", message) else Unavailable(message)


def _in_login_shell(argv: Sequence[str]) -> str:
    """With no arguments: a profile that sources conda's `activate` would hand them on to it."""
    return shlex.join(["bash", "-l", "-c", f"exec {shlex.join(argv)}"])


def _parts(host: str) -> tuple[str, str, str]:
    user, _, rest = host.rpartition("@")
    name, port = rest.rsplit(":", 1) if re.search(r":[0-9]+$", rest) else (rest, "")
    return user, name.strip("[]"), port
