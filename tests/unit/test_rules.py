import json
import random
import re
from pathlib import Path

import pytest

from slurm_action.model.rules import BUILT_IN, Rule, guards, stored_rule
from slurm_action.model.scanner import Scanner, _searches


def scan(log, rules=BUILT_IN, piece=1 << 18):
    scanner = Scanner(rules)
    for at in range(0, len(log), piece):
        scanner.feed(log[at : at + piece])
    return [(match.rule.name, match.number) for match in scanner.finish()]


SAMPLES = {
    "gpu-ecc": "RuntimeError: CUDA error: uncorrectable ECC error encountered",
    "gpu-ecc-code": "cuMemcpy returned CUDA_ERROR_ECC_UNCORRECTABLE",
    "gpu-lost": "Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.",
    "gpu-off-the-bus": "NVRM: Xid 79, GPU has fallen off the bus.",
    "gpu-nvlink": "CUDA error: uncorrectable NVLink error detected during the execution",
    "gpu-fabric": "CUDA initialization: Error 802: system not yet initialized",
    "gpu-driver": "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
    "gpu-busy": "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "pip-connection": "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'NewConnectionError\nERROR: No matching distribution found for a",
    "pip-download": "ERROR: Could not install packages due to an OSError: HTTPSConnectionPool(host='example.org'",
    "pip-timeout": "pip._vendor.urllib3.exceptions.ReadTimeoutError: Read timed out.",
    "pip-server": "ERROR: HTTP error 503 while getting https://example.org/a.whl",
    "uv-connection": "  Caused by: error sending request for url (https://example.org/simple/a/)",
    "uv-download": "  ├─▶ error sending request for url (https://example.org/a.whl)",
    "uv-server": "  Caused by: HTTP status server error (503 Service Unavailable) for url",
    "conda-connection": "CondaHTTPError: HTTP 000 CONNECTION FAILED for url",
    "conda-server": "CondaHTTPError: HTTP 502 BAD GATEWAY for url",
    "git-dns": "fatal: unable to access 'https://example.org/a.git/': Could not resolve host: example.org",
    "git-connection": "fatal: unable to access 'https://example.org/a.git/': Failed to connect to example.org port 443",
    "git-server": "fatal: unable to access 'https://example.org/a.git/': The requested URL returned error: 502",
    "gpu-xid": "NVRM: Xid (PCI:0000:3b:00): 74, pid=1, NVLink: fatal error detected on link 2",
    "gpu-driver-mismatch": "Failed to initialize NVML: Driver/library version mismatch",
    "gpu-missing": "RuntimeError: CUDA error: no CUDA-capable device is detected",
    "gpu-unknown": "HW Exception by GPU node-1 (Agent handle: 0x1) reason :GPU Hang",
    "infiniband": "NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
    "filesystem": "OSError: [Errno 116] Stale file handle",
    "io-error": "OSError: [Errno 5] Input/output error",
    "disk-full": "cp: error writing '/tmp/a': No space left on device",
    "mamba-download": "critical libmamba Download error (28) Timeout was reached [https://example.org/a.conda]",
    "apt-download": "E: Failed to fetch http://example.org/a.deb  503  Service Unavailable",
    "registry": 'Error response from daemon: Get "https://example.org/v2/": dial tcp: lookup example.org on 127.0.0.53:53: no such host',
    "uv-transfer": "  Caused by: error decoding response body",
    "conda-transfer": "CondaError: Downloaded bytes did not match Content-Length",
    "git-transfer": "fatal: early EOF",
    "system-packages": "E: Failed to fetch http://example.org/Packages.xz  Hash Sum mismatch",
    "curl": "curl: (6) Could not resolve host: example.org",
    "wget": "wget: unable to resolve host address 'example.org'",
    "spack": "==> Error: timeout: The read operation timed out",
    "model-hub": "OSError: We couldn't connect to 'https://example.org' to load this file",
    "python-download": "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>",
    "infiniband-port": "NCCL WARN NET/IB : Got async event : port error",
    "pip-transfer": "pip._vendor.urllib3.exceptions.ProtocolError: ('Connection broken: IncompleteRead(1 bytes read)')",
    "registry-transfer": "error pulling image configuration: Get https://example.org/v2/a/blobs/b: EOF",
    "download": "[ERROR] Could not transfer artifact a:b:jar:1 from/to c (https://example.org/c): Connection reset",
    "rate-limit": "toomanyrequests: You have reached your pull rate limit.",
    "gpu-hang": "amdgpu 0000:03:00.0: amdgpu: ring comp_1.0.0 timeout, signaled seq=1, emitted seq=2",
    "gpu-error": "Error: GPU 3 is not responding",
    "interconnect": "OFI poll failed (ofi_events.c:1077:MPIDI_OFI_handle_cq_error:Input/output error - UNDELIVERABLE)",
    "file-server": "nfs: server example.org not responding, timed out",
}
RULES = {rule.name: rule for rule in BUILT_IN}
TESTS = Path(__file__).parent.parent


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)
def test_each_built_in_rule_matches_its_message_alone(rule):
    assert scan(f"one\r\n{SAMPLES[rule.name]}".encode()) == [(rule.name, 2)]


@pytest.mark.parametrize(
    "line",
    [
        "CUDA error: an illegal memory access was encountered",
        "CUDA error: unspecified launch failure",
        "torch.OutOfMemoryError: CUDA out of memory.",
        "PMIX ERROR: PMIX_ERR_NO_PERMISSIONS in file",
        "| Volatile Uncorr. ECC |",
        "ERROR: No matching distribution found for nunpy",
        "WARNING: Retrying (Retry(total=4, connect=None)) after connection broken by",
        "fatal: unable to access 'https://example.org/a.git/': The requested URL returned error: 403",
        "test failed: error sending request for url (http://127.0.0.1:8080/)",
        "CUDA logging subsystem not yet initialized",
        "CondaHTTPError: HTTP 404 NOT FOUND",
        "fatal: unable to access 'https://example.org/a.git/': getaddrinfo() thread failed to start",
        "curl: (7) Failed to connect to localhost port 8000: Connection refused",
        "  Caused by: error sending request for url (http://127.0.0.1:8080/health)",
        "  Caused by: error sending request for url (https://example.org/)\n  Caused by: invalid peer certificate: UnknownIssuer",
        "LocalEntryNotFoundError: outgoing traffic has been disabled.\nOSError: We couldn't connect to 'https://example.org'",
        '>       assert "uncorrectable ECC error" in str(error)',
        "E       AssertionError: assert 'GPU is lost' in ''",
        '            raise RuntimeError("No CUDA GPUs are available")',
        '        message = "Stale file handle"',
        "tests/test_a.py::test_parse[GPU is lost] FAILED",
        "a.cu:12:8: error: 'cudaErrorECCUncorrectable' was not declared in this scope",
        "   12 |   case CUDA_ERROR_NO_DEVICE:",
        "+ grep -q 'fallen off the bus' log",
        "No uncorrectable ECC errors found",
        "NVRM: Xid (PCI:0000:3b:00): 31, pid=1, MMU Fault",
        "HDF5 library version mismatch",
        "    data = os.read(master, 1024)\nOSError: [Errno 5] Input/output error",
        "Error: GET http://backend:8080/health: 502 Bad Gateway",
        "SSLError: [SSL: CERTIFICATE_VERIFY_FAILED]\nLocalEntryNotFoundError: Please check your connection",
    ],
)
def test_look_alikes_match_nothing(line):
    assert scan(line.encode()) == []


@pytest.mark.parametrize("after, found", [(199, True), (200, False)])
@pytest.mark.parametrize("piece", [7, 1 << 18])
def test_outage_rules_read_the_last_200_lines_and_the_others_all(after, found, piece):
    rules = [Rule("down", "outage", ("X",)), Rule("flaky", "transient", ("X",))]
    assert scan(b"a\n" * 300 + b"X\n" + b"b\n" * after, rules, piece) == [("down", 301)] * found + [
        ("flaky", 301)
    ]


def test_texts_must_share_a_line_wherever_the_pieces_fall():
    rules, rng = [Rule("r", "transient", ("ld.lld", "Stale"))], random.Random(1)
    log = b"ld.lld\nStale\n" + b"x" * 100_000 + b" Stale, said ld.lld " + b"y" * 100_000
    assert {tuple(scan(log, rules, rng.randint(500, 70_000))) for _ in range(20)} == {(("r", 3),)}


PIP_WARNING = SAMPLES["pip-connection"].splitlines()[0]
APT_WARNING = "W: Failed to fetch http://example.org/InRelease  Temporary failure resolving 'example.org'"


@pytest.mark.parametrize(
    "first, then",
    [
        (PIP_WARNING, "Successfully installed a-1"),
        (PIP_WARNING, "collected 3 items"),
        (PIP_WARNING, "Successfully installed a-1\nERROR: No matching distribution found for nunpy"),
        (APT_WARNING, "Reading package lists..."),
        (SAMPLES["pip-timeout"], "Successfully installed a-1"),
        (SAMPLES["uv-connection"], "\x1b[2mInstalled \x1b[1m3 packages\x1b[0m in 5ms"),
        (SAMPLES["conda-connection"], "Executing transaction: done"),
        (SAMPLES["mamba-download"], "Transaction finished"),
        (SAMPLES["git-dns"], "Cloning into 'a'..."),
        (SAMPLES["git-transfer"], "Retrying in 5 seconds"),
        (SAMPLES["apt-download"], "Setting up a (1.0) ..."),
        (SAMPLES["registry"], "Status: Downloaded newer image for a:1"),
        (SAMPLES["curl"], "Warning: Problem : timeout. Will retry in 1 seconds. 3 retries left."),
        (SAMPLES["curl"], "\r  0     0    0     0\r100  1256  100  1256    0     0"),
        (SAMPLES["curl"], "==> a: Executing phase: 'cmake'"),
        (SAMPLES["wget"], "2025-01-01 10:00:00 (1 MB/s) - 'a' saved [12/12]"),
        (SAMPLES["model-hub"], "model.safetensors: 100%|##########| 1G/1G"),
        (SAMPLES["file-server"], "nfs: server example.org OK"),
        (
            "NCCL WARN NET/IB : Got async event : port error",
            "NCCL WARN NET/IB : Got async event : port active",
        ),
    ],
)
@pytest.mark.parametrize("piece", [7, 1 << 18])
def test_an_error_that_the_client_recovered_from_matches_nothing(first, then, piece):
    assert scan(f"{first}\n{then}\nFAILED test_a\n".encode(), piece=piece) == []


@pytest.mark.parametrize(
    "lines, found",
    [
        (["Successfully installed a-1", SAMPLES["pip-connection"]], ("pip-connection", 2)),
        ([APT_WARNING, "E: Unable to locate package a"], ("apt-download", 1)),
        ([SAMPLES["curl"], "Warning: Will retry in 1 seconds.", SAMPLES["curl"]], ("curl", 3)),
        ([SAMPLES["git-dns"], "retrying", "Giving up."], ("git-dns", 1)),
        ([SAMPLES["git-dns"], "retrying"], ("git-dns", 1)),
        ([SAMPLES["git-dns"], "Successfully installed a-1"], ("git-dns", 1)),
    ],
)
def test_an_error_stands_if_its_client_did_not_recover(lines, found):
    assert scan("\n".join(lines).encode()) == [found]


@pytest.mark.parametrize(
    "line, name",
    [
        ("  \x1b[1m\x1b[31mCaused by\x1b[39m\x1b[0m: error sending request for url (x)", "uv-connection"),
        ("\x1b[31mCUDA error: \x1b[1muncorrectable\x1b[0m ECC error encountered", "gpu-ecc"),
    ],
)
def test_colour_codes_do_not_hide_a_message(line, name):
    assert scan(line.encode()) == [(name, 1)]


def real_lines(name):
    rows = (TESTS / f"lines/{name}.tsv").read_text(encoding="utf-8").splitlines()
    return [row.replace(" ⏎ ", "\n").split("\t") for row in rows if not row.startswith("#")]


@pytest.mark.parametrize("label, text", real_lines("development"))
def test_real_lines_get_a_kind_that_fits_their_label(label, text):
    fitting = {
        "own": {None},
        "harmless": {None},
        "unclear": {None},
        "missed": {None},
        "node-fault": {"node-fault", "transient"},
        "outage": {"outage", "transient"},
    }.get(label.partition(":")[0], {"transient"})
    assert next((RULES[name].kind for name, _ in scan(text.encode())), None) in fitting


def test_no_held_out_fault_of_the_code_or_harmless_line_matches():
    texts = [text for label, text in real_lines("held-out") if label in ("own", "harmless")]
    assert [text for text in texts if scan(text.encode())] == []


def test_no_held_out_message_is_also_a_development_message():
    development = {text.strip() for _, text in real_lines("development")}
    assert [text for _, text in real_lines("held-out") if text.strip() in development] == []


def test_an_error_that_the_environment_can_cause_blames_no_node():
    line = b"UserWarning: CUDA initialization: CUDA unknown error - this may be due to an incorrectly set up"
    assert scan(line) == [("gpu-unknown", 1)]


@pytest.mark.parametrize("name", ["gpu-driver", "gpu-missing"])
def test_lines_that_a_node_without_a_gpu_prints_need_a_gpu(name):
    assert RULES[name].needs_gpu


def test_rules_of_a_released_plan_load_as_they_are_defined_today():
    saved = json.loads((TESTS / "stored/v1/job/plan.json").read_text())["rules"]
    changed = [rule["name"] for rule in saved if stored_rule(**rule) != RULES[rule["name"]]]
    assert changed == ["gpu-busy"]  # It was a node-fault, and a job that is under way keeps that kind.


def test_a_stored_rule_that_only_a_later_version_defines_matches_nothing():
    assert scan(b"a\n", [stored_rule("later", "transient", [])]) == []


def test_stored_rules_load_unchanged_even_under_a_built_in_name():
    rules = [
        *BUILT_IN,
        Rule("gpu-driver", "node-fault", ("mine",)),
        Rule("gpu-lost", "transient", ("GPU is lost",)),
    ]
    assert [stored_rule(*json.loads(json.dumps(rule[:3]))) for rule in rules] == rules


def patterns_of(rule):
    return [
        rule.unless,
        rule.unless_nearby,
        rule.recovery,
        *(p for each in rule.wordings for p in (*each.patterns, each.context, each.nearby)),
    ]


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)
def test_no_pattern_can_run_along_a_whole_line(rule):
    """Searching for `a.*b` takes quadratic time on a line of many a's, such as a progress bar."""
    for pattern in (*patterns_of(rule), guards.QUOTATION, guards.RETRY, guards.GAVE_UP):
        re.compile(pattern)
        assert re.findall(r"(?:(?<!\\)\.|\\[SWD]|\[\^(?:\\.|[^]])*\])[*+]", pattern) == []


@pytest.mark.parametrize("name", ["gpu-ecc", "curl"])
def test_a_message_is_found_at_the_end_of_a_long_progress_bar(name):
    assert scan(b"\r[=====> ] 12%" * 50_000 + SAMPLES[name].encode()) == [(name, 1)]


@pytest.mark.parametrize("name", ["gpu-ecc", "curl"])
@pytest.mark.parametrize("bar", [b"45%|## | 3/9 \r", b"45%|## | 3/9 ", b'>> 3 | "a", // '])
def test_a_message_is_found_at_every_length_of_a_progress_bar(name, bar):
    """Part of a bar can look like the start of a comment or a listing, which no rule matches."""
    ends = [*range(3000, 3016), *range(32760, 32776)]
    logs = {end: b"Fetching " + (bar * 3000)[:end] + b" " + SAMPLES[name].encode() for end in ends}
    assert [end for end, log in logs.items() if scan(log) != [(name, 1)]] == []


def test_switching_an_outage_rule_off_leaves_its_line_to_no_other_rule():
    outages = [rule.name for rule in BUILT_IN if rule.kind == "outage"]
    others = [rule for rule in BUILT_IN if rule.name not in outages]
    assert [name for name in outages if scan(SAMPLES[name].encode(), others)] == []


def test_the_whole_log_is_searched_in_few_passes():
    texts = [wording.text for rule in BUILT_IN if not rule.recovery for wording in rule.wordings]
    assert len(_searches(texts)) <= 7


def test_the_docs_list_every_built_in_rule():
    page = (TESTS.parent / "docs/rules.md").read_text(encoding="utf-8")
    assert [name for name in RULES if f"`{name}`" not in page] == []


UNKNOWN_CLIENT = "fetcher: could not download https://example.org/a.zip"


@pytest.mark.parametrize(
    "fault", ["Connection reset by peer", "read timed out", "no such host", "status 503", "unexpected EOF"]
)
def test_a_network_fault_counts_only_beside_a_download(fault):
    assert scan(f"{UNKNOWN_CLIENT}\n  cause: {fault}".encode()) == [("download", 2)]
    assert scan(f"  cause: {fault}".encode()) == []
    assert scan(f"{UNKNOWN_CLIENT}\na\nb\nc\n  cause: {fault}".encode()) == []
    assert scan(f"{UNKNOWN_CLIENT.replace('example.org', 'localhost')}\n  cause: {fault}".encode()) == []


@pytest.mark.parametrize("name", [rule.name for rule in BUILT_IN if rule.general])
def test_a_general_rule_takes_only_an_error_that_ended_the_job(name):
    assert RULES[name].kind == "transient"
    assert scan((SAMPLES[name] + "\n" + "a\n" * 49).encode()) == [(name, 1)]
    for then in ("a\n" * 50, "AssertionError: 1 != 2", "a.c:1:2: error: b", "retrying\nb"):
        assert scan(f"{SAMPLES[name]}\n{then}".encode()) == []
    assert scan(f"  File unittest/mock.py\n{SAMPLES[name]}".encode()) == []


@pytest.mark.parametrize("name", [rule.name for rule in BUILT_IN if not rule.general])
def test_no_general_rule_takes_the_line_of_a_rule_that_is_switched_off(name):
    assert scan(SAMPLES[name].encode(), [rule for rule in BUILT_IN if rule.general]) == []
