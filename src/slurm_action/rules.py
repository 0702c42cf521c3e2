"""Rules, which give a failed job another verdict by a line of its log. job/scanner.py applies them.

Patterns are kept as strings and compiled on first use, since every command imports this module.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

KINDS = ("node-fault", "outage", "transient")


class Wording(NamedTuple):
    """One way in which a program reports a fault."""

    text: str
    """Plain text that the line holds."""
    pattern: str = ""
    """A pattern that the same line must match."""
    context: str = ""
    """A pattern that any line must match, such as the error that shows a warning to have been fatal."""


class Rule(NamedTuple):
    """A rule of the config file has the first three fields only."""

    name: str
    kind: str
    contains: tuple[str, ...]
    """Texts that must share a line. In a built-in rule they only identify it in a stored plan."""
    needs_gpu: bool = False
    """Any node without a GPU prints the line, so it counts only in a job that was granted a GPU."""
    wordings: tuple[Wording, ...] = ()
    unless: str = ""
    """A pattern for lines that have one of the wordings, but are harmless or the job's own fault."""
    recovery: str = ""
    """A pattern for a line after which all earlier matches are void, such as the client's success."""
    download: bool = False
    """The rule is about a download: it reads only the log's end, and an announced retry voids it."""

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, "contains": self.contains}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Rule:
        """A stored rule with a built-in rule's name and texts is that rule, as it is defined today."""
        stored = cls(saved["name"], saved["kind"], tuple(saved["contains"]))
        same = (rule for rule in BUILT_IN if (rule.name, rule.contains) == (stored.name, stored.contains))
        return next(same, stored)


class Match(NamedTuple):
    rule: Rule
    number: int
    line: str


QUOTATION = (
    # Source code in a traceback or in pytest's listing, and commands that `set -x` shows.
    r"^[\s>E|│❱\d]*(?:assert\w*|self\.assert\w+|raise|return|if|elif|with|except|case|print|printf)[ (]"
    r"|^[\s>]*(?:[rfb]?[\"'].*[\"'][,)\]]*\s*$|[\w.]+ \+?= |// |# |@pytest)|^\++ |^\s*\d+ \| "
    # A test's report about a message that it expected.
    r"|Error: assert |^E\s+[-+] |Regex(?: pattern|:)|Expected regex|['\"] not found in ['\"]|side_effect"
    r"|\b(?:PASSED|SKIPPED|XFAIL)\b|\.py::[\w:]+\[[^\]]* "
    # A compiler's diagnostic.
    r"|(?::\d+:\d+|\.\w+\(\d+\)): (?:fatal error|error|warning|note)\b"
)
"""Lines that quote a message and do not report it. No built-in rule matches them."""

RETRY = (
    r"(?i:\bretrying\b(?! \(Retry| with flexible| with next repodata)|\bwill retry|\bretry (?:in \d|sched)"
    r"|\btrying (?:again|to resume|(?:the )?(?:next|other|another))|\bfalling back|\battempting to resume)"
)
"""A client or a script announces another try. If that try fails too, it prints an error of its own."""

GAVE_UP = r"(?i:giving up|gave up|failed after \d+|all (?:\d+ )?(?:attempts|retries|fetchers) |second time)"
"""A retry loop may announce a try that it never makes, and then say this."""

# The words of libc, curl, Go, Rust and Python for a network that fails.
_DNS = (
    r"(?:[Cc]ould(?: not|n't)|[Uu]nable to|[Ff]ailed to) resolve|Temporary failure (?:in name res|resolving)"
    r"|Name or service not known|no such host|server misbehaving|dns error|NameResolutionError"
    r"|getaddrinfo|nodename nor servname|No address associated"
)
_CONNECTION = (
    r"(?i:timed? ?out\b(?![=_])|TimeoutError|deadline exceeded|connection (?:was )?(?:refused|reset|closed"
    r"|aborted|failed|broken)|(?:failed|unable|could not|couldn't|cannot)(?: to)? connect|failed connect"
    r"|network is unreachable|no route to host|unexpected (?:EOF|disconnect)|broken pipe|empty reply"
    r"|(?:recv|send) failure|not closed cleanly|transfer closed|stream error|non-properly terminated)"
    r"|: EOF\b|SSL_ERROR_SYSCALL|UNEXPECTED_EOF|IncompleteRead|RemoteDisconnected|NewConnectionError"
    r"|GnuTLS recv error|HTTP/?2 (?:stream|framing)|[Ee]rror reading from server"
)
_SERVER = (
    r"(?i:(?:error|status|code|HTTP|response)[ :=('\"]{1,3}5[0-3]\d\b|\b5[0-3]\d +(?:server error|internal"
    r"|bad gateway|service|gateway|backend|first byte)|too many 5\d\d|service unavailable|bad gateway)"
)
_NETWORK = f"{_DNS}|{_CONNECTION}|{_SERVER}"
_RATE_LIMIT = r"(?i:too ?many ?requests|(?:error|status|code|HTTP)[ :=('\"]{1,3}429\b)"

_CERTIFICATE = r"(?i:certificate|x509:|UnknownIssuer)"
_REFUSED = (
    r"(?i:(?:error|status|code|HTTP|failed)[ :=('\"]{1,3}40[0-7]\b|\b40[0-7] +(?:not found|forbidden"
    r"|unauthorized|bad request|client error|proxy)|unauthorized|access denied|manifest unknown)"
    f"|{_CERTIFICATE}"
)
# Port 53 is left out, since Go names the local resolver in its DNS errors.
_LOOPBACK = r"\blocalhost\b|\b127\.\d+\.\d+\.\d+\b(?!:53\b)|::1\b(?!\]:53\b)|\b0\.0\.0\.0\b"
_REFUSED_OR_LOOPBACK = f"{_REFUSED}|{_LOOPBACK}"
_WARNING = r"(?i:\bwarn(?:ing)?\b|Warning:|\bignor(?:ed|ing)\b)"


class _Client(NamedTuple):
    """What the rules about one download client share."""

    recovery: str
    unless: str = _REFUSED_OR_LOOPBACK

    def rule(self, name: str, kind: str, *wordings: Wording, contains: tuple[str, ...] = ()) -> Rule:
        return Rule(name, kind, contains, False, wordings, self.unless, self.recovery, download=True)


# A package index on a loopback address is a site's caching proxy, not a test's own server.
_PIP = _Client(r"Successfully (?:installed|downloaded)|Would install ", _REFUSED)
_PIP_FAILED = r"Could not find a version that|No matching distribution|Could not install packages"
# uv prints the cause of a failed request on later lines.
_UV = _Client(
    r"\b(?:Installed|Audited|Checked|Prepared|Resolved) \d+ packages? in |Installed Python \d"
    r"|Successfully installed|(?:Caused by:|─▶) .*" + _CERTIFICATE,
    rf"{_REFUSED}|(?:{_LOOPBACK})(?!\S*(?:/simple|\.whl|\.tar\.gz))",
)
_CONDA = _Client(
    r"Transaction (?:finished|starting)|(?:Executing|Preparing) transaction|All requested packages already"
    r"|To activate this environment|Solving environment: .*done|CERTIFICATE_VERIFY_FAILED",
    rf"{_REFUSED}|(?:warning|info|debug) +libmamba",
)
# Without a terminal, a clone that succeeds prints nothing after "Cloning into".
_GIT = _Client(
    r"Cloning into |Resolving deltas: 100%|\bFrom (?:https?://|ssh://|[\w.-]+:\w)|HEAD is now at"
    r"|Already up.to.date|Submodule path .* checked out|-> FETCH_HEAD"
)
_APT = _Client(r"\bSetting up \S+ \(|\bUnpacking \S+ \(|\b0 upgraded, 0 newly|\bComplete!", _REFUSED)
_APT_FAILED = r"E: (?:Unable to locate package|Package .* has no installation|Some index files failed)"
_REGISTRY = _Client(
    r"Status: (?:Downloaded newer|Image is up to)|Creating SIF file|Build complete:|Using cached SIF"
    r"|Writing manifest to|Creating squashfs filesystem|imported docker image|Successfully (?:built|tagged)"
    r"|writing image sha256|Login Succeeded",
    rf"{_REFUSED_OR_LOOPBACK}|{_WARNING}|docker\.sock|Docker daemon|OCI runtime|did not complete succ",
)
_SPACK_FETCHED = r"==> .*(?:No patches needed|Applied patch|Ran patch|Executing phase|Successfully installed)"
_CURL = _Client(rf"(?:^|\r)100 +[\d.]+[kMG]? +(?:100|0) |# 100[.,]0%|['’] saved \[|{_SPACK_FETCHED}")
_HUB = _Client(
    r"\.(?:safetensors|bin|json|gguf|parquet|pth?): +100%|(?:Fetching \d+ files|shards): +100%"
    r"|Will try to load from local cache|Using the latest cached version",
    rf"{_REFUSED_OR_LOOPBACK}|{_WARNING}|thrown while requesting|Error while downloading from",
)
_NOT_OFFLINE = r"\A(?![\s\S]*(?:outgoing traffic has been disabled|OfflineModeIsEnabled|40[134] (?:Cl|Forb)))"


def _texts(*texts: str) -> tuple[Wording, ...]:
    return tuple(map(Wording, texts))


def _each(pattern: str, *texts: str) -> tuple[Wording, ...]:
    return tuple(Wording(text, pattern) for text in texts)


# An illegal memory access, a launch failure, GPU out of memory and PMIX_ERR_NO_PERMISSIONS look
# like hardware and are not.
_NODE_FAULTS = (
    Rule(
        "gpu-ecc",
        "node-fault",
        ("uncorrectable ECC error",),
        wordings=_each(r"(?i:uncorrectable|double.bit) ECC", "ECC error", "ECC Error"),
        unless=r"(?i:\b(?:no|0|zero) (?:uncorrectable|double)|ECC errors?(?: count)?\s*[:=]\s*(?:0\b|N/A))",
    ),
    Rule(
        "gpu-ecc-code",
        "node-fault",
        ("CUDA_ERROR_ECC_UNCORRECTABLE",),
        wordings=_texts("ERROR_ECC_UNCORRECTABLE", "ErrorECCUncorrectable", "ErrorECCNotCorrectable"),
    ),
    Rule(
        "gpu-lost",
        "node-fault",
        ("GPU is lost",),
        wordings=(
            *_texts("GPU is lost", "ERROR_GPU_IS_LOST", "NVMLError_GpuIsLost", "GPU requires reset"),
            Wording("Unable to determine the device handle for"),
        ),
    ),
    Rule("gpu-off-the-bus", "node-fault", ("fallen off the bus",), wordings=_texts("fallen off the bus")),
    Rule(
        "gpu-nvlink",
        "node-fault",
        ("uncorrectable NVLink error",),
        wordings=_texts("uncorrectable NVLink error", "NVLINK_UNCORRECTABLE", "ErrorNvlinkUncorrectable"),
    ),
    Rule(
        "gpu-fabric",
        "node-fault",
        ("CUDA", ": system not yet initialized"),
        wordings=(
            Wording("system not yet initialized", r"(?i:cuda|\b802\b).{0,300}\bsystem not yet"),
            *_texts("ERROR_SYSTEM_NOT_READY", "ErrorSystemNotReady"),
        ),
    ),
    # Other Xid numbers, such as 13, 31 and 43, are an application's faults.
    Rule(
        "gpu-xid",
        "node-fault",
        (),
        wordings=(Wording("NVRM: Xid", r"\): (?:48|62|64|74|79|95|119|120|140),"),),
    ),
    Rule(
        "gpu-driver-mismatch",
        "node-fault",
        (),
        needs_gpu=True,
        wordings=_texts(
            "library version mismatch",
            "ERROR_SYSTEM_DRIVER_MISMATCH",
            "ErrorSystemDriverMismatch",
            "unsupported display driver / cuda driver",
        ),
        unless=r"(?<![Dd]river/)library version mismatch",
    ),
    Rule(
        "gpu-driver",
        "node-fault",
        ("couldn't communicate with the NVIDIA driver",),
        needs_gpu=True,
        wordings=(
            Wording(" the NVIDIA driver", r"couldn.t communicate with"),
            Wording("Failed to initialize NVML", r"Unknown Error|Driver Not Loaded"),
            Wording("nvidia-container-cli", r"(?:nvml|cuda|driver) (?:rpc )?error"),
            Wording("CUDA unknown error"),
            Wording("ERROR_UNKNOWN", r"cuInit"),
            *_texts("Found no NVIDIA driver", "NVMLError_DriverNotLoaded", "ROCk module is NOT loaded"),
            Wording("Unable to open /dev/kfd"),
        ),
        unless=r"Permission denied",
    ),
    Rule(
        "gpu-missing",
        "node-fault",
        (),
        needs_gpu=True,
        wordings=(
            *_texts("-capable device is detected", "CUDA_ERROR_NO_DEVICE", "ErrorNoDevice"),
            Wording("GPUs are available", r"No (?:CUDA|HIP) GPUs"),
            Wording("No devices were found", r"found\s*$"),
        ),
    ),
)

_OUTAGES = (
    _PIP.rule(
        "pip-connection",
        "outage",
        Wording("Retrying (Retry(total=0", "after connection broken by", _PIP_FAILED),
        Wording("Could not fetch URL", _NETWORK, _PIP_FAILED),
        contains=("Retrying (Retry(total=0", "after connection broken by"),
    ),
    _PIP.rule(
        "pip-download",
        "outage",
        Wording("Could not install packages due to an", rf"ConnectionPool\(|{_NETWORK}"),
        *_texts("error: incomplete-download", "Download failed because not enough bytes"),
        Wording(
            "pip._vendor.", rf"(?:ProtocolError|ConnectionError|MaxRetryError|SSLError): .*(?:{_NETWORK})"
        ),
        contains=("Could not install packages due to an OSError", "ConnectionPool("),
    ),
    _PIP.rule(
        "pip-timeout",
        "outage",
        Wording("pip._vendor.", r"exceptions\.(?:Read|Connect)Timeout(?:Error)?:"),
        contains=("pip._vendor.urllib3.exceptions.ReadTimeoutError",),
    ),
    _PIP.rule(
        "pip-server",
        "outage",
        Wording("HTTP error 5", "while getting"),
        Wording("because of HTTP error 5"),
        contains=("ERROR: HTTP error 5", "while getting"),
    ),
    _UV.rule(
        "uv-connection",
        "outage",
        Wording("Caused by: error sending request for url"),
        contains=("Caused by: error sending request for url",),
    ),
    _UV.rule(
        "uv-download",
        "outage",
        Wording("─▶ error sending request for url"),
        Wording("Failed to download distribution due to network timeout"),
        contains=("─▶ error sending request for url",),
    ),
    _UV.rule(
        "uv-server",
        "outage",
        Wording("HTTP status server error (5", r"Caused by: |─▶ "),
        contains=("Caused by: HTTP status server error (5",),
    ),
    _CONDA.rule(
        "conda-connection",
        "outage",
        Wording("HTTP 000", r"CondaHTTPError|CONNECTION FAILED"),
        contains=("CondaHTTPError: HTTP 000",),
    ),
    _CONDA.rule(
        "conda-server",
        "outage",
        Wording("CondaHTTPError: HTTP 5"),
        contains=("CondaHTTPError: HTTP 5",),
    ),
    _CONDA.rule(
        "mamba-download",
        "outage",
        Wording("Download error (", r"error \((?:5|6|7|16|18|28|35|52|55|56|92)\)"),
        *_each(_SERVER, "Transfer finalized, status", "Unable to retrieve repodata"),
    ),
    _GIT.rule(
        "git-dns",
        "outage",
        Wording("fatal: unable to access", _DNS),
        Wording("ssh: Could not resolve hostname", context="Could not read from remote repository"),
        Wording("fatal: unable to look up"),
        contains=("fatal: unable to access", "Could not resolve"),
    ),
    _GIT.rule(
        "git-connection",
        "outage",
        Wording("fatal: unable to access", _CONNECTION),
        Wording("ssh: connect to host", _CONNECTION, "Could not read from remote repository"),
        contains=("fatal: unable to access", "Failed to connect to"),
    ),
    _GIT.rule(
        "git-server",
        "outage",
        *_each(_SERVER, "fatal: unable to access", "RPC failed"),
        contains=("fatal: unable to access", "The requested URL returned error: 5"),
    ),
    _APT.rule(
        "apt-download",
        "outage",
        Wording("E: Failed to fetch", rf"{_NETWORK}|Mirror sync in progress"),
        Wording("W: Failed to fetch", _NETWORK, _APT_FAILED),
    ),
    _REGISTRY.rule(
        "registry",
        "outage",
        *_each(
            _NETWORK,
            "Error response from daemon",
            "error pulling image",
            "failed to do request",
            "failed to resolve source metadata",
            "failed to resolve reference",
            "failed to authorize",
            "failed to copy: ",
            "pinging container registry",
            "pinging docker registry",
            "initializing source docker://",
            "While making image from",
            "While pulling",
            "conveyor failed to get",
            "Unable to handle docker://",
        ),
        Wording("received unexpected HTTP status: 5"),
        Wording("[ERROR] URL", "returned error code: 5"),
    ),
)

_TRANSIENT_ON_THE_NODE = (
    # Often the job's own processes share a GPU that is in exclusive mode.
    Rule(
        "gpu-busy",
        "transient",
        ("CUDA-capable device", "busy or unavailable"),
        wordings=(
            Wording("busy or unavailable", r"capable device"),
            *_texts("ErrorDevicesUnavailable", "CUDA_ERROR_DEVICE_UNAVAILABLE"),
        ),
    ),
    # A broken GPU prints these, and so does a kernel that never ends or a process that forks.
    Rule(
        "gpu-unknown",
        "transient",
        (),
        needs_gpu=True,
        wordings=(
            Wording("unknown error", r"(?i:cuda (?:runtime )?(?:error|failure)).{0,12}unknown error"),
            *_texts("CUDA_ERROR_UNKNOWN", "cudaErrorUnknown", "NVMLError_Unknown", "HW Exception by GPU"),
            *_texts("CUDA driver initialization failed", "over nvlink or a hardware error"),
            Wording("GPU reset begin"),
        ),
        unless=r"cuInit",
    ),
    # The fault may lie with a switch or with the node at the other end.
    Rule(
        "infiniband",
        "transient",
        (),
        wordings=(
            Wording("WARN NET/IB", r"Got async .*(?:port error|catastrophic)|async fatal event"),
            Wording("vendor err", r"Got (?:completion|CQE) .*(?:error 12\b|status=12\b|RETRY_EXC_ERR)"),
            Wording("ibv_modify_qp failed", r"Connection timed out"),
            Wording("retry count exceeded", r"(?i:transport retry)"),
            *_texts("RETRY EXCEEDED ERROR", "InfiniBand retry count between", "IBV_EVENT_PORT_ERR"),
            Wording("retry counter exceeded", r"(?i:transport retry)"),
        ),
        unless=r"RNR[_ ]RETRY",
        recovery=r"event ?: port active",
    ),
    # A job gets a stale handle too when it deletes a file that another of its ranks has open.
    Rule(
        "filesystem",
        "transient",
        (),
        wordings=(
            *_texts("Stale file handle", "tale NFS file handle", "stale file handle"),
            Wording("after transport endpoint shutdown"),
            Wording("Transport endpoint is not connected", r"connected: ['\"]/|/\S+: Transport"),
            Wording("Errno 5] Input/output error: ", r"error: ['\"]/(?!dev/)"),
            Wording("Remote I/O error"),
        ),
        unless=f"{_WARNING}|{RETRY}",
    ),
    Rule(
        "disk-full",
        "transient",
        (),
        wordings=_texts("No space left on device", "no space left on device"),
        unless=rf"{_WARNING}|{RETRY}|/dev/(?:full|shm)|inotify|(?i:watch|shared memory|semget|shmget)|</torch_",
    ),
)

# One broken transfer, a rate limit or a server that only this job needs proves no outage.
_TRANSIENT_DOWNLOADS = (
    _UV.rule(
        "uv-transfer",
        "transient",
        *_each(rf"(?:Caused by:|─▶) (?:{_CONNECTION}|operation timed out|dns error)", "Caused by: ", "─▶ "),
        *_each(r"Caused by: |─▶ ", "error decoding response body", "request or response body error"),
    )._replace(recovery=f"{_UV.recovery}|Caused by: (?:expected|missing field|invalid type)"),
    _CONDA.rule(
        "conda-transfer",
        "transient",
        Wording("CondaError: Downloaded bytes did not match"),
        Wording("('Connection broken: ", context=r"Downloading and Extracting|Collecting package metadata"),
    ),
    _GIT.rule(
        "git-transfer",
        "transient",
        Wording("RPC failed", r"(?:curl |result=)(?:6|7|16|18|28|35|52|55|56|92)\b"),
        *_texts("fatal: early EOF", "unexpected disconnect while reading sideband"),
        Wording("fatal: unable to connect to"),
        *_each(_NETWORK, "fatal: read error", "batch response: "),
        Wording("_exchange_identification: ", _CONNECTION, "Could not read from remote repository"),
    ),
    _APT.rule(
        "system-packages",
        "transient",
        Wording("E: Failed to fetch", r"Hash Sum mismatch|unexpected size|Undetermined Error"),
        Wording("Curl error (", _NETWORK, r"Error: (?:Failed to download|Error downloading)"),
    ),
    _CURL.rule(
        "curl",
        "transient",
        Wording("curl: (", r"curl: \((?:5|6|7|16|18|28|52|55|56|92)\)"),
        Wording("curl: (", rf"curl: \((?:22|35)\).*(?:{_NETWORK})"),
    ),
    _CURL.rule(
        "wget",
        "transient",
        Wording("wget: ", rf"wget: (?:bad address|.*(?:{_NETWORK}))"),
        Wording("ERROR 5", r"\d\d:\d\d:\d\d ERROR 5\d\d: "),
        Wording("Connecting to ", r"\.\.\. failed: (?:Connection|Network|No route|Operation timed)"),
        Wording("Read error ", _CONNECTION, "Giving up"),
    )._replace(recovery=rf"{_CURL.recovery}|\.\.\. connected\."),
    _Client(_SPACK_FETCHED).rule(
        "spack",
        "transient",
        Wording("==> Error: ", r"The read operation timed out|urlopen error"),
        Wording("://", _NETWORK, "All fetchers failed"),
    ),
    _HUB.rule(
        "model-hub",
        "transient",
        Wording("HfHubHTTPError", _SERVER),
        Wording("Server error '5", r"for url 'https://"),
        Wording("We couldn't connect to 'http", context=_NOT_OFFLINE),
        Wording("LocalEntryNotFoundError", r"(?i:check your (?:internet )?connection)", _NOT_OFFLINE),
        Wording("Couldn't reach ", r"ConnectionError: Couldn't reach", _NOT_OFFLINE),
        Wording("CAS service error", r"Reqwest|Request failed"),
    ),
    _HUB.rule(
        "python-download",
        "transient",
        Wording("HTTPSConnectionPool(", rf"^(?!.*(?:pip\._vendor|Retry\(|Could not )).*(?:{_NETWORK})"),
        Wording("Server Error: ", r"\b50[234] Server Error: .* for (?i:url):? +https://"),
        Wording("urlopen error", rf"{_DNS}|timed out|unreachable|reset by peer"),
        Wording("HTTPError: HTTP Error 5", r"Error 50[234]"),
        Wording("ChunkedEncodingError: ", "Connection broken"),
    )._replace(recovery=f"{_HUB.recovery}|{_PIP.recovery}|{_CONDA.recovery}|{_SPACK_FETCHED}"),
    _Client(
        "|".join(client.recovery for client in (_PIP, _UV, _CONDA, _GIT, _REGISTRY, _CURL, _HUB)),
        _HUB.unless,
    ).rule(
        "rate-limit",
        "transient",
        Wording("toomanyrequests"),
        Wording("TOOMANYREQUESTS"),
        Wording("429", rf"^(?=.*(?:https://|curl: |ERROR 429: )).*{_RATE_LIMIT}"),
    ),
)

BUILT_IN: tuple[Rule, ...] = (*_NODE_FAULTS, *_OUTAGES, *_TRANSIENT_ON_THE_NODE, *_TRANSIENT_DOWNLOADS)
"""The first rule that matches decides, so the rules that prove more come first."""
