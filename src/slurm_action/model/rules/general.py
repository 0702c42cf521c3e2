"""General rules, for messages that no exact rule knows.

Each asks for words that say what went wrong, and for words that say where: in a download, a GPU, the
interconnect or a filesystem. That proves less than a known message does, so they blame nobody.
"""

from __future__ import annotations

from .downloads import ANY_RECOVERY
from .guards import CHATTER, NO_MOCK, WARNING, WENT_ON
from .machines import NOT_A_DISK, NOT_A_FILE, VERBS
from .network import BROKEN, DNS, GATEWAY, NETWORK, RATE_LIMIT, REFUSED_OR_LOOPBACK, REMOTE_URL, SERVER
from .rule import Rule, Wording, combines

_FAILURE = r"(?i:err|fail|fatal|exception|abort|refused|unable|cannot|could ?n.?t)"

_NO_ANSWER = (
    r"(?i:\b(?:connect(?:ion)?|read|operation|request|socket|network|i/o)(?: has"
    r"| was)? time(?:d ?|-)?out\b(?![=_])"
    r"|timeout was reached|network is (?:unreachable|down)|no route to host|connection failed"
    r"|(?:failed|unable|could not|couldn't|cannot)(?: to)? (?:connect|initiate the connection) to)"
    r"|E(?:SOCKET)?TIMEDOUT|ERR_SOCKET_TIME|E(?:NET|HOST)UNREACH|(?:Read|Connect|Socket)Timeout"
    r"|Client\.Timeout exceeded|error sending request|[Mm]ax retries exceeded|Failed to establish a new conn"
)
_CLEAR_FAULT = f"{DNS}|{GATEWAY}|{BROKEN}|{_NO_ANSWER}|{RATE_LIMIT}"
_CLIENT = (
    r"(?i:\b(?:curl|wget|aria2c?|pip3?|uv|poetry|pixi|\w{0,5}(?:conda"
    r"|mamba)\w{0,12}|spack|conan|vcpkg|apt(?:-get)?"
    r"|dnf|yum|apk|zypper|git|lfs|yarn|rustup|maven|gradle|bazel|podman|buildah|skopeo|singularity"
    r"|apptainer|enroot|pyxis|hugging ?face\w{0,4}|hf_\w{1,20}|registry"
    r"|mirror(?:s|list)?|repodata)\b(?![/\\.-]))"
    r"|\bnpm (?:ERR!|error)|\bgo: |\bErr:\d|\[IP: |\bremote: |RPC failed|response from daemon|docker://"
    r"|requested URL returned|net/http: |Caused by: .{0,80}reqwest|\bDownloading |All fetchers failed"
    r"|awaiting response\.\.\.|failed to (?:solve|register layer)|\bdocker: "
    r"|dial tcp: lookup |status_string: "
)
_FAILED_TRANSFER = (
    r"(?i:\b(?:fail(?:ed|ure)|unable|could ?n.?t|cannot|errors?|problem)(?: to| while| when| during| in)?:? "
    r"(?:download|clon(?:e|ing)|(?:fetch|pull|push|transfer|retriev|get"
    r"|access).{0,200}(?:://|image|artifact|package))"
    r"|\b(?:download|pull|clone)(?:ing)?(?: of \S{1,200})? ?(?:error|fail|exception)|while downloading)"
)
_REMOTE_FILE = (
    r"(?:https?|ftp)://[a-z][\w-]{0,62}\.\S{1,400}?(?:\.(?:gz|tgz|xz|bz2|zst"
    r"|zip|whl|conda|deb|rpm|jar|pom|git"
    r"|safetensors|pth?|bin|h5|nc|sh)\b|/(?:simple|resolve|blobs|manifests|releases"
    r"|archive|download|packages|dists)/"
    r"|/v2/(?!\w)|/v2/\w{1,99}/|/api/(?:models|datasets))"
)
# Many errors end with a link to their documentation, so a URL counts only as the object of a request.
_REQUESTED_URL = (
    rf"(?i:\b(?:ur[li]|get|head|from|to|for|fetch\w{{0,3}}|access\w{{0,3}}))\W{{1,4}}(?:{REMOTE_URL})"
)
_REMOTE_HOST = r"[a-z]\.[a-z]{2,20}(?::| port |', port=)(?:443|80)\b"
_A_DOWNLOAD = f"{_CLIENT}|{_FAILED_TRANSFER}|{_REMOTE_FILE}"
_A_SETTING = r"[-.]timeout\b[ =]\d|(?:^|[;&] )\s*timeout [-\d]"
_NO_DOWNLOAD = (
    r"git://|fatal: unable to connect to|\.sock\b|unix://|://[\w-]{1,63}[:/]"
    r"|sudo: unable|libmamba Unable to read"
    r"|(?i:permission denied|authentication (?:failed|required)"
    r"|unexpected EOF (?:while (?:looking|parsing)|in archive))"
    r"|outgoing traffic has been disabled|OfflineModeIsEnabled|BrokenPipeError|write error: Broken pipe"
)

_GPU = (
    r"(?i:(?<![a-z])(?:gpus?|cuda|(?:py)?nvml|nvrm|nvidia|nvlink|nvswitch|hip|rocm|hsa|amdgpu|kfd)(?![a-z]))"
    r"|\b(?:cuda|nvml|hip)[A-Z]|\bcu(?:Init|Device)|\bZE_RESULT_"
)
_SICK_DEVICE = (
    r"(?i:(?:gpu|device)[ _](?:is |was |has been )?(?:lost|hang|hung|unhealthy"
    r"|inaccessible|removed|in a bad state)\b"
    r"|f[ae]ll(?:en)? off|(?:not|stopped) respond|failed to respond|unrecoverable state|uncorrect(?:able|ed)"
    r"|(?:requires?|needs?) (?:a |to be )?(?:gpu )?reset"
    r"|reset (?:is )?(?:required|failed)|hardware (?:error|fail)"
    r"|(?:driver|kernel module)[ _](?:is )?not[ _](?:loaded|running|working"
    r"|initiali[sz]ed \(amdgpu)|row remap\w{0,4} fail"
    r"|(?:failed|unable|could ?n.?t|can.?t"
    r"|cannot)(?: to)? (?:initiali[sz]e nvml|communicate with|attach gpu))"
    r"|Critical Xid|Module nvidia\w{0,9} not found|(?i:(?:unable|failed) to load the .{0,30}kernel module)"
)
_ABSENT_DEVICE = (
    r"(?i:\bno (?:[\w-]{1,20} ){0,2}(?:gpus?"
    r"|devices?)(?:\(s\))? (?:\w{2,4} )?(?:found|detected|available|visible)"
    r"|could not select device driver|(?:open|stat|device) \W?/dev/(?:nvidia"
    r"|kfd)\S{0,20}: (?:no such|input/output))"
    r"|nvidia-container-cli: (?:initialization|detection|mount) error"
)
_SICK_DRIVER = (
    r"(?:NVRM: |amdgpu).{0,200}(?:(?:init|adapter|resume|test) failed|timedout"
    r"|ring \S{1,30} timeout,|GSP Timeout"
    r"|waiting for RPC|SMU: I'm not done|Fatal error during|probe .{0,40}failed with error)"
    r"|NVRM: Xid .{0,40}\): (?:32|38|61|63|92|109|143),"
    r"|cp queue preemption time out|qcm fence wait loop timeout"
)

_FABRIC = (
    r"(?i:(?<![a-z])(?:infiniband|ibv|verbs|rdma|openib|mlx[45]?(?:dv)?|ucx|ofi"
    r"|libfabric|psm[23]?|hfi1?|efa|cxi)(?![a-z]))"
    r"|NET/IB|NCCL WARN|btl_tcp_"
)
_SICK_LINK = (
    r"(?i:retry[ _](?:count(?:er)? )?exc|connection timed out|no route to host"
    r"|network is (?:down|unreachable)"
    r"|undeliverable|unre(?:sponsive|achable) (?:receiver|remote)|(?:link"
    r"|port) (?:is |went )?down|catastrophic"
    r"|health compromised|(?:fatal|internal) error (?:\d )?detected|timeout\. will|units are active"
    r"|(?:completion|cqe) .{0,80}(?:error|status)[ =:]{1,2}12\b|(?:ibv"
    r"|mlx5dv)_\w{1,40}.{0,80}no such device\b)"
)
_NO_CRASH = r"\A(?![\s\S]*(?:oom.kill|CANCELLED|Killed|Segmentation fault))"

# A terminal that was closed gives the same error as a file that cannot be read.
_NO_TERMINAL = r"\A(?![\s\S]*(?:\b[pt]ty|pexpect|termios|serial\b|ioctl|os\.read\(|/dev/(?!shm|null)))"
_FILE_ACCESS = (
    r"(?i:errno[ =]{1,3}5\b|os error 5\b|IOException|EIO\b|read|writ|clos|open|sync|stat\b|access|copy)"
)
_SICK_FILESYSTEM = (
    r"(?i:stale (?:nfs )?(?:file ?)?handle|structure needs cleaning|(?:disk|storage) quota (?:is )?exceeded"
    r"|(?:not enough|insufficient|out of) (?:free )?disk space|disk is full|no space left on)"
    r"|\b(?:ESTALE|ENOSPC|EDQUOT)\b|Unknown (?:system )?error -?116"
)


def _rule(
    name: str,
    *wordings: Wording,
    unless: str,
    unless_nearby: str = "",
    recovery: str = WENT_ON,
    needs_gpu: bool = False,
) -> Rule:
    return Rule(
        name,
        "transient",
        needs_gpu=needs_gpu,
        wordings=tuple(each._replace(context=NO_MOCK + each.context) for each in wordings),
        unless=f"{unless}|{CHATTER}",
        recovery=recovery,
        general=True,
        unless_nearby=unless_nearby,
    )


TRANSIENT = (
    # The kernel's lines may be about another job's GPU.
    _rule("gpu-hang", combines(_SICK_DRIVER), unless=WARNING, needs_gpu=True),
    _rule(
        "gpu-error",
        combines(_GPU, _SICK_DEVICE),
        combines(_GPU, _ABSENT_DEVICE, nearby=_FAILURE),
        unless=(
            rf"{WARNING}|(?i:\bskip|\bcpu\b|permission|(?:\bno|\b0) (?:new )?uncorr"
            rf"|uncorr.{{0,40}}[:=] *(?:0|N/A))"
        ),
        needs_gpu=True,
    ),
    _rule(
        "interconnect",
        combines(_FABRIC, _SICK_LINK),
        combines(r"ORTE has lost communication with|DAT_DTO_ERR_TRANSPORT", context=_NO_CRASH),
        unless=r"RNR[_ ]RETRY|(?i:rnr retry)|Warning: |UCX +(?:WARN|DIAG)",
    ),
    _rule(
        "io-error",
        combines(r"(?i:input/output error|\bEIO: )", _FILE_ACCESS, context=_NO_TERMINAL),
        combines(r"\[Errno 107\] Transport", context=r"\A(?![\s\S]*(?i:sock|getpeername|shutdown))"),
        combines(_SICK_FILESYSTEM, _FAILURE),
        unless=f"{WARNING}|{NOT_A_FILE}|{NOT_A_DISK}|{VERBS}|OFI|ofi_|ucx",
    ),
    # The vaguer the words for the fault, the closer and clearer the download must be.
    _rule(
        "download",
        combines(_CLEAR_FAULT, nearby=f"{_A_DOWNLOAD}|{_REQUESTED_URL}|{_REMOTE_HOST}"),
        combines(SERVER, nearby=_A_DOWNLOAD),
        combines(
            _FAILURE,
            NETWORK,
            rf"{_FAILED_TRANSFER}|{_REMOTE_FILE}|net/http: |\bnpm (?:ERR!|error)|dial tcp \S{{1,99}}:443",
        ),
        unless=rf"{WARNING}|{_A_SETTING}|Retry\(|\bW: |thrown while requesting|Error while downloading from",
        unless_nearby=f"{REFUSED_OR_LOOPBACK}|{_NO_DOWNLOAD}",
        recovery=f"{WENT_ON}|{ANY_RECOVERY}",
    ),
)
