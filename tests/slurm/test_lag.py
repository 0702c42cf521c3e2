"""doctor's measurement of the filesystem's lag. The kernel's cache of a bindfs mount makes the lag."""

import json
import re
import subprocess

import pytest

from slurm_action.cli.subcommands import lag
from tests.support.short_waits import with_short_waits
from tests.support.step import tool


def caching_for(seconds):
    return f"attr_timeout={seconds},entry_timeout={seconds},negative_timeout={seconds}"


@pytest.fixture
def mount(tmp_path):
    """Gives a view of one folder that caches for so many seconds, as another host would have."""
    disk, views = tmp_path / "disk", []
    disk.mkdir()

    def view(seconds):
        if not seconds:
            return disk
        path = tmp_path / f"view-{len(views)}"
        path.mkdir()
        subprocess.run([tool("bindfs"), "-o", caching_for(seconds), disk, path], check=True)
        views.append(path)
        return path

    yield view
    for path in views:
        subprocess.run(["umount", "--lazy", path], check=True)


def measure(runners_view, nodes_view, limit):
    measurement = lag.Measurement(runners_view / "lag", limit)
    measurement.start()
    script = measurement.node_script.replace(str(runners_view), str(nodes_view))
    node = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, check=True
    )
    return measurement.finish(node.stdout)


def seconds_to_see_new_files(detail, who):
    """bindfs may show appended bytes at once, whatever it caches."""
    found = re.search(rf"The {who} sees the \S+ new files within (\d+) s", detail)
    assert found, detail
    return int(found[1])


def test_a_nodes_lag_is_measured(mount):
    finding = measure(mount(0), mount(5), limit=90)
    assert finding.outcome == "fine"
    assert seconds_to_see_new_files(finding.detail, "node") >= 3


@pytest.mark.parametrize("on_runner, on_node", [(6, 0), (0, 6), (600, 600)])
def test_a_lag_above_the_limit_is_too_long(mount, on_runner, on_node):
    assert measure(mount(on_runner), mount(on_node), limit=3).outcome == "too long"


def test_a_job_that_never_ran_measures_nothing_and_leaves_nothing(tmp_path):
    measurement = lag.Measurement(tmp_path / "lag", 90)
    measurement.start()
    assert measurement.finish("").outcome == "not measured"
    assert list(tmp_path.iterdir()) == []


def lag_check(call):
    return next(check for check in json.loads(call.out)["checks"] if check["name"] == "lag")


def doctor_with_a_cache(step, seconds):
    """Only the runner's mount namespace has the cache. The nodes see the folder as it is."""
    shared = step.folder / "shared"
    shared.mkdir()
    then = '{ "$@"; code=$?; umount --lazy "$0"; exit $code; }'
    mounted = f'bindfs -o {caching_for(seconds)} "$0" "$0" && {then}'
    program = ("unshare", "--mount", "sh", "-c", mounted, shared, *step.program)
    return step.start("doctor", "--submit", "--json", job_dir=shared / "job", program=program)


@pytest.mark.long
def test_doctor_warns_of_a_lag_above_what_a_run_allows_for(step):
    call = doctor_with_a_cache(step, 100)
    call.process.wait(400)
    assert call.finish().code == 0
    assert lag_check(call)["status"] == "warn"
    assert "after more than 90 s" in lag_check(call)["detail"]


def test_doctor_warns_of_a_lag_above_a_shorter_allowance(step):
    step.program = with_short_waits(filesystem_lag=8)
    call = doctor_with_a_cache(step, 12).finish()
    assert (call.code, lag_check(call)["status"]) == (0, "warn")
    assert "after more than 8 s" in lag_check(call)["detail"]


def test_doctor_shows_the_runners_lag(step):
    call = doctor_with_a_cache(step, 5).finish()
    assert lag_check(call)["status"] == "ok"
    assert seconds_to_see_new_files(lag_check(call)["detail"], "runner") >= 3


def test_doctors_job_fits_a_partition_that_allows_two_minutes(step, cluster):
    cluster.add_partition("short", "MaxTime=2")
    assert lag_check(step.cli("doctor", "--submit", "--json", partition="short"))["status"] == "ok"
