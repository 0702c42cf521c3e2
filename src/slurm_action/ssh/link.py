"""One SSH login to one host. Every command and copy shares it, since sites limit logins."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..model import environment
from ..model.options import Options
from ..util import process
from ..util.errors import Rejected, Unavailable
from .wire import BEGIN

_HERE = Path(__file__).parent
_LONGEST_COPY = 6 * 3600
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
_NOT_A_KEY = "ssh-key is not a private key that ssh can read. Paste the whole file, with no passphrase."
_REFUSALS = {
    "IDENTIFICATION HAS CHANGED|host key for .* has changed": (
        "The host key of {host} has changed. Confirm the new one with the site, "
        "and put it in ssh-known-hosts."
    ),
    "Host key verification failed": (
        "The host key of {host} is unknown. Put the line that ssh-keyscan prints for it in ssh-known-hosts, "
        "once you have checked its fingerprint."
    ),
    "Load key": _NOT_A_KEY,
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused the key. Check the user, that ssh-key has no passphrase, and that its public half "
        "is in authorized_keys there."
    ),
    "Bad configuration option|Bad owner or permissions|Bad port": "ssh cannot use its settings for {host}.",
}


class Broken(Exception):
    """The connection failed or was lost. Another try may do better."""

    after_progress = False


class Link:
    def __init__(self, host: str, options: Options, env: Mapping[str, str]) -> None:
        for program in ("ssh", "rsync"):
            if not process.which(program, env):
                raise Rejected(
                    f"ssh-host needs {program} on this runner. Install OpenSSH's client and rsync."
                )
        if options.ssh_key and "PRIVATE KEY-----" not in options.ssh_key:
            raise Rejected(_NOT_A_KEY)
        self.host, self._options = host, options
        self._env = environment.for_job(env, on_cluster=False)
        self._folder = Path(tempfile.mkdtemp(prefix="slurm-action-", dir="/tmp"))  # a socket's path is short
        self._config, self._socket = self._folder / "config", self._folder / "socket"
        self._children: list[subprocess.Popen[bytes]] = []
        user, name, port = _parts(host)
        self._target = [*(["-l", user] if user else []), *(["-p", port] if port else []), name]
        self.rsync_program = "rsync"
        self._compress = ["--compress"]

    def open(self, timeout: float = 45) -> None:
        """The key is on disk only until the login is done."""
        key, errors = self._folder / "key", self._folder / "errors"
        jump = ["-J", ",".join(self._options.ssh_jump)] if self._options.ssh_jump else []
        try:
            self._configure(key)
            # cat ends with its input, so the login ends with this process, even a killed one.
            login = ["-M", "-S", str(self._socket), *jump, *self._target, "cat >/dev/null"]
            master = self._start(["ssh", "-F", str(self._config), *login], subprocess.DEVNULL, errors)
            deadline = time.monotonic() + timeout
            while not self._socket.exists():
                if master.poll() is not None or time.monotonic() >= deadline:
                    raise self._failure(errors.read_text(errors="replace"))
                time.sleep(0.02)
        finally:
            key.unlink(missing_ok=True)
        (self._folder / "shared").write_text(f'ControlPath "{self._socket}"\nInclude "{self._config}"\n')

    def _configure(self, key: Path) -> None:
        settings = _SETTINGS
        if self._options.ssh_key:
            key.touch(0o600)
            key.write_bytes(_as_file(self._options.ssh_key))
            settings += f'IdentityFile "{key}"\nIdentitiesOnly yes\n'
        if self._options.ssh_known_hosts:
            (self._folder / "hosts").write_bytes(_as_file(self._options.ssh_known_hosts))
            settings += f'UserKnownHostsFile "{self._folder}/hosts"\nGlobalKnownHostsFile /dev/null\n'
        home = self._env.get("HOME") or os.path.expanduser("~")
        self._config.write_bytes(os.fsencode(f'{settings}Include "{home}/.ssh/config" /etc/ssh/ssh_config\n'))

    def _failure(self, said: str) -> Exception:
        last = " ".join(said.strip().splitlines()[-2:]) or "no answer"
        host = f"{self.host} or its bastion" if self._options.ssh_jump else self.host
        for sign, message in _REFUSALS.items():
            if re.search(sign, said):
                return Rejected(f"{message.format(host=host)} ssh said: {last}")
        return Broken(last)

    def _start(self, argv: Sequence[str], out: int, errors: Path) -> subprocess.Popen[bytes]:
        """In its own session, so that it outlives a signal for long enough to pass a cancellation on."""
        with open(errors, "wb") as err:
            child = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                env=self._env,
                start_new_session=True,
            )
        self._children.append(child)
        return child

    def _session(self, command: str) -> list[str]:
        """With the shared login gone, this fails rather than log in again."""
        shared = ("-F", str(self._folder / "shared"), "-o", "ControlMaster=no", "-o", "ProxyCommand=false")
        return ["ssh", *shared, *self._target, command]

    def run_script(self, script: str, timeout: float) -> process.Finished:
        """In a login shell, which at many sites is the only one with Slurm on its PATH."""
        return process.run(
            self._session("bash -l -s"), timeout=timeout, env=self._env, stdin=os.fsencode(script)
        )

    def start(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        command = shlex.join(["bash", "-l", "-c", 'exec "$@"', "bash", *argv])
        return self._start(self._session(command), subprocess.PIPE, self._folder / "said")

    def said(self) -> str:
        """The end of what the last started command wrote to stderr."""
        return (self._folder / "said").read_text(errors="replace").strip()[-1000:]

    def remote(self, path: str) -> str:
        name = self._target[-1]
        return f"[{name}]:{path}" if ":" in name else f"{name}:{path}"

    def rsync(self, *arguments: str, stdin: bytes = b"", timeout: float = _LONGEST_COPY) -> None:
        marker = BEGIN.decode().strip()
        shutil.copyfile(_HERE / "rsh.sh", self._folder / "rsh.sh")  # --rsh is split at spaces
        argv = [
            *("rsync", "--protect-args", "--timeout=300", f"--rsh=bash {self._folder}/rsh.sh"),
            f"--rsync-path=echo {shlex.quote(marker)}; {shlex.quote(self.rsync_program)}",
        ]
        env = {**self._env, "SA_SSH_CONFIG": str(self._folder / "shared"), "SA_BEGIN": marker}
        reply = process.run([*argv, *self._compress, *arguments], timeout=timeout, env=env, stdin=stdin)
        # rsync 3.1 that was built with the system's zlib refuses to compress, which looks like a lost peer.
        if (
            reply.code
            and self._compress
            and re.search(r"--compress|compress(ion)? (choice|name)", reply.message)
        ):
            self._compress = []
            reply = process.run([*argv, *arguments], timeout=timeout, env=env, stdin=stdin)
        if reply.code in (0, 24):  # 24: a file vanished meanwhile
            return
        is_full = re.search("No space left|quota exceeded", reply.message)
        if reply.code in _RSYNC_LOST_ITS_PEER and not is_full:
            raise Broken(reply.message)
        raise Unavailable(f"rsync with {self.host} failed: {reply.message}")

    def close(self) -> None:
        for child in reversed(self._children):
            process.end(child)
            for pipe in filter(None, (child.stdin, child.stdout)):
                pipe.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _parts(host: str) -> tuple[str, str, str]:
    user, _, rest = host.rpartition("@")
    name, port = rest.rsplit(":", 1) if re.search(r":[0-9]+$", rest) else (rest, "")
    return user, name.strip("[]"), port


def _as_file(text: str) -> bytes:
    """ssh refuses a key with CRLF, indented, or without its last newline."""
    return os.fsencode("".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").strip().splitlines()))
