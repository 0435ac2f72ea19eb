"""Seeded checkpoints, as transformers writes them."""

import json
from pathlib import Path

import torch
import transformers as hf
from huggingface_hub import snapshot_download
from tokenizers.pre_tokenizers import ByteLevel

from tests.support.command import ROOT

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

SIZES = {
    "vocab_size": 300,
    "hidden_size": 128,
    "intermediate_size": 200,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 8192,
    "bos_token_id": None,
    "eos_token_id": 256,
}
HYBRID = SIZES | {"num_hidden_layers": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 6}
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
SHARED_EXPERT = EXPERTS | {"shared_expert_intermediate_size": 96}
QWEN4 = {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25},
    "head_dim": 64,
    "output_gate_type": "sigmoid",
    "hc_lowrank": 32,
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 16,
    "indexer_compress_ratio": 4,
    "ple_layer_ids": [1],
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 1000,
    "split_ngram_parts": 12,
}
GRANITE_FACTORS = {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "attention_multiplier": 0.1,
    "logits_scaling": 1.5,
}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
TOWER = {"depth": 2, "hidden_size": 144, "intermediate_size": 200, "num_heads": 2}
TOWER |= {"out_hidden_size": 128, "num_position_embeddings": 144}
IMAGE_TOKENS = {"vision_start_token_id": 259, "image_token_id": 260, "vision_end_token_id": 261}
IMAGE_MARKUP = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ opening }}{% endif %}"
)


def stretched(rope_type: str, **options) -> dict:
    stretch = {"rope_theta": 5e4, "factor": 8.0, "original_max_position_embeddings": 1024}
    if rope_type == "linear":
        del stretch["original_max_position_embeddings"]
    return {"rope_parameters": {"rope_type": rope_type} | stretch | options}


def make_model(name: str, **sizes) -> hf.PreTrainedModel:
    match name:
        case "qwen3_5":
            config = hf.Qwen3_5Config(text_config=HYBRID, vision_config=VISION)
            return hf.Qwen3_5ForConditionalGeneration(config)
        case "qwen3_5_vision" | "qwen3_5_moe_vision":
            sizes = {"text_config": HYBRID, "vision_config": TOWER | sizes} | IMAGE_TOKENS
            if name == "qwen3_5_vision":
                return hf.Qwen3_5ForConditionalGeneration(hf.Qwen3_5Config(**sizes))
            sizes["text_config"] = HYBRID | SHARED_EXPERT | {"num_experts_per_tok": 12}
            return hf.Qwen3_5MoeForConditionalGeneration(hf.Qwen3_5MoeConfig(**sizes))
        case "qwen3_5_text":
            changes = {"tie_word_embeddings": True, "attention_bias": True} | stretched("yarn")
            config = hf.Qwen3_5TextConfig(**HYBRID | changes)
        case "qwen3_5_wide":
            changes = {"hidden_size": 256, "intermediate_size": 512} | sizes
            changes["max_position_embeddings"] = 16384
            config = hf.Qwen3_5TextConfig(**HYBRID | changes)
        case "qwen3.5-0.8b":
            shape = json.loads((ROOT / "examples/shapes" / name / "config.json").read_text())
            config = hf.AutoConfig.for_model(**shape)
        case "llama":
            rope = stretched("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
            config = hf.LlamaConfig(**SIZES, **rope, head_dim=256, attention_bias=True)
        case "qwen2":
            config = hf.Qwen2Config(**SIZES, **stretched("linear"), tie_word_embeddings=True)
        case "qwen3":
            config = hf.Qwen3Config(**SIZES, **stretched("yarn", beta_fast=16, truncate=False))
        case "qwen3_moe":
            layers = {"num_hidden_layers": 3, "mlp_only_layers": [1]}
            config = hf.Qwen3MoeConfig(**SIZES | EXPERTS | layers | sizes)
        case "qwen3_next":
            config = hf.Qwen3NextConfig(**HYBRID | SHARED_EXPERT | sizes)
        case "qwen3_5_moe":
            text = HYBRID | SHARED_EXPERT | sizes
            del text["intermediate_size"]
            config = hf.Qwen3_5MoeTextConfig(**text)
        case "qwen4_exp":
            text = HYBRID | SHARED_EXPERT | QWEN4 | sizes
            del text["intermediate_size"]
            config = hf.Qwen4ExpTextConfig(**text)
        case "granitemoe":
            experts = {"num_local_experts": 12, "num_experts_per_tok": 3, "intermediate_size": 64}
            text = SIZES | experts | GRANITE_FACTORS | {"vocab_size": 301} | sizes
            config = hf.GraniteMoeConfig(**text, tie_word_embeddings=True)
    return hf.AutoModelForCausalLM.from_config(config)


@torch.no_grad()
def seed_weights(model: hf.PreTrainedModel) -> None:
    """transformers' own start has norms of zero and gates that forget at once, hiding bugs."""
    generator = torch.Generator().manual_seed(1)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            weight.copy_(torch.linspace(-8, -1, len(weight)))
        elif "norm" in name:
            weight.add_(torch.rand(weight.shape, generator=generator) - 0.5)
        elif weight.dim() == 5:
            weight.normal_(0, weight[0].numel() ** -0.5, generator=generator)
        elif weight.dim() == 2 or ".experts." in name:
            weight.normal_(0, weight.shape[-1] ** -0.5, generator=generator)
        else:
            weight.normal_(0, 0.5, generator=generator)
        weight.copy_(weight.bfloat16())


def save_seeded(
    name: str, folder: Path, dtype=torch.bfloat16, shard_size="5GB", stacked=False, **sizes
) -> None:
    """`stacked` keeps experts as transformers holds them, not as they were published."""
    torch.manual_seed(0)
    model = make_model(name, **sizes)
    seed_weights(model)
    model.to(dtype)
    for parameter_name, weight in model.named_parameters():
        if parameter_name.endswith(("A_log", "linear_attn.norm.weight")):
            weight.data = weight.data.float()
    model.save_pretrained(folder, max_shard_size=shard_size, save_original_format=not stacked)


def save_tokenizer(folder: Path, *more_special: str) -> None:
    """Ids 0 to 255 are bytes, 256 ends a document, 257 starts a turn and 258 ends it."""
    vocabulary = {letter: index for index, letter in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = hf.Qwen3_5Tokenizer(vocab=vocabulary | {"<|endoftext|>": 256}, merges=[])
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", *more_special], special_tokens=True)
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)


def save_seeing(folder: Path, name: str = "qwen3_5_vision", **tower) -> Path:
    """With an image processor whose bounds and colours are none of the defaults."""
    save_seeded(name, folder, **tower)
    save_tokenizer(folder, *IMAGE_MARKUP)
    bounds = {"shortest_edge": 4096, "longest_edge": 200_000}
    colours = {"image_mean": [0.5, 0.4, 0.6], "image_std": [0.5, 0.3, 0.4]}
    hf.Qwen2VLImageProcessorPil(patch_size=16, size=bounds, **colours).save_pretrained(folder)
    return folder


def download_smollm() -> Path:
    names = ["config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map"]
    files = [f"{name}.json" for name in names] + ["model.safetensors"]
    return Path(snapshot_download(SMOLLM, allow_patterns=files))
