"""The simulated cache against the engine, request by request."""

import json
import random

import pytest

from tests.support.server import CHAT, TRAINED, Server, cached, user
from tests.support.simulation import SHAPES, as_lines, hits_in

ONE_THREAD = ("--threads", 1)
SMALLEST = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "full_attention_interval": 2,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "linear_num_value_heads": 1,
}


@pytest.mark.parametrize(
    ("name", "context", "budgets"),
    [
        ("ledger", 10240, ("--cache-device-mib", 3, "--cache-ram-mib", 1)),
        ("agent", 4096, ("--cache-device-mib", 1, "--cache-ram-mib", 1)),
    ],
)
def test_benchmarks_under_tight_budgets(reprise, for_cpu, tmp_path, name, context, budgets):
    trace = tmp_path / "trace.jsonl"
    config = json.loads((SHAPES / "small-hybrid/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | SMALLEST))
    turns = reprise.output(
        "bench",
        name,
        tmp_path,
        "--random-weights",
        *ONE_THREAD,
        *budgets,
        "--json",
        "--record",
        trace,
    )
    real = [json.loads(turn)["cached_tokens"] for turn in turns.splitlines()]
    # A benchmark keeps room for a second sequence, its cold run.
    engine = ("--context", context, "--parallel", 2)
    assert for_cpu.hits("reprise", tmp_path, trace.read_text(), *engine, *budgets) == real
    assert for_cpu.hits("reprise", tmp_path, trace.read_text(), *engine) != real


def edits(seed: int, count: int) -> list[dict]:
    """Each prompt extends, cuts or repeats an earlier one."""
    rng = random.Random(seed)
    requests: list[dict] = []
    for _ in range(count):
        old = rng.choice(requests)["prompt"] if requests and rng.random() < 0.85 else []
        if rng.random() < 0.4 or len(old) > 600:
            old = old[: rng.randrange(min(len(old), 600) + 1)]
        more = 0 if old and rng.random() < 0.2 else rng.randint(1, 250)
        request = {
            "prompt": old + [rng.randrange(250) for _ in range(more)],
            "boundaries": [len(old)],
            "max_tokens": rng.choice([0, 1, 2, 3, 70]),
            "cache_salt": rng.choice(["", "", "", "", "other"]),
        }
        requests.append(request | ({"prompt_logprobs": 1} if rng.random() < 0.1 else {}))
    return requests


def with_outputs(requests: list[dict], answers: list[dict]) -> list[dict]:
    return [r | {"output": a["tokens"]} for r, a in zip(requests, answers, strict=True)]


@pytest.mark.parametrize("shape", ["small-hybrid", "small-llama"])
@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--cache-device-mib", 3, "--context", 1024, "--step-rows", 100),
        ("--cache-device-mib", 1, "--cache-ram-mib", 6, "--prompt-cache-state-every", 128),
        ("--cache-suffix-reuse", 200, "--prompt-cache-dense-tail", 0, "--kv", "int8"),
        ("--device-memory-mib", 14),
    ],
)
def test_request_files(reprise, for_cpu, shape, options):
    requests = edits(len(options), 50)
    answers = reprise.answers(requests, SHAPES / shape, "--random-weights", *ONE_THREAD, *options)
    real = [answer["usage"]["cached_tokens"] for answer in answers]
    assert sum(real) > 0
    assert for_cpu.hits("reprise", shape, with_outputs(requests, answers), *options) == real


@pytest.mark.parametrize("shape", ["small-hybrid", "small-llama"])
@pytest.mark.parametrize("quota", [(), ("--cache-disk-entries", 30)])
def test_the_disk_tier(reprise, for_cpu, tmp_path, shape, quota):
    options = ("--cache-device-mib", 1, "--cache-restore", "always", *quota)
    # With one step to a request, what the disk has does not depend on how quickly it writes.
    options = (*options, "--step-rows", 1024)
    requests = [request | {"max_tokens": 1} for request in edits(7, 40)]
    model = (SHAPES / shape, "--random-weights", *ONE_THREAD)
    answers = reprise.answers(requests, *model, "--cache-dir", tmp_path / "real", *options)
    report = for_cpu.report(
        shape, with_outputs(requests, answers), "--cache-dir", tmp_path / "planned", *options
    )
    assert hits_in(report) == [answer["usage"]["cached_tokens"] for answer in answers]
    from_disk = sum(answer["cache"]["tier"] == "disk" for answer in answers)
    assert report["policies"]["reprise"]["requests_by_tier"]["disk"] == from_disk > 0
    assert not (tmp_path / "planned").exists()


def test_a_server_its_trace_and_its_requests_agree(reprise, for_cpu, tmp_path):
    trace = tmp_path / "trace.jsonl"
    real, requests = [], []
    with Server(reprise, TRAINED, "--record", trace) as server:
        for salt in ["", "tenant", ""]:
            messages = [{"role": "system", "content": "You keep a secret ledger. " * 12}]
            for question in ["What is 2 + 3?", "What is 4 + 4?", f"What is {len(real)} + 1?"]:
                messages = [*messages, user(question)]
                body = {"messages": messages, "max_tokens": 40, "cache_salt": salt, "seed": 1}
                answer = server.answer(CHAT, body)
                real.append(cached(answer))
                requests.append(body)
                messages = [*messages, answer["choices"][0]["message"]]
    recorded = for_cpu.report(TRAINED, trace.read_text())
    assert hits_in(recorded) == real
    assert len(set(real)) > 3
    assert recorded["policies"]["reprise"]["recorded"] == {"requests": 9, "same_hit": 9}

    lines = as_lines(with_outputs(requests, reprise.answers(requests, TRAINED)))
    from_text = for_cpu.report(TRAINED, lines)
    for policy in recorded["policies"]:
        assert hits_in(from_text, policy) == hits_in(recorded, policy), policy
