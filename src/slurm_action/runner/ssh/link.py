"""One SSH login to one host. Every command and copy shares it, since sites limit logins."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...model import environment
from ...model.options import Options
from ...util import files, process
from ...util.errors import Rejected, Unavailable

BEGIN = b"--- slurm-action begins ---\n"
"""Whatever comes before this is the login's banner."""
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
ControlPersist no
ConnectTimeout 10
ServerAliveInterval 5
ServerAliveCountMax 3
LogLevel ERROR
"""
NOT_A_KEY = "ssh-key is not a private key that ssh can read. Paste the whole file, with no passphrase."
_REFUSALS = {
    "IDENTIFICATION HAS CHANGED|host key for .* has changed": (
        "The host key of {host} has changed. Confirm the new one with the site, "
        "and put it in ssh-known-hosts."
    ),
    "Host key verification failed": (
        "The host key of {host} is unknown. Put the line that ssh-keyscan prints for it in ssh-known-hosts, "
        "once you have checked its fingerprint."
    ),
    "Load key": NOT_A_KEY,
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused the key. Check the user, that ssh-key has no passphrase, and that its public half "
        "is in authorized_keys there."
    ),
    "Bad configuration option|Bad owner or permissions|Bad port": "ssh cannot use its settings for {host}.",
}


class DiskFull(Unavailable):
    """A copy found no room."""


class Broken(Exception):
    """The connection failed or was lost. Another try may do better."""

    after_progress = False


class Link:
    def __init__(
        self, host: str, options: Options, env: Mapping[str, str], folder: Path | None = None
    ) -> None:
        """`folder` is for the login's socket and settings. It is removed when the login is closed."""
        for program in ("ssh", "rsync"):
            if not process.which(program, env):
                raise Rejected(
                    f"ssh-host needs {program} on this runner. Install OpenSSH's client and rsync."
                )
        if options.ssh_key and "PRIVATE KEY-----" not in options.ssh_key:
            raise Rejected(NOT_A_KEY)
        self.host, self._options = host, options
        self._env = environment.for_own_tools(environment.for_job(env))
        self.folder = folder or private_folder()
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

    def open(
        self, timeout: float, lifeline: int = subprocess.PIPE, agent: tuple[Path, Path] | None = None
    ) -> None:
        """The login lasts until `lifeline` ends, by default with this process, even a killed one.

        `agent` is an agent's socket and the public half of its key. Without one, the key is on disk until
        the login is done.
        """
        key, errors = self.folder / "key", self.folder / "errors"
        try:
            self._configure(key, agent)
            login = ["-M", "-S", str(self._socket), *self._jump, *self._target, "cat >/dev/null"]
            argv = ["ssh", "-F", str(self._config), *login]
            self._master = master = self._start(argv, lifeline, subprocess.DEVNULL, errors)
            deadline = time.monotonic() + timeout
            while not self._socket.exists():
                if master.poll() is not None or time.monotonic() >= deadline:
                    raise self._failure(errors.read_text(errors="replace"))
                time.sleep(0.02)
        finally:
            key.unlink(missing_ok=True)
        (self.folder / "shared").write_text(f'ControlPath "{self._socket}"\nInclude "{self._config}"\n')

    def is_open(self) -> bool:
        return self._control("check")

    def _control(self, order: str) -> bool:
        argv = ["ssh", "-F", os.devnull, "-S", str(self._socket), "-O", order, *self._target]
        return self._socket.exists() and process.run(argv, timeout=2, env=self._env).code == 0

    def _configure(self, key: Path, agent: tuple[Path, Path] | None) -> None:
        settings = _SETTINGS
        if agent:
            settings += f'IdentityAgent "{agent[0]}"\nIdentityFile "{agent[1]}"\nIdentitiesOnly yes\n'
        elif self._options.ssh_key:
            key.touch(0o600)
            key.write_bytes(as_file(self._options.ssh_key))
            settings += f'IdentityFile "{key}"\nIdentitiesOnly yes\n'
        if self._options.ssh_known_hosts:
            (self.folder / "hosts").write_bytes(as_file(self._options.ssh_known_hosts))
            settings += f'UserKnownHostsFile "{self.folder}/hosts"\nGlobalKnownHostsFile /dev/null\n'
        home = self._env.get("HOME") or os.path.expanduser("~")
        self._config.write_bytes(os.fsencode(f'{settings}Include "{home}/.ssh/config" /etc/ssh/ssh_config\n'))

    def _failure(self, said: str) -> Exception:
        last = " ".join(said.strip().splitlines()[-2:]) or "no answer"
        host = f"{self.host} or its bastion" if self._options.ssh_jump else self.host
        for sign, message in _REFUSALS.items():
            if re.search(sign, said):
                return Rejected(f"{message.format(host=host)} ssh said: {last}")
        return Broken(last)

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

    def run_script(self, script: str, timeout: float) -> process.Finished:
        """In a login shell, which at many sites is the only one with Slurm on its PATH."""
        return process.run(
            self._session("bash -l -s"), timeout=timeout, env=self._env, stdin=os.fsencode(script)
        )

    def write_file(self, path: str, content: bytes, timeout: float = 120) -> None:
        session = self._session(f"cat >{shlex.quote(path)}")
        reply = process.run(session, timeout=timeout, env=self._env, stdin=content)
        if reply.code in (None, 255):
            raise Broken(reply.message)
        if reply.code:
            raise _failed_copy(f"Cannot write {path} on {self.host}: {reply.message}")

    def start(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        session = self._session(_in_login_shell(argv))
        self._commands.append(self._start(session, subprocess.PIPE, subprocess.PIPE, self._said))
        return self._commands[-1]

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
        reply = process.run(with_file, timeout=timeout, env=self._env, stdin=stdin)
        return reply._replace(out=files.peek(said).decode(errors="replace"))

    def leave(self) -> None:
        """Ends this process's commands, and leaves the login open."""
        while self._commands:
            _end(self._commands.pop())

    def close(self) -> None:
        self.leave()
        if self._master:
            _end(self._master)
        else:  # An earlier step has made the login.
            self._control("exit")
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
    return shlex.join(["bash", "-l", "-c", 'exec "$@"', "bash", *argv])


def _parts(host: str) -> tuple[str, str, str]:
    user, _, rest = host.rpartition("@")
    name, port = rest.rsplit(":", 1) if re.search(r":[0-9]+$", rest) else (rest, "")
    return user, name.strip("[]"), port


def as_file(text: str) -> bytes:
    """ssh refuses a key with CRLF, indented, or without its last newline."""
    return os.fsencode("".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").strip().splitlines()))
