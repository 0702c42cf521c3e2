"""A folder that can be made to hang: bindfs serves it, and is stopped."""

import os
import signal
import subprocess

from .step import tool, until


class StoppableFolder:
    def __init__(self, folder):
        self.path, source = folder / "mounted", folder / "source"
        self.path.mkdir()
        source.mkdir()
        self._server = subprocess.Popen([tool("bindfs"), "-f", "--no-allow-other", source, self.path])
        until(lambda: os.path.ismount(self.path) or self._server.poll() is not None, "the mount")
        assert os.path.ismount(self.path)

    def hang(self):
        self._server.send_signal(signal.SIGSTOP)
        os.waitpid(self._server.pid, os.WUNTRACED)

    def recover(self):
        self._server.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.recover()
        subprocess.run([tool("fusermount3"), "-uz", self.path], check=True)
        self._server.kill()
        self._server.wait()
