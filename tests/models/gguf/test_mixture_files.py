"""Mixtures of experts from GGUF files. A file's twin is the checkpoint that has its values."""

import json

import numpy as np
import pytest

from tests.support.checkpoints import save_seeded
from tests.support.gguf_files import PACKED, Type, in_turn
from tests.support.mixtures import TYPES, MixtureConversion, add_mtp_layer, changed_copy
from tests.support.workers import shared_folder

TOKENS = np.random.default_rng(3).integers(0, 256, 100).tolist()
REQUESTS = [
    {"prompt": TOKENS[:length], "max_tokens": 4, "ignore_eos": True, "temperature": 0}
    for length in (3, 100)
]


def only_experts(kind_of):
    return lambda name: kind_of(name) if "_exps" in name else "BF16"


@pytest.fixture(scope="session")
def wide_mixture(tmp_path_factory):
    """Its experts' rows are whole blocks of every type. Each layer has three stacks."""

    def fill(folder):
        sizes = {"hidden_size": 256, "moe_intermediate_size": 256, "num_hidden_layers": 8}
        save_seeded("qwen3_5_moe", folder, **sizes, num_experts=4, num_experts_per_tok=2)

    return shared_folder(tmp_path_factory, "wide_mixture", fill)


def assert_like_twin(command, conversion, folder, *options) -> None:
    file, twin = conversion.write(folder / "model.gguf"), conversion.write_twin(folder / "twin")
    assert command.answers(REQUESTS, file, *options) == command.answers(REQUESTS, twin, *options)


@pytest.mark.parametrize("name", TYPES)
def test_each_architecture_gives_the_bits_of_its_twin(anywhere, tmp_path, name):
    # A file has experts in every layer, and shares that add up to 1.
    sizes = {"mlp_only_layers": [], "norm_topk_prob": True} if name == "qwen3_moe" else {}
    save_seeded(name, tmp_path / "source", **sizes)
    conversion = MixtureConversion(tmp_path / "source", in_turn("Q8_0", "Q4_0", "Q5_1", "F16"))
    assert_like_twin(anywhere, conversion, tmp_path)


def test_experts_take_every_type(anywhere, wide_mixture, tmp_path):
    assert_like_twin(
        anywhere, MixtureConversion(wide_mixture, only_experts(in_turn(*PACKED))), tmp_path
    )
    report = json.loads(anywhere.output("inspect", tmp_path / "model.gguf", "--json"))
    assert set(report["program"]["matrix_bytes"]) == {"bf16", *map(str.lower, PACKED)}


def test_gates_and_ups_may_be_joined(reprise, wide_mixture, tmp_path):
    conversion = MixtureConversion(wide_mixture, only_experts(lambda _: "Q4_0"))
    for name in [name for name in conversion.tensors if "ffn_gate_exps" in name]:
        gates, ups = (conversion.tensors.pop(name.replace("gate", it))[0] for it in ["gate", "up"])
        conversion.tensors[name.replace("gate", "gate_up")] = (
            np.concatenate([gates, ups], 1),
            Type.Q4_0,
        )
    assert_like_twin(reprise, conversion, tmp_path)


def test_each_nvfp4_expert_takes_its_own_factor(reprise, wide_mixture, tmp_path):
    conversion = MixtureConversion(wide_mixture, only_experts(lambda _: "NVFP4"))
    factors = np.array([0.5, 2, 1, 4], np.float32)
    for part in ["gate", "down"]:
        conversion.tensors[f"blk.1.ffn_{part}_exps.scale"] = factors, Type.F32
        for expert, factor in enumerate(factors):
            conversion.twin[f"model.layers.1.mlp.experts.{expert}.{part}_proj.weight"] *= factor
    assert_like_twin(reprise, conversion, tmp_path)


def test_drafts_with_its_mtp_layer(reprise, tmp_path):
    save_seeded("qwen3_5_moe", tmp_path / "trunk")
    folder = changed_copy(
        tmp_path / "trunk", tmp_path / "mtp", add_mtp_layer, mtp_num_hidden_layers=1
    )
    assert_like_twin(reprise, MixtureConversion(folder), tmp_path, "--spec", 4, "--drafter", "mtp")


def test_random_weights_keep_the_experts_encodings(reprise, wide_mixture, tmp_path):
    file = MixtureConversion(wide_mixture, only_experts(in_turn("Q4_0", "Q8_0"))).write(
        tmp_path / "m.gguf"
    )
    own, random = (
        json.loads(reprise.output("inspect", file, "--json", *options))["program"]["matrix_bytes"]
        for options in [(), ("--random-weights",)]
    )
    assert own == random and "q4_0" in own


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"blk.2.ffn_up_exps.weight": None}, "blk.2.ffn_up_exps.weight: it is missing"),
        ({"qwen35moe.expert_count": 5}, "[4, 256, 256], and qwen35moe.expert_count is 5"),
        ({"qwen35moe.expert_used_count": 5}, "num_experts_per_tok is 5"),
        ({"qwen35moe.expert_used_count": None}, "qwen35moe.expert_used_count is missing"),
        ({"qwen35moe.expert_feed_forward_length": 128}, "the model needs [4, 128, 256]"),
        ({"qwen35moe.expert_gating_func": 2}, "routers without a softmax are not supported"),
        ({"qwen35moe.expert_novelty": 2}, "it is unknown, and may change the arithmetic"),
        ({"qwen35moe.residual_scale": 0.5}, "it is unknown, and may change the arithmetic"),
    ],
)
def test_a_fault_gets_one_clear_line(reprise, wide_mixture, tmp_path, changes, words):
    conversion = MixtureConversion(wide_mixture)
    for name, value in changes.items():
        table = conversion.tensors if name.startswith("blk.") else conversion.keys
        table.pop(name) if value is None else table.update({name: value})
    file = conversion.write(tmp_path / "bad.gguf")
    assert words in reprise.refusal("run", file, "--requests", "-")
