"""Patterns for lines that look like the report of a fault, and are not."""

QUOTATION = (
    # Source code in a traceback or in pytest's listing, and commands that `set -x` shows.
    r"^[\s>E|│❱\d]*(?:assert\w*|self\.assert\w+|raise|return|if|elif|with|except|case|print|printf)[ (]"
    r"|^[\s>]*(?:[rfb]?[\"'].{0,300}[\"'][,)\]]*\s*$|[\w.]+ \+?= |// |# |@pytest)|^\++ |^\s*\d+ \| "
    # A test's report about a message that it expected.
    r"|Error: assert |^E\s+[-+] |Regex(?: pattern|:)|Expected regex|['\"] not found in ['\"]|side_effect"
    r"|^\s*(?:[Ee]xpected|Received|[Aa]ctual|Which is|left|right|want|got)(?: \w+)?: +[\"']"
    r"|\b(?:PASSED|SKIPPED|XFAIL)\b|\.py::[\w:]+\[[^\]]{0,200} "
    # A compiler's diagnostic, unless it is about a file that the compiler could not read or write.
    r"|(?::\d+:\d+|\.\w+\(\d+\)): (?:fatal error|error|warning|note)\b"
    r"(?!.{0,300}: (?:Stale file handle|No space left on device|Disk quota exceeded|Input/output error))"
)
"""Lines that quote a message and do not report it. No built-in rule matches them."""

WARNING = r"(?i:\bwarn(?:ing)?\b|Warning:|\bignor(?:ed|ing)\b)"

RETRY = (
    r"(?i:\bretrying\b(?! \(Retry| with flexible| with next repodata)|\bwill retry|\bretry (?:in \d|sched)"
    r"|\btrying (?:again|to resume|(?:the )?(?:next|other|another))|\bfalling back|\battempting to resume)"
)
"""A client or a script announces another try. If that try fails too, it prints an error of its own."""

GAVE_UP = r"(?i:giving up|gave up|failed after \d+|all (?:\d+ )?(?:attempts|retries|fetchers) |second time)"
"""A retry loop may announce a try that it never makes, and then say this."""

NO_MOCK = (
    r"\A(?![\s\S]*(?:unittest[./]mock|Mock\b|mock(?:er)?[._]\w|requests_mock|side_effect|monkeypatch"
    r"|\brespx\b|responses(?:\.activate|/__init)|[Ss]imulated))"
)
"""A context in which no test makes errors up."""

CHATTER = (
    r"\b(?:INFO|DEBUG|TRACE)\b|\b(?:info|debug) +lib|level=(?:info|debug)|\[(?:info|debug)\]|\.\.\. ok$|[✓✔]"
)

WENT_ON = (
    r"AssertionError|\bE +assert | - assert |Assertion .{0,200}failed|--- FAIL: "
    r"|\*\*\*(?:Failed|Timeout|Exception)"
    r"|\[  FAILED  \]|\b(?:Syntax|Name|Type|Attribute|Key|Index|Import|ModuleNotFound|ZeroDivision)Error\b"
    r"|:\d+:\d+: (?:fatal )?error|undefined reference|Segmentation fault|illegal memory access|out of memory"
    r"|test session starts|\bPASSED\b|\d%\] Buil[dt]|Captured (?:stdout|stderr"
    r"|log)(?s:.{0,5000}?)short test summary"
)
"""The job went on with its work, or failed for a reason of its own. An earlier error did not end it."""
