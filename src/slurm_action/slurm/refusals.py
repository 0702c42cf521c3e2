"""What it means when sbatch gives no job id. The texts are those of Slurm 20.11 to 26.05."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..model.scheduler import Limit, NotSubmitted, Refusal
from ..util.process import Finished

_MAY_EXIST = (  # the request may have arrived, and only the reply been lost
    *("Socket timed out", "Zero Bytes", "(receive failure)", "(send failure)", "(shutdown failure)"),
    *("Unexpected message received", "Connection reset", "Transport endpoint", "Connection timed out"),
    *("Message send failure", "Message receive failure", "Communication shutdown failure"),
    *("Insane message length", "Received zero length message", "Received message length", "Broken pipe"),
    *("Failed to send entire message", "Header lengths are longer", "Unexpected missing socket error"),
    "Connection forced closed",
)
_CONTROLLER_AWAY = (
    *("(connect failure)", "Communication connection failure", "Connection refused", "standby mode"),
    *("Connection rejected by handler", "failed to fetch remote configs", "Can't find an address"),
    *("Incompatible versions of client and server", "Incompatible plugin version"),  # an upgrade
    *("Munge encode", "Munge decode", "authentication error", "authentication failure"),
    *("authentication credential", "authentication agent", "Unable to connect to database"),
    *("Problem talking to the database", "can't be reached now"),
)
_CONTROLLER_IN_TROUBLE = (
    *("I/O error writing script", "Cannot allocate memory", "No space left on device"),
    *("Slurm internal error", "Error generating job credential", "Lua function execution failed"),
    "Lua script loading failed",
)
_BUSY = (
    *("Rate limit exceeded", "Resource temporarily unavailable", "Unable to create job record"),
    *("MaxJobCount", "Requested nodes are busy", "Required ports are in use", "QOS usage threshold"),
    *("Licenses currently unavailable", "Switch resources currently not available"),
    *("Max powered up nodes reached", "Waiting for burst buffer", "Job locked by another sibling"),
    # Limits on the number of queued jobs. Slurm refuses over any other limit only if this job alone
    # exceeds it, or if the budget is spent.
    *("MaxSubmitJob", "GrpSubmitJob"),
)
_CLOSED = (
    *("Required partition not available", "Partition in DOWN state", "System submissions disabled"),
    *("Requested operation is presently disabled", "Requested reservation not usable now"),
    "due to maintenance reservation",
)
_NODES_AWAY = "Required node not available"
_RETRYING = (
    *("temporarily unable to accept job", "job queue full, sleeping and retrying"),
    "Job creation temporarily disabled",
)
_TOO_MANY_JOBS = (
    *("MaxSubmitJob", "GrpSubmitJob", "MaxJobCount", "Unable to create job record"),
    *("Resource temporarily unavailable", "temporarily unable to accept job", "job queue full"),
)
_NAMES_ARRAYS = (
    r"(?i)(?<![/\w])arrays?\b|MaxArraySize|parameter too long"  # Slurm takes 4,096 bytes of --array
)
_TRANSIENT = (*_CONTROLLER_AWAY, *_CONTROLLER_IN_TROUBLE, *_BUSY, *_CLOSED, *_RETRYING, _NODES_AWAY)

_SLURMS_LINE = (
    r"(?im)^(?:\S*sbatch: (?:error|fatal|\w+ option|option)\b|.*job submission failed|allocation failure).*"
)
_LAST_WORD = r"(?im)(?:job submission failed|^allocation failure): (.*)"
_NAMES_THE_REQUEST = (
    r"(?i)invalid|unrecognized|ambiguous|\bspecif|not permitted to use|than permitted|than available"
    r"|violates|configuration (is )?not available|not in this partition|dependency|denied to"
    r"|mutually exclusive|requires an argument|allow an argument|by task is not available|Burst Buffer"
    r"|too long|Immediate execution|can not start immediately|Insufficient|lack available|topology"
    r"|not supported|unsupported"
)
_WRAPPERS_ERROR = r"(?im)^.*\berror\b.*"
_NOT_ALLOWED = r"\b(not|unknown|unrecognized|unsupported|invalid|illegal|disabled)\b"
_FORBIDDEN = "Access/permission denied"  # a site's submit filter ends with this too, whatever its reason
_MAINTENANCE = (
    r"(?i)\bmaintenance\b|\bdown ?time\b|\boutage\b|\b(re)?try (\w+ ){0,3}(later|shortly|soon|in a|in \d)"
    r"|\btemporar(il)?y (\w+ )?(unavailable|disabled|closed|suspended|down|offline|paused)"
    r"|\b(cluster|system|scheduler|slurm|submissions?|queues?) (is|are) (currently )?"
    r"(down|offline|unavailable|closed|disabled|paused|suspended|being (upgraded|updated|restarted))"
)


def not_submitted(kind: Refusal, said: str) -> NotSubmitted:
    may_exist = kind is not Refusal.PERMANENT and may_have_got_through(said)
    lines = [re.sub(r"^sbatch: (error: )?", "", line).strip(" .") for line in said.splitlines()]
    in_one_line = "; ".join(filter(None, lines)) + "."
    limit = _limit(kind, said)
    return NotSubmitted(kind, in_one_line, may_exist, lacks_nodes(said), speaks_of_maintenance(said), limit)


def _limit(kind: Refusal, said: str) -> Limit:
    """A site's own filter may count jobs too, in words that are not known here."""
    if _holds(said, _TOO_MANY_JOBS):
        return Limit.JOBS
    if kind is not Refusal.TRANSIENT and re.search(
        _NAMES_ARRAYS, "\n".join(re.findall(_SLURMS_LINE, said)) or said
    ):
        return Limit.ARRAYS
    is_the_sites = kind is Refusal.UNCLEAR or (kind is Refusal.PERMANENT and _FORBIDDEN in said)
    return Limit.JOBS if is_the_sites else Limit.NONE


def kind_of(reply: Finished) -> Refusal:
    """What a failed sbatch stands for."""
    said = f"{reply.out}\n{reply.err}"
    if _holds(said, _MAY_EXIST):
        return Refusal.UNSURE
    if reply.code is None or reply.code < 0 or reply.code in (124, 137, 143):
        return Refusal.TRANSIENT if is_retrying(said) else Refusal.UNSURE
    if "allocation failure" in said and lacks_nodes(said):
        return Refusal.PERMANENT  # --test-only is asked whether the nodes that are up now could run the job
    # Slurm's last word outranks a banner, and any trouble that sbatch got over on the way.
    last_word = "".join(re.findall(_LAST_WORD, said)[-1:])
    if _holds(last_word, _TRANSIENT):
        return Refusal.TRANSIENT
    if re.search(_NAMES_THE_REQUEST, last_word) and "violates" not in last_word:
        return Refusal.PERMANENT
    if _holds(said, _TRANSIENT):
        return Refusal.TRANSIENT
    lines = re.findall(_SLURMS_LINE, said)
    if any(re.search(_NAMES_THE_REQUEST, line) and not speaks_of_maintenance(line) for line in lines):
        return Refusal.PERMANENT
    # Beside Slurm's own lines, or a wrapper's complaint about the request, the rest is a banner.
    if speaks_of_maintenance("\n".join(lines or _complaints(said)) or said):
        return Refusal.TRANSIENT
    return Refusal.PERMANENT if _FORBIDDEN in last_word else Refusal.UNCLEAR


def is_refusal_in_words(reply: Finished) -> bool:
    """Whatever its exit code: a wrapper that ends with `sbatch "$@" | tee -a log` always exits 0."""
    said = f"{reply.out}\n{reply.err}"
    return bool(re.search(_LAST_WORD, said) or _complaints(said))


def refuses_trials(reply: Finished) -> bool:
    """A site's wrapper may know only some of sbatch's options."""
    return reply.code != 0 and bool(re.search(r"(?im)^(?=.*--test-only).*" + _NOT_ALLOWED, reply.message))


def _complaints(said: str) -> list[str]:
    """Lines such as "ERROR: give an account with -A"."""
    names_it = _NAMES_THE_REQUEST + r"|\b(account|project)\b"
    return [line for line in re.findall(_WRAPPERS_ERROR, said) if re.search(names_it, line)]


def is_retrying(said: str) -> bool:
    """sbatch has been refused, as at MaxJobCount, and will go on trying by itself for two minutes."""
    return _holds(said, _RETRYING)


def lacks_nodes(said: str) -> bool:
    """Nodes that the job needs are down, drained or reserved."""
    return _holds(said, [_NODES_AWAY])


def speaks_of_maintenance(said: str) -> bool:
    return bool(re.search(_MAINTENANCE, said))


def may_have_got_through(said: str) -> bool:
    """True of a refusal that Slurm itself did not conclude: sbatch was stopped, or a wrapper spoke."""
    return not re.search(_LAST_WORD, said) and (is_retrying(said) or not _holds(said, _TRANSIENT))


def _holds(said: str, signs: Iterable[str]) -> bool:
    said = said.lower()
    return any(sign.lower() in said for sign in signs)
