"""--cache-remote. Every answer is compared with a cold run's."""

import json
import random
import socket

import pytest

from tests.support.command import ROOT, SMALL_HYBRID, Reprise, parse_answers, results
from tests.support.pictures import png, question
from tests.tools.fleet.mock_s3 import FAULTS, SECRETS

SHAPES = ROOT / "examples/shapes"
ALWAYS = ("--cache-restore", "always")
NO_MEMORY = ("--cache-device-mib", 0, "--cache-ram-mib", 0)


def ids(seed: int, count: int) -> list[int]:
    return random.Random(seed).choices(range(200), k=count)


def request(prompt: list[int], **fields) -> dict:
    return {"prompt": prompt, "max_tokens": 3, "temperature": 0, "ignore_eos": True} | fields


class Replicas:
    """Each run is a new process on one bucket."""

    def __init__(self, command, address: str, *model) -> None:
        self.command = command
        self.address = address
        self.model = model or SMALL_HYBRID
        self.log = ""

    def run(self, requests: list[dict], *options) -> list[dict]:
        lines = "".join(json.dumps(each) + "\n" for each in requests)
        remote = "--cache-remote", self.address, *ALWAYS, *options
        done = self.command.call("run", *self.model, *remote, "--requests", "-", stdin=lines)
        assert done.returncode == 0, done.stdout + done.stderr
        self.log = done.stderr
        answers = parse_answers(done.stdout)
        cold = self.command.answers(requests, *self.model, "--no-cache")
        assert results(answers) == results(cold)
        return answers

    def hits(self, requests: list[dict], *options) -> list[int]:
        return [answer["usage"]["cached_tokens"] for answer in self.run(requests, *options)]


@pytest.mark.parametrize(
    "shape, options",
    [
        ("small-hybrid", ()),
        ("small-hybrid", ("--kv", "k8v4", "--spec", 3)),
        ("small-llama", ()),
        ("small-sparse", ()),
    ],
)
def test_another_replica_resumes(anywhere, bucket, shape, options):
    replicas = Replicas(anywhere, bucket, SHAPES / shape, "--random-weights", *options)
    assert replicas.hits([request(ids(1, 700))]) == [0]
    assert "warning" not in replicas.log
    (answer,) = replicas.run([request(ids(1, 700) + ids(2, 200))])
    assert (answer["usage"]["cached_tokens"], answer["cache"]["tier"]) == (640, "remote")
    assert replicas.hits([request(ids(1, 700) + ids(2, 200), cache_salt="other")]) == [0]


@pytest.mark.parametrize("length", [65, 128, 129, 300])
@pytest.mark.parametrize("max_tokens", [0, 1, 70])
def test_every_end_is_saved_even_without_a_ladder(reprise, mock, length, max_tokens):
    replicas = Replicas(reprise, mock.address)
    bare = "--prompt-cache-state-every", 0, "--prompt-cache-dense-tail", 0
    requests = [request(ids(1, length), max_tokens=max_tokens)]
    replicas.run(requests, *bare, *NO_MEMORY)
    assert replicas.hits(requests) == [(length - 1) // 64 * 64]


def test_a_point_where_prompts_part_serves_the_next_replica(reprise, bucket):
    replicas = Replicas(reprise, bucket)
    prompts = [ids(1, 400) + ids(seed, 300) for seed in (2, 3, 4)]
    assert [replicas.hits([request(prompt)]) for prompt in prompts] == [[0], [0], [384]]


def test_it_works_beside_a_folder_and_for_scores(reprise, bucket, tmp_path):
    replicas = Replicas(reprise, bucket)
    folder = "--cache-dir", tmp_path
    replicas.run([request(ids(1, 300))], *folder)
    assert replicas.run([request(ids(1, 300))], *folder)[0]["cache"]["tier"] == "disk"
    plan = {"prompt": ids(1, 330), "questions": [{"prompt": [4], "candidates": [[1, 2], [3]]}]}
    (warm,) = reprise.scores([plan], *SMALL_HYBRID, "--cache-remote", bucket, *ALWAYS)
    assert warm["usage"]["cached_tokens"] == 256
    assert results([warm]) == results(reprise.scores([plan], *SMALL_HYBRID, "--no-cache"))


def test_images_and_adapters_are_in_its_keys(reprise, seeing, bucket):
    modules = "--lora-modules", f"a={ROOT / 'examples/adapter'}"
    seeded = Replicas(reprise, bucket, *SMALL_HYBRID, *modules)
    plain, adapted = request(ids(1, 200)), request(ids(1, 200), model="a")
    assert [seeded.hits([each]) for each in (plain, adapted, adapted)] == [[0], [0], [192]]
    replicas = Replicas(reprise, bucket, seeing)
    chats = [
        {"messages": [question(png(seed, 480, 320))], "max_tokens": 1, "seed": 1}
        for seed in (0, 1, 0)
    ]
    assert [replicas.hits([chat]) for chat in chats] == [[0], [0], [128]]


def test_another_model_or_arithmetic_mounts_nothing(reprise, build, bucket, tmp_path, monkeypatch):
    # Compiled once, so that only the fingerprint can tell the two roundings apart.
    program = tmp_path / "model.rpx"
    reprise.output("compile", *SMALL_HYBRID, "-o", program)
    replicas = Replicas(reprise, bucket, program)
    requests = [request(ids(1, 1200))]
    replicas.run(requests)
    assert Replicas(reprise, bucket, *SMALL_HYBRID, "--weights", "q8_0").hits(requests) == [0]
    assert replicas.hits(requests, "--threads", 3, "--step-rows", 33) == [1152]
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests/bin/libother_rounding.so"))
    assert replicas.hits(requests) == [0]
    assert replicas.hits(requests) == [1152]


def test_a_thousand_faults_give_no_wrong_answer_and_no_failure(reprise, mock):
    replicas = Replicas(reprise, mock.address)
    mock.fault_share = 0.2
    draw = random.Random(0).randrange
    hits = 0
    while mock.faults.total() < 1000:
        first = mock.faults.total()
        prompts = [ids(0, 70) + ids(first + draw(6), draw(100, 300)) for _ in range(60)]
        options = *NO_MEMORY, "--cache-remote-timeout-ms", 25, "--parallel", 1 + draw(4)
        hits += sum(count > 0 for count in replicas.hits([*map(request, prompts)], *options))
    assert set(mock.faults) == set(FAULTS)
    assert hits > 20
    assert not [path for _, path in mock.requests if "?" in path]


@pytest.mark.parametrize("fault", ["slow", "gone", "503"])
def test_a_dead_store_is_left_alone_and_no_secret_is_logged(reprise, mock, monkeypatch, fault):
    monkeypatch.setenv("SPDLOG_LEVEL", "debug")
    mock.fault_share, mock.kinds, mock.slow_seconds = 1, [fault], 60
    replicas = Replicas(reprise, mock.address)
    replicas.run([request(ids(seed, 100)) for seed in range(40)], "--cache-remote-timeout-ms", 500)
    assert f"cannot read from {mock.address}" in replicas.log
    assert f"cannot write to {mock.address}" in replicas.log
    assert len(mock.requests) < 40
    assert not [secret for secret in SECRETS.values() if secret in replicas.log]


def test_a_closed_port_and_a_wrong_key_cost_a_warning(reprise, bucket, monkeypatch):
    replicas = Replicas(reprise, bucket)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    replicas.run([request(ids(1, 100))])
    assert "PUT with 403 SignatureDoesNotMatch" in replicas.log
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        replicas.run([request(ids(1, 100))])
    assert "connect" in replicas.log


@pytest.mark.parametrize(
    "address, variables, words",
    [
        ("bucket/prefix", {}, "must be s3://BUCKET/PREFIX"),
        ("s3://id:the-secret@bucket", {}, "must be s3://BUCKET/PREFIX"),
        ("s3://bucket/../other", {}, "must be s3://BUCKET/PREFIX"),
        ("s3://bucket", {"AWS_SECRET_ACCESS_KEY": ""}, "no metadata service is asked"),
        ("s3://bucket", {"AWS_SESSION_TOKEN": "the-secret\n"}, "AWS_SESSION_TOKEN must be ASCII"),
        ("s3://bucket", {"AWS_ENDPOINT_URL": "http://id:the-secret@127.0.0.1"}, "without a user"),
    ],
)
def test_bad_settings_are_refused_at_the_start(
    reprise, mock, monkeypatch, address, variables, words
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    line = reprise.refusal("run", *SMALL_HYBRID, "--cache-remote", address)
    assert words in line
    assert "the-secret" not in line


def test_the_benchmark_restores_and_leaves_nothing(reprise, bucket):
    options = "--cache-remote", bucket, "--tokens", 1000, "--json"
    report = json.loads(reprise.output("bench", "remote", *SMALL_HYBRID, *options))
    assert report["restore_gb_per_second"] > 0
    assert Reprise(reprise.binary).output("cache", "ls", bucket) == ""
