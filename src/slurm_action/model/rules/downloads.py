"""Built-in rules about downloads. They match the client's words, whichever server it asked.

A rule is an `outage` only if a package manager, git or a container runtime gave up on its server. One
broken transfer, a rate limit or a server that only this job needs proves no outage, and is `transient`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .guards import WARNING
from .rule import Rule, Wording, any_of, says

# The words of libc, curl, Go, Rust, Java, Node.js and Python for a network that fails.
_DNS = (
    r"(?:[Cc]ould(?: not|n't)|[Uu]nable to) resolve (?:host|proxy|')|Temporary failure (?:in name res|resolv)"
    r"|Name or service not known|no such host|server misbehaving|dns error|NameResolutionError"
    r"|getaddrinfo|nodename nor servname|No address associated|UnknownHostException|EAI_AGAIN"
    r"|failed to lookup address|Could not resolve hostname"
)
_UNREACHABLE = (
    r"(?i:timed? ?out\b(?![=_])|TimeoutError|deadline exceeded|connection (?:was )?(?:refused|failed)"
    r"|(?:failed|unable|could not|couldn't|cannot)(?: to)? connect|failed connect|network is unreachable"
    r"|no route to host|network is down|cannot initiate the connection)"
    r"|NewConnectionError|ETIMEDOUT|ECONNREFUSED|E(?:NET|HOST)UNREACH|(?:Read|Connect)Timeout"
    r"|request canceled while waiting for conn"
)
# HTTP 502 to 504. Unlike a 500, they are seldom the answer to a request that the code got wrong.
_GATEWAY = r"(?i:bad gateway|gateway time-?out|service (?:temporarily )?unavailable)"
_SERVER = (
    r"(?i:(?:error|status|code|HTTP|response)[ :=('\"]{1,3}5[0-3]\d\b|\b5[0-3]\d +(?:server error|internal"
    r"|bad gateway|service|gateway|backend|first byte)|too many 5\d\d|HTTP/[\d.]+ 5[0-3]\d\b)"
    f"|{_GATEWAY}"
)
_BROKEN = (
    r"(?i:connection (?:was )?(?:reset|closed|aborted|broken)|unexpected (?:EOF|disconnect)|broken pipe"
    r"|empty reply|(?:recv|send) failure|not closed cleanly|transfer closed|stream error|socket hang up"
    r"|non-properly terminated|failure when receiving data|error reading from server|error in the pull func)"
    r"|: EOF\b|SSL_ERROR_SYSCALL|UNEXPECTED_EOF|IncompleteRead|RemoteDisconnected|ECONNRESET"
    r"|GnuTLS recv error|HTTP/?2 (?:stream|framing)|EOF occurred in violation|Encountered end of file"
    r"|TLS packet with unexpected length|Proxy CONNECT aborted|peer closed connection"
    r"|Remote end closed connection|Server disconnected|Premature end of Content-Length|Operation too slow"
    r"|DECRYPTION_FAILED_OR_BAD_RECORD_MAC|(?i:bad record mac)|[Ee]rror in the push func|unexpected eof while"
    r"|TLS/SSL connection has been closed|SSLEOFError|read/write on closed pipe|use of closed network conn"
    r"|server sent GOAWAY|client connection lost|short read: expected|end of file before message length"
    r"|Error decoding the received TLS packet|Transferred a partial file|Response ended prematurely"
    r"|Response payload is not completed|forcibly closed by the remote|Remote host (?:closed|terminated)"
)
_DOWN = f"{_DNS}|{_UNREACHABLE}|{_SERVER}"
_NETWORK = f"{_DOWN}|{_BROKEN}"
_RATE_LIMIT = r"(?i:too ?many ?requests|(?:error|status|code|HTTP)[ :=('\"]{1,3}429\b)"
_REMOTE_URL = r"https://|(?:http|ftp)://[a-z][\w-]{0,62}\.[\w.-]{2,200}/"
# libcurl's error numbers.
_CURL_DOWN = r"(?:5|6|7|28)\b"
_CURL_BROKEN = r"(?:16|18|52|55|56|92)\b"

_CERTIFICATE = r"(?i:certificate[ _:]|x509:|UnknownIssuer)"
_REFUSED = (
    r"(?i:(?:error|status|code|HTTP|failed)[ :=('\"]{1,3}40[0-7]\b|\b40[0-7] +(?:not found|forbidden"
    r"|unauthorized|bad request|client error|proxy)|unauthorized|access denied|manifest unknown)"
    f"|{_CERTIFICATE}"
)
# Port 53 is left out, since Go names the local resolver in its DNS errors.
_LOOPBACK = r"\blocalhost\b|\b127\.\d+\.\d+\.\d+\b(?!:53\b)|::1\b(?!\]:53\b)|\b0\.0\.0\.0\b"
# A host without a dot is a misquoted argument or somebody's ssh alias. The others are made up for tests.
_NO_REAL_HOST = (
    r"resolve host(?:name| address)?:? ['‘]?(?!name\b|address\b)[\w-]{1,63}(?![\w.-])|\.xn--com-"
    r"|(?:://|host(?:name)?[:=] ?'?)[\w.-]{1,200}\.(?:invalid|test|example|fake)(?![\w.-])"
)
# curl reports this as a DNS error, but it means that the job may not start a thread.
_NO_THREAD = "thread failed to start"
_REFUSED_OR_LOOPBACK = f"{_REFUSED}|{_LOOPBACK}|{_NO_REAL_HOST}|{_NO_THREAD}"


class _Client(NamedTuple):
    """What the rules about one download client share."""

    recovery: str
    unless: str = _REFUSED_OR_LOOPBACK

    def rule(self, name: str, kind: str, *wordings: Wording, contains: tuple[str, ...] = ()) -> Rule:
        return Rule(name, kind, contains, wordings=wordings, unless=self.unless, recovery=self.recovery)

    def or_after(self, pattern: str) -> _Client:
        """The same client, with one more line that voids its errors."""
        return _Client(f"{self.recovery}|{pattern}", self.unless)


# A package index on a loopback address is a site's caching proxy, not a test's own server.
_PIP = _Client(r"Successfully (?:installed|downloaded)|Would install ", _REFUSED)
_PIP_FAILED = r"Could not find a version that|No matching distribution|Could not install packages"

# uv prints the cause of a failed request on later lines.
_UV_CAUSE = r"(?:Caused by:|─▶) "
_UV = _Client(
    r"\b(?:Installed|Audited|Checked|Prepared|Resolved) \d+ packages? in |Installed Python \d"
    r"|Successfully installed|invalid peer certificate",
    rf"{_REFUSED}|(?:{_LOOPBACK})(?!\S{{0,300}}(?:/simple|\.whl|\.tar\.gz))",
)
_CONDA = _Client(
    r"Transaction (?:finished|starting)|(?:Executing|Preparing) transaction|All requested packages already"
    r"|To activate this environment|Solving environment: .{0,20}done|CERTIFICATE_VERIFY_FAILED",
    rf"{_REFUSED}|(?:warning|info|debug) +libmamba",
)

# Without a terminal, a clone that succeeds prints nothing after "Cloning into".
_GIT = _Client(
    r"Cloning into |Resolving deltas: 100%|\bFrom (?:https?://|ssh://|[\w.-]+:\w)|HEAD is now at"
    r"|Already up.to.date|': checked out '|-> FETCH_HEAD"
)
_GIT_SSH_FAILED = "Could not read from remote repository"

_APT = _Client(
    r"\bSetting up \S{1,99} \(|\bUnpacking \S{1,99} \(|\b0 upgraded, 0 newly|\bComplete!", _REFUSED
)
_APT_FAILED = r"E: Unable to locate package|has no installation candidate|E: Some index files failed"

_REGISTRY = _Client(
    r"Status: (?:Downloaded newer|Image is up to)|Creating SIF file|Build complete:|Using cached SIF"
    r"|Writing manifest to|Creating squashfs filesystem|imported docker image|Successfully (?:built|tagged)"
    r"|writing image sha256|Login Succeeded",
    rf"{_REFUSED_OR_LOOPBACK}|{WARNING}|docker\.sock|Docker daemon|OCI runtime|did not complete succ"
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
# Wordings that also occur in pushes and builds, or that leave open which server failed.
_TRANSFER_FAILED = (
    *("failed to push", "httpReadSeeker", "failed to compute cache key", "failed to register layer"),
    *("Error response from daemon", "nitializing source", "rror reading manifest", "rror writing blob"),
    *("failed to get checksum", "unexpected status", "Error reading blob", "rror pulling ", "ErrImagePull"),
)
_NOT_A_PULL = f"^(?!.{{0,2000}}(?:{'|'.join(_PULL_FAILED)}))"

_SPACK = _Client(r"No patches needed for|Applied patch |Ran patch\(|Executing phase: |Successfully installed")
_CURL = _SPACK.or_after(r"(?:^|\r)100 +[\d.]+[kMG]? +(?:100|0) |# 100[.,]0%|['’] saved \[")

_HUB = _Client(
    r"\.(?:safetensors|bin|json|gguf|parquet|pth?): +100%|(?:Fetching \d+ files|shards): +100%"
    r"|Will try to load from local cache|Using the latest cached version",
    rf"{_REFUSED_OR_LOOPBACK}|{WARNING}|thrown while requesting|Error while downloading from",
)
_IN_THE_HUB = r"/huggingface_hub/(?:file_download|hf_api|utils/_http)\.py"
# The hub's client also says that it could not connect when it is offline on purpose, or was refused.
_NOT_OFFLINE = (
    r"\A(?![\s\S]*(?:outgoing traffic has been disabled|OfflineModeIsEnabled"
    r"|40[134] (?:Cl|Forb)|CERTIFICATE_VERIFY_FAILED))"
)

# Python's errors for a connection name no server, so they count only below a frame that downloads.
_IN_A_DOWNLOAD = (
    r"[/\\](?:torch[/\\]hub\.py|huggingface_hub[/\\](?:file_download|hf_api|hf_file_system|utils[/\\]_http)"
    r"|datasets[/\\](?:download[/\\]|utils[/\\]file_utils)|pip[/\\]_(?:internal[/\\]network|vendor[/\\]urllib3)"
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

_ANY_CLIENT = _HUB.or_after(
    "|".join(client.recovery for client in (_PIP, _UV, _CONDA, _GIT, _APT, _REGISTRY, _CURL))
).or_after(r"BUILD SUCCESS|\badded \d+ packages|\bDownloaded \d+ crates|Downloading\.\.\. done")

OUTAGES = (
    _PIP.rule(
        "pip-connection",
        "outage",
        says("Retrying (Retry(total=0", "after connection broken by", context=_PIP_FAILED),
        says("Could not fetch URL", _DOWN, context=_PIP_FAILED),
        contains=("Retrying (Retry(total=0", "after connection broken by"),
    ),
    _PIP.rule(
        "pip-download",
        "outage",
        says("Could not install packages due to an", rf"ConnectionPool\(|{_DOWN}"),
        says("pip._vendor.", r"(?:ConnectionError|MaxRetryError|RetryError): ", _DOWN),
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
        *any_of("Transfer finalized, status", "Unable to retrieve repodata", beside=_SERVER),
    ),
    _GIT.rule(
        "git-dns",
        "outage",
        says("fatal: unable to access", _DNS),
        contains=("fatal: unable to access", "Could not resolve"),
    ),
    _GIT.rule(
        "git-connection",
        "outage",
        says("fatal: unable to access", _UNREACHABLE),
        contains=("fatal: unable to access", "Failed to connect to"),
    ),
    _GIT.rule(
        "git-server",
        "outage",
        *any_of("fatal: unable to access", "RPC failed", beside=_SERVER),
        contains=("fatal: unable to access", "The requested URL returned error: 5"),
    ),
    _APT.rule(
        "apt-download",
        "outage",
        says("E: Failed to fetch", _DOWN),
        says("W: Failed to fetch", _DOWN, context=_APT_FAILED),
    ),
    _REGISTRY.rule(
        "registry",
        "outage",
        *any_of(*_PULL_FAILED, beside=_DOWN),
        says("received unexpected HTTP status: 5"),
        says("[ERROR] URL", "returned error code: 5"),
    ),
)

_BY_CLIENT = (
    _PIP.rule(
        "pip-transfer",
        "transient",
        says("Could not install packages due to an", _BROKEN),
        says("pip._vendor.", r"Error: ", _BROKEN),
        says("ConnectionResetError: ", context=r"/pip/_vendor/urllib3/"),
        *any_of("error: incomplete-download", "Download failed because not enough bytes"),
        says("Could not fetch URL", _BROKEN, context=_PIP_FAILED),
        says("Download error on http", _NETWORK, context="Could not find suitable distribution"),
        says("All attempts to connect to", r"connect to \S{1,200} failed"),
    ),
    _UV.or_after(r"Caused by: (?:expected|missing field|invalid type)").rule(
        "uv-transfer",
        "transient",
        *any_of("Caused by: ", "─▶ ", beside=rf"{_UV_CAUSE}(?:{_BROKEN}|operation timed out|dns error)"),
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
        *any_of(
            "CondaSSLError",
            "CondaError: ",
            "Multi-download failed",
            "Failed to download package",
            beside=_NETWORK,
        ),
        says("UnavailableInvalidChannel: HTTP 5"),
    ),
    # Cluster nodes often may not use ssh. Errors of git:// are left alone, since few hosts still serve it.
    _GIT.rule(
        "git-transfer",
        "transient",
        says("fatal: unable to access", _BROKEN),
        says("RPC failed", rf"(?:curl |result=)(?:35\b|{_CURL_DOWN}|{_CURL_BROKEN})"),
        *any_of("fatal: early EOF", "unexpected disconnect while reading sideband"),
        *any_of("remote: Internal Server Error", "fatal: protocol error: bad pack header"),
        *any_of("unable to handle this request due to load", "fatal: fetch-pack: invalid index-pack output"),
        says("bytes of body are still expected"),
        says("RPC failed", _BROKEN),
        says("remote: ", _GATEWAY),
        *any_of("batch response: ", "Smudge error", "LFS: ", "while accessing http", beside=_NETWORK),
        says(
            "Connection ", r"closed by remote host|(?:closed|reset) by \S{1,99} port", context=_GIT_SSH_FAILED
        ),
        says("ssh: ", _DOWN, context=_GIT_SSH_FAILED),
        says("_exchange_identification: ", _NETWORK, context=_GIT_SSH_FAILED),
    ),
    _APT.rule(
        "system-packages",
        "transient",
        says("E: Failed to fetch", rf"Hash Sum mismatch|unexpected size|Undetermined Error|{_BROKEN}"),
        says("Failed to fetch http", _NETWORK, r"^(?!.{0,80}[EW]: )", context="E: Unable to fetch some"),
        says("Mirror sync in progress?", r"^(?!.{0,80}W: )"),
        # apt gives the cause on the line after "Err:".
        *any_of(
            *("Could not connect to ", "Unable to connect to ", "Temporary failure resolving"),
            *("Connection failed [IP", "Cannot initiate the connection", "Hash Sum mismatch"),
            beside=r"^(?!.{0,80}Failed to fetch)",
            context=rf"{_APT_FAILED}|E: Unable to fetch some",
        ),
        says(
            " [IP: ",
            rf"{_SERVER}|{_BROKEN}",
            r"^(?!.{0,80}Failed to fetch)",
            context=rf"{_APT_FAILED}|E: Unable to fetch some",
        ),
        *any_of("Could not retrieve mirrorlist", "No more mirrors to try", context=_NETWORK),
        says("ERROR: ", r"temporary error \(try again later\)|network error \(check Internet"),
        says("WARNING: ", r"temporary error \(try again later\)", context="ERROR: unable to select packages"),
        says("Curl error (", _NETWORK, context=r"Error: (?:Failed to download|Error downloading)"),
        says("Status code: 5", "for http", context=r"Error: (?:Failed to download|Error downloading)"),
    ),
    _REGISTRY.rule(
        "registry-transfer",
        "transient",
        *any_of(*_PULL_FAILED, beside=_BROKEN),
        *(
            says(text, _NETWORK, _NOT_A_PULL, context=r"/v2/|docker://|sha256:|registry")
            for text in _TRANSFER_FAILED
        ),
        says("no response received from singularity hub"),
        *any_of("error parsing HTTP 5", "error parsing HTTP 408", "can't talk to a V1 container registry"),
    ),
    _CURL.rule(
        "curl",
        "transient",
        says("curl: (", rf"curl: \((?:{_CURL_DOWN}|{_CURL_BROKEN})"),
        *any_of("curl: (22)", "curl: (35)", beside=_NETWORK),
        says(
            "curl",
            r"curl(?:\.exe)?\b.{0,600}(?:exited|failed) with (?:exit )?(?:code |status )?(?:6|18|56|92)\b",
        ),
    ),
    _CURL.or_after(r"\.\.\. connected\.").rule(
        "wget",
        "transient",
        says("wget: ", f"bad address|{_NETWORK}"),
        says("ERROR 5", r"\d\d:\d\d:\d\d ERROR 5\d\d: "),
        says("... failed: ", r"Connecting to |Resolving ", _DOWN),
        *any_of("Read error ", "Connection closed at byte", beside=_NETWORK, context="Giving up"),
        says("Unable to establish SSL connection"),
    ),
    _SPACK.rule(
        "spack",
        "transient",
        says("==> Error: ", r"The read operation timed out|urlopen error"),
        says("://", _NETWORK, context="All fetchers failed"),
    ),
    _HUB.rule(
        "model-hub",
        "transient",
        says("HfHubHTTPError", _SERVER),
        says("Server error '5", r"for url 'https://"),
        says("We couldn't connect to 'http", context=_NOT_OFFLINE),
        says("LocalEntryNotFoundError", r"(?i:check your (?:internet )?connection)", context=_NOT_OFFLINE),
        says("trying to locate the file", "on the Hub", context=_NOT_OFFLINE),
        says("Couldn't reach ", "ConnectionError", context=_NOT_OFFLINE),
        *any_of(
            *("httpx.ReadTimeout", "httpx.ConnectTimeout", "httpx.RemoteProtocolError", "httpx.ReadError"),
            context=_IN_THE_HUB,
        ),
        says("requests.exceptions.ConnectionError: (", _NETWORK, context=_IN_THE_HUB),
        says("CAS service error", rf"Reqwest|Request failed|Timer expired|{_NETWORK}"),
        *any_of("Consistency check failed: file should be of size", "fsspec.exceptions.FSTimeoutError"),
        says("An error occurred while downloading using `hf_transfer`"),
    ),
    # GitHub answers 403 when its limit is reached.
    _Client(_ANY_CLIENT.recovery, rf"{_LOOPBACK}|{WARNING}|thrown while requesting").rule(
        "rate-limit",
        "transient",
        *any_of("Error 403: rate limit exceeded", "API rate limit exceeded for", "HTTP 429 TOO MANY"),
        *any_of("toomanyrequests", "TOOMANYREQUESTS"),
        says("429", r"https://|curl: |ERROR 429: |HTTP Error 429", _RATE_LIMIT),
    ),
)

# A line that an outage rule could take is left to that rule, so that switching it off silences the line.
_OUTAGE_TEXTS = "|".join(re.escape(wording.text) for rule in OUTAGES for wording in rule.wordings)
_OTHER_CLIENT = _Client(_ANY_CLIENT.recovery, rf"{_ANY_CLIENT.unless}|Retry\(|{_OUTAGE_TEXTS}")

TRANSIENT = (
    *_BY_CLIENT,
    _OTHER_CLIENT.rule(
        "python-download",
        "transient",
        says("HTTPSConnectionPool(", _NETWORK),
        says("Server Error: ", r"\b50[234] Server Error: ", r" for (?i:url):? +https://"),
        says("HTTPConnectionPool(", r"host='[a-z][\w-]{0,62}\.", r"timed out|unreachable|Temporary failure"),
        says("urlopen error", rf"{_DNS}|timed out|unreachable|No route to host|{_BROKEN}"),
        says("HTTP Error 5", r"Error (?:50[234]|52\d): "),
        *any_of(*_PYTHON_ERRORS, beside=_NETWORK, context=_IN_A_DOWNLOAD),
        says("URL fetch failure on http", rf"{_NETWORK}|: 5\d\d -- "),
        says("DECRYPTION_FAILED_OR_BAD_RECORD_MAC", context=r"\A(?![\s\S]*(?:multiprocess|psycopg|fork))"),
        says("ChunkedEncodingError: ", "Connection broken"),
        says("ContentTooShortError: "),
        says("Cannot connect to host ", r":443 ssl:", f"{_DNS}|unreachable"),
    ),
    _OTHER_CLIENT.rule(
        "download",
        "transient",
        says(
            "://",
            _REMOTE_URL,
            r"(?i:(?:failed|unable|could not|cannot|error)(?: to| while)? (?:download|fetch|transfer|retriev)"
            r"|download (?:error|failed)|while (?:download|request)ing|npm (?:ERR!|error))"
            r"|\bgo: |\b(?:Get|Head) \\?\"https://",
            _NETWORK,
        ),
        says("://", _REMOTE_URL, r"(?i:error|fail|fatal|exception)", rf"{_BROKEN}|{_GATEWAY}"),
        says(
            "https://",
            r"TLS handshake timeout|i/o timeout|Client\.Timeout exceeded|Temporary failure in name",
        ),
        says("error sending request for url (https://"),
        *any_of(
            "ownload", "etch", beside=rf"(?i:fail|error).{{0,300}}(?:{_GATEWAY}|Temporary failure in name)"
        ),
        says(
            "npm ",
            r"npm (?:ERR!|error) (?:code|errno) (?:ECONNRESET|ETIMEDOUT|EAI_AGAIN|E50\d|ERR_SOCKET_TIME)",
        ),
        # CMake and Cargo give libcurl's error number on a line of its own.
        says("status_code: ", rf"code: (?:{_CURL_DOWN}|{_CURL_BROKEN})", context="error: downloading '"),
        says(
            "] ", rf"\s\[(?:{_CURL_DOWN}|{_CURL_BROKEN})\] ", _NETWORK, context=r"download of \S{1,99} failed"
        ),
    ),
)
