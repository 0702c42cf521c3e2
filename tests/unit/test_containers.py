"""How the option `container` is read."""

import pytest

from slurm_action.config import images
from slurm_action.model.options import read_value
from slurm_action.util.errors import Rejected

HUB = images.DOCKER_HUB


@pytest.mark.parametrize(
    "written, expected",
    [
        ("images/a.sif", ("/work/images/a.sif", "", "")),
        ("../root", ("/root", "", "")),
        ("debian:12", ("", "docker://debian:12", "debian:12")),
        ("team/image", ("", "docker://team/image", "team/image")),
        ("docker://example.org:5000/a:1", ("", "docker://example.org:5000/a:1", "example.org:5000#a:1")),
        ("example.org#a/b", ("", "docker://example.org/a/b", "example.org#a/b")),
        ("registry#a/b", ("", "docker://registry/a/b", "registry#a/b")),
        ("debian@sha256:ab", ("", "docker://debian@sha256:ab", "debian:sha256:ab")),
        ("debian:12.1@sha256:ab", ("", "docker://debian@sha256:ab", "debian:sha256:ab")),
        (
            "example.org:5000/a:1@sha256:ab",
            ("", "docker://example.org:5000/a@sha256:ab", "example.org:5000#a:sha256:ab"),
        ),
        ("me@example.org#a:1", ("", "docker://me@example.org/a:1", "me@example.org#a:1")),
        ("oras://example.org/a.sif", ("", "oras://example.org/a.sif", "")),
    ],
)
def test_an_image_in_each_runtimes_form(written, expected):
    assert images.read(written, "/work") == expected


@pytest.mark.parametrize("host", [f"{HUB}/", f"{HUB}#", f"docker://index.{HUB}/", f"registry-1.{HUB}/"])
@pytest.mark.parametrize("image, path", [("debian:12", "library/debian:12"), ("team/image", "team/image")])
def test_enroot_is_given_the_host_that_serves_docker_hubs_images(host, image, path):
    assert images.read(host + image, "/work").for_pyxis == f"registry-1.{HUB}#{path}"


def test_an_image_of_the_nodes_docker_daemon_is_for_pyxis_alone():
    image = images.read("dockerd://team/image:1", "/work")
    assert (image.runtimes, image.for_pyxis) == (["pyxis"], "dockerd://team/image:1")


def test_a_step_in_another_folder_finds_its_allocations_image():
    assert images.seen_from("/work/build", "images/a.sif", "/work") == "./../images/a.sif"
    assert images.seen_from("/work/build", "debian:12", "/work") == "debian:12"


def test_credentials_in_a_reference_are_refused_unquoted():
    with pytest.raises(Rejected, match="credentials") as raised:
        read_value("container", "docker://robot:hunter22@example.org/a")
    assert "hunter22" not in str(raised.value)


def test_a_digest_is_no_credential():
    assert read_value("container", "debian:12@sha256:abc") == "debian:12@sha256:abc"
