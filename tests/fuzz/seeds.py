"""python -m tests.fuzz.seeds REPRISE FOLDER writes a few valid inputs for each fuzz target."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import save

from tests.fuzz.text_seeds import answer_seeds, request_seeds
from tests.released.cases import FIXTURES
from tests.support.command import ROOT, SMALL_HYBRID, Reprise
from tests.support.pictures import files_as_people_save_them
from tests.support.quantised_files import SCHEMES

TRAINED = ROOT / "tests/trained/model"
TEMPLATES = [
    "{% for m in messages[::-1] if m.role != 'x' %}{{ loop.index }}{{ m.content }}{% endfor %}",
    "{% set n = namespace(a=[1, 2] * 3) %}{{ n.a | map('string') | join }}{{ '%5.2f' % 1.5 }}",
    "{% macro f(a, b=2) %}{{ a ** b // 3 }}{% endmacro %}{{ f(7) ~ tools | tojson(indent=2) }}",
    "{{ 'a b'.split()[1].upper().replace('B', 'é')[:1] }}{{ {'a': 1} | dictsort }}{{ range(9) }}",
]


def small_tokenizer() -> bytes:
    file = json.loads((TRAINED / "tokenizer.json").read_text())
    file["model"] |= {"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3}, "merges": [["a", "b"]]}
    file["added_tokens"] = [
        file["added_tokens"][0] | {"id": 4 + i, "content": content, "special": i == 0}
        for i, content in enumerate(("<a>", "<c>"))
    ]
    return json.dumps(file).encode()


def small_safetensors() -> bytes:
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
        "b": {"dtype": "F32", "shape": [1], "data_offsets": [8, 12]},
    }
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(12)


def small_quantised() -> list[bytes]:
    """One matrix of each scheme, after a line with its config."""
    inputs = []
    for scheme in SCHEMES.values():
        tensors, _ = scheme.draw(np.random.default_rng(0), 8, 64)
        file = save({f"m.{ending}": it for ending, it in tensors.items()})
        inputs.append(json.dumps(scheme.config).encode() + b"\n" + file)
    return inputs


def small_gguf(path: Path, architecture: str, tensors: dict[str, tuple], keys=()) -> bytes:
    """`tensors` has each one's type and shape, and `keys` are further pairs of key and value."""
    writer = gguf.GGUFWriter(path, architecture)
    counts = ["attention.head_count", "nextn_predict_layers"]
    sizes = dict.fromkeys(counts, 1) | {"block_count": 2, "context_length": 8}
    sizes |= {"embedding_length": 4, "feed_forward_length": 8, "ssm.state_size": 128}
    for key, size in (sizes | {"ssm.group_count": 2, "ssm.time_step_rank": 4}).items():
        writer.add_uint32(f"{architecture}.{key}", size)
    for key, value in keys:
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if architecture == "llama" else "qwen35")
    writer.add_token_list(["a", "b", "Ġ", "ab", "<a>", "<c>", "[PAD6]"])
    writer.add_token_types([1, 1, 1, 1, 3, 4, 5])
    writer.add_token_merges(["a b"])
    writer.add_eos_token_id(4)
    writer.add_add_eos_token(True)
    for name, (kind_name, *shape) in tensors.items():
        kind = gguf.GGMLQuantizationType[kind_name]
        data = np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.read_bytes()


def small_ggufs(path: Path) -> list[bytes]:
    llama = {"token_embd.weight": ("Q6_K", 1, 256), "blk.0.attn_q.weight": ("Q5_1", 4, 32)}
    hybrid = {"token_embd.weight": ("IQ4_XS", 1, 256), "blk.0.ssm_out.weight": ("Q3_K", 1, 512)}
    hybrid |= {"blk.0.ssm_a": ("F32", 4), "blk.1.nextn.enorm.weight": ("F16", 4)}
    joined = {"blk.0.ssm_beta_alpha.weight": ("Q8_0", 8, 32), "blk.1.attn_qkv.bias": ("F16", 16)}
    joined |= {"blk.0.attn_qkv_gate.weight": ("F16", 1536, 1), "t[1:3]": ("Q4_0", 4, 32)}
    ollama = {"blk.0.ssm_dt": ("F32", 4), "mtp.layers.0.attn_norm.weight": ("F32", 4)}
    ollama |= {"mtp.fc.weight": ("F16", 4, 8), "v.blk.0.attn_qkv.weight": ("F16", 3, 1)}
    ollamas_keys = {"qwen35.attention.head_count_kv": [0, 1], "qwen35.ssm.v_head_reordered": False}
    ollamas_keys |= {"qwen35.vision.block_count": 1, "tokenizer.ggml.eos_token_ids": [4, 5]}
    faulty = {"blk.0.ssm_a": ("I32", 4), "blk.0.x": ("I8", 1), "blk.1.x": ("I8", 1)}
    faulty_keys = {"qwen35.expert_count": 2, "qwen35.new": 1.5, "prism.hadamard.version": 1}
    streams = {
        "blk.0.hc_attn_down_inject.weight": ("F16", 6, 1),
        "blk.0.ple_conv1d.weight": ("F16", 4),
    }
    counts = [
        "expert_count",
        "hyper_connection.low_rank",
        "ple.ngram_size",
        "attention.indexer.top_k",
    ]
    streams_keys = {f"qwen4exp.{key}": 2 for key in counts} | {"qwen4exp.hyper_connection.count": 4}
    streams_keys |= {"qwen4exp.ple.layers": [0], "qwen4exp.attention.compress_ratios": [0, 4]}
    whole = {f"blk.0.ffn_{name}.weight": ("F16", 1, 1) for name in ("gate", "up", "down", "norm")}
    whole |= {f"blk.0.attn_{name}.weight": ("F16", 12, 1) for name in ("qkv", "output", "norm")}
    whole |= {"token_embd.weight": ("F16", 1, 1), "output_norm.weight": ("F16", 1)}
    scaled = {"blk.0.ffn_up.weight": ("NVFP4", 2, 64), "blk.0.ffn_up.scale": ("F32", 1)}
    newer = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "MXFP4"]
    return [
        *(small_gguf(path, "llama", {"token_embd.weight": (kind, 1, 256)}) for kind in newer),
        small_gguf(path, "llama", scaled),
        small_gguf(path, "qwen4exp", streams, streams_keys.items()),
        small_gguf(path, "qwen35", joined),
        small_gguf(path, "qwen35", ollama, ollamas_keys.items()),
        small_gguf(path, "qwen35", faulty, faulty_keys.items()),
        small_gguf(path, "llama", whole, [("llama.rope.scaling.yarn_truncate", False)]),
        small_gguf(path, "llama", llama | {"rope_freqs.weight": ("F32", 2)}),
        small_gguf(path, "qwen35", hybrid),
    ]


def seeds(reprise: Reprise, scratch: Path) -> dict[str, list[bytes]]:
    options = ("--kv", "k8v4", "--weights", "q4_0", "--spec", 4, "--plan", scratch / "plan.json")
    plan = {"prompt": [[1, 2], {"hole": "a"}], "candidates": [[3, 4], [5]], "labels": [6]}
    (scratch / "plan.json").write_text(json.dumps(plan))
    reprise.output("compile", *SMALL_HYBRID, *options, "-o", scratch / "a.rpx")
    mixture = SMALL_HYBRID[0].with_name("small-sparse"), "--random-weights"
    reprise.output("compile", *mixture, "--spec", 2, "-o", scratch / "b.rpx")
    seeing = SMALL_HYBRID[0].with_name("small-vision"), "--random-weights"
    reprise.output("compile", *seeing, "--lora-dir", scratch, "-o", scratch / "c.rpx")
    request = {"prompt": [1] * 70, "max_tokens": 1}
    reprise.answers([request], *SMALL_HYBRID, "--cache-dir", scratch / "cache")
    envelopes = []
    for path in sorted((scratch / "cache").iterdir()):
        data = path.read_bytes()
        end = 24 + int.from_bytes(data[20:24], "little")
        envelopes.append((len(data) - end).to_bytes(8, "little") + data[24:end])
    templates = [(TRAINED / "chat_template.jinja").read_text(), *TEMPLATES]
    programs = [*sorted(scratch.glob("*.rpx")), FIXTURES / "hybrid/program.rpx"]
    return {
        "answer": answer_seeds(),
        "cache_entry": envelopes,
        "chat_template": [template.encode() for template in templates],
        "gguf": small_ggufs(scratch / "a.gguf"),
        "image": list(files_as_people_save_them().values()),
        "program": [path.read_bytes()[:-8] for path in programs],
        "quantised": small_quantised(),
        "request": request_seeds(),
        "safetensors": [small_safetensors()],
        "tokenizer": [small_tokenizer()],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        inputs = seeds(Reprise(Path(sys.argv[1]), "--device", "cpu"), Path(scratch))
    for target, contents in inputs.items():
        folder = Path(sys.argv[2]) / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, content in enumerate(contents):
            (folder / str(number)).write_bytes(content)
