"""However a writer arranges a model in GGUF files, it gives the same bits and the same drafts."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.checkpoints import save_seeded
from tests.support.command import ROOT, results
from tests.support.gguf_files import AROUND_MTP, Conversion, Type, assert_has_tensors

TRAINED = ROOT / "tests/trained/model"
TOKENS = np.random.default_rng(3).integers(0, 256, 150).tolist()
REQUESTS = [{"prompt": TOKENS, "max_tokens": 4, "ignore_eos": True, "temperature": 0}]
CHAT = {"messages": [{"role": "user", "content": "What is 2 + 3?"}], "temperature": 0}
DRAFTS = "--spec", 4, "--drafter", "mtp"


def join_all(conversion: Conversion) -> Conversion:
    conversion.join("attn_qkv_gate", "attn_qkv", "attn_gate")
    conversion.join("ssm_beta_alpha", "ssm_beta", "ssm_alpha")
    conversion.join("attn_qkv", "attn_q", "attn_k", "attn_v")
    return conversion


def drafted(reprise, model: Path, *options) -> tuple[str, int]:
    """An answer's hash, and how many of its tokens were drafted."""
    line = reprise.output("run", model, "--requests", "-", *options, stdin=json.dumps(CHAT))
    return json.loads(line)["logits_hash"], json.loads(line)["timings"].get("accepted_tokens")


@pytest.mark.parametrize("kind", ["BF16", "Q4_K"])
def test_joined_tensors_give_the_bits_of_separate_ones(anywhere, wide, tmp_path, kind):
    conversion = Conversion(wide, lambda _: kind)
    expected = anywhere.answers(REQUESTS, conversion.write(tmp_path / "separate.gguf"))
    joined = join_all(conversion).write(tmp_path / "joined.gguf")
    assert "blk.0.attn_qkv_gate.weight" in conversion.tensors
    assert anywhere.answers(REQUESTS, joined) == expected
    anywhere.output("compile", joined, "-o", tmp_path / "joined.rpx")
    assert anywhere.answers(REQUESTS, tmp_path / "joined.rpx") == expected


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3", "qwen3_5_text"])
def test_each_architecture_may_join_q_k_and_v_with_their_biases(reprise, tmp_path, name):
    save_seeded(name, tmp_path)
    conversion = Conversion(tmp_path)
    expected = reprise.answers(REQUESTS, conversion.write(tmp_path / "separate.gguf"))
    conversion.join("attn_qkv", "attn_q", "attn_k", "attn_v")
    assert not any(".attn_q." in name for name in conversion.tensors)
    assert reprise.answers(REQUESTS, conversion.write(tmp_path / "joined.gguf")) == expected


def test_a_program_notices_that_a_joined_tensor_has_lost_rows(reprise, wide, tmp_path):
    conversion = join_all(Conversion(wide))
    reprise.output("compile", conversion.write(tmp_path / "m.gguf"), "-o", tmp_path / "m.rpx")
    values, kind = conversion.tensors["blk.0.attn_qkv_gate.weight"]
    conversion.tensors["blk.0.attn_qkv_gate.weight"] = values[:-1], kind
    conversion.write(tmp_path / "m.gguf")
    line = reprise.refusal("run", tmp_path / "m.rpx", "--prompt", "a")
    assert "in_proj_z.weight has changed since the program was compiled" in line


def as_ollamas(conversion: Conversion) -> Conversion:
    config, keys = conversion.config, conversion.keys
    layer = f"blk.{config['num_hidden_layers']}."
    for name, (values, kind) in conversion.part_with_mtp_layer().tensors.items():
        if name.startswith(layer) and ".nextn." not in name:
            conversion.tensors[name.replace(layer, "mtp.layers.0.")] = values, kind
    for name in AROUND_MTP:
        conversion.tensors[f"mtp.{name}.weight"] = (
            conversion.twin[f"mtp.{name}.weight"].numpy(),
            Type.F32,
        )
    conversion.tensors = {
        name.replace("ssm_dt.bias", "ssm_dt"): it for name, it in conversion.tensors.items()
    }
    conversion.tensors["v.blk.0.attn_qkv.weight"] = np.zeros((6, 2), np.float16), Type.F16
    conversion.tensors["v.patch_embed.weight"] = np.zeros((2, 2, 2, 2), np.float16), Type.F16
    conversion.tensors["mm.0.weight"] = np.zeros((2, 2), np.int8), Type.I8
    heads = [
        config["num_key_value_heads"] * (kind == "full_attention") for kind in config["layer_types"]
    ]
    own = {"attention.head_count_kv": heads, "ssm.v_head_reordered": True, "image_token_id": 5}
    own |= {"vision.block_count": 1, "vision_start_token_id": 6, "rope.mrope_interleaved": True}
    sections = ["mrope_sections", "rope.mrope_section", "rope.dimension_sections"]
    own |= {name: [11, 11, 10] for name in sections}
    keys |= {conversion.key(rest): value for rest, value in own.items()}
    return conversion


def test_an_ollama_blob_runs_and_drafts(build, reprise, tmp_path):
    usual = Conversion(TRAINED).write(tmp_path / "usual.gguf")
    blob = as_ollamas(Conversion(TRAINED)).write(tmp_path / "a.gguf").rename(tmp_path / "sha256-0")
    assert_has_tensors(build, blob, TRAINED)
    expected = drafted(reprise, usual, *DRAFTS)
    assert drafted(reprise, blob, *DRAFTS) == expected and expected[1] > 5


def test_ollamas_list_of_end_tokens_stops_an_answer(reprise, wide, tmp_path):
    conversion = Conversion(wide)
    request = REQUESTS[0] | {"ignore_eos": False}
    (whole,) = reprise.answers([request], conversion.write(tmp_path / "model.gguf"))
    conversion.keys["tokenizer.ggml.eos_token_ids"] = [256, whole["tokens"][0]]
    (cut,) = reprise.answers([request], conversion.write(tmp_path / "model.gguf"))
    assert len(whole["tokens"]) == 4 and cut["tokens"] == whole["tokens"][:1]


def test_value_heads_may_stay_in_the_models_order(reprise, wide, tmp_path):
    class Unordered(Conversion):
        def order_of(self, name, shape):
            return (slice(None),)

    expected = reprise.answers(REQUESTS, Conversion(wide).write(tmp_path / "usual.gguf"))
    conversion = Unordered(wide)
    assert reprise.answers(REQUESTS, conversion.write(tmp_path / "model.gguf")) != expected
    conversion.keys["qwen35.ssm.v_head_reordered"] = False
    assert reprise.answers(REQUESTS, conversion.write(tmp_path / "model.gguf")) == expected


def test_yarn_is_truncated_only_if_the_file_says_so(reprise, tmp_path):
    save_seeded("qwen3", tmp_path)
    conversion = Conversion(tmp_path)
    answers = {}
    for truncates in [False, True]:
        conversion.keys["qwen3.rope.scaling.yarn_truncate"] = truncates
        answers[truncates] = reprise.answers(REQUESTS, conversion.write(tmp_path / "model.gguf"))
    assert answers[True] != answers[False] == reprise.answers(REQUESTS, tmp_path)


@pytest.fixture(scope="module")
def whole(reprise, tmp_path_factory) -> tuple[str, int]:
    """What the trained model gives with its MTP layer in its own file."""
    file = tmp_path_factory.mktemp("whole") / "model.gguf"
    answer = drafted(reprise, Conversion(TRAINED, lambda _: "Q8_0").write(file), *DRAFTS)
    assert answer[1] > 5
    return answer


@pytest.fixture
def apart() -> tuple[Conversion, Conversion]:
    model = join_all(Conversion(TRAINED, lambda _: "Q8_0"))
    return model, model.part_with_mtp_layer()


def with_other_drafts(mtp: Conversion) -> Conversion:
    values, kind = mtp.tensors["blk.6.nextn.eh_proj.weight"]
    mtp.tensors["blk.6.nextn.eh_proj.weight"] = values[::-1].copy(), kind
    return mtp


@pytest.mark.parametrize("folder", [".", "Q8_0"])
def test_drafts_with_an_mtp_file(reprise, whole, apart, tmp_path, folder):
    model, mtp = apart
    snapshot = tmp_path / "snapshots/0123"
    (snapshot / folder).mkdir(parents=True)
    file = model.write(snapshot / folder / "model-Q8_0.gguf")
    mtp.write(tmp_path / "snapshots/mtp-outside.gguf")
    assert "MTP" in reprise.refusal("run", file, *DRAFTS, "--activations", "bf16", "--prompt", "a")

    mtp.write(snapshot / "mtp-model-Q8_0.gguf")
    with_other_drafts(mtp).write(snapshot / "mtp-model-BF16.gguf")
    assert drafted(reprise, file, *DRAFTS) == whole
    reprise.output("compile", file, "--spec", 4, "-o", tmp_path / "model.rpx")
    assert drafted(reprise, tmp_path / "model.rpx", *DRAFTS) == whole
    (snapshot / "mtp-model-Q8_0.gguf").unlink()
    assert "(its values differ)" in reprise.refusal("run", tmp_path / "model.rpx", "--prompt", "a")
    answer, accepted = drafted(reprise, file, *DRAFTS)
    assert answer == whole[0] and accepted < whole[1]


def test_an_mtp_file_that_does_not_fit_costs_a_warning(reprise, whole, apart, tmp_path):
    model, mtp = apart
    file = model.write(tmp_path / "model.gguf")

    def log(*options) -> str:
        done = reprise.call("run", file, "--requests", "-", *options, stdin=json.dumps(CHAT))
        assert json.loads(done.stdout)["logits_hash"] == whole[0]
        return done.stderr

    (tmp_path / "mtp-model.gguf").write_text("damaged")
    mtp.keys["qwen35.block_count"] += 1
    mtp.write(tmp_path / "mtp-other.gguf")
    assert "MTP" not in log()
    warnings = log("--spec", 4)
    assert "mtp-model.gguf is not a GGUF file" in warnings and "the model has 6 layers" in warnings

    mtp.keys["qwen35.block_count"] -= 1
    del mtp.tensors["blk.6.nextn.enorm.weight"]
    mtp.write(tmp_path / "mtp-other.gguf")
    assert "mtp-other.gguf: tensor blk.6.nextn.enorm.weight: it is missing" in log("--spec", 4)


def test_a_cache_folder_tells_mtp_files_apart(reprise, apart, tmp_path):
    """Its entries hold the keys and values of the MTP layer too."""
    model, mtp = apart
    file = model.write(tmp_path / "model.gguf")
    folder = "--cache-dir", tmp_path / "cache", "--cache-restore", "always"

    def cached(*options) -> int:
        answers = reprise.answers(REQUESTS, file, *folder, *options)
        assert results(answers) == results(reprise.answers(REQUESTS, file, "--no-cache"))
        return answers[0]["usage"]["cached_tokens"]

    assert cached() == 0
    mtp.write(tmp_path / "mtp-model.gguf")
    assert [cached(), cached(*DRAFTS), cached(*DRAFTS)] == [149, 0, 149]
    with_other_drafts(mtp).write(tmp_path / "mtp-model.gguf")
    assert cached(*DRAFTS) == 0
