"""Seeded models of Qwen4's kind, as checkpoints and as GGUF files."""

import random
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import torch

from tests.support.mixtures import MixtureConversion

END = 256
PLE = "model.layers.0.ple."
TABLE = PLE + "ple_embedding.ngram_embedding"
HASH_KEYS = {
    "layer_multipliers": "layer_multipliers",
    "ngram_heads_offsets": "head_offsets",
    "ngram_heads_vocab_sizes": "head_vocab_sizes",
}
STEMS = {
    "attn_hyper_connection.": "hc_attn_",
    "mlp_hyper_connection.": "hc_ffn_",
    "hc_norm": "norm",
    "input_mix_weight_": "",
    "block_inject_weight": "inject",
    "self_attn.indexer.": "indexer.",
    "_layernorm": "_norm",
    "ple.": "ple_",
    "key_proj": "key",
    "value_proj": "value",
}


def tokens_with_ends(count: int) -> list[int]:
    """End tokens stand alone, and some side by side."""
    tokens = random.Random(0).choices(range(300), k=count)
    for position in [*range(9, count, 23), *range(10, count, 92)]:
        tokens[position] = END
    return tokens


def add_mtp_layer(tensors: dict[str, torch.Tensor]) -> None:
    """A copy of the last layer and of the mixer, behind seeded projections."""
    for old, new in [("model.layers.3.", "mtp.layers.0."), ("model.hyper_", "mtp.hyper_")]:
        for name in [name for name in tensors if name.startswith(old)]:
            tensors[name.replace(old, new)] = tensors[name].clone()
    generator = torch.Generator().manual_seed(2)
    width = tensors["model.embed_tokens.weight"].shape[1]
    for name, streams in [("embedding", 1), ("hidden", 4)]:
        norm = torch.rand(streams * width, generator=generator) - 0.5
        matrix = torch.randn(width, width, generator=generator) * width**-0.5
        tensors[f"mtp.pre_fc_norm_{name}.weight"] = norm.bfloat16()
        tensors[f"mtp.fc_{name}.weight"] = matrix.bfloat16()


def join_table(tensors: dict[str, torch.Tensor]) -> None:
    count = sum(name.startswith(f"{TABLE}.shard_") for name in tensors)
    shards = [tensors.pop(f"{TABLE}.shard_{index}.weight") for index in range(count)]
    tensors[f"{TABLE}.weight"] = torch.cat(shards)


class Qwen4Conversion(MixtureConversion):
    """The package knows none of the new names."""

    def __init__(self, folder: Path, kind_of: Callable[[str], str] = lambda _: "BF16") -> None:
        super().__init__(folder, kind_of)
        self.keys[self.key("ple.eos_token_id")] = END

    def name_map(self) -> gguf.TensorNameMap:
        return gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN35MOE, 64)

    def add_sizes(self) -> None:
        super().add_sizes()
        names = {
            "hyper_connection.count": "hc_count",
            "hyper_connection.low_rank": "hc_lowrank",
            "attention.indexer.head_count": "indexer_n_heads",
            "attention.indexer.key_length": "indexer_head_dim",
            "attention.indexer.top_k": "indexer_budget",
            "ple.ngram_size": "ngram_size",
            "ple.heads_per_ngram": "heads_per_ngram",
            "ple.conv_kernel": "ple_conv_kernel_size",
        }
        self.copy_keys(self.config, self.key(""), names)
        ratios = [0 if "linear" in kind else 4 for kind in self.config["layer_types"]]
        self.keys[self.key("attention.compress_ratios")] = ratios
        self.keys[self.key("ple.layers")] = [0]

    def prepare(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        join_table(tensors)
        self.keys[self.key("embedding_length_per_layer_input")] = len(tensors[f"{TABLE}.weight"][0])
        for name, key in HASH_KEYS.items():
            constants = self.twin[f"{PLE}ple_embedding.{name}"] = tensors.pop(
                f"{PLE}ple_embedding.{name}"
            )
            self.keys[self.key(f"ple.{key}")] = constants.numpy().astype(np.uint64)
        for name in [name for name in tensors if "index_qk_proj" in name]:
            parts = tensors.pop(name).tensor_split([-self.config["indexer_head_dim"]])
            for own, part in zip("qk", parts, strict=True):
                tensors[name.replace("index_qk", own)] = part
        if "mtp.fc_hidden.weight" in tensors:
            halves = [tensors.pop(f"mtp.fc_{name}.weight") for name in ["embedding", "hidden"]]
            tensors["mtp.fc.weight"] = torch.cat(halves, 1)
        return tensors

    def stored_name(self, name: str) -> str:
        if name.startswith(TABLE):
            return "per_layer_token_embd.weight"
        if not any(word in name for word in ["hyper_connection", ".indexer.", ".ple."]):
            return super().stored_name(name)
        last = f"blk.{self.config['num_hidden_layers']}."
        starts = {
            "model.hyper_connection_mixer.": "output_hc_",
            "mtp.hyper_connection_mixer.": last + "nextn.hc_head_",
            "mtp.layers.0.": last,
            "model.layers.": "blk.",
        }
        for old, new in (starts | STEMS).items():
            name = name.replace(old, new)
        return name
