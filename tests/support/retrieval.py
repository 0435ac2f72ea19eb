"""Seeded checkpoints for embeddings and for reranking."""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import load_file
from tokenizers import Tokenizer, processors

from tests.support.checkpoints import save_seeded, save_tokenizer

ROLES = (
    "{% for role in ['system', 'query', 'document'] %}<|im_start|>{{ role }}: "
    "{{ messages | selectattr('role', 'eq', role) | map(attribute='content') | join }}{% endfor %}?"
)


def declare(folder: Path, **modules: dict) -> None:
    """As sentence-transformers does."""
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for name, config in modules.items():
        path = f"{len(listed)}_{name}"
        listed.append({"path": path, "type": f"sentence_transformers.models.{name}"})
        (folder / path).mkdir(exist_ok=True)
        (folder / path / "config.json").write_text(json.dumps(config))
    (folder / "modules.json").write_text(json.dumps(listed))


def save_base(folder: Path, name: str) -> Path:
    save_seeded(name, folder)
    save_tokenizer(folder)
    return folder


def save_embedder(folder: Path, name: str = "qwen3") -> Path:
    """As Qwen3-Embedding is: without a head, and with a tokenizer that ends each text."""
    hf.AutoModel.from_pretrained(save_base(folder, name)).save_pretrained(folder)
    assert "lm_head.weight" not in load_file(folder / "model.safetensors")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    end = "<|endoftext|>"
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end}", None, [(end, 256)])
    tokenizer.save(str(folder / "tokenizer.json"))
    declare(
        folder,
        Pooling={"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False},
        Normalize={},
    )
    prompts = {"prompts": {"query": "Instruct: Find it.\nQuery:", "document": ""}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    return folder


def save_reranker(folder: Path, kind: str) -> Path:
    tokenizer = hf.AutoTokenizer.from_pretrained(save_base(folder, "qwen3"))
    tokenizer.add_tokens(["yes", "no"])
    if kind == "template":
        tokenizer.chat_template = ROLES
        declare(folder, LogitScore={"true_token_id": 16, "false_token_id": 15})
    tokenizer.save_pretrained(folder)
    if kind == "classifier":
        torch.manual_seed(0)
        model = hf.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=1)
        model.score.weight.data.normal_(0, 0.1)
        model.save_pretrained(folder)
    return folder
