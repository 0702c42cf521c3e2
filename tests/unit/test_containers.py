"""How the option `container` is read."""

import pytest

from slurm_action.config import images
from slurm_action.model.options import read_value
from slurm_action.util.errors import Rejected


@pytest.mark.parametrize(
    "written, expected",
    [
        ("images/a.sif", ("/work/images/a.sif", "", "")),
        ("../root", ("/root", "", "")),
        ("debian:12", ("", "docker://debian:12", "debian:12")),
        ("team/image", ("", "docker://team/image", "team/image")),
        ("docker://example.org:5000/a:1", ("", "docker://example.org:5000/a:1", "example.org:5000#a:1")),
        ("example.org#a/b", ("", "docker://example.org/a/b", "example.org#a/b")),
        ("oras://example.org/a.sif", ("", "oras://example.org/a.sif", "")),
    ],
)
def test_an_image_in_each_runtimes_form(written, expected):
    assert images.read(written, "/work") == expected


def test_a_step_in_another_folder_finds_its_allocations_image():
    assert images.seen_from("/work/build", "images/a.sif", "/work") == "./../images/a.sif"
    assert images.seen_from("/work/build", "debian:12", "/work") == "debian:12"


def test_credentials_in_a_reference_are_refused_unquoted():
    with pytest.raises(Rejected, match="credentials") as raised:
        read_value("container", "docker://robot:hunter22@example.org/a")
    assert "hunter22" not in str(raised.value)


def test_a_digest_is_no_credential():
    assert read_value("container", "debian:12@sha256:abc") == "debian:12@sha256:abc"
