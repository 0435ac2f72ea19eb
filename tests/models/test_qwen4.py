"""Qwen4's kind of model: exact reuse, its files, and clear refusals."""

import json
import os

import pytest
import torch

from tests.support.checkpoints import save_seeded
from tests.support.command import ROOT, Reprise, parse_answers, results
from tests.support.gguf_files import in_turn
from tests.support.mixtures import changed_copy
from tests.support.qwen4 import (
    HASH_KEYS,
    PLE,
    TABLE,
    Qwen4Conversion,
    add_mtp_layer,
    join_table,
    tokens_with_ends,
)
from tests.support.workers import shared_folder

SHAPES = ROOT / "examples/shapes"
SMALL = (SHAPES / "small-sparse", "--random-weights")
DRAFTS = "--spec", 4, "--drafter", "mtp"
TOKENS = tokens_with_ends(2060)
GREEDY = {"max_tokens": 8, "ignore_eos": True, "temperature": 0}
REQUESTS = [{"prompt": TOKENS[:length]} | GREEDY for length in (3, 150, 201)]


@pytest.fixture(scope="session")
def sparse(tmp_path_factory):
    def fill(folder):
        save_seeded("qwen4_exp", folder / "trunk")
        changed_copy(folder / "trunk", folder / "mtp", add_mtp_layer, mtp_num_hidden_layers=1)

    return shared_folder(tmp_path_factory, "qwen4", fill) / "mtp"


def test_verify_crosses_the_published_budget(anywhere):
    output = anywhere.output("verify", *SMALL, "--spec", 4, "--kv", "int8", "--expert-cache", 7)
    assert "ok    across the indexer's budget" in output and "checks passed" in output


def test_verify_and_the_tree_are_exact_far_past_the_budget(anywhere, sparse):
    """The benchmark fails if sharing changes a bit."""
    assert "checks passed" in anywhere.output("verify", sparse, "--spec", 8)
    sizes = "--tokens", "33,34,35,256", "--candidates", 8, "--repeats", 1
    assert len(anywhere.output("bench", "tree", sparse, "--json", *sizes).splitlines()) == 4


def test_the_ledger_is_exact(anywhere):
    if "cpu" in anywhere.options and "REPRISE_LARGE_TESTS" not in os.environ:
        pytest.skip("set REPRISE_LARGE_TESTS")
    options = "--json", "--tokens", 1900, "--spec", 4, "--expert-cache", 20
    lines = anywhere.output("bench", "ledger", *SMALL, *options).splitlines()
    assert sum(json.loads(line)["cached_tokens"] > 1500 for line in lines) >= 7


@pytest.mark.parametrize("kv", ["bf16", "k16v8", "int8", "k8v4"])
def test_each_cut_in_a_block_comes_back_from_the_disk(anywhere, sparse, tmp_path, kv):
    options = sparse, *DRAFTS, "--kv", kv
    disk = "--cache-dir", tmp_path, "--cache-restore", "always"
    cuts = [100, 101, 102, 103]
    firsts = [{"prompt": TOKENS[cut : 2 * cut], "max_tokens": 1} for cut in cuts]
    seconds = [{"prompt": TOKENS[cut : 2 * cut + 40]} | GREEDY for cut in cuts]
    anywhere.answers(firsts, *options, *disk)
    warm = anywhere.answers(seconds, *options, *disk)
    assert [(it["usage"]["cached_tokens"], it["cache"]["tier"]) for it in warm] == [
        (cut, "disk") for cut in cuts
    ]
    assert results(warm) == results(anywhere.answers(seconds, sparse, "--kv", kv, "--no-cache"))


def test_a_restart_crosses_position_2050(anywhere, tmp_path):
    disk = "--cache-dir", tmp_path, "--cache-restore", "always"
    anywhere.answers([{"prompt": TOKENS[:2049], "max_tokens": 1}], *SMALL, *disk)
    onward = [{"prompt": TOKENS[:2050]} | GREEDY]
    warm = anywhere.answers(onward, *SMALL, *disk)
    assert warm[0]["usage"]["cached_tokens"] == 2049
    assert results(warm) == results(anywhere.answers(onward, *SMALL))


def test_drafts_change_nothing(anywhere, sparse):
    lines = "".join(json.dumps(request) + "\n" for request in REQUESTS)
    output = anywhere.output("run", sparse, *DRAFTS, "--requests", "-", stdin=lines)
    assert all(json.loads(line)["timings"]["drafted_tokens"] > 0 for line in output.splitlines())
    assert results(parse_answers(output)) == results(anywhere.answers(REQUESTS, sparse))


def without_hash_constants(tensors: dict) -> None:
    for name in HASH_KEYS:
        del tensors[f"{PLE}ple_embedding.{name}"]


def under_a_vision_model(tensors: dict) -> None:
    for name in [name for name in tensors if name.startswith("model.")]:
        tensors[name.replace("model.", "model.language_model.", 1)] = tensors.pop(name)


def test_every_arrangement_gives_the_same_bits(reprise, sparse, tmp_path):
    expected = reprise.answers(REQUESTS, sparse)
    for change in [join_table, without_hash_constants, under_a_vision_model]:
        folder = changed_copy(sparse, tmp_path / change.__name__, change, model_type="qwen4_moe")
        assert reprise.answers(REQUESTS, folder) == expected
    for place in ["memory", "disk"]:
        assert reprise.answers(REQUESTS, sparse, "--ngram-table", place) == expected
    for options in [(), ("--unfused",)]:
        Reprise(reprise.binary).output("compile", sparse, "-o", tmp_path / "model.rpx", *options)
        assert reprise.answers(REQUESTS, tmp_path / "model.rpx") == expected


def test_a_table_in_fp8_gives_the_bits_of_its_values(reprise, sparse, tmp_path):
    def quantise(tensors: dict, keeps_codes: bool) -> None:
        for name in [name for name in tensors if name.startswith(TABLE)]:
            codes = (tensors[name].float() * 64).to(torch.float8_e4m3fn)
            tensors[name] = codes if keeps_codes else (codes.float() / 64).bfloat16()
        if keeps_codes:
            tensors[f"{TABLE}.weight_scale"] = torch.tensor(1 / 64)

    packed = changed_copy(sparse, tmp_path / "fp8", lambda it: quantise(it, True))
    twin = changed_copy(sparse, tmp_path / "twin", lambda it: quantise(it, False))
    assert reprise.answers(REQUESTS, packed) == reprise.answers(REQUESTS, twin)
    assert reprise.answers(REQUESTS, packed) != reprise.answers(REQUESTS, sparse)


def with_timings(command, *arguments) -> tuple:
    """A noisy answer, and how many of its drafts were accepted."""
    request = REQUESTS[1] | {"temperature": 3, "seed": 1, "max_tokens": 40}
    answer = json.loads(
        command.output("run", *arguments, *DRAFTS, "--requests", "-", stdin=json.dumps(request))
    )
    return answer["logits_hash"], answer["timings"]["accepted_tokens"]


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_gguf_file_gives_the_bits_of_its_twin(anywhere, sparse, tmp_path, is_joined):
    others = in_turn("Q8_0") if is_joined else in_turn("Q8_0", "Q4_0", "F16")
    conversion = Qwen4Conversion(
        sparse, lambda name: "IQ4_NL" if "per_layer" in name else others(name)
    )
    expected = with_timings(anywhere, conversion.write_twin(tmp_path / "twin"))
    assert expected[1] > 0
    if is_joined:
        for block in ["attn", "ffn"]:
            conversion.join(f"hc_{block}_down_inject", f"hc_{block}_down", f"hc_{block}_inject")
        mtp = conversion.part_with_mtp_layer()
        del mtp.tensors["per_layer_token_embd.weight"]
        mtp.keys = {key: value for key, value in mtp.keys.items() if ".ple." not in key}
        mtp.write(tmp_path / "mtp-model.gguf")
    assert with_timings(anywhere, conversion.write(tmp_path / "model.gguf")) == expected


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"per_layer_token_embd.weight": None}, "per_layer_token_embd.weight: it is missing"),
        ({"blk.1.indexer.k_norm.weight": None}, "blk.1.indexer.k_norm.weight: it is missing"),
        ({"qwen4exp.ple.layers": [9]}, "it must name one layer, from 0 to 3"),
        ({"qwen4exp.ple.head_offsets": None}, "ple.head_offsets is missing"),
        ({"qwen4exp.ple.layer_multipliers": [1, 3]}, "it must have 3 numbers"),
        ({"qwen4exp.attention.compress_ratios": [0, 4, 0, 8]}, "must have the same"),
        ({"qwen4exp.hyper_connection.sinkhorn_iterations": 3}, "it is unknown"),
    ],
)
def test_a_fault_of_a_gguf_file_gets_one_clear_line(reprise, sparse, tmp_path, changes, words):
    conversion = Qwen4Conversion(sparse)
    for name, value in changes.items():
        table = conversion.keys if name.startswith("qwen4exp.") else conversion.tensors
        table.pop(name) if value is None else table.update({name: value})
    assert words in reprise.refusal(
        "run", conversion.write(tmp_path / "bad.gguf"), "--requests", "-"
    )


def with_constants(name: str, values: torch.Tensor):
    return lambda tensors: tensors.update({f"{PLE}ple_embedding.{name}": values})


@pytest.mark.parametrize(
    ("change", "config", "words"),
    [
        (lambda it: it.pop(f"{TABLE}.shard_7.weight"), {}, "shard_7.weight is missing"),
        (with_constants("layer_multipliers", torch.ones(3)), {}, "the model needs I64 [3]"),
        (
            with_constants("ngram_heads_vocab_sizes", torch.zeros(4).long()),
            {},
            "holds 0; its numbers",
        ),
        (None, {"hc_count": 3}, "hc_count is 3; 4 and 8 are supported"),
        (None, {"indexer_budget": 18}, "a multiple of indexer_compress_ratio, 4"),
        (None, {"indexer_compress_ratio": 3}, "it must be a power of two"),
        (None, {"indexer_n_heads": None}, "indexer_n_heads is"),
        (None, {"ple_layer_ids": [5]}, "layers count from 1 to 4 there"),
        (None, {"eos_token_id": None}, "n-grams need one"),
        (None, {"num_attention_heads": 32}, "at most 16 query heads can share one"),
    ],
)
def test_a_fault_gets_one_clear_line(reprise, sparse, tmp_path, change, config, words):
    assert words in reprise.refusal("run", changed_copy(sparse, tmp_path / "bad", change, **config))
