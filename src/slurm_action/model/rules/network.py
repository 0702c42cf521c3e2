"""The vocabulary of a network that fails, and of requests that could never have worked."""

import re

# The words of libc, curl, Go, Rust, Java, Node.js and Python for a network that fails.
DNS = (
    r"(?:[Cc]ould(?: not|n't)|[Uu]nable to) resolve (?:host|proxy|')|Temporary failure (?:in name res|resolv)"
    r"|Name or service not known|no such host|server misbehaving|dns error|NameResolutionError"
    r"|getaddrinfo|nodename nor servname|No address associated|UnknownHostException|EAI_AGAIN"
    r"|failed to lookup address|Could not resolve hostname|Resolving timed out|ENOTFOUND"
    r"|(?i:(?:dns|name) (?:resolution|lookup) (?:fail|error)|failed to resolve (?:host|address|'))"
)
UNREACHABLE = (
    r"(?i:timed? ?out\b(?![=_])|TimeoutError|deadline exceeded|connection (?:was )?(?:refused|failed)"
    r"|(?:failed|unable|could not|couldn't|cannot)(?: to)? connect|failed connect|network is unreachable"
    r"|no route to host|network is down|cannot initiate the connection)"
    r"|NewConnectionError|ETIMEDOUT|ECONNREFUSED|E(?:NET|HOST)UNREACH|(?:Read|Connect)Timeout"
    r"|request canceled while waiting for conn"
)
# HTTP 502 to 504. Unlike a 500, they are seldom the answer to a request that the code got wrong.
GATEWAY = r"(?i:bad gateway|gateway time-?out|service (?:temporarily )?unavailable)"
SERVER = (
    r"(?i:(?:error|status|code|HTTP|response|returned"
    r"|responded with)[ :=('\"\[]{1,4}5[0-3]\d\b|\b5[0-3]\d +(?:server error|internal"
    r"|bad gateway|service|gateway|backend|first byte)|\bE50[0234]\b|too many 5\d\d|HTTP/[\d.]+ 5[0-3]\d\b)"
    f"|{GATEWAY}|remote: (?:error: )?Internal Server Error"
)
BROKEN = (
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
    r"|(?i:\b(?:tls|ssl) (?:handshake|connect(?:ion)?) (?:time|eof|error)|handshake operation timed out"
    r"|reset by peer|premature (?:eof|close)|incomplete (?:read|message|download)|other side closed"
    r"|error (?:reading a|decoding response) body|upstream connect error)"
)
DOWN = f"{DNS}|{UNREACHABLE}|{SERVER}"
NETWORK = f"{DOWN}|{BROKEN}"
RATE_LIMIT = r"(?i:too ?many ?requests|(?:error|status|code|HTTP)[ :=('\"]{1,3}429\b)"
REMOTE_URL = r"https://|(?:http|ftp)://[a-z][\w-]{0,62}\.[\w.-]{2,200}/"

_CERTIFICATE = r"(?i:certificate[ _:]|x509:|UnknownIssuer)"
REFUSED = (
    r"(?i:(?:error|status|code|HTTP|failed)[ :=('\"]{1,3}40[0-7]\b|\b40[0-7] +(?:not found|forbidden"
    r"|unauthorized|bad request|client error|proxy)|unauthorized|access denied|manifest unknown)"
    f"|{_CERTIFICATE}"
)
# Port 53 is left out, since Go names the local resolver in its DNS errors.
LOOPBACK = r"\blocalhost\b|\b127\.\d+\.\d+\.\d+\b(?!:53\b)|::1\b(?!\]:53\b)|\b0\.0\.0\.0\b"
# A host without a dot is a misquoted argument or somebody's ssh alias. The others are made up for tests.
_NO_REAL_HOST = (
    r"resolve host(?:name| address)?:? ['‘]?(?!name\b|address\b)[\w-]{1,63}(?![\w.-])|\.xn--com-"
    r"|(?:://|host(?:name)?[:=] ?'?)[\w.-]{1,200}\.(?:invalid|test|example|fake)(?![\w.-])"
    r"|Pool\(host='[\w-]{1,63}'"
)
# curl reports this as a DNS error, but it means that the job may not start a thread.
_NO_THREAD = "thread failed to start"
REFUSED_OR_LOOPBACK = f"{REFUSED}|{LOOPBACK}|{_NO_REAL_HOST}|{_NO_THREAD}"
_NO_WAY_OUT = (
    f"{DNS}|Connect(?:ion)?Timeout|NewConnectionError|E(?:NET|HOST)UNREACH|dial tcp .*i/o timeout"
    r"|(?i:network is unreachable"
    r"|(?:failed|unable|could not|couldn't)(?: to)? connect to (?:server|\w[\w-]*\.[a-z]))"
)


def reached_no_server(log: str) -> bool:
    """Whether a line reads as it would on a node with no network. It decides no verdict, only advice."""
    return any(
        re.search(_NO_WAY_OUT, line) and not re.search(REFUSED_OR_LOOPBACK, line) for line in log.split("\n")
    )
