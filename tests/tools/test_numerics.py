"""The bits that the present numerics version stands for.

If this fails, a kernel's bits have changed. Raise kNumericsVersion in kernels/device/device.h, so
that no stored cache entry is mounted, and pin the new hashes here.
"""

import hashlib
import json
import subprocess

import pytest

from tests.support.command import SMALL_HYBRID, Reprise

VERSION = "1"
PINNED = {
    "cpu portable": "ebc28765f9d6dd72",
    "cpu avx2": "cee8fd091c385006",
    "cpu avx512": "70f15529d22d997b",
    "sm_90 hopper": "e793a2bbd2dc30ad",
    "sm_90 portable": "e793a2bbd2dc30ad",
}
PINNED_WIDE = {
    "portable": "b7c16d48a4e7ac9c",
    "avx2": "3545eb2cbdd08381",
    "avx512": "38454907796d644e",
}
LONG_PROMPT = {"prompt": [i * 7 % 200 for i in range(1100)], "max_tokens": 3}


def check(reprise: Reprise, folder) -> None:
    hashes = ""
    for kv in ("bf16", "k16v8", "int8-rot", "q4_0"):
        (answer,) = reprise.answers([LONG_PROMPT], *SMALL_HYBRID, "--kv", kv, "--cache-dir", folder)
        hashes += answer["logits_hash"]
    listing = subprocess.check_output([reprise.binary, "cache", "ls", folder, "--json"])
    identity = json.loads(listing.splitlines()[0])["identity"]
    found = hashlib.sha256(hashes.encode()).hexdigest()[:16]
    if identity["device"] not in PINNED:
        pytest.skip(f"no hash is pinned for {identity['device']}, which gives {found}")
    assert (identity["numerics"], found) == (VERSION, PINNED[identity["device"]])


def test_the_device_gives_the_pinned_bits(anywhere, tmp_path):
    check(anywhere, tmp_path)


@pytest.fixture(params=["portable", "avx2", "avx512", "avx512-dot", "avx512-fma"])
def other(reprise, request) -> Reprise:
    other = Reprise(reprise.binary, *reprise.options, "--kernels", request.param)
    if "this CPU has" in other.call("run", *SMALL_HYBRID).stderr:
        pytest.skip(f"this CPU has no {request.param}")
    return other


def test_other_instruction_sets_do(other, tmp_path):
    check(other, tmp_path)


def test_packed_weights_and_threads_that_share_wide_heads_do(other, tmp_path):
    config = json.loads((SMALL_HYBRID[0] / "config.json").read_text())
    config |= {"head_dim": 256, "linear_num_key_heads": 3, "linear_num_value_heads": 6}
    (tmp_path / "config.json").write_text(json.dumps(config))
    options = ("--random-weights", "--weights", "q8_0", "--threads", 8)
    (answer,) = other.answers([LONG_PROMPT | {"temperature": 0}], tmp_path, *options)
    assert answer["logits_hash"] == PINNED_WIDE[other.options[-1].split("-")[0]]
