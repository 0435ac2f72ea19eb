"""Mixtures of experts from checkpoints: exact reuse, every layout, and clear refusals."""

import json
import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.support.checkpoints import save_seeded
from tests.support.command import ROOT, parse_answers, results
from tests.support.mixtures import TYPES, add_mtp_layer, changed_copy
from tests.support.workers import shared_folder

SHAPES = ROOT / "examples/shapes"
SMALL = (SHAPES / "small-mixture", "--random-weights")
TOKENS = np.random.default_rng(3).integers(0, 256, 200).tolist()
REQUESTS = [
    {"prompt": TOKENS[:length], "max_tokens": 8, "ignore_eos": True, "temperature": 0}
    for length in (3, 150, 200)
]


@pytest.fixture(scope="session")
def mixture(tmp_path_factory):
    def fill(folder):
        heads = {"head_dim": 64, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
        save_seeded("qwen3_5_moe", folder, max_position_embeddings=16384, **heads)

    return shared_folder(tmp_path_factory, "mixture", fill)


def tie_all_logits(tensors: dict) -> None:
    """Then all rows take the first three experts, and the others get none."""
    for name in tensors:
        if name.endswith("mlp.gate.weight"):
            tensors[name].zero_()


def tie_in_pairs(tensors: dict) -> None:
    """Every row's third expert then ties with its fourth."""
    for name in tensors:
        if name.endswith("mlp.gate.weight"):
            tensors[name][6:] = tensors[name][:6]


@pytest.fixture(params=["spread", "all tied", "tied in pairs", "one expert"])
def routed(request, mixture, tmp_path):
    ties = {"spread": None, "tied in pairs": tie_in_pairs}.get(request.param, tie_all_logits)
    used = 1 if request.param == "one expert" else 3
    return changed_copy(mixture, tmp_path / "routed", ties, num_experts_per_tok=used)


def test_verify_and_the_tree_are_exact(anywhere, routed):
    """The benchmark fails if sharing changes a bit."""
    assert "checks passed" in anywhere.output("verify", routed)
    sizes = "--tokens", "35,256", "--candidates", 8, "--repeats", 1
    assert len(anywhere.output("bench", "tree", routed, "--json", *sizes).splitlines()) == 2


def test_the_ledger_is_exact(anywhere, routed, request):
    is_slow = "cpu" in anywhere.options and "pairs" not in request.node.name
    if is_slow and "REPRISE_LARGE_TESTS" not in os.environ:
        pytest.skip("set REPRISE_LARGE_TESTS")
    lines = anywhere.output("bench", "ledger", routed, "--json", "--tokens", 1200).splitlines()
    assert sum(json.loads(line)["cached_tokens"] > 1000 for line in lines) >= 7


def test_a_tie_goes_to_the_lower_index(anywhere, mixture, tmp_path):
    def spoil_from(first: int):
        def change(tensors: dict) -> None:
            tie_all_logits(tensors)
            for expert in range(first, 12):
                tensors[f"model.layers.1.mlp.experts.{expert}.down_proj.weight"].neg_()

        return anywhere.answers(REQUESTS, changed_copy(mixture, tmp_path / str(first), change))

    assert spoil_from(12) == spoil_from(3) != spoil_from(2)


@pytest.mark.parametrize("options", ["--spec 8", "--weights q4_0 --activations int8 --kv int8"])
def test_verify_passes_with(anywhere, options):
    assert "checks passed" in anywhere.output("verify", *SMALL, *options.split())


@pytest.mark.parametrize("kv", ["bf16", "fp16", "k16v8", "int8", "int8-rot", "k8v4", "q4_0"])
def test_each_kv_format_comes_back_from_the_disk(anywhere, tmp_path, kv):
    options = *SMALL, "--kv", kv, "--cache-dir", tmp_path, "--cache-restore", "always"
    cold, warm = (anywhere.answers(REQUESTS[2:], *options) for _ in range(2))
    assert cold[0]["usage"]["cached_tokens"] == 0 and warm[0]["usage"]["cached_tokens"] >= 128
    assert results(warm) == results(cold)


def test_comes_back_from_ram(anywhere):
    others = [REQUESTS[2] | {"prompt": [first, *TOKENS]} for first in range(300, 304)]
    budgets = "--cache-device-mib", 1, "--cache-ram-mib", 64
    cold, *_, warm = anywhere.answers([REQUESTS[2], *others, REQUESTS[2]], *SMALL, *budgets)
    assert warm["usage"]["cached_tokens"] >= 128 and warm["cache"]["tier"] == "ram"
    assert results([warm]) == results([cold])


def test_drafts_with_an_mtp_layer_that_has_experts(anywhere, mixture, tmp_path):
    folder = changed_copy(mixture, tmp_path / "mtp", add_mtp_layer)
    drafts = "--spec", 4, "--drafter", "mtp"
    lines = "".join(json.dumps(request) + "\n" for request in REQUESTS)
    output = anywhere.output("run", folder, *drafts, "--requests", "-", stdin=lines)
    assert all(json.loads(line)["timings"]["drafted_tokens"] > 0 for line in output.splitlines())
    drafted = parse_answers(output)
    assert results(drafted) == results(anywhere.answers(REQUESTS, folder))


@pytest.mark.parametrize("name", TYPES)
def test_stacked_and_separate_experts_give_the_same_bits(reprise, tmp_path, name):
    save_seeded(name, tmp_path / "published")
    save_seeded(name, tmp_path / "stacked", stacked=True)
    names = [
        set(load_file(tmp_path / each / "model.safetensors")) for each in ["published", "stacked"]
    ]
    assert any(name.endswith("gate_up_proj") for name in names[1] - names[0])
    expected = reprise.answers(REQUESTS, tmp_path / "published")
    assert reprise.answers(REQUESTS, tmp_path / "stacked") == expected


def test_one_layer_may_be_stacked_and_programs_follow(reprise, mixture, tmp_path):
    def stack(tensors: dict) -> None:
        start = "model.layers.2.mlp.experts."
        gate, up, down = (
            torch.stack([tensors.pop(f"{start}{i}.{part}_proj.weight") for i in range(12)])
            for part in ["gate", "up", "down"]
        )
        tensors |= {start + "gate_up_proj": torch.cat([gate, up], 1), start + "down_proj": down}

    folder = changed_copy(mixture, tmp_path / "mixed", stack)
    expected = reprise.answers(REQUESTS, mixture)
    assert reprise.answers(REQUESTS, folder) == expected
    compiler = type(reprise)(reprise.binary)
    for options in [(), ("--unfused",)]:
        compiler.output("compile", folder, "-o", tmp_path / "model.rpx", *options)
        assert reprise.answers(REQUESTS, tmp_path / "model.rpx") == expected


def test_fp8_experts_stay_packed_and_give_the_bits_of_their_values(anywhere, mixture, tmp_path):
    def quantise(tensors: dict, keeps_codes: bool) -> None:
        for name in [name for name in tensors if ".experts." in name]:
            codes = (tensors[name].float() * 256).to(torch.float8_e4m3fn)
            tensors[name] = codes if keeps_codes else (codes.float() / 256).bfloat16()
            if keeps_codes:
                tensors[name + "_scale_inv"] = torch.full((1, 1), 1 / 256)

    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    packed = changed_copy(
        mixture, tmp_path / "fp8", lambda it: quantise(it, True), quantization_config=config
    )
    twin = changed_copy(mixture, tmp_path / "twin", lambda it: quantise(it, False))
    assert (
        "fp8" in json.loads(anywhere.output("inspect", packed, "--json"))["program"]["matrix_bytes"]
    )
    assert anywhere.answers(REQUESTS, packed) == anywhere.answers(REQUESTS, twin)


EXPERT = "model.layers.1.mlp.experts.{}.{}_proj.weight"


def without(*names: str):
    return lambda tensors: [tensors.pop(name) for name in names]


def with_zeros(name: str, *shape: int):
    return lambda tensors: tensors.update({name: torch.zeros(shape)})


@pytest.mark.parametrize(
    ("change", "config", "words"),
    [
        (without(EXPERT.format(7, "up")), {}, "experts.7.up_proj.weight is missing"),
        (without(EXPERT.format(0, "gate")), {}, "experts.0.gate_proj.weight is missing"),
        (without(EXPERT.format(0, "down")), {}, "experts.0.down_proj.weight is missing"),
        (
            without("model.layers.0.mlp.shared_expert_gate.weight"),
            {},
            "expert_gate.weight is missing",
        ),
        (with_zeros(EXPERT.format(3, "down"), 128, 56), {}, "[128, 56]; the model needs [128, 64]"),
        (
            None,
            {"num_experts": 11},
            "gate.weight has the shape [12, 128]; the model needs [11, 128]",
        ),
        (None, {"num_experts": 5000}, "num_experts is 5000"),
        (None, {"num_experts_per_tok": 13}, "num_experts_per_tok is 13; num_experts is only 12"),
        (None, {"num_experts": 64, "num_experts_per_tok": 33}, "at most 32 are supported"),
        (None, {"moe_intermediate_size": 60}, "moe_intermediate_size is 60"),
        (None, {"shared_expert_intermediate_size": None}, "shared_expert_intermediate_size is"),
    ],
)
def test_a_fault_gets_one_clear_line(reprise, mixture, tmp_path, change, config, words):
    assert words in reprise.refusal(
        "run", changed_copy(mixture, tmp_path / "bad", change, **config)
    )


@pytest.mark.parametrize(
    ("shape", "billions", "active"),
    [
        ("qwen3.5-35b-a3b", 34.7, 2.9),
        ("qwen3-30b-a3b", 30.5, 3.0),
        ("qwen3-next-80b-a3b", 79.7, 3.6),
        ("qwen3.5-122b-a10b", 122.1, 9.0),
    ],
)
def test_inspect_counts_the_weights_that_a_step_reads(reprise, shape, billions, active):
    report = json.loads(reprise.output("inspect", SHAPES / shape, "--random-weights", "--json"))
    program, experts = report["program"], report["program"]["experts"]
    one, *_, many = experts["steps"]
    assert program["weight_bytes"] / 2e9 == pytest.approx(billions, abs=0.1)
    # The embedding table is not read as a whole.
    assert one["weight_bytes"] / 2e9 == pytest.approx(active, abs=0.1)
    assert (one["experts"], many["experts"]) == (experts["used"], experts["count"])
    assert 0.97 * program["weight_bytes"] < many["weight_bytes"] < program["weight_bytes"]
