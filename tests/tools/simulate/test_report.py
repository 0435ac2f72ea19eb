"""Costs, the figures that follow from them, and the three forms of output."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from pytest import approx

from tests.support.command import ROOT, SMALL_HYBRID
from tests.support.simulation import SHAPES, as_lines, blocks

# Every rate is so high that its part takes no time.
FREE = {
    "profile_version": 1,
    "device": "A made-up card",
    "kind": "cuda",
    "device_memory_mib": 80_000,
    "host_memory_mib": 100_000,
    "operation_us": 0,
    "lookup_ns_per_token": 0,
    "weight_gb_per_second": 1e9,
    "activation_gb_per_second": 1e9,
    "scan_tflops": 1e9,
    "ram_gb_per_second": 1e9,
    "product_tflops_by_rows": {"1": 1e9},
    "attention_tflops_by_rows": {"1": 1e9},
}

# The 9B shape, from its config: 24 recurrent layers and 8 of attention, each with an MLP.
# All that follows the last attention is computed for one row only.
LAST = 4096 * (4096 + 3 * 12288)
TRUNK = 4096 * (24 * (8192 + 4096 + 64 + 4096) + 8 * (8192 + 2048 + 4096) + 32 * 3 * 12288) - LAST
HEAD = 4096 * 248_320 + LAST
KV_BYTES = 8 * 2 * 4 * 256 * 2
STATE_BYTES = 24 * 32 * 128 * 128 * 4
COLD_THEN_HIT = [blocks(10_000, list(range(20))), blocks(10_000, [*range(16), -1, -2, -3, -4])]


@pytest.fixture
def profile(tmp_path):
    def write(**rates) -> tuple[str, Path]:
        path = tmp_path / "profile.json"
        path.write_text(json.dumps(FREE | rates))
        return "--profile", path

    return write


@pytest.mark.parametrize(
    ("rates", "cold", "hit"),
    [
        (
            {"product_tflops_by_rows": {"1": 100}},
            2 * TRUNK * 10_000 / 1e11,
            2 * TRUNK * 1808 / 1e11,
        ),
        ({"weight_gb_per_second": 100}, 2 * 2 * (TRUNK + HEAD) / 1e8, 2 * (TRUNK + HEAD) / 1e8),
        (
            {"attention_tflops_by_rows": {"1": 100}},
            8 * 4 * 4096 * sum(range(1, 10_001)) / 1e11,
            8 * 4 * 4096 * sum(range(8193, 10_001)) / 1e11,
        ),
        ({"lookup_ns_per_token": 1000}, 0, 8.192),
        # A step of 8,192 rows takes as long as 4,000 rows do in short steps.
        (
            {"product_tflops_by_rows": {"1000": 100, "2000": 100, "8192": 204.8}},
            2 * TRUNK * (4000 + 1808) / 1e11,
            2 * TRUNK * 1808 / 1e11,
        ),
    ],
)
def test_each_part_of_the_cost_follows_from_the_shape(planner, profile, rates, cold, hit):
    reprise = planner.report("qwen3.5-9b", COLD_THEN_HIT, *profile(**rates))["policies"]["reprise"]
    assert reprise["cached_tokens"] == [0, 8192]
    assert reprise["prefill_ms"] == approx([cold, hit], rel=0.005, abs=0.01)


def test_a_mixture_pays_for_the_experts_that_a_step_touches(planner, profile):
    def times(**rates) -> list[float]:
        requests = [blocks(length, [length]) for length in (1, 8, 500)]
        report = planner.report("qwen3.5-35b-a3b", requests, *profile(**rates))
        return report["policies"]["reprise"]["prefill_ms"]

    # The last layer's experts see one row.
    expert_bytes = 39 * 3 * 512 * 2048 * 2
    one, eight, many = times(weight_gb_per_second=100)
    touched = 256 * (1 - (1 - 8 / 256) ** 8)
    more = [(experts - 8) * expert_bytes / 1e8 for experts in (touched, 256)]
    assert [eight - one, many - one] == approx(more, rel=0.005)
    # Some 2.4 billion weights of the trunk are active, of 33.
    assert times(product_tflops_by_rows={"1": 1})[2] == approx(500 * 2 * 2.4, rel=0.03)


@pytest.mark.parametrize(
    ("tier", "options"),
    [
        ("ram", ()),
        ("disk", ("--cache-ram-mib", 0, "--cache-disk-mib", 9000, "--cache-restore", "always")),
    ],
)
def test_a_hit_pays_for_its_tier(planner, profile, tier, options):
    rates = profile(**{f"{tier}_gb_per_second": 10})
    report = planner.report(
        "qwen3.5-9b", COLD_THEN_HIT, *rates, "--cache-device-mib", 200 * (tier == "disk"), *options
    )
    reprise = report["policies"]["reprise"]
    assert reprise["requests_by_tier"][tier] == 1
    assert reprise["prefill_ms"][1] == approx((8192 * KV_BYTES + STATE_BYTES) / 1e7, rel=0.01)


def test_a_slow_disk_is_passed_over(planner):
    disk = ("--cache-device-mib", 200, "--cache-ram-mib", 0, "--cache-disk-mib", 9000)
    for rate, hit in [(50, 8192), (0.05, 0)]:
        hits = planner.hits(
            "reprise", "qwen3.5-9b", COLD_THEN_HIT, *disk, "--disk-gb-per-second", rate
        )
        assert hits == [0, hit]


def test_the_knee_and_where_tiers_break_even(planner, profile):
    token_ms = 2 * TRUNK / 1e11
    rates = {
        "product_tflops_by_rows": {"1": 100},
        "ram_gb_per_second": 0.5,
        "disk_gb_per_second": 0.2,
    }
    report = planner.report("qwen3.5-9b", COLD_THEN_HIT, *profile(**rates))
    assert report["tiers"]["disk"]["beats_reading_from"] is None
    even = STATE_BYTES / (token_ms * 0.5e6 - KV_BYTES)
    assert even <= report["tiers"]["ram"]["beats_reading_from"] < even + 64

    report = planner.report(
        "qwen3.5-9b", COLD_THEN_HIT, *profile(**rates, weight_gb_per_second=1000)
    )
    (curve,) = report["cost_curves"]
    assert 10_000 - curve["knee"]["hit"] == int(2 * TRUNK / 1e9 / token_ms + 1e-6)


def test_percentiles_throughput_and_the_queue(planner, profile):
    rate = profile(product_tflops_by_rows={"1": 2 * TRUNK / 1e9})
    # A token takes a millisecond. All but the last arrive at once.
    requests = [blocks(10 * i, [i], timestamp=0 if i < 10 else 1000) for i in range(1, 11)]
    report = planner.report("qwen3.5-9b", requests, *rate)
    reprise = report["policies"]["reprise"]
    assert reprise["first_token_ms"] == approx({"p50": 50, "p90": 90, "p99": 100, "max": 100}, 1e-3)
    assert reprise["queued_first_token_ms"] == approx(
        {"p50": 100, "p90": 360, "p99": 450, "max": 450}, 1e-3
    )
    assert reprise["requests_per_second"] == approx(10 / 0.55, 1e-3)
    assert reprise["load"] == approx(0.55, 1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"profile_version": 99}, "this release reads up to"),
        ({"scan_tflops": 0}, "scan_tflops is 0"),
        ({"kind": "tpu"}, "it must be cuda or cpu"),
        ({"product_tflops_by_rows": {}}, "at least one number of rows"),
        ({"product_tflops_by_rows": {"8k": 5}}, "its key '8k' must be a number of rows"),
    ],
)
def test_bad_profiles(planner, profile, change, cause):
    command = ("simulate", SHAPES / "small-hybrid", "--requests", "-", *profile(**change))
    assert cause in planner.reprise.refusal(*command)


def test_calibrate_writes_what_predict_and_simulate_read(anywhere, planner, tmp_path):
    path = tmp_path / "profile.json"
    quick = (*SMALL_HYBRID, "--step-rows", 128, "--repeats", 1, "--threads", 1)
    anywhere.output(
        "bench", "calibrate", *quick, "--tokens", 256, "--cache-dir", tmp_path / "disk", "-o", path
    )
    assert not any((tmp_path / "disk").iterdir())
    assert json.loads(path.read_text())["disk_gb_per_second"] > 0

    output = anywhere.output(
        "bench",
        "predict",
        *quick,
        "--tokens",
        400,
        "--cache-ram-mib",
        64,
        "--profile",
        path,
        "--json",
    )
    *cases, summary = map(json.loads, output.splitlines())
    assert [case["cached_tokens"] for case in cases] == [0, 100, 200, 300, 360, 360, 388, 396]
    assert cases[5]["tier"] == "ram"
    assert summary["worst_error_percent"] == max(abs(case["error_percent"]) for case in cases)

    report = planner.report(
        "small-hybrid", [blocks(400, [1])], "--profile", path, "--step-rows", 128
    )
    assert report["profile"]["calibrated"] and not report["profile"]["caveat"]
    assert json.loads(path.read_text())["weights"] == summary["encodings"] == "bf16"
    assert report["policies"]["reprise"]["prefill_ms"] == approx(
        [cases[0]["predicted_ms"]], abs=2e-3
    )


@pytest.fixture(scope="module")
def chats() -> str:
    command = [sys.executable, ROOT / "examples/traffic/chats.py", "200"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_size_of_the_sweep_is_a_run_with_that_budget_on_any_threads(planner, chats):
    sweep = ("--sweep-mib", "8192,1024")
    report = planner.report("qwen3.5-9b", chats, *sweep, "--threads", 3)
    assert report == planner.report("qwen3.5-9b", chats, *sweep, "--threads", 1)
    assert report["sweep"]["mib"] == [1024, 8192]
    small = planner.report("qwen3.5-9b", chats, "--cache-device-mib", 1024, "--cache-ram-mib", 0)
    for name in ["reprise", "vllm", "sglang"]:
        low, high = report["sweep"]["hit_rate"][name]
        assert small["policies"][name]["hit_rate"] == low < high


@pytest.mark.parametrize(
    ("options", "words"),
    [((), ""), (("--weights", "q4_k"), "not q4_k and bf16"), (("--kv", "int8"), "bf16 and int8")],
)
def test_says_when_the_profile_was_timed_on_other_encodings(planner, options, words):
    caveat = planner.report("qwen3.5-9b", COLD_THEN_HIT, *options)["profile"]["caveat"]
    assert words in caveat and bool(caveat) == bool(words)
    arguments = "simulate", SHAPES / "qwen3.5-9b", "--requests", "-", *options
    assert caveat in planner.reprise.output(*arguments, stdin=as_lines(COLD_THEN_HIT))


def test_the_table_has_the_reports_figures_and_says_what_they_rest_on(planner, profile, chats):
    options = (*profile(product_tflops_by_rows={"1": 500}), "--sweep-mib", 512)
    report = planner.report("qwen3.5-9b", chats, *options)
    table = planner.reprise.output(
        "simulate", SHAPES / "qwen3.5-9b", "--requests", "-", *options, stdin=chats
    )
    (row,) = (line for line in table.splitlines() if line.startswith("Tokens read again"))
    assert row.split()[3:] == [f"{it['tokens_read_again']:,}" for it in report["policies"].values()]
    for words in ["NOT calibrated", "August 2026", "512 MiB", "(assumed)", "Knee"]:
        assert words in table
    for policy in report["policies"].values():
        assert (
            sum(policy["requests_by_hit_length"]) == sum(policy["requests_by_tier"].values()) == 200
        )


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.elements: list[tuple[str, dict]] = []
        self.report = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs) -> None:
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data) -> None:
        if self.elements and self.elements[-1][1].get("id") == "report":
            self.report += data


def test_the_table_and_the_page_give_the_share_of_decoding(planner, chats, tmp_path):
    options = "--requests", "-", "--sweep-requests", 0, "--html", tmp_path / "page.html"
    table = planner.reprise.output("simulate", SHAPES / "qwen3.5-9b", *options, stdin=chats)
    policies = json.loads(Page(tmp_path / "page.html").report)["policies"].values()
    for policy in policies:
        reading = policy["requests_per_second"] / policy["prompts_per_second"]
        assert 0 < policy["decoding_share"] == approx(1 - reading)
    (row,) = (line for line in table.splitlines() if line.startswith("Time spent decoding"))
    assert row.split()[3:] == [f"{policy['decoding_share']:.1%}" for policy in policies]
    assert "percent(policy.decoding_share)" in (tmp_path / "page.html").read_text()


def test_text_from_a_trace_stays_text_in_the_page(planner, tmp_path):
    markup = "</script><!--<img src=x onerror=alert(1)>&amp;/*report*/"
    pages = []
    for words in ["plain", markup]:
        requests = tmp_path / words.replace("/", "")
        edit = blocks(1100, [1, 2, 4], id=words)
        requests.write_text(
            as_lines([blocks(9000, list(range(1, 19))), edit, edit | {"timestamp": words}])
        )
        command = ("simulate", SHAPES / "qwen3.5-9b", "--requests", requests, "--policies", "vllm")
        assert planner.reprise.call(*command, "--html", tmp_path / "page.html").returncode == 1
        pages.append(Page(tmp_path / "page.html"))
    assert pages[1].elements == pages[0].elements
    assert not any({"src", "href"} & set(attributes) for _, attributes in pages[1].elements)
    report = json.loads(pages[1].report)
    assert report["costliest_misses"]["requests"][0]["id"] == markup
    assert "</script>" in report["bad_lines"][0]["message"]
    for sink in ["innerHTML", "outerHTML", "insertAdjacentHTML", "document.write", "eval("]:
        assert sink not in (tmp_path / "page.html").read_text()
