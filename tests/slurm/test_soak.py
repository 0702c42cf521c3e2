from benchmarks.soak import soak


def test_a_short_soak_is_clean(tmp_path):
    done = soak(tmp_path, seed=1, runs=40, at_once=8)
    assert done.wrong == []
    assert done.faults["runner_is_killed"]
