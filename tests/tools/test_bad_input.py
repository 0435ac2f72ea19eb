"""Bad input gets one line that names the cause, and status 1."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from tests.support.command import SMALL_HYBRID, parse_answers, without_usage

GOOD = '{"prompt": [1, 2], "max_tokens": 2}'
PROMPT = ("--prompt", "Hi", "--max-tokens", 2)
NORM = "model.language_model.norm.weight"


@pytest.fixture
def copy(hybrid: Path, tmp_path: Path) -> Path:
    return shutil.copytree(hybrid, tmp_path / "model")


def edit_tensors(folder: Path, edit) -> None:
    tensors = {
        name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()
    }
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")


def edit_header(folder: Path, edit) -> None:
    contents = (folder / "model.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", contents)
    header = json.loads(contents[8 : 8 + length])
    edit(header)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(
        struct.pack("<Q", len(text)) + text + contents[8 + length :]
    )


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors",
        "config.json",
        "tokenizer.json",
        "generation_config.json",
        "tokenizer_config.json",
    ],
)
def test_truncated_files(reprise, copy, name):
    contents = (copy / name).read_bytes()
    for length in (0, 5, 40, len(contents) // 2, len(contents) - 3):
        (copy / name).write_bytes(contents[:length])
        assert name in reprise.refusal("run", copy, *PROMPT)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_missing_files(reprise, copy, name):
    (copy / name).unlink()
    assert name in reprise.refusal("run", copy, *PROMPT)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "chat_template.jinja"])
def test_files_from_windows_read_like_clean_ones(reprise, copy, name):
    clean = reprise.output("run", copy, *PROMPT)
    (copy / name).write_bytes(b"\xef\xbb\xbf" + (copy / name).read_bytes().replace(b"\n", b"\r\n"))
    assert reprise.output("run", copy, *PROMPT) == clean


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [64]},
        {"shape": [-128]},
        {"shape": [2**62, 2**62]},
        {"shape": "128"},
        {"dtype": "I16"},
        {"dtype": "F32"},
        {"data_offsets": [0, 256]},
        {"data_offsets": [2**63, 2**63 + 256]},
        {"data_offsets": [256, 0]},
        {"data_offsets": None},
    ],
    ids=json.dumps,
)
def test_inconsistent_safetensors(reprise, copy, change):
    edit_header(copy, lambda header: header[NORM].update(change))
    line = reprise.refusal("run", copy, *PROMPT)
    assert NORM in line or "model.safetensors" in line


def test_a_missing_tensor(reprise, copy):
    edit_tensors(copy, lambda tensors: tensors.pop(NORM))
    assert NORM in reprise.refusal("run", copy, *PROMPT)


@pytest.mark.parametrize("shard", ["gone.safetensors", "../model/whole.safetensors", 7])
def test_a_wrong_index(reprise, copy, shard):
    (copy / "model.safetensors").rename(copy / "whole.safetensors")
    shards = dict.fromkeys(load_file(copy / "whole.safetensors"), "whole.safetensors")
    index = copy / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shards}))
    reprise.output("run", copy, *PROMPT)
    index.write_text(json.dumps({"weight_map": shards | {NORM: shard}}))
    assert "safetensors" in reprise.refusal("run", copy, *PROMPT)


def test_weights_that_are_not_finite(anywhere, copy):
    edit_tensors(copy, lambda tensors: tensors[NORM].fill_(float("nan")))
    assert "not finite" in anywhere.refusal("run", copy, *PROMPT)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hidden_size": 136}, "embed_tokens.weight"),
        ({"hidden_size": 100}, "hidden_size is 100"),
        ({"hidden_size": "big"}, 'hidden_size is "big"'),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"vocab_size": 2**40}, "vocab_size"),
        ({"num_hidden_layers": 5}, "layer_types has 4 entries"),
        ({"num_hidden_layers": 3, "layer_types": None}, "the checkpoint has more layers"),
        ({"num_key_value_heads": 3}, "multiple of num_key_value_heads"),
        ({"linear_num_value_heads": 5}, "linear_num_value_heads is 5"),
        ({"head_dim": 96}, "head_dim is 96"),
        ({"rms_norm_eps": -1}, "rms_norm_eps"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"attn_output_gate": False}, "attn_output_gate"),
        ({"linear_conv_kernel_dim": 3}, "linear_conv_kernel_dim"),
        ({"linear_key_head_dim": 64}, "linear_key_head_dim"),
        ({"layer_types": ["sliding_attention"] * 4}, "layer_types"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, 'rope_type is "dynamic"'),
        ({"rope_scaling": {"type": "yarn"}}, "factor is missing"),
        ({"num_experts": 8}, "mixtures of experts"),
        ({"quantization_config": {"quant_method": "hqq"}}, 'quant_method is "hqq"'),
    ],
    ids=str,
)
def test_wrong_configs(reprise, copy, change, named):
    config = json.loads((copy / "config.json").read_text())
    config["text_config"] |= change
    (copy / "config.json").write_text(json.dumps(config))
    assert named in reprise.refusal("run", copy, *PROMPT)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "gemma3"}, "the supported types are granitemoe, llama"),
        ({"model_type": "qwen2", "use_sliding_window": True}, "use_sliding_window"),
        ({"model_type": "llama"}, "partial_rotary_factor"),
    ],
    ids=str,
)
def test_other_architectures(reprise, tmp_path, change, named):
    config = json.loads((SMALL_HYBRID[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    assert named in reprise.refusal("run", tmp_path, "--random-weights")


def test_a_broken_template_spares_plain_prompts(reprise, copy):
    (copy / "chat_template.jinja").write_text("{% for %}")
    assert "chat_template.jinja" in reprise.refusal("run", copy, *PROMPT)
    reprise.output("run", copy, *PROMPT, "--raw")


def test_an_inconsistent_tokenizer(reprise, copy):
    tokenizer = json.loads((copy / "tokenizer.json").read_text())
    tokenizer["model"]["merges"] = [["H", "unheard"]]
    (copy / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "tokenizer.json" in reprise.refusal("run", copy, *PROMPT)


def test_a_program_whose_weights_changed(reprise, copy, tmp_path):
    program = tmp_path / "model.rpx"
    reprise.output("compile", copy, "-o", program)
    assert "--random-weights conflicts" in reprise.refusal("run", program, "--random-weights")
    edit_tensors(copy, lambda tensors: tensors[NORM][7:8].add_(1))
    line = reprise.refusal("run", program, *PROMPT)
    assert NORM in line
    assert "changed" in line
    shutil.rmtree(copy)
    assert "is gone" in reprise.refusal("run", program, *PROMPT)


def test_damaged_programs(reprise, tmp_path):
    program = tmp_path / "model.rpx"
    reprise.output("compile", *SMALL_HYBRID, "-o", program)
    whole = program.read_bytes()
    draw = random.Random(1)
    damaged = [whole[:length] for length in (0, 7, 100, len(whole) // 2, len(whole) - 8)]
    for place in draw.sample(range(len(whole)), 100):
        damaged.append(
            whole[:place] + bytes([whole[place] ^ 1 << draw.randrange(8)]) + whole[place + 1 :]
        )
    for contents in damaged:
        program.write_bytes(contents)
        assert "model.rpx" in reprise.refusal("run", program, "--requests", "-", stdin=GOOD)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('{"prompt": [5, 300]}', "token id 300 at prompt[1] is out of range"),
        ('{"prompt": [-1]}', "token id -1"),
        ('{"prompt": [1.5]}', "prompt[0] is 1.5"),
        ('{"prompt": [4294967297]}', "prompt[0] is 4294967297"),
        ('{"prompt": ""}', "the prompt is empty"),
        ('{"prompt": []}', "the prompt is empty"),
        ('{"prompt": 3}', "prompt is 3"),
        (json.dumps({"prompt": "x" * 1234}), "the prompt has 1,234 tokens; --context is 1,000"),
        (json.dumps({"prompt": "x" * 1000}), "no room for an answer"),
        ("{}", "neither prompt nor messages"),
        ('{"prompt": "a", "messages": []}', "not both"),
        ('{"messages": []}', "messages"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "image"),
        ('{"prompt": "a", "max_tokens": -2}', "max_tokens is -2"),
        ('{"prompt": "a", "temperature": "hot"}', 'temperature is "hot"'),
        ('{"prompt": "a", "top_p": 1.5}', "top_p is 1.5"),
        ('{"prompt": "a", "top_logprobs": 21}', "from 0 to 20"),
        ('{"prompt": "a", "stop": [1]}', "stop is [1]"),
        ('{"prompt": "a", "n": 2}', "n is 2"),
        ('{"prompt": "a', "not valid JSON"),
        ('{"prompt": "\\ud80"}', "not valid JSON"),
        ("[1]", "expected a JSON object"),
        ("[" * 100_000, "nested more than 64 levels"),
        (json.dumps(dict.fromkeys(map(str, range(5000)))), "more than 4,096 keys"),
        ("x" * (33 << 20), "longer than 32 MiB"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_line_spares_the_others(reprise, hybrid, line, named):
    options = ("--requests", "-", "--context", 1000, "--parallel", 2)
    done = reprise.call("run", hybrid, *options, stdin=f"{GOOD}\r\n\r\n{line}\n{GOOD}")
    before, bad, after = parse_answers(done.stdout)
    assert done.returncode == 1
    assert len(before["tokens"]) == 2
    assert without_usage(before) == without_usage(after)
    assert bad["error"]["message"].startswith("line 3: ")
    assert named in bad["error"]["message"]
    assert done.stderr == f"reprise: error: {bad['error']['message']}\n"


def test_bad_prompts_and_paths(reprise, hybrid, tmp_path):
    assert "empty" in reprise.refusal("run", hybrid, "--prompt", "")
    assert "--context is 16" in reprise.refusal(
        "run", hybrid, "--prompt", "x" * 20, "--context", 16
    )
    assert "supports 8,192" in reprise.refusal("run", hybrid, "--context", 9000)
    assert "tokenizer.json" in reprise.refusal("run", *SMALL_HYBRID, *PROMPT)
    assert "nothing" in reprise.refusal("run", hybrid, "--requests", tmp_path / "nothing")
    assert "nothing" in reprise.refusal("run", tmp_path / "nothing")
    assert "nothing" in reprise.refusal("compile", hybrid, "-o", tmp_path / "nothing/model.rpx")
    assert "UTF-16" in reprise.refusal(
        "run", hybrid, "--requests", "-", stdin=GOOD.encode("utf-16")
    )


def test_too_little_memory(anywhere, hybrid, tmp_path):
    assert "not enough memory for the weights" in anywhere.refusal(
        "run", hybrid, "--device-memory-mib", 1
    )
    limit = ("--device-memory-mib", 600 if anywhere.uses_gpu else 12)
    assert "--step-rows" in anywhere.refusal("run", hybrid, *limit, "--step-rows", 65536)

    config = json.loads((SMALL_HYBRID[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 10**6}))
    line = anywhere.refusal("run", tmp_path, "--random-weights", *limit, "--context", 10**6)
    assert "not enough memory for a --context of 1,000,000" in line
