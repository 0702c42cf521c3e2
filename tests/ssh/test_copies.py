"""Large and many files, both ways over real sshd, and copies that stall or are cancelled."""

import signal
import subprocess

import pytest

from tests.support.logins import SlowLink
from tests.support.step import until

MAKE = """make_files() {
  mkdir -p "$1/small"; cd "$1"
  for size in 1KB 1MB 100MB; do head -c $size /dev/urandom >$size; done
  head -c 2000000 /dev/urandom | split -b 100 -a 5 -d - small/
  cd ..
}
digest() { (cd "$1"; find . -type f | wc -l; cat 1KB 1MB 100MB small/* | md5sum); }
"""


@pytest.mark.parametrize("rate", [None, 30e6], ids=["fast", "throttled"])
@pytest.mark.long
def test_large_and_many_files_arrive_whole_both_ways(runner, site, rate):
    def here(text):
        return subprocess.check_output(["bash", "-ec", MAKE + text], cwd=runner.workspace, text=True)

    sent = here("make_files there; digest there")
    login = SlowLink(site, site.logins[0], rate) if rate else site.logins[0]
    call = runner.run(f"{MAKE}digest there; make_files back; digest back", fetch="back", env=site.env(login))
    assert call.verdict == ("success", 0)
    assert sent.startswith("20003\n")
    assert call.out == sent + here("digest back")
    assert site.logins[0].count() == 1


def slow_fetch(runner, site, **options):
    login = SlowLink(site, site.logins[0], 4e6)
    call = runner.begin("head -c 12MB /dev/urandom >out", fetch="out", env=site.env(login), **options)
    until(lambda: any(call.job_dir.glob("fetched/out")), "the copy to begin")
    return call


def test_a_stalled_copy_ends_at_its_timeout_and_is_made_again(runner, site):
    call = slow_fetch(runner, site, orphan_timeout="10s")
    site.logins[0].send(signal.SIGSTOP, to="rsync")
    assert call.finish().verdict == ("success", 0)
    assert "The copy stalled" in call.err
    assert (runner.workspace / "out").stat().st_size == 12_000_000


def test_a_cancel_during_fetch_is_not_green(runner, site):
    call = slow_fetch(runner, site)
    call.process.send_signal(signal.SIGINT)
    assert call.finish().verdict == ("cancelled", 130)
    assert call.result["verdict"] == "cancelled"
