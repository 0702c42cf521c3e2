"""Bad nodes: the preflight, exclusion and the quarantine."""

import pytest

from tests.support.marks import long_case
from tests.support.step import until

BAD_N1 = 'echo "$SLURMD_NODENAME" >>visited; [ "$SLURMD_NODENAME" != n1 ]'


@pytest.mark.long
def test_a_bad_node_is_avoided_until_its_ttl_ends(step):
    first = step.run("echo ran >>ran", preflight=BAD_N1, quarantine_ttl="12s")
    assert (first.verdicts, step.lines("ran"), step.quarantined()) == (
        ["node-fault", "success"],
        ["ran"],
        ["n1"],
    )
    assert step.run("true", preflight=BAD_N1).verdicts == ["success"]
    assert step.lines("visited").count("n1") == 1
    until(lambda: not step.quarantined())
    assert step.run("true").outputs["nodes"] == "n1"


@pytest.mark.parametrize(
    "how",
    [
        {"preflight": '[ "$SLURMD_NODENAME" != n2 ]'},
        {"preflight": '[ "$SLURMD_NODENAME" != n2 ] || sleep 300', "preflight_timeout": "3s"},
        {
            "setup": '[[ $SLURM_JOB_NODELIST != "n[1-2]" ]] || { echo "1: FAULT_NODE=n2 FAULT_NODE=n4"; exit 77; }'
        },
    ],
    ids=["fails", "hangs", "named"],
)
def test_of_two_nodes_only_the_guilty_one_is_excluded(step, how):
    call = step.run("true", nodes=2, ntasks_per_node=3, exclude="n4", **how)
    assert [attempt["nodes"] for attempt in call.attempts] == [["n1", "n2"], ["n1", "n3"]]
    assert step.quarantined() == ["n2"]


def test_if_none_is_singled_out_all_are_avoided_and_none_is_quarantined(step):
    call = step.run("[ $SLURM_ACTION_ATTEMPT = 2 ] || exit 77", nodes=2)
    assert [attempt["nodes"] for attempt in call.attempts] == [["n1", "n2"], ["n3", "n4"]]
    assert step.quarantined() == []


def test_a_probe_that_fails_everywhere_condemns_nobody(step):
    call = step.run("touch ran", preflight="false")
    assert call.verdict == ("node-fault", 77)
    assert "on n1, n2 too, so suspect the job or its check" in call.reason
    assert len({attempt["nodes"][0] for attempt in call.attempts}) == 3
    assert (step.quarantined(), (step.workspace / "ran").exists()) == ([], False)


@pytest.mark.parametrize("nodes, attempts", [(1, 2), (2, 1)])
def test_a_missing_probe_is_rejected_by_name(step, nodes, attempts):
    call = step.run("true", preflight="no-such-probe --fast", nodes=nodes)
    assert (call.verdict, len(call.attempts)) == (("rejected", 64), attempts)
    assert "no-such-probe" in call.reason
    assert step.quarantined() == []


def test_a_probe_with_no_plain_name_is_not_quoted(step):
    call = step.run("true", preflight='"$HOME/no-such-probe" --password hunter2', retries=0)
    assert call.verdict == ("rejected", 64)
    assert call.reason.endswith("The log says why it could not; correct preflight, or provide it in setup.")


def test_only_a_job_of_several_nodes_needs_srun(step):
    step.shim("srun", "exit 127")
    assert step.run("true", preflight="true").code == 0
    call = step.run("true", preflight="true", nodes=2)
    assert (call.verdict, "srun exited with code 127" in call.reason) == (("rejected", 64), True)


def test_the_gpu_probe_blames_no_node_in_a_job_with_no_gpu(step):
    call = step.run("true", preflight="builtin:gpu")
    assert (call.verdict, "the job was given no GPU here" in call.out) == (("rejected", 64), True)
    assert step.quarantined() == []


def test_the_gpu_probe_finds_the_node_with_a_dead_gpu(step, gpu_libraries):
    step.write("fault-n2", "ecc")
    env = {"LD_LIBRARY_PATH": gpu_libraries["cuda"], "STAND_IN_DEVICES": "2"}
    call = step.run(
        "true",
        preflight="builtin:gpu",
        nodes=2,
        ntasks=4,
        sbatch_args="--gpus-per-task=1 --ntasks-per-node=2",
        env=env,
    )
    assert "on n2: GPU 1: cuCtxSynchronize failed with CUDA_ERROR_ECC_UNCORRECTABLE" in call.out
    assert "on n1: 2 GPU(s) passed" in call.out
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], ["n2"])


@pytest.mark.parametrize(
    "layout",
    [
        "--gpus=4",
        "--gpus-per-task=1 --ntasks=4",
        long_case("--gpus-per-node=2"),
        long_case("--gres=gpu:2"),
        "--gpus=3",
    ],
)
def test_the_preflight_meets_every_granted_gpu(step, layout):
    step.run("true", nodes=2, sbatch_args=layout, preflight='echo "$CUDA_VISIBLE_DEVICES" | tr , "\\n" >>met')
    assert len(step.lines("met")) == (3 if layout == "--gpus=3" else 4)


@pytest.mark.parametrize("nodes", [1, long_case(2)])
def test_a_gpu_that_dies_during_the_job_is_found_whatever_the_log_says(step, gpu_libraries, nodes):
    dies = "[ $SLURM_ACTION_ATTEMPT = 2 ] || { echo ecc >fault-n1; echo 'wrong result'; exit 3; }"
    env = {"LD_LIBRARY_PATH": gpu_libraries["cuda"]}
    call = step.run(dies, preflight="builtin:gpu", nodes=nodes, gpus=nodes, env=env)
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], ["n1"])


def test_a_failure_on_healthy_gpus_keeps_its_exit_code(step, gpu_libraries):
    call = step.run("exit 3", preflight="builtin:gpu", gpus=1, env={"LD_LIBRARY_PATH": gpu_libraries["cuda"]})
    assert (call.verdict, call.verdicts) == (("failure", 3), ["failure"])


NO_DRIVER = 'echo "NVIDIA-SMI has failed because it couldn\'t communicate with the NVIDIA driver."'
FAILS_ONCE = "[ $SLURM_ACTION_ATTEMPT = 2 ]"


def test_a_missing_driver_counts_only_in_a_job_with_a_gpu(step):
    assert step.run(f"{NO_DRIVER}; {FAILS_ONCE}").verdicts == ["failure"]
    call = step.run(f"{FAILS_ONCE} || {{ {NO_DRIVER}; exit 1; }}", gpus=1)
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], ["n1"])


def test_no_node_is_quarantined_over_a_line_that_the_passing_attempt_printed_too(step):
    call = step.run(f"{NO_DRIVER}; {FAILS_ONCE}", gpus=1)
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], [])


def test_a_name_that_slurm_does_not_know_stops_no_job_and_frees_no_other(step):
    for node in ("retired7", "n1"):
        step.cli("nodes", "add", node, reason="test")
    assert step.run("true", exclude="n[2-3]").outputs["nodes"] == "n4"


def test_a_quarantine_of_every_node_stops_no_job(step):
    step.cli("nodes", "add", "n[1-4]", reason="test")
    assert step.run("true", exclude="n[1-3]").verdicts == ["success"]


def test_a_quarantine_of_every_usable_node_stops_no_job(step, cluster):
    step.cli("nodes", "add", "n[1-2]", reason="test")
    cluster.set_node("n[3-4]", "drain")
    call = step.run("true", exclude="n1")
    assert (call.verdicts, call.outputs["nodes"]) == (["success"], "n2")


def test_nodes_that_are_merely_busy_do_not_lift_the_quarantine(step, cluster):
    step.cli("nodes", "add", "n1", reason="test")
    cluster.set_node("n[3-4]", "drain")
    cluster.occupy("n2", seconds=10)
    assert step.run("true").outputs["nodes"] == "n2"


def test_a_hardware_rule_is_retried_elsewhere(step):
    call = step.run(
        '[ $SLURMD_NODENAME != n1 ] || { echo "CUDA error: uncorrectable ECC error encountered"; exit 1; }'
    )
    assert (call.verdicts, call.attempts[0]["exit_code"]) == (["node-fault", "success"], 1)
    assert "Rule gpu-ecc matched line 1" in call.attempts[0]["reason"]
    assert "gpu-ecc" in step.cli("report").out


def test_look_alikes_cause_no_retry_and_a_passing_job_stays_green(step):
    alike = "an illegal memory access; unspecified launch failure; CUDA out of memory; Segmentation fault; PMIX_ERR_NO_PERMISSIONS"
    assert step.run(f"echo 'CUDA error: {alike}'; exit 1").verdicts == ["failure"]
    assert step.run("echo 'uncorrectable ECC error; CondaHTTPError: HTTP 000'").verdicts == ["success"]
