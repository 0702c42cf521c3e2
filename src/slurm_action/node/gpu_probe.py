"""builtin:gpu. Has every GPU of the job compute something, and checks the values.

This one file runs on the node, under Python 3.6 or newer, with no compiler and no packages.
It exits 0 if all is well, 1 for a fault, and 127 if it cannot start, which blames no node.
"""

import array
import ctypes
import os
import subprocess
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any, List, Mapping, Sequence

WORDS = 1 << 18
BLOCK = 256
FACTOR = 2654435761
AFTER_FAILURE = "--after-failure" in sys.argv

# The driver compiles this for whatever device it has: data[i] = data[i] * factor + i.
PTX = b"""
.version 3.2
.target sm_30
.address_size 64
.visible .entry mix(.param .u64 data, .param .u32 factor)
{
    .reg .u32 %block, %width, %thread, %index, %factor, %value;
    .reg .u64 %base, %offset, %place;
    ld.param.u64 %base, [data];
    ld.param.u32 %factor, [factor];
    cvta.to.global.u64 %base, %base;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %index, %block, %width, %thread;
    mul.wide.u32 %offset, %index, 4;
    add.u64 %place, %base, %offset;
    ld.global.u32 %value, [%place];
    mad.lo.u32 %value, %value, %factor, %index;
    st.global.u32 [%place], %value;
    ret;
}
"""


class Fault(Exception):
    pass


class CannotStart(Exception):
    pass


class Backend:
    title = ""
    files: Sequence[str] = ()
    not_the_devices_fault: Sequence[int] = ()
    in_use: Sequence[int] = ()
    """After a failed command, these errors may come from processes that it left behind."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library

    def call(self, function: str, *arguments: Any) -> None:
        if not hasattr(self.library, function):
            raise CannotStart(f"the {self.title} library has no {function}")
        code = getattr(self.library, function)(*arguments)
        if code:
            is_excused = code in self.not_the_devices_fault or (AFTER_FAILURE and code in self.in_use)
            kind = CannotStart if is_excused else Fault
            raise kind(f"{function} failed with {self.error_name(code)} ({code})")

    def error_name(self, code: int) -> str:
        raise NotImplementedError

    def count(self) -> int:
        raise NotImplementedError

    def exercise(self, index: int) -> None:
        raise NotImplementedError


class Cuda(Backend):
    title = "CUDA"
    files = ("libcuda.so.1",)
    not_the_devices_fault = (34, 221, 222, 223)  # a stub library, or no compiler for PTX
    in_use = (2, 46)  # out of memory, busy

    def error_name(self, code: int) -> str:
        name = c_char_p()
        self.library.cuGetErrorName(code, byref(name))
        return (name.value or b"an unknown error").decode()

    def count(self) -> int:
        found = c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGetCount", byref(found))
        return found.value

    def exercise(self, index: int) -> None:
        device, context, module, kernel, memory = c_int(), c_void_p(), c_void_p(), c_void_p(), c_void_p()
        data = array.array("I", os.urandom(4 * WORDS))
        expected = array.array("I", ((value * FACTOR + i) & 0xFFFFFFFF for i, value in enumerate(data)))
        host, size, factor = c_void_p(data.buffer_info()[0]), c_size_t(4 * WORDS), c_uint(FACTOR)
        parameters = (c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(factor))
        self.call("cuDeviceGet", byref(device), index)
        self.call("cuCtxCreate_v2", byref(context), 0, device)
        self.call("cuMemAlloc_v2", byref(memory), size)
        self.call("cuMemcpyHtoD_v2", memory, host, size)
        self.call("cuModuleLoadData", byref(module), PTX)
        self.call("cuModuleGetFunction", byref(kernel), module, b"mix")
        self.call("cuLaunchKernel", kernel, WORDS // BLOCK, 1, 1, BLOCK, 1, 1, 0, None, parameters, None)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", host, memory, size)
        self.call("cuCtxDestroy_v2", context)
        compare(data, expected)


class Hip(Backend):
    """HIP has no portable form of a kernel, so the device fills its memory instead."""

    title = "HIP (experimental)"
    in_use = (2,)  # out of memory
    files = tuple(
        os.path.join(folder, f"libamdhip64.so{version}")
        for folder in ("", os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib"))
        for version in ("", ".7", ".6", ".5")
    )

    def error_name(self, code: int) -> str:
        self.library.hipGetErrorName.restype = c_char_p
        return (self.library.hipGetErrorName(code) or b"an unknown error").decode()

    def count(self) -> int:
        found = c_int()
        self.call("hipGetDeviceCount", byref(found))
        return found.value

    def exercise(self, index: int) -> None:
        memory, size = c_void_p(), c_size_t(4 * WORDS)
        data = array.array("I", bytes(4 * WORDS))
        self.call("hipSetDevice", index)
        self.call("hipMalloc", byref(memory), size)
        for pattern in (0x5AA5C33C, 0xA55A3CC3):  # each bit both ways
            self.call("hipMemsetD32", memory, c_uint(pattern), c_size_t(WORDS))
            self.call("hipDeviceSynchronize")
            self.call("hipMemcpyDtoH", c_void_p(data.buffer_info()[0]), memory, size)
            compare(data, array.array("I", [pattern]) * WORDS)
        self.call("hipFree", memory)


def compare(found: Sequence[int], expected: Sequence[int]) -> None:
    if found != expected:
        wrong = sum(a != b for a, b in zip(found, expected))
        raise Fault(f"{wrong} of {WORDS} values came back wrong")


def granted(env: Mapping[str, str]) -> int:
    """Before 21.08, Slurm gives only the list of ids."""
    if env.get("SLURM_GPUS_ON_NODE", "").isdigit():
        return int(env["SLURM_GPUS_ON_NODE"])
    ids = env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS")
    return len(ids.split(",")) if ids else int("SLURM_SHARDS_ON_NODE" in env)


def find_backend() -> Backend:
    """The first with a device, since an image may hold both makers' libraries."""
    problems: List[Exception] = []
    for kind in (Cuda, Hip):
        for file in kind.files:
            try:
                backend = kind(ctypes.CDLL(file))
            except OSError:
                continue
            try:
                if backend.count():
                    return backend
                problems.append(Fault(f"{kind.title} sees no device"))
            except (Fault, CannotStart) as problem:
                problems.append(problem)
            break
    raise (problems or [CannotStart("found neither libcuda.so.1 nor libamdhip64.so; load one in setup")])[0]


def probe(optional: bool) -> str:
    wanted = granted(os.environ)
    if not wanted and not optional:
        raise CannotStart("the job was given no GPU here; set gpus or gres, or remove the preflight")
    try:
        backend = find_backend()
    except (Fault, CannotStart) as problem:
        if optional:
            return f"notice: passed over, since this machine has no usable GPU ({problem})"
        raise
    count = backend.count()
    if count < wanted:
        raise Fault(f"Slurm granted {wanted} GPUs, but {backend.title} sees {count}")
    for index in range(count):
        try:
            backend.exercise(index)
        except Fault as fault:
            raise Fault(f"GPU {index}: {fault}") from None
    return f"{count} GPU(s) passed, through {backend.title}"


def main() -> int:
    slices = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    if len(slices) > 1 and all(name.startswith("MIG-") for name in slices):  # a process sees only one
        envs = [dict(os.environ, CUDA_VISIBLE_DEVICES=name, SLURM_GPUS_ON_NODE="1") for name in slices]
        codes = (subprocess.call([sys.executable, "-I", *sys.argv], env=env) for env in envs)
        return next((code for code in codes if code), 0)
    try:
        said, code = probe("--optional" in sys.argv), 0
    except Fault as fault:
        said, code = str(fault), 1
    except CannotStart as problem:
        said, code = f"cannot start: {problem}", 127
    node = os.environ.get("SLURMD_NODENAME") or os.uname()[1]
    print(f"builtin:gpu on {node}{', after the command failed' * AFTER_FAILURE}: {said}.")
    return code


if __name__ == "__main__":
    sys.exit(main())
