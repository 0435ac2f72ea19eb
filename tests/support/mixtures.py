"""Seeded mixtures of experts, as checkpoints and as GGUF files."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from tests.support.gguf_files import Conversion

TYPES = ["qwen3_5_moe", "qwen3_next", "qwen3_moe", "granitemoe"]
EXPERT = re.compile(r"(.*)\.(?:mlp|block_sparse_moe)\.experts\.(\d+)\.(gate|up|down)_proj\.weight")


def changed_copy(
    source: Path, folder: Path, change: Callable[[dict], None] | None = None, **config
) -> Path:
    """`change` edits the tensors."""
    shutil.copytree(source, folder)
    if change:
        tensors = load_file(source / "model.safetensors")
        change(tensors)
        save_file(tensors, folder / "model.safetensors")
    settings = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | config))
    return folder


def add_mtp_layer(tensors: dict[str, torch.Tensor]) -> None:
    """A copy of the last layer, which attends."""
    for name in [name for name in tensors if name.startswith("model.layers.3.")]:
        tensors[name.replace("model.layers.3", "mtp.layers.0")] = tensors[name].clone()
    norm = tensors["model.norm.weight"]
    for name in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
        tensors[f"mtp.{name}.weight"] = norm.clone()
    tensors["mtp.fc.weight"] = torch.eye(len(norm), dtype=norm.dtype).repeat(1, 2)


class MixtureConversion(Conversion):
    """Of a checkpoint as published. Qwen3-Next keeps qkv and z joined, as its early files do."""

    def __init__(self, folder: Path, kind_of: Callable[[str], str] = lambda _: "BF16") -> None:
        super().__init__(folder, lambda name: kind_of(name.partition("#")[0]))
        stacks: dict[str, dict[int, tuple]] = {}
        for name in [name for name in self.tensors if "#" in name]:
            stack, _, expert = name.partition("#")
            stacks.setdefault(stack, {})[int(expert)] = self.tensors.pop(name)
        for name, experts in stacks.items():
            self.tensors[name] = np.stack([experts[i][0] for i in sorted(experts)]), experts[0][1]

    def add_sizes(self) -> None:
        super().add_sizes()
        for count in ["num_experts", "num_local_experts"]:
            self.copy_keys(self.config, self.key(""), {"expert_count": count})
        names = {
            "expert_used_count": "num_experts_per_tok",
            "expert_feed_forward_length": "moe_intermediate_size",
            "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
            "attention.scale": "attention_multiplier",
            "embedding_scale": "embedding_multiplier",
            "residual_scale": "residual_multiplier",
            "logit_scale": "logits_scaling",
        }
        self.copy_keys(self.config, self.key(""), names)

    def stored_name(self, name: str) -> str:
        if match := EXPERT.fullmatch(name):
            layer, expert, part = match.groups()
            return super().stored_name(f"{layer}.mlp.experts.{part}_proj.weight") + f"#{expert}"
        return super().stored_name(name)

    def order_of(self, name: str, shape: tuple[int, ...]) -> tuple:
        return (slice(None),) if self.architecture == "qwen3next" else super().order_of(name, shape)

    def add_tensor(self, name: str, values: np.ndarray, kind_of: Callable[[str], str]) -> None:
        block, _, granites = name.partition("put_linear.weight")[0].rpartition(".")
        if name.endswith("put_linear.weight"):
            parts = ["gate", "up"] if granites == "in" else ["down"]
            for expert, matrices in enumerate(values):
                for part, matrix in zip(parts, np.split(matrices, len(parts)), strict=True):
                    own = f"{block}.experts.{expert}.{part}_proj.weight"
                    super().add_tensor(own, matrix.copy(), kind_of)
        elif "gate_inp" in self.stored_name(name):
            super().add_tensor(name, values, lambda _: "F32")
            stored, kind = self.tensors[self.stored_name(name)]
            self.tensors[self.stored_name(name)] = stored.squeeze(), kind
        else:
            super().add_tensor(name, values, kind_of)
