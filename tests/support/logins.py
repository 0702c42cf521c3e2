"""Login nodes: real sshd processes on loopback, which share one home folder.

Each has its own PID namespace, so it can be killed with all that it started.
As a program, it runs a command beside one: python -m tests.support.logins FOLDER COMMAND...
"""

import contextlib
import getpass
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from .step import descendants, tool, until

SECOND_FACTOR = """AuthenticationMethods publickey,keyboard-interactive
KbdInteractiveAuthentication yes
PermitRootLogin yes"""
CODE = "123456"


def new_key(path):
    if not path.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.read_text(), path.with_suffix(".pub").read_text()


def free_port(wanted):
    """The port if it is free, or for 0 any free one."""
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", wanted)) as free:
        return free.getsockname()[1]


class Site:
    """Slurm is set up only by the login profile, and every shell prints a banner."""

    def __init__(self, folder, slurm_conf="", home=None, python=None):
        self.folder, self.home, self.logins = folder, home or folder / "cluster home", []
        for made in (folder, self.home):
            made.mkdir(parents=True, exist_ok=True)
        self.key, _ = new_key(folder / "user")
        self.host_key = new_key(folder / "host")[1]
        (self.home / ".bashrc").write_text("echo 'Welcome!'; printf 'no newline'; echo 'quota: error' >&2\n")
        self.profile = self.home / ".bash_profile"
        self.profile.write_text(
            f". ~/.bashrc\nexport SLURM_CONF={slurm_conf} SLURM_ACTION_PYTHON={python or tool('python3.9')}\n"
        )

    def login(self, port=0, settings=""):
        """`settings` are lines of sshd_config, which beat the usual ones."""
        self.logins.append(Login(self, port, settings))
        return self.logins[-1]

    def certified(self, valid, user=None, name="certified"):
        """A key that is in no authorized_keys, and the site's certificate for it."""
        key, _ = new_key(self.folder / name)
        new_key(self.folder / "authority")
        sign = [
            "ssh-keygen",
            "-q",
            "-s",
            "authority",
            "-I",
            "ci",
            "-n",
            user or getpass.getuser(),
            "-V",
            valid,
        ]
        subprocess.run([*sign, f"{name}.pub"], cwd=self.folder, env={**os.environ, "TZ": "UTC"}, check=True)
        return key, (self.folder / f"{name}-cert.pub").read_text()

    def env(self, *logins):
        return {
            "SLURM_ACTION_SSH_HOST": ",".join(login.host for login in logins),
            "SLURM_ACTION_SSH_KEY": self.key,
            "SLURM_ACTION_SSH_KNOWN_HOSTS": "".join(
                f"[127.0.0.1]:{each.port} {self.host_key}" for each in self.logins
            ),
        }

    def close(self):
        for login in self.logins:
            login.kill()


class Login:
    def __init__(self, site, port, settings):
        self.port = until(lambda: free_port(port), "a killed sshd to let go of its port", 20)
        self.host = f"{getpass.getuser()}@127.0.0.1:{self.port}"
        self._log, config = site.folder / f"sshd-{self.port}.log", site.folder / f"sshd-{self.port}.conf"
        config.write_text(
            f"{settings}\nTrustedUserCAKeys {site.folder}/authority.pub\n"
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {site.folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {site.folder}/user.pub\nPasswordAuthentication no\nUsePAM yes\n"
            f'KbdInteractiveAuthentication no\nSetEnv "HOME={site.home}" SLURM_CONF=/dev/null\n'
            "KexAlgorithms curve25519-sha256\n"  # it takes less CPU than the post-quantum default
        )
        self._log.touch()
        starts = self._log.read_text().count("Server listening")
        Path("/run/sshd").mkdir(exist_ok=True)
        namespace = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
        sshd = [tool("sshd"), "-D", "-f", config, "-E", self._log]
        if SECOND_FACTOR in settings:
            sshd[:0] = ["sh", "-ec", 'mount --bind "$0" /etc/pam.d/sshd; exec "$@"', _asks_for_the_code(site)]
        self._process = subprocess.Popen([*namespace, *sshd])
        until(lambda: self._log.read_text().count("Server listening") > starts, "sshd", 20)

    def count(self):
        return self._log.read_text().count("Accepted ")

    def send(self, number, to):
        """Signals the processes of this name that logins have started."""
        for pid in descendants(self._process.pid)[1:]:
            try:
                if Path(f"/proc/{pid}/comm").read_text().startswith(to):
                    os.kill(pid, number)
            except OSError:
                pass

    def kill(self):
        self._process.kill()
        self._process.wait()


def _asks_for_the_code(site):
    """PAM's settings for a login that prompts for CODE."""
    path = site.folder / "pam"
    path.write_text(
        f"auth requisite pam_exec.so expose_authtok quiet /bin/grep -qzx {CODE}\n"
        + "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session"))
    )
    return path


class SlowLink:
    """Stands for a login node, and passes its connections on at so many bytes a second."""

    def __init__(self, site, login, rate):
        self._server, self._rate = socket.create_server(("127.0.0.1", 0)), rate
        self.port = self._server.getsockname()[1]
        self.host = f"{getpass.getuser()}@127.0.0.1:{self.port}"
        site.logins.append(self)
        threading.Thread(target=self._accept, args=(login.port,), daemon=True).start()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                ends = self._server.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError), source:
            while piece := source.recv(1 << 18):
                time.sleep(len(piece) / self._rate)
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

    def kill(self):
        with contextlib.suppress(OSError), self._server:
            self._server.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    site = Site(Path(sys.argv[1]), os.environ["SLURM_CONF"])
    site.login(2222)
    code = subprocess.call(sys.argv[2:], env={**os.environ, "SLURM_CONF": os.devnull})
    site.close()
    sys.exit(code)
