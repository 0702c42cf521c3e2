"""Secrets in the forms that real tools print, in parts, in a step's text, and in logs of any size."""

import base64
import json
import os
import random
import shlex
import string
import subprocess
import tracemalloc
from urllib.parse import quote_plus

import pytest

from slurm_action.model.world import guard
from slurm_action.util import redact, secrets
from slurm_action.util.redact import Redactor

ODD = " '\"\\$`!&<>%+*#;\t\n\x01\x1b\x7fäß€😀\x85"
KERNEL = "Kq7Z"
"""Stands between a secret's odd characters. No way of quoting changes it, so a leak shows it."""


def random_secret(rng):
    odd = ["".join(rng.choices(ODD, k=rng.randint(0, 3))) for _ in range(rng.randint(3, 5))]
    return KERNEL.join(odd)


def through_bash(values, locale):
    script = 'for each; do printf "%q\\n" "$each"; set -x; : "$each" "--password=$each"; { set +x; } 2>/dev/null; echo "<next>"; done'
    argv = ["bash", "-c", f"exec 2>&1; {script}", "bash", *values]
    return subprocess.check_output(argv, env={"LC_ALL": locale}).split(b"<next>\n")[:-1]


@pytest.mark.parametrize("seed", range(4))
def test_no_secret_is_left_in_what_bash_and_python_print(seed):
    rng = random.Random(seed)
    values = [random_secret(rng) for _ in range(60)]
    for value, *traces in zip(values, through_bash(values, "C"), through_bash(values, "C.UTF-8")):
        quoted = shlex.quote(value)
        forms = [repr(value), repr(value.encode()), ascii(value), quoted, repr(quoted), repr(["it's", value])]
        forms += [quote_plus(value), json.dumps(value), repr(f"\"'{value}")]
        redactor = Redactor({"A_PASSWORD": value})
        for printed in (*traces, *map(os.fsencode, forms)):
            assert KERNEL.encode() in printed
            assert KERNEL.encode() not in redactor.bytes(printed), (value, printed)


def token(rng, length):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=length))


def test_any_long_part_of_a_secret_is_hidden_wherever_it_stands():
    secret = token(random.Random(1), 900)
    redactor = Redactor({"A_TOKEN": secret})
    assert redactor.text(f'$1 = 0x4052a0 "{secret[:200]}"...') == '$1 = 0x4052a0 "***"...'
    for start in range(20):
        assert redactor.text(f"{' ' * start}<{secret[start * 7 :][:16]}>").strip() == "<***>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_hidden_in_base64(user):
    secret = token(random.Random(2), 40)
    header = base64.b64encode(f"{user}:{secret}".encode()).decode()
    assert len(Redactor({"A_TOKEN": secret}).text(header).replace("*", "")) <= 12


def test_the_folders_of_a_keys_file_are_no_secret(tmp_path):
    redactor = Redactor({"APPLICATION_CREDENTIALS": f"{tmp_path}/key.json"})
    assert redactor.text(f"{tmp_path}/a.c {tmp_path}/key.json") == f"{tmp_path}/a.c ***"


@pytest.mark.parametrize("count", [2, 2000])
def test_every_one_of_many_secrets_is_found_across_the_pieces_of_a_log(count, monkeypatch):
    monkeypatch.setattr(redact, "_PIECE", 1000)
    monkeypatch.setattr(redact, "_OVERLAP", 200)
    rng, redactor = random.Random(count), Redactor({})
    values = [f"<{token(rng, rng.choice([2, 3, 8, 13, 14, 15, 38, 300]))}>" for _ in range(count)]
    for value in values:
        redactor.mask(value)
    lines = [("." * rng.randrange(1, 30), rng.choice(values)) for _ in range(2000)]
    log = "".join(f"{dots}{value[:2]}{rng.choice(['', chr(27) + '[m'])}{value[2:]}" for dots, value in lines)
    assert redactor.bytes(log.encode()).decode() == "".join(f"{dots}***" for dots, _ in lines)


def test_memory_does_not_grow_with_the_number_of_disguises_in_a_log():
    def peak(pairs):
        data = b"h\0u\0n\0t\0e\0r\0002" + b"A\0" * pairs
        tracemalloc.start()
        assert Redactor({"A_KEY": "hunter2"}).bytes(data).startswith(b"***A")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(600_000) - peak(200_000) < 4 * 800_000


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'X-Auth: {}' example.org",
        "upload --token={}.",
        "curl https://example.org/hooks/T01/{}",
        "tool -u me:{}",
    ],
)
def test_a_word_of_a_steps_text_that_looks_random_is_a_token(text):
    rng = random.Random(3)
    made = [token(rng, 32), rng.randbytes(16).hex(), base64.urlsafe_b64encode(rng.randbytes(24)).decode()]
    for each in (*made, "3f2a9c1e-77b0-4d52-8e6f-a1b2c3d4e5f6"):
        assert list(secrets.tokens_in(text.format(each))) == [each]


def test_a_setting_is_no_secret_and_a_password_breaks_no_report():
    settings = {"AUTH_MODE": "enabled", "MAX_NEW_TOKENS": "100000", "PASS_REGEX": "Passed"}
    redactor = Redactor({**settings, "PASSWORD": "disabled"})
    report = b'<testsuite disabled="0">enabled 100000 Passed %s</testsuite>'
    assert redactor.bytes(report % b"disabled") == report % b"***"


def test_a_password_with_punctuation_is_one_token():
    rng, signs = random.Random(4), string.ascii_letters + string.digits + "!#%*^&"
    made = ["".join(rng.choices(signs, k=32)) for _ in range(200)]
    assert [each for each in made if each not in secrets.tokens_in(f"login -p '{each}'")] == []
    globs = "rm build*Release*CMakeFiles*Kernels3D ${SourceFileName%%*Temporary}; make&&Run_All_Tests_Now"
    assert list(secrets.tokens_in(globs)) == []


@pytest.mark.parametrize(
    "value, holds_it",
    [("host=db password=postgres", True), ("/usr/lib/postgres", False), ("postgres://example.org/db", False)],
)
def test_a_short_password_is_in_a_value_where_it_stands_alone(value, holds_it):
    assert secrets.is_in(value, ["postgres"]) is holds_it


def test_commit_ids_paths_and_names_are_no_tokens():
    commit = "3d3c42e5aac5ba805825da76410c181273ba90b1"
    text = f"""git checkout {commit}; tar xf solver-{commit}.tar.gz; pull image@sha256:{commit}{commit[:24]}
    cd /opt/spack/gcc-12.2.0-7xk2v5qhzj3mbw4nd6rfycl2tgpe5a7u/bin build/x86_64/Release3D $HOME/k3j9Xq2mZ8pLw4Rt7vBn
    PYTHONDONTWRITEBYTECODE=1 ctest -R TestFluxConservation3DPeriodic -DCMAKE_CUDA_ARCHITECTURES=80
    Conv2DFp16NHWC3x3Stride2Test test_Float8E4M3FN_BF16_matmul Ubuntu2204LTSx86Build01 H2O-DFT-LS-NREP4-64x8
    ubuntu2204-cuda12x-gcc12-mpi4py3 test_decompress_to_empty_string_2 ------------------------ {"0" * 32}"""
    assert list(secrets.tokens_in(text)) == []
    assert list(secrets.tokens_in(f"login --api-key {commit}")) == [commit]


def test_evidence_that_fails_says_why():
    class Console(list):
        warn = list.append

    with guard(said := Console(), "collect the evidence"):
        raise MemoryError
    assert said == ["Could not collect the evidence: this process ran out of memory. The verdict stands."]
