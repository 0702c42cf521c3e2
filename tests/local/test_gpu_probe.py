"""builtin:gpu, against compiled stand-ins for the makers' libraries."""

import subprocess

import pytest

from slurm_action.node import gpu_probe
from tests.support.step import tool


def probe(libraries, **env):
    env = {"LD_LIBRARY_PATH": str(libraries), "STAND_IN_DEVICES": "2", "SLURM_GPUS_ON_NODE": "2", **env}
    done = subprocess.run(
        [tool("python3.6"), "-I", gpu_probe.__file__], env=env, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("maker", ["cuda", "hip"])
@pytest.mark.parametrize(
    "env, code, said",
    [
        ({}, 0, "2 GPU(s) passed"),
        ({"STAND_IN_FAULT": "ecc"}, 1, "ECC"),
        ({"STAND_IN_FAULT": "wrong"}, 1, "GPU 1: 1 of 262144 values came back wrong"),
        ({"STAND_IN_FAULT": "idle"}, 1, "values came back wrong"),
        ({"STAND_IN_FAULT": "init"}, 1, "(999)"),
        ({"STAND_IN_DEVICES": "1"}, 1, "Slurm granted 2 GPUs"),
        ({"SLURM_GPUS_ON_NODE": "", "SLURM_JOB_GPUS": "0,1,3"}, 1, "Slurm granted 3 GPUs"),
        ({"SLURM_GPUS_ON_NODE": ""}, 127, "given no GPU"),
    ],
)
def test_each_fault_under_python_3_6(gpu_libraries, maker, env, code, said):
    found, output = probe(gpu_libraries[maker], **env)
    assert (found, said in output) == (code, True), output


def test_a_stub_library_is_no_fault_of_the_node(gpu_libraries):
    assert probe(gpu_libraries["cuda"], STAND_IN_FAULT="stub")[0] == 127


def test_each_mig_slice_gets_a_process(gpu_libraries):
    code, output = probe(gpu_libraries["cuda"], STAND_IN_DEVICES="1", CUDA_VISIBLE_DEVICES="MIG-a,MIG-b")
    assert (code, output.count("1 GPU(s) passed")) == (0, 2)


def test_a_hang_is_a_fault(local, gpu_libraries):
    env = {"LD_LIBRARY_PATH": gpu_libraries["cuda"], "STAND_IN_FAULT": "hang"}
    call = local.run("true", preflight="builtin:gpu", preflight_timeout="3s", retries=0, env=env)
    assert (call.verdict, "hung past preflight-timeout" in call.reason) == (("node-fault", 77), True)


def test_a_local_run_with_no_gpu_passes_it_over(local, gpu_libraries):
    env = {"LD_LIBRARY_PATH": gpu_libraries["cuda"], "STAND_IN_DEVICES": "0"}
    call = local.run("true", preflight="builtin:gpu", env=env)
    assert (call.code, "notice: passed over" in call.out) == (0, True)


@pytest.mark.parametrize("chip", ["sm_50", "sm_70", "sm_90"])
def test_the_ptx_assembles(tmp_path, chip):
    (tmp_path / "mix.ptx").write_bytes(gpu_probe.PTX)
    subprocess.run(
        [tool("ptxas"), "-Werror", "-arch", chip, "mix.ptx", "-o", "mix.cubin"], cwd=tmp_path, check=True
    )
    assert b"mix" in (tmp_path / "mix.cubin").read_bytes()
