"""What a router and a monitor are told."""

import json
import re
from contextlib import closing

import msgpack
import zmq
from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import ROOT
from tests.support.pictures import png, question
from tests.support.router import WITH_EVENTS, events_address
from tests.support.server import CHAT, TRAINED, Server

COMPLETIONS = "/v1/completions"


class Subscriber:
    """Keeps the blocks that it has been told of, as a router does."""

    def __init__(self, server: Server) -> None:
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.rcvtimeo = 60_000
        self.socket.subscribe(b"")
        self.socket.connect(events_address(server))
        self.sequences: dict[int, list[int]] = {}
        self.counter = None
        self.removed = 0
        assert self.receive()[0] == {"type": "AllBlocksCleared"}

    def receive(self) -> list[dict]:
        topic, counter, body = self.socket.recv_multipart()
        assert topic == b""
        assert self.counter is None or int.from_bytes(counter, "big") == self.counter + 1
        self.counter = int.from_bytes(counter, "big")
        _, events, _ = msgpack.unpackb(body)
        for event in events:
            if event["type"] == "BlockRemoved":
                self.removed += len([self.sequences.pop(block) for block in event["block_hashes"]])
            elif event["type"] == "BlockStored":
                parent = event["parent_block_hash"]
                before = [] if parent is None else self.sequences[parent]
                assert len(event["token_ids"]) == event["block_size"] * len(event["block_hashes"])
                for count, block in enumerate(event["block_hashes"], 1):
                    self.sequences[block] = before + event["token_ids"][: 64 * count]
        return events

    def await_sequence(self, tokens: list[int]) -> None:
        while tokens[: len(tokens) // 64 * 64] not in self.sequences.values():
            self.receive()


def test_events_follow_the_cache_and_leave_salts_out(reprise):
    with Server(reprise, TRAINED, *WITH_EVENTS, "--cache-device-mib", 4) as server:
        early = Subscriber(server)
        server.answer(COMPLETIONS, {"prompt": [7] * 200, "max_tokens": 1, "cache_salt": "secret"})
        for first in range(10, 30):
            prompt = list(range(first, first + 300))
            server.answer(COMPLETIONS, {"prompt": prompt, "max_tokens": 1})
            early.await_sequence(prompt)
            assert [7] * 64 not in early.sequences.values()
        assert early.removed > 0
        assert server.metric("cache_evictions_total") > 0
        Subscriber(server).await_sequence(prompt)


def test_rendered_tokens_are_those_of_the_events_also_for_an_image(reprise, seeing):
    with Server(reprise, seeing, *WITH_EVENTS) as server:
        subscriber = Subscriber(server)
        first, second = (
            {"messages": [question(png(seed, 480, 320))], "max_tokens": 1} for seed in (0, 1)
        )
        tokens = server.answer(f"{CHAT}/render", first)["token_ids"]
        assert tokens != server.answer(f"{CHAT}/render", second)["token_ids"]
        assert min(tokens) >= 0
        server.answer(CHAT, first)
        subscriber.await_sequence(tokens)


def test_an_address_that_cannot_be_bound_is_refused(reprise):
    line = reprise.refusal("serve", TRAINED, "--port", 0, "--kv-events", "5557")
    assert "cannot publish --kv-events at 5557" in line


def test_metrics_have_vllms_names_and_all_that_the_manual_and_the_dashboard_name(
    reprise, mock, tmp_path
):
    name = 'a "model"\\'
    options = "--served-model-name", name, "--cache-remote", mock.address, "--lora-dir", tmp_path
    with Server(reprise, TRAINED, *options) as server:
        for _ in range(2):
            server.answer(COMPLETIONS, {"prompt": [5] * 100, "max_tokens": 8, "ignore_eos": True})
        server.await_idle()
        with closing(server.send("/metrics")) as connection:
            families = list(
                text_string_to_metric_families(connection.getresponse().read().decode())
            )
    samples = {it.name: it for family in families for it in family.samples}
    expected = {
        "prompt_tokens_total": 200,
        "prefix_cache_hits_total": 99,
        "generation_tokens_total": 16,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_count": 14,
        "e2e_request_latency_seconds_count": 2,
        "request_prompt_tokens_sum": 200,
        "kv_cache_usage_perc": 0,
        "num_preemptions_total": 0,
    }
    assert {key: samples[f"vllm:{key}"].value for key in expected} == expected
    assert samples["vllm:num_requests_waiting"].labels == {"engine": "0", "model_name": name}
    assert samples["vllm:cache_config_info"].labels["block_size"] == "64"

    known = set(samples) | {family.name for family in families}
    dashboard = json.loads((ROOT / "examples/grafana.json").read_text())
    queries = " ".join(it["expr"] for panel in dashboard["panels"] for it in panel["targets"])
    assert set(re.findall(r"(?:reprise_|vllm:)\w+", queries)) <= known
    table = (ROOT / "docs/fleet.md").read_text().partition("| Of | Ours")[2].partition("\n\n")[0]
    for line in table.splitlines()[2:]:
        for prefix, cell in zip(["reprise_", "vllm:"], line.split("|")[2:4], strict=True):
            assert {prefix + found for found in re.findall(r"`(\w+)`", cell)} <= known
