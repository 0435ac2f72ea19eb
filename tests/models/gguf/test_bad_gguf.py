"""A GGUF file that cannot be run gets one line that says why."""

import struct

import numpy as np
import pytest

from tests.support.gguf_files import PACKED, Conversion, Type

HUGE = 2**63


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def header(tensors: int = 0, keys: int = 0, version: int = 3) -> bytes:
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def tensor(name: str, *extents: int, kind: int = 0, offset: int = 0) -> bytes:
    return string(name) + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, offset)


KEY = header(keys=1) + string("k")
DATA = bytes(512)
STRUCTURES = {
    "does not start with the letters GGUF": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "version is 1; it must be 2 or 3": header(version=1),
    "big-endian": header(version=3 << 24),
    f"claims {HUGE} tensors; the limit is 262,144": header(tensors=HUGE),
    f"claims {HUGE} keys; the limit is 4,096": header(keys=HUGE),
    f"{HUGE} bytes are needed at byte 32": header(keys=1) + struct.pack("<Q", HUGE),
    f"k: it claims {HUGE} items": KEY + struct.pack("<IIQ", 9, 0, HUGE),
    "k: the file is truncated": KEY + struct.pack("<IIQ", 9, 8, 2**22) + DATA,
    "k: lists within lists": KEY + struct.pack("<IIQ", 9, 9, 1),
    "k: the value's type is 13": KEY + struct.pack("<I", 13),
    "the key k is listed twice": header(keys=2) + 2 * (string("k") + struct.pack("<IB", 0, 0)),
    "general.alignment is 48; it must be a power of two": header(keys=1)
    + string("general.alignment")
    + struct.pack("<II", 4, 48),
    "tensor t: it has 5 dimensions": header(1) + tensor("t", 1, 1, 1, 1, 1),
    f"tensor t: a dimension is {HUGE}": header(1) + tensor("t", HUGE),
    "tensor t: it claims 17592186044416 values": header(1) + tensor("t", *[2**22] * 4),
    "tensor t: the type number 99 is not": header(1) + tensor("t", 8, kind=99),
    "a row has 32 values; in Q4_K it must have": header(1) + tensor("t", 32, 8, kind=12),
    "only a matrix may be quantised": header(1) + tensor("t", 32, kind=8),
    "tensor t: it is listed twice": header(2) + 2 * tensor("t", 8),
    "which is no multiple of 32": header(1) + tensor("t", 8, offset=4) + DATA,
    "within the one before": header(2) + tensor("t", 16) + tensor("u", 8, offset=32) + DATA,
    f"from byte {2**64 - 32} of the data": header(1) + tensor("t", 8, offset=2**64 - 32) + DATA,
    "general.architecture is missing": header(),
}


@pytest.mark.parametrize("message", STRUCTURES)
def test_a_bad_structure(reprise, tmp_path, message):
    path = tmp_path / "bad.gguf"
    path.write_bytes(STRUCTURES[message])
    line = reprise.refusal("inspect", path)
    assert message in line and str(path) in line


def test_a_missing_file(reprise):
    assert "cannot open org/absent.gguf: No such file" in reprise.refusal("run", "org/absent.gguf")


def test_a_file_cut_anywhere(reprise, mixed, tmp_path):
    data = mixed.read_bytes()
    for length in np.geomspace(4, len(data) - 32, 25, dtype=int):
        (tmp_path / "cut.gguf").write_bytes(data[:length])
        assert "truncated" in reprise.refusal("run", tmp_path / "cut.gguf", "--prompt", "a")


def test_every_other_type_is_refused_by_name(reprise, tmp_path):
    for kind in Type:
        if kind.name not in [*PACKED, "F32", "F16", "BF16"]:
            (tmp_path / "t.gguf").write_bytes(header(1) + tensor("t", 256, 1, kind=kind) + DATA)
            line = reprise.refusal("inspect", tmp_path / "t.gguf")
            assert f"tensor t: the type {kind.name} is not supported" in line


def floats(*shape: int, value: float = 0) -> tuple[np.ndarray, Type]:
    return np.full(shape, value, np.float32), Type.F32


# Each sets a key or a tensor, or removes it.
CONTENTS = {
    "supported ones are granitemoe, llama, qwen2, qwen3, ": {"general.architecture": "gemma3"},
    "mixtures of experts": {"qwen35.expert_count": 8},
    "qwen35.block_count is 2000000000": {"qwen35.block_count": 2_000_000_000},
    "blk.3.post_attention_norm.weight: qwen35.block_count is 3": {"qwen35.block_count": 3},
    "blk.4.attn_norm.weight, blk.4.attn_output.weight, ": {"qwen35.block_count": 5},
    "qwen35.context_length is missing": {"qwen35.context_length": None},
    'qwen35.embedding_length is "wide"': {"qwen35.embedding_length": "wide"},
    'head_count is ["2 items"]': {"qwen35.attention.head_count": [2, 2]},
    "does not fit 2 key heads and 4 value heads": {"qwen35.ssm.time_step_rank": 4},
    "supported types are none, linear and yarn": {"qwen35.rope.scaling.type": "longrope"},
    "sliding windows": {"qwen35.attention.sliding_window": 512},
    "only gpt2, which is byte-level BPE": {"tokenizer.ggml.model": "llama"},
    'tokenizer.ggml.pre is "tekken"': {"tokenizer.ggml.pre": "tekken"},
    "there are 300 tokens": {"tokenizer.ggml.token_type": [1, 1]},
    "it must be a list of strings": {"tokenizer.ggml.tokens": [1, 2]},
    'merges[0] is "a b"': {"tokenizer.ggml.merges": ["a b"]},
    "eos_token_id is 300": {"tokenizer.ggml.eos_token_id": 300},
    "tensor token_embd.weight: it is missing": {"token_embd.weight": None},
    "the architecture qwen35 has no such tensor": {"blk.0.ffn_up.bias": floats(512)},
    "embed_tokens.weight: the architecture": {"blk.0.nextn.embed_tokens.weight": floats(8, 256)},
    "has the shape [256, 8]; the model needs [256, 512]": {"blk.1.ffn_down.weight": floats(256, 8)},
    "key qwen35.attention.scale: it is unknown": {"qwen35.attention.scale": 0.5},
    "key prism.hadamard.version: weights with a transform": {"prism.hadamard.version": 1},
    "attn_factor is 2.0; factors other than 1": {"qwen35.rope.scaling.attn_factor": 2.0},
    "all attention layers must have the same": {"qwen35.attention.head_count_kv": [0, 1, 0, 2]},
    "blk.0.attn_q.weight: the architecture": {"blk.0.attn_q.weight": floats(1024, 256)},
    "attn_v.weight: a joined tensor has its rows": {"blk.3.attn_qkv.weight": floats(1536, 256)},
    "it has 13 rows, and the projections that it joins have 12": {
        "blk.0.ssm_beta_alpha.weight": floats(13, 256)
    },
    "a decay's rate must not be above 0": {"blk.0.ssm_a": floats(6, value=1)},
}


def test_inconsistent_contents(reprise, wide, tmp_path):
    conversion = Conversion(wide, lambda _: "Q4_0")
    keys, tensors = conversion.keys, conversion.tensors
    for message, change in CONTENTS.items():
        ((name, value),) = change.items()
        conversion.keys, conversion.tensors = dict(keys), dict(tensors)
        is_tensor = name.startswith("blk.") or name in tensors
        changed = conversion.tensors if is_tensor else conversion.keys
        changed[name] = value
        if value is None:
            del changed[name]
        path = conversion.write(tmp_path / "bad.gguf")
        line = reprise.refusal("run", path, "--prompt", "a")
        assert message in line and str(path) in line


def test_one_message_names_every_fault(reprise, wide, tmp_path):
    conversion = Conversion(wide, lambda _: "Q4_0")
    conversion.keys |= {"qwen35.novelty": 1, "qwen35.ssm.novelty": [1], "qwen35.expert_count": 2}
    conversion.keys |= {"prism.hadamard.version": 1, "qwen35.rope.scaling.type": "longrope"}
    del conversion.keys["qwen35.context_length"]
    del conversion.tensors["blk.1.ssm_norm.weight"], conversion.tensors["blk.3.attn_v.weight"]
    for layer in range(4):
        conversion.tensors[f"blk.{layer}.ffn_up.weight"] = np.zeros((512, 256), np.int8), Type.I8
        conversion.tensors[f"blk.{layer}.ffn_up.scale"] = floats(1)
    conversion.tensors["blk.0.ssm_a"] = np.zeros(6), Type.F64
    line = reprise.refusal("run", conversion.write(tmp_path / "bad.gguf"), "--prompt", "a")
    for words in [
        "9 things are wrong",
        "qwen35.novelty and qwen35.ssm.novelty: it is unknown",
        "mixtures of experts",
        "key prism.hadamard.version",
        '"longrope"',
        "qwen35.context_length is missing",
        "blk.3.attn_v.weight and blk.1.ssm_norm.weight: it is missing",
        "blk.*.ffn_up.weight (4 layers): the type I8 is not supported",
        "tensor blk.0.ssm_a: the type F64 is not supported",
        "blk.*.ffn_up.scale (4 layers): the architecture qwen35 has no such tensor",
        "The supported types are F32, F16, BF16, Q8_0",
    ]:
        assert words in line


def test_a_damaged_files_faults_still_fit_a_screen(reprise, wide, tmp_path):
    conversion = Conversion(wide)
    conversion.tensors |= {f"t{number}": floats(1) for number in range(1000)}
    line = reprise.refusal("run", conversion.write(tmp_path / "bad.gguf"), "--prompt", "a")
    assert "and 961 more: the architecture" in line and len(line) < 1000
