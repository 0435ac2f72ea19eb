"""simulate --replicas."""

import pytest

from tests.support.simulation import SHAPES, as_lines, blocks, hits_in

SHAPE = "qwen3.5-9b"


def chats(count: int, turns: int) -> list[dict]:
    return [
        blocks(512 * (8 + turn), [f"{chat} {block}" for block in range(8 + turn)])
        for turn in range(turns)
        for chat in range(count)
    ]


def test_events_or_a_shared_tier_keep_what_round_robin_loses(planner):
    def summary(*options) -> dict:
        return planner.report(SHAPE, chats(7, 3), *options)["policies"]["reprise"]

    one, by_events = summary(), summary("--replicas", 3)
    in_turn = "--replicas", 3, "--routing", "round-robin"
    assert by_events["cached_tokens"] == one["cached_tokens"]
    assert by_events["requests_per_second"] > 2 * one["requests_per_second"]
    assert summary(*in_turn)["hit_rate"] == 0
    shared = summary(*in_turn, "--remote-gb-per-second", 5, "--remote-latency-ms", 1)
    assert shared["requests_by_tier"]["remote"] == 14
    assert shared["hit_rate"] == pytest.approx(one["hit_rate"], rel=0.02)
    assert summary(*in_turn, "--remote-gb-per-second", 0.1)["hit_rate"] == 0
    assert summary(*in_turn, "--remote-latency-ms", 500)["hit_rate"] == 0


def test_a_thousand_replicas(planner):
    report = planner.report(SHAPE, chats(1000, 2), "--replicas", 1000)
    assert list(report["policies"]) == ["reprise", "bound"]
    assert min(hits_in(report)[1000:]) >= 4096


def test_peers_have_no_fleet(planner):
    command = "simulate", SHAPES / SHAPE, "--requests", "-", "--replicas", 2, "--policies", "vllm"
    assert "has no fleet" in planner.reprise.refusal(*command, stdin=as_lines(chats(1, 1)))
