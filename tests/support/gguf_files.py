"""Writes checkpoints as GGUF files through the gguf package, in llama.cpp's conventions."""

import copy
import json
import shutil
import subprocess
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file

# The package does not know Q2_0 yet.
Type = IntEnum("Type", {kind.name: kind.value for kind in gguf.GGMLQuantizationType} | {"Q2_0": 42})
gguf.GGML_QUANT_SIZES.setdefault(Type.Q2_0, (64, 18))
PACKED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL"]
PACKED += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
PACKED += ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
PACKED += ["Q2_0", "MXFP4", "NVFP4"]
ARCHITECTURES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "qwen3_5_text": "qwen35"}
ARCHITECTURES |= {"granitemoe": "granitemoe", "qwen3_moe": "qwen3moe", "qwen3_next": "qwen3next"}
ARCHITECTURES |= {"qwen3_5_moe_text": "qwen35moe", "qwen4_exp_text": "qwen4exp"}
AROUND_MTP = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


def dequantize(blocks: np.ndarray, kind: str) -> np.ndarray:
    if kind != "Q2_0":
        return gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind])
    each = blocks.reshape(-1, 18)
    codes = each[:, 2:, None] >> np.arange(0, 8, 2) & 3
    values = (codes.reshape(-1, 64) - 1).astype(np.float32) * each[:, :2].copy().view(np.float16)
    return values.reshape(len(blocks), -1)


def seeded_blocks(shape: tuple[int, ...], kind: str, seed: int) -> np.ndarray:
    """For the types that the package cannot quantise: any codes, under scales that suit a model."""
    columns, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    generator = np.random.default_rng(seed)
    blocks = generator.integers(0, 256, (np.prod(shape) // columns, size), np.uint8)
    if kind == "NVFP4":
        blocks[:, :4] = generator.integers(4, 16, (len(blocks), 4))
        return blocks.reshape(shape[0], -1)
    if kind == "IQ1_M":
        # The top four bits of each of its last four words are a piece of the scale.
        pieces = np.float16(0.15 / shape[1] ** 0.5).view(np.uint16) >> np.arange(0, 16, 4) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | pieces << 4
        return blocks.reshape(shape[0], -1)
    halves = blocks.view(np.float16)
    scale = {"Q2_K": 40, "Q3_K": 54, "Q6_K": 104}.get(kind, 0)
    halves[:, scale] = generator.uniform(0.5, 1, len(blocks))
    if middle := {"Q2_K": 1.5, "Q4_K": 7.5, "Q5_K": 15.5}.get(kind):
        halves[:, scale + 1] = middle * halves[:, scale]
    spread = dequantize(blocks, kind).std() * shape[1] ** 0.5
    halves[:, scale : scale + (2 if middle else 1)] /= spread
    return blocks.reshape(shape[0], -1)


def spread(groups: int, members: int, run: int = 1, first: int = 0, times: int = 1) -> np.ndarray:
    """What stands at each place of a file that has every group's first run, then every second."""
    runs = np.arange(times * groups * members * run).reshape(times, groups, members, run)
    return np.concatenate([np.arange(first), first + runs.swapaxes(1, 2).ravel()])


class Conversion:
    """`keys` and `tensors` may be changed before `write`. `kind_of` gives each matrix's type."""

    def __init__(
        self, folder: Path, kind_of: Callable[[str], str] = lambda _: "BF16", pre: str = "qwen35"
    ) -> None:
        self.folder = folder
        self.config = json.loads((folder / "config.json").read_text())
        self.architecture = ARCHITECTURES[self.config["model_type"]]
        self.is_hybrid = "linear_num_key_heads" in self.config
        self.keys: dict[str, object] = {}
        self.tensors: dict[str, tuple[np.ndarray, Type]] = {}
        # The checkpoint that the file stands for.
        self.twin: dict[str, torch.Tensor] = {}
        self.add_sizes()
        self.add_rope()
        if (folder / "tokenizer.json").exists():
            self.add_text(pre)
        self.names = self.name_map()
        for name, tensor in self.prepare(load_file(folder / "model.safetensors")).items():
            self.add_tensor(name, tensor.float().numpy(), kind_of)

    def name_map(self) -> gguf.TensorNameMap:
        architecture = {name: it for it, name in gguf.MODEL_ARCH_NAMES.items()}[self.architecture]
        return gguf.get_tensor_name_map(architecture, self.keys[self.key("block_count")])

    def prepare(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """What the converter splits or joins before it renames anything."""
        return tensors

    def key(self, rest: str) -> str:
        return f"{self.architecture}.{rest}"

    def copy_keys(self, source: dict, start: str, names: dict[str, str]) -> None:
        self.keys |= {start + key: source[name] for key, name in names.items() if name in source}

    def add_sizes(self) -> None:
        config = self.config
        config.setdefault("head_dim", config["hidden_size"] // config["num_attention_heads"])
        blocks = config["num_hidden_layers"] + config.get("mtp_num_hidden_layers", 0)
        self.keys[self.key("block_count")] = blocks
        names = {
            "context_length": "max_position_embeddings",
            "embedding_length": "hidden_size",
            "feed_forward_length": "intermediate_size",
            "attention.head_count": "num_attention_heads",
            "attention.head_count_kv": "num_key_value_heads",
            "attention.key_length": "head_dim",
            "attention.value_length": "head_dim",
            "attention.layer_norm_rms_epsilon": "rms_norm_eps",
            "nextn_predict_layers": "mtp_num_hidden_layers",
            "ssm.conv_kernel": "linear_conv_kernel_dim",
            "ssm.state_size": "linear_key_head_dim",
            "ssm.group_count": "linear_num_key_heads",
            "ssm.time_step_rank": "linear_num_value_heads",
        }
        self.copy_keys(config, self.key(""), names)

    def add_rope(self) -> None:
        rope = self.config["rope_parameters"]
        rotated = int(self.config["head_dim"] * rope.get("partial_rotary_factor", 1))
        self.keys[self.key("rope.dimension_count")] = rotated
        self.keys[self.key("rope.freq_base")] = float(rope["rope_theta"])
        if rope["rope_type"] in ("linear", "yarn"):
            names = {"type": "rope_type", "factor": "factor", "yarn_beta_fast": "beta_fast"}
            names["yarn_truncate"] = "truncate"
            names["original_context_length"] = "original_max_position_embeddings"
            self.copy_keys(rope, self.key("rope.scaling."), names)
        if rope["rope_type"] == "llama3":
            frequencies = rope["rope_theta"] ** (-np.arange(0, rotated, 2) / rotated)
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            divisors = 1 / (kept + (1 - kept) / rope["factor"])
            self.tensors["rope_freqs.weight"] = divisors.astype(np.float32), Type.F32

    def add_text(self, pre: str) -> None:
        file = json.loads((self.folder / "tokenizer.json").read_text())
        kinds = gguf.TokenType
        tokens = [(f"[PAD{i}]", kinds.UNUSED) for i in range(self.config["vocab_size"])]
        for token, index in file["model"]["vocab"].items():
            tokens[index] = token, kinds.NORMAL
        for added in file["added_tokens"]:
            kind = kinds.CONTROL if added["special"] else kinds.USER_DEFINED
            tokens[added["id"]] = added["content"], kind
        merges = [m if isinstance(m, str) else " ".join(m) for m in file["model"]["merges"]]
        self.keys |= {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": pre,
            "tokenizer.ggml.tokens": [token for token, _ in tokens],
            "tokenizer.ggml.token_type": [int(kind) for _, kind in tokens],
            "tokenizer.ggml.merges": merges,
            "tokenizer.ggml.eos_token_id": self.config["eos_token_id"],
        }
        if (template := self.folder / "chat_template.jinja").exists():
            self.keys["tokenizer.chat_template"] = template.read_text()

    def stored_name(self, name: str) -> str:
        name = name.replace("dt_bias", "dt_proj.bias")
        layer = self.config["num_hidden_layers"]
        name = name.replace("mtp.layers.0", f"model.layers.{layer}")
        if name.startswith("mtp."):
            return f"blk.{layer}.nextn.{AROUND_MTP[name.split('.')[1]]}.weight"
        return self.names.get_name(name, try_suffixes=(".weight", ".bias"))

    def order_of(self, name: str, shape: tuple[int, ...]) -> tuple:
        """An index that gives the tensor as the file has it."""
        if self.architecture in ("llama", "granitemoe") and (
            ".q_proj" in name or ".k_proj" in name
        ):
            size = self.config["head_dim"]
            return (spread(2, size // 2, times=shape[0] // size),)
        if "linear_attn" not in name or "linear_attn.norm" in name:
            return (slice(None),)
        keys, values = self.config["linear_num_key_heads"], self.config["linear_num_value_heads"]
        if "out_proj" in name:
            return slice(None), spread(keys, values // keys, 128)
        run = 1 if shape[0] == values else 128
        return (spread(keys, values // keys, run, first=shape[0] - values * run),)

    def add_tensor(self, name: str, values: np.ndarray, kind_of: Callable[[str], str]) -> None:
        stored_name = self.stored_name(name)
        order = self.order_of(name, values.shape)
        stored = np.ascontiguousarray(values[order])
        kind = kind_of(stored_name) if values.ndim == 2 else "F32"
        if values.ndim == 2:
            if kind.endswith("_K") or kind.startswith(("IQ", "Q2", "NV")):
                stored = seeded_blocks(values.shape, kind, len(self.tensors))
            else:
                stored = gguf.quantize(stored, Type[kind])
            values[order] = dequantize(stored, kind)
        elif name.endswith("A_log"):
            stored = -np.exp(stored)
            values[order] = np.log(-stored.astype(np.float64))
        elif "conv1d" in name:
            stored = stored[:, 0]
        elif self.is_hybrid and "norm" in name and "linear_attn" not in name:
            stored = stored + 1
        self.tensors[stored_name] = stored, Type[kind]
        self.twin[name] = torch.from_numpy(values)

    def join(self, joined: str, *parts: str) -> None:
        """Puts the rows of those tensors of each layer into one. Their types must agree."""
        for name in [name for name in self.tensors if f".{parts[0]}." in name]:
            names = [name.replace(parts[0], part) for part in parts]
            values, kinds = zip(*map(self.tensors.pop, names), strict=True)
            (kind,) = set(kinds)
            self.tensors[name.replace(parts[0], joined)] = np.concatenate(values), kind

    def part_with_mtp_layer(self) -> "Conversion":
        """Returns a file with that layer, and leaves this one without."""
        layers = self.config["num_hidden_layers"]
        mtp = copy.copy(self)
        mtp.keys = dict(self.keys)
        mtp.tensors = {name: it for name, it in self.tensors.items() if not name.startswith("blk.")}
        for name in [name for name in self.tensors if name.startswith(f"blk.{layers}.")]:
            mtp.tensors[name] = self.tensors.pop(name)
        self.keys[self.key("block_count")] = layers
        del self.keys[self.key("nextn_predict_layers")]
        return mtp

    def write(self, path: Path, **options) -> Path:
        """Returns the first of its parts."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.keys.items():
            if isinstance(value, np.ndarray):
                kinds = gguf.GGUFValueType
                writer.add_key_value(key, value.tolist(), kinds.ARRAY, kinds.UINT64)
            elif value != []:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, (values, kind) in self.tensors.items():
            writer.add_tensor(name, values, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(path)[0]

    def write_twin(self, folder: Path) -> Path:
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        save_file(self.twin, folder / "model.safetensors")
        return folder


def in_turn(*kinds: str) -> Callable[[str], str]:
    """Gives the matrices these types, one after another, over and over."""
    given: dict[str, str] = {}
    return lambda name: given.setdefault(name, kinds[len(given) % len(kinds)])


def assert_has_tensors(build: Path, file: Path, checkpoint: Path) -> None:
    """The file gives every tensor of the checkpoint, but for the rounding of an exponential."""
    tensors = load_file(checkpoint / "model.safetensors")
    command = [build / "tests/bin/codec_driver", "read", file]
    done = subprocess.run(
        command, input=" ".join(tensors).encode(), capture_output=True, check=True
    )
    values = np.frombuffer(done.stdout, np.float32)
    for name, tensor in tensors.items():
        own, values = np.split(values, [tensor.numel()])
        assert np.abs(own - tensor.float().numpy().ravel()).max() < 1e-6, name
