"""Built-in rules about the cluster's machines: GPUs, the interconnect and filesystems.

An illegal memory access, a launch failure, GPU out of memory and PMIX_ERR_NO_PERMISSIONS look like
hardware and are not, so no rule matches them.
"""

from __future__ import annotations

from .guards import RETRY, WARNING
from .rule import Rule, any_of, says

# Linux also says "No space left on device" when a job uses up shared memory, semaphores or file watches.
NOT_A_DISK = r"/dev/(?:full|shm)|inotify|(?i:watch|shared memory|semget|shmget)|</torch_"
NOT_A_FILE = r"/dev/(?!shm)|/proc/|/sys/"
# The interconnect's libraries use the same error numbers as files, also for probes that are meant to fail.
VERBS = r"\bUCX +[A-Z]{4}|mlx5dv_|\bibv_"

NODE_FAULTS = (
    Rule(
        "gpu-ecc",
        "node-fault",
        ("uncorrectable ECC error",),
        wordings=any_of("ECC error", "ECC Error", beside=r"(?i:uncorrectable|double.bit) ECC"),
        unless=r"(?i:\b(?:no|0|zero) (?:uncorrectable|double)|ECC errors?(?: count)?\s*[:=]\s*(?:0\b|N/A))",
    ),
    Rule(
        "gpu-ecc-code",
        "node-fault",
        ("CUDA_ERROR_ECC_UNCORRECTABLE",),
        wordings=any_of("ERROR_ECC_UNCORRECTABLE", "ErrorECCUncorrectable", "ErrorECCNotCorrectable"),
    ),
    Rule(
        "gpu-lost",
        "node-fault",
        ("GPU is lost",),
        wordings=(
            *any_of("GPU is lost", "_GPU_IS_LOST", "NVMLError_GpuIsLost", "GPU requires reset"),
            *any_of("Unable to determine the device handle for", "NVMLError_ResetRequired"),
            *any_of("NVML_ERROR_RESET_REQUIRED", "NV_ERR_RESET_REQUIRED", "GPU marked for reset"),
            says("GPU Reset Required", r"Xid .{0,200} to 0x"),
        ),
    ),
    Rule("gpu-off-the-bus", "node-fault", ("fallen off the bus",), wordings=any_of("fallen off the bus")),
    Rule(
        "gpu-nvlink",
        "node-fault",
        ("uncorrectable NVLink error",),
        wordings=any_of("uncorrectable NVLink error", "NVLINK_UNCORRECTABLE", "ErrorNvlinkUncorrectable"),
    ),
    Rule(
        "gpu-fabric",
        "node-fault",
        ("CUDA", ": system not yet initialized"),
        wordings=(
            says("system not yet initialized", r"(?i:cuda|\b802\b)", r"\bsystem not yet"),
            *any_of("ERROR_SYSTEM_NOT_READY", "ErrorSystemNotReady"),
        ),
    ),
    # Other Xid numbers, such as 13, 31 and 43, are an application's faults.
    Rule(
        "gpu-xid",
        "node-fault",
        wordings=(
            says("NVRM: Xid", r"\): (?:48|62|64|74|79|94|95|119|120|140),|\): 1[45]\d, .{0,80} Fatal "),
        ),
    ),
    Rule(
        "gpu-driver-mismatch",
        "node-fault",
        needs_gpu=True,
        wordings=(
            says("library version mismatch", r"[Dd]river/library"),
            *any_of("NVML_ERROR_LIB_RM_VERSION_MISMATCH", "NVMLError_LibRmVersionMismatch"),
            *any_of("NVRM: API mismatch", "cannot find working devices in this configuration"),
        ),
    ),
    Rule(
        "gpu-driver",
        "node-fault",
        ("couldn't communicate with the NVIDIA driver",),
        needs_gpu=True,
        wordings=(
            says(" the NVIDIA driver", r"couldn.t communicate with"),
            says("Failed to initialize NVML", r"Unknown Error|Driver Not Loaded"),
            says("nvidia-container-cli", r"(?:nvml|cuda|driver) (?:rpc )?error"),
            says("ERROR_UNKNOWN", r"cuInit"),
            says("Unknown Error", r"\bnvml(?:Init|DeviceGetHandle)"),
            *any_of("NVMLError_DriverNotLoaded", "RmInitAdapter failed"),
            *any_of("ROCk module is NOT loaded", "ROCk module is NOT live", "Unable to open /dev/kfd"),
        ),
        unless=r"(?i:permission denied|insufficient permissions)",
    ),
)

TRANSIENT = (
    # Often the job's own processes share a GPU that is in exclusive mode.
    Rule(
        "gpu-busy",
        "transient",
        ("CUDA-capable device", "busy or unavailable"),
        wordings=(
            says("busy or unavailable", r"capable device"),
            *any_of("ErrorDevicesUnavailable", "CUDA_ERROR_DEVICE_UNAVAILABLE"),
        ),
    ),
    # A healthy node prints these if the job hides its GPUs, or starts a container without them.
    Rule(
        "gpu-missing",
        "transient",
        needs_gpu=True,
        wordings=(
            *any_of("-capable device is detected", "CUDA_ERROR_NO_DEVICE", "ErrorNoDevice"),
            says("GPUs are available", r"No (?:CUDA|HIP) GPUs"),
            says("No devices were found", r"found\s*$"),
            says("Found no NVIDIA driver"),
            says("Failed to initialize NVML", "GPU access blocked"),
        ),
    ),
    # A broken GPU prints these. So does a kernel that never ends, a process that forks, or a container
    # that brings its own driver library.
    Rule(
        "gpu-unknown",
        "transient",
        needs_gpu=True,
        wordings=(
            # A library that is linked wrongly prints the same words, without the driver's number for them.
            says(
                "unknown error", r"(?i:cuda)", r"\b(?:30|999)\b\W{1,6}unknown error|unknown error\W{1,6}999"
            ),
            says("unknown error", r"(?:^|: +)(?:CUDA|HIP) error: unknown error|initialize CUDA: unknown"),
            says("Cuda failure", r"nvls\.cc:\d+ NCCL WARN Cuda failure (?:1 |401 |'invalid arg|'unknown)"),
            says("NCCL WARN nvml", r"failed: Unknown Error"),
            says("Failed to bind NVLink SHARP", r"CUDA error (?!2 )"),
            *any_of("NVML_ERROR_UNKNOWN", "NVML_ERROR_IRQ_ISSUE", "NVMLError_IrqIssue"),
            *any_of("CUDA_ERROR_UNKNOWN", "cudaErrorUnknown", "NVMLError_Unknown", "HW Exception by GPU"),
            *any_of("CUDA driver initialization failed", "over nvlink or a hardware error"),
            *any_of("ERROR_SYSTEM_DRIVER_MISMATCH", "ErrorSystemDriverMismatch"),
            *any_of("unsupported display driver / cuda driver", "GPU reset begin"),
            *any_of("CUDA unknown error", "hsa api call failure"),
        ),
        unless=r"cuInit: CUDA_ERROR_UNKNOWN",
    ),
    # The fault may lie with a switch, with the node at the other end, or with a rank that crashed there.
    Rule(
        "infiniband",
        "transient",
        wordings=(
            says("async ", r"NET/IB", r"Got async .{0,40}catastrophic|async fatal event"),
            says("vendor err", r"Got (?:completion|CQE) ", r"error 12\b|status=12\b|RETRY_EXC_ERR"),
            says("ibv_modify_qp failed", r"Connection timed out|Network is unreachable"),
            *any_of("retry count exceeded", "retry counter exceeded", beside=r"(?i:transport retry)"),
            *any_of("RETRY EXCEEDED ERROR", "InfiniBand retry count between", "IBV_EVENT_DEVICE_FATAL"),
            says("Endpoint timeout", r"UCX +ERROR|Fatal: "),
            says("UD endpoint", r"unhandled timeout error"),
        ),
        unless=r"RNR[_ ]RETRY|access violation|invalid request",
    ),
    Rule(
        "infiniband-port",
        "transient",
        wordings=(says("port error", r"(?i:async (?:\w+ )?event)"), says("IBV_EVENT_PORT_ERR")),
        recovery=r"(?i:port.active)",
    ),
    # A job gets a stale handle too when it deletes a file that another of its ranks has open.
    Rule(
        "filesystem",
        "transient",
        wordings=(
            *any_of("Stale file handle", "tale NFS file handle", "stale file handle"),
            *any_of("after transport endpoint shutdown", "Remote I/O error"),
            *any_of("StaleNetworkFileHandle", "Communication error on send"),
            says(
                "ransport endpoint is not connected", r"connected(?:: |, \w+ )['\"]|/\S{1,200}: [Tt]ransport"
            ),
            says("nput/output error", r"output error: ['\"]|/\S{1,200}: [Ii]nput/output"),
            says(
                "nput/output error", r"(?:cannot|failed to|error) \w+ (?:\w+ )?['‘].{1,300}['’]: Input/output"
            ),
        ),
        unless=f"{WARNING}|{RETRY}|{NOT_A_FILE}|{VERBS}",
    ),
    # The kernel's log, which scripts print when they fail. A mount that came back has only made the job wait.
    Rule(
        "file-server",
        "transient",
        wordings=(
            says("Lustre", r"was lost; in progress|failed due to network error|Request sent has timed out"),
            says("LustreError: ", r"rc =? ?-(?:5|107|108|110)\b"),
            says("LNet", r"Timed out (?:tx|RDMA)"),
            *any_of(
                "This client was evicted by", "Buffer I/O error on dev", "Remounting filesystem read-only"
            ),
            says("nfs: server ", r"not responding"),
            says("I/O error, dev ", r"dev (?:sd|nvme|vd|dm-)"),
        ),
        recovery=r"Connection restored to|nfs: server \S{1,200} OK",
    ),
    Rule(
        "disk-full",
        "transient",
        wordings=any_of(
            *("No space left on device", "no space left on device", "Disk quota exceeded"),
            *("You are running out of disk space", "You don't have enough free space in"),
        ),
        unless=f"{WARNING}|{RETRY}|{NOT_A_DISK}",
    ),
)
