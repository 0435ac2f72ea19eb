"""Adapters against peft, and control vectors against a hook."""

from collections.abc import Callable
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf

from tests.reference.bounds import SCORE_PROMPT, assert_within_bounds
from tests.support.adapters import save_control_vector, save_lora
from tests.support.server import TRAINED

WORDS = "The keeper of the lighthouse counted 14 ships, and wrote their names in a red book. " * 5
VARIANTS = {
    "all-linear": {},
    "rank-stabilised, on some modules": {
        "r": 3,
        "lora_alpha": 2,
        "use_rslora": True,
        "target_modules": ["in_proj_z", "in_proj_a", "v_proj", "up_proj"],
    },
    "patterns": {
        "rank_pattern": {"q_proj": 40, "layers.1.mlp.down_proj": 2},
        "alpha_pattern": {"out_proj": 9, r"layers\.[01]\..*gate_proj": 1},
    },
}


def compare(command, base: Path, change: Callable, *options, **fields) -> None:
    tokens = hf.AutoTokenizer.from_pretrained(base).encode(WORDS)

    @torch.no_grad()
    def reference(dtype: torch.dtype) -> torch.Tensor:
        model = change(hf.AutoModelForCausalLM.from_pretrained(base, dtype=dtype))
        return model(torch.tensor([tokens[:-1]])).logits[0].float().log_softmax(-1)

    request = {"prompt": tokens} | SCORE_PROMPT
    (answer,) = command.answers([request | fields], base, *options)
    assert_within_bounds(base.name, answer, tokens, reference)
    with pytest.raises(AssertionError):
        assert_within_bounds("unchanged", command.answers([request], base)[0], tokens, reference)


def compare_adapter(command, base: Path, folder: Path) -> None:
    def adapt(model: hf.PreTrainedModel) -> peft.PeftModel:
        return peft.PeftModel.from_pretrained(model, folder, autocast_adapter_dtype=False)

    compare(command, base, adapt, "--lora-modules", f"own={folder}", model="own")


@pytest.mark.parametrize("variant", VARIANTS)
def test_adapters_on_the_trained_hybrid(anywhere, tmp_path, variant):
    compare_adapter(anywhere, TRAINED, save_lora(TRAINED, tmp_path, **VARIANTS[variant]))


def test_an_adapter_on_real_weights(anywhere, smollm, tmp_path):
    compare_adapter(anywhere, smollm, save_lora(smollm, tmp_path))


def test_control_vectors_with_a_scale_and_a_range(anywhere, hybrid, tmp_path):
    first = save_control_vector(tmp_path / "a.gguf", range(1, 4), 128)
    second = save_control_vector(tmp_path / "b.gguf", range(1, 5), 128, seed=1)

    def steer(model: hf.PreTrainedModel) -> hf.PreTrainedModel:
        for layer in (2, 3):
            shift = torch.from_numpy(first[layer] - 1.5 * second[layer]).to(model.dtype)
            model.model.layers[layer].register_forward_hook(lambda _, __, y, by=shift: y + by)
        return model

    files = "--control-vector", tmp_path / "a.gguf"
    files += "--control-vector-scaled", f"{tmp_path / 'b.gguf'}:-1.5"
    compare(anywhere, hybrid, steer, *files, "--control-vector-layers", "2-9")
