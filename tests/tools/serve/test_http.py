"""Keys, limits, disconnects, signals and logs."""

import http.client
import json
import signal
import socket
from contextlib import closing

import anthropic
import openai
import pytest

from tests.support.command import SMALL_HYBRID
from tests.support.server import CHAT, TRAINED, Server, cached, events_in, eventually, user

HELLO = {"messages": [user("Repeat: hello")]}
ENDLESS = HELLO | {"ignore_eos": True, "stream": True}
LEFT = 'requests_total{{route="{}",status="499"}}'


def response_on(client: socket.socket) -> tuple[int, dict]:
    response = http.client.HTTPResponse(client)
    response.begin()
    return response.status, json.loads(response.read())


def raw(body: bytes, *headers: str, version: str = "1.1") -> bytes:
    return "\r\n".join([f"POST {CHAT} HTTP/{version}", *headers, "", ""]).encode() + body


def test_a_key_guards_all_but_health_and_logs_hold_no_text(reprise):
    with Server(reprise, TRAINED, "--api-key", "sesame") as server:
        assert server.answer("/health") == {"status": "ok"}
        for path in ("/metrics", "/v1/models", "/tokenizer_info", "/nowhere"):
            assert "API key" in server.refusal(path, status=401)
        request = {"model": "secret", "messages": [user("Repeat: secret")], "max_tokens": 30}
        for library, create in (
            (openai, lambda key: openai.OpenAI(base_url=server.url + "/v1", api_key=key).chat),
            (anthropic, lambda key: anthropic.Anthropic(base_url=server.url, api_key=key)),
        ):
            name = "completions" if library is openai else "messages"
            assert getattr(create("sesame"), name).create(**request).model == "secret"
            for wrong in ("sesam", "sesame2"):
                with pytest.raises(library.AuthenticationError):
                    getattr(create(wrong), name).create(**request)
        key = {"x-api-key": "sesame"}
        assert "secret" in server.refusal(CHAT, {"messages": "secret"}, headers=key)
        server.refusal("/secret", status=404, headers=key)
    assert "/v1/messages 200" in server.log()
    assert "secret" not in server.log() and "sesame" not in server.log()


def test_bodies_as_clients_send_them(server):
    body = json.dumps(HELLO).encode()
    sized = raw(body, f"Content-Length: {len(body)}")
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    with server.connect() as client:
        for request in (
            sized + b"\r\n",
            raw(chunks, "Transfer-Encoding: chunked"),
            raw(b"\xef\xbb\xbf" + body, f"content-length: {len(body) + 3}"),
        ):
            for i in range(0, len(request), 7):
                client.sendall(request[i : i + 7])
            assert response_on(client)[1]["choices"][0]["message"]["content"] == "hello"
        client.sendall(raw(b"", f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert client.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert response_on(client)[0] == 200
        client.sendall(sized + b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert client.makefile("rb").read().count(b"HTTP/1.1 200 OK") == 2
    body = json.dumps(HELLO | {"stream": True}).encode()
    with server.connect() as client:
        client.sendall(raw(body, f"Content-Length: {len(body)}", version="1.0"))
        assert client.makefile("rb").read().endswith(b"}\n\ndata: [DONE]\n\n")


def test_limits_of_a_request(reprise):
    with Server(reprise, TRAINED, "--max-body-mib", 1, "--idle-seconds", 1) as server:
        assert "--max-body-mib is 1" in server.refusal(CHAT, b" " * (8 << 20), 413)
        assert "64 levels" in server.refusal(CHAT, b"[" * 100_000)
        assert "not valid JSON" in server.refusal(CHAT, b'{"messages": "\xff"}')
        assert "takes POST" in server.refusal(CHAT, status=405)
        large_chunk = b"%x\r\n" % (2 << 20) + b" " * (2 << 20)
        for request, status in (
            (raw(large_chunk, "Transfer-Encoding: chunked"), 413),
            (raw(b"", "Content-Length: 99999999999999"), 413),
            (raw(b"", *["Filler: " + "a" * 1000] * 100), 431),
            (raw(b"", "Content-Length: -1"), 400),
            (raw(b"{}", "Content-Length: 2", "Content-Encoding: gzip"), 415),
            (b"\x16\x03\x01 rubbish\r\n\r\n", 400),
            (raw(b"{", "Content-Length: 2"), 408),
        ):
            with server.connect() as client:
                client.sendall(request)
                found, answer = response_on(client)
                assert (found, answer["type"]) == (status, "error"), answer
        with server.connect() as client:
            client.sendall(raw(b"1;" + b"a" * 200_000, "Transfer-Encoding: chunked"))
            # Newer versions of Beast refuse a chunk's endless header themselves.
            assert response_on(client)[0] in (400, 431)
        with server.connect() as idle:
            assert idle.recv(1) == b""
        server.answer(CHAT, HELLO)


def test_too_many_connections(reprise):
    with Server(reprise, TRAINED, "--max-connections", 2) as server:
        with server.connect(), server.connect():
            assert "--max-connections is 2" in server.refusal(CHAT, HELLO, 429)
            server.answer("/health")
        eventually(lambda: server.call(CHAT, HELLO)[0] == 200)


def test_a_full_queue_and_keep_alives_for_those_in_it(reprise):
    options = ("--parallel", 1, "--max-queue", 3, "--keep-alive-ms", 5, "--threads", 1)
    with Server(reprise, TRAINED, *options) as server:
        running = server.send(CHAT, ENDLESS)
        eventually(lambda: server.metric("generated_tokens_total") > 0)
        paths = (CHAT, "/v1/messages", "/v1/responses")
        waiting = [server.send(path, HELLO | {"input": "Hi", "stream": True}) for path in paths]
        streams = [events_in(connection.getresponse()) for connection in waiting]
        firsts = [[next(stream) for _ in range(4)] for stream in streams]
        chunk, ping, progress = (events[-1] for events in firsts)
        assert firsts[1][0]["type"] == "message_start"
        assert chunk["choices"][0]["delta"] == {}
        assert (ping["type"], progress["type"]) == ("ping", "response.in_progress")
        assert server.metric("sequences_waiting") == 3
        assert "--max-queue is 3" in server.refusal("/v1/messages", HELLO, 429)
        running.close()
        ends = [list(stream)[-1].get("type") for stream in streams]
        assert ends == [None, "message_stop", "response.completed"]
        assert server.metric("first_token_seconds_count") == 4


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_stops_a_prefill_and_keeps_it(reprise, cold, stream):
    body = {"prompt": [5] * 30_000, "max_tokens": 1, "stream": stream}
    with Server(reprise, TRAINED, "--step-rows", 64, "--threads", 1) as server:
        with closing(server.send("/v1/completions", body)):
            eventually(lambda: server.metric('cache_bytes{tier="device"}') > 0)
        server.await_idle()
        assert server.metric("generated_tokens_total") == 0
        assert server.metric(LEFT.format("/v1/completions")) == 1
        body |= {"prompt": [5] * 4000, "stream": False}
        again, expected = (each.answer("/v1/completions", body) for each in (server, cold))
        assert cached(again) >= 64
        assert again["choices"][0]["logits_hash"] == expected["choices"][0]["logits_hash"]


def test_a_long_plan_lets_chats_through_and_can_be_cancelled(reprise, cold):
    plan = {"prompt": [5] * 30_000, "candidates": [[1], [2]]}
    with Server(reprise, TRAINED, "--step-rows", 64, "--threads", 1) as server:
        with closing(server.send("/v1/candidates", plan)):
            eventually(lambda: server.metric("requests_in_progress") == 1)
            assert server.answer(CHAT, HELLO)["choices"][0]["message"]["content"] == "hello"
        plan["prompt"] = [5] * 4000
        again, expected = (each.answer("/v1/candidates", plan) for each in (server, cold))
        assert server.metric(LEFT.format("/v1/candidates")) == 1
        assert again["usage"]["cached_tokens"] > 0
        assert again["candidates"] == expected["candidates"]


@pytest.mark.parametrize(
    "large", [{"prompt": [5] * 30_000}, {"prompt": [5], "n": 128, "max_tokens": 200}]
)
def test_a_short_request_passes_a_large_one(reprise, large):
    with (
        Server(reprise, TRAINED, "--step-rows", 64, "--threads", 1, "--parallel", 2) as server,
        closing(server.send("/v1/completions", large | {"ignore_eos": True})),
    ):
        eventually(lambda: server.metric("sequences_running") > 0)
        server.answer(CHAT, HELLO)
        assert server.metric("first_token_seconds_count") < (64 if "n" in large else 2)


def test_sigterm_drains(reprise):
    with Server(reprise, TRAINED, "--parallel", 1) as server, server.connect() as idle:
        busy = [server.send(CHAT, ENDLESS | {"max_tokens": 500}) for _ in range(2)]
        streams = [events_in(connection.getresponse()) for connection in busy]
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        assert [list(stream)[-1]["usage"]["completion_tokens"] for stream in streams] == [500, 500]
        assert server.process.wait(60) == 0


def test_a_second_signal_ends_it_at_once(reprise):
    with Server(reprise, TRAINED) as server, server.connect() as idle:
        stream = events_in(server.send(CHAT, ENDLESS).getresponse())
        next(stream)
        server.process.send_signal(signal.SIGINT)
        assert idle.recv(1) == b""
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == -signal.SIGTERM


def test_a_port_that_is_taken_is_named(reprise, server):
    assert f"port {server.port}" in reprise.refusal("serve", TRAINED, "--port", server.port)


def test_a_model_without_a_tokenizer_takes_ids(reprise):
    with Server(reprise, *SMALL_HYBRID) as server:
        answer = server.answer("/v1/completions", {"prompt": [1, 2], "logprobs": 0})
        assert answer["choices"][0]["logprobs"]["tokens"][0].startswith("token_id:")
        assert "tokenizer" in server.refusal(CHAT, HELLO)


def test_bench_serve(reprise):
    options = ("--tokens", 600, "--repeats", 1, "--json")
    lines = reprise.output("bench", "serve", TRAINED, *options).splitlines()
    turn, *loads = map(json.loads, lines)
    assert turn["cached_tokens"] > 550
    assert 0 < turn["overhead_ms"] < turn["first_token_ms"]
    assert [load["clients"] for load in loads] == [1, 8, 64]
