"""The budget for requests in flight, against the memory that the server really takes."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from tests.support.command import ROOT
from tests.support.server import CHAT, TRAINED, Server, cached, essence, eventually, user

MIB = 1 << 20
COMPLETIONS = "/v1/completions"
# So that the engine's own memory stays small beside that of requests.
ENGINE = ("--context", 512, "--threads", 1, "--step-rows", 64, "--no-cache", "--parallel", 2)
HELLO = {"messages": [user("Repeat: hello")], "max_tokens": 2}
WIDE = {f"k{i}": i for i in range(4000)}


def nested(depth: int):
    return [nested(depth - 1)] if depth else [0] * 20_000


def with_tool(parameters) -> dict:
    return HELLO | {"tools": [{"type": "function", "function": {"name": "f"} | parameters}]}


def with_call(arguments) -> dict:
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"messages": [user("Hi"), {"role": "assistant", "tool_calls": [call]}, user("And?")]}


# Each is the dearest of its kind that is known. A route, a body, and the status to expect.
SHAPES = {
    "prose": lambda: (CHAT, {"messages": [user("some é words " * 150_000)]}, 400),
    "one word": lambda: (CHAT, {"messages": [user("the" * 500_000)]}, 400),
    "empty messages": lambda: (CHAT, {"messages": [user("")] * 30_000}, 400),
    "late systems": lambda: (
        CHAT,
        {"messages": [user("Hi"), {"role": "system", "content": "x"}] * 10_000},
        400,
    ),
    "numbers": lambda: (CHAT, {"messages": [user("") | {"own": [0] * 300_000}] * 2}, 200),
    "containers": lambda: (CHAT, {"messages": [user("") | {"own": [{}, []] * 50_000}] * 2}, 200),
    "strings": lambda: (CHAT, {"messages": [user("") | {"own": [""] * 100_000}] * 2}, 200),
    "keys": lambda: (CHAT, {"messages": [user("") | WIDE] * 40}, 200),
    "schema": lambda: (CHAT, with_tool({"parameters": {"enum": nested(40) * 8}}), 400),
    "past arguments": lambda: (CHAT, with_call(json.dumps({"a": [1.50] * 200_000})), 400),
    "bad string": lambda: (CHAT, b'{"a": "' + b"x" * 4 * MIB, 400),
    "line breaks": lambda: (CHAT, b"\n" * MIB + b"?", 400),
    "tokens": lambda: ("/tokenize", {"prompt": "\x01" * 500_000}, 200),
    "text": lambda: ("/detokenize", {"tokens": [0] * 500_000}, 200),
    "echoed tools": lambda: (
        "/v1/responses",
        {"input": "Hi", "max_output_tokens": 1, "stream": True, "metadata": {"a": [WIDE] * 30}},
        200,
    ),
    "answers": lambda: (COMPLETIONS, {"prompt": [[5]] * 16, "n": 128, "max_tokens": 0}, 200),
    "scores": lambda: (
        CHAT,
        HELLO | {"n": 4, "max_tokens": 300, "ignore_eos": True, "top_logprobs": 20},
        200,
    ),
    "echo": lambda: (
        COMPLETIONS,
        {"prompt": [5] * 400, "n": 12, "max_tokens": 0, "echo": True, "logprobs": 20},
        200,
    ),
    "candidates": lambda: (
        "/v1/candidates",
        {"prompt": [5], "candidates": [[i % 60, i // 60] for i in range(20_000)]},
        200,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_claims_the_memory_that_it_takes(reprise, shape):
    path, body, status = SHAPES[shape]()
    with Server(reprise, TRAINED, *ENGINE) as server:
        server.answer(COMPLETIONS, {"prompt": [5] * 500, "n": 2, "max_tokens": 2, "logprobs": 1})
        server.answer(CHAT, HELLO)
        server.peak_resident_mib()
        before = server.resident_mib()
        assert server.head(path, body).status == status
        taken = server.peak_resident_mib() - before
        claimed = server.metric("request_memory_peak_bytes") / MIB
        print(f"{shape}: took {taken:.1f} MiB, claimed {claimed:.1f}")
        assert taken <= claimed
        eventually(lambda: server.metric("request_memory_bytes") == 0)


def test_answers_share_their_prompt_their_stops_and_their_salt(reprise):
    stops = [f"{i:04}" * 256 for i in range(64)]
    body = {"prompt": [[i] * 4000 for i in range(16)], "stop": stops, "cache_salt": "s" * 2 * MIB}
    with Server(reprise, TRAINED, "--context", 4096, "--parallel", 1, "--threads", 1) as server:
        server.answer(COMPLETIONS, {"prompt": [5] * 4000, "max_tokens": 1})
        before = server.resident_mib()
        with ExitStack() as clients:
            for _ in range(8):
                request = body | {"n": 128, "stream": True}
                connection = clients.enter_context(closing(server.send(COMPLETIONS, request)))
                assert connection.getresponse().status == 200
            # Copies of the prompts alone would take 250 MiB.
            assert server.resident_mib() - before < 100
            assert server.metric("request_memory_bytes") < 100 * MIB


def test_a_long_salt_is_not_kept_and_still_parts_and_hits(reprise, cold, tmp_path):
    options = ("--cache-dir", tmp_path, "--cache-restore", "always", "--threads", 1)
    prompt = {"prompt": [5] * 70, "max_tokens": 2}
    salts = ["s" * 3 * MIB + str(i) for i in range(12)]
    with Server(reprise, TRAINED, *options) as server:
        sizes = []
        for i, salt in enumerate(salts):
            body = prompt | {"cache_salt": salt, "candidates": [[1], [2]]}
            usage = server.answer((COMPLETIONS, "/v1/candidates")[i % 2], body)["usage"]
            assert usage.get("prompt_tokens_details", usage)["cached_tokens"] == 0
            server.await_idle()
            sizes.append(server.resident_mib() - server.metric('cache_bytes{tier="device"}') / MIB)
        assert sizes[-1] - sizes[1] < 30
        scored = server.answer("/v1/candidates", body | {"cache_salt": salts[0]})
        assert scored["usage"]["cached_tokens"] > 0
    with Server(reprise, TRAINED, *options) as server:
        again = server.answer(COMPLETIONS, prompt | {"cache_salt": salts[0]})
    assert (cached(again), again["choices"][0]["cache"]["tier"]) == (69, "disk")
    assert essence(again) == essence(cold.answer(COMPLETIONS, prompt))


def start_upload(server: Server, announced: int, sent: int) -> socket.socket:
    client = server.connect()
    client.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % announced)
    client.sendall(b" " * sent)
    return client


def test_past_the_budget_large_requests_wait_and_small_ones_pass(reprise):
    large = {"prompt": "hello", "cache_salt": "s" * MIB, "max_tokens": 1}
    with Server(reprise, TRAINED, *ENGINE, "--request-memory-mib", 64) as server:
        with start_upload(server, 32 * MIB, 0), start_upload(server, 32 * MIB, 0):
            server.answer(COMPLETIONS, large)
        with start_upload(server, 24 * MIB, 23 * MIB), start_upload(server, 24 * MIB, 23 * MIB):
            eventually(lambda: server.metric("request_memory_bytes") > 46 * MIB)
            response = server.head(COMPLETIONS, large)
            assert (response.status, response.getheader("Retry-After")) == (429, "1")
            assert "error=request_memory" in server.await_log(response.getheader("x-request-id"))
            assert "--request-memory-mib is 64" in server.refusal(CHAT, b" " * 4 * MIB, 429)
            server.answer(CHAT, HELLO)
        eventually(lambda: server.metric("request_memory_bytes") == 0)
        server.answer(COMPLETIONS, large)
        # No retry could help these: a body, and scores.
        assert "one may have 48 MiB" in server.refusal(CHAT, {"messages": [user("")] * 99_000}, 413)
        scores = HELLO | {"n": 128, "max_tokens": 400, "ignore_eos": True, "top_logprobs": 20}
        assert "--request-memory-mib is 64" in server.refusal(CHAT, scores, 413)
        assert server.metric("generated_tokens_total") < 128 * 400 / 2


def test_unsent_output_counts_and_its_answers_stop(reprise):
    endless = HELLO | {"n": 128, "max_tokens": 400, "ignore_eos": True, "top_logprobs": 20}
    with (
        Server(reprise, TRAINED, *ENGINE[:-1], 16, "--request-memory-mib", 16) as server,
        closing(server.send(CHAT, endless | {"stream": True})) as connection,
    ):
        response = connection.getresponse()
        eventually(lambda: server.metric("generated_tokens_total") > 100)
        eventually(lambda: server.metric("sequences_running") == 0)
        assert server.metric("generated_tokens_total") < 128 * 400 / 2
        server.answer(CHAT, HELLO)
        last = response.read().rstrip().rpartition(b"data: ")[2]
        assert "--request-memory-mib is 16" in json.loads(last)["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [
        lambda: json.dumps([WIDE] * 150)[:-1].encode(),
        lambda: json.dumps({"prompt": "some words " * 500_000}).encode(),
    ],
    ids=["parsing", "tokenizing"],
)
def test_reading_stops_once_the_client_has_left(server, body):
    data = body()
    with server.connect() as client:
        client.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(data))
        # The last byte and the end of the stream arrive together.
        client.sendall(data, socket.MSG_MORE)
        client.shutdown(socket.SHUT_WR)
        assert client.recv(99) == b""


def test_all_at_once_stays_within_the_budget(reprise):
    command = [sys.executable, ROOT / "scripts/overload.py", TRAINED, "--reprise", reprise.binary]
    done = subprocess.run(
        [*command, "--scale", "8", "--seconds", "3", "--json"], capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["budget_mib"] / 2 < report["claimed_mib"] <= report["budget_mib"]
    # The threads of its 300 connections are outside the budget.
    thread_mib = 300 / 16
    assert report["peak_mib"] - report["idle_mib"] <= report["budget_mib"] + thread_mib
    assert report["statuses"]["uploads"]["429"] > 0
    assert report["health"]["failures"] == report["exit_status"] == 0
