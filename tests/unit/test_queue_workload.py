"""The queue benchmark's day is what its description says."""

from statistics import median

import pytest

from benchmarks.queue import workload
from benchmarks.queue.workload import changes, other_jobs


@pytest.mark.parametrize("make", [other_jobs, changes])
def test_the_seed_decides_the_day(make):
    assert make(1) == make(1) != make(2)


@pytest.mark.parametrize("partition", workload.PARTITIONS)
def test_a_partition_begins_full_and_gets_its_load_in_mostly_small_jobs(partition):
    jobs = [job for job in other_jobs(1) if job.partition == partition]
    assert sum(job.cpus for job in jobs if job.at == 0) > 2 * workload.PARTITION_CPUS
    work = sum(job.cpus * job.run_time for job in jobs if 0 < job.at <= 24 * 60)
    assert work / (24 * 60 * workload.PARTITION_CPUS) == pytest.approx(workload.LOAD, abs=0.05)
    assert {job.cpus for job in jobs} == set(workload.SIZES)
    assert median(job.cpus for job in jobs) <= 4


def test_the_partitions_have_different_jobs():
    first, second = ([job.run_time for job in other_jobs(1) if job.partition == name] for name in "ab")
    assert first[:10] != second[:10]


def test_limits_overestimate_and_scale_to_whole_minutes():
    assert all(job.limit >= 1.5 * job.run_time and job.limit % 60 == 0 for job in other_jobs(1))


@pytest.mark.parametrize("hours, count", [(24, 40), (6, 10)])
def test_changes_are_pushed_one_to_three_times_within_the_day(hours, count):
    day = changes(1, hours)
    assert len(day) == count
    assert {len(pushes) for pushes in day} == {1, 2, 3}
    assert all(pushes == sorted(pushes) and 0 <= pushes[0] <= pushes[-1] <= hours * 60 for pushes in day)
