"""How the option `container` is read."""

import pytest

from slurm_action.config import images, planning, pyxis, settings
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


def planned(sbatch_args, env=None, **flags):
    notices = []
    loaded = settings.load({"run": "true", "sbatch-args": sbatch_args, **flags}, {}, read_config=False)
    return planning.make(loaded, [], env or {}, notices.append), notices


def test_pyxis_options_with_an_image_are_kept_from_sbatch():
    env = {"PYXIS_CONTAINER_IMAGE": "loses", "PYXIS_CONTAINER_MOUNTS": "/data"}
    plan, notices = planned("--chdir=sub --container-image ./a.sqsh --no-container-mount-home", env)
    assert (plan.options.container, plan.request.arguments, notices) == ("./sub/a.sqsh", ["--chdir=sub"], [])
    assert plan.request.for_pyxis[1:] == ["--no-container-mount-home", "--container-mounts=/data"]
    assert plan.request.withheld == list(env)


@pytest.mark.parametrize("words", ["--container-mounts=/data", "--container=/bundle", "--export=NONE"])
def test_what_starts_no_pyxis_container_is_left_to_sbatch(words):
    plan, _ = planned(words, {"PYXIS_CONTAINER_IMAGE": "a"} if "NONE" in words else {})
    assert (plan.options.container, plan.request.arguments, plan.request.for_pyxis) == ("", [words], ())


@pytest.mark.parametrize(
    "flags, container, keeps_options",
    [
        ({"container": "b"}, "b", True),
        ({"container": "b.sif"}, "b.sif", False),
        ({"container": "none"}, "", False),
        ({"container-runtime": "apptainer"}, "a", False),
    ],
)
def test_the_actions_options_beat_pyxis_ones(flags, container, keeps_options):
    plan, notices = planned("--container-image=a --container-writable", **flags)
    assert (plan.options.container, plan.request.arguments) == (container, [])
    assert ("--container-writable" in plan.request.for_pyxis) == keeps_options
    assert any("drops --container-writable." in notice for notice in notices) != keeps_options


@pytest.mark.parametrize("flags, container", [({}, ""), ({"container": "b"}, "b")])
def test_a_machine_with_no_slurm_ignores_only_pyxis_options(flags, container):
    plan = pyxis.undone(planned("--container-image=a", **flags)[0])
    assert (plan.options.container, plan.request.for_pyxis) == (container, ())


def test_a_named_container_needs_its_image():
    with pytest.raises(Rejected, match="Add the --container-image"):
        planned("--container-name=build")
