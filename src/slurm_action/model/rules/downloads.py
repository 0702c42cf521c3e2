"""Built-in rules about downloads. They match the client's words, whichever server it asked.

A rule is an `outage` only if a package manager, git or a container runtime gave up on its server. One
broken transfer, a rate limit or a server that only this job needs proves no outage, and is `transient`.
"""

from __future__ import annotations

from typing import NamedTuple

from .guards import NO_MOCK, WARNING
from .network import (
    BROKEN,
    DNS,
    DOWN,
    LOOPBACK,
    NETWORK,
    RATE_LIMIT,
    REFUSED,
    REFUSED_OR_LOOPBACK,
    SERVER,
    UNREACHABLE,
)
from .rule import Rule, Wording, any_of, says

# libcurl's error numbers.
_CURL_DOWN = r"(?:5|6|7|28)\b"
_CURL_BROKEN = r"(?:16|18|52|55|56|92)\b"


class _Client(NamedTuple):
    """What the rules about one download client share."""

    recovery: str
    unless: str = REFUSED_OR_LOOPBACK

    def rule(self, name: str, kind: str, *wordings: Wording, contains: tuple[str, ...] = ()) -> Rule:
        return Rule(name, kind, contains, wordings=wordings, unless=self.unless, recovery=self.recovery)

    def or_after(self, pattern: str) -> _Client:
        """The same client, with one more line that voids its errors."""
        return _Client(f"{self.recovery}|{pattern}", self.unless)


# A package index on a loopback address is a site's caching proxy, not a test's own server.
_PIP = _Client(r"Successfully (?:installed|downloaded)|Would install ", REFUSED)
_PIP_FAILED = r"Could not find a version that|No matching distribution|Could not install packages"

# uv prints the cause of a failed request on later lines.
_UV_CAUSE = r"(?:Caused by:|─▶) "
_UV = _Client(
    r"\b(?:Installed|Audited|Checked|Prepared|Resolved) \d+ packages? in |Installed Python \d"
    r"|Successfully installed|invalid peer certificate",
    rf"{REFUSED}|(?:{LOOPBACK})(?!\S{{0,300}}(?:/simple|\.whl|\.tar\.gz))",
)
_CONDA = _Client(
    r"Transaction (?:finished|starting)|(?:Executing|Preparing) transaction|All requested packages already"
    r"|To activate this environment|Solving environment: .{0,20}done|CERTIFICATE_VERIFY_FAILED",
    rf"{REFUSED}|(?:warning|info|debug) +libmamba",
)

# Without a terminal, a clone that succeeds prints nothing after "Cloning into".
_GIT = _Client(
    r"Cloning into |Resolving deltas: 100%|\bFrom (?:https?://|ssh://|[\w.-]+:\w)|HEAD is now at"
    r"|Already up.to.date|': checked out '|-> FETCH_HEAD"
)
_GIT_SSH_FAILED = "Could not read from remote repository"

_APT = _Client(r"\bSetting up \S{1,99} \(|\bUnpacking \S{1,99} \(|\b0 upgraded, 0 newly|\bComplete!", REFUSED)
_APT_FAILED = r"E: Unable to locate package|has no installation candidate|E: Some index files failed"

_REGISTRY = _Client(
    r"Status: (?:Downloaded newer|Image is up to)|Creating SIF file|Build complete:|Using cached SIF"
    r"|Writing manifest to|Creating squashfs filesystem|imported docker image|Successfully (?:built|tagged)"
    r"|writing image sha256|Login Succeeded",
    rf"{REFUSED_OR_LOOPBACK}|{WARNING}|docker\.sock|Docker daemon|OCI runtime|did not complete succ"
    r"|(?:kill|stop|start|remove) container",
)
_PULL_FAILED = (
    *("error pulling image", "failed to do request", "failed to resolve source metadata"),
    *("failed to resolve reference", "failed to authorize", "failed to copy: ", "failed to pull"),
    *("pinging container registry", "pinging docker registry", "initializing source docker://"),
    *("While making image from", "While pulling", "conveyor failed to get", "Unable to handle docker://"),
    *("Error response from daemon: Get", "Error response from daemon: Head", "reading blob sha256"),
    *("failed to fetch oauth token", "failed to fetch anonymous token"),
    *("copying system image from", "parsing image configuration", "writing blob: ", "unable to pull"),
    *("Failed to pull image", "error fetching image", "While performing build", "failed to read expected"),
)

_SPACK = _Client(r"No patches needed for|Applied patch |Ran patch\(|Executing phase: |Successfully installed")
_CURL = _SPACK.or_after(r"(?:^|\r)100 +[\d.]+[kMG]? +(?:100|0) |# 100[.,]0%|['’] saved \[")

_HUB = _Client(
    r"\.(?:safetensors|bin|json|gguf|parquet|pth?): +100%|(?:Fetching \d+ files|shards): +100%"
    r"|Will try to load from local cache|Using the latest cached version",
    rf"{REFUSED_OR_LOOPBACK}|{WARNING}|thrown while requesting|Error while downloading from",
)
# The hub's client also says that it could not connect when it is offline on purpose, or was refused.
_NOT_OFFLINE = (
    r"\A(?![\s\S]*(?:outgoing traffic has been disabled|OfflineModeIsEnabled"
    r"|40[134] (?:Cl|Forb)|CERTIFICATE_VERIFY_FAILED))"
)

# Python's errors for a connection name no server, so they count only below a frame that downloads.
_IN_A_DOWNLOAD = (
    r"[/\\](?:torch[/\\]hub\.py|huggingface_hub[/\\](?:file_download|hf_api|hf_file_system|utils[/\\]_http)"
    r"|datasets[/\\](?:download[/\\]|utils[/\\]file_utils)"
    r"|pip[/\\]_(?:internal[/\\]network|vendor[/\\]urllib3)"
    r"|conda[/\\](?:gateways|core[/\\]subdir_data)|pooch[/\\]downloaders)"
    r"|\bin (?:_?download\w{0,40}|_?urlretrieve|http_get)\b"
)
_PYTHON_ERRORS = (
    *(
        "ConnectionResetError: ",
        "RemoteDisconnected",
        "IncompleteRead",
        "socket.timeout: ",
        "socket.gaierror: ",
    ),
    *("TimeoutError: ", "SSLError: ", "SSLEOFError", "ProtocolError: ", "ConnectionError: ", "URLError: "),
    *("HTTPError: ", "ClientPayloadError", "ServerDisconnectedError", "httpx.", "ReadTimeout: "),
)

ANY_RECOVERY = "|".join(
    (
        *(client.recovery for client in (_HUB, _PIP, _UV, _CONDA, _GIT, _APT, _REGISTRY, _CURL)),
        r"BUILD SUCCESS|\badded \d+ packages|\bDownloaded \d+ crates|Downloading\.\.\. done",
    )
)

OUTAGES = (
    _PIP.rule(
        "pip-connection",
        "outage",
        says("Retrying (Retry(total=0", "after connection broken by", context=_PIP_FAILED),
        says("Could not fetch URL", DOWN, context=_PIP_FAILED),
        contains=("Retrying (Retry(total=0", "after connection broken by"),
    ),
    _PIP.rule(
        "pip-download",
        "outage",
        says("Could not install packages due to an", rf"ConnectionPool\(|{DOWN}"),
        says("pip._vendor.", r"(?:ConnectionError|MaxRetryError|RetryError): ", DOWN),
        contains=("Could not install packages due to an OSError", "ConnectionPool("),
    ),
    _PIP.rule(
        "pip-timeout",
        "outage",
        says("pip._vendor.", r"exceptions\.(?:Read|Connect)Timeout(?:Error)?:"),
        contains=("pip._vendor.urllib3.exceptions.ReadTimeoutError",),
    ),
    _PIP.rule(
        "pip-server",
        "outage",
        says("HTTP error 5", "while getting|because of HTTP error"),
        contains=("ERROR: HTTP error 5", "while getting"),
    ),
    _UV.rule(
        "uv-connection",
        "outage",
        says("Caused by: error sending request for url"),
        contains=("Caused by: error sending request for url",),
    ),
    _UV.rule(
        "uv-download",
        "outage",
        *any_of("─▶ error sending request for url", "Failed to download distribution due to network timeout"),
        contains=("─▶ error sending request for url",),
    ),
    _UV.rule(
        "uv-server",
        "outage",
        says("HTTP status server error (5", _UV_CAUSE),
        contains=("Caused by: HTTP status server error (5",),
    ),
    _CONDA.rule(
        "conda-connection",
        "outage",
        says("HTTP 000", r"CondaHTTPError|CONNECTION FAILED"),
        contains=("CondaHTTPError: HTTP 000",),
    ),
    _CONDA.rule(
        "conda-server", "outage", says("CondaHTTPError: HTTP 5"), contains=("CondaHTTPError: HTTP 5",)
    ),
    _CONDA.rule(
        "mamba-download",
        "outage",
        says("Download error (", rf"error \({_CURL_DOWN}"),
        *any_of("Transfer finalized, status", "Unable to retrieve repodata", beside=SERVER),
    ),
    _GIT.rule(
        "git-dns",
        "outage",
        says("fatal: unable to access", DNS),
        contains=("fatal: unable to access", "Could not resolve"),
    ),
    _GIT.rule(
        "git-connection",
        "outage",
        says("fatal: unable to access", UNREACHABLE),
        contains=("fatal: unable to access", "Failed to connect to"),
    ),
    _GIT.rule(
        "git-server",
        "outage",
        *any_of("fatal: unable to access", "RPC failed", beside=SERVER),
        contains=("fatal: unable to access", "The requested URL returned error: 5"),
    ),
    _APT.rule(
        "apt-download",
        "outage",
        says("E: Failed to fetch", DOWN),
        says("W: Failed to fetch", DOWN, context=_APT_FAILED),
    ),
    _REGISTRY.rule(
        "registry",
        "outage",
        *any_of(*_PULL_FAILED, beside=DOWN),
        says("received unexpected HTTP status: 5"),
        says("[ERROR] URL", "returned error code: 5"),
    ),
)

_BY_CLIENT = (
    _PIP.rule(
        "pip-transfer",
        "transient",
        says("Could not install packages due to an", BROKEN),
        says("pip._vendor.", r"Error: ", BROKEN),
        says("ConnectionResetError: ", context=r"/pip/_vendor/urllib3/"),
        *any_of("error: incomplete-download", "Download failed because not enough bytes"),
        says("All attempts to connect to", r"connect to \S{1,200} failed"),
    ),
    _UV.or_after(r"Caused by: (?:expected|missing field|invalid type)").rule(
        "uv-transfer",
        "transient",
        *any_of("Caused by: ", "─▶ ", beside=rf"{_UV_CAUSE}(?:{BROKEN}|operation timed out|dns error)"),
        *any_of("error decoding response body", "request or response body error", beside=_UV_CAUSE),
        *any_of("Request failed after ", "unexpected BufError", beside=_UV_CAUSE),
        *any_of(
            "client error (Connect)", "client error (SendRequest)", "error reading a body", beside=_UV_CAUSE
        ),
        says("─▶ HTTP status server error (5"),
        says("× Request failed after "),
    ),
    _CONDA.rule(
        "conda-transfer",
        "transient",
        *any_of("CondaError: Downloaded bytes did not match", "CondaHTTPError: HTTP None"),
        says("Download error (", rf"error \((?:35\)|{_CURL_BROKEN})"),
        says("Connection broken: ", context=r"Downloading and Extracting|Collecting package metadata"),
        says("ChunkedEncodingError(", "Connection broken"),
        says("An HTTP error occurred when trying to retrieve", context=r"\A(?![\s\S]*(?:HTTP \d|SSLError))"),
        says("UnavailableInvalidChannel: HTTP 5"),
    ),
    # Cluster nodes often may not use ssh. Errors of git:// are left alone, since few hosts still serve it.
    _GIT.rule(
        "git-transfer",
        "transient",
        says("fatal: unable to access", BROKEN),
        says("RPC failed", rf"(?:curl |result=)(?:35\b|{_CURL_DOWN}|{_CURL_BROKEN})"),
        *any_of("fatal: early EOF", "unexpected disconnect while reading sideband"),
        *any_of("remote: Internal Server Error", "fatal: protocol error: bad pack header"),
        *any_of("unable to handle this request due to load", "fatal: fetch-pack: invalid index-pack output"),
        says("bytes of body are still expected"),
        says(
            "Connection ", r"closed by remote host|(?:closed|reset) by \S{1,99} port", context=_GIT_SSH_FAILED
        ),
        says("ssh: ", DOWN, context=_GIT_SSH_FAILED),
        says("_exchange_identification: ", NETWORK, context=_GIT_SSH_FAILED),
    ),
    _APT.rule(
        "system-packages",
        "transient",
        says("E: Failed to fetch", rf"Hash Sum mismatch|unexpected size|Undetermined Error|{BROKEN}"),
        says("Mirror sync in progress?", r"^(?!.{0,80}W: )"),
        *any_of("Could not retrieve mirrorlist", "No more mirrors to try", context=NETWORK),
        says("ERROR: ", r"temporary error \(try again later\)|network error \(check Internet"),
        says("WARNING: ", r"temporary error \(try again later\)", context="ERROR: unable to select packages"),
    ),
    _REGISTRY.rule(
        "registry-transfer",
        "transient",
        *any_of(*_PULL_FAILED, beside=BROKEN),
        says("no response received from singularity hub"),
        *any_of("error parsing HTTP 5", "error parsing HTTP 408", "can't talk to a V1 container registry"),
    ),
    _CURL.rule(
        "curl",
        "transient",
        says("curl: (", rf"curl: \((?:{_CURL_DOWN}|{_CURL_BROKEN})"),
        *any_of("curl: (22)", "curl: (35)", beside=NETWORK),
        says(
            "curl",
            r"curl(?:\.exe)?\b.{0,600}(?:exited|failed) with (?:exit )?(?:code |status )?(?:6|18|56|92)\b",
        ),
    ),
    _CURL.or_after(r"\.\.\. connected\.").rule(
        "wget",
        "transient",
        says("wget: ", f"bad address|{NETWORK}"),
        says("ERROR 5", r"\d\d:\d\d:\d\d ERROR 5\d\d: "),
        says("... failed: ", r"Connecting to |Resolving ", DOWN),
        *any_of("Read error ", "Connection closed at byte", beside=NETWORK, context="Giving up"),
        says("Unable to establish SSL connection"),
    ),
    _SPACK.rule("spack", "transient", says("==> Error: ", r"The read operation timed out|urlopen error")),
    _HUB.rule(
        "model-hub",
        "transient",
        says("HfHubHTTPError", SERVER),
        says("We couldn't connect to 'http", context=_NOT_OFFLINE),
        says("LocalEntryNotFoundError", r"(?i:check your (?:internet )?connection)", context=_NOT_OFFLINE),
        says("trying to locate the file", "on the Hub", context=_NOT_OFFLINE),
        says("Couldn't reach ", "ConnectionError", context=_NOT_OFFLINE),
        says("CAS service error", rf"Reqwest|Request failed|Timer expired|{NETWORK}"),
        *any_of("Consistency check failed: file should be of size", "fsspec.exceptions.FSTimeoutError"),
        says("An error occurred while downloading using `hf_transfer`"),
    ),
    # GitHub answers 403 when its limit is reached.
    _Client(ANY_RECOVERY, rf"{LOOPBACK}|{WARNING}|thrown while requesting").rule(
        "rate-limit",
        "transient",
        *any_of("Error 403: rate limit exceeded", "API rate limit exceeded for", "HTTP 429 TOO MANY"),
        *any_of("toomanyrequests", "TOOMANYREQUESTS"),
        says("429", r"https://|curl: |ERROR 429: |HTTP Error 429", RATE_LIMIT, context=NO_MOCK),
    ),
)

_PYTHON = _Client(ANY_RECOVERY, rf"{_HUB.unless}|Retry\(|pip\._vendor\.|Could not install packages")

TRANSIENT = (
    *_BY_CLIENT,
    _PYTHON.rule(
        "python-download",
        "transient",
        says("HTTPSConnectionPool(", NETWORK, context=NO_MOCK),
        # urllib does not name the host, which may be misspelt if the resolver is sure that it is unknown.
        says(
            "urlopen error",
            rf"Temporary failure|timed out|unreachable|No route to host|{BROKEN}",
            context=NO_MOCK,
        ),
        says("HTTP Error 5", r"Error (?:50[234]|52\d): ", context=NO_MOCK),
        *any_of(*_PYTHON_ERRORS, beside=NETWORK, context=rf"{NO_MOCK}[\s\S]*?(?:{_IN_A_DOWNLOAD})"),
        says("DECRYPTION_FAILED_OR_BAD_RECORD_MAC", context=r"\A(?![\s\S]*(?:multiprocess|psycopg|fork))"),
        says("ChunkedEncodingError: ", "Connection broken", context=NO_MOCK),
        says("ContentTooShortError: ", context=NO_MOCK),
    ),
)
