"""The option `container`, in the forms that Apptainer and pyxis take."""

from __future__ import annotations

import os
import re
import zlib
from typing import NamedTuple

_OF_PYXIS = (".sqsh", ".squashfs")
_FILE_ENDINGS = (".sif", ".simg", ".img", *_OF_PYXIS)
DOCKER_HUB = "docker.io"


class Image(NamedTuple):
    """Either `path` is set, or the references are."""

    path: str = ""
    for_apptainer: str = ""
    for_pyxis: str = ""
    """Empty for a source that pyxis cannot read, such as oras://."""

    @property
    def runtimes(self) -> list[str]:
        """Those that can run it, the preferred one first."""
        if self.path.endswith(_OF_PYXIS):
            return ["pyxis", "apptainer"]
        if self.for_pyxis.startswith("dockerd://"):
            return ["pyxis"]
        return ["apptainer", "pyxis"] if self.for_pyxis else ["apptainer"]

    @property
    def suits_pyxis(self) -> bool:
        is_apptainers = self.path.endswith(".sif") or os.path.isdir(self.path)
        return bool(self.path or self.for_pyxis) and not is_apptainers

    @property
    def cache_name(self) -> str:
        label = re.sub(r"[^A-Za-z0-9]+", "-", self.for_apptainer.partition("://")[2])[-80:].strip("-")
        return f"{label}-{zlib.crc32(os.fsencode(self.for_apptainer)):08x}"


def read(written: str, folder: str) -> Image:
    """A relative path starts at `folder`."""
    scheme, _, name = written.rpartition("://")
    if not scheme and _is_path(written, folder):
        return Image(path=os.path.normpath(os.path.join(folder, os.path.expanduser(written))))
    if scheme == "dockerd":  # enroot's word for the node's Docker daemon
        return Image(for_apptainer=written, for_pyxis=written)
    if scheme not in ("", "docker"):
        return Image(for_apptainer=written)
    # Apptainer refuses a tag beside a digest. Docker ignores that tag.
    name = re.sub(r":[\w.-]+(?=@sha[0-9]+:)", "", name)
    return Image(for_apptainer=f"docker://{name.replace('#', '/')}", for_pyxis=_for_enroot(name))


def _for_enroot(name: str) -> str:
    """[REGISTRY#]IMAGE[:TAG], which enroot 3 and 4 read alike."""
    name = re.sub(r"@(?=sha[0-9]+:)", ":", name)  # enroot 3 takes a digest only in the tag's place
    first, _, rest = name.replace("#", "/").partition("/")
    if hub := rest and re.fullmatch(rf"(.*@)?(?:index\.|registry-1\.)?({re.escape(DOCKER_HUB)})", first):
        # enroot asks the very host that is named, and only this one of Docker Hub's serves images.
        return hub.expand(r"\1registry-1.\2#") + (rest if "/" in rest else f"library/{rest}")
    names_a_registry = rest and (re.search("[.:]", first) or first == "localhost")
    return f"{first}#{rest}" if names_a_registry else name


def seen_from(folder: str, written: str, written_in: str) -> str:
    """The same image for a step in another folder. A path stays relative, since SSH moves the workspace."""
    path = read(written, written_in).path
    return f"./{os.path.relpath(path, folder)}" if path and not written.startswith(("/", "~")) else written


def _is_path(written: str, folder: str) -> bool:
    """`ubuntu` is a registry's image even beside a folder of that name, and `images/ubuntu` is not."""
    if written.startswith(("/", ".", "~")) or written.endswith(("/", *_FILE_ENDINGS)):
        return True
    path = os.path.join(folder, written)
    return os.path.exists(path if "/" in written else os.path.join(path, "bin"))
