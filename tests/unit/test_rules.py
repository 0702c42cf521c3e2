import random

import pytest

from slurm_action.job.scanner import Scanner
from slurm_action.rules import BUILT_IN, Rule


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
    "pip-connection": "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'NewConnectionError",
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
}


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
