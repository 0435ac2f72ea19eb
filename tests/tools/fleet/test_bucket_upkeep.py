"""`reprise cache` on a bucket."""

import json
import os
import subprocess
import time

import pytest

from tests.support.command import Reprise
from tests.tools.fleet.test_shared_tier import Replicas, ids, request


@pytest.fixture
def upkeep(reprise) -> Reprise:
    return Reprise(reprise.binary)


def listed(upkeep: Reprise, bucket: str) -> list[dict]:
    return [
        json.loads(line) for line in upkeep.output("cache", "ls", bucket, "--json").splitlines()
    ]


def call(bucket: str, name: str, method: str, body: bytes = b"") -> bytes:
    key = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format_map(os.environ)
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{bucket.removeprefix('s3://')}/{name}"
    curl = ["curl", "-fs", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", key, "-X", method, url]
    curl += [
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        "-H",
        "Content-Type: application/octet-stream",
    ]
    return subprocess.check_output(curl + ["--data-binary", "@-"] * bool(body), input=body)


def test_it_lists_more_than_one_page_and_clears_only_its_own(reprise, upkeep, bucket):
    Replicas(reprise, bucket).run([request(ids(seed, 130)) for seed in range(340)], "--parallel", 8)
    call(bucket, "notes.txt", "PUT", b"mine")
    objects = listed(upkeep, bucket)
    assert len(objects) == 340 * 3 + 1
    (identity,) = [each["identity"] for each in objects if "identity" in each]
    assert {"weights", "arithmetic", "numerics"} <= set(identity)
    assert upkeep.output("cache", "verify", bucket) == ""
    upkeep.output("cache", "clear", bucket)
    assert listed(upkeep, bucket) == []
    assert call(bucket, "notes.txt", "GET") == b"mine"


def test_verify_finds_damage_and_prune_removes_it_with_what_needs_it(reprise, upkeep, bucket):
    replicas = Replicas(reprise, bucket)
    replicas.run([request(ids(1, 200)), request(ids(1, 400))])
    (page,) = [it["object"] for it in listed(upkeep, bucket) if it.get("end") == 256]
    sound = call(bucket, page, "GET")
    call(bucket, page, "PUT", sound[:-1] + bytes([sound[-1] ^ 1]))
    done = upkeep.call("cache", "verify", bucket)
    assert done.returncode == 1
    assert "does not match its checksum" in done.stdout
    assert done.stdout.count("a page before it, is missing") == 3
    upkeep.output("cache", "prune", bucket)
    assert upkeep.output("cache", "verify", bucket) == ""
    assert replicas.hits([request(ids(1, 400))]) == [192]


def test_prune_keeps_an_old_prefix_that_a_new_conversation_needs(reprise, upkeep, bucket):
    replicas = Replicas(reprise, bucket)
    old, new = (request(ids(1, 128) + ids(seed, 200)) for seed in (2, 3))
    replicas.run([old])
    # A store's times have whole seconds.
    time.sleep(1.1)
    replicas.run([new])
    upkeep.output("cache", "prune", bucket, "--cache-disk-entries", len(listed(upkeep, bucket)) - 4)
    assert upkeep.output("cache", "verify", bucket) == ""
    assert replicas.hits([new, old]) == [320, 128]


def test_a_missing_bucket_is_named(upkeep, bucket):
    assert "cannot use s3://absent" in upkeep.refusal("cache", "ls", "s3://absent")
