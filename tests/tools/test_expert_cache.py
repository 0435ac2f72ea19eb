"""Experts in host memory, as a user meets them."""

import json
import os

import pytest

from tests.reference.real_text import varied_text
from tests.support.checkpoints import save_seeded
from tests.support.command import ROOT, SMALL_HYBRID, Reprise, parse_answers, results
from tests.support.gguf_files import in_turn
from tests.support.mixtures import MixtureConversion

SHAPES = ROOT / "examples/shapes"
SMALL = (SHAPES / "small-mixture", "--random-weights")
REQUEST = {"prompt": list(range(200)), "max_tokens": 20, "ignore_eos": True, "temperature": 0}


def test_one_line_gives_the_split_and_the_timings_give_the_hits(anywhere):
    done = anywhere.call(
        "run", *SMALL, "--expert-cache", 42, "--requests", "-", stdin=json.dumps(REQUEST)
    )
    assert "the device holds up to 42 of 120 experts" in done.stderr
    timings = json.loads(done.stdout)["timings"]
    assert timings["expert_hits"] > 0 and timings["expert_misses"] > 0
    assert timings["expert_fetched_bytes"] >= timings["expert_misses"] * 3 * 64 * 128 * 2
    for choice in ["auto", 120]:
        plain = anywhere.call(
            "run", *SMALL, "--expert-cache", choice, "--requests", "-", stdin=json.dumps(REQUEST)
        )
        assert "expert" not in plain.stdout + plain.stderr
        assert parse_answers(plain.stdout) == parse_answers(done.stdout)


@pytest.mark.parametrize("activations", ["bf16", "int8"])
def test_layers_and_halves_may_differ_in_encoding(anywhere, tmp_path, activations):
    save_seeded("qwen3_next", tmp_path / "source")
    kinds = in_turn("Q8_0", "Q4_0", "Q5_1", "F16", "IQ4_NL")
    model = (
        MixtureConversion(tmp_path / "source", kinds).write(tmp_path / "model.gguf"),
        "--activations",
        activations,
    )
    expected = anywhere.answers([REQUEST], *model)
    for count in [0, 17]:
        assert anywhere.answers([REQUEST], *model, "--expert-cache", count) == expected


def test_a_cache_folder_serves_every_split(anywhere, tmp_path):
    disk = "--cache-dir", tmp_path, "--cache-restore", "always"
    cold = anywhere.answers([REQUEST], *SMALL, *disk)
    warm = anywhere.answers([REQUEST], *SMALL, *disk, "--expert-cache", 5)
    assert warm[0]["cache"]["tier"] == "disk" and results(warm) == results(cold)


def test_a_model_that_does_not_fit_a_card_gets_a_split(reprise, tmp_path):
    config = json.loads((SMALL[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_experts": 4096}))

    def fit(mebibytes: int, *options) -> dict:
        planner = Reprise(reprise.binary, "--device-memory-mib", str(mebibytes))
        return json.loads(
            planner.output("inspect", tmp_path, "--random-weights", "--json", *options)
        )["memory"]["fit"]

    assert "cached_experts" not in fit(4000)
    assert 0 < fit(900)["cached_experts"] < fit(1400)["cached_experts"] < 5 * 4096
    assert fit(900)["context"] == 16384
    assert "not enough memory for one layer's experts" in fit(600)["refusal"]
    assert "for an --expert-cache of 20,000" in fit(900, "--expert-cache", 20000)["refusal"]


def test_too_little_host_memory_is_refused_before_loading(reprise, tmp_path):
    config = json.loads((SHAPES / "qwen3.5-122b-a10b/config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"num_experts": 4096, "num_hidden_layers": 24})
    )
    line = reprise.refusal("run", tmp_path, "--random-weights", "--expert-cache", 100)
    assert "not enough host memory for the experts" in line and "1,771,520 MiB needed" in line


@pytest.mark.parametrize("value", ["-1", "half", "1.5", ""])
def test_a_bad_size_is_refused(reprise, value):
    done = reprise.call("run", *SMALL, "--expert-cache", value)
    assert done.returncode != 0 and "neither auto nor a number of experts" in done.stderr


def test_a_dense_model_has_none(reprise):
    assert "is for a mixture of experts" in reprise.refusal(
        "run", *SMALL_HYBRID, "--expert-cache", 4
    )


def bench(command, *options) -> list[dict]:
    arguments = "bench", "experts", *SMALL, "--tokens", 10, "--json", "--expert-cache", 40
    return [json.loads(line) for line in command.output(*arguments, *options).splitlines()]


def test_bench_replays_what_it_recorded(anywhere, tmp_path):
    rates, _ = bench(anywhere, "--repeats", 150, "--record", tmp_path / "routes")
    assert bench(anywhere, "--repeats", 2, "--routes", tmp_path / "routes")[0]["tokens"] == 150
    assert 0 < rates["hit_rate"] < rates["optimum_hit_rate"]
    assert rates["lru_hit_rate"] < rates["optimum_hit_rate"]


def test_bench_knows_the_other_policies(reprise, tmp_path):
    """Three routes in turn, of which 40 of 45 experts fit: the worst case of LRU."""
    lines = [json.dumps([[first, first + 1, first + 2]] * 5) for first in [0, 3, 6] * 100]
    (tmp_path / "routes").write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())
    rates, _ = bench(reprise, "--repeats", 1, "--routes", tmp_path / "routes")
    assert rates["lru_hit_rate"] == 0 and rates["fixed_set_hit_rate"] == pytest.approx(40 / 45)
    assert rates["optimum_hit_rate"] == pytest.approx(40 / 45 * 99 / 100)
    assert rates["hit_rate"] > 0.6
    (tmp_path / "routes").write_text(lines[0] + "\n" + lines[0].replace("2", "24"))
    done = reprise.call(
        "bench", "experts", *SMALL, "--expert-cache", 4, "--routes", tmp_path / "routes"
    )
    assert "line 2 must have 5 lists, each of 3 different experts from 0 to 23" in done.stderr


def test_bench_draws_routes_for_a_hit_rate(anywhere):
    (figures,) = bench(anywhere, "--hit-rate", 0.85, "--repeats", 200)
    assert figures["hit_rate"] == pytest.approx(0.85, abs=0.02)


@pytest.mark.skipif("REPRISE_LARGE_TESTS" not in os.environ, reason="set REPRISE_LARGE_TESTS")
def test_beats_lru_and_any_fixed_set_on_real_routes(reprise, tmp_path):
    (tmp_path / "text").write_text(varied_text())
    options = "--text", tmp_path / "text", "--expert-cache", 269, "--repeats", 1, "--json"
    output = reprise.output(
        "bench", "experts", "ibm-granite/granite-3.1-1b-a400m-instruct", *options
    )
    print(output)
    rates = json.loads(output.splitlines()[0])
    assert rates["hit_rate"] >= max(rates["lru_hit_rate"], rates["fixed_set_hit_rate"])
