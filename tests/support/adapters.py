"""Adapters as peft writes them, and control vectors as llama.cpp does."""

import json
from pathlib import Path

import gguf
import numpy as np
import peft
import torch
import transformers as hf


def save_lora(base: Path, folder: Path, seed: int = 0, **options) -> Path:
    torch.manual_seed(seed)
    options = {"r": 8, "lora_alpha": 4, "target_modules": "all-linear"} | options
    config = peft.LoraConfig(init_lora_weights=False, **options)
    model = hf.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    peft.get_peft_model(model, config).save_pretrained(folder)
    return folder


def edit_config(folder: Path, **changes) -> Path:
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


def write_gguf(path: Path, architecture: str, keys: dict, tensors: dict[str, np.ndarray]) -> Path:
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def save_control_vector(path: Path, layers: range, width: int, seed: int = 0) -> dict:
    """Returns the direction that follows each layer."""
    generator = np.random.default_rng(seed)
    directions = {layer: generator.normal(0, 0.3, width).astype(np.float32) for layer in layers}
    tensors = {f"direction.{layer}": values for layer, values in directions.items()}
    write_gguf(path, "controlvector", {"controlvector.layer_count": len(layers)}, tensors)
    return directions
