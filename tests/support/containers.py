"""Images, a registry on the loopback address, and Apptainer where an ordinary user can reach it."""

import base64
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .step import TOOLS

CREDENTIALS = {"APPTAINER_DOCKER_USERNAME": "robot", "APPTAINER_DOCKER_PASSWORD": "open-sesame-42"}


def copy_apptainer(folder):
    """Returns its bin. It mounts nothing by default, as at the strictest sites."""
    assert (TOOLS / "apptainer").is_dir(), "Apptainer is missing; scripts/test installs it"
    folder.mkdir()
    for name in ("bin", "lib", "libexec", "var"):
        source = TOOLS / "apptainer" / name
        if subprocess.run(["cp", "-al", source, folder], capture_output=True).returncode:
            subprocess.run(["cp", "-a", source, folder], check=True)  # another filesystem takes no links
    shutil.copytree(TOOLS / "apptainer/etc/apptainer", folder / "etc/apptainer")
    conf = folder / "etc/apptainer/apptainer.conf"
    conf.write_text(re.sub(r"(?m)^(mount (home|tmp)) = yes", r"\1 = no", conf.read_text()))
    return folder / "bin"


def make_image(folder):
    """It holds only sh, sleep and the file /in-the-image."""
    for name in ("bin", "etc", "proc", "sys", "dev", "tmp"):
        (folder / name).mkdir(parents=True)
    for program in ("/bin/sh", "/bin/sleep"):
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        subprocess.run(["cp", "-L", "--parents", program, *libraries, folder], check=True)
    (folder / "in-the-image").touch()
    return folder


class Registry:
    """Serves a folder as team/image:1 and by its `digest`, to those who have CREDENTIALS."""

    def __init__(self, image):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in image.iterdir():
                tar.add(path, path.name)
        self._files, self.is_down, self.stalls, self._closed = {}, False, False, threading.Event()
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {},
            "rootfs": {"type": "layers", "diff_ids": [_digest(archive.getvalue())]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": self._blob("config.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("layer.v1.tar+gzip", gzip.compress(archive.getvalue(), 1))],
        }
        text = json.dumps(manifest).encode()
        self.digest = _digest(text)
        for name in ("1", self.digest):
            self._files[f"/v2/team/image/manifests/{name}"] = (manifest["mediaType"], text)
        self._files["/v2/"] = ("application/json", b"{}")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _blob(self, kind, data):
        self._files[f"/v2/team/image/blobs/{_digest(data)}"] = ("application/octet-stream", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": _digest(data), "size": len(data)}

    def _answer(self, path, authorization):
        def error(status, code):
            return status, "application/json", json.dumps({"errors": [{"code": code}]}).encode()

        if self.stalls and "/blobs/" in path:
            self._closed.wait()
        if self.is_down:
            return error(503, "UNAVAILABLE")
        if authorization != "Basic " + base64.b64encode(":".join(CREDENTIALS.values()).encode()).decode():
            return error(401, "UNAUTHORIZED")
        return (200, *self._files[path]) if path in self._files else error(404, "MANIFEST_UNKNOWN")

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, kind, body = self.server.answer(self.path, self.headers["Authorization"])
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", _digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def parse_request(self):
        """A client tries TLS first, and must be turned away at once."""
        return self.raw_requestline[:1].isalpha() and super().parse_request()

    def log_message(self, *_):
        pass
