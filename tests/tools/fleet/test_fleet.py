"""Replicas behind the real router, with and without a real store. `pytest -s` prints the hits."""

import json
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.command import Reprise
from tests.support.router import WITH_EVENTS, handover_router, router_of
from tests.support.server import CHAT, TRAINED, Endpoint, Server, cached, essence, user
from tests.support.simulation import Simulator

SMALL = ("--context", 4096, "--threads", 1)
WORDS = ["ship", "lamp", "north", "rope", "stone", "ledger", "salt", "tide", "gull", "mast"]
MIB_EACH = 32
RECORD_KEY = ("--record-key", "one key for all replicas")


def prose(seed: int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words))


class Agent:
    """All have one system prompt. Each has a task of its own, and a tool's result in each turn."""

    def __init__(self, number: int, task_words: int = 120) -> None:
        self.number = number
        self.messages = [{"role": "system", "content": prose(0, 70)}]
        self.messages.append(user(f"{number}: {prose(1000 + number, task_words)}"))
        self.turns: list[tuple[dict, dict]] = []

    def turn(self, endpoint: Endpoint) -> dict:
        body = {"model": "chat", "messages": list(self.messages), "max_tokens": 6, "temperature": 0}
        answer = endpoint.answer(CHAT, body)
        self.turns.append((body, answer))
        result = prose(self.number * 100 + len(self.turns), 15)
        self.messages += [{"role": "assistant", "content": "Go on."}, user(result)]
        return answer


def take_turns(agents: list[Agent], endpoint: Endpoint, turns: int, at_once: int = 3) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        for _ in range(turns):
            list(pool.map(lambda agent: agent.turn(endpoint), agents))


def hit_rate(agents: list[Agent]) -> float:
    answers = [answer for agent in agents for _, answer in agent.turns]
    return sum(map(cached, answers)) / sum(answer["usage"]["prompt_tokens"] for answer in answers)


@contextmanager
def replicas_of(reprise, count: int, *options, traces=None) -> Iterator[list[Server]]:
    with ExitStack() as stack:
        records = [
            ("--record", traces / f"{i}.jsonl", *RECORD_KEY) if traces else () for i in range(count)
        ]
        yield [
            stack.enter_context(Server(reprise, TRAINED, *SMALL, *WITH_EVENTS, *options, *record))
            for record in records
        ]


def simulated_rate(reprise: Reprise, traces, *options) -> float:
    lines = "".join(path.read_text() for path in traces.glob("*.jsonl"))
    report = Simulator(reprise).report(TRAINED, lines, "--replicas", 3, *options)
    return report["policies"]["reprise"]["hit_rate"]


def await_saves(replicas: list[Server]) -> None:
    """A request that hands over is answered once all earlier saves have ended."""
    body = {"prompt": [1], "max_tokens": 1, "kv_transfer_params": {"do_remote_decode": True}}
    for replica in replicas:
        replica.answer("/v1/completions", body)


def test_conversations_outlive_their_replica(reprise, bucket):
    shared = "--cache-remote", bucket, "--cache-restore", "always"
    agents = [Agent(number) for number in range(9)]
    with replicas_of(reprise, 3, *shared) as replicas, router_of(replicas) as router:
        take_turns(agents, router, 3)
        await_saves(replicas)
        victim = max(replicas, key=lambda it: it.metric("generated_tokens_total"))
        victim.process.kill()
        victim.process.wait()
        take_turns(agents, router, 2)
    for agent in agents:
        before, after = (answer for _, answer in agent.turns[2:4])
        assert cached(after) >= before["usage"]["prompt_tokens"] - 64 - 16
    assert "remote" in {agent.turns[3][1]["choices"][0]["cache"]["tier"] for agent in agents}

    with replicas_of(reprise, 1, *shared) as (new,):
        agents.append(Agent(99))
        assert cached(agents[-1].turn(new)) >= 128
    with Server(reprise, TRAINED, *SMALL, "--no-cache") as cold:
        for body, answer in [turn for agent in agents for turn in agent.turns[-2:]]:
            assert essence(answer) == essence(cold.answer(CHAT, body))


def test_the_simulator_agrees_with_replicas_that_share_a_tier(reprise, bucket, tmp_path):
    shared = "--cache-remote", bucket, "--cache-restore", "always"
    agents = [Agent(number) for number in range(8)]
    with (
        replicas_of(reprise, 3, *shared, traces=tmp_path) as replicas,
        router_of(replicas, "round_robin") as router,
    ):
        for agent in agents * 6:
            agent.turn(router)
            # The simulator's saves take no time.
            await_saves(replicas)
    simulated = simulated_rate(reprise, tmp_path, *shared, "--routing", "round-robin")
    print(f"\nwith a shared tier: {hit_rate(agents):.3f}, simulated {simulated:.3f}")
    assert simulated == pytest.approx(hit_rate(agents), rel=0.02)


def test_events_make_three_small_replicas_one_large(reprise, tmp_path):
    def served(count: int, policy: str) -> list[Agent]:
        agents = [Agent(number, task_words=200) for number in range(20)]
        memory = "--cache-device-mib", 3 * MIB_EACH // count
        with (
            replicas_of(reprise, count, *memory) as replicas,
            router_of(replicas, policy) as router,
        ):
            take_turns(agents, router, 1)
            take_turns(agents, router, 5, at_once=2)
        return agents

    measure, in_turn = hit_rate(served(1, "round_robin")), hit_rate(served(3, "round_robin"))
    routed = served(3, "kv_aware")
    by_events = hit_rate(routed)
    # In the order in which they were asked. That of a recording depends on this machine's load.
    bodies = [agent.turns[turn][0] for turn in range(6) for agent in routed]
    (tmp_path / "turns.jsonl").write_text("".join(json.dumps(body) + "\n" for body in bodies))
    simulated = simulated_rate(reprise, tmp_path, "--cache-device-mib", MIB_EACH, "--in-flight", 2)
    print(f"\none replica: {measure:.3f}, round robin {in_turn:.3f}, events {by_events:.3f}")
    print(f"events, simulated: {simulated:.3f}")
    assert in_turn < 0.7 * measure
    assert by_events >= 0.95 * measure
    assert simulated == pytest.approx(by_events, rel=0.02)


@pytest.mark.parametrize(
    "path, body",
    [
        ("/v1/responses", {"input": prose(1, 300), "max_output_tokens": 16}),
        ("/v1/completions", {"prompt": prose(2, 300), "max_tokens": 2}),
    ],
)
def test_a_router_that_starts_late_finds_what_is_there(reprise, path, body):
    with replicas_of(reprise, 3) as replicas:
        replicas[1].answer(path, body)
        with router_of(replicas) as router:
            for _ in range(6):
                router.answer(path, body | {"model": "chat"})
        assert replicas[1].metric("cached_tokens_total") > 6 * 256


def test_one_replica_reads_the_prompt_and_another_answers(reprise, bucket):
    messages = [user(prose(1, 400))]
    bodies = {
        CHAT: {"messages": messages, "max_tokens": 20},
        "/v1/messages": {"messages": [user(prose(2, 400))], "max_tokens": 20},
        "/v1/responses": {"input": prose(3, 400), "max_output_tokens": 20},
    }

    def hash_in(answer: dict) -> str:
        return answer.get("choices", [answer])[0]["logits_hash"]

    with (
        replicas_of(reprise, 2, "--cache-remote", bucket) as (prefill, decode),
        handover_router(prefill, decode) as router,
        Server(reprise, TRAINED, *SMALL, "--no-cache") as alone,
    ):
        for path, fields in bodies.items():
            body = fields | {"model": "chat", "temperature": 0.8, "seed": 1}
            before = decode.metric("prompt_tokens_total") - decode.metric("cached_tokens_total")
            assert hash_in(router.answer(path, body)) == hash_in(alone.answer(path, body))
            computed = decode.metric("prompt_tokens_total") - decode.metric("cached_tokens_total")
            assert 0 < computed - before <= 64
        assert decode.metric('cache_hit_tokens_total{tier="remote"}') > 3 * 400
        assert decode.metric('cache_read_bytes_total{tier="remote"}') > 0
        assert prefill.metric('cache_written_bytes_total{tier="remote"}') > 0
